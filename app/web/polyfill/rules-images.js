// Shape rules of convolution, pooling and resampling.

import { MAX_DIMENSION } from "./descriptors.js";
import {
  derive,
  isFixed,
  mayBeAtMost,
  mayDivide,
  mayEqual,
  mayMatch,
  product,
  sum,
} from "./dimensions.js";
import { check, shown } from "./idl.js";
import { checkAxes, checkNotEmpty, checkShapes, relabel, shared, withShape } from "./shapes.js";

/** @import { Dimension, Shape } from "./dimensions.js" */
/** @import { Rule } from "./shapes.js" */
/** @typedef {Record<string, any>} Call */

const DIRECTIONS = ["height", "width"];

/**
 * How far the dilated window extends along height (0) or width (1).
 * @param {Call} call
 * @param {Shape} window
 * @param {number} i
 */
const reach = ({ dilations }, window, i) =>
  dilations[i] === 1 ? window[i] : derive((size) => (size - 1) * dilations[i] + 1, window[i]);

/**
 * @param {Call} call
 * @param {number} i
 */
const totalPadding = ({ padding }, i) => padding[2 * i] + padding[2 * i + 1];

/**
 * How often the window fits along height and width.
 * @param {Call} call
 * @param {Shape} image
 * @param {Shape} window
 * @param {(count: number) => number} round
 */
const positions = (call, image, window, round) =>
  DIRECTIONS.map((direction, i) => {
    const [padding, stride, extent] = [
      totalPadding(call, i),
      call.strides[i],
      reach(call, window, i),
    ];
    const padded = sum([image[i], padding]);
    check(
      window[i] !== 0 && mayBeAtMost(extent, padded) && mayBeAtMost(padded, 2 * MAX_DIMENSION),
      () =>
        `the dilated window's ${direction} is ${extent} and the padded input's is ${padded}; ` +
        `the window must fit, and both be from 1 to ${2 * MAX_DIMENSION}`,
    );
    if (stride === 1 && extent === padding + 1) return image[i];
    const slack = extent === image[i] ? padding : derive((a, b) => a - b, padded, extent);
    return derive((size) => round(size / stride) + 1, slack);
  });

/**
 * @param {Dimension} given
 * @param {Dimension} expected
 */
function checkFilterInputs(given, expected) {
  check(
    mayEqual(given, expected),
    () => `filter has ${given} input channels; it must have ${expected}`,
  );
}

/**
 * @param {Call} call
 * @param {string} side
 * @param {Dimension} channels
 */
function checkGrouped({ groups }, side, channels) {
  check(
    mayDivide(groups, channels),
    () => `groups is ${groups}; it must divide the ${channels} ${side} channels`,
  );
}

/**
 * @param {Call} call
 * @param {Shape} image
 * @param {Shape} weights
 * @param {number} i
 */
function transposedSize(call, image, weights, i) {
  const [stride, extra, asked] = [call.strides[i], call.outputPadding[i], call.outputSizes?.[i]];
  const lastStart = stride === 1 ? [image[i], -1] : [derive((n) => (n - 1) * stride, image[i])];
  const terms = [...lastStart, reach(call, weights, i), -totalPadding(call, i)];
  const [least, size] = [sum(terms), sum([...terms, extra])];
  if (asked) {
    check(
      !isFixed(least) || (least <= asked && asked < least + stride),
      () => `outputSizes[${i}] is ${asked}; allowed: ${least} to ${sum([least, stride - 1])}`,
    );
    return asked;
  }
  check(
    extra < stride,
    () => `outputPadding[${i}] is ${extra}; it must be less than strides[${i}], ${stride}`,
  );
  check(mayBeAtMost(1, size), () => `padding is ${shown(call.padding)}, which leaves no output`);
  return size;
}

/**
 * @param {(call: Call, image: Shape, weights: Shape) => Shape} outputShape
 *   From an image as [h, w, c] and a filter as [h, w, i, o] to the result as [h, w, c].
 * @returns {Rule}
 */
const convolution = (outputShape) => (call) => {
  const { input, filter, bias, inputLayout, filterLayout } = call;
  const [batch, ...image] = relabel(input.shape, inputLayout, "nhwc");
  const result = outputShape(call, image, relabel(filter.shape, filterLayout, "hwio"));
  checkShapes({ bias }, result.slice(2));
  return withShape(input, relabel([batch, ...result], "nhwc", inputLayout));
};

/** @type {Record<string, Rule>} */
export const IMAGE_RULES = {
  conv2d: convolution((call, image, weights) => {
    checkGrouped(call, "input", image[2]);
    checkFilterInputs(
      weights[2],
      derive((channels) => channels / call.groups, image[2]),
    );
    checkGrouped(call, "output", weights[3]);
    return [...positions(call, image, weights, Math.floor), weights[3]];
  }),

  convTranspose2d: convolution((call, image, weights) => {
    checkFilterInputs(weights[2], image[2]);
    const sizes = [0, 1].map((i) => transposedSize(call, image, weights, i));
    return [...sizes, product([weights[3], call.groups])];
  }),

  ...shared("averagePool2d l2Pool2d maxPool2d", (call) => {
    const { input, layout, windowDimensions, outputShapeRounding, outputSizes } = call;
    const [batch, channels, ...image] = relabel(input.shape, layout, "nchw");
    const [floor, ceil] = [Math.floor, Math.ceil].map((round) =>
      positions(call, image, windowDimensions ?? image, round),
    );
    const sizes = outputSizes ?? (outputShapeRounding === "ceil" ? ceil : floor);
    check(
      mayMatch(sizes, floor) || mayMatch(sizes, ceil),
      () => `outputSizes is ${shown(sizes)}; allowed: ${shown(floor)} or ${shown(ceil)}`,
    );
    return withShape(input, relabel([batch, channels, ...sizes], "nchw", layout));
  }),

  resample2d({ input, scales, sizes, axes }) {
    checkAxes(axes, input);
    check(
      Math.min(...scales) > 0,
      () => `scales is ${shown(scales)}; its items must be greater than 0`,
    );
    const shape = [...input.shape];
    for (const i of [0, 1]) {
      const [size, scale] = [shape[axes[i]], scales[i]];
      const scaled = scale === 1 ? size : derive((n) => Math.floor(n * scale), size);
      shape[axes[i]] = sizes?.[i] ?? scaled;
      if (!mayEqual(shape[axes[i]], 0)) checkNotEmpty(input, [axes[i]]);
    }
    return withShape(input, shape);
  },
};
