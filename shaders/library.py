"""The WGSL maths library, from which each shader takes only the definitions it uses."""

import re
from collections.abc import Iterable
from functools import cache, lru_cache

from webnn_server.shaders.templates import ENVIRONMENT

_COMMENT = re.compile(r"\s*//.*")
_DEFINITION = re.compile(r"^(?:fn|struct|const) (\w+).*(?:\n+[ }].*)*", re.MULTILINE)
_REFERENCE = re.compile(r"\b[A-Z]\w*|\b[a-z]\w*(?=\()")
_LOOP = re.compile(r"^    for \(.*?^    }", re.MULTILINE | re.DOTALL)
_OPERATION = re.compile(r"[-+*/&|^<>]+ |select|min|max|clamp")


@cache
def _definitions(rounds_correctly: bool = True) -> dict[str, str]:
    """Return the library's definitions by name.

    Either kind of driver has the same names, and costs are taken from the default.
    """
    files = ENVIRONMENT.list_templates(filter_func=lambda name: name.startswith("maths/"))
    source = "\n".join(
        ENVIRONMENT.get_template(name).render(rounds_correctly=rounds_correctly) for name in files
    )
    return {found[1]: found[0] for found in _DEFINITION.finditer(_COMMENT.sub("", source))}


def defines(name: str) -> bool:
    """Return whether the library has a definition of this name."""
    return name in _definitions()


def _references(source: str) -> list[str]:
    return [name for name in _REFERENCE.findall(source) if name in _definitions()]


@cache
def _callees(name: str, rounds_correctly: bool = True) -> list[str]:
    return [other for other in _references(_definitions(rounds_correctly)[name]) if other != name]


def _instructions(code: str) -> int:
    return len(_OPERATION.findall(code)) + sum(map(cost, _references(code)))


@cache
def cost(name: str) -> int:
    """Estimate how many instructions a function becomes, once the driver has inlined it."""
    return _instructions(_definitions()[name].partition("{")[2])


@cache
def looped_cost(name: str) -> int:
    """Estimate how many of a function's instructions are inside loops."""
    own = sum(map(_instructions, _LOOP.findall(_definitions()[name])))
    return own + sum(map(looped_cost, _callees(name)))


def loops(name: str) -> bool:
    return looped_cost(name) > 0


@lru_cache(maxsize=1024)
def _with_dependencies(names: frozenset[str], rounds_correctly: bool) -> str:
    needed: dict[str, str] = {}

    def visit(group: Iterable[str]) -> None:
        for name in group:
            if name not in needed:
                visit(_callees(name, rounds_correctly))
                needed[name] = _definitions(rounds_correctly)[name]

    visit(sorted(names))
    return "\n".join(needed.values())


def link(source: str, rounds_correctly: bool) -> str:
    """Append to a shader every library definition that it needs."""
    definitions = _with_dependencies(frozenset(_references(source)), rounds_correctly)
    return f"{source}\n\n{definitions}\n"
