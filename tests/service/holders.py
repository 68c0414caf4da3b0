"""Stored graphs and contexts that multiply by a few weights, for the tests of sharing them."""

import hashlib
import itertools
import json

import numpy as np
import safetensors.numpy

from tests.graphs import call, document, operand
from tests.service.support import BINARY

DEPTH, COLUMNS = 128, 256


def weight(seed):
    """Small whole numbers, so that every product is exact."""
    return np.random.default_rng(seed).integers(-8, 8, (DEPTH, COLUMNS)).astype(np.float32)


def activations(rows):
    return np.random.default_rng(rows).integers(-8, 8, (rows, DEPTH)).astype(np.float32)


def expected(seed, rows):
    return np.maximum(activations(rows) @ weight(seed), 0)


def layer(rows, **x):
    """y = relu(x w), where `rows` may be a name."""
    inputs = {
        "x": operand("float32", [rows, DEPTH], **x),
        "w": operand("float32", [DEPTH, COLUMNS], constant=True),
    }
    return document(inputs, call("matmul", "p", a="x", b="w"), call("relu", "y", input="p"))


def bundle(seed, rows, **x):
    return safetensors.numpy.save({"w": weight(seed)}, {"graph": json.dumps(layer(rows, **x))})


def post(client, path, body):
    accept = {"accept": BINARY["content-type"]}
    response = client.post(path, content=body, headers=BINARY | accept)
    assert response.is_success, response.text
    return safetensors.numpy.load(response.content)["y"]


def compute_stored(client, graph_id, rows):
    feeds = safetensors.numpy.save({"x": activations(rows)})
    return post(client, f"/v1/graphs/{graph_id}/compute", feeds)


def digest(array):
    return hashlib.sha256(array).hexdigest()


class Page:
    """A context that does as the polyfill does."""

    def __init__(self, context, first_handle=1):
        self.context = context
        self._handles = itertools.count(first_handle)

    def _create(self, op, shape, **members):
        handle, descriptor = next(self._handles), {"dataType": "float32", "shape": list(shape)}
        header, _ = self.context.ask(op, tensor=handle, descriptor=descriptor, **members)
        assert header.keys() <= {"id", "known"}, header
        return handle, header

    def tensor(self, *shape):
        return self._create("createTensor", shape, readable=True, writable=True)[0]

    def constant(self, array, claimed=None):
        """Its handle, and whether the server knew it."""
        handle, header = self._create(
            "createConstant", array.shape, digest=claimed or digest(array)
        )
        if not header["known"]:
            self.context.send("write", array.tobytes(), tensor=handle)
        return handle, header["known"]

    def try_build(self, constant, rows):
        """The graph's handle, and the reply."""
        handle, text = next(self._handles), json.dumps(layer(rows)).encode()
        return handle, self.context.ask("build", text, graph=handle, constants={"w": constant})[0]

    def build(self, seed, rows):
        constant, _ = self.constant(weight(seed))
        handle, header = self.try_build(constant, rows)
        assert header.keys() <= {"id", "outputs"}, header
        self.destroy(constant)
        return handle

    def run(self, graph, rows):
        x, y = self.tensor(rows, DEPTH), self.tensor(rows, COLUMNS)
        self.context.send("write", activations(rows).tobytes(), tensor=x)
        self.context.send("dispatch", graph=graph, inputs={"x": x}, outputs={"y": y})
        header, data = self.context.ask("read", tensor=y)
        self.destroy(x, y)
        assert header.keys() == {"id"}, header
        return np.frombuffer(data, np.float32).reshape(rows, COLUMNS)

    def destroy(self, *handles):
        for handle in handles:
            self.context.send("destroy", handle=handle)
