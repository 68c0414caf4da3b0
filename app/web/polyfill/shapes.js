// What the shape rules of several operators share.

import { DERIVED, isFixed, mayEqual, mayMatch } from "./dimensions.js";
import { check, shown } from "./idl.js";

/** @import { Descriptor } from "./descriptors.js" */
/** @import { Dimension, Shape } from "./dimensions.js" */

export const MAX_TENSOR_COUNT = 8192;

/**
 * A shape rule takes a call's arguments and options by name, with descriptors for operands and
 * defaults filled in. It throws a TypeError, or describes the results. The server has each rule
 * too, as `infer` in ops/; tests/polyfill/test_differential.py holds the two together.
 * @typedef {(call: Record<string, any>) => Descriptor | Descriptor[]} Rule
 */

/**
 * @param {Descriptor} model
 * @param {Shape} shape
 * @returns {Descriptor}
 */
export const withShape = ({ dataType }, shape) => ({ dataType, shape });

/** @param {number} count */
export const range = (count) => Array.from({ length: count }, (_, index) => index);

/**
 * @param {Shape} shape
 * @param {number} axis
 * @param {Dimension[]} sizes
 */
export const replaceAxis = (shape, axis, ...sizes) => [
  ...shape.slice(0, axis),
  ...sizes,
  ...shape.slice(axis + 1),
];

/**
 * A shape in another layout, such as from "nchw" to "nhwc".
 * @param {Shape} shape
 * @param {string} source
 * @param {string} target
 */
export const relabel = (shape, source, target) =>
  [...target].map((letter) => shape[source.indexOf(letter)]);

/**
 * @param {Shape} first
 * @param {Shape} second
 */
export function broadcast(first, second) {
  const rank = Math.max(first.length, second.length);
  return range(rank).map((axis) => {
    const [a, b] = [first.at(axis - rank) ?? 1, second.at(axis - rank) ?? 1];
    check(
      mayEqual(a, b) || a === 1 || b === 1,
      () => `shapes ${shown(first)} and ${shown(second)} do not broadcast`,
    );
    if (a === b || a === 1 || b === 1) return a === 1 ? b : a;
    return [a, b].find(isFixed) ?? DERIVED; // either name may be 1
  });
}

/**
 * @param {string} name
 * @param {Shape} shape
 * @param {Shape} target
 */
export function checkBroadcastsTo(name, shape, target) {
  check(
    shape.length <= target.length &&
      shape.every(
        (size, axis) => size === 1 || mayEqual(size, target[target.length - shape.length + axis]),
      ),
    () => `${name}: shape ${shown(shape)} does not broadcast to ${shown(target)}`,
  );
}

/**
 * @param {number} axis
 * @param {Descriptor} input
 */
export function checkAxis(axis, { shape }) {
  check(
    axis < shape.length,
    () => `axis is ${axis}; it must be less than the rank, ${shape.length}`,
  );
}

/**
 * @param {number[]} axes
 * @param {Descriptor} input
 */
export function checkAxes(axes, { shape }, name = "axes") {
  check(
    new Set(axes).size === axes.length && axes.every((axis) => axis < shape.length),
    () =>
      `${name} is ${shown(axes)}; its items must be distinct and less than the rank, ${shape.length}`,
  );
}

/**
 * Refuse an input that has no element along an axis from which the operator must pick one.
 * @param {Descriptor} input
 * @param {number[]} axes
 */
export function checkNotEmpty({ shape }, axes) {
  check(
    axes.every((axis) => shape[axis] !== 0),
    () => `input has shape ${shown(shape)}; an axis of size 0 has no element to pick`,
  );
}

/**
 * @param {Record<string, Shape>} lists
 * @param {Descriptor} input
 */
export function checkOnePerAxis(lists, { shape }) {
  for (const [name, items] of Object.entries(lists)) {
    check(
      items.length === shape.length,
      () => `${name} is ${shown(items)}; it must have ${shape.length} items, one for each axis`,
    );
  }
}

/**
 * @param {Record<string, Descriptor | undefined>} operands
 * @param {Shape} expected
 */
export function checkShapes(operands, expected) {
  for (const [name, given] of Object.entries(operands)) {
    check(
      !given || mayMatch(given.shape, expected),
      () => `${name} has shape ${shown(given?.shape)}; it must be ${shown(expected)}`,
    );
  }
}

/**
 * @template [T=Rule]
 * @param {string} names Separated by spaces.
 * @param {T} rule
 */
export const shared = (names, rule) =>
  Object.fromEntries(names.split(" ").map((name) => [name, rule]));
