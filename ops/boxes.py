"""The extensions on boxes in an image: `nonMaxSuppression` and `roiAlign`."""

from typing import Literal

import numpy as np

from webnn_server.ops.errors import require
from webnn_server.ops.ir.arithmetic import call, cast, choose, test
from webnn_server.ops.ir.nodes import Computed, Stage, StageInput, Value
from webnn_server.ops.ir.views import fill, narrow, relayout, reshape, stored, take_along
from webnn_server.ops.ir.windows import pad_to_multiple
from webnn_server.ops.ir.writing import concatenate
from webnn_server.ops.operator import FLOATS, INDICES, Operand, Operator
from webnn_server.ops.ordering import PLACES, coordinates, stable_order
from webnn_server.ops.parameters import Boolean, Unsigned
from webnn_server.ops.schedules.reduction import reduce_axes
from webnn_server.ops.schedules.sorting import order_of, true_places
from webnn_server.ops.schedules.suppression import MOST_BOXES, survivors
from webnn_server.ops.shapes import check_shape
from webnn_server.ops.sizes import assume_equal
from webnn_server.ops.tensor import Array, DataType, Descriptor
from webnn_server.shaders.counting import ceil_div
from webnn_server.shaders.target import Target

MOST_SAMPLING_RATIO = 1024
_SAMPLES_A_PASS = 32768
# Adaptive samples are about a pixel apart, so an axis's size and this many more cover it.
_SPARE_SAMPLES = 6


def _overlaps(box: Array, others: Array, threshold: Array) -> Array:
    sides = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])
    shared = sides.prod(1)
    union = (box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(1) - shared
    found: Array = (sides > 0).all(1) & (shared / union > threshold)
    return found


class NonMaxSuppression(Operator, name="nonMaxSuppression"):
    """Selects boxes by score, dropping those that overlap a selected one.

    A box is its two least coordinates and its two greatest. The overlaps are float32.
    """

    is_extension = True
    positional = ("boxes", "scores", "iouThreshold")
    operands = {
        "boxes": FLOATS.at_rank(3),
        "scores": FLOATS.at_rank(3).like("boxes"),
        "iouThreshold": FLOATS.at_rank(0).like("boxes"),
        "scoreThreshold": FLOATS.at_rank(0).like("boxes"),
        "maxPerClass": Operand((DataType.UINT32,)).at_rank(0),
    }
    results = {"output": PLACES.at_rank(2)}

    def infer(self, boxes: Descriptor, scores: Descriptor, **limits: Descriptor) -> Descriptor:
        batch, count, _ = boxes.shape
        check_shape("boxes", boxes, (batch, count, 4))
        check_shape("scores", scores, (batch, scores.shape[1], count))
        require(count <= MOST_BOXES, "boxes", f"it has {count} boxes; the limit is {MOST_BOXES}")
        return Descriptor(DataType.INT64, (scores.size, 3), counted_axis=0)

    def reference(
        self,
        boxes: Array,
        scores: Array,
        iou_threshold: Array,
        score_threshold: Array | None = None,
        max_per_class: Array | None = None,
    ) -> Array:
        found = []
        for batch, kind in np.ndindex(scores.shape[:2]):
            corners, row = boxes[batch].astype(np.float32), scores[batch, kind]
            left = stable_order(row, 0, descending=True)
            left = left if score_threshold is None else left[row[left] > score_threshold]
            for _ in range(left.size if max_per_class is None else int(max_per_class)):
                if not left.size:
                    break
                best, left = left[0], left[1:]
                found.append((batch, kind, best))
                left = left[~_overlaps(corners[best], corners[left], iou_threshold)]
        return np.array(found, np.int64).reshape(-1, 3)

    def lower(
        self,
        target: Target,
        boxes: Value,
        scores: Value,
        iou_threshold: Value,
        score_threshold: Value | None = None,
        max_per_class: Value | None = None,
    ) -> list[Value]:
        if not scores.size:
            return [fill(DataType.INT64, 0, (0, 3)), fill(DataType.UINT32, 0)]
        batch, classes, count = scores.shape
        rows = reshape(scores, (batch * classes, count))
        candidates: Value = fill(DataType.UINT32, count, (batch * classes, 1))
        if score_threshold:
            is_candidate = test("less", score_threshold, rows)
            candidates = reduce_axes(target, "add", cast(is_candidate, DataType.UINT32), [1])
            rows = choose(is_candidate, rows, -np.inf)
        order = stored(order_of(target, rows, descending=True))
        most = max_per_class or fill(DataType.UINT32, count)
        kept = survivors(target, boxes, order, candidates, iou_threshold, most)
        places, found = true_places(target, kept)
        places = reshape(places, (scores.size, 1))
        chosen = take_along(reshape(order, (scores.size,)), 0, places)
        columns = coordinates(call("div", places, count), (batch, classes))
        return [concatenate([*columns, cast(chosen, DataType.INT64)], 1), found]


class RoiAlign(Operator, name="roiAlign"):
    """Samples each box of an image into a grid of bins.

    A box is x1, y1, x2, y2, with the centres of pixels at whole numbers. Positions are float32.
    """

    is_extension = True
    positional = ("input", "boxes", "batchIndices")
    operands = {
        "input": FLOATS.at_rank(4),
        "boxes": Operand((DataType.FLOAT32,)).at_rank(2),
        "batchIndices": INDICES.at_rank(1),
    }

    output_height: Unsigned = 1
    output_width: Unsigned = 1
    sampling_ratio: Unsigned = 0
    mode: Literal["average", "max"] = "average"
    at_least_a_pixel: Boolean = False

    def infer(self, input: Descriptor, boxes: Descriptor, batch_indices: Descriptor) -> Descriptor:
        (batch, channels, height, width), (count,) = input.shape, batch_indices.shape
        check_shape("boxes", boxes, (count, 4))
        has_pixels = batch * height * width > 0
        require(
            has_pixels or assume_equal(count, 0), "input", f"input is {input}, which has no pixels"
        )
        for name, size in ("outputHeight", self.output_height), ("outputWidth", self.output_width):
            require(size > 0, name, f"{name} is 0")
        require(
            self.sampling_ratio <= MOST_SAMPLING_RATIO,
            "samplingRatio",
            f"samplingRatio is {self.sampling_ratio}; the limit is {MOST_SAMPLING_RATIO}",
        )
        return input.with_shape((count, channels, self.output_height, self.output_width))

    def _taps(self, ends: Array, bins: int, size: int) -> tuple[Array, Array, float]:
        """Return the pixels and weights along one axis, as [bins, taps], and the number of samples
        in a bin, counting those outside the image.
        """
        start, end = ends.astype(np.float32)
        span = (np.fmax(end - start, 1) if self.at_least_a_pixel else end - start) / np.float32(
            bins
        )
        count = np.float32(self.sampling_ratio or np.ceil(span))
        if not 0 < count < np.inf:
            return np.zeros((bins, 1), int), np.zeros((bins, 1)), 1
        edges = start + np.arange(bins, dtype=np.float32)[:, None] * span
        steps = np.arange(
            self.sampling_ratio or min(int(count), size + _SPARE_SAMPLES), dtype=np.float32
        )
        if not self.sampling_ratio:
            steps = steps + np.floor((-2 - edges) * (count / span)).clip(0, count - len(steps))
        places = edges + (steps + 0.5) * span / count
        is_inside = (places >= -1) & (places <= size)
        places = np.where(is_inside, places, 0).clip(0, size - 1).astype(float)
        low, share = places.astype(int), places % 1
        pixels = np.concatenate([low, np.minimum(low + 1, size - 1)], 1)
        return pixels, np.concatenate([(1 - share) * is_inside, share * is_inside], 1), float(count)

    def reference(self, input: Array, boxes: Array, batch_indices: Array) -> Array:
        batch, channels, height, width = input.shape
        result = np.zeros((len(boxes), channels, self.output_height, self.output_width))
        for at, (box, index) in enumerate(zip(boxes, batch_indices.tolist(), strict=True)):
            rows, row_weights, tall = self._taps(box[1::2], self.output_height, height)
            columns, column_weights, wide = self._taps(box[::2], self.output_width, width)
            image = input[min(max(index + batch * (index < 0), 0), batch - 1)]
            terms = image[:, rows][..., columns] * np.multiply.outer(row_weights, column_weights)
            is_max = self.mode == "max"
            result[at] = terms.max((2, 4)) if is_max else terms.sum((2, 4)) / (tall * wide)
        return result

    def lower(self, target: Target, input: Value, boxes: Value, batch_indices: Value) -> Value:
        (batch, channels, height, width), count = input.shape, batch_indices.size
        pixels = stored(pad_to_multiple(relayout(input, "nchw", "nhwc"), {3: 4}))
        shape = (count, self.output_height, self.output_width, pixels.shape[3])
        images = call("place", batch_indices, fill(DataType.UINT32, batch), result=DataType.UINT32)
        reads = {"pixel": StageInput(pixels, as_vec4=True), "box": StageInput(boxes, as_vec4=True)}
        reads["image"] = StageInput(images)
        in_a_bin = self.sampling_ratio**2 or (height + _SPARE_SAMPLES) * (width + _SPARE_SAMPLES)
        bins = shape[1] * shape[2]
        # The data decides how large adaptive boxes are. Each is charged for a quarter of the image.
        in_a_box = self.sampling_ratio**2 * bins or height * width // 4 + 4 * bins
        pixel_loads = 4 * count * in_a_box * (shape[3] // 4)
        passes = ceil_div(in_a_bin, _SAMPLES_A_PASS)
        done = 0
        while done < in_a_bin:
            stage = Stage(
                "roi_align",
                threads=count * shape[1] * shape[2] * (shape[3] // 4),
                reads=dict(reads),
                stores=DataType.FLOAT32.storage.vec4,
                parameters={"height": height, "width": width, "vec4s": shape[3] // 4, "done": done},
                constants={
                    **self.model_dump(exclude={"label"}),
                    "continues": done > 0,
                    "spare": _SPARE_SAMPLES,
                    "span": _SAMPLES_A_PASS,
                },
                multiplications=4 * pixel_loads // passes,
                reloads=2 * pixel_loads // passes,  # finding a sample costs as much as loading it
            )
            total = Computed(DataType.FLOAT32, shape, [stage])
            reads["earlier"], done = StageInput(total, as_vec4=True), done + _SAMPLES_A_PASS
        return relayout(narrow(total, 3, 0, channels), "nhwc", "nchw")
