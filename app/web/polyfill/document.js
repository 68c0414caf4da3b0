// What a builder recorded, as the server's graph JSON.

import { check, shown, toUSVString } from "./idl.js";
import { spellNumber } from "./numbers.js";
import { operandsOf } from "./operand.js";

/** @import { Call, Operand } from "./operand.js" */
/** @import { Ports } from "./ports.js" */

/**
 * The calls that the outputs depend on, in the order they were made, and their other operands.
 * @param {Iterable<Operand>} outputs
 */
function reachable(outputs) {
  /** @type {Set<Call>} */
  const calls = new Set();
  const found = new Set(outputs);
  for (const { call } of found) {
    if (!call || calls.has(call)) continue;
    calls.add(call);
    for (const operand of operandsOf(call)) found.add(operand);
  }
  return {
    calls: [...calls].sort((a, b) => a.order - b.order),
    sources: [...found].filter(({ call }) => !call),
  };
}

/**
 * Operands are numbered, since in WebNN an input and an output may share a name. Those two keep the
 * start of theirs in front, for the server's messages.
 * @param {Map<string, Operand>} namedOutputs
 */
export function writeDocument(namedOutputs) {
  const { calls, sources } = reachable(namedOutputs.values());
  /** @type {Map<Operand, string>} */
  const names = new Map();
  const outputNames = new Map(Array.from(namedOutputs, ([name, operand]) => [operand, name]));
  let count = 0;

  /** @param {Operand} operand */
  function define(operand) {
    const name = operand.inputName ?? outputNames.get(operand) ?? "";
    const wireName = `${toUSVString(name.slice(0, 40))}#${count++}`;
    names.set(operand, wireName);
    return wireName;
  }

  /** @param {Call} call */
  function writeCall({ signature, values, operands, results }) {
    const options = { ...values };
    for (const [{ name, items }, given] of operands) {
      options[name] = items ? given.map((operand) => names.get(operand)) : names.get(given[0]);
    }
    const positional = Object.fromEntries(
      signature.parameters.map(({ name }) => [name, options[name]]),
    );
    for (const name in positional) delete options[name];
    return {
      name: signature.name,
      arguments: { ...positional, options },
      outputs: results.map(define),
    };
  }

  /** @type {Ports} */
  const inputs = new Map();
  /** @type {Map<string, Operand>} */
  const constants = new Map();
  const declared = sources.map((operand) => {
    const { descriptor, inputName = "", scalar } = operand;
    const wireName = define(operand);
    // The specification refuses this in input(), but WPT repeats names in graphs it never builds.
    check(!inputs.has(inputName), () => `two inputs are named ${shown(inputName)}`);
    if (inputName) inputs.set(inputName, { wireName, descriptor });
    else if (scalar === undefined) constants.set(wireName, operand);
    return [wireName, { descriptor, constant: !inputName, data: scalar }];
  });
  const operators = calls.map(writeCall);

  /** @type {Ports} */
  const outputs = new Map();
  const taken = new Set();
  for (const [name, operand] of namedOutputs) {
    // The server gives each output once, so an operand under a second name is computed again.
    if (taken.has(names.get(operand)) && operand.call) operators.push(writeCall(operand.call));
    const wireName = `${names.get(operand)}`;
    taken.add(wireName);
    outputs.set(name, { wireName, descriptor: operand.descriptor });
  }
  const graph = { inputs: Object.fromEntries(declared), operators, outputs: [...taken] };
  return { json: JSON.stringify(graph, spellNumber), inputs, outputs, constants, sources, calls };
}
