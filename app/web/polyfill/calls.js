// One call of an operator, converted and checked as the server's operator table says.

import { NARROWED, checkDimensions, checkTensorLimits } from "./descriptors.js";
import {
  check,
  checkArgumentCount,
  isSequence,
  shown,
  toDataType,
  toDictionary,
  toEnum,
  toFinite,
  toInteger,
  toMLNumber,
  toSequence,
  toUSVString,
} from "./idl.js";
import { argumentsOf, operands, operandsOf } from "./operand.js";
import { ARITHMETIC_RULES } from "./rules-arithmetic.js";
import { IMAGE_RULES } from "./rules-images.js";
import { MOVEMENT_RULES } from "./rules-movement.js";
import { PROPOSED_RULES } from "./rules-proposed.js";
import { RECURRENT_RULES } from "./rules-recurrent.js";
import { sizesIn } from "./shape-values.js";

/** @import { Builder } from "./builder.js" */
/** @import { Type } from "./idl.js" */
/** @import { Shape } from "./dimensions.js" */
/** @import { Call, Operand } from "./operand.js" */
/** @typedef {Type & {name: string, default?: unknown, sameTypeAs?: string, givesSizes?: boolean}} Parameter */

/**
 * @typedef {object} Signature
 * @property {string} name
 * @property {Parameter[]} parameters
 * @property {Parameter[]} options
 * @property {string[]} results The keys of the results in opSupportLimits().
 * @property {boolean} returnsList
 * @property {boolean} isProposed
 */

const RULES = {
  ...ARITHMETIC_RULES,
  ...IMAGE_RULES,
  ...MOVEMENT_RULES,
  ...PROPOSED_RULES,
  ...RECURRENT_RULES,
};

/** @type {import("./shapes.js").Rule} */
const likeInput = ({ input }) => input;

/**
 * @param {unknown} value
 * @param {string} name
 * @param {Type} type
 * @returns {unknown}
 */
function convert(value, name, type) {
  const { anyOf, items } = type;
  if (anyOf) return convert(value, name, anyOf[isSequence(value) ? 1 : 0]);
  if (items) return toSequence(value, name, (item, place) => convert(item, place, items));
  if (type.enum) return toEnum(value, type.enum, name);
  switch (type.type) {
    case "operand":
      return operands.of(value, name);
    case "dataType":
      return toDataType(value, name);
    case "boolean":
      return Boolean(value);
    case "string":
      return toUSVString(value);
    case "integer":
      return toInteger(value, name, type);
    default:
      return type.idl === "MLNumber" ? toMLNumber(value) : toFinite(value, name, type);
  }
}

/**
 * The arguments, and the options that were given, by name. `values` receives the label first,
 * so that the caller can name the operator if another argument throws.
 * @param {Signature} signature
 * @param {unknown[]} given
 * @param {Record<string, any>} values
 */
export function convertArguments({ parameters, options }, given, values) {
  checkArgumentCount(given.length, parameters.length, "it");
  const dictionary = toDictionary(given[parameters.length], "options");
  for (const option of options) {
    const value = dictionary[option.name];
    if (value !== undefined) values[option.name] = convert(value, option.name, option);
  }
  parameters.forEach((parameter, index) => {
    values[parameter.name] = convert(given[index], parameter.name, parameter);
  });
}

/**
 * The operands of a call, in lists by parameter.
 * @param {Signature} signature
 * @param {Record<string, any>} values
 * @returns {[Parameter, Operand[]][]}
 */
const operandArguments = ({ parameters, options }, values) =>
  [...parameters, ...options]
    .filter(({ name, type, items }) => name in values && (items?.type ?? type) === "operand")
    .map((parameter) => [parameter, [values[parameter.name]].flat()]);

/**
 * The table's bounds that WebIDL does not know: lengths, and integers that must be positive.
 * @param {any} value
 * @param {string} name
 * @param {Type} type
 */
function checkBounds(value, name, { anyOf, items, minItems, minimum }) {
  if (anyOf) checkBounds(value, name, anyOf[Array.isArray(value) ? 1 : 0]);
  if (minimum) check(value >= minimum, () => `${name} is ${value}; it must be at least ${minimum}`);
  if (minItems) {
    check(
      value.length === minItems,
      () => `${name} is ${shown(value)}; it must have ${minItems} items`,
    );
  }
  if (items) [...value].forEach((item, index) => checkBounds(item, `${name}[${index}]`, items));
}

/**
 * Apply a call's shape rule, and return the descriptors of its results.
 * @param {Call} call
 * @param {(sizes: Shape) => Shape} withNames It may name the sizes that are DERIVED.
 */
export function describeResults(call, withNames = (sizes) => sizes) {
  const given = argumentsOf(call, (operand, { name, givesSizes }) =>
    givesSizes
      ? { ...operand.descriptor, elements: withNames(sizesIn(name, operand)) }
      : operand.descriptor,
  );
  const results = (RULES[call.signature.name] ?? likeInput)(given);
  return (Array.isArray(results) ? results : [results]).map(({ dataType, shape }) => ({
    dataType,
    shape: withNames(shape),
  }));
}

/**
 * Check a call whose arguments have been converted, and return it with its results.
 * @param {Signature} signature
 * @param {Record<string, any>} values
 * @param {Builder} builder
 */
export function checkCall(signature, values, builder) {
  const [{ limits }, { derivedNames }] = [builder.context, builder];
  const own = limits[signature.name];
  check(
    own,
    `${limits.input[NARROWED] ? "the polyfill's limits option" : "this server"} lacks the operator`,
  );
  /** @type {Call} */
  const call = {
    order: builder.callCount++,
    signature,
    values,
    defaults: {},
    operands: operandArguments(signature, values),
    results: [],
  };
  for (const [{ name, sameTypeAs }, given] of call.operands) {
    const model = sameTypeAs && values[sameTypeAs].descriptor.dataType;
    for (const { builder: owner, descriptor } of given) {
      check(owner === builder, () => `${name} is from another MLGraphBuilder`);
      checkTensorLimits(name, descriptor, own[name]);
      check(
        !model || descriptor.dataType === model,
        () => `${name} is ${descriptor.dataType}; it must be ${model}, as ${sameTypeAs} is`,
      );
    }
  }
  for (const parameter of [...signature.parameters, ...signature.options]) {
    const { name, idl, default: fallback } = parameter;
    if (name in values) checkBounds(values[name], name, parameter);
    else call.defaults[name] = idl === "MLNumber" ? Number(fallback) : fallback;
  }
  const used = operandsOf(call);
  // The server may know a derived size to be always 0, and then the result may be empty too.
  const mayBeEmpty =
    signature.isProposed ||
    used.some(({ descriptor }) => descriptor.shape.some((n) => n === 0 || derivedNames.has(n)));
  const dataFrom = signature.name === "shape" ? undefined : used.find((x) => x.dataFrom)?.dataFrom;
  call.results = describeResults(call, (sizes) => derivedNames.fill(sizes)).map(
    (descriptor, nth) => {
      checkDimensions("the output", descriptor, limits, { mayBeEmpty });
      checkTensorLimits(
        "the output",
        descriptor,
        own[signature.results[nth] ?? signature.results[0]],
      );
      return { builder, descriptor, dataFrom, call };
    },
  );
  return call;
}

/**
 * The same error, with the operator and its label in front. Characters that could disguise a
 * message in a console are escaped.
 * @param {unknown} error
 * @param {string} method
 */
export function attributed(error, method, label = "") {
  if (!(error instanceof TypeError)) return error;
  const visible = label.replace(
    /[\p{Control}\p{Bidi_Control}]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).toUpperCase().padStart(4, "0")}`,
  );
  return new TypeError(`${visible && `[${visible}] `}${method}: ${error.message}`);
}
