// Sizes that may be names. Two of them are equal, unequal or not yet known, and a rule refuses only
// what is wrong for every size. The rest is left to the server.

import { check, shown, toInteger, toUSVString } from "./idl.js";

/** @typedef {number | string} Dimension */
/** @typedef {readonly Dimension[]} Shape */

/** What a rule gives for a size that depends on names and is none of them. No name is empty. */
export const DERIVED = "";

/**
 * @param {Dimension} size
 * @returns {size is number}
 */
export const isFixed = (size) => typeof size === "number";

/**
 * A string that converts to a number is one, as it is without the proposal.
 * @param {unknown} value
 * @param {string} name
 * @returns {Dimension}
 */
export function toDimension(value, name) {
  check(value !== "", () => `${name} is ""; a dimension's name must not be empty`);
  const isName = typeof value === "string" && Number.isNaN(Number(value));
  return isName ? toUSVString(value) : toInteger(value, name);
}

/**
 * @param {(...sizes: number[]) => number} formula
 * @param {Dimension[]} sizes
 * @returns {Dimension}
 */
export const derive = (formula, ...sizes) => (sizes.every(isFixed) ? formula(...sizes) : DERIVED);

/**
 * @param {(...sizes: number[]) => boolean} rule
 * @param {Dimension[]} sizes
 */
export const mayHold = (rule, ...sizes) => !sizes.every(isFixed) || rule(...sizes);

/** @type {(a: Dimension, b: Dimension) => boolean} */
export const mayEqual = (a, b) => a === b || !isFixed(a) || !isFixed(b);

/** @type {(a: Dimension, b: Dimension) => boolean} */
export const mayBeAtMost = (a, b) => !isFixed(a) || !isFixed(b) || a <= b;

/** @type {(part: Dimension, whole: Dimension) => boolean} */
export const mayDivide = (part, whole) => mayHold((k, n) => (k ? n % k : n) === 0, part, whole);

/** @type {(a: Shape, b: Shape) => boolean} */
export const mayMatch = (a, b) =>
  a.length === b.length && a.every((size, axis) => mayEqual(size, b[axis]));

/** @param {Shape} sizes */
export const fixedProduct = (sizes) => sizes.filter(isFixed).reduce((a, b) => a * b, 1);

/**
 * A single name survives if the numbers beside it change nothing.
 * @param {Shape} sizes
 * @param {number} ofNumbers
 * @param {number} neutral
 */
function combined(sizes, ofNumbers, neutral) {
  const names = sizes.filter((size) => !isFixed(size));
  if (!names.length) return ofNumbers;
  return names.length === 1 && ofNumbers === neutral ? names[0] : DERIVED;
}

/** @param {Shape} sizes */
export function sum(sizes) {
  const total = sizes.filter(isFixed).reduce((a, b) => a + b, 0);
  return combined(sizes, total, 0);
}

/** @param {Shape} sizes */
export const product = (sizes) => (sizes.includes(0) ? 0 : combined(sizes, fixedProduct(sizes), 1));

/** One builder's names for derived sizes. Their random ending keeps them apart from the page's. */
export class DerivedNames {
  #ending = `@${Math.random().toString(36).slice(2, 10).padEnd(8, "0")}`;
  #count = 0;

  /** @param {Shape} sizes */
  fill(sizes) {
    return sizes.map((size) => (size === DERIVED ? `size${++this.#count}${this.#ending}` : size));
  }

  /** @param {Dimension} size */
  has(size) {
    return !isFixed(size) && size.endsWith(this.#ending);
  }

  /** @param {Shape} shape */
  checkNoneIn(shape) {
    check(
      !shape.some((size) => this.has(size)),
      () => `shape is ${shown(shape)}; a generated name is only a label, so choose another`,
    );
  }
}
