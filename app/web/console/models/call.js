// The sizes and values that a model is tried with.

import { disclosure, html } from "../dom.js";

/** @typedef {Record<string, {descriptor: {dataType: string, shape: number[]}, data: number}>} Feeds */

/** @type {[RegExp, number][]} First guesses, which suit most exported models. */
const LIKELY_SIZES = [
  [/^past(?!.*(\+|total|:))/i, 0],
  [/batch|^[bn]$|:0$/i, 1],
  [/channel/i, 3],
  [/height|width/i, 224],
  [/./s, 16],
];

/**
 * @param {string} label
 * @param {number} value
 * @param {import('../dom.js').Attributes} limits
 */
function numberField(label, value, limits) {
  const field = html("input", { type: "number", required: true, value, ...limits });
  return { field, element: html("label", { class: "field" }, html("code", {}, label), field) };
}

export class CallForm {
  #inputs;
  #sizes;
  #values;

  /** @param {import('./stored.js').Model} model */
  constructor({ inputs }) {
    this.#inputs = Object.entries(inputs);
    const named = this.#inputs.flatMap(([, { shape }]) =>
      shape.filter((n) => typeof n === "string"),
    );
    this.#sizes = new Map(
      [...new Set(named)].map((name) => {
        const [, size] = LIKELY_SIZES.find(([pattern]) => pattern.test(name)) ?? [];
        return [name, numberField(name, size ?? 1, { min: 0 })];
      }),
    );
    // 1 suits both indices and masks.
    this.#values = this.#inputs.map(([name, { dataType }]) =>
      dataType.startsWith("float")
        ? numberField(name, 0.5, { step: "any" })
        : numberField(name, 1, {}),
    );
    /** @param {{element: HTMLElement}[]} fields */
    const grid = (fields) =>
      html(
        "div",
        { class: "fields" },
        fields.map(({ element }) => element),
      );
    this.element = html(
      "div",
      {},
      named.length
        ? grid([...this.#sizes.values()])
        : html("p", { class: "muted" }, "Its sizes are fixed."),
      this.#inputs.length > 0 &&
        disclosure({}, ["The value that fills each input"], () => [grid(this.#values)]),
    );
  }

  /** The text of all fields together, for noticing that one has changed. */
  get typed() {
    return [...this.#sizes.values(), ...this.#values].map(({ field }) => field.value).join();
  }

  /** @returns {Feeds} */
  feeds() {
    for (const { field, element } of [...this.#sizes.values(), ...this.#values]) {
      if (!field.validity.valid)
        throw new Error(`${element.textContent}: ${field.validationMessage}`);
    }
    const feeds = this.#inputs.map(([name, { dataType, shape }], at) => {
      const sizes = shape.map(
        (n) => this.#sizes.get(/** @type {string} */ (n))?.field.valueAsNumber ?? n,
      );
      return [
        name,
        { descriptor: { dataType, shape: sizes }, data: this.#values[at].field.valueAsNumber },
      ];
    });
    return Object.fromEntries(feeds);
  }
}
