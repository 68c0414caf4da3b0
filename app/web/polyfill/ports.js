// A graph's inputs and outputs, and whether what a page gives for them fits.

import { isFixed, mayMatch } from "./dimensions.js";
import { check, shown } from "./idl.js";

/** @import { Descriptor } from "./descriptors.js" */
/** @import { Shape } from "./dimensions.js" */
/** @typedef {{wireName: string, descriptor: Descriptor}} Port */
/** @typedef {Map<string, Port>} Ports */

/**
 * Each port with what is given for it, and that thing's place for a message.
 * @template T
 * @param {Ports} ports
 * @param {Map<string, T>} given
 * @param {string} side
 * @returns {[Port, T, string][]}
 */
export function pairUp(ports, given, side) {
  for (const name of ports.keys()) check(given.has(name), () => `${side} lacks ${shown(name)}`);
  return Array.from(given, ([name, value]) => {
    const [port, place] = [ports.get(name), `${side}[${shown(name)}]`];
    check(port, () => `${place} is unknown; the graph's ${side} are ${shown([...ports.keys()])}`);
    return [port, value, place];
  });
}

/** The sizes of the named dimensions in one call. Only the server can check a derived size. */
export class CallSizes {
  /** @type {Map<string, {size: unknown, place: string}>} */
  #byName = new Map();

  /**
   * Check the inputs first, since they set the sizes.
   * @param {string} place
   * @param {Shape} shape
   * @param {Shape} wanted
   * @param {string} side
   */
  check(place, shape, wanted, side) {
    check(
      mayMatch(shape, wanted),
      () => `${place} has shape ${shown(shape)}; the graph takes ${shown(wanted)}`,
    );
    wanted.forEach((name, axis) => {
      if (isFixed(name)) return;
      const [size, first] = [shape[axis], this.#byName.get(name)];
      if (!first && side === "inputs") this.#byName.set(name, { size, place });
      check(
        !first || first.size === size,
        () =>
          `the dimension ${shown(name)} is ${first?.size} in ${first?.place}, ` +
          `but ${size} in ${place}`,
      );
    });
  }

  toString() {
    return Array.from(this.#byName, ([name, { size }]) => `${name} = ${size}`).join(", ");
  }
}
