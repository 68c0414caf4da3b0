"""Writes fused values as WGSL functions.

Code is written one element at a time, and a line that was already written is reused. Four
neighbouring elements therefore share their index arithmetic, their broadcast operands and, where
they lie in one aligned vec4, a single vector load.
"""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from webnn_server.app.compiler.costs import ACCESS_WORK, call_work
from webnn_server.app.compiler.epilogues import Epilogue
from webnn_server.ops.ir.layout import Layout, StridedDimension
from webnn_server.ops.ir.nodes import (
    FunctionCall,
    Given,
    Literal,
    Position,
    StageInput,
    Value,
    View,
)
from webnn_server.ops.sizes import is_fixed, is_multiple, same
from webnn_server.ops.tensor import DataType
from webnn_server.shaders import library
from webnn_server.shaders.counting import ceil_div
from webnn_server.shaders.kernel import KernelWriter

_NAME = re.compile(r"\w+")


class _Index(NamedTuple):
    """The position of an element in generated code: element `text` or, with a lane, that element of
    vec4 number `text`.
    """

    text: str
    lane: int | None = None
    digits: tuple[tuple[str, int], ...] = ()  # where known: a place and a size for each axis


class ExpressionWriter:
    """Writes the functions through which one kernel reads its inputs."""

    def __init__(
        self, kernel: KernelWriter, buffers: Mapping[Value, int], result: Value, *, bake_sizes: bool
    ) -> None:
        """Start on the kernel that computes `result`. `buffers` numbers the stored values."""
        self.origins: set[int | None] = {result.origin}
        self.has_loops = False
        self._kernel = kernel
        self._buffers = buffers
        self._result = result
        self._bake_sizes = bake_sizes
        self._parameters: dict[object, str] = {}
        self._lines: dict[str, str] = {}
        self._known: dict[tuple[Value, _Index], str] = {}
        self._work = 0
        self._loaded: dict[str, str] = {}  # the WGSL type of each load
        self._sums: Value | None = None  # what an epilogue is given, instead of loading it
        self._pairs: dict[_Index, _Index] = {}  # for an epilogue's element, the first of its sums

    def define(self, name: str, read: StageInput) -> int:
        """Write the WGSL function `name` that gives a read's elements. Return a call's work."""
        self._lines, self._known, self._work = {}, {}, 0
        form = read.value.data_type.storage
        index = self._by_axes(read) if read.by_axes else _Index("i")
        arguments = [f"{place}: u32" for place, _ in index.digits] or ["i: u32"]
        signature = ", ".join(arguments + ["given: f32"] * read.is_given)
        if read.as_vec4:
            places = (index._replace(lane=lane) for lane in range(4))
            lanes = ", ".join(self._element(read.value, place) for place in places)
            returned, result = form.vec4, f"{form.vec4}({lanes})"
        else:
            returned, result = form.scalar, self._element(read.value, index)
        return self._finish(f"fn {name}({signature}) -> {returned}", result)

    def define_epilogue(self, epilogue: Epilogue) -> int:
        """Write the WGSL function `epilogue`, from a vec4 of sums to the elements to store.

        Return a call's work. Sizes stay parameters, so that layers of any width share a shader.
        """
        self._lines, self._known, self._work = {}, {}, 0
        self._sums, self._bake_sizes = epilogue.sums, False
        rows, vec4s = epilogue.grid
        flat = self._let("row * params.result_vec4s + column")
        sums = _Index(flat, None, (("row", rows), ("column", vec4s)))
        if epilogue.joins_pairs:
            places = []
            for pair in range(2):
                digits = ("row", rows), (self._let(f"column * 2u + {pair}u"), 2 * vec4s)
                places.append(_Index(self._let(f"{flat} * 2u + {pair}u"), None, digits))
                self._pairs[places[-1]] = sums._replace(lane=2 * pair)
        else:
            places = [sums._replace(lane=lane) for lane in range(4)]
        form = self._result.data_type.storage
        returned = f"vec2<{form.scalar}>" if epilogue.joins_pairs else form.vec4
        lanes = ", ".join(self._element(self._result, place) for place in places)
        self._define_column_terms()
        signature = "row: u32, column: u32, sums: vec4f, terms: ColumnTerms"
        return self._finish(f"fn epilogue({signature}) -> {returned}", f"{returned}({lanes})")

    def _define_column_terms(self) -> None:
        """Move an epilogue's loads that depend on the column alone, such as a bias, to a function.

        A thread then loads them once for all its rows.
        """
        varying = {"row", "sums"}
        for text, local in self._lines.items():
            if not varying.isdisjoint(_NAME.findall(text)):
                varying.add(local)
        steady = {text: local for text, local in self._lines.items() if local not in varying}
        terms = {x: self._loaded[text] for text, x in steady.items() if text in self._loaded}
        fields = "".join(f"{local}: {element}, " for local, element in terms.items())
        self._kernel.define(f"struct ColumnTerms {{ {fields}unused: u32 }}")
        lines, self._lines = self._lines, steady
        result = f"ColumnTerms({', '.join([*terms, '0u'])})"
        self._finish("fn column_terms(column: u32) -> ColumnTerms", result)
        self._lines = {f"terms.{x}" if x in terms else text: x for text, x in lines.items()}

    def _finish(self, heading: str, result: str) -> int:
        body = "".join(f"    let {local} = {text};\n" for text, local in self._lines.items())
        self._kernel.define(f"{heading} {{\n{body}    return {result};\n}}")
        return self._work + len(self._lines) // 2

    def _by_axes(self, read: StageInput) -> _Index:
        *outer, last = read.value.shape
        sizes = [*outer, last // 4 if read.as_vec4 else last]
        flat = "i0"
        for axis, size in enumerate(sizes[1:], 1):
            if not same(size, 1):
                flat = self._let(f"{flat} * {self._size(size, 'axis', axis)} + i{axis}")
        return _Index(flat, None, tuple((f"i{axis}", size) for axis, size in enumerate(sizes)))

    def _let(self, text: str) -> str:
        return text if text.isalnum() else self._lines.setdefault(text, f"v{len(self._lines)}")

    def _parameter(self, key: object, number: int) -> str:
        if key not in self._parameters:
            self._parameters[key] = self._kernel.parameter(number)
        return self._parameters[key]

    def _size(self, number: int, *role: object) -> str:
        """Return a size as a WGSL literal or parameter.

        Dividing by a literal is faster, but every new literal is a new shader.
        """
        if self._bake_sizes and is_fixed(number):
            return f"{number & 0xFFFFFFFF}u"
        return self._parameter((number, *role), number)

    def _flat(self, index: _Index) -> str:
        return index.text if index.lane is None else self._let(f"{index.text} * 4u + {index.lane}u")

    def _strided(
        self, place: str, dimensions: Sequence[StridedDimension], offset: str | None
    ) -> str:
        terms = [offset] if offset else []
        moving = [axis for axis, (_, stride) in enumerate(dimensions) if not same(stride, 0)]
        for axis in reversed(range(moving[0] if moving else len(dimensions), len(dimensions))):
            size, stride = dimensions[axis]
            digit = place
            if axis > 0 and not same(size, 1):
                place = self._let(f"{digit} / {self._size(size, 'size', axis)}")
                digit = f"({digit} - {place} * {self._size(size, 'size', axis)})"
            if axis in moving and (axis == 0 or not same(size, 1)):
                terms.append(
                    digit if same(stride, 1) else f"{digit} * {self._size(stride, 'stride', axis)}"
                )
        return self._let(" + ".join(terms) or "hidden_zero")

    def _placed(
        self, index: _Index, dimensions: Sequence[StridedDimension], offset: str | None
    ) -> str:
        """Return code for the source position of an index.

        `dimensions` are in the same unit as `index.text`.
        """
        sizes = tuple(size for _, size in index.digits)
        axes = Layout(tuple(dimensions)).split(sizes) if sizes else None
        if axes is None:
            return self._strided(index.text, dimensions, offset)
        for (place, _), axis in zip(index.digits, axes, strict=True):
            if not all(same(stride, 0) for _, stride in axis):
                offset = self._strided(place, axis, offset)
        return offset or "hidden_zero"

    def _follow(self, layout: Layout, index: _Index) -> _Index:
        if layout.is_identity and layout.dimensions:
            return index
        if index.lane is not None and (place := layout.place_in_pairs) is not None:
            vec4 = self._let(f"{index.text} * 2u + {index.lane // 2}u")
            return _Index(vec4, index.lane % 2 * 2 + place)
        in_vec4s = index.lane is not None and layout.keeps_vec4s and bool(layout.dimensions)
        unit = 4 if in_vec4s else 1
        offset = (
            None
            if same(layout.offset, 0)
            else self._parameter((layout, unit), layout.offset // unit)
        )
        if index.lane is None:
            return _Index(self._placed(index, layout.dimensions, offset))
        if not layout.has_whole_vec4s:
            return _Index(self._strided(self._flat(index), layout.dimensions, offset))
        *outer, (size, stride) = layout.dimensions or ((1, 0),)
        vec4s = [(n, step // unit) for n, step in (*outer, (ceil_div(size, 4), stride * 4))]
        first = self._placed(index, vec4s, offset)
        if in_vec4s:
            return _Index(first, index.lane)
        step = stride * index.lane
        return _Index(
            self._let(first if same(step, 0) else f"{first} + {self._size(step, 'lane')}")
        )

    def _source_index(self, view: View, index: _Index) -> _Index:
        first = None if view.coordinates else self._pairs.get(index)
        if first and (place := view.layout.place_in_pairs) is not None:
            return first._replace(lane=(first.lane or 0) + place)
        fixed = self._follow(view.layout, index)
        if not view.coordinates:
            return fixed
        places = [(self._element(value, index), stride) for value, stride in view.coordinates]
        in_vec4s = fixed.lane is not None and all(
            is_multiple(stride, 4)
            and self._element(value, index._replace(lane=0))
            == self._element(value, index._replace(lane=1))
            for value, stride in view.coordinates
        )
        unit = 4 if in_vec4s else 1
        terms = [f"{place} * {self._size(stride // unit, 'gather')}" for place, stride in places]
        total = self._let(" + ".join([fixed.text if in_vec4s else self._flat(fixed), *terms]))
        return _Index(total, fixed.lane if in_vec4s else None)

    def _load(self, value: Value, index: _Index) -> str:
        form = value.data_type.storage

        def fetch(element: str, at: str) -> str:
            reader = self._kernel.reader(self._buffers[value], value.buffer_bytes, element)
            if (text := f"{reader}({at})") not in self._lines:
                self._work += ACCESS_WORK
                self._loaded[text] = element
            return self._let(text)

        if index.lane is not None and form.bits == 32:
            return f"{fetch(form.vec4, index.text)}[{index.lane}]"
        if index.lane is not None and form.bits == 16:
            return form.unpack(
                f"{fetch('vec2u', index.text)}[{index.lane // 2}]", f"{index.lane % 2}u"
            )
        if index.lane is not None and form.bits == 8:
            return form.unpack(fetch("u32", index.text), f"{index.lane}u")
        if form.bits >= 32:
            return fetch(form.scalar, self._flat(index))
        flat, per_word = self._flat(index), 32 // form.bits
        word = f"{index.text} / 2u" if index.lane is not None else f"{flat} / {per_word}u"
        return form.unpack(fetch("u32", word), f"({flat} % {per_word}u)")

    def _literal(self, value: Literal) -> str:
        """Return a scalar as a parameter, so that graphs which differ only in it share their
        shaders.
        """
        form = value.data_type.storage
        words = (value.bits, value.bits // 2**32)[: ceil_div(form.bits, 32)]
        return form.of_words([self._parameter((value, at), word) for at, word in enumerate(words)])

    def _is_place(self, value: Value) -> bool:
        """Return whether a value is computed from an element's position, as in padding and
        resampling.
        """
        while isinstance(value, View | FunctionCall) and value.inputs[0] not in self._buffers:
            value = value.inputs[0]
        return isinstance(value, Position)

    def _call(self, value: FunctionCall, index: _Index) -> str:
        if len(value.inputs) == 2 and isinstance(last := value.inputs[1], Literal):
            is_size = last.data_type is DataType.UINT32 and self._is_place(value)
            if is_size or value.function == "div_u32":  # as indices are divided
                first = self._element(value.inputs[0], index)
                return f"{value.function}({first}, {self._size(last.bits, last)})"
        arguments = ", ".join(self._element(source, index) for source in value.inputs)
        if value.function is None:
            return arguments
        self.has_loops |= library.loops(value.function)
        self._work += call_work(value.function)
        return f"{value.function}({arguments})"

    def _compute(self, value: Value, index: _Index) -> str:
        if value in self._buffers and value is not self._result:
            return self._load(value, index)
        # An operator's closing reshape is no work of that operator.
        if not (isinstance(value, View) and value.origin == value.source.origin):
            self.origins.add(value.origin)
        if value is self._sums:
            return f"sums[{index.lane}]"
        if isinstance(value, Literal):
            return self._literal(value)
        if isinstance(value, Given):
            return "given"
        if isinstance(value, Position):
            return self._flat(index)
        if isinstance(value, View):
            return self._element(value.source, self._source_index(value, index))
        assert isinstance(value, FunctionCall)
        return self._call(value, index)

    def _element(self, value: Value, index: _Index) -> str:
        if (value, index) not in self._known:
            self._known[value, index] = self._let(self._compute(value, index))
        return self._known[value, index]
