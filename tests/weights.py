"""Graphs over narrow constant weights."""

import math

import numpy as np

from webnn_server.app.graph.check import GraphBuilder
from webnn_server.app.graph.documents import OperatorDocument
from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops.tensor import DataType, Descriptor

INTEGER_TYPES = ("int4", "uint4", "int8", "uint8")
NARROW_TYPES = ("float16", *INTEGER_TYPES)


class Net:
    """A graph built call by call. Its numbers are coarse, so that no order of summing rounds."""

    def __init__(self, float_type="float32"):
        self.float_type, self.feeds = float_type, {}
        self._builder, self._random = GraphBuilder(), np.random.default_rng(0)

    @property
    def constant_bytes(self):
        return sum(x.descriptor.byte_length for x in self._builder.constants.values())

    def _name(self):
        return f"v{len(self._builder.descriptors)}"

    def input(self, shape, data_type=None, data=None):
        name, data_type = self._name(), DataType(data_type or self.float_type)
        data = self._random.integers(-2, 3, shape) if data is None else data
        self.feeds[name] = Tensor(data_type, np.asarray(data, data_type.numpy))
        self._builder.add_input(name, self.feeds[name].descriptor)
        return name

    def named_input(self, *shape):
        """An input with no feed, whose shape may have names."""
        sizes = (self._builder.sizing.named(n) if isinstance(n, str) else n for n in shape)
        descriptor = Descriptor(DataType(self.float_type), tuple(sizes))
        self._builder.add_input(name := self._name(), descriptor)
        return name

    def constant(self, data_type, data):
        name, data_type = self._name(), DataType(data_type)
        self._builder.add_constant(name, Tensor(data_type, np.asarray(data, data_type.numpy)))
        return name

    def filled(self, data_type, shape, number):
        return self.constant(
            data_type, np.broadcast_to(DataType(data_type).numpy.type(number), shape)
        )

    def call(self, name, results=1, **arguments):
        outputs = [f"{self._name()}.{at}" for at in range(results)]
        spelled = {"name": name, "arguments": arguments, "outputs": outputs}
        self._builder.add_operator(OperatorDocument.model_validate(spelled))
        return outputs[0]

    def to_float(self, operand):
        return self.call("cast", input=operand, dataType=self.float_type)

    def levels(self, data_type, shape):
        low, high = DataType(data_type).bounds
        data = self._random.integers(low, high, shape, np.int16, endpoint=True)
        return self.constant(data_type, data)

    def weight(
        self, data_type, shape, block=None, scale_type=None, scales=(0.25, 0.5, -0.125), zero=None
    ):
        """`block` has a block's size along each axis; without it, the tensor is one block."""
        if data_type.startswith("float"):
            data = self._random.integers(-8, 9, shape, np.int8) / np.float32(4)
            return self.to_float(self.constant(data_type, data))
        counts = [size // each for size, each in zip(shape, block or shape, strict=True)]
        scale = self._random.choice(scales, math.prod(counts)).reshape(counts)
        decoded = self.call(
            "dequantizeLinear",
            input=self.levels(data_type, shape),
            scale=self.constant(scale_type or self.float_type, scale),
            zeroPoint=self.levels(data_type, counts)
            if zero is None
            else self.filled(data_type, counts, zero),
        )
        return self.to_float(decoded)

    def transposed(self, operand, *order):
        return self.call("transpose", input=operand, options={"permutation": list(order)})

    def blocked_rows(self, data_type, depth, columns, block=32, **options):
        """A [depth, columns] weight, as onnxruntime-web spells that of a MatMulNBits."""
        blocks = self.weight(data_type, (columns, depth // block, block), (1, 1, block), **options)
        return self.transposed(self.call("reshape", input=blocks, newShape=[columns, depth]), 1, 0)

    def finish(self, *outputs):
        return self._builder.finish(list(outputs))
