"""Small ONNX decoders with named dimensions, in each spelling of a key/value cache."""

import numpy as np
from onnx import helper, numpy_helper

SPELLINGS = ("GroupQueryAttention", "MultiHeadAttention", "Attention", "Concat")


class Decoder:
    """Layers from `x` and `mask` to `y`, with a feed-forward part only if `inner` is its width.

    With `words`, `y` has so many logits. `caches` maps the inputs that are caches to their outputs.
    """

    def __init__(
        self, spelling, layers=2, heads=4, groups=2, size=16, inner=0, words=0, dtype="f4"
    ):
        self.caches, self._shapes, self._nodes, self._constants = {}, {}, [], []
        self._random, self._dtype = np.random.default_rng(0), np.dtype(dtype)
        self._heads, self._size, self._width = heads, size, heads * size
        self._groups = groups if spelling == "GroupQueryAttention" else heads
        x = "x"
        for _ in range(layers):
            x = self._add("Add", x, getattr(self, f"_{spelling.lower()}")(self._norm(x)))
            x = self._add("Add", x, self._feed_forward(self._norm(x), inner)) if inner else x
        if words:
            x = self._add("MatMul", self._norm(x), self._weight(self._width, words))
        self._nodes.append(helper.make_node("Identity", [x], ["y"]))
        kind = helper.np_dtype_to_tensor_dtype(self._dtype)
        shapes = {"x": ["batch", "tokens", self._width], **self._shapes}
        inputs = [helper.make_tensor_value_info(name, kind, x) for name, x in shapes.items()]
        inputs.append(helper.make_tensor_value_info("mask", 7, ["batch", "total"]))
        outputs = [helper.make_empty_tensor_value_info(x) for x in ("y", *self.caches.values())]
        self.model = helper.make_model(
            helper.make_graph(self._nodes, spelling, inputs, outputs, self._constants),
            opset_imports=[helper.make_opsetid("", 14), helper.make_opsetid("com.microsoft", 1)],
            ir_version=10,
        )

    def empty_caches(self, batch):
        sizes = {"batch": batch, "past": 0}
        return {
            name: np.zeros([sizes.get(n, n) for n in shape], self._dtype)
            for name, shape in self._shapes.items()
        }

    def feeds(self, mask, tokens):
        """Random tokens, which are the last of those that `mask` counts."""
        x = self._random.standard_normal((len(mask), tokens, self._width))
        return {"x": x.astype(self._dtype), "mask": np.asarray(mask, np.int64)}

    def _constant(self, array):
        self._constants.append(numpy_helper.from_array(array, f"c{len(self._constants)}"))
        return self._constants[-1].name

    def _add(self, op_type, *inputs, more=(), **attributes):
        domain = "com.microsoft" if op_type.endswith("Attention") else ""
        outputs = [f"v{len(self._nodes)}", *more]
        self._nodes.append(helper.make_node(op_type, inputs, outputs, domain=domain, **attributes))
        return outputs[0]

    def _weight(self, *shape):
        return self._constant((self._random.standard_normal(shape) / 8).astype(self._dtype))

    def _norm(self, x):
        scale = self._constant(1 + self._random.random(self._width).astype(self._dtype) / 8)
        return self._add("SimplifiedLayerNormalization", x, scale, axis=-1)

    def _projected(self, x):
        widths = self._width, *[self._groups * self._size] * 2
        return [self._add("MatMul", x, self._weight(self._width, n)) for n in widths]

    def _feed_forward(self, x, inner):
        gate, up = (self._add("MatMul", x, self._weight(self._width, inner)) for _ in range(2))
        hidden = self._add("Mul", self._add("Mul", gate, self._add("Sigmoid", gate)), up)
        return self._add("MatMul", hidden, self._weight(inner, self._width))

    def _cache(self, *leading, is_flipped=False):
        past, last = f"past.{len(self.caches)}", ["past", self._size][:: -1 if is_flipped else 1]
        self._shapes[past] = [*leading, "batch", self._groups, *last]
        self.caches[past] = past.replace("past", "present")
        return past, self.caches[past]

    def _groupqueryattention(self, x):
        pasts, presents = zip(self._cache(), self._cache(), strict=True)
        one = self._constant(np.array([1]))
        last = self._add("Sub", self._add("ReduceSum", "mask", one, keepdims=0), one)
        total = self._add("Gather", self._add("Shape", "mask"), self._constant(np.array(1)))
        angles = np.outer(np.arange(2048), 0.5 ** np.arange(self._size // 2))
        return self._add(
            "GroupQueryAttention",
            *self._projected(x),
            *pasts,
            *(self._add("Cast", n, to=6) for n in (last, total)),
            *(self._constant(f(angles).astype(self._dtype)) for f in (np.cos, np.sin)),
            more=presents,
            num_heads=self._heads,
            kv_num_heads=self._groups,
            do_rotary=1,
        )

    def _multiheadattention(self, x):
        pasts, presents = zip(self._cache(), self._cache(), strict=True)
        inputs = *self._projected(x), "", self._add("Cast", "mask", to=6), "", *pasts
        return self._add("MultiHeadAttention", *inputs, more=presents, num_heads=self._heads)

    def _attention(self, x):
        (past, present), width = self._cache(2), self._width
        weights = self._weight(width, 3 * width), self._weight(3 * width)
        inputs = x, *weights, self._add("Cast", "mask", to=6), past
        return self._add("Attention", *inputs, more=[present], num_heads=self._heads)

    def _concat(self, x):
        """Plain operators. The keys are stored transposed, so they grow along their last axis."""
        split = self._constant(np.array([0, 0, self._heads, self._size]))
        orders = [0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]
        query, *fresh = (
            self._add("Transpose", self._add("Reshape", part, split), perm=order)
            for part, order in zip(self._projected(x), orders, strict=True)
        )
        presents = []
        for new, axis in zip(fresh, (3, 2), strict=True):
            past, present = self._cache(is_flipped=axis == 3)
            self._nodes.append(helper.make_node("Concat", [past, new], [present], axis=axis))
            presents.append(present)
        shares = self._add("Softmax", self._add("MatMul", query, presents[0]), axis=3)
        mixed = self._add("Transpose", self._add("MatMul", shares, presents[1]), perm=orders[0])
        return self._add("Reshape", mixed, self._constant(np.array([0, 0, self._width])))
