// Lending a tensor to WebGPU. The page's device shares no memory with the server, so an export
// copies the tensor into a GPUBuffer, and destroying that buffer copies it back.

import { byteLength, described } from "./descriptors.js";
import { concatenate } from "./frames.js";
import { delayWebGPU, watchWebGPU } from "./gpu-order.js";
import { check, invalidState } from "./idl.js";

/** @import { Descriptor } from "./descriptors.js" */
/** @import { Tensor } from "./resources.js" */

/** @type {WeakSet<GPUDevice>} */
const lostDevices = new WeakSet();
/** @type {WeakSet<GPUDevice>} */
const watchedDevices = new WeakSet();

/**
 * @param {any} value
 * @returns {value is GPUDevice}
 */
export const isGPUDevice = (value) => value?.[Symbol.toStringTag] === "GPUDevice";

/** @param {Descriptor} descriptor WebGPU copies and binds whole words. */
const bufferSize = (descriptor) => 4 * Math.ceil(byteLength(descriptor) / 4);

/** @param {GPUDevice} device */
function checkNotLost(device) {
  if (lostDevices.has(device)) throw invalidState("the tensor's GPUDevice is lost");
}

/**
 * Check that a device can hold a new tensor, and get ready to export it.
 * @param {Descriptor} descriptor
 * @param {GPUDevice} device
 */
export function prepareExport(descriptor, device) {
  const { maxBufferSize } = device.limits;
  check(
    bufferSize(descriptor) <= maxBufferSize,
    () => `the tensor is ${described(descriptor)}; the device's maxBufferSize is ${maxBufferSize}`,
  );
  if (!watchedDevices.has(device)) device.lost.then(() => lostDevices.add(device));
  watchedDevices.add(device);
  watchWebGPU();
}

/**
 * Copy a tensor from the server into a new, mapped buffer. WebGPU refuses to use the buffer until
 * this unmaps it, so no work ever reads zeros in place of the data.
 * @param {Tensor} tensor
 * @param {GPUDevice} device
 * @param {GPUBuffer} buffer
 */
async function fill(tensor, device, buffer) {
  try {
    const { pieces } = await tensor.context.link.request({
      op: "read",
      tensor: tensor.handle.number,
    });
    checkNotLost(device);
    concatenate(pieces, new Uint8Array(buffer.getMappedRange()));
    buffer.unmap();
  } catch (error) {
    if (tensor.exported === buffer) tensor.exported = undefined;
    buffer.destroy();
    throw error;
  }
}

/**
 * Read a buffer as the work submitted so far leaves it.
 * @param {GPUDevice} device
 * @param {GPUBuffer} buffer
 * @param {number} length
 */
async function readBack(device, buffer, length) {
  const usage = GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST;
  const [staging, encoder] = [
    device.createBuffer({ size: buffer.size, usage }),
    device.createCommandEncoder(),
  ];
  encoder.copyBufferToBuffer(buffer, 0, staging, 0, buffer.size);
  device.queue.submit([encoder.finish()]);
  try {
    await staging.mapAsync(GPUMapMode.READ);
    return new Uint8Array(staging.getMappedRange().slice(0, length));
  } finally {
    staging.destroy();
  }
}

/**
 * Copy an exported buffer back to the server, ahead of the context's later requests.
 * @param {Tensor} tensor
 * @param {GPUDevice} device
 * @param {GPUBuffer} buffer
 * @param {Promise<void>} filled
 */
function giveBack({ context: { link }, handle, descriptor }, device, buffer, filled) {
  const contents = readBack(device, buffer, byteLength(descriptor)).catch((error) => {
    link.lose(`an exported tensor could not be read back from its GPUDevice: ${error}`);
    return undefined;
  });
  // After a failed export the buffer never held the tensor, so the server's stays as it is.
  link.writeLater(
    handle.number,
    filled.then(
      () => contents,
      () => undefined,
    ),
  );
}

/**
 * Return a buffer with a tensor's contents, which has them until it is destroyed.
 * @param {Tensor} tensor
 * @param {GPUDevice} device
 */
export function exportTensor(tensor, device) {
  checkNotLost(device);
  const buffer = device.createBuffer({
    size: bufferSize(tensor.descriptor),
    usage: GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST,
    mappedAtCreation: true,
  });
  tensor.exported = buffer;
  const filled = fill(tensor, device, buffer);
  const stopDelaying = delayWebGPU(filled);
  const result = filled.then(() => {}); // a failure that nobody awaits is logged as unhandled
  const destroy = buffer.destroy.bind(buffer);
  /** @type {(name: string, value: Function) => void} */
  const define = (name, value) =>
    Object.defineProperty(buffer, name, { value, configurable: true });
  define("destroy", () => {
    if (tensor.exported === buffer) {
      tensor.exported = undefined;
      if (!tensor.isDestroyed) giveBack(tensor, device, buffer, filled);
    }
    destroy();
  });
  // A page that awaits the buffer needs no delay, which a canvas or a video frame may not survive.
  define("then", (/** @type {any} */ resolve, /** @type {any} */ reject) => {
    Reflect.deleteProperty(buffer, "then"); // or else resolving with it would await it again
    stopDelaying();
    return result.then(() => buffer).then(resolve, reject);
  });
  return buffer;
}
