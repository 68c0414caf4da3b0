// The entry point of /onnxruntime.mjs: ONNX Runtime's own front end, with the server as its backend.

import { InferenceSession, Tensor, env as commonEnv, registerBackend } from "onnxruntime-common";

import { orHome } from "../polyfill/home.js";
import { toBytes } from "../polyfill/idl.js";
import { measure } from "../polyfill/measure.js";
import { Model } from "./model.js";
import { Session } from "./session.js";

/** @import { ServerSettings } from "../types/onnxruntime.js" */

export { InferenceSession, Tensor, measure };

export const env = Object.assign(commonEnv, { server: /** @type {ServerSettings} */ ({}) });

/** @param {ServerSettings} settings */
export const install = (settings) => void Object.assign(env.server, settings);

/** @type {import("onnxruntime-common").Backend} */
const backend = {
  async init() {}, // ONNX Runtime would never try again after a failure here

  async createInferenceSessionHandler(source, options = {}) {
    const [address, { onProgress }] = [orHome(env.server), env.server];
    const model = await Model.read(source, options.externalData, onProgress);
    model.float64AsFloat32 = Number(Object(options.extra?.webnn).float64_as_float32) === 1;
    return Session.open(model, address, options.preferredOutputLocation);
  },
};

/**
 * Return a copy of a model's or a data file's bytes. An address or a Blob cannot change, and stays.
 * @param {any} source
 */
function copiedFile(source) {
  if (typeof source === "string" || source instanceof Blob) return source;
  const copy = toBytes(source, "a model's file").slice();
  return ArrayBuffer.isView(source) ? copy : copy.buffer;
}

/**
 * Return a copy of a session's options. Other arguments of `create` stay as they are.
 * @param {any} options
 */
function copiedOptions(options) {
  if (!options || typeof options !== "object") return options;
  return {
    ...options,
    extra: { webnn: { ...options.extra?.webnn } },
    preferredOutputLocation: structuredClone(options.preferredOutputLocation),
    externalData: options.externalData?.map((/** @type {any} */ file) =>
      typeof file === "string" ? file : { path: file.path, data: copiedFile(file.data) },
    ),
  };
}

// ONNX Runtime awaits before it calls the backend, and by then the caller may have reused its buffers.
const create = /** @type {Function} */ (InferenceSession.create);
InferenceSession.create = async (/** @type {any} */ model, /** @type {any[]} */ ...others) =>
  create(copiedFile(model), ...others.map(copiedOptions));

// Whichever provider a program asks for, it gets the server.
for (const name of ["webnn", "webgpu", "webgl", "wasm", "cpu"]) registerBackend(name, backend, 0);

// Transformers.js looks here when it loads.
Reflect.set(globalThis, Symbol.for("onnxruntime"), { InferenceSession, Tensor, env });

export default { InferenceSession, Tensor, env, install, measure };
