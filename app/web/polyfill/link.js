// One context's WebSocket: requests in order, their replies, and back-pressure.

import { concatenate, decodeFrames, encodeFrame } from "./frames.js";
import { invalidState } from "./idl.js";
import { Steps } from "./steps.js";

/** @import { Limits } from "./descriptors.js" */
/**
 * @typedef {object} Greeting
 * @property {Limits} limits
 * @property {number} maxMessageBytes
 * @property {number} minDigestBytes
 * @property {string[]} devices
 */
/** @typedef {{header: any, pieces: Uint8Array[]}} Reply */

/**
 * @typedef {object} Awaited
 * @property {number} confirms The bytes that the server is done with once it replies.
 * @property {Uint8Array[]} pieces
 * @property {PromiseSettlers} [settlers]
 * @typedef {{resolve: (reply: Reply) => void, reject: (error: Error) => void}} PromiseSettlers
 */

export const CHUNK_BYTES = 1 << 20;
// No more than this is sent ahead of the server's replies. The rest waits here.
const WINDOW_BYTES = 8 << 20;
// Frames smaller than this share a message.
const BATCH_BYTES = 1 << 16;
const GREETING_ID = 0;
const NOTHING = new Uint8Array();

/** @param {{name: string, message: string}} error Its other members stay on the exception. */
const asException = ({ name, message, ...details }) =>
  Object.assign(
    name === "TypeError" ? new TypeError(message) : new DOMException(message, name),
    details,
  );

/**
 * @param {number} tensor
 * @param {Uint8Array} bytes
 * @returns {Generator<[object, Uint8Array]>}
 */
function* writeRequests(tensor, bytes) {
  // Even an empty tensor is written, which clears the error of a refused dispatch.
  for (let offset = 0; offset < Math.max(bytes.length, 1); offset += CHUNK_BYTES) {
    yield [{ op: "write", tensor, offset }, bytes.subarray(offset, offset + CHUNK_BYTES)];
  }
}

export class Link {
  #socket;
  /** @type {Uint8Array<ArrayBuffer>[]} */
  #unsent = [];
  /** @type {Map<number, Awaited>} */
  #awaited = new Map();
  #lastId = GREETING_ID;
  #bytesAhead = 0;
  #bytesSinceLastId = 0;
  #isAbandoned = false;
  /** Requests that wait for the data of a `writeLater`. */
  #delayed = new Steps();
  /** @type {import("./node.js").TcpSocket | undefined} */
  #tcpSocket;
  /** @type {(info: {message: string}) => void} */
  #resolveLost = () => {};

  lastHandle = 0;
  /** @type {string | undefined} */
  lostBecause;
  /** @type {Promise<{message: string}>} */
  lost = new Promise((resolve) => (this.#resolveLost = resolve));

  /** @param {WebSocket} [socket] Without one, call lose() at once. */
  constructor(socket) {
    this.#socket = socket;
    if (!socket) return;
    socket.binaryType = "arraybuffer";
    socket.onmessage = ({ data }) => this.#receive(data);
    socket.onclose = socket.onerror = () => this.lose("the connection to the server ended");
  }

  /**
   * In Node, let the process exit whenever no reply is awaited.
   * @param {import("./node.js").TcpSocket} socket
   */
  unrefWhenIdle(socket) {
    this.#tcpSocket = socket;
  }

  /** @returns {Promise<Greeting>} Call it once, before any request. */
  async greeting() {
    const { header } = await new Promise((resolve, reject) => {
      this.#awaited.set(GREETING_ID, { confirms: 0, pieces: [], settlers: { resolve, reject } });
    });
    return header;
  }

  /**
   * Queue a request. All that one task queues leaves together.
   * @param {object} header
   * @param {Uint8Array} payload It is copied at once.
   * @param {PromiseSettlers} [settlers]
   */
  send(header, payload = NOTHING, settlers = undefined) {
    if (this.#delayed.isIdle) return this.#queue(header, payload, settlers);
    const copy = payload.slice();
    this.#delayed.add(() => this.#queue(header, copy, settlers));
  }

  /**
   * @param {object} header
   * @param {Uint8Array} payload
   * @param {PromiseSettlers} [settlers]
   */
  #queue(header, payload, settlers) {
    if (this.lostBecause) return settlers?.reject(this.lostError());
    // Asking for a reply now and then tells how far the server has come.
    const wantsReply = settlers || this.#bytesSinceLastId + payload.length >= CHUNK_BYTES;
    const id = wantsReply ? ++this.#lastId : undefined;
    const frame = encodeFrame({ ...header, id }, payload);
    this.#bytesSinceLastId += frame.length;
    if (id) {
      this.#awaited.set(id, { confirms: this.#bytesSinceLastId, pieces: [], settlers });
      this.#bytesSinceLastId = 0;
      this.#tcpSocket?.ref();
    }
    this.#unsent.push(frame);
    if (frame.length >= BATCH_BYTES) this.#flush();
    else if (this.#unsent.length === 1) queueMicrotask(() => this.#flush());
  }

  /**
   * @param {object} header
   * @param {Uint8Array} payload
   * @returns {Promise<Reply>}
   */
  request(header, payload = NOTHING) {
    return new Promise((resolve, reject) => this.send(header, payload, { resolve, reject }));
  }

  /**
   * @param {number} tensor
   * @param {Uint8Array} bytes
   */
  write(tensor, bytes) {
    for (const [header, chunk] of writeRequests(tensor, bytes)) this.send(header, chunk);
  }

  /**
   * Write data that is still on its way. All later requests wait for it.
   * @param {number} tensor
   * @param {Promise<Uint8Array | undefined>} arriving It never rejects, but may bring nothing.
   */
  writeLater(tensor, arriving) {
    this.#delayed.add(async () => {
      const bytes = await arriving;
      if (bytes)
        for (const [header, chunk] of writeRequests(tensor, bytes)) this.#queue(header, chunk);
    });
  }

  #flush() {
    const unsent = this.#unsent;
    let next = 0;
    while (next < unsent.length && this.#bytesAhead < WINDOW_BYTES) {
      const first = next;
      let size = unsent[next++].length;
      while (next < unsent.length && size + unsent[next].length <= BATCH_BYTES) {
        size += unsent[next++].length;
      }
      this.#bytesAhead += size;
      this.#socket?.send(next - first > 1 ? concatenate(unsent.slice(first, next)) : unsent[first]);
    }
    unsent.splice(0, next);
  }

  /** @param {ArrayBuffer} message */
  #receive(message) {
    try {
      for (const { header, payload } of decodeFrames(message)) this.#settle(header, payload);
    } catch (error) {
      this.lose(`the server sent an unreadable message: ${error}`);
    }
    this.#flush();
    if (!this.#awaited.size) this.#tcpSocket?.unref();
    if (this.#isAbandoned) this.abandon();
  }

  /**
   * @param {any} header
   * @param {Uint8Array} payload
   */
  #settle(header, payload) {
    if (header.lost) this.lose(header.lost);
    const awaited = this.#awaited.get(header.id);
    if (!awaited) return;
    awaited.pieces.push(payload);
    if (header.more) return;
    this.#awaited.delete(header.id);
    this.#bytesAhead -= awaited.confirms;
    if (header.error) awaited.settlers?.reject(asException(header.error));
    else awaited.settlers?.resolve({ header, pieces: awaited.pieces });
  }

  lostError() {
    return invalidState(`the context is lost: ${this.lostBecause}`);
  }

  checkNotLost() {
    if (this.lostBecause) throw this.lostError();
  }

  /** @param {string} message */
  lose(message) {
    if (this.lostBecause) return;
    this.lostBecause = message;
    this.#resolveLost({ message });
    this.#socket?.close();
    for (const { settlers } of this.#awaited.values()) settlers?.reject(this.lostError());
    this.#awaited.clear();
    this.#unsent = [];
  }

  /**
   * The page dropped the context. Close once it has its last replies, and report no loss.
   * @returns {void}
   */
  abandon() {
    this.#isAbandoned = true;
    if (!this.#delayed.isIdle) return void this.#delayed.add(() => {}).then(() => this.abandon());
    if (this.#awaited.size) return;
    this.#resolveLost = () => {};
    this.lose("it was garbage-collected");
  }
}
