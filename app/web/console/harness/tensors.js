// Tensors between their JSON form and bytes.

import { halfBits, halfValue, roundToHalf } from "./float16.js";

/**
 * @typedef {{dataType: string, shape: number[]}} Descriptor
 * @typedef {number | bigint} Value
 * @typedef {{length: number, [index: number]: Value}} Values
 */

/** @type {Record<string, any>} */
const STORAGE = {
  float32: Float32Array,
  float16: Uint16Array,
  int64: BigInt64Array,
  uint64: BigUint64Array,
  int32: Int32Array,
  uint32: Uint32Array,
  int8: Int8Array,
  uint8: Uint8Array,
  int4: Int8Array,
  uint4: Uint8Array,
};

/** @param {Descriptor} descriptor */
export function elementCount({ shape }) {
  return shape.reduce((count, size) => count * size, 1);
}

/**
 * One entry of `data`, rounded to its type.
 * @param {string} dataType
 * @param {number | string} entry
 * @returns {Value}
 */
export function readValue(dataType, entry) {
  if (dataType.endsWith("int64")) return BigInt(entry);
  if (dataType === "float16") return roundToHalf(Number(entry));
  return dataType === "float32" ? Math.fround(Number(entry)) : Number(entry);
}

/**
 * @param {Descriptor} descriptor
 * @param {any} data A flat or nested list, one value that fills the tensor, or its bytes.
 * @returns {Uint8Array}
 */
export function toBytes(descriptor, data) {
  if (data instanceof Uint8Array) return data;
  const { dataType } = descriptor;
  /** @param {number | string} entry */
  const stored = (entry) =>
    dataType === "float16" ? halfBits(Number(entry)) : readValue(dataType, entry);
  const array = Array.isArray(data)
    ? STORAGE[dataType].from(data.flat(Infinity), stored)
    : new STORAGE[dataType](elementCount(descriptor)).fill(stored(data));
  if (!dataType.endsWith("int4")) return new Uint8Array(array.buffer);
  const pairs = new Uint8Array(Math.ceil(array.length / 2));
  return pairs.map((_, at) => (array[2 * at] & 15) | ((array[2 * at + 1] ?? 0) << 4));
}

/**
 * @param {Descriptor} descriptor
 * @param {ArrayBuffer} buffer
 * @returns {Values}
 */
export function fromBytes(descriptor, buffer) {
  const { dataType } = descriptor;
  const array = new STORAGE[dataType](buffer);
  if (dataType === "float16") return Float32Array.from(array, halfValue);
  if (!dataType.endsWith("int4")) return array;
  // Moved to the top of a byte of the right signedness, a nibble shifts down with its sign.
  const nibbles = Int8Array.from({ length: elementCount(descriptor) }, (_, at) =>
    at % 2 ? array[at >> 1] : array[at >> 1] << 4,
  );
  return new STORAGE[dataType](nibbles.buffer).map((/** @type {number} */ byte) => byte >> 4);
}
