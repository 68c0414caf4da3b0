// Shape rules of the operators that move, gather and scatter elements.

import { described, elementCount, sameShape } from "./descriptors.js";
import { check, shown } from "./idl.js";
import {
  checkAxes,
  checkAxis,
  checkBroadcastsTo,
  checkOnePerAxis,
  checkShapes,
  range,
  replaceAxis,
  sum,
  withShape,
} from "./shapes.js";

/** @import { Descriptor, Shape } from "./descriptors.js" */
/** @import { Rule } from "./shapes.js" */

const MAX_TENSOR_COUNT = 8192;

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
const sameExceptAlong = (a, b, axis) =>
  a.length === b.length && sameShape(replaceAxis(a, axis), replaceAxis(b, axis));

/** @param {Record<string, any>} call */
function gatherElements({ input, indices, axis }) {
  checkAxis(axis, input);
  check(
    sameExceptAlong(indices.shape, input.shape, axis),
    () =>
      `indices has shape ${shown(indices.shape)}; except along axis ${axis} it must match ` +
      `the input's, ${shown(input.shape)}`,
  );
  return withShape(input, indices.shape);
}

/** @param {Record<string, any>} call */
function gatherND({ input, indices }) {
  const [depth, rank] = [indices.shape.at(-1), input.shape.length];
  check(
    depth <= rank,
    () => `indices has a last dimension of ${depth}; allowed: 1 to the rank, ${rank}`,
  );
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
        other.dataType === first.dataType && sameExceptAlong(other.shape, first.shape, axis),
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
    const sizes = Array.isArray(splits) ? splits : Array(splits).fill(Math.floor(whole / splits));
    check(
      sum(sizes) === whole,
      () => `splits is ${shown(splits)}; it must divide up the axis's size, ${whole}`,
    );
    return sizes.map((size) => withShape(input, replaceAxis(input.shape, axis, size)));
  },

  slice({ input, starts, sizes, strides = sizes.map(() => 1) }) {
    checkOnePerAxis({ starts, sizes, strides }, input);
    const shape = range(sizes.length).map((axis) => {
      check(
        starts[axis] + sizes[axis] <= input.shape[axis],
        () =>
          `starts[${axis}] + sizes[${axis}] is ${starts[axis]} + ${sizes[axis]}; it must not ` +
          `exceed the axis's size, ${input.shape[axis]}`,
      );
      return Math.ceil(sizes[axis] / strides[axis]);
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
      check(
        mode !== "reflection" || Math.max(before, after) < size,
        () =>
          `beginningPadding[${axis}] is ${before} and endingPadding[${axis}] is ${after}; in ` +
          `reflection mode they must be less than the axis's size, ${size}`,
      );
      return before + size + after;
    });
    return withShape(input, shape);
  },

  reshape({ input, newShape }) {
    const count = elementCount(input.shape);
    check(
      elementCount(newShape) === count,
      () => `newShape is ${shown(newShape)}; it must hold the input's ${count} elements`,
    );
    return withShape(input, newShape);
  },

  expand({ input, newShape }) {
    checkBroadcastsTo("input", input.shape, newShape);
    return withShape(input, newShape);
  },

  tile({ input, repetitions }) {
    checkOnePerAxis({ repetitions }, input);
    const shape = range(repetitions.length).map((axis) => input.shape[axis] * repetitions[axis]);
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
