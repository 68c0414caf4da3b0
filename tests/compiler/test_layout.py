import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from webnn_server.ops.ir import views
from webnn_server.ops.ir.layout import Layout
from webnn_server.ops.ir.nodes import Position, View


def places(layout):
    result = np.array(layout.offset)
    for size, stride in layout.dimensions:
        result = result[..., None] + np.arange(size) * stride
    return result.ravel()


def elements(value):
    if isinstance(value, View):
        return elements(value.source)[places(value.layout)]
    return np.arange(value.size)


def regroup(draw, size):
    shape = []
    while size > 1:
        shape.append(draw(st.sampled_from([n for n in range(2, size + 1) if size % n == 0])))
        size //= shape[-1]
    return shape or [1]


@settings(max_examples=300)
@given(st.data())
def test_any_chain_of_views_reads_what_numpy_reads(data):
    draw = data.draw
    shape = tuple(draw(st.lists(st.integers(1, 6), min_size=1, max_size=4)))
    value, array = Position(shape), np.arange(np.prod(shape)).reshape(shape)
    for step in draw(
        st.lists(st.sampled_from(["reshape", "transpose", "slice", "flip", "repeat"]), max_size=5)
    ):
        axis = draw(st.integers(0, array.ndim - 1))
        if step == "reshape":
            array = array.reshape(regroup(draw, array.size))
            value = views.reshape(value, array.shape)
        elif step == "transpose":
            order = draw(st.permutations(range(array.ndim)))
            value, array = views.transpose(value, order), array.transpose(order)
        elif step == "slice":
            starts = [draw(st.integers(0, size - 1)) for size in array.shape]
            steps = [draw(st.integers(1, 2)) for _ in array.shape]
            array = array[tuple(slice(a, None, b) for a, b in zip(starts, steps, strict=True))]
            value = views.crop(value, starts, array.shape, steps)
        elif step == "flip":
            value, array = views.reverse(value, [axis]), np.flip(array, axis)
        else:
            array = np.broadcast_to(array, (2, *array.shape))
            value = views.broadcast(value, array.shape)
        assert elements(value).tolist() == array.ravel().tolist()


def test_a_transpose_and_its_inverse_cancel():
    source = Position((2, 3, 4, 5))
    assert views.relayout(views.relayout(source, "nchw", "nhwc"), "nhwc", "nchw") is source


def test_only_a_permutation_has_an_inverse():
    permuted = Layout.of((4, 2, 3), (1, 12, 4))
    assert places(permuted)[places(permuted.inverse())].tolist() == list(range(24))
    assert Layout.of((4, 2), (1, 8)).inverse() is None
