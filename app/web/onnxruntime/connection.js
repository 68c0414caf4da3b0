// The context that all sessions with one server share, so that they can feed each other.

import { connect } from "../polyfill/connect.js";
import { Caches } from "./caches.js";

/** @import { Address } from "../polyfill/connect.js" */
/** @import { Link } from "../polyfill/link.js" */

// A decoder's next step comes sooner than this, and then carries the list of what to free.
const LINGER_MILLISECONDS = 20;

/** @type {Map<string, Promise<Connection>>} */
const byAddress = new Map();

/** It closes once it holds nothing. */
export class Connection {
  caches = new Caches(this);
  /** @type {Set<number>} */
  #held = new Set();
  /** @type {number[]} */
  #released = [];
  #willTidy = false;

  /** @param {Link} link */
  constructor(link) {
    this.link = link;
  }

  /**
   * The open one, or else a new one. Hold something before the next wait.
   * @param {Address} address
   * @returns {Promise<Connection>}
   */
  static async to(address) {
    const key = `${address.url} ${address.token}`;
    const known = byAddress.get(key);
    const opening = known ?? connect(address).then(({ link }) => new Connection(link));
    byAddress.set(key, opening);
    let connection;
    try {
      connection = await opening;
    } finally {
      if (byAddress.get(key) === opening && !connection?.isOpen) byAddress.delete(key);
    }
    return connection.isOpen || !known ? connection : Connection.to(address);
  }

  get isOpen() {
    return !this.link.lostBecause;
  }

  newHandle() {
    return ++this.link.lastHandle;
  }

  /** @param {number} handle */
  hold(handle) {
    this.#held.add(handle);
  }

  /**
   * Have a handle destroyed soon. A second call does nothing.
   * @param {number} handle
   */
  release(handle) {
    if (!this.#held.delete(handle)) return;
    this.caches.remove(handle);
    this.#released.push(handle);
    if (!this.#willTidy) setTimeout(() => this.#tidy(), LINGER_MILLISECONDS);
    this.#willTidy = true;
  }

  /** The caller tells the server to destroy them. */
  takeReleased() {
    return this.#released.splice(0);
  }

  /** Destroy the released handles now. */
  destroyReleased() {
    for (const handle of this.takeReleased()) this.link.send({ op: "destroy", handle });
  }

  #tidy() {
    this.#willTidy = false;
    if (this.#held.size) this.destroyReleased();
    else this.link.lose("it had no session left");
  }
}

/** @type {FinalizationRegistry<() => void>} */
const dropped = new FinalizationRegistry((release) => release());

/** A tensor or a graph on the server. It is freed by `release`, or by the garbage collector. */
export class Held {
  /** @param {Connection} connection */
  constructor(connection, handle = connection.newHandle()) {
    this.connection = connection;
    this.handle = handle;
    connection.hold(handle);
    dropped.register(this, connection.release.bind(connection, handle), this);
  }

  release() {
    dropped.unregister(this);
    this.connection.release(this.handle);
  }
}
