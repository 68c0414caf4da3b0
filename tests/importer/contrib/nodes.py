"""Models of one of ONNX Runtime's own operators, with open dimensions."""

import zlib

import numpy as np
import pytest
from onnx import helper, numpy_helper

from tests.importer.models import computed, difference, imported, onnxruntime_of
from webnn_server.app.errors import InvalidError

SIZES = [{"batch": 2, "tokens": 5}, {"batch": 1, "tokens": 1}, {"batch": 3, "tokens": 3}]
HALF = 2**-9  # ONNX Runtime rounds some steps to float16 that we do not
_IN_ONNX_DOMAIN = {"LayerNormalization", "SimplifiedLayerNormalization"}


def drawn(*shape, dtype=np.float32, seed=0):
    generator = np.random.default_rng((seed, *shape))
    if np.dtype(dtype).kind == "f":
        return np.asarray(generator.standard_normal(shape), dtype)
    limits = np.iinfo(dtype)
    return np.asarray(generator.integers(limits.min, limits.max, shape, dtype, endpoint=True))


class Fed:
    """An input. `values` takes the sizes as keywords, or is a range to draw from; else noise."""

    def __init__(self, *shape, dtype=np.float32, values=None):
        self.shape, self.dtype, self._values = shape, np.dtype(dtype), values

    def array(self, name, sizes):
        shape, seed = [sizes.get(size, size) for size in self.shape], zlib.crc32(name.encode())
        if self._values is None:
            return drawn(*shape, dtype=self.dtype, seed=seed)
        if isinstance(self._values, range):
            return np.random.default_rng(seed).choice(self._values, shape).astype(self.dtype)
        return np.broadcast_to(self._values(**sizes), shape).astype(self.dtype, order="C")


class SizeOf(Fed):
    """An open size as an int32, from the shape of an input of its own, as models take it."""


class Node:
    """An input is `Fed`, a constant array, or None. `outputs` has a letter or a dash for each."""

    def __init__(self, op_type, *inputs, outputs="y", **attributes):
        self._fed, nodes, names, constants = {}, [], [], []
        for at, x in enumerate(inputs):
            names.append(name := "" if x is None else f"x{at}")
            if isinstance(x, SizeOf):
                self._fed[f"{name}.source"] = x
                nodes += [
                    helper.make_node("Shape", [f"{name}.source"], [f"{name}.shape"]),
                    helper.make_node("Cast", [f"{name}.shape"], [name], to=6),
                ]
            elif isinstance(x, Fed):
                self._fed[name] = x
            elif x is not None:
                constants.append(numpy_helper.from_array(np.asarray(x), name))
        results = [letter.strip("-") for letter in outputs]
        domain = "" if op_type in _IN_ONNX_DOMAIN else "com.microsoft"
        nodes.append(helper.make_node(op_type, names, results, domain=domain, **attributes))
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self._fed.items()
        ]
        wanted = [helper.make_empty_tensor_value_info(name) for name in results if name]
        self.model = helper.make_model(
            helper.make_graph(nodes, op_type, declared, wanted, constants),
            opset_imports=[helper.make_opsetid("", 14), helper.make_opsetid("com.microsoft", 1)],
            ir_version=10,
        )

    def feeds(self, sizes):
        return {name: x.array(name, sizes) for name, x in self._fed.items()}

    def check(self, sizes=SIZES, *, engine=None, within=1e-5, like=None, specified=None):
        """One import must serve all sizes. ONNX Runtime computes this node, or one it is `like`.

        `specified` takes the sizes as keywords, and gives a mask of what counts in the output y.
        """
        graph, theirs = imported(self.model), onnxruntime_of((like or self).model, fuses=False)
        for each in sizes:
            actual = computed(engine, graph, self.feeds(each))
            expected = theirs((like or self).feeds(each))
            for outputs in (actual, expected) if specified else ():
                outputs["y"] = np.where(specified(**each), outputs["y"], 0)
            for name, x in expected.items():
                assert actual[name].dtype == x.dtype, name
                assert difference({name: actual[name]}, {name: x}) <= within, (name, each)

    def check_refused(self, reason):
        with pytest.raises(InvalidError, match=reason):
            imported(self.model)
