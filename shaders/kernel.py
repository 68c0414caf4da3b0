"""A kernel as plain data, and the writer that assembles one from a template."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from webnn_server.shaders import library
from webnn_server.shaders.counting import ceil_div
from webnn_server.shaders.target import Target
from webnn_server.shaders.templates import ENVIRONMENT

MAX_GROUPS_PER_DIMENSION = 65535


class Entropy(int):
    """Stands for a parameter that is drawn anew for each compute."""


class Binding(NamedTuple):
    """A segment of a buffer: `most` bytes, or as many as there are."""

    buffer: int
    offset: int
    most: int


@dataclass(frozen=True)
class Kernel:
    """A shader with all that one dispatch needs.

    Binding 0 is a uniform buffer that holds `parameters`; `writes` and `reads` follow.
    """

    name: str
    source: str
    parameters: tuple[int, ...]
    writes: tuple[Binding, ...]
    reads: tuple[Binding, ...]
    groups: int


def element_bytes(element: str) -> int:
    return {"vec2": 8, "vec4": 16}.get(element[:4], 4)


def grid(groups: int) -> tuple[int, int]:
    """Lay out workgroups in two dimensions. Surplus ones return at once."""
    rows = max(ceil_div(groups, MAX_GROUPS_PER_DIMENSION), 1)
    return ceil_div(groups, rows), rows


@dataclass(frozen=True)
class _Access:
    name: str
    element: str
    segments: tuple[Binding, ...]
    segment_elements: int
    is_paired: bool  # moved as 64-bit words, of which a vec4 has two and a vec2u one


@dataclass
class KernelWriter:
    """Collects the buffers, parameters and functions that a template is filled with."""

    target: Target
    sources: dict[object, str]  # those of the plan's earlier kernels, by all that went into them
    _parameters: dict[str, int] = field(default_factory=dict)
    _reads: dict[tuple[int, str], _Access] = field(default_factory=dict)
    _functions: list[str] = field(default_factory=list)

    def parameter(self, value: int, name: str | None = None) -> str:
        """Pass a number at run time, so that kernels which differ only in it share a shader."""
        name = name or f"p{len(self._parameters)}"
        self._parameters[name] = value
        return f"params.{name}"

    def reader(self, buffer: int, size: int, element: str) -> str:
        """Return the name of a function that loads `element`s from a buffer by index."""
        key = buffer, element
        if key not in self._reads:
            self._reads[key] = self._access(f"input{len(self._reads)}", buffer, size, element)
        return f"load_{self._reads[key].name}"

    def define(self, function: str) -> None:
        self._functions.append(function)

    def finish(
        self,
        template: str,
        constants: Mapping[str, object],
        *,
        outputs: Sequence[tuple[int, int, str]],
        threads: int,
        workgroup_size: int,
        threads_each: int | None = None,
    ) -> Kernel:
        """Render the shader. Each of `outputs` is a buffer, its size and the element to store.

        With `threads_each`, each invocation does the work of that many threads, one after another.
        """
        if threads_each is not None:
            self.parameter(threads_each, "threads_each")
        self.parameter(threads, "threads")
        self.parameter(0, "first_group")  # the runtime sets the last one, to run a grid in pieces
        written = [self._access(f"output{at or ''}", *x) for at, x in enumerate(outputs)]
        buffers = [(x.name, x.element, len(x.segments)) for x in (*written, *self._reads.values())]
        # Constants are plain data, but need not be hashable.
        spelled = repr((template, workgroup_size, constants, buffers))
        key = spelled, tuple(self._parameters), tuple(self._functions)
        if key not in self.sources:
            source = ENVIRONMENT.get_template(f"kernels/{template}.wgsl").render(
                parameters=self._parameters,
                outputs=written,
                inputs=self._reads.values(),
                functions=self._functions,
                workgroup_size=workgroup_size,
                **constants,
            )
            self.sources[key] = sys.intern(library.link(source, self.target.rounds_correctly))
        return Kernel(
            name=template,
            source=self.sources[key],
            parameters=tuple(self._parameters.values()),
            writes=tuple(segment for output in written for segment in output.segments),
            reads=tuple(segment for read in self._reads.values() for segment in read.segments),
            groups=ceil_div(
                threads, workgroup_size * (1 if threads_each is None else threads_each)
            ),
        )

    def _access(self, name: str, buffer: int, size: int, element: str) -> _Access:
        step = self.target.segment_bytes
        segments = (Binding(buffer, at * step, step) for at in range(self.target.segments(size)))
        width = element_bytes(element)
        is_paired = self.target.pairs_words and (width == 16 or element == "vec2u")
        return _Access(name, element, tuple(segments), step // width, is_paired)
