// MLGraph.computeShapes(). It runs a graph's shape rules again in the page, with numbers for names.

import { attributed, describeResults } from "./calls.js";
import { checkDimensions } from "./descriptors.js";
import { isFixed } from "./dimensions.js";
import { notSupported, shown } from "./idl.js";
import { spellNumber } from "./numbers.js";
import { argumentsOf, operandsOf } from "./operand.js";
import { CallSizes, pairUp } from "./ports.js";

/** @import { Shape } from "./dimensions.js" */
/** @import { Call, Operand } from "./operand.js" */
/** @import { Graph } from "./resources.js" */

const MAY_BE_EMPTY = { mayBeEmpty: true };

/**
 * The part of a graph that its named dimensions can change. Its operands are numbered: the
 * inputs first, and then each step's results.
 * @typedef {object} OpenPart
 * @property {Map<Operand, number>} numbers
 * @property {Operand[]} inputs Those that have a name in their shape.
 * @property {Step[]} steps The calls that depend on them, in order.
 * @property {Map<string, Operand>} outputs
 */
/**
 * @typedef {object} Step
 * @property {Call} call
 * @property {number[]} sources The numbers of its operands that can change.
 * @property {number} kind Steps of one kind differ only in those operands.
 */
/** @typedef {Operand & {id: number}} Sized Operands with one id are alike to every shape rule. */

/** Return a function that gives equal keys the same small number. */
function numbering() {
  /** @type {Map<string, number>} */
  const numbers = new Map();
  return (/** @type {string} */ key) => numbers.get(key) ?? numbers.set(key, numbers.size).size - 1;
}

/** @param {Operand} operand The builder has evaluated exactly the operands that decide a size. */
const decidesSizes = ({ elements }) => elements !== undefined;

/**
 * @param {Operand[]} sources
 * @param {Call[]} calls
 * @param {Map<string, Operand>} outputs
 * @returns {OpenPart | undefined} A graph without names has none.
 */
export function openPart(sources, calls, outputs) {
  const inputs = sources.filter(({ descriptor }) => !descriptor.shape.every(isFixed));
  if (!inputs.length) return undefined;
  const numbers = new Map(inputs.map((input, number) => [input, number]));
  const [steps, kindOf] = [/** @type {Step[]} */ ([]), numbering()];
  for (const call of calls) {
    const open = operandsOf(call).flatMap((operand) => numbers.get(operand) ?? []);
    if (!open.length) continue;
    const fixed = argumentsOf(call, (x) => (numbers.has(x) ? null : [x.descriptor, x.elements]));
    const traits = [call.signature.name, { ...fixed, label: "" }, call.results.map(decidesSizes)];
    steps.push({ call, sources: open, kind: kindOf(JSON.stringify(traits, spellNumber)) });
    for (const result of call.results) numbers.set(result, numbers.size);
  }
  return { numbers, inputs, steps, outputs };
}

/**
 * Check a call again on other operands, and return its new results.
 * @param {Call} recorded
 * @param {(operand: Operand) => Operand} current
 * @param {CallSizes} sizes For messages.
 */
function repeat(recorded, current, sizes) {
  /** @type {Call} */
  const call = {
    ...recorded,
    operands: recorded.operands.map(([x, given]) => [x, given.map(current)]),
  };
  try {
    call.results = describeResults(call).map((descriptor, nth) => {
      // The server may never store an inner result, so only its number of elements is limited.
      checkDimensions("the output", descriptor, { maxTensorByteLength: Infinity }, MAY_BE_EMPTY);
      return { builder: recorded.results[nth].builder, descriptor, call };
    });
    return call.results;
  } catch (error) {
    if (error instanceof TypeError) error.message += ` (with ${sizes})`;
    throw attributed(error, call.signature.name, call.values.label);
  }
}

/**
 * Check every call at these input shapes, and return the outputs' shapes. What a model's layers
 * repeat is worked out only once.
 * @param {OpenPart} part
 * @param {Map<string, Shape>} inputShapes
 * @param {CallSizes} sizes
 * @param {import("./descriptors.js").Limits} limits
 * @returns {[string, Shape][]}
 */
function inferShapes({ numbers, inputs, steps, outputs }, inputShapes, sizes, limits) {
  const idOf = numbering();
  /** @type {(operand: Operand, key?: string) => Sized} */
  const withId = (operand, key = `${operand.descriptor.dataType} ${operand.descriptor.shape}`) =>
    Object.assign(operand, { id: idOf(key) });
  const sized = inputs.map(({ builder, descriptor: { dataType }, inputName = "" }) => {
    const descriptor = { dataType, shape: inputShapes.get(inputName) ?? [] };
    checkDimensions(`inputs[${shown(inputName)}]`, descriptor, limits, MAY_BE_EMPTY);
    return withId({ builder, descriptor });
  });
  const current = (/** @type {Operand} */ operand) => sized[numbers.get(operand) ?? -1] ?? operand;
  /** @type {Map<string, Sized[]>} */
  const known = new Map();
  for (const { call, sources, kind } of steps) {
    const key = sources.reduce((start, number) => `${start} ${sized[number].id}`, `${kind}`);
    const results =
      known.get(key) ??
      repeat(call, current, sizes).map((result, nth) =>
        withId(result, decidesSizes(call.results[nth]) ? `${key} #${nth}` : undefined),
      );
    known.set(key, results);
    sized.push(...results);
  }
  return Array.from(outputs, ([name, operand]) => {
    const { descriptor } = current(operand);
    checkDimensions(`outputs[${shown(name)}]`, descriptor, limits, MAY_BE_EMPTY);
    return [name, descriptor.shape];
  });
}

/**
 * Ask the server for shapes that the page cannot work out. Reading an output from the promise
 * throws, so that code which does not await it learns why.
 * @param {Graph} graph
 * @param {Record<string, Shape>} inputs By their names on the server.
 */
function askServer({ context, handle, outputs }, inputs) {
  const answer = context.link
    .request({ op: "shapes", graph: handle.number, inputs })
    .then(({ header }) =>
      Object.fromEntries(Array.from(outputs, ([name, x]) => [name, header.outputs[x.wireName]])),
    );
  const get = () => {
    throw notSupported(
      "only the server can do this graph's arithmetic on shapes; await computeShapes()",
    );
  };
  for (const name of outputs.keys()) {
    if (!(name in answer)) Object.defineProperty(answer, name, { get, enumerable: true });
  }
  return answer;
}

/**
 * @param {Graph} graph
 * @param {Map<string, Shape>} inputShapes
 */
export function computeShapes(graph, inputShapes) {
  const sizes = new CallSizes();
  const inputs = pairUp(graph.inputs, inputShapes, "inputs").map(([port, shape, place]) => {
    sizes.check(place, shape, port.descriptor.shape, "inputs");
    return [port.wireName, shape];
  });
  /** @type {[string, Shape][]} */
  const shapes = graph.openPart
    ? inferShapes(graph.openPart, inputShapes, sizes, graph.context.limits)
    : Array.from(graph.outputs, ([name, { descriptor }]) => [name, descriptor.shape]);
  if (!shapes.every(([, shape]) => shape.every(isFixed))) {
    return askServer(graph, Object.fromEntries(inputs));
  }
  return Object.fromEntries(shapes.map(([name, shape]) => [name, [...shape]]));
}
