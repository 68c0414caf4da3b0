// MLGraph.computeShapes(), which runs a graph's shape rules again in the page, with numbers for names.

import { attributed, describeResults } from "./calls.js";
import { checkDimensions } from "./descriptors.js";
import { isFixed } from "./dimensions.js";
import { notSupported, shown } from "./idl.js";
import { operandsOf } from "./operand.js";
import { CallSizes, pairUp } from "./ports.js";

/** @import { Shape } from "./dimensions.js" */
/** @import { Call, Operand } from "./operand.js" */
/** @import { Graph } from "./resources.js" */

/**
 * The part of a graph that its named dimensions can change.
 * @typedef {object} OpenPart
 * @property {Operand[]} inputs Those that have a name in their shape.
 * @property {Call[]} calls Those that depend on them, in order.
 * @property {Map<string, Operand>} outputs
 */

/**
 * @param {Operand[]} sources
 * @param {Call[]} allCalls
 * @param {Map<string, Operand>} outputs
 * @returns {OpenPart | undefined} A graph without names has none.
 */
export function openPart(sources, allCalls, outputs) {
  const inputs = sources.filter(({ descriptor }) => !descriptor.shape.every(isFixed));
  if (!inputs.length) return undefined;
  const [open, calls] = [new Set(inputs), /** @type {Call[]} */ ([])];
  for (const call of allCalls) {
    if (!operandsOf(call).some((operand) => open.has(operand))) continue;
    calls.push(call);
    for (const result of call.results) open.add(result);
  }
  return { inputs, calls, outputs };
}

/**
 * Check every call at these input shapes, and return the outputs' shapes.
 * @param {OpenPart} part
 * @param {Map<string, Shape>} inputShapes
 * @param {CallSizes} sizes For messages.
 * @param {import("./descriptors.js").Limits} limits
 * @returns {[string, Shape][]}
 */
function inferShapes({ inputs, calls, outputs }, inputShapes, sizes, limits) {
  /** @type {Map<Operand, Operand>} */
  const sized = new Map();
  const current = (/** @type {Operand} */ operand) => sized.get(operand) ?? operand;
  for (const input of inputs) {
    const { builder, inputName = "" } = input;
    const descriptor = { ...input.descriptor, shape: inputShapes.get(inputName) ?? [] };
    checkDimensions(`inputs[${shown(inputName)}]`, descriptor, limits, { mayBeEmpty: true });
    sized.set(input, { builder, descriptor });
  }
  // The server may never store an inner result, so only its number of elements is limited.
  const inner = { ...limits, maxTensorByteLength: Infinity };
  for (const recorded of calls) {
    /** @type {Call} */
    const call = {
      ...recorded,
      operands: recorded.operands.map(([x, given]) => [x, given.map(current)]),
    };
    try {
      call.results = describeResults(call).map((descriptor, nth) => {
        checkDimensions("the output", descriptor, inner, { mayBeEmpty: true });
        const result = { builder: recorded.results[nth].builder, descriptor, call };
        sized.set(recorded.results[nth], result);
        return result;
      });
    } catch (error) {
      if (error instanceof TypeError) error.message += ` (with ${sizes})`;
      throw attributed(error, call.signature.name, call.values.label);
    }
  }
  return Array.from(outputs, ([name, operand]) => {
    const { descriptor } = current(operand);
    checkDimensions(`outputs[${shown(name)}]`, descriptor, limits, { mayBeEmpty: true });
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
