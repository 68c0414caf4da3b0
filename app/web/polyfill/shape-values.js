// The elements of small operands that come from shapes and constants, as far as they are plain to
// see. The server works out the rest, so an element that is not known here is merely DERIVED.

import { MAX_DIMENSION } from "./descriptors.js";
import { DERIVED, derive, isFixed, product } from "./dimensions.js";
import { check, shown } from "./idl.js";
import { MAX_TENSOR_COUNT, range, shared } from "./shapes.js";

/** @import { Descriptor } from "./descriptors.js" */
/** @import { Dimension, Shape } from "./dimensions.js" */
/** @import { Operand } from "./operand.js" */

const MOST_FOLLOWED = 64;
// Doubles hold sums and quotients of these exactly.
const LARGEST_INTEGER = 2 ** 32;
/** @type {Record<string, new (buffer: any) => ArrayLike<number | bigint>>} */
const ARRAYS = {
  float32: Float32Array,
  int32: Int32Array,
  uint32: Uint32Array,
  int64: BigInt64Array,
  uint64: BigUint64Array,
};

/** @param {Descriptor} descriptor */
function isFollowed({ dataType, shape }) {
  const count = product(shape);
  return dataType in ARRAYS && shape.length <= 1 && isFixed(count) && count <= MOST_FOLLOWED;
}

/** @param {Descriptor} descriptor */
const isInteger = ({ dataType }) => dataType.includes("int");

/**
 * What every followed integer type holds, so that nothing wraps around.
 * @param {Dimension} size
 */
const ifSize = (size) => (!isFixed(size) || (size >= 0 && size <= MAX_DIMENSION) ? size : DERIVED);

/**
 * @param {Operand} operand Of a fixed shape.
 * @returns {Shape}
 */
function elementsOf({ descriptor, elements, bytes, scalar }) {
  if (elements) return elements;
  if (!isFollowed(descriptor) || (!bytes && scalar === undefined)) {
    return Array(product(descriptor.shape)).fill(DERIVED);
  }
  const given = bytes ? new ARRAYS[descriptor.dataType](bytes.buffer) : [scalar];
  return Array.from(given, Number).map((x) => (Math.abs(x) <= LARGEST_INTEGER ? x : DERIVED));
}

/** @typedef {(call: Record<string, any>, result: Descriptor) => Shape | undefined} Follower */

/**
 * @param {(a: number, b: number) => number} formula
 * @returns {Follower}
 */
const arithmetic = (formula) => (call, result) => {
  if (!isInteger(result)) return undefined;
  const [a, b] = [elementsOf(call.a), elementsOf(call.b)];
  return range(Number(product(result.shape))).map((at) =>
    ifSize(derive((x, y) => formula(x, y) + 0, a[at % a.length], b[at % b.length])),
  );
};

/** @type {Record<string, Follower>} */
const FOLLOWERS = {
  ...shared("identity reshape squeeze unsqueeze", ({ input }) => elementsOf(input)),
  cast: ({ input }, result) =>
    isInteger(input.descriptor) && isInteger(result) ? elementsOf(input).map(ifSize) : undefined,
  concat: ({ inputs }) => inputs.flatMap(elementsOf),
  slice: ({ input, starts: [start = 0], sizes: [size = 1], strides: [stride = 1] = [] }) =>
    elementsOf(input)
      .slice(start, start + size)
      .filter((_, at) => at % stride === 0),
  gather({ input, indices }) {
    const elements = elementsOf(input);
    return elementsOf(indices).map((at) => (isFixed(at) ? elements.at(at) : undefined) ?? DERIVED);
  },
  add: arithmetic((a, b) => a + b),
  sub: arithmetic((a, b) => a - b),
  mul: arithmetic((a, b) => a * b),
  div: arithmetic((a, b) => Math.trunc(a / b)),
};

/**
 * What a call's result holds, or else an input whose data it depends on.
 * @param {string} operator
 * @param {Record<string, any>} values The call's arguments.
 * @param {Operand[]} given The operands among them.
 * @param {Descriptor} result
 * @returns {Pick<Operand, "elements" | "dataFrom">}
 */
export function follow(operator, values, given, result) {
  if (operator === "shape") return { elements: values.input.descriptor.shape };
  const dataFrom = given.find((operand) => operand.dataFrom)?.dataFrom;
  if (dataFrom) return { dataFrom };
  const isSmall = isFollowed(result) && given.every(({ descriptor }) => isFollowed(descriptor));
  return { elements: isSmall ? FOLLOWERS[operator]?.(values, result) : undefined };
}

/**
 * The elements of an operand that decides a result's shape.
 * @param {string} name
 * @param {Operand} operand
 */
export function sizesIn(name, operand) {
  const { dataFrom, descriptor } = operand;
  check(
    !dataFrom,
    () =>
      `${name} depends on the data of the input ${shown(dataFrom)}; ` +
      "it may come only from shapes and constants",
  );
  const count = product(descriptor.shape);
  check(
    isFixed(count) && count <= MAX_TENSOR_COUNT,
    () =>
      `${name} has shape ${shown(descriptor.shape)}; its length must be a number, ` +
      `at most ${MAX_TENSOR_COUNT}`,
  );
  return elementsOf(operand);
}
