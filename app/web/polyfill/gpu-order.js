// Keeps the page's WebGPU calls behind the data of an exported tensor.
//
// exportToGPU() returns its buffer at once, but the data is still on the server. Until it arrives,
// the calls that could use the buffer, or that must follow such a call, wait in their order.

import { toBytes } from "./idl.js";
import { Steps } from "./steps.js";

/** @type {Record<string, string[]>} */
const ORDERED = {
  GPUQueue: [
    "submit",
    "writeBuffer",
    "writeTexture",
    "copyExternalImageToTexture",
    "onSubmittedWorkDone",
  ],
  GPUBuffer: ["mapAsync", "unmap", "destroy"],
  GPUTexture: ["destroy"],
  GPUQuerySet: ["destroy"],
};

const steps = new Steps();
let [isWrapped, delayedCalls] = [false, 0];

/**
 * Copy an argument that its caller may change before a delayed call is made.
 * @param {any} value
 * @returns {unknown}
 */
function snapshot(value) {
  if (Array.isArray(value)) return value.map(snapshot);
  if (value?.constructor === Object) {
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, snapshot(item)]));
  }
  if (typeof value?.byteLength !== "number") return value;
  const { buffer } = toBytes(value, "data").slice();
  // Offsets into a typed array count its elements.
  return value.BYTES_PER_ELEMENT ? new value.constructor(buffer) : buffer;
}

/**
 * @param {any} prototype
 * @param {string} name
 */
function wrap(prototype, name) {
  const original = prototype[name];
  prototype[name] = function (/** @type {unknown[]} */ ...given) {
    // A buffer that is mapped already has no delayed mapAsync() to cancel.
    if (steps.isIdle || (name === "unmap" && this.mapState === "mapped")) {
      return original.apply(this, given);
    }
    delayedCalls++;
    const copies = given.map(snapshot);
    if (name === "mapAsync")
      Object.defineProperty(this, "mapState", { value: "pending", configurable: true });
    // In a list, so that the next step does not wait for a promise that the call returns.
    const called = steps.add(() => {
      if (name === "mapAsync") delete this.mapState;
      return [original.apply(this, copies)];
    });
    return ["mapAsync", "onSubmittedWorkDone"].includes(name) ? called.then(([x]) => x) : undefined;
  };
}

/** Wrap WebGPU's methods, once. They pass every call straight on while no export is waiting. */
export function watchWebGPU() {
  if (isWrapped) return;
  isWrapped = true;
  for (const [type, names] of Object.entries(ORDERED)) {
    const prototype = Reflect.get(globalThis, type)?.prototype;
    if (prototype) for (const name of names) wrap(prototype, name);
  }
}

/**
 * Delay the page's later WebGPU calls until a promise settles.
 * @param {Promise<unknown>} promise
 * @returns {() => void} It ends the delay early, unless a call is waiting already.
 */
export function delayWebGPU(promise) {
  const callsBefore = delayedCalls;
  let end = () => {};
  const ended = new Promise((resolve) => (end = () => resolve(undefined)));
  promise.then(end, end);
  steps.add(() => ended);
  return () => void (delayedCalls === callsBefore && end());
}
