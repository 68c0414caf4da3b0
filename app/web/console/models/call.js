// The sizes and values that a model is tried with.

import { get } from "../api.js";
import { disclosure, html } from "../dom.js";
import { modelPath } from "./stored.js";

/** @typedef {Record<string, {descriptor: {dataType: string, shape: number[]}, data: number}>} Feeds */

/**
 * @param {string} label
 * @param {number | undefined} value
 * @param {import('../dom.js').Attributes} limits
 */
function numberField(label, value, limits) {
  const field = html("input", { type: "number", required: true, value, ...limits });
  return { field, element: html("label", { class: "field" }, html("code", {}, label), field) };
}

export class CallForm {
  #path;
  #inputs;
  #sizes;
  #values;
  #isPreset = false;
  /** @type {string[]} The inputs whose value decides a size, as far as the server has told. */
  #deciding = [];
  /** The dimension that the user changed last. */
  #edited = "";

  /** @param {import('./stored.js').Model} model */
  constructor(model) {
    this.#path = modelPath(model, "/sizes");
    this.#inputs = Object.entries(model.inputs);
    const named = this.#inputs.flatMap(([, { shape }]) =>
      shape.filter((n) => typeof n === "string"),
    );
    this.#sizes = new Map(
      [...new Set(named)].map((name) => [name, numberField(name, undefined, { min: 0 })]),
    );
    for (const [name, { field }] of this.#sizes) field.oninput = () => (this.#edited = name);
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

  /**
   * Asks the server for sizes that the model accepts, near those in the form.
   * @param {AbortSignal} [signal]
   * @returns {Promise<Record<string, number> | undefined>} Those that differ from the form's.
   */
  async changesNeeded(signal) {
    if (!this.#sizes.size) return undefined;
    const values = new Map(this.#inputs.map(([name], at) => [name, this.#values[at]]));
    const fields = [...[...values].filter(([x]) => this.#deciding.includes(x)), ...this.#sizes];
    const typed = fields.filter(([, { field }]) => field.validity.valid);
    const query = new URLSearchParams([
      ...typed.map(([name, { field }]) => ["dim", `${name}=${field.valueAsNumber}`]),
      ...(this.#edited ? [["keep", this.#edited]] : []),
    ]);
    const { sizes } = await get(`${this.#path}?${query}`, signal);
    if (!sizes) return undefined;
    this.#deciding = Object.keys(sizes).filter((name) => !this.#sizes.has(name));
    const changed = [...this.#sizes].filter(([x, { field }]) => field.valueAsNumber !== sizes[x]);
    return Object.fromEntries(changed.map(([name]) => [name, sizes[name]]));
  }

  /**
   * Fills the empty sizes, once, with ones that the model accepts, or else with 1.
   * @param {AbortSignal} [signal]
   */
  async preset(signal) {
    if (this.#isPreset) return;
    const sizes = await this.changesNeeded(signal);
    for (const [name, { field }] of this.#sizes) field.value ||= String(sizes?.[name] ?? 1);
    this.#isPreset = true;
  }

  /** @param {Record<string, number>} sizes */
  setSizes(sizes) {
    for (const [name, { field }] of this.#sizes) {
      if (Object.hasOwn(sizes, name)) field.valueAsNumber = sizes[name];
    }
    this.element.dispatchEvent(new Event("input", { bubbles: true }));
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
