// A run's inputs on their way to the server, in as few bytes as will do.

import { concatenate } from "../polyfill/frames.js";
import { toBytes } from "../polyfill/idl.js";
import { Held } from "./connection.js";
import { KeptData, lostTensors, webnnType } from "./tensors.js";

/** @import { Tensor } from "onnxruntime-common" */
/** @import { Connection } from "./connection.js" */
/** @typedef {{dataType: string, shape: readonly number[]}} Descriptor */

// A larger input stays on the server until the next run, which may well have the same.
const MOST_INLINE_BYTES = 1 << 10;

/**
 * @param {Uint8Array} a
 * @param {Uint8Array} b As long.
 */
function areEqual(a, b) {
  for (let at = 0; at < a.length; at++) if (a[at] !== b[at]) return false;
  return true;
}

/**
 * The one element that fills the tensor, as it does an attention mask.
 * @param {Tensor | KeptData} tensor
 * @param {Uint8Array} bytes
 */
function filler({ type, size }, bytes) {
  const width = bytes.length / size;
  const isFilled = size > 1 && !type.endsWith("int4") && areEqual(bytes.subarray(width), bytes);
  return isFilled ? bytes.subarray(0, width) : undefined;
}

export class Inputs {
  /** @type {Map<string, {held: Held, described: string, bytes: Uint8Array}>} */
  #sent = new Map();

  /**
   * The `inputs` and the payload of a compute.
   * @param {Connection} connection
   * @param {[string, Tensor | KeptData][]} feeds Their data must never change.
   */
  send(connection, feeds) {
    const lost = feeds.flatMap(([name, tensor]) => {
      const on = tensor instanceof KeptData && tensor.held?.connection;
      return on && on !== connection ? { name, on } : [];
    });
    if (lost.length) {
      throw lostTensors(
        lost.map(({ name }) => name),
        lost[0].on,
      );
    }
    // Without a prototype, any name is a plain key.
    /** @type {Record<string, number | Descriptor & {repeated?: boolean}>} */
    const inputs = Object.create(null);
    const inline = new Map();
    for (const [name, tensor] of feeds) {
      const kept = tensor instanceof KeptData ? tensor : undefined;
      if (kept?.isCache) connection.caches.use(kept);
      if (kept?.held) {
        inputs[name] = kept.held.handle;
        this.#forget(name);
        continue;
      }
      const descriptor = { dataType: webnnType(tensor.type), shape: tensor.dims };
      const bytes = toBytes(tensor instanceof KeptData ? tensor.bytes : tensor.data, name);
      const element = filler(tensor, bytes);
      if (element || bytes.length <= MOST_INLINE_BYTES) {
        inputs[name] = element ? { ...descriptor, repeated: true } : descriptor;
        inline.set(name, element ?? bytes);
      } else {
        inputs[name] = this.#upload(connection, name, descriptor, bytes);
      }
    }
    // In the order of the JSON, which has names like "0" first.
    const pieces = Object.keys(inputs).flatMap((name) => inline.get(name) ?? []);
    return {
      inputs,
      payload: concatenate(pieces.flatMap((x) => [x, new Uint8Array(-x.length & 7)])),
    };
  }

  /**
   * A decoder is given the encoder's whole result again with every token.
   * @param {Connection} connection
   * @param {string} name
   * @param {Descriptor} descriptor
   * @param {Uint8Array} bytes
   */
  #upload(connection, name, descriptor, bytes) {
    const [described, last] = [JSON.stringify(descriptor), this.#sent.get(name)];
    const fits = last?.held.connection === connection && last.described === described;
    if (fits && areEqual(last.bytes, bytes)) return last.held.handle;
    const held = fits ? last.held : new Held(connection);
    if (!fits) {
      last?.held.release();
      connection.link.send({
        op: "createTensor",
        tensor: held.handle,
        descriptor,
        writable: true,
        extensions: true,
      });
    }
    connection.link.write(held.handle, bytes);
    this.#sent.set(name, { held, described, bytes });
    return held.handle;
  }

  /** @param {string} name */
  #forget(name) {
    this.#sent.get(name)?.held.release();
    this.#sent.delete(name);
  }

  /** Free the inputs that were left on the server. */
  forget() {
    for (const name of this.#sent.keys()) this.#forget(name);
  }
}
