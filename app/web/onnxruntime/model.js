// A model's files, and having the server import them.

import { sha256 } from "../polyfill/constants.js";
import { download, isPath } from "../polyfill/download.js";
import { toBytes } from "../polyfill/idl.js";
import { CHUNK_BYTES } from "../polyfill/link.js";
import { Held } from "./connection.js";
import { dataBeside } from "./external-data.js";

/** @import { ExternalDataFileType } from "onnxruntime-common" */
/** @import { ServerSettings } from "../types/onnxruntime.js" */
/** @import { Connection } from "./connection.js" */
/** @typedef {{bytes: Uint8Array, digest?: string}} File */
/** @typedef {{dim?: string[], set?: string[], rank?: Record<string, number>}} Choices */

// Upload progress is reported, and the page's copies of the chunks are freed, this often.
const STRETCH_BYTES = 4 * CHUNK_BYTES;
const NOT_FOUND = 404;

/**
 * @param {string | Blob | ArrayBufferLike | Uint8Array} source Bytes must never change.
 * @returns {Promise<File>}
 */
async function readFile(source) {
  const content = source instanceof Blob ? source.arrayBuffer() : source;
  const bytes = toBytes(await (typeof source === "string" ? download(source) : content), "a file");
  // Only a secure context can hash. Elsewhere the file is always sent.
  return { bytes, digest: await sha256(bytes).catch(() => undefined) };
}

export class Model {
  #files;
  #locations;
  #onProgress;
  /** Whether the user accepts float32 for the model's float64 arithmetic. */
  float64AsFloat32 = false;

  /**
   * @param {File[]} files The model, and then its external data.
   * @param {string[]} locations Of the latter.
   * @param {ServerSettings["onProgress"]} onProgress
   */
  constructor(files, locations, onProgress) {
    this.#files = files;
    this.#locations = locations;
    this.#onProgress = onProgress;
  }

  /**
   * @param {string | Uint8Array} source
   * @param {readonly ExternalDataFileType[]} externalData
   * @param {ServerSettings["onProgress"]} onProgress
   */
  static async read(source, externalData = [], onProgress = undefined) {
    const data = externalData.map((x) => (typeof x === "string" ? { path: x, data: x } : x));
    const files = await Promise.all([source, ...data.map((file) => file.data)].map(readFile));
    const locations = data.map(({ path }) => path.replace(/^\.\//, ""));
    for (const file of isPath(source) ? await dataBeside(source, files[0].bytes, locations) : []) {
      files.push(await readFile(file.data));
      locations.push(file.path);
    }
    return new Model(files, locations, onProgress);
  }

  /**
   * The graph, and the server's description of it.
   * @param {Connection} connection
   * @param {Choices} choices
   */
  async importInto(connection, choices) {
    const digests = this.#files.map(({ digest }) => digest);
    if (digests.every(Boolean)) {
      try {
        return await this.#import(connection, digests, choices);
      } catch (error) {
        if (/** @type {any} */ (error).status !== NOT_FOUND) throw error;
      }
    }
    /** @type {Held[]} */
    const uploads = [];
    try {
      await this.#upload(connection, uploads);
      return await this.#import(
        connection,
        uploads.map(({ handle }) => handle),
        choices,
      );
    } finally {
      for (const upload of uploads) upload.release();
    }
  }

  /**
   * @param {Connection} connection
   * @param {(string | number | undefined)[]} files Digests or handles.
   * @param {Choices} choices
   */
  async #import(connection, [model, ...others], choices) {
    const graph = new Held(connection);
    const data = Object.fromEntries(this.#locations.map((name, at) => [name, others[at]]));
    const options = { ...choices, float64AsFloat32: this.float64AsFloat32 };
    try {
      const request = { op: "import", graph: graph.handle, model, data, ...options };
      return { graph, description: (await connection.link.request(request)).header };
    } catch (error) {
      graph.release();
      throw error;
    }
  }

  /**
   * @param {Connection} connection
   * @param {Held[]} uploads It receives one for each file.
   */
  async #upload(connection, uploads) {
    const { link } = connection;
    const total = this.#files.reduce((sum, { bytes }) => sum + bytes.length, 0);
    let loaded = 0;
    for (const { bytes, digest } of this.#files) {
      const upload = new Held(connection);
      uploads.push(upload);
      const [tensor, descriptor] = [upload.handle, { dataType: "uint8", shape: [bytes.length] }];
      const create = { op: "createConstant", tensor, descriptor, digest, extensions: true };
      const { known } = (await link.request(create)).header;
      for (let offset = 0; !known && offset < bytes.length; offset += STRETCH_BYTES) {
        this.#onProgress?.({ stage: "upload", loaded: loaded + offset, total });
        const stretch = bytes.subarray(offset, offset + STRETCH_BYTES);
        await link.request({ op: "write", tensor, offset }, stretch);
      }
      loaded += bytes.length;
    }
    this.#onProgress?.({ stage: "import", loaded, total });
  }
}
