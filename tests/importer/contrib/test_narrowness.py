"""Quantized weights stay narrow in a plan, and the kernels that decode them are right."""

from dataclasses import replace

import numpy as np
import pytest

from tests.compiler.test_narrow_weights import each_target
from tests.importer.contrib.nodes import Fed, Node, drawn
from tests.importer.contrib.test_experts import quantized
from tests.importer.contrib.test_families import language_model
from tests.importer.contrib.test_quantized import (
    indices,
    product_in_blocks,
    product_of_codes,
    quantized_lstm,
    scales,
)
from tests.importer.models import imported
from tests.weights import Net
from webnn_server.app.compiler.compile import compile_graph
from webnn_server.app.errors import InvalidError
from webnn_server.app.graph.bundle import read_bundle, write_bundle
from webnn_server.ops.sizes import is_fixed


def table(side):
    levels, zeros = (drawn(side, side // each, dtype="u1") for each in (2, 64))
    inputs = levels, indices(side), scales(side, side // 32), zeros
    return Node("GatherBlockQuantized", *inputs, block_size=32)


def product_of_bytes(side):
    weight = drawn(side, side, dtype="u1"), scales(side), drawn(side, dtype="u1")
    return Node("DynamicQuantizeMatMul", Fed("batch", "tokens", side), *weight)


NODES = {
    "4 bits": lambda side: product_in_blocks(side, side),
    "4 bits, float16": lambda side: product_in_blocks(side, side, zeros="packed", dtype="f2"),
    "4 bits, a short block": lambda side: product_in_blocks(side - 9, side + 1, block=16),
    "4 bits, float zero points": lambda side: product_in_blocks(side, side, zeros="float"),
    "8 bits": lambda side: product_in_blocks(side, side, 8, 128, "packed"),
    "codes": lambda side: product_of_codes(side, side),
    "codes, blocks across rows": lambda side: product_of_codes(side - 9, side + 1),
    "table": table,
    "bytes": product_of_bytes,
}


def held(model, target):
    """Constants and scratch, as a multiple of the file."""
    plan = compile_graph(imported(model, batch=1, tokens=3), target)
    return (plan.bytes_of("constant") + plan.bytes_of("intermediate")) / model.ByteSize()


@each_target
@pytest.mark.parametrize("name", NODES)
def test_a_plan_holds_little_more_than_the_file(target, name):
    assert held(NODES[name](2048).model, target) <= 1.3


@each_target
@pytest.mark.parametrize("name", [name for name in NODES if "bits" in name])
def test_a_product_decodes_packed_words_rather_than_an_expression(target, name):
    plan = compile_graph(imported(NODES[name](1024).model, batch=1, tokens=3), target)
    (product,) = (step.kernel for step in plan.steps if step.kernel.name.startswith("contract"))
    assert "fn decode(" in product.source


@each_target
def test_the_plan_of_an_lstm_holds_little_more_than_its_file(target):
    assert held(quantized_lstm("bidirectional", True, 512, 512).model, target) <= 1.3


@pytest.mark.parametrize("name", [name for name in NODES if "float16" not in name])
def test_weights_that_are_too_large_to_fold(engine, name):
    NODES[name](128).check([{"batch": 1, "tokens": 3}], engine=engine)


def within_limit(model, max_bytes):
    return read_bundle(b"".join(write_bundle(imported(model))), max_bytes)


@each_target
def test_a_decoded_weight_may_pass_the_limit_on_a_tensor(target):
    """Both models have weights that are larger than this in float32, but not as they are stored."""
    most, sizes = 32 << 10, {"batch": 1, "new": 1, "tokens": 1, "past": 2, "total": 3, "size": 16}
    for model in language_model(), quantized(block=32, dtype="f2").model:
        graph = within_limit(model, most)
        assert max(x.byte_length for x in graph.descriptors.values() if is_fixed(*x.shape)) > most
        assert compile_graph(graph, target, sizes, max_tensor_bytes=most).steps


def test_a_decoded_weight_that_is_an_output_may_not():
    net = Net()
    weight = net.weight("int4", (256, 64), (32, 1), "float32")
    graph = replace(net.finish(weight), extensions=True)
    with pytest.raises(InvalidError, match="65536 bytes; maxTensorByteLength is 32768"):
        read_bundle(b"".join(write_bundle(graph)), 32 << 10)


def test_a_model_with_a_large_vocabulary_gets_the_exemption():
    levels, factors = np.zeros((70_000, 8, 64), np.uint8), np.ones((70_000, 8), np.float32)
    head = Node("MatMulNBits", Fed(1, 1024), levels, factors, K=1024, N=70_000, block_size=128)
    assert within_limit(head.model, 64 << 20).extensions
