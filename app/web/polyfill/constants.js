// A context's constants. A large one is asked for by its digest, and sent if the server lacks it.

import { described } from "./descriptors.js";
import { Handle } from "./handles.js";

/** @import { Descriptor } from "./descriptors.js" */
/** @import { Link, Reply } from "./link.js" */

/**
 * @typedef {object} Constant
 * @property {Handle} handle
 * @property {Promise<unknown>} reply It rejects if the server refuses the constant.
 * @property {Promise<void>} [queued] No request may use the constant before this. It never rejects.
 */

const ignore = () => {};

/** @param {Uint8Array<any>} bytes */
export async function sha256(bytes) {
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", bytes));
  return Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/**
 * @param {Link} link
 * @param {Handle} handle
 * @param {Uint8Array} bytes
 * @param {Promise<Reply>} reply
 */
const writeUnlessKnown = (link, handle, bytes, reply) =>
  reply.then(({ header }) => {
    if (!header.known) link.write(handle.number, bytes);
  }, ignore);

export class Constants {
  #link;
  #minDigestBytes;
  /** @type {Map<string, Constant>} */
  #byContent = new Map();
  /** @type {Promise<string | undefined>} */
  #hashing = Promise.resolve(undefined);

  /**
   * @param {Link} link
   * @param {number} minDigestBytes
   */
  constructor(link, minDigestBytes) {
    this.#link = link;
    // Only a secure context has it.
    this.#minDigestBytes = globalThis.crypto?.subtle ? minDigestBytes : Infinity;
  }

  /** @param {Uint8Array} bytes */
  wantsDigest(bytes) {
    return bytes.length >= this.#minDigestBytes;
  }

  /**
   * One at a time, since the browser copies what it hashes. If it has no room to, there is none.
   * @param {Uint8Array} bytes They must not change.
   */
  digest(bytes) {
    const hash = () => (this.#link.lostBecause ? undefined : sha256(bytes));
    return (this.#hashing = this.#hashing.then(hash).catch(() => undefined));
  }

  /**
   * The caller releases the constant's handle.
   * @param {Descriptor} descriptor
   * @param {Uint8Array} bytes With a digest they must not change; without, they are copied at once.
   * @param {string} [digest]
   * @returns {Constant}
   */
  acquire(descriptor, bytes, digest) {
    if (!digest) return this.#create(descriptor, bytes);
    const key = `${digest} ${described(descriptor)}`;
    const same = this.#byContent.get(key);
    if (same) return { ...same, handle: same.handle.share() };
    const constant = this.#create(descriptor, bytes, digest);
    constant.handle.onDestroyed = () => void this.#byContent.delete(key);
    this.#byContent.set(key, constant);
    return constant;
  }

  /**
   * @param {Descriptor} descriptor
   * @param {Uint8Array} bytes
   * @param {string} [digest]
   * @returns {Constant}
   */
  #create(descriptor, bytes, digest) {
    const [link, handle] = [this.#link, new Handle(this.#link)];
    const reply = link.request({ op: "createConstant", tensor: handle.number, descriptor, digest });
    // A refusal is repeated to the build that uses the constant.
    if (digest) return { handle, reply, queued: writeUnlessKnown(link, handle, bytes, reply) };
    reply.catch(ignore);
    link.write(handle.number, bytes);
    return { handle, reply };
  }
}
