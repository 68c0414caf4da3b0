// ONNX Runtime's tensors, with their data in the page or kept on the server.

import { Tensor } from "onnxruntime-common";

import { byteLength } from "../polyfill/descriptors.js";
import { concatenate } from "../polyfill/frames.js";
import { invalidState, shown } from "../polyfill/idl.js";

/** @import { Held } from "./connection.js" */

/** @type {Record<string, any>} */
const ARRAYS = {
  float32: Float32Array,
  float16: Uint16Array, // Tensor turns it into a Float16Array, where there is one
  int64: BigInt64Array,
  uint64: BigUint64Array,
  int32: Int32Array,
  uint32: Uint32Array,
  int16: Int16Array,
  int8: Int8Array,
};

/** @type {WeakMap<Tensor, KeptData>} Until the tensor is downloaded or disposed of. */
const kept = new WeakMap();

/** @param {string} type */
export const webnnType = (type) => (type === "bool" ? "uint8" : type);

/**
 * @param {any} type
 * @param {ArrayBuffer} buffer
 * @param {readonly number[]} dims
 * @returns {Tensor}
 */
export const inPage = (type, buffer, dims) =>
  new Tensor(type, new (ARRAYS[type] ?? Uint8Array)(buffer), dims);

/** The data of an output that stayed on the server. It is freed when its last tensor lets go. */
export class KeptData {
  #users = 0;
  /** @type {Uint8Array<ArrayBuffer> | undefined} Set in place of `held` once it is spilled. */
  bytes;

  /**
   * @param {Held} held
   * @param {{name: string, dataType: any, dims: number[], isCache: boolean}} output A cache is kept
   *   although the caller did not ask; see caches.js.
   */
  constructor(held, { name, dataType, dims, isCache }) {
    /** @type {Held | undefined} */
    this.held = held;
    this.name = name;
    this.type = dataType;
    this.size = dims.reduce((size, length) => size * length, 1);
    this.dims = dims;
    this.isCache = isCache;
    this.byteLength = byteLength({ dataType: webnnType(dataType), shape: dims });
  }

  /** Return a copy of the data. */
  async read() {
    if (!this.held) return /** @type {Uint8Array<ArrayBuffer>} */ (this.bytes).slice();
    const { connection, handle } = this.held;
    const { pieces } = await connection.link
      .request({ op: "read", tensor: handle })
      .catch((error) => {
        throw connection.isOpen ? error : lostTensors([this.name], connection);
      });
    return concatenate(pieces);
  }

  /** Move the data into the page. The server's copy is released only once it has arrived. */
  async spill() {
    const bytes = await this.read();
    if (this.#users) this.bytes = bytes;
    this.#leaveServer();
  }

  share() {
    this.#users++;
    return this;
  }

  release() {
    if (--this.#users) return;
    this.bytes = undefined;
    this.#leaveServer();
  }

  #leaveServer() {
    this.held?.release();
    this.held = undefined;
  }
}

/**
 * Return the error for kept tensors that are on a connection which cannot be used.
 * @param {string[]} names
 * @param {import("./connection.js").Connection} connection
 */
export function lostTensors(names, { link }) {
  const subject = `the kept tensors ${shown(names)}`;
  return invalidState(
    link.lostBecause
      ? `${subject} were lost, as ${link.lostBecause}; compute them again, from an empty cache`
      : `${subject} are on another server`,
  );
}

/**
 * Return a new tensor for kept data. It has no real buffer behind it.
 * @param {KeptData} data
 * @param {string} location
 * @returns {Tensor}
 */
export function onServer(data, location) {
  const { type: dataType, dims } = data;
  const dispose = () => void (kept.delete(tensor) && data.release());
  /** @returns {Promise<any>} */
  async function download() {
    const { buffer } = await data.read();
    dispose(); // from now on, ONNX Runtime uses only the page's copy
    return inPage(dataType, buffer, dims).data;
  }
  // ONNX Runtime refuses some types in these locations, so the real type is set afterwards.
  const create = location === "gpu-buffer" ? Tensor.fromGpuBuffer : Tensor.fromMLTensor;
  const options = { dataType: /** @type {const} */ ("uint8"), dims: [...dims], dispose, download };
  /** @type {Tensor} */
  const tensor = Object.assign(create(/** @type {any} */ ({}), options), { type: dataType });
  kept.set(tensor, data.share());
  return tensor;
}

/**
 * Return a tensor's present value, which stays the same whatever its owner does later.
 * Release it after use, if it is kept data.
 * @param {Tensor} tensor
 * @returns {Tensor | KeptData}
 */
export function snapshot(tensor) {
  const data = kept.get(tensor);
  if (data) return data.share();
  // Node's Buffer has a `slice` of its own, which does not copy.
  const copy = Uint8Array.prototype.slice.call(tensor.data);
  return new Tensor(/** @type {any} */ (tensor.type), copy, [...tensor.dims]);
}
