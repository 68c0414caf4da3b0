// The elements of the small operands that decide other operands' sizes. They come from shapes and
// constants, and are worked out on demand. An element that the page cannot work out is DERIVED.

import { fromBytes } from "../console/harness/tensors.js";
import { DERIVED, fixedProduct, isFixed } from "./dimensions.js";
import { check, shown } from "./idl.js";
import { argumentsOf, operandsOf } from "./operand.js";
import { computeElements } from "./shape-arithmetic.js";
import { MAX_TENSOR_COUNT } from "./shapes.js";

/** @import { Descriptor } from "./descriptors.js" */
/** @import { Shape } from "./dimensions.js" */
/** @import { Call, Operand } from "./operand.js" */
/** @import { Element } from "./shape-arithmetic.js" */

/**
 * Return whether arithmetic on shapes may take an operand of this size, as on the server.
 * @param {Descriptor} descriptor
 */
export const isSmall = ({ shape }) =>
  shape.every(isFixed) && fixedProduct(shape.filter(Boolean)) <= MAX_TENSOR_COUNT;

/**
 * @param {Element[]} elements
 * @returns {Shape}
 */
const asSizes = (elements) =>
  elements.map((x) => {
    if (typeof x === "string") return x;
    return Math.abs(Number(x)) <= Number.MAX_SAFE_INTEGER ? Number(x) : DERIVED;
  });

/**
 * @param {Operand} constant
 * @returns {Element[]}
 */
function constantElements({ descriptor, bytes, tensor, scalar }) {
  if (scalar !== undefined) return [scalar];
  const buffer = /** @type {ArrayBuffer} */ ((bytes ?? tensor?.smallBytes)?.buffer);
  const values = Array.from(fromBytes(/** @type {any} */ (descriptor), buffer));
  return descriptor.dataType.includes("int") ? values.map(BigInt) : values;
}

/**
 * @param {Call} call Its operands have been evaluated.
 * @param {Operand} result
 * @returns {Element[] | undefined}
 */
function resultElements(call, result) {
  const [{ name }, operands] = [call.signature, operandsOf(call)];
  if (name === "shape")
    return operands[0].descriptor.shape.map((n) => (isFixed(n) ? BigInt(n) : n));
  if (!operands.every(({ elements }) => elements)) return undefined;
  const twin = name.replace(/Dynamic$/, "");
  let hasOpenSizes = false;
  const given = argumentsOf(call, ({ descriptor, elements }, { givesSizes }) => {
    if (!givesSizes || twin === name) return { ...descriptor, elements };
    const sizes = asSizes(elements ?? []);
    hasOpenSizes ||= !sizes.every(isFixed);
    return sizes;
  });
  if (hasOpenSizes) return undefined;
  const descriptor = /** @type {any} */ (result.descriptor);
  return computeElements(twin, given, descriptor, call.results.indexOf(result));
}

/**
 * Give `elements` to an operand and to all that it is computed from. Constants keep theirs, so
 * `computeShapes()` does not need their bytes.
 * @param {Operand} wanted
 */
function evaluate(wanted) {
  const pending = [wanted];
  for (let operand; (operand = pending.at(-1));) {
    const { call, descriptor } = operand;
    const sources = call && call.signature.name !== "shape" ? operandsOf(call) : [];
    const missing = sources.filter(({ elements }) => elements === undefined);
    pending.push(...missing);
    if (missing.length) continue;
    pending.pop();
    operand.elements ??= !isSmall(descriptor)
      ? null
      : ((call ? resultElements(call, operand) : constantElements(operand)) ??
        Array(fixedProduct(descriptor.shape)).fill(DERIVED));
  }
}

/**
 * Return the elements of an operand that decides a result's shape.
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
  check(
    isSmall(descriptor),
    () =>
      `${name} has shape ${shown(descriptor.shape)}; its length must be a number, ` +
      `at most ${MAX_TENSOR_COUNT}`,
  );
  evaluate(operand);
  return asSizes(operand.elements ?? []);
}
