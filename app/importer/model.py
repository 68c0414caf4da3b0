"""Converts an ONNX model to a checked WebNN graph."""

import gc
from collections import ChainMap
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from webnn_server.app.errors import InvalidError, shown
from webnn_server.app.graph.collector import collecting_rarely
from webnn_server.app.graph.model import Graph
from webnn_server.app.graph.overrides import with_overrides_allowed
from webnn_server.app.graph.tensors import Tensor
from webnn_server.app.importer import standard
from webnn_server.app.importer.branches import ForkError
from webnn_server.app.importer.choices import Choices
from webnn_server.app.importer.declared import declared_metadata, give_ranks
from webnn_server.app.importer.draft import Draft
from webnn_server.app.importer.files import DataFiles, TensorReader, load_model
from webnn_server.app.importer.inputs import add_inputs
from webnn_server.app.importer.leeway import Leeway
from webnn_server.app.importer.ordering import sort_nodes
from webnn_server.app.importer.origins import names_read
from webnn_server.app.importer.ports import output_tensors, with_tensor_inputs
from webnn_server.app.importer.problems import UNSUPPORTED
from webnn_server.app.importer.results import indexed, read_results
from webnn_server.app.importer.values import OnnxValue, UnsupportedError, require
from webnn_server.app.importer.walk import Scope, Walk
from webnn_server.ops.tensor import Array

# A callback that takes a step's title, the amount that is done, and the total.
Progress = Callable[[str, int, int], object]


def _ignore_progress(step: str, done: int, total: int) -> None:
    pass


def import_file(
    path: Path, choices: Choices | None = None, *, progress: Progress = _ignore_progress
) -> Graph:
    """Read and convert the model at `path`, with the external data that lies beside it."""
    progress("Reading", 0, 1)
    return convert_model(load_model(path), choices or Choices(), path, progress)


@collecting_rarely()
def convert_model(
    model: onnx.ModelProto,
    choices: Choices,
    files: DataFiles,
    progress: Progress = _ignore_progress,
) -> Graph:
    """Convert a loaded model, or raise one error that lists everything that prevents it.

    It first leaves calls all that they may override, and tries again with less if that is refused.
    """
    opsets = standard.opsets_of(model)
    if opsets.get("", 0) > onnx.defs.onnx_opset_version():
        raise InvalidError(
            f"the model has opset {opsets['']}; export it with {onnx.defs.onnx_opset_version()} "
            "or lower, which is what the installed onnx package knows"
        )
    model, choices = with_tensor_inputs(model, choices)
    give_ranks(model.graph, choices.ranks)
    sort_nodes(model)
    leeway = Leeway.widest(model, choices)
    while True:
        try:
            graph = _convert(model, choices, files, progress, leeway)
            return replace(graph, metadata=declared_metadata(model))
        except InvalidError as error:
            if not (narrower := leeway.narrowed(error)):
                raise
            leeway = narrower
        gc.collect()  # the failed draft holds a copy of the weights


def _convert(
    model: onnx.ModelProto, choices: Choices, files: DataFiles, progress: Progress, leeway: Leeway
) -> Graph:
    graph, opsets = model.graph, standard.opsets_of(model)
    tensors = _tensor_names(graph)
    results = read_results(choices.results, tensors) or {info.name: () for info in graph.output}
    nodes, needed = _dependencies(graph, results)
    walk = Walk(model, TensorReader(files), Draft([*tensors, *results], choices.float64_as_float32))
    scope: Scope = {}
    walk.add_initializers(graph, scope)
    progress("Reading", 1, 1)
    defaults = add_inputs(walk, graph, scope, choices, needed, leeway)
    inputs = walk.draft.inputs
    for done, node in enumerate(nodes):
        progress("Converting", done, len(nodes))
        had_no_problems = not walk.problems
        try:
            walk.add_node(node, scope, opsets)
        except ForkError as fork:
            given = [name for name in results if name in tensors and name not in inputs]
            with suppress(ForkError):
                rest = walk.add_after_fork(fork, nodes[done:], given, scope, opsets)
                scope.update(zip(given, rest, strict=True))
                break
            walk.branches.forks_left = 0  # the ranks never meet again, so now it is refused
            walk.add_node(node, scope, opsets)
        if had_no_problems and walk.problems.need_a_cut:
            computed = (x for x in names_read(node) if x in scope and walk.origins.of([x]))
            walk.problems.suggest_cut(
                (x for x in computed if x not in inputs), shown(walk.draft.label)
            )
    progress("Converting", len(nodes), len(nodes))

    outputs: dict[str, OnnxValue] = {}
    for name, index in results.items():
        try:
            require(name in scope, "no node gives it")
            require(not (index and name in inputs), "a part of an input cannot keep its name")
            if (value := scope[name]) and name in inputs:
                outputs[name] = walk.draft.as_passed_through(name)
            elif value:
                walk.draft.label = name
                for key, tensor in output_tensors(walk.draft, name, value).items():
                    require(key == name or key not in scope, f"{shown(key)} is another tensor")
                    outputs[key] = walk.draft.as_result(indexed(tensor, index), outputs.values())
        except (UnsupportedError, InvalidError) as error:
            walk.problems.add(UNSUPPORTED, f"output: {error}", shown(name))
    walk.problems.raise_any()
    progress("Checking", 0, 1)
    finished = _finish(walk, scope, outputs, defaults, leeway.hints)
    progress("Checking", 1, 1)
    return finished


def _finish(
    walk: Walk,
    scope: Scope,
    outputs: dict[str, OnnxValue],
    defaults: dict[str, Array],
    hints: dict[str, str],
) -> Graph:
    """Check the draft under the file's own names of dimensions, and attach the defaults."""
    named = ChainMap(scope, walk.values_in_branches)
    try:
        graph = walk.draft.finish(outputs, named, hints)
    except InvalidError:  # if no call can have equal sizes under one name, the axes keep their own
        graph = walk.draft.finish(outputs, named, hints := {})
    ports = {name: scope[name] for name in graph.inputs} | outputs
    booleans = frozenset(name for name, port in ports.items() if port and port.dtype == bool)
    extensions = graph.extensions or not all(x.size for x in defaults.values())
    types = {name: graph.inputs[name].data_type for name in defaults}
    tensors = {x: Tensor(types[x], np.asarray(defaults[x], types[x].numpy)) for x in defaults}
    graph = replace(graph, booleans=booleans, extensions=extensions)
    return with_overrides_allowed(graph, tensors, {*hints.values()} & {*graph.dimensions})


def _tensor_names(graph: onnx.GraphProto) -> list[str]:
    return [
        *(info.name for info in graph.input),
        *(tensor.name for tensor in graph.initializer),
        *(sparse.values.name for sparse in graph.sparse_initializer),
        *(name for node in graph.node for name in node.output if name),
    ]


def _dependencies(
    graph: onnx.GraphProto, results: Iterable[str]
) -> tuple[list[onnx.NodeProto], set[str]]:
    """Return the nodes and tensors that the results depend on. Only those are converted."""
    needed, nodes = set(results), []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            needed.update(filter(None, names_read(node)))
            nodes.append(node)
    return nodes[::-1], needed
