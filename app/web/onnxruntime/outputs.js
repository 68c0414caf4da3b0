// A run's outputs: which stay on the server, and the tensors that the caller gets.

import { byteLength } from "../polyfill/descriptors.js";
import { concatenate } from "../polyfill/frames.js";
import { check, shown, toBytes, toEnum } from "../polyfill/idl.js";
import { Held } from "./connection.js";
import { KeptData, inPage, onServer } from "./tensors.js";

/** @import { InferenceSession, Tensor } from "onnxruntime-common" */
/** @import { Reply } from "../polyfill/link.js" */
/** @import { Port } from "./choices.js" */
/** @import { Connection } from "./connection.js" */
/** @typedef {InferenceSession.SessionOptions["preferredOutputLocation"]} Preferred */
/** @typedef {Record<string, Tensor | null>} Fetches */

const LOCATIONS = ["cpu", "cpu-pinned", "gpu-buffer", "ml-tensor"];

/**
 * Unless the caller says otherwise, a decoder's cache stays where its next step needs it.
 * @param {string} name
 * @param {Preferred} preferred
 * @param {Port[]} inputs
 */
function locationOf(name, preferred, inputs) {
  const isCache = name.startsWith("present") && inputs.some((x) => x.name.startsWith("past"));
  const asked = typeof preferred === "string" ? preferred : preferred?.[name];
  const usual = isCache && !preferred ? "gpu-buffer" : "cpu";
  return toEnum(asked ?? usual, LOCATIONS, "preferredOutputLocation");
}

/**
 * @param {string} name
 * @param {Tensor} result
 * @param {Tensor} target The caller's own.
 */
function copyInto(name, result, target) {
  const [actual, given] = [result, target].map(({ type, dims }) => `${type} ${shown(dims)}`);
  check(actual === given, `the output ${shown(name)} is ${actual}, but its tensor is ${given}`);
  toBytes(target.data, name).set(toBytes(result.data, name));
  return target;
}

export class Outputs {
  #ports;

  /**
   * @param {Port[]} inputs
   * @param {Port[]} outputs
   * @param {Preferred} preferred
   */
  constructor(inputs, outputs, preferred) {
    this.#ports = outputs.map(({ name, dataType }) => ({
      name,
      isBool: dataType === "bool",
      location: locationOf(name, preferred, inputs),
    }));
    /** Whether it keeps outputs that the caller did not ask to keep. */
    this.hasCaches = !preferred && this.#ports.some(({ location }) => location !== "cpu");
  }

  /**
   * The `keep` and `outputs` of a compute.
   * @param {Connection} connection
   * @param {Fetches} fetches
   */
  ask(connection, fetches) {
    const fetched = this.#ports.filter(({ name }) => Object.hasOwn(fetches, name));
    const kept = fetched.filter(
      ({ name, location }) => !fetches[name] && !location.startsWith("cpu"),
    );
    return {
      keep: Object.fromEntries(kept.map(({ name }) => [name, connection.newHandle()])),
      outputs: fetched.filter((port) => !kept.includes(port)).map(({ name }) => name),
    };
  }

  /**
   * @param {Connection} connection
   * @param {Reply} reply
   * @param {{keep: Record<string, number>, fetches: Fetches, outputs: Record<string, any>}} asked
   *   `outputs` has the graph's descriptors.
   * @returns {Record<string, Tensor>}
   */
  receive(connection, { header, pieces }, { keep, fetches, outputs }) {
    const [{ buffer }, sent] = [concatenate(pieces), new Map()];
    let start = 0;
    for (const { name, dataType, shape } of header.outputs) {
      const length = byteLength({ dataType, shape });
      const data = length === buffer.byteLength ? buffer : buffer.slice(start, start + length);
      sent.set(name, { data, shape });
      start += length + (-length & 7);
    }
    const results = this.#ports.flatMap(({ name, isBool, location }) => {
      const dataType = isBool ? "bool" : outputs[name].dataType;
      if (Object.hasOwn(keep, name)) {
        const output = { name, dataType, dims: header.kept[name], isCache: this.hasCaches };
        const data = new KeptData(new Held(connection, keep[name]), output);
        if (data.isCache) connection.caches.use(data);
        return { name, tensor: onServer(data, location) };
      }
      const found = sent.get(name);
      return found ? { name, tensor: inPage(dataType, found.data, found.shape) } : [];
    });
    return Object.fromEntries(
      results.map(({ name, tensor }) => [
        name,
        fetches[name] ? copyInto(name, tensor, fetches[name]) : tensor,
      ]),
    );
  }
}
