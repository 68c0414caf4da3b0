// The numbers by which the server knows what a context holds.

/** @import { Link } from "./link.js" */

/** It is destroyed on the server once all its users have released it. */
export class Handle {
  #link;
  #users = 1;
  onDestroyed = () => {};

  /** @param {Link} link */
  constructor(link) {
    this.#link = link;
    this.number = ++link.lastHandle;
  }

  share() {
    this.#users++;
    return this;
  }

  release() {
    if (--this.#users) return;
    this.#link.send({ op: "destroy", handle: this.number });
    this.onDestroyed();
  }
}
