"""Finds the inputs to compare a model on: those that the user gave or recorded, or made-up ones."""

import glob
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from webnn_server.app.comparison.tracing import Traced, trace
from webnn_server.app.context.recording import INPUTS_SUFFIX
from webnn_server.app.errors import InvalidError, UnreadableError
from webnn_server.app.graph import safetensors, strict_json
from webnn_server.app.graph.feeds import feeds_from_binary, feeds_from_graph, sizes_from_settings
from webnn_server.app.graph.inference import spell_sizes
from webnn_server.app.graph.model import Graph
from webnn_server.app.graph.samples import sample_feeds
from webnn_server.app.graph.size_search import accepted_sizes
from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops.indexing import Gather
from webnn_server.ops.sizes import Sizes, is_fixed

Feeds = dict[str, Tensor]


def _read(path: Path, graph: Graph) -> Feeds:
    try:
        return feeds_from_binary(safetensors.read(path.read_bytes())[0], graph)
    except OSError as error:
        raise UnreadableError(f"{path} cannot be read: {error.strerror}") from None
    except (InvalidError, UnreadableError) as error:
        raise type(error)(f"{path}: {error.detail}") from None


def _varied(graph: Graph, plain: Feeds) -> Feeds:
    """Give floats both signs, and let integers that index a table reach all of it."""
    random, feeds = np.random.default_rng(0), dict(plain)
    tables = {
        node.operands["indices"]: graph.descriptors[node.operand_names[0]].shape[node.operator.axis]
        for node in graph.nodes
        if isinstance(node.operator, Gather)
    }
    for name in (name for name in plain if name not in graph.readings):
        array, data_type = plain[name].array, plain[name].data_type
        if data_type.is_float:
            array = random.standard_normal(array.shape)
        elif name in tables and is_fixed(tables[name]):
            array = random.integers(tables[name], size=array.shape)
        elif data_type.bits == 8 and name not in graph.booleans and array.ndim > 2:  # a picture
            array = random.integers(128, size=array.shape)
        feeds[name] = Tensor(data_type, np.asarray(array, data_type.numpy))
    return feeds


def _guessed_sizes(graph: Graph, settings: Sequence[str]) -> Iterator[Sizes]:
    given = sizes_from_settings(settings, graph, needs_all=False)
    for guess in accepted_sizes(graph, given, given) or {}, {}:
        yield {name: guess.get(name, 1) for name in graph.dimensions} | given


def _on_made_up_inputs(graph: Graph, settings: Sequence[str]) -> tuple[Traced, str]:
    """Take the first inputs that the model accepts. Plain ones may avoid a NaN, as of a `log`."""
    refusals = []
    for sizes in _guessed_sizes(graph, settings):
        plain, traced = sample_feeds(graph, sizes), None
        for feeds in _varied(graph, plain), plain:
            try:
                if not traced or traced.with_nan:
                    traced = trace(graph, feeds)
            except InvalidError as error:
                refusals.append(error.detail)
        if traced:
            return traced, f"made-up inputs{spell_sizes(sizes)}"
    raise InvalidError(
        f"the model refuses made-up inputs, so give --inputs or --dim: {refusals[0]}"
    )


def trace_model(
    graph: Graph, model: Path, inputs: Path | None, settings: Sequence[str]
) -> tuple[Traced, str]:
    """Trace the model, and say on which inputs. `settings` has the `--dim` options."""
    if inputs and settings:
        raise InvalidError("--inputs gives the sizes, so it takes no --dim")
    if not (inputs or settings):
        recorded = model.parent.glob(f"{glob.escape(model.stem)}.*{INPUTS_SUFFIX}")
        inputs = max(recorded, key=lambda path: path.stat().st_mtime, default=None)
    if inputs:
        return trace(graph, _read(inputs, graph)), f"the inputs in {inputs}"
    if model.suffix.lower() == ".json" and not settings:
        document = strict_json.loads(model.read_bytes())
        if any("data" in document["inputs"][name] for name in graph.inputs):
            return trace(graph, feeds_from_graph(document, graph)), "the graph's own inputs"
    return _on_made_up_inputs(graph, settings)
