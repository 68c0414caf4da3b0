"""Converts the nodes of an ONNX graph in order, and records a problem for each that fails."""

from collections import ChainMap
from collections.abc import MutableMapping, Sequence
from contextlib import suppress
from typing import Any

import onnx

from webnn_server.app.errors import InvalidError, shown
from webnn_server.app.graph.model import as_list
from webnn_server.app.importer import standard
from webnn_server.app.importer.bags import BagBody, convert_bags
from webnn_server.app.importer.branches import Branches, ForkError
from webnn_server.app.importer.converters import CONVERTERS
from webnn_server.app.importer.converters.loops import convert_loop
from webnn_server.app.importer.dimensions import OpenDimensionError
from webnn_server.app.importer.draft import Draft
from webnn_server.app.importer.files import TensorReader
from webnn_server.app.importer.nodes import Nodes, has_all_inputs
from webnn_server.app.importer.origins import Origins
from webnn_server.app.importer.problems import Problems, why_unsupported
from webnn_server.app.importer.refusals import Refusals, full_name
from webnn_server.app.importer.standard import NodeValues, Opsets
from webnn_server.app.importer.table import CONTAINERS, CONTRIB, LOOPS, Site
from webnn_server.app.importer.values import (
    Container,
    DataDependentError,
    InvalidNodeError,
    OnnxValue,
    UnsupportedError,
    require,
)

# None stands for a value of unknown shape, which a problem further up has left behind.
Scope = MutableMapping[str, OnnxValue | None]

MAX_NESTING = 64
_NESTING = {"If", *LOOPS}  # the nodes within these are known to the user by their own names


class Walk:
    """One pass over a model, which adds each node's operators to a draft of the WebNN graph."""

    def __init__(self, model: onnx.ModelProto, read: TensorReader, draft: Draft) -> None:
        self._read, self.draft, self.problems = read, draft, Problems()
        self._functions = {(f.domain, f.name, f.overload): f for f in model.functions}
        self._callers: list[onnx.NodeProto] = []
        self.origins = Origins()
        self._checked_bodies: set[int] = set()
        self.values_in_branches: dict[str, OnnxValue | None] = {}
        self.branches = Branches(draft, self.problems)
        self._refusals = Refusals(draft, self.problems, self.origins, self._callers)
        self._nodes = Nodes(draft, read, self.origins, self._convert_replacement)

    def add_initializers(self, graph: onnx.GraphProto, scope: Scope) -> None:
        for tensor in graph.initializer:
            scope[tensor.name] = self.draft.constant(self._read(tensor))
        for sparse in graph.sparse_initializer:
            scope[sparse.values.name] = self.draft.constant(self._read(sparse))

    def add_node(self, node: onnx.NodeProto, scope: Scope, opsets: Opsets) -> None:
        """Convert a node and put its outputs in `scope`, or record why it cannot be converted."""
        if node.op_type != "Constant":  # we read that ourselves, and it may be large
            self._read.embed(node)
        self._callers.append(node)
        outermost = next((each for each in self._callers if each.op_type not in _NESTING), node)
        self.draft.label = outermost.name or next(filter(None, outermost.output), "")
        try:
            results = self._convert(node, scope, opsets)
        except (OpenDimensionError, UnsupportedError, InvalidError) as error:
            self._refusals.add(error, outermost)
            results = self._stand_ins(node, scope, opsets)
        finally:
            self._callers.pop()
        self._bind(node, results, scope)

    def _bind(self, node: onnx.NodeProto, results: NodeValues, scope: Scope) -> None:
        padded = [*(x and self.draft.simplified(x) for x in results), *[None] * len(node.output)]
        scope.update({name: x for name, x in zip(node.output, padded, strict=False) if name})
        self.origins.add_node(node, padded)

    def add_after_fork(
        self,
        fork: ForkError,
        nodes: Sequence[onnx.NodeProto],
        outputs: Sequence[str],
        scope: Scope,
        opsets: Opsets,
    ) -> NodeValues:
        """Convert the nodes after `nodes[0]`, which has forked, and return the graph's outputs."""

        def rest(results: NodeValues) -> NodeValues:
            own: Scope = ChainMap({}, scope)
            self._bind(nodes[0], results, own)
            return self._add_nodes(nodes[1:], outputs, own, opsets)

        return self.branches.continue_fork(fork, rest)

    def _add_nodes(
        self, nodes: Sequence[onnx.NodeProto], outputs: Sequence[str], scope: Scope, opsets: Opsets
    ) -> NodeValues:
        for at, node in enumerate(nodes):
            try:
                self.add_node(node, scope, opsets)
            except ForkError as fork:
                return self.add_after_fork(fork, nodes[at:], outputs, scope, opsets)
            if all(each.op_type == "If" for each in self._callers):
                self.values_in_branches |= {x: scope[x] for x in node.output if x and x[0] != "%"}
        for name in filter(None, outputs):
            require(name in scope, f"no node gives its output {shown(name)}")
        return [scope.get(name) for name in outputs]

    def _check_unshaped_body(
        self, node: onnx.NodeProto, body: onnx.FunctionProto, opsets: Opsets
    ) -> None:
        """Look for unsupported nodes in a function whose inputs have no types or shapes.

        Every such call would find the same, so each function is checked once.
        """
        if id(body) in self._checked_bodies or len(self._callers) >= MAX_NESTING:
            return
        self._checked_bodies.add(id(body))
        scope: Scope = dict.fromkeys(body.input)
        with self.origins.inside(zip(body.input, node.input, strict=False)):
            self._add_nodes(body.node, [], scope, opsets)

    def _stand_ins(self, node: onnx.NodeProto, scope: Scope, opsets: Opsets) -> NodeValues:
        """Make placeholders for a failed node's outputs, so that later nodes are checked too."""
        schema, inputs = standard.schema_of(node, opsets), [scope.get(name) for name in node.input]
        if schema is None or schema.name in (*CONTAINERS, *LOOPS):
            return []
        if not has_all_inputs(node, inputs) or any(isinstance(x, Container) for x in inputs):
            return []
        try:
            return [
                None if dtype is None or shape is None else self.draft.stand_in(dtype, shape)
                for dtype, shape in zip(*standard.infer(schema, node, inputs, opsets), strict=True)
            ]
        except UnsupportedError:
            return []

    def _convert_subgraph(
        self, graph: onnx.GraphProto, outputs: Sequence[str], scope: Scope, opsets: Opsets
    ) -> NodeValues:
        require(len(self._callers) < MAX_NESTING, f"it nests deeper than {MAX_NESTING} levels")
        self.add_initializers(graph, scope)
        return self._add_nodes(graph.node, outputs, scope, opsets)

    def _convert_replacement(
        self, node: onnx.NodeProto, inputs: NodeValues, graph: onnx.GraphProto, opsets: Opsets
    ) -> NodeValues:
        """Convert a graph in place of a node: a function's body, or the node's upgrade."""
        names = [info.name for info in graph.input]
        scope: Scope = dict(zip(names, filter(None, inputs), strict=False))
        with self.origins.inside(zip(names, filter(None, node.input), strict=False)):
            given = (info.name for info in graph.output)
            return self._convert_subgraph(
                graph, [x and next(given) for x in node.output], scope, opsets
            )

    def _convert(self, node: onnx.NodeProto, scope: Scope, opsets: Opsets) -> NodeValues:
        for name in filter(None, node.input):
            require(name in scope, f"no earlier node gives its input {shown(name)}")
        inputs = [scope.get(name) for name in node.input]
        is_ready = has_all_inputs(node, inputs)
        if any(
            attribute.ref_attr_name for attribute in node.attribute
        ):  # only in `_check_unshaped_body`
            callers = {(each.domain, each.op_type, each.overload) for each in self._callers[:-1]}
            require(callers & set(self._functions), "it takes an attribute from no function")
            if is_ready or node.op_type in _NESTING:
                return []
        self.problems.unshaped_nodes += not is_ready
        if local := self._functions.get((node.domain, node.op_type, node.overload)):
            opsets = {**opsets, **standard.opsets_of(local)}
            if not is_ready:
                self._check_unshaped_body(node, local, opsets)
                return []
            return self._convert_replacement(
                node, inputs, standard.inline(node, inputs, opsets, local), opsets
            )
        schema = standard.schema_of(node, opsets)
        if schema and schema.name in LOOPS:
            return self._convert_loop(schema, node, inputs, scope, opsets)
        if schema and schema.name in CONTAINERS:
            site, convert = Site(self.draft, [None], [None]), CONTAINERS[schema.name]
            return as_list(convert(site, inputs, self._nodes.attributes(node))) if is_ready else []
        if any(isinstance(value, Container) for value in inputs):
            if full_name(node) != "Identity":
                raise InvalidNodeError("it takes tensors, not sequences or optionals")
            return inputs
        if schema is None and (converter := CONTRIB.get(full_name(node))):
            return self._nodes.convert_contrib(converter, node, inputs)
        if schema is None:
            raise UnsupportedError(why_unsupported(node.domain, node.op_type))
        if node.op_type == "If":
            require(len(inputs) == 1 and node.input[0], "it must have one input")
            return self._convert_if(node, inputs[0], scope, opsets)
        if any(attribute.HasField("g") for attribute in node.attribute):
            raise UnsupportedError("its subgraph is not supported")
        if node.op_type == "Constant":
            site = Site(self.draft, [None], [None])  # inference would copy the tensor
            return as_list(CONVERTERS["Constant"](site, [], self._nodes.attributes(node)))
        if is_ready and standard.is_outdated(schema, opsets):
            newer = standard.upgrade(node, inputs, opsets)
            return self._convert_replacement(
                node, inputs, newer, {**opsets, "": standard.BASE_OPSET}
            )
        return self._nodes.convert_standard(schema, node, inputs, opsets)

    def _convert_if(
        self, node: onnx.NodeProto, condition: OnnxValue | None, scope: Scope, opsets: Opsets
    ) -> NodeValues:
        def side(is_true: bool) -> NodeValues:
            chosen = "then_branch" if is_true else "else_branch"
            graph: Any = self._nodes.attributes(node).get(chosen)
            require(isinstance(graph, onnx.GraphProto), f"it has no {chosen}")
            outputs = [info.name for info in graph.output]
            require(len(outputs) == len(node.output), f"its {chosen} has {len(outputs)} outputs")
            return self._convert_subgraph(graph, outputs, ChainMap({}, scope), opsets)

        if condition is None:
            for is_true in True, False:
                with suppress(ForkError):
                    side(is_true)
            return []
        if condition.array is not None:
            return side(bool(condition.array.all()))
        try:
            return self.branches.convert(condition.reshape(), side)
        except ForkError:
            if self.branches.forks_left:
                self.branches.forks_left -= 1
                raise
        self._nodes.ask_for_sizes([condition])
        raise DataDependentError("the ranks of its outputs depend on its condition", node.input)

    def _convert_loop(
        self,
        schema: onnx.defs.OpSchema,
        node: onnx.NodeProto,
        inputs: NodeValues,
        scope: Scope,
        opsets: Opsets,
    ) -> NodeValues:
        attributes, label = self._nodes.attributes(node), self.draft.label
        graph: Any = attributes.pop("body", None)
        require(isinstance(graph, onnx.GraphProto), "it has no body")
        require(len(self._callers) < MAX_NESTING, f"it nests deeper than {MAX_NESTING} levels")
        names, outputs = ([info.name for info in side] for side in (graph.input, graph.output))
        self.origins.add_body(node, names)
        # The body may be converted several times, and its weights must be stored once.
        constants: Scope = ChainMap({}, scope)
        self.add_initializers(graph, constants)
        self._add_nodes([x for x in graph.node if x.op_type == "Constant"], [], constants, opsets)
        nodes, self.draft.label = [x for x in graph.node if x.op_type != "Constant"], label

        def convert_body(given: NodeValues) -> NodeValues:
            own: Scope = ChainMap(dict(zip(names, given, strict=True)), constants)
            try:
                return self._add_nodes(nodes, outputs, own, opsets)
            except ForkError:
                raise UnsupportedError("the ranks of its outputs depend on a condition") from None
            finally:
                self.draft.label = label

        if not has_all_inputs(node, inputs):
            convert_body([None] * len(names))  # only to find what else is not supported
            return []
        if schema.name == "Loop" and (results := self._as_bags(graph, inputs, constants, opsets)):
            return results
        results = convert_loop(self.draft, schema, inputs, attributes, graph, convert_body)
        require(not results or len(results) >= len(node.output), "its body has too few outputs")
        return results

    def _as_bags(
        self, graph: onnx.GraphProto, inputs: NodeValues, scope: Scope, opsets: Opsets
    ) -> NodeValues:
        """Convert a loop that only reduces bags of rows. Any other leaves no trace."""

        def convert(node: onnx.NodeProto, given: NodeValues) -> OnnxValue:
            self.add_node(node, own := dict(zip(node.input, given, strict=True)), opsets)
            if self.problems or not (result := own[node.output[0]]):
                raise UnsupportedError("a node is refused")
            return result

        draft, label = self.draft, self.draft.label
        with suppress(UnsupportedError, InvalidError, OpenDimensionError):
            with self.problems.collected_apart(), draft.rules.collected_apart() as rules:
                body = BagBody(draft, convert, self.add_initializers)
                results = convert_bags(body, graph, inputs, scope)
            draft.rules.add_all(rules)
            return results
        draft.label = label
        return []
