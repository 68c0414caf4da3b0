"""The modules in app/web/polyfill as one file, so that serving it needs no Node.

They use only `import { names } from "./file.js"`, and `export` in front of a declaration.
"""

import json
import re
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

from webnn_server.app.context.signatures import signatures

SOURCES = Path(__file__).parents[1] / "web" / "polyfill"
EXPORTS = "ML, MLContext, MLGraph, MLGraphBuilder, MLOperand, MLTensor, createML, install, ml"
_IMPORT = re.compile(r'^import (\{[^}]*\}) from "\./([\w-]+)\.js";', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:async function|function\*?|class|const) (\w+))", re.MULTILINE)
_BANNER = "// The WebNN polyfill of webnn-server. Apache License 2.0.\n"


def _scoped(name: str, source: str) -> str:
    names = ", ".join(declared for _, declared in _EXPORT.findall(source))
    body = _EXPORT.sub(r"\1", _IMPORT.sub(r'const \1 = modules["\2"];', source))
    return f'modules["{name}"] = (() => {{\n{body}return {{ {names} }};\n}})();\n'


def _expression(script_url: str) -> str:
    """JavaScript that starts the polyfill, and whose value holds `EXPORTS`."""
    sources = {path.stem: path.read_text("utf-8") for path in sorted(SOURCES.glob("*.js"))}
    needs = {name: [found for _, found in _IMPORT.findall(text)] for name, text in sources.items()}
    modules = (_scoped(name, sources[name]) for name in TopologicalSorter(needs).static_order())
    table = json.dumps(signatures(), separators=(",", ":"), allow_nan=False)
    return (
        f'(() => {{\n"use strict";\nconst modules = {{}};\n{"".join(modules)}'
        f"return modules.index.start({table}, {script_url});\n}})();\n"
    )


@cache
def classic_script() -> str:
    return f"{_BANNER}globalThis.webnnServer = {_expression('modules.index.classicScriptUrl()')}"


@cache
def module_script() -> str:
    return f"{_BANNER}export const {{ {EXPORTS} }} = {_expression('import.meta.url')}"
