// MLTensor and MLGraph: handles on what the server holds for a context.

import { computeShapes } from "./compute-shapes.js";
import { Handle } from "./handles.js";
import {
  Slots,
  check,
  illegalConstructor,
  invalidState,
  toInteger,
  toRecord,
  toSequence,
} from "./idl.js";

/** @import { OpenPart } from "./compute-shapes.js" */
/** @import { Constants } from "./constants.js" */
/** @import { Descriptor } from "./descriptors.js" */
/** @import { Greeting, Link } from "./link.js" */
/** @import { Ports } from "./ports.js" */

/**
 * Whatever belongs to a context refers to this, and so keeps the socket open.
 * @typedef {Greeting & ContextState} Context
 * @typedef {object} ContextState
 * @property {Link} link
 * @property {Constants} constants
 * @property {boolean} accelerated
 * @property {boolean} fallback Whether it claims to support nothing once it is lost.
 * @property {boolean} hasNamedDimensions Whether any of its builders has declared one.
 */
/** @typedef {{context: Context, handle: Handle, isDestroyed: boolean}} Resource */
/** @typedef {Resource & {inputs: Ports, outputs: Ports, openPart?: OpenPart, devices: readonly string[]}} Graph */
/** @typedef {{descriptor: Descriptor, readable: boolean, writable: boolean, constant: boolean}} Usage */
/**
 * @typedef {Resource & Usage & TensorState} Tensor
 * @typedef {object} TensorState
 * @property {Set<(error: Error) => void>} pendingReads
 * @property {GPUDevice} [gpuDevice] Where it may be exported to.
 * @property {GPUBuffer} [exported] The buffer that has its contents for now.
 * @property {Uint8Array} [smallBytes] The data of a constant that arithmetic on shapes may read.
 */

/** @type {Slots<Tensor>} */
export const tensors = new Slots("MLTensor");
/** @type {Slots<Graph>} */
export const graphs = new Slots("MLGraph");

/** @type {FinalizationRegistry<Handle>} */
const dropped = new FinalizationRegistry((handle) => handle.release());

/**
 * The server's side is freed by `release`, or else when the garbage collector finds it unused.
 * @template {object} T
 * @param {Context} context
 * @param {T} details
 * @returns {Resource & T}
 */
export function newResource(context, details, handle = new Handle(context.link)) {
  const resource = { context, handle, isDestroyed: false, ...details };
  dropped.register(resource, handle, resource);
  return resource;
}

/**
 * @param {Context} context
 * @param {Resource & {exported?: GPUBuffer}} resource
 * @param {string} name
 */
export function checkUsable(context, resource, name) {
  check(resource.context === context, () => `${name} is from another MLContext`);
  context.link.checkNotLost();
  if (resource.isDestroyed) throw invalidState(`${name} is destroyed`);
  check(!resource.exported, () => `${name} is exported to WebGPU; destroy its GPUBuffer first`);
}

/** @param {Resource} resource */
export function release(resource) {
  if (resource.isDestroyed) return;
  resource.isDestroyed = true;
  dropped.unregister(resource);
  resource.handle.release();
}

/**
 * Wait for the server to create a resource. A refused one holds its handle until released.
 * @template T
 * @param {Resource} resource
 * @param {Promise<T>} reply
 */
export async function created(resource, reply) {
  try {
    return await reply;
  } catch (error) {
    release(resource);
    throw error;
  }
}

export class MLTensor {
  constructor() {
    illegalConstructor();
  }

  get dataType() {
    return tensors.of(this).descriptor.dataType;
  }

  get shape() {
    return tensors.of(this).descriptor.shape;
  }

  get readable() {
    return tensors.of(this).readable;
  }

  get writable() {
    return tensors.of(this).writable;
  }

  get constant() {
    return tensors.of(this).constant;
  }

  destroy() {
    const tensor = tensors.of(this);
    for (const reject of tensor.pendingReads) reject(invalidState("the tensor was destroyed"));
    release(tensor);
  }
}

export class MLGraph {
  constructor() {
    illegalConstructor();
  }

  get devices() {
    return graphs.of(this).devices;
  }

  /** @param {unknown} inputShapes */
  computeShapes(inputShapes) {
    const graph = graphs.of(this);
    const given = toRecord(inputShapes, "inputs", (shape, place) =>
      toSequence(shape, place, toInteger),
    );
    checkUsable(graph.context, graph, "graph");
    return computeShapes(graph, given);
  }

  destroy() {
    const graph = graphs.of(this);
    graph.openPart = undefined;
    release(graph);
  }
}
