"""Greedy suppression of overlapping boxes, a block of the ranking at a time.

The overlaps of a block's boxes are found in parallel. Only settling which of them survive is done
one by one, on bits. A row costs almost nothing once it is out of candidates or of room.
"""

from webnn_server.ops.ir.arithmetic import call, choose, mul, test
from webnn_server.ops.ir.loops import repeat
from webnn_server.ops.ir.nodes import Computed, Literal, Stage, StageInput, Value
from webnn_server.ops.ir.views import broadcast, coordinate, fill, narrow, reshape, stored
from webnn_server.ops.sizes import smaller
from webnn_server.ops.tensor import DataType
from webnn_server.shaders.counting import ceil_div
from webnn_server.shaders.target import Target

_WORDS = 4  # so that a block's bits are one vec4
_BLOCK = 32 * _WORDS
# One thread compares a box with the survivors among this many. Both limits bound a thread's loops.
_CHUNK = 32768
MOST_BOXES = 2**22
_PRODUCTS_A_COMPARISON = 10  # that take as long
_U32 = DataType.UINT32


def survivors(
    target: Target, boxes: Value, order: Value, candidates: Value, threshold: Value, most: Value
) -> Value:
    """Flag the boxes that survive, in the shape of `order`, each of whose rows ranks one image's
    boxes for one class.

    In each row only the first `candidates` take part, and at most `most` survive.
    """
    rows, count = order.shape
    blocks, chunks = ceil_div(count, _BLOCK), ceil_div(count, _CHUNK)
    own = 1 if target.tuning.interleaves else 8
    width = smaller(count, _BLOCK)
    slots = ceil_div(width, own)
    boxes, candidates = stored(boxes), stored(reshape(candidates, (rows, 1)))
    compared = (
        smaller(count, most.bits + _BLOCK + count // 32) if isinstance(most, Literal) else count
    )

    def step(iteration: Value, state: list[Value]) -> list[Value]:
        kept, room = state
        # For each row, the block's first rank and the end of those that matter.
        start, end = (
            mul(iteration, _BLOCK),
            choose(test("less", fill(_U32, 0), room), candidates, 0),
        )
        both = {"start": StageInput(start), "end": StageInput(end)}
        comparing = Stage(
            "box_overlaps",
            threads=chunks * rows * slots,
            reads={
                **both,
                "box": StageInput(boxes, as_vec4=True),
                "ranked": StageInput(order),
                "kept": StageInput(kept),
                "threshold": StageInput(threshold),
            },
            stores=_U32.storage.vec4,
            parameters={
                "rows": rows,
                "slots": slots,
                "width": width,
                "count": count,
                "classes": rows // boxes.shape[0],
                "chunks": chunks,
                "words": blocks * _WORDS,
            },
            constants={"chunk": _CHUNK, "own": own},
            multiplications=rows * width * compared * _PRODUCTS_A_COMPARISON,
        )
        rivals = Computed(_U32, (rows, width, chunks, _WORDS), [comparing])
        settling = Stage(
            "box_survivors",
            threads=rows,
            reads={**both, "rivals": StageInput(rivals, as_vec4=True), "room": StageInput(room)},
            stores=_U32.storage.vec4,
            parameters={"width": width, "chunks": chunks},
        )
        settled = Computed(_U32, (rows, 2, _WORDS), [settling])
        is_current = test("equal", coordinate(kept.shape, 1), iteration)
        left = narrow(narrow(settled, 1, 1, 1), 2, 0, 1)
        return [choose(is_current, narrow(settled, 1, 0, 1), kept), reshape(left, (rows, 1))]

    initial = [fill(_U32, 0, (rows, blocks, _WORDS)), broadcast(most, (rows, 1))]
    kept, _ = repeat(blocks, initial, step, is_recorded=False)
    masks = stored(call("pow", fill(_U32, 2), coordinate((32,), 0)))
    bits = call("bitwise_and", reshape(kept, (rows, blocks * _WORDS, 1)), masks)
    return narrow(reshape(test("less", fill(_U32, 0), bits), (rows, blocks * _BLOCK)), 1, 0, count)
