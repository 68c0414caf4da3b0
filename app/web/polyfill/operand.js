// MLOperand.

import { Slots, illegalConstructor } from "./idl.js";

/** @import { Parameter } from "./calls.js" */

/**
 * An operand has one of `inputName`, `bytes`, `scalar`, `tensor` and `call`.
 * @typedef {object} Operand
 * @property {object} builder
 * @property {import("./descriptors.js").Descriptor} descriptor
 * @property {string} [inputName]
 * @property {Uint8Array} [bytes]
 * @property {number | bigint} [scalar]
 * @property {import("./resources.js").Tensor} [tensor]
 * @property {Call} [call]
 * @property {string} [dataFrom] An input whose data it depends on.
 * @property {import("./shape-arithmetic.js").Element[] | null} [elements] They are worked out once
 *   a size needs them. Null means that there are too many.
 */

/**
 * @typedef {object} Call
 * @property {number} order Later calls of a builder have higher numbers.
 * @property {import("./calls.js").Signature} signature
 * @property {Record<string, any>} values Converted arguments and options, by name.
 * @property {Record<string, any>} defaults The options that were left out.
 * @property {[Parameter, Operand[]][]} operands The operands among the values, by parameter.
 * @property {Operand[]} results
 */

/** @param {Call} call */
export const operandsOf = (call) => call.operands.flatMap(([, given]) => given);

/**
 * Return all of a call's arguments by name, with each operand replaced by what `view` gives for it.
 * @param {Call} call
 * @param {(operand: Operand, parameter: Parameter) => unknown} view
 */
export function argumentsOf({ defaults, values, operands }, view) {
  const named = { ...defaults, ...values };
  for (const [parameter, given] of operands) {
    const viewed = given.map((operand) => view(operand, parameter));
    named[parameter.name] = parameter.items ? viewed : viewed[0];
  }
  return named;
}

/** @type {Slots<Operand>} */
export const operands = new Slots("MLOperand");

export class MLOperand {
  constructor() {
    illegalConstructor();
  }

  get dataType() {
    return operands.of(this).descriptor.dataType;
  }

  get shape() {
    return operands.of(this).descriptor.shape;
  }
}

/**
 * @param {Operand} operand
 * @returns {MLOperand}
 */
export function wrapOperand(operand) {
  Object.freeze(operand.descriptor.shape);
  return operands.attach(Object.create(MLOperand.prototype), operand);
}
