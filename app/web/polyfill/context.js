// MLContext.

import { connect } from "./connect.js";
import { Constants } from "./constants.js";
import {
  checkByteLength,
  checkDimensions,
  checkTensorLimits,
  toDescriptor,
} from "./descriptors.js";
import { NO_SUPPORT, unreachable } from "./fallback.js";
import { concatenate } from "./frames.js";
import { exportTensor, isGPUDevice, prepareExport } from "./gpu-export.js";
import { Slots, check, illegalConstructor, shown, toBytes, toRecord } from "./idl.js";
import { counted } from "./measure.js";
import { CallSizes, pairUp } from "./ports.js";
import { MLTensor, checkUsable, created, graphs, newResource, tensors } from "./resources.js";
import { isSmall } from "./shape-values.js";

/** @import { Descriptor } from "./descriptors.js" */
/** @import { Link } from "./link.js" */
/** @import { Context, Tensor } from "./resources.js" */

/** @type {Slots<Context>} */
export const contexts = new Slots("MLContext");

/** @type {FinalizationRegistry<Link>} */
const dropped = new FinalizationRegistry((link) => link.abandon());

/**
 * The tensors' handles, by the names that the server knows.
 * @param {import("./resources.js").Graph} graph
 * @param {"inputs" | "outputs"} side
 * @param {Map<string, Tensor>} given
 * @param {CallSizes} sizes
 */
function bind(graph, side, given, sizes) {
  const entries = pairUp(graph[side], given, side).map(([port, tensor, place]) => {
    checkUsable(graph.context, tensor, place);
    check(!tensor.constant, () => `${place} is a constant tensor`);
    const [actual, wanted] = [tensor.descriptor, port.descriptor];
    check(
      actual.dataType === wanted.dataType,
      () => `${place} is ${actual.dataType}; the graph takes ${wanted.dataType}`,
    );
    sizes.check(place, actual.shape, wanted.shape, side);
    return [port.wireName, tensor.handle.number];
  });
  return Object.fromEntries(entries);
}

/**
 * @param {Context} context
 * @param {any} given An MLTensorDescriptor.
 * @param {GPUDevice} [gpuDevice] Where the tensor may be exported to.
 * @returns {Promise<MLTensor>}
 */
async function newTensor(context, given, gpuDevice) {
  const { link, limits } = context;
  const descriptor = toDescriptor(given);
  const usage = { readable: Boolean(given.readable), writable: Boolean(given.writable) };
  link.checkNotLost();
  checkTensorLimits("the tensor", descriptor, limits.input, limits.output);
  // WebNN refuses a size of 0, yet a named dimension may have it.
  checkDimensions("the tensor", descriptor, limits, { mayBeEmpty: context.hasNamedDimensions });
  if (gpuDevice) prepareExport(descriptor, gpuDevice);
  const tensor = newResource(context, {
    descriptor,
    ...usage,
    constant: false,
    gpuDevice,
    pendingReads: new Set(),
  });
  // An export reads and writes the server's tensor, whatever the page may do.
  const access = gpuDevice ? { readable: true, writable: true } : usage;
  const request = { tensor: tensor.handle.number, descriptor, ...access };
  await created(tensor, link.request({ op: "createTensor", ...request }));
  return tensors.attach(Object.create(MLTensor.prototype), tensor);
}

/**
 * @param {Context} context
 * @param {Descriptor} descriptor
 * @param {Uint8Array} given
 * @returns {Promise<MLTensor>}
 */
async function newConstantTensor(context, descriptor, given) {
  const { link, limits, constants } = context;
  link.checkNotLost();
  checkTensorLimits("the tensor", descriptor, limits.constant);
  checkDimensions("the tensor", descriptor, limits);
  checkByteLength("inputData", given, descriptor);
  const smallBytes = isSmall(descriptor) ? given.slice() : undefined;
  const copy = constants.wantsDigest(given) ? given.slice() : undefined;
  const digest = copy && (await constants.digest(copy));
  const { handle, reply, queued } = constants.acquire(descriptor, copy ?? given, digest);
  const usage = { descriptor, readable: false, writable: false, constant: true };
  const tensor = newResource(context, { ...usage, smallBytes, pendingReads: new Set() }, handle);
  await created(tensor, Promise.all([reply, queued]));
  return tensors.attach(Object.create(MLTensor.prototype), tensor);
}

/**
 * @param {Tensor} tensor
 * @returns {Promise<import("./link.js").Reply>}
 */
function read({ context, handle, pendingReads }) {
  return new Promise((resolve, reject) => {
    pendingReads.add(reject);
    context.link
      .request({ op: "read", tensor: handle.number })
      .then(resolve, reject)
      .finally(() => pendingReads.delete(reject));
  });
}

export class MLContext {
  constructor() {
    illegalConstructor();
  }

  get accelerated() {
    return contexts.of(this).accelerated;
  }

  get lost() {
    try {
      return contexts.of(this).link.lost;
    } catch (error) {
      return Promise.reject(error);
    }
  }

  opSupportLimits() {
    const { limits, link, fallback } = contexts.of(this);
    return structuredClone(fallback && link.lostBecause ? NO_SUPPORT : limits);
  }

  /** @param {unknown} descriptor */
  async createTensor(descriptor) {
    return newTensor(contexts.of(this), descriptor);
  }

  /**
   * @param {unknown} descriptor
   * @param {unknown} gpuDevice
   */
  async createExportableTensor(descriptor, gpuDevice) {
    const context = contexts.of(this);
    check(
      isGPUDevice(gpuDevice),
      () => `gpuDevice is ${shown(gpuDevice)}; it should be a GPUDevice`,
    );
    return newTensor(context, descriptor, gpuDevice);
  }

  /** @param {unknown} tensor */
  exportToGPU(tensor) {
    const [context, source] = [contexts.of(this), tensors.of(tensor, "tensor")];
    checkUsable(context, source, "tensor");
    check(source.gpuDevice, "tensor must come from createExportableTensor()");
    return exportTensor(source, source.gpuDevice);
  }

  /**
   * @param {unknown} descriptor
   * @param {unknown} inputData
   */
  async createConstantTensor(descriptor, inputData) {
    return newConstantTensor(
      contexts.of(this),
      toDescriptor(descriptor),
      toBytes(inputData, "inputData"),
    );
  }

  /**
   * @param {unknown} tensor
   * @param {unknown} inputData
   */
  writeTensor(tensor, inputData) {
    const [context, target] = [contexts.of(this), tensors.of(tensor, "tensor")];
    const bytes = toBytes(inputData, "inputData");
    checkUsable(context, target, "tensor");
    check(target.writable, "the tensor was created without writable: true");
    checkByteLength("inputData", bytes, target.descriptor);
    context.link.write(target.handle.number, bytes);
  }

  /**
   * @param {unknown} tensor
   * @param {unknown[]} outputData One buffer to fill, or none for a new one.
   */
  async readTensor(tensor, ...outputData) {
    const [context, source] = [contexts.of(this), tensors.of(tensor, "tensor")];
    const destination = () => {
      const bytes = toBytes(outputData[0], "outputData");
      checkByteLength("outputData", bytes, source.descriptor, { orMore: true });
      return bytes;
    };
    checkUsable(context, source, "tensor");
    check(source.readable, "the tensor was created without readable: true");
    if (!outputData.length) return concatenate((await read(source)).pieces).buffer;
    destination();
    const { pieces } = await read(source);
    concatenate(pieces, destination()); // checked again, as it may have been detached meanwhile
    return undefined;
  }

  /**
   * @param {unknown} graph
   * @param {unknown} inputs
   * @param {unknown} outputs
   */
  dispatch(graph, inputs, outputs) {
    const [context, program] = [contexts.of(this), graphs.of(graph, "graph")];
    const sources = toRecord(inputs, "inputs", tensors.of);
    const targets = toRecord(outputs, "outputs", tensors.of);
    checkUsable(context, program, "graph");
    check(
      new Set([...sources.values(), ...targets.values()]).size === sources.size + targets.size,
      "a tensor appears twice among the inputs and outputs",
    );
    const sizes = new CallSizes();
    const request = {
      op: "dispatch",
      graph: program.handle.number,
      inputs: bind(program, "inputs", sources, sizes),
      outputs: bind(program, "outputs", targets, sizes),
    };
    counted(context.link, () => context.link.send(request));
  }

  destroy() {
    contexts.of(this).link.lose("destroy() was called");
  }
}

/**
 * @param {import("./ml.js").Target} target
 * @param {boolean} accelerated
 * @returns {Promise<MLContext>}
 */
export async function openContext({ fallback, loadLimits, ...address }, accelerated) {
  const narrow = await loadLimits();
  const { link, greeting } = await connect(address).catch(fallback ? unreachable : undefined);
  const constants = new Constants(link, greeting.minDigestBytes);
  const context = {
    ...greeting,
    limits: narrow(greeting.limits),
    link,
    constants,
    accelerated,
    fallback,
    hasNamedDimensions: false,
  };
  dropped.register(context, link);
  return contexts.attach(Object.create(MLContext.prototype), context);
}
