// The graphs that the playground offers.

/**
 * A float32 input with arbitrary but fixed values.
 * @param {...number} shape
 */
function input(...shape) {
  const length = shape.reduce((count, size) => count * size, 1);
  const data = Array.from(
    { length },
    (_, at) => Math.round(Math.sin(at * 2.4 + length) * 10) / 10 + 0,
  );
  return { descriptor: { dataType: "float32", shape }, data };
}

/** @param {...number} shape */
function constant(...shape) {
  const { descriptor, data } = input(...shape);
  return { descriptor, constant: true, data };
}

/**
 * @param {string} outputs
 * @param {string} name
 * @param {object} given
 */
function call(outputs, name, given) {
  return { name, arguments: given, outputs };
}

/** @type {Record<string, object>} */
export const EXAMPLES = {
  "Dense layer": {
    inputs: { x: input(3, 4), weights: constant(4, 5), bias: constant(5) },
    operators: [
      call("xw", "matmul", { a: "x", b: "weights" }),
      call("sum", "add", { a: "xw", b: "bias" }),
      call("logits", "gelu", { input: "sum" }),
      call("y", "softmax", { input: "logits", axis: 1 }),
    ],
    outputs: ["y"],
  },
  "Broadcast max": {
    inputs: { x: input(2, 3), floor: constant(3) },
    operators: [call("y", "max", { a: "x", b: "floor" })],
    outputs: ["y"],
  },
  "Convolution block": {
    inputs: { image: input(1, 1, 8, 8), filter: constant(2, 1, 3, 3), bias: constant(2) },
    operators: [
      call("features", "conv2d", {
        input: "image",
        filter: "filter",
        options: { padding: [1, 1, 1, 1], bias: "bias" },
      }),
      call("active", "relu", { input: "features" }),
      call("pooled", "maxPool2d", {
        input: "active",
        options: { windowDimensions: [2, 2], strides: [2, 2] },
      }),
    ],
    outputs: ["pooled"],
  },
  Attention: {
    inputs: {
      query: input(3, 4),
      key: input(5, 4),
      value: input(5, 2),
      scale: { descriptor: { dataType: "float32", shape: [] }, constant: true, data: 0.5 },
    },
    operators: [
      call("keyT", "transpose", { input: "key" }),
      call("scores", "matmul", { a: "query", b: "keyT" }),
      call("scaled", "mul", { a: "scores", b: "scale" }),
      call("weights", "softmax", { input: "scaled", axis: 1 }),
      call("context", "matmul", { a: "weights", b: "value" }),
    ],
    outputs: ["weights", "context"],
  },
  "Unique (an extension)": {
    extensions: true,
    inputs: {
      x: { descriptor: { dataType: "int32", shape: [8] }, data: [3, 1, 3, 7, 1, 1, 9, 7] },
    },
    operators: [
      {
        name: "unique",
        arguments: { input: "x" },
        outputs: ["values", "first", "inverse", "counts"],
      },
    ],
    outputs: ["values", "counts"],
  },
  "A mistake": {
    inputs: { x: input(2, 3), mask: input(4) },
    operators: [
      call("scores", "relu", { input: "x" }),
      call("y", "max", { a: "scores", b: "mask", options: { label: "attn_mask" } }),
    ],
    outputs: ["y"],
  },
};
