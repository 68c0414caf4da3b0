// Operand descriptors, and whether a buffer fits one.

import { fixedProduct, isFixed } from "./dimensions.js";
import { check, shown, toDataType, toDictionary, toInteger, toSequence } from "./idl.js";
import { bitsOf } from "./numbers.js";

/** @import { Dimension, Shape } from "./dimensions.js" */
/** @typedef {{dataType: string, shape: Shape}} Descriptor */
/** @typedef {{dataTypes: string[], rankRange: {min: number, max: number}, [NARROWED]?: boolean}} TensorLimits */
/** @typedef {{maxTensorByteLength: number, input: TensorLimits} & Record<string, any>} Limits */

export const MAX_DIMENSION = 2 ** 31 - 1;
/** Marks the limits that the `limits` option made. As a symbol, it stays out of their copies. */
export const NARROWED = Symbol();

/**
 * Besides Uint8Array, which suits every type.
 * @type {Record<string, string[]>}
 */
const VIEWS = {
  float32: ["Float32Array"],
  float16: ["Float16Array", "Uint16Array"],
  int32: ["Int32Array"],
  uint32: ["Uint32Array"],
  int64: ["BigInt64Array"],
  uint64: ["BigUint64Array"],
  int8: ["Int8Array"],
  int4: ["Int8Array"],
};

/** @param {Descriptor} descriptor Without names. */
export const byteLength = ({ dataType, shape }) =>
  Math.ceil((fixedProduct(shape) * bitsOf(dataType)) / 8);

/** @param {Descriptor} descriptor */
export const described = ({ dataType, shape }) => `${dataType} ${shown(shape)}`;

/**
 * @param {unknown} value
 * @param {(item: unknown, name: string) => Dimension} toSize
 * @returns {Descriptor}
 */
export function toDescriptor(value, toSize = toInteger) {
  const given = toDictionary(value, "descriptor");
  const dataType = toDataType(given.dataType, "dataType");
  return { dataType, shape: Object.freeze(toSequence(given.shape, "shape", toSize)) };
}

/**
 * @param {string} name
 * @param {Descriptor} descriptor
 * @param {{maxTensorByteLength: number}} limits
 */
export function checkDimensions(name, descriptor, limits, { mayBeEmpty = false } = {}) {
  const [{ shape }, { maxTensorByteLength }] = [descriptor, limits];
  const fault = (/** @type {string} */ rule) => () =>
    `${name} is ${described(descriptor)}; ${rule}`;
  check(mayBeEmpty || !shape.includes(0), fault("WebNN has no dimension of size 0"));
  // An empty tensor's other dimensions must still be addressable.
  check(
    fixedProduct(shape.filter(Boolean)) <= MAX_DIMENSION,
    fault(`it may hold ${MAX_DIMENSION} elements`),
  );
  check(
    !shape.every(isFixed) || byteLength(descriptor) <= maxTensorByteLength,
    fault(`maxTensorByteLength is ${maxTensorByteLength}`),
  );
}

/**
 * Describe what the limits forbid in a descriptor, if anything, as the end of a sentence.
 * @param {Descriptor} descriptor
 * @param {TensorLimits} limits
 */
function limitsFault(
  { dataType, shape },
  { dataTypes, rankRange: { min, max }, [NARROWED]: byOption },
) {
  const cause = byOption ? " (under the polyfill's limits option)" : "";
  if (!dataTypes.includes(dataType)) {
    return `is ${dataType}; allowed: ${dataTypes.join(", ") || "none"}${cause}`;
  }
  if (min <= shape.length && shape.length <= max) return undefined;
  const ranks = min === max ? min : `${min} to ${max}`;
  return `has shape ${shown(shape)}, of rank ${shape.length}; allowed rank: ${ranks}${cause}`;
}

/**
 * Check that a descriptor's data type and rank meet at least one of these limits.
 * @param {string} name
 * @param {Descriptor} descriptor
 * @param {TensorLimits[]} choices
 */
export function checkTensorLimits(name, descriptor, ...choices) {
  check(
    choices.some((limits) => !limitsFault(descriptor, limits)),
    () => `${name} ${limitsFault(descriptor, choices[0])}`,
  );
}

/**
 * @param {string} name
 * @param {Uint8Array} bytes
 * @param {Descriptor} descriptor
 * @param {{orMore?: boolean}} options
 */
export function checkByteLength(name, bytes, descriptor, { orMore = false } = {}) {
  const needed = byteLength(descriptor);
  check(
    orMore ? bytes.length >= needed : bytes.length === needed,
    () => `${name} has ${bytes.length} bytes; ${described(descriptor)} takes ${needed}`,
  );
}

/**
 * @param {any} source
 * @param {string} dataType
 */
export function checkViewType(source, dataType) {
  const allowed = [...(VIEWS[dataType] ?? []), "Uint8Array"];
  const kind = source[Symbol.toStringTag];
  check(
    !ArrayBuffer.isView(source) || allowed.includes(kind),
    () => `buffer's type is ${kind}; allowed for ${dataType}: ${allowed.join(", ")}`,
  );
}
