// Shape rules of the element-wise, matrix, normalizing and reducing operators.

import { mayDivide, mayEqual } from "./dimensions.js";
import { check, shown } from "./idl.js";
import { castNumber } from "./numbers.js";
import {
  broadcast,
  checkAxes,
  checkAxis,
  checkBroadcastsTo,
  checkNotEmpty,
  checkShapes,
  range,
  shared,
  withShape,
} from "./shapes.js";

/** @import { Descriptor } from "./descriptors.js" */
/** @import { Shape } from "./dimensions.js" */

/**
 * @param {Shape} a
 * @param {Shape} b
 */
function productShape(a, b) {
  const [[rows, inner], [depth, columns]] = [a.slice(-2), b.slice(-2)];
  check(
    mayEqual(inner, depth),
    () =>
      `shapes ${shown(a)} and ${shown(b)} do not multiply: a has ${inner} columns, b ${depth} rows`,
  );
  return [...broadcast(a.slice(0, -2), b.slice(0, -2)), rows, columns];
}

/**
 * @param {Descriptor} input
 * @param {number[]} axes
 * @param {boolean} keep
 */
const reducedShape = ({ shape }, axes, keep) =>
  shape.flatMap((size, axis) => (!axes.includes(axis) ? [size] : keep ? [1] : []));

/** @param {Record<string, any>} call */
function reduction({ input, axes = range(input.shape.length), keepDimensions }) {
  checkAxes(axes, input);
  return withShape(input, reducedShape(input, axes, keepDimensions));
}

/** @param {Record<string, Descriptor>} operands */
function checkBlocks({ input, scale, zeroPoint }) {
  check(
    scale.shape.length === input.shape.length &&
      input.shape.every((size, axis) => mayDivide(scale.shape[axis], size)),
    () =>
      `scale has shape ${shown(scale.shape)}; it must have the rank of the input's, ` +
      `${shown(input.shape)}, and divide it axis by axis`,
  );
  checkShapes({ zeroPoint }, scale.shape);
}

/**
 * @param {Record<string, Descriptor>} operands
 * @param {number[]} axes
 */
function normalized({ input, mean, variance, scale, bias }, axes) {
  checkShapes(
    { mean, variance, scale, bias },
    axes.map((axis) => input.shape[axis]),
  );
  return input;
}

/** @type {Record<string, import("./shapes.js").Rule>} */
export const ARITHMETIC_RULES = {
  ...shared("add sub mul div max min pow", ({ a, b }) => withShape(a, broadcast(a.shape, b.shape))),
  ...shared(
    "equal notEqual greater greaterOrEqual lesser lesserOrEqual logicalAnd logicalOr logicalXor",
    ({ a, b }) => ({ dataType: "uint8", shape: broadcast(a.shape, b.shape) }),
  ),
  ...shared("logicalNot isNaN isInfinite", ({ a }) => ({ dataType: "uint8", shape: a.shape })),
  prelu: ({ input, slope }) => withShape(input, broadcast(input.shape, slope.shape)),
  where: ({ condition, trueValue, falseValue }) =>
    withShape(trueValue, broadcast(condition.shape, broadcast(trueValue.shape, falseValue.shape))),
  cast: ({ input, dataType }) => ({ dataType, shape: input.shape }),

  clamp({ input, minValue, maxValue }) {
    const [low, high] = [minValue, maxValue].map((bound) => castNumber(bound, input.dataType));
    check(!(low > high), () => `minValue is ${low}; it must not exceed maxValue, ${high}`);
    return input;
  },

  quantizeLinear(call) {
    checkBlocks(call);
    return withShape(call.zeroPoint, call.input.shape);
  },
  dequantizeLinear(call) {
    checkBlocks(call);
    return withShape(call.scale, call.input.shape);
  },

  matmul: ({ a, b }) => withShape(a, productShape(a.shape, b.shape)),
  gemm({ a, b, c, aTranspose, bTranspose }) {
    const shape = productShape(
      aTranspose ? [...a.shape].reverse() : a.shape,
      bTranspose ? [...b.shape].reverse() : b.shape,
    );
    if (c) checkBroadcastsTo("c", c.shape, shape);
    return withShape(a, shape);
  },

  batchNormalization(call) {
    checkAxis(call.axis, call.input);
    return normalized(call, [call.axis]);
  },
  instanceNormalization: (call) => normalized(call, [call.layout.indexOf("c")]),
  layerNormalization(call) {
    const { input, axes = range(input.shape.length).slice(1) } = call;
    checkAxes(axes, input);
    return normalized(call, axes);
  },

  ...shared(
    "reduceL1 reduceL2 reduceLogSum reduceLogSumExp reduceMean reduceProduct reduceSum reduceSumSquare",
    reduction,
  ),
  ...shared("reduceMax reduceMin", (call) => {
    const { input, axes = range(input.shape.length) } = call;
    if (input.dataType.includes("int")) checkNotEmpty(input, axes); // floats give an infinity
    return reduction(call);
  }),
  ...shared("argMin argMax", ({ input, axis, keepDimensions, outputDataType }) => {
    checkAxis(axis, input);
    checkNotEmpty(input, [axis]);
    return { dataType: outputDataType, shape: reducedShape(input, [axis], keepDimensions) };
  }),
  ...shared("softmax cumulativeSum", ({ input, axis }) => {
    checkAxis(axis, input);
    return input;
  }),
};
