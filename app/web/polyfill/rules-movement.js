// Shape rules of the operators that move, gather and scatter elements.

import { described } from "./descriptors.js";
import {
  derive,
  fixedProduct,
  isFixed,
  mayBeAtMost,
  mayDivide,
  mayEqual,
  mayHold,
  mayMatch,
  product,
  sum,
} from "./dimensions.js";
import { check, shown } from "./idl.js";
import {
  MAX_TENSOR_COUNT,
  checkAxes,
  checkAxis,
  checkBroadcastsTo,
  checkNotEmpty,
  checkOnePerAxis,
  checkShapes,
  range,
  replaceAxis,
  withShape,
} from "./shapes.js";

/** @import { Descriptor } from "./descriptors.js" */
/** @import { Dimension, Shape } from "./dimensions.js" */
/** @import { Rule } from "./shapes.js" */

/**
 * @param {string} name
 * @param {number} count
 */
function checkCount(name, count) {
  check(
    count >= 1 && count <= MAX_TENSOR_COUNT,
    () => `${name} names ${count} tensors; allowed: 1 to ${MAX_TENSOR_COUNT}`,
  );
}

/**
 * @param {Shape} a
 * @param {Shape} b
 * @param {number} axis
 */
const mayMatchExceptAlong = (a, b, axis) =>
  a.length === b.length && mayMatch(replaceAxis(a, axis), replaceAxis(b, axis));

/**
 * Whether some sizes give both the same number of elements.
 * @param {Shape} a
 * @param {Shape} b
 */
function mayHoldAsMany(a, b) {
  const [ofA, ofB] = [product(a), product(b)];
  if (isFixed(ofA) === isFixed(ofB)) return mayEqual(ofA, ofB);
  return isFixed(ofA) ? mayDivide(fixedProduct(b), ofA) : mayDivide(fixedProduct(a), ofB);
}

/**
 * @param {Dimension} size
 * @param {number} parts
 * @param {(quotient: number) => number} round
 */
const divided = (size, parts, round) =>
  parts === 1 ? size : derive((n) => round(n / parts), size);

/**
 * @param {Descriptor} input
 * @param {Descriptor} indices
 * @param {number[]} axes
 */
function checkIndexable(input, indices, axes) {
  if (!mayEqual(product(indices.shape), 0)) checkNotEmpty(input, axes);
}

/** @param {Record<string, any>} call */
function gatherElements({ input, indices, axis }) {
  checkAxis(axis, input);
  check(
    mayMatchExceptAlong(indices.shape, input.shape, axis),
    () =>
      `indices has shape ${shown(indices.shape)}; except along axis ${axis} it must match ` +
      `the input's, ${shown(input.shape)}`,
  );
  checkIndexable(input, indices, [axis]);
  return withShape(input, indices.shape);
}

/** @param {Record<string, any>} call */
function gatherND({ input, indices }) {
  const [depth, rank] = [indices.shape.at(-1), input.shape.length];
  check(
    isFixed(depth) && depth >= 1 && depth <= rank,
    () =>
      `indices has a last dimension of ${depth}; allowed: a fixed size from 1 to the rank, ${rank}`,
  );
  checkIndexable(input, indices, range(depth));
  return withShape(input, [...indices.shape.slice(0, -1), ...input.shape.slice(depth)]);
}

/**
 * A scatter writes to the places that its gather reads.
 * @param {(call: Record<string, any>) => Descriptor} gather
 * @returns {Rule}
 */
const scatter = (gather) => (call) => {
  checkShapes({ updates: call.updates }, gather(call).shape);
  return call.input;
};

/** @type {Record<string, Rule>} */
export const MOVEMENT_RULES = {
  gather({ input, indices, axis }) {
    checkAxis(axis, input);
    checkIndexable(input, indices, [axis]);
    return withShape(input, replaceAxis(input.shape, axis, ...indices.shape));
  },
  gatherElements,
  gatherND,
  scatterElements: scatter(gatherElements),
  scatterND: scatter(gatherND),

  concat({ inputs, axis }) {
    checkCount("inputs", inputs.length);
    const [first] = inputs;
    checkAxis(axis, first);
    const sizes = range(inputs.length).map((index) => {
      const other = inputs[index];
      check(
        other.dataType === first.dataType && mayMatchExceptAlong(other.shape, first.shape, axis),
        () =>
          `inputs[${index}] is ${described(other)}; except along axis ${axis} it must match ` +
          described(first),
      );
      return other.shape[axis];
    });
    return withShape(first, replaceAxis(first.shape, axis, sum(sizes)));
  },

  split({ input, splits, axis }) {
    checkAxis(axis, input);
    checkCount("splits", splits.length ?? splits);
    const whole = input.shape[axis];
    const sizes = Array.isArray(splits)
      ? splits
      : Array(splits).fill(divided(whole, splits, Math.floor));
    check(
      mayEqual(sum(sizes), whole),
      () => `splits is ${shown(splits)}; it must divide up the axis's size, ${whole}`,
    );
    return sizes.map((size) => withShape(input, replaceAxis(input.shape, axis, size)));
  },

  slice({ input, starts, sizes, strides = sizes.map(() => 1) }) {
    checkOnePerAxis({ starts, sizes, strides }, input);
    const shape = range(sizes.length).map((axis) => {
      check(
        mayBeAtMost(sum([starts[axis], sizes[axis]].filter(isFixed)), input.shape[axis]),
        () =>
          `starts[${axis}] + sizes[${axis}] is ${starts[axis]} + ${sizes[axis]}; it must not ` +
          `exceed the axis's size, ${input.shape[axis]}`,
      );
      return divided(sizes[axis], strides[axis], Math.ceil);
    });
    return withShape(input, shape);
  },

  pad({ input, beginningPadding, endingPadding, mode }) {
    checkOnePerAxis({ beginningPadding, endingPadding }, input);
    const shape = range(input.shape.length).map((axis) => {
      const [size, before, after] = [
        input.shape[axis],
        beginningPadding[axis],
        endingPadding[axis],
      ];
      /** @type {(amount: number, size: number) => boolean} */
      const fits = (amount, size) => !amount || (mode === "edge" ? 0 : amount) < size;
      check(
        mode === "constant" || (mayHold(fits, before, size) && mayHold(fits, after, size)),
        () =>
          `beginningPadding[${axis}] is ${before} and endingPadding[${axis}] is ${after}; in ` +
          `${mode} mode they must be less than the axis's size, ${size}`,
      );
      return sum([before, size, after]);
    });
    return withShape(input, shape);
  },

  reshape({ input, newShape }) {
    check(
      mayHoldAsMany(input.shape, newShape),
      () =>
        `newShape is ${shown(newShape)}; it must hold as many elements as the input's shape, ${shown(input.shape)}`,
    );
    return withShape(input, newShape);
  },

  expand({ input, newShape }) {
    checkBroadcastsTo("input", input.shape, newShape);
    return withShape(input, newShape);
  },

  tile({ input, repetitions }) {
    checkOnePerAxis({ repetitions }, input);
    const shape = range(repetitions.length).map((axis) =>
      product([input.shape[axis], repetitions[axis]]),
    );
    return withShape(input, shape);
  },

  transpose({ input, permutation = range(input.shape.length).reverse() }) {
    checkOnePerAxis({ permutation }, input);
    checkAxes(permutation, input, "permutation");
    const shape = range(permutation.length).map((axis) => input.shape[permutation[axis]]);
    return withShape(input, shape);
  },

  reverse({ input, axes = [] }) {
    checkAxes(axes, input);
    return input;
  },
};
