"""Weights of 2, 4 and 8 bits."""

import itertools

import numpy as np
import pytest
from ml_dtypes import int4, uint4

from tests.importer.contrib.nodes import HALF, SIZES, Fed, Node, drawn


def scales(*shape, dtype="f4"):
    return (abs(drawn(*shape)) / 16 + 0.01).astype(dtype)


def product_in_blocks(
    depth=64, width=6, bits=4, block=32, zeros=None, has_bias=False, dtype="f4", **attributes
):
    blocks = -(-depth // block)
    zero_points = {
        None: None,
        "packed": drawn(width, -(-blocks * bits // 8), dtype="u1"),
        "flat": drawn(width * -(-blocks * bits // 8), dtype="u1"),
        "float": (drawn(width, blocks) + 2 ** (bits - 1)).astype(dtype),
    }
    return Node(
        "MatMulNBits",
        Fed("batch", "tokens", depth, dtype=dtype),
        drawn(width, blocks, block * bits // 8, dtype="u1"),
        scales(width * blocks, dtype=dtype)
        if zeros == "flat"
        else scales(width, blocks, dtype=dtype),
        zero_points[zeros],
        None,
        drawn(width, dtype=dtype) if has_bias else None,
        **{"K": depth, "N": width, "bits": bits, "block_size": block} | attributes,
    )


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("zeros", [None, "packed", "flat"])
@pytest.mark.parametrize(("depth", "block"), [(48, 16), (64, 32), (77, 32), (20, 128), (512, 256)])
def test_products_in_blocks(bits, zeros, depth, block):
    product_in_blocks(depth, 5, bits, block, zeros, has_bias=bool(zeros)).check(SIZES[:2])


def test_zero_points_that_are_floats():
    product_in_blocks(77, zeros="float").check()


def test_float16_products_in_blocks():
    node = product_in_blocks(96, zeros="packed", has_bias=True, dtype="f2")
    node.check(within=HALF)


def test_accuracy_level_rounds_nothing():
    product_in_blocks(accuracy_level=4).check(like=product_in_blocks())


def indices(count, dtype="i8"):
    return Fed("batch", "tokens", dtype=dtype, values=range(-count - 2, count + 2))


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("width", [64, 40, 8])
def test_rows_of_a_table_of_bytes(bits, has_zeros, width):
    blocks = -(-width // 16)
    Node(
        "GatherBlockQuantized",
        drawn(7, width * bits // 8, dtype="u1"),
        indices(7),
        scales(7, blocks),
        drawn(7, -(-blocks * bits // 8), dtype="u1") if has_zeros else None,
        bits=bits,
        block_size=16,
    ).check()


@pytest.mark.parametrize(("dtype", "has_zeros"), [(int4, False), (int4, True), (uint4, False)])
@pytest.mark.parametrize(("along", "axis"), [(0, 2), (0, 1), (1, 1), (-1, 0), (1, -1)])
def test_slices_of_a_table_of_4_bits(dtype, has_zeros, along, axis):
    shape = [17, 19, 33]
    blocks = [-(-size // 16) if at == axis % 3 else size for at, size in enumerate(shape)]
    Node(
        "GatherBlockQuantized",
        drawn(*shape, dtype="i1").astype(dtype),
        indices(shape[along], "i4"),
        scales(*blocks, dtype="f2"),
        drawn(*blocks, dtype="i1").astype(dtype) if has_zeros else None,
        block_size=16,
        gather_axis=along,
        quantize_axis=axis,
    ).check(SIZES[:2], within=HALF)


def product_of_codes(depth=64, width=6, block=64, **attributes):
    count = depth * width
    return Node(
        "MatMulBnb4",
        Fed("batch", "tokens", depth),
        drawn(-(-count // 2), dtype="u1"),
        scales(-(-count // block)),
        **{"K": depth, "N": width, "block_size": block, "quant_type": 1} | attributes,
    )


@pytest.mark.parametrize("quant_type", [0, 1])
@pytest.mark.parametrize("shape", [(64, 6, 64), (48, 8, 32), (37, 5, 16), (3, 3, 256)])
def test_products_of_codes(quant_type, shape):
    product_of_codes(*shape, quant_type=quant_type).check()


def test_a_block_longer_than_its_weight_is_not_filled_up():
    product_of_codes(4, 4, 2**40).check(like=product_of_codes(4, 4, 16))


@pytest.mark.parametrize("dtype", ["u1", "i1"])
@pytest.mark.parametrize("each", [(), (1,), (6,)])
def test_products_of_8_bits(dtype, each):
    # Some processors saturate ONNX Runtime's sums of larger signed levels.
    weight = drawn(40, 6, dtype=dtype) // 2, scales(*each)
    zero, bias = drawn(*each, dtype=dtype) // 2, drawn(6)
    x = Fed("batch", "tokens", 40)
    Node("DynamicQuantizeMatMul", x, *weight).check()
    Node("DynamicQuantizeMatMul", x, *weight, zero, bias).check()
    factors = Fed("batch", "tokens", 40, dtype="u1"), weight[0], np.float32(0.02), weight[1]
    Node("MatMulIntegerToFloat", *factors).check()
    Node("MatMulIntegerToFloat", *factors, Fed(dtype="u1"), zero, bias).check()


@pytest.mark.parametrize("each", [(6,), (1, 6), (6, 1), (2, 1, 6), (2, 1, 1)])
def test_scales_apply_to_the_product_in_either_order(each):
    """In square matrices, a scale on the wrong axis would still broadcast."""
    factors, one = (Fed(2, 6, 6, dtype="u1"), drawn(6, 6, dtype="u1")), np.float32(0.02)
    for pair in (scales(*each), one), (one, scales(*each)):
        Node("MatMulIntegerToFloat", *factors, *pair).check(SIZES[:1])
    Node("DynamicQuantizeMatMul", Fed(2, 6, 6), factors[1], scales(*each)).check(SIZES[:1])


@pytest.mark.parametrize("values", [range(1), range(3, 9), range(-9, -3)])
def test_activations_of_one_sign_are_quantized_from_zero(values):
    x = Fed("batch", "tokens", 8, values=values)
    Node("DynamicQuantizeMatMul", x, drawn(8, 3, dtype="u1"), scales(), None, drawn(3)).check()


def quantized_lstm(direction="forward", is_per_unit=False, features=7, size=5, **attributes):
    ways = 1 + (direction == "bidirectional")
    each = (ways, 4 * size) if is_per_unit else (ways,)
    return Node(
        "DynamicQuantizeLSTM",
        Fed("tokens", "batch", features),
        drawn(ways, features, 4 * size, dtype="i1") // 2,
        drawn(ways, size, 4 * size, dtype="i1") // 2,
        drawn(ways, 8 * size),
        None,
        Fed(ways, "batch", size),
        Fed(ways, "batch", size),
        None,
        *(scales(*each) / 8, np.zeros(each, "i1")) * 2,
        outputs="yhc",
        hidden_size=size,
        direction=direction,
        **attributes,
    )


@pytest.mark.parametrize(
    ("direction", "is_per_unit"),
    list(itertools.product(["forward", "reverse", "bidirectional"], [False, True])),
)
def test_lstm(direction, is_per_unit):
    """From the second step on, ONNX Runtime rounds the hidden state to 255 levels."""
    node = quantized_lstm(direction, is_per_unit)
    node.check([{"batch": 1, "tokens": 1}, {"batch": 3, "tokens": 1}])
    node.check(within=2 / 255)


@pytest.mark.parametrize("option", [{"clip": 0.3}, {"input_forget": 1}])
def test_lstm_options(option):
    quantized_lstm(**option).check([{"batch": 3, "tokens": 1}])


@pytest.mark.parametrize(
    ("node", "reason"),
    [
        (product_in_blocks(bits=3), "bits is 3"),
        (product_in_blocks(block=24), "block_size is 24"),
        (product_in_blocks(N=7), "B has 192 bytes, and must have 224"),
        (product_in_blocks(K=60), "K is 60"),
        (product_in_blocks(weight_prepacked=1), "weight_prepacked"),
        (product_in_blocks(block_size=None), "lacks the attribute block_size"),
        (product_of_codes(block_size=32), "6 scales for 12 blocks"),
        (product_of_codes(quant_type=2), "quant_type is 2"),
        (product_of_codes(transB=0), "transB is 0"),
    ],
)
def test_refusals(node, reason):
    node.check_refused(reason)


def test_inputs_that_are_refused():
    x, weight, sizes = Fed(2, 32), (drawn(1, 1, 16, dtype="u1"), scales(1)), {"K": 32, "N": 1}
    groups = np.zeros(32, "i4")
    Node("MatMulNBits", x, *weight, None, groups, block_size=32, **sizes).check_refused("g_idx")
    fed = Fed(1, 1, 16, dtype="u1")
    Node("MatMulNBits", x, fed, scales(1), block_size=32, **sizes).check_refused("a constant")
