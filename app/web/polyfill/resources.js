// MLTensor and MLGraph: handles on what the server holds for a context.

import { Handle } from "./handles.js";
import { Slots, illegalConstructor, invalidState } from "./idl.js";

/** @import { Constants } from "./constants.js" */
/** @import { Descriptor } from "./descriptors.js" */
/** @import { Ports } from "./document.js" */
/** @import { Greeting, Link } from "./link.js" */

/**
 * Whatever belongs to a context refers to this, and so keeps the socket open.
 * @typedef {Greeting & {link: Link, constants: Constants, accelerated: boolean}} Context
 */
/** @typedef {{context: Context, handle: Handle, isDestroyed: boolean}} Resource */
/** @typedef {Resource & {inputs: Ports, outputs: Ports}} Graph */
/** @typedef {{descriptor: Descriptor, readable: boolean, writable: boolean, constant: boolean}} Usage */
/** @typedef {Resource & Usage & {pendingReads: Set<(error: Error) => void>}} Tensor */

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

  destroy() {
    release(graphs.of(this));
  }
}
