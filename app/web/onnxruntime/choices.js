// What an import must know of a run, for a model that no one graph can serve: the rank of an input
// that declares none, and the sizes and small inputs that the importer wants as constants.

import { check, shown } from "../polyfill/idl.js";
import { KeptData } from "./tensors.js";

/** @import { Tensor } from "onnxruntime-common" */
/** @import { Choices } from "./model.js" */
/** @typedef {{name: string, dataType: Tensor.Type, shape: (number | string)[] | null}} Port */
/** @typedef {Record<string, Tensor | KeptData>} Feeds */

// The most elements that the importer would ask for as a constant.
const MOST_SETTINGS = 16;

/** @param {Tensor | KeptData} tensor */
const isSetting = ({ type, size }) => type.includes("int") && size <= MOST_SETTINGS;

/**
 * As a nested list, which gives the importer the shape too.
 * @param {readonly number[]} dims
 * @param {unknown[]} values It takes them from the front.
 * @returns {string}
 */
function spelled([length, ...inner], values) {
  if (length === undefined) return `${values.shift()}`;
  return `[${Array.from({ length }, () => spelled(inner, values))}]`;
}

export class Wanted {
  /** @type {Set<string>} */
  #dimensions = new Set();
  /** @type {Set<string>} */
  #values = new Set();
  /** @type {Port[]} */
  #unranked = [];
  /** @type {Port[]} */
  #inputs = [];

  get #count() {
    return this.#dimensions.size + this.#values.size + this.#unranked.length;
  }

  /**
   * Whether a refused import tells of a choice that was not yet made.
   * @param {{declared?: {inputs: Port[]}, wants?: {dim: string[], set: string[]}}} refusal
   */
  learn({ declared, wants }) {
    if (!declared || !wants) return false;
    const before = this.#count;
    this.#inputs = declared.inputs;
    this.#unranked = declared.inputs.filter(({ shape }) => !shape);
    for (const name of wants.dim) this.#dimensions.add(name);
    for (const name of wants.set) this.#values.add(name);
    return this.#count > before;
  }

  /**
   * Have inputs imported as constants from now on, and tell whether any was not before.
   * @param {string[]} names
   */
  makeConstant(names) {
    const before = this.#count;
    for (const name of names) this.#values.add(name);
    return this.#count > before;
  }

  /**
   * @param {Feeds} feeds
   * @returns {Choices}
   */
  choicesFor(feeds) {
    if (!this.#count) return {};
    const dim = this.#inputs.flatMap(({ name, shape }) =>
      feeds[name].dims.flatMap((size, axis) => {
        const dimension = `${shape?.[axis] ?? `${name}:${axis}`}`;
        const isFixed = this.#dimensions.has(dimension) || (!shape && isSetting(feeds[name]));
        // By axis, since those of one name may differ.
        return isFixed ? [`${name}:${axis}=${size}`] : [];
      }),
    );
    const given = [...this.#values].filter((name) => name in feeds);
    const set = given.map((name) => {
      const feed = feeds[name];
      const fault = `the input ${shown(name)} must be a constant, so call its getData() first`;
      check(!(feed instanceof KeptData), fault);
      return `${name}=${spelled(feed.dims, [...feed.data])}`;
    });
    const rank = this.#unranked.map(({ name }) => [name, feeds[name].dims.length]);
    return { dim, set, rank: Object.fromEntries(rank) };
  }
}
