// Shape rules of convolution, pooling and resampling.

import { MAX_DIMENSION, sameShape } from "./descriptors.js";
import { check, shown } from "./idl.js";
import { checkAxes, checkShapes, relabel, shared, withShape } from "./shapes.js";

/** @import { Shape } from "./descriptors.js" */
/** @import { Rule } from "./shapes.js" */
/** @typedef {Record<string, any>} Call */

const DIRECTIONS = ["height", "width"];

/**
 * How far the dilated window extends along height (0) or width (1).
 * @param {Call} call
 * @param {Shape} window
 * @param {number} i
 */
const reach = ({ dilations }, window, i) => (window[i] - 1) * dilations[i] + 1;

/**
 * @param {Call} call
 * @param {number} i
 */
const totalPadding = ({ padding }, i) => padding[2 * i] + padding[2 * i + 1];

/**
 * How often the window fits along height and width, before rounding.
 * @param {Call} call
 * @param {Shape} image
 * @param {Shape} window
 */
const positions = (call, image, window) =>
  DIRECTIONS.map((direction, i) => {
    const [padded, extent] = [image[i] + totalPadding(call, i), reach(call, window, i)];
    check(
      extent <= padded && padded <= 2 * MAX_DIMENSION,
      () =>
        `the dilated window's ${direction} is ${extent} and the padded input's is ${padded}; ` +
        `the window must fit, and both be from 1 to ${2 * MAX_DIMENSION}`,
    );
    return (padded - extent) / call.strides[i] + 1;
  });

/**
 * @param {number} given
 * @param {number} expected
 */
function checkFilterInputs(given, expected) {
  check(given === expected, () => `filter has ${given} input channels; it must have ${expected}`);
}

/**
 * @param {Call} call
 * @param {string} side
 * @param {number} channels
 */
function checkGrouped({ groups }, side, channels) {
  check(
    channels % groups === 0,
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
  const least = (image[i] - 1) * stride + reach(call, weights, i) - totalPadding(call, i);
  if (asked) {
    check(
      least <= asked && asked < least + stride,
      () => `outputSizes[${i}] is ${asked}; allowed: ${least} to ${least + stride - 1}`,
    );
    return asked;
  }
  check(
    extra < stride,
    () => `outputPadding[${i}] is ${extra}; it must be less than strides[${i}], ${stride}`,
  );
  check(least + extra > 0, () => `padding is ${shown(call.padding)}, which leaves no output`);
  return least + extra;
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
    checkFilterInputs(weights[2], image[2] / call.groups);
    checkGrouped(call, "output", weights[3]);
    return [...positions(call, image, weights).map(Math.floor), weights[3]];
  }),

  convTranspose2d: convolution((call, image, weights) => {
    checkFilterInputs(weights[2], image[2]);
    const sizes = [0, 1].map((i) => transposedSize(call, image, weights, i));
    return [...sizes, weights[3] * call.groups];
  }),

  ...shared("averagePool2d l2Pool2d maxPool2d", (call) => {
    const { input, layout, windowDimensions, outputShapeRounding, outputSizes } = call;
    const [batch, channels, ...image] = relabel(input.shape, layout, "nchw");
    const fits = positions(call, image, windowDimensions ?? image);
    const [floor, ceil] = [fits.map(Math.floor), fits.map(Math.ceil)];
    const sizes = outputSizes ?? (outputShapeRounding === "ceil" ? ceil : floor);
    check(
      sameShape(sizes, floor) || sameShape(sizes, ceil),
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
    for (const i of [0, 1]) shape[axes[i]] = sizes?.[i] ?? Math.floor(shape[axes[i]] * scales[i]);
    return withShape(input, shape);
  },
};
