"""Graphs in WPT's format, as calls of WebNN in a page that has driver.js."""

import json
import re
from base64 import b64decode, b64encode

from webnn_server.app.conformance.runner import RefusedError
from webnn_server.app.graph.check import check_graph, read_data
from webnn_server.app.graph.model import as_list
from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops import OPERATORS
from webnn_server.ops.tensor import DataType, Descriptor


def _descriptor(described):
    return Descriptor(DataType(described["dataType"]), tuple(described["shape"]))


def _marked(kind, name, value):
    if name == "options":
        return {key: _marked(kind, key, item) for key, item in value.items()}
    if isinstance(value, list):
        return [_marked(kind, name, item) for item in value]
    if name in kind.operands:
        return {"$operand": value}
    is_integer = isinstance(value, str) and name != "label" and re.fullmatch(r"-?\d+", value)
    return {"$bigint": value} if is_integer else value


def named_arguments(operator):
    """Keyed by the specification's names, in its order."""
    kind, given = OPERATORS[operator["name"]], operator["arguments"]
    if isinstance(given, list):
        names = iter(kind.positional)
        pairs = (pair for item in given for pair in item.items())
        given = {key if key == "options" else next(names): value for key, value in pairs}
    return {name: given[name] for name in (*kind.positional, "options") if name in given}


def _call(operator):
    kind = OPERATORS[operator["name"]]
    values = [_marked(kind, name, value) for name, value in named_arguments(operator).items()]
    return {"name": kind.name, "json": json.dumps(values), "outputs": as_list(operator["outputs"])}


def _data(name, operand):
    descriptor = _descriptor(operand["descriptor"])
    tensor = read_data(name, descriptor, operand.get("data", 0), is_wpt_case=True)
    times = descriptor.size if tensor.is_filled and descriptor.data_type.bits > 4 else 1
    piece = tensor.array.flat[:1].tobytes() if times > 1 else tensor.to_bytes()
    return {"base64": b64encode(piece).decode(), "times": times}


def for_driver(graph, fed=()):
    inputs = [
        {**operand, "name": name, "isFed": name in fed}
        | ({"data": _data(name, operand)} if name in fed or operand.get("constant") else {})
        for name, operand in graph["inputs"].items()
    ]
    outputs = list(graph.get("expectedOutputs") or ()) or None
    return {"inputs": inputs, "operators": list(map(_call, graph["operators"])), "outputs": outputs}


def perform(page, action, graphs):
    request = json.dumps({"action": action, "graphs": graphs})
    return json.loads(page.evaluate("json => perform(json)", request))


class InBrowser:
    def __init__(self, page):
        self._page = page

    def _outputs(self, action, graph):
        (outcome,) = perform(self._page, action, [graph])
        if "outputs" not in outcome:
            raise RefusedError(outcome["name"], outcome["message"])
        return outcome["outputs"]

    def describe(self, graph):
        return self._outputs("describe", for_driver(graph))

    def compute(self, graph):
        checked = check_graph(graph)
        used = {name for _, node in checked.live_nodes() for name in node.operand_names}
        outputs = self._outputs("compute", for_driver(graph, used & set(checked.inputs)))
        return {
            name: Tensor.from_bytes(_descriptor(x), b64decode(x["base64"]) * x["times"])
            for name, x in outputs.items()
        }
