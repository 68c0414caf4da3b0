// The operators on small tensors, for the arithmetic that decides other operands' sizes.
// They follow the server's NumPy reference; tests/polyfill/test_compute_shapes.py compares the two.

import { DERIVED } from "./dimensions.js";
import { bitsOf, castNumber } from "./numbers.js";
import { range, replaceAxis, shared } from "./shapes.js";

/**
 * An element is a bigint in an integer type and a number in a float type. One that is not known
 * yet is a dimension's name, or DERIVED.
 * @typedef {bigint | number | string} Element
 * @typedef {{dataType: string, shape: number[], elements: Element[]}} SmallTensor
 */
/**
 * A formula gives the element at `index` of a call's result number `nth`. The call has its
 * arguments by name, with small tensors for operands, and `flat` is the row-major position.
 * @typedef {(call: Record<string, any>, index: number[], place: {flat: number, nth: number}) => any} Formula
 */

/** @param {unknown} element */
const isOpen = (element) => typeof element === "string";

/**
 * Return a tensor's element at an index, to which its shape is broadcast.
 * @param {SmallTensor} tensor
 * @param {number[]} index
 * @returns {any}
 */
function at({ shape, elements }, index) {
  const first = index.length - shape.length;
  return elements[shape.reduce((flat, n, axis) => flat * n + (index[first + axis] % n), 0)];
}

/**
 * List every index of a shape, in row-major order.
 * @param {number[]} shape
 */
const indicesOf = (shape) =>
  shape.reduce(
    (starts, size) => starts.flatMap((start) => range(size).map((i) => [...start, i])),
    /** @type {number[][]} */ ([[]]),
  );

/** @type {(index: number[], axis: number, value: number) => number[]} */
const moved = (index, axis, value) => index.map((i, other) => (other === axis ? value : i));

/**
 * @param {any[]} elements
 * @param {(elements: any[]) => unknown} formula
 */
const ifKnown = (elements, formula) => (elements.some(isOpen) ? DERIVED : formula(elements));

/** @typedef {(a: any, b: any) => any} Binary It takes two numbers or two bigints. */

/** @type {Binary} */
const remainder = (a, b) => (b === 0n ? b : a % b);

/** @type {Record<string, Binary>} */
const BINARY = {
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  div: (a, b) => (b === 0n ? b : a / b),
  max: (a, b) => (a > b || Number.isNaN(a) ? a : b),
  min: (a, b) => (a < b || Number.isNaN(a) ? a : b),
  // An integer to a negative or huge power is left to the server.
  pow: (a, b) => (typeof b === "bigint" && (b < 0 || b > 64) ? DERIVED : a ** b),
  modulusTruncate: remainder,
  modulusFloor: (a, b, rest = remainder(a, b)) => (rest && rest < 0 !== b < 0 ? rest + b : rest),
  equal: (a, b) => a === b,
  notEqual: (a, b) => a !== b,
  greater: (a, b) => a > b,
  greaterOrEqual: (a, b) => a >= b,
  lesser: (a, b) => a < b,
  lesserOrEqual: (a, b) => a <= b,
  logicalAnd: (a, b) => Boolean(a && b),
  logicalOr: (a, b) => Boolean(a || b),
  logicalXor: (a, b) => !a !== !b,
};

/** @type {Record<string, (x: any, call: Record<string, any>) => any>} */
const UNARY = {
  abs: (x) => (x < 0 ? -x : x),
  neg: (x) => -x,
  sign: (x) => Math.sign(Number(x)),
  relu: (x) => (x < 0 ? 0 : x),
  reciprocal: (x) => 1 / x,
  roundEven: (x) => (Math.abs(x % 1) === 0.5 ? 2 * Math.round(x / 2) : Math.round(x)),
  linear: (x, { alpha, beta }) => alpha * x + beta,
  clamp(x, { input: { dataType }, minValue, maxValue }) {
    return BINARY.min(
      BINARY.max(x, castNumber(minValue, dataType)),
      castNumber(maxValue, dataType),
    );
  },
  logicalNot: (x) => !x,
  isNaN: Number.isNaN,
  isInfinite: (x) => Math.abs(Number(x)) === Infinity,
  ceil: Math.ceil,
  floor: Math.floor,
  sqrt: Math.sqrt,
  exp: Math.exp,
  log: Math.log,
};

/** @param {any[]} xs */
const total = (xs) => (xs.length ? xs.reduce(BINARY.add) : 0);

/** @type {Record<string, (xs: any[]) => any>} */
const REDUCTIONS = {
  reduceSum: total,
  reduceMean: (xs) => total(xs) / xs.length,
  reduceProduct: (xs) => xs.reduce(BINARY.mul),
  reduceMax: (xs) => xs.reduce(BINARY.max),
  reduceMin: (xs) => xs.reduce(BINARY.min),
  argMax: (xs) => xs.findIndex(Object.is.bind(null, xs.reduce(BINARY.max))),
  argMin: (xs) => xs.findIndex(Object.is.bind(null, xs.reduce(BINARY.min))),
};

/**
 * Return the elements that a reduction combines into the one at `index`.
 * @param {Record<string, any>} call
 * @param {number[]} index
 */
function reduced({ input, axis, axes, keepDimensions }, index) {
  const all = range(input.shape.length);
  const isReduced = all.map((each) => (axes ?? (axis === undefined ? all : [axis])).includes(each));
  const rest = [...index];
  const start = isReduced.map((is) => (is && !keepDimensions ? 0 : Number(rest.shift())));
  const steps = indicesOf(all.map((each) => (isReduced[each] ? input.shape[each] : 1)));
  return steps.map((step) =>
    at(
      input,
      all.map((each) => start[each] + step[each]),
    ),
  );
}

/**
 * Read an element at an index that a gather gave, where negative entries count from the end.
 * @param {SmallTensor} input
 * @param {Element[]} index
 */
function gathered(input, index) {
  /** @type {(i: number, size: number) => number} */
  const clamped = (i, size) => Math.min(Math.max(i < 0 ? i + size : i, 0), size - 1);
  return ifKnown(index, () =>
    at(
      input,
      index.map((i, axis) => clamped(Number(i), input.shape[axis])),
    ),
  );
}

/** @type {Record<string, Formula>} Those that only move elements, and so keep a name. */
const MOVEMENTS = {
  ...shared(
    "identity cast reshape reshapeTo2d squeeze unsqueeze",
    /** @type {Formula} */ (({ input }, _, { flat }) => input.elements[flat]),
  ),
  ...shared("expand tile", /** @type {Formula} */ (({ input }, index) => at(input, index))),
  where: ({ condition, trueValue, falseValue }, index) =>
    ifKnown([at(condition, index)], ([holds]) => at(holds ? trueValue : falseValue, index)),
  slice: ({ input, starts, strides }, index) =>
    at(
      input,
      index.map((i, axis) => starts[axis] + i * (strides?.[axis] ?? 1)),
    ),
  reverse: ({ input, axes }, index) =>
    at(
      input,
      index.map((i, axis) => ((axes?.includes(axis) ?? true) ? input.shape[axis] - 1 - i : i)),
    ),
  transpose: ({ input, permutation }, index) =>
    at(
      input,
      index.map((_, axis) => index.at(permutation?.indexOf(axis) ?? -1 - axis) ?? 0),
    ),
  concat({ inputs, axis }, index) {
    let [nth, i] = [0, index[axis]];
    while (i >= inputs[nth].shape[axis]) i -= inputs[nth++].shape[axis];
    return at(inputs[nth], moved(index, axis, i));
  },
  split({ input, splits, axis }, index, { nth }) {
    const start = splits.length ? total(splits.slice(0, nth)) : (nth * input.shape[axis]) / splits;
    return at(input, moved(index, axis, start + index[axis]));
  },
  pad({ input, beginningPadding, mode, value }, index) {
    const wanted = index.map((i, axis) => i - beginningPadding[axis]);
    const inside = wanted.map((i, axis) => Math.min(Math.max(i, 0), input.shape[axis] - 1));
    if (mode === "edge") return at(input, inside);
    if (mode === "reflection")
      return at(
        input,
        inside.map((i, axis) => 2 * i - wanted[axis]),
      );
    const isInside = inside.every((i, axis) => i >= 0 && i === wanted[axis]);
    return isInside ? at(input, inside) : castNumber(value, input.dataType);
  },
  gather({ input, indices, axis }, index) {
    const end = axis + indices.shape.length;
    const chosen = at(indices, index.slice(axis, end));
    return gathered(input, [...index.slice(0, axis), chosen, ...index.slice(end)]);
  },
  gatherElements: ({ input, indices, axis }, index) =>
    gathered(input, replaceAxis(index, axis, at(indices, index))),
  gatherND({ input, indices }, index) {
    const row = index.slice(0, indices.shape.length - 1);
    const chosen = range(indices.shape.at(-1)).map((i) => at(indices, [...row, i]));
    return gathered(input, [...chosen, ...index.slice(row.length)]);
  },
};

/**
 * @template T
 * @param {Record<string, T>} table
 * @param {(entry: T) => Formula} toFormula
 */
const formulas = (table, toFormula) =>
  Object.fromEntries(Object.entries(table).map(([name, entry]) => [name, toFormula(entry)]));

/** @type {Record<string, Formula>} */
const FORMULAS = {
  ...MOVEMENTS,
  ...formulas(
    UNARY,
    (apply) => (call, index) => ifKnown([at(call.input ?? call.a, index)], ([x]) => apply(x, call)),
  ),
  ...formulas(
    BINARY,
    (apply) =>
      ({ a, b }, index) =>
        ifKnown([at(a, index), at(b, index)], ([x, y]) => apply(x, y)),
  ),
  ...formulas(
    REDUCTIONS,
    (apply) => (call, index) =>
      call.input.elements.length ? ifKnown(reduced(call, index), apply) : DERIVED,
  ),
  range: ({ start, delta }, [i]) =>
    ifKnown(
      [...start.elements, ...delta.elements],
      ([first, step]) => first + BINARY.mul(step, typeof step === "bigint" ? BigInt(i) : i),
    ),
  cumulativeSum({ input, axis, exclusive, reversed }, index) {
    const line = range(input.shape[axis]).map((i) => at(input, moved(index, axis, i)));
    const cut = index[axis] + Number(exclusive === reversed);
    return ifKnown(reversed ? line.slice(cut) : line.slice(0, cut), total);
  },
  matmul({ a, b }, index) {
    const last = index.length - 1;
    const pairs = range(a.shape.at(-1)).map((k) => [
      at(a, moved(index, last, k)),
      at(b, moved(index, last - 1, k)),
    ]);
    return ifKnown(pairs.flat(), () => total(pairs.map(([x, y]) => x * y)));
  },
};

/**
 * Round a formula's value to a type. As on the server, integers wrap around and floats saturate.
 * @param {Element | boolean} value
 * @param {string} dataType
 * @returns {Element}
 */
function toElement(value, dataType) {
  const [bits, isInteger] = [bitsOf(dataType), dataType.includes("int")];
  if (typeof value === "string") return isInteger && bits >= 32 ? value : DERIVED;
  if (typeof value !== "bigint" || !isInteger) return castNumber(Number(value), dataType);
  return dataType.startsWith("u") ? BigInt.asUintN(bits, value) : BigInt.asIntN(bits, value);
}

/**
 * Compute the elements of one result of a call, or return nothing if the operator has no formula.
 * @param {string} operator A `…Dynamic` operator goes by its static twin's name and arguments.
 * @param {Record<string, any>} call
 * @param {{dataType: string, shape: number[]}} result
 * @param {number} nth
 */
export function computeElements(operator, call, { dataType, shape }, nth) {
  const formula = FORMULAS[operator];
  if (!formula) return undefined;
  return indicesOf(shape).map((index, flat) =>
    toElement(formula(call, index, { flat, nth }) ?? DERIVED, dataType),
  );
}
