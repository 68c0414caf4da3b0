// MLOperand.

import { Slots, illegalConstructor } from "./idl.js";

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
 * @property {import("./dimensions.js").Shape} [elements] Where it is arithmetic on shapes.
 */

/**
 * @typedef {object} Call
 * @property {number} order Later calls of a builder have higher numbers.
 * @property {import("./calls.js").Signature} signature
 * @property {Record<string, any>} values Converted arguments and options, by name.
 * @property {Operand[]} results
 */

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
