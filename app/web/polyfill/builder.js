// MLGraphBuilder. It checks each call here, and reaches the server only in build().

import { attributed, checkCall, convertArguments } from "./calls.js";
import { openPart } from "./compute-shapes.js";
import { contexts } from "./context.js";
import {
  checkByteLength,
  checkDimensions,
  checkTensorLimits,
  checkViewType,
  toDescriptor,
} from "./descriptors.js";
import { DerivedNames, isFixed, toDimension } from "./dimensions.js";
import { writeDocument } from "./document.js";
import { isCalledByWasm, isOnnxRuntimeDescriptor, reported } from "./fallback.js";
import {
  Slots,
  check,
  checkArgumentCount,
  invalidState,
  isObject,
  shown,
  toBytes,
  toDataType,
  toMLNumber,
  toRecord,
  toUSVString,
} from "./idl.js";
import { castNumber } from "./numbers.js";
import { operands, wrapOperand } from "./operand.js";
import { MLGraph, created, graphs, newResource, tensors } from "./resources.js";

/** @import { Handle } from "./handles.js" */
/** @import { MLOperand, Operand } from "./operand.js" */
/** @import { Context } from "./resources.js" */
/**
 * @typedef {object} Builder
 * @property {Context} context
 * @property {boolean} hasBuilt
 * @property {number} callCount
 * @property {DerivedNames} derivedNames
 * @property {boolean} [spellsLikeOnnxRuntime]
 */

/** @type {Slots<Builder>} */
const builders = new Slots("MLGraphBuilder");

/** @param {Builder} builder */
function checkCanBuild({ context, hasBuilt }) {
  context.link.checkNotLost();
  if (hasBuilt) throw invalidState("this MLGraphBuilder has already built its graph");
}

/**
 * @param {Builder} builder
 * @param {unknown} given
 */
function constantFromTensor(builder, given) {
  const tensor = tensors.of(given, "tensor");
  check(tensor.context === builder.context, "tensor is from another MLContext");
  check(!tensor.isDestroyed, "tensor is destroyed");
  check(tensor.constant, "tensor must come from createConstantTensor()");
  checkCanBuild(builder);
  return wrapOperand({ builder, descriptor: tensor.descriptor, tensor });
}

/**
 * @param {Builder} builder
 * @param {unknown} type
 * @param {unknown} value
 */
function constantFromNumber(builder, type, value) {
  const dataType = toDataType(type, "dataType");
  const scalar = castNumber(toMLNumber(value), dataType);
  checkCanBuild(builder);
  const descriptor = { dataType, shape: [] };
  checkTensorLimits("the constant", descriptor, builder.context.limits.constant);
  return wrapOperand({ builder, descriptor, scalar });
}

/**
 * @param {Builder} builder
 * @param {unknown} given
 * @param {unknown} buffer
 */
function constantFromBuffer(builder, given, buffer) {
  const [descriptor, bytes] = [toDescriptor(given), toBytes(buffer, "buffer")];
  checkCanBuild(builder);
  checkTensorLimits("the constant", descriptor, builder.context.limits.constant);
  checkDimensions("the constant", descriptor, builder.context.limits);
  checkByteLength("buffer", bytes, descriptor);
  checkViewType(buffer, descriptor.dataType);
  return wrapOperand({ builder, descriptor, bytes: bytes.slice() });
}

/**
 * Send the constants, the graph, and the release of those constants. The only wait in between is
 * for the digests, and for one round trip that asks for them all.
 * @param {Context} context
 * @param {Handle} graph
 * @param {Uint8Array} document
 * @param {Map<string, Operand>} sources The constants, by their names in the document.
 */
async function sendGraph({ link, constants }, graph, document, sources) {
  /** @type {Map<string, Handle>} */
  const held = new Map();
  // The page may destroy a constant tensor as soon as build() returns.
  for (const [name, { tensor }] of sources) if (tensor) held.set(name, tensor.handle.share());
  const digests = new Map();
  for (const [name, { bytes }] of sources) {
    if (bytes && constants.wantsDigest(bytes)) digests.set(name, await constants.digest(bytes));
  }
  const uploads = [];
  for (const [name, operand] of sources) {
    if (!operand.bytes) continue;
    const constant = constants.acquire(operand.descriptor, operand.bytes, digests.get(name));
    held.set(name, constant.handle);
    uploads.push(constant.queued);
    operand.bytes = undefined; // a page may keep its operands for long
  }
  await Promise.all(uploads);
  const numbers = Object.fromEntries(Array.from(held, ([name, { number }]) => [name, number]));
  const reply = link.request({ op: "build", graph: graph.number, constants: numbers }, document);
  for (const handle of held.values()) handle.release();
  return reply;
}

/**
 * @param {Builder} builder
 * @param {unknown} outputs
 * @returns {Promise<MLGraph>}
 */
async function buildGraph(builder, outputs) {
  const named = toRecord(outputs, "outputs", operands.of);
  checkCanBuild(builder);
  check(named.size, "outputs is empty");
  for (const [name, operand] of named) {
    const place = `outputs[${shown(name)}]`;
    check(name, "an output's name must not be empty");
    check(operand.builder === builder, `${place} is from another MLGraphBuilder`);
    check(operand.call, `${place} is an input or a constant; pass it through identity()`);
    checkTensorLimits(place, operand.descriptor, builder.context.limits.output);
  }
  const { json, constants, sources, calls, ...ports } = writeDocument(named);
  for (const { tensor } of constants.values()) {
    check(!tensor?.isDestroyed, "a constant tensor of the graph is destroyed");
  }
  builder.hasBuilt = true;
  const { context } = builder;
  const document = new TextEncoder().encode(json);
  // The other half is left for the frame's header, which is shorter than the graph.
  if (document.length > context.maxMessageBytes / 2) {
    const sizes = `${document.length} bytes as JSON; the most is ${context.maxMessageBytes / 2}`;
    throw new DOMException(`without its constants, the graph is ${sizes}`, "OperationError");
  }
  const graph = newResource(context, {
    ...ports,
    openPart: openPart(sources, calls, named),
    devices: Object.freeze([...context.devices]),
  });
  const { header } = await created(graph, sendGraph(context, graph.handle, document, constants));
  // The server knows more of derived sizes than the rules here do.
  for (const port of graph.outputs.values()) {
    port.descriptor = header.outputs?.[port.wireName] ?? port.descriptor;
  }
  return graphs.attach(Object.create(MLGraph.prototype), graph);
}

export class MLGraphBuilder {
  /** @param {unknown} context */
  constructor(context) {
    const state = contexts.of(context, "context");
    // onnxruntime-web makes a builder before it asks what is supported.
    if (!state.fallback) state.link.checkNotLost();
    const derivedNames = new DerivedNames();
    builders.attach(this, { context: state, hasBuilt: false, callCount: 0, derivedNames });
  }

  /**
   * @param {unknown} name
   * @param {unknown} descriptor
   */
  input(name, descriptor) {
    const builder = builders.of(this);
    const [inputName, checked] = [toUSVString(name), toDescriptor(descriptor, toDimension)];
    checkCanBuild(builder);
    check(inputName, "an input's name must not be empty");
    const [place, { limits }] = [`the input ${shown(inputName)}`, builder.context];
    checkTensorLimits(place, checked, limits.input);
    checkDimensions(place, checked, limits);
    // An implementation of the dynamic shape proposal has its shape() operator.
    check(
      limits.shape || checked.shape.every(isFixed),
      () =>
        `${place} has shape ${shown(checked.shape)}; the polyfill's limits option allows no names`,
    );
    builder.spellsLikeOnnxRuntime ||= isOnnxRuntimeDescriptor(descriptor);
    builder.derivedNames.checkNoneIn(checked.shape);
    builder.context.hasNamedDimensions ||= !checked.shape.every(isFixed);
    return wrapOperand({ builder, descriptor: checked, inputName, dataFrom: inputName });
  }

  /**
   * Takes (descriptor, buffer), (dataType, value) or (tensor).
   * @param {unknown} first
   * @param {unknown[]} rest
   */
  constant(first, ...rest) {
    const builder = builders.of(this);
    checkArgumentCount(arguments.length, 1, "constant");
    if (!rest.length) return constantFromTensor(builder, first);
    return (isObject(first ?? {}) ? constantFromBuffer : constantFromNumber)(
      builder,
      first,
      rest[0],
    );
  }

  /** @param {unknown} outputs */
  async build(outputs) {
    const builder = builders.of(this);
    const building = buildGraph(builder, outputs);
    return builder.spellsLikeOnnxRuntime && isCalledByWasm() ? building.catch(reported) : building;
  }
}

/**
 * @param {Builder} builder
 * @param {import("./calls.js").Signature} signature
 * @param {unknown[]} given
 * @returns {MLOperand | MLOperand[]}
 */
function addCall(builder, signature, given) {
  /** @type {Record<string, any>} */
  const values = {};
  try {
    convertArguments(signature, given, values);
    checkCanBuild(builder);
    const results = checkCall(signature, values, builder).results.map(wrapOperand);
    return signature.returnsList ? results : results[0];
  } catch (error) {
    throw attributed(error, signature.name, values.label);
  }
}

/** @param {import("./calls.js").Signature[]} table */
export function defineOperators(table) {
  for (const signature of table) {
    const { name, parameters } = signature;
    const { [name]: method } = {
      /** @param {unknown[]} given */
      [name](...given) {
        return addCall(builders.of(this), signature, given);
      },
    };
    Object.defineProperty(method, "length", { value: parameters.length });
    Object.assign(MLGraphBuilder.prototype, { [name]: method });
  }
}
