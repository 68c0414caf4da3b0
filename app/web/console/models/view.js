// One model: what it is, and what can be done with it.

import { onConflict, request } from "../api.js";
import { card, confirmed, copyText, download, facts, fill, html, refill } from "../dom.js";
import { counted, formatBytes } from "../format.js";
import { elementCount } from "../harness/tensors.js";
import { problemNotice } from "../notices.js";
import { openInPlayground } from "../playground/page.js";
import { graphOfBundle } from "./bundle.js";
import { currentModels, refreshCatalog } from "./catalog.js";
import { nameTags, namingForm } from "./names.js";
import { modelPath, portList, titleOf, usageFacts } from "./stored.js";
import { Trial } from "./trial.js";

// As JSON, these make about a megabyte of text.
const LARGEST_EDITED_BYTES = 256 << 10;
const MOST_EDITED_VALUES = 1 << 18;

/** @typedef {import('./stored.js').Model} Model */

/** @param {Model} model */
function portsCard({ inputs, outputs }) {
  const lists = facts({
    [counted(Object.keys(inputs).length, "input")]: portList(inputs),
    [counted(Object.keys(outputs).length, "output")]: portList(outputs),
  });
  return card("Ports", [], html("div", { class: "ports" }, lists));
}

export class ModelView {
  #trial;
  #title = html("h1", { tabindex: -1 });
  #facts = html("div");
  #problem = html("div");
  #download = html("button", { click: () => this.#act(() => this.#save()) }, "Download");
  #open = html("button", { click: () => this.#act(() => this.#edit()) }, "Open in playground");

  /** @param {Model} model */
  constructor(model) {
    this.model = model;
    this.#trial = model.error ? undefined : new Trial(model);
    const remove = html(
      "button",
      { class: "danger", click: () => this.#act(() => this.#delete()) },
      "Delete",
    );
    const actions = html(
      "div",
      { class: "actions" },
      !model.error && [this.#open, this.#download],
      remove,
    );
    const naming = namingForm(model.id, (action) => this.#act(action));
    const about = card("About", [], this.#facts, naming);
    this.element = html(
      "div",
      {},
      html("a", { class: "back", href: "#models" }, "← All models"),
      html("header", { class: "model-heading" }, this.#title, actions),
      this.#problem,
      this.#trial
        ? html(
            "div",
            { class: "model-cards" },
            html("div", {}, about, portsCard(model), this.#trial.codeCard),
            this.#trial.profileForm,
          )
        : problemNotice(model.error),
    );
  }

  /**
   * @param {Model} model
   * @param {import('./stored.js').Usage | undefined} usage
   */
  update(model, usage) {
    this.model = model;
    const id = html("code", { class: "graph-id", title: model.id }, model.id);
    const copy = html("button", { class: "small", click: () => copyText(id) }, "Copy id");
    const names = nameTags(model, (action) => this.#act(action));
    refill(this.#title, titleOf(model));
    refill(
      this.#facts,
      facts({ Id: [id, copy], ...usageFacts(usage), Names: names.length ? names : "None" }),
    );
    this.#open.disabled = !usage || usage.bundleBytes > LARGEST_EDITED_BYTES;
    this.#open.title = this.#open.disabled
      ? `For models of up to ${formatBytes(LARGEST_EDITED_BYTES)}`
      : "";
    this.#trial?.update(model);
  }

  close() {
    this.#trial?.close();
  }

  /** @param {() => Promise<unknown>} action */
  async #act(action) {
    fill(this.#problem);
    await action().catch((error) => fill(this.#problem, problemNotice(error)));
    refreshCatalog();
  }

  /**
   * @param {(done: number, total: number) => void} [onProgress]
   * @returns {Promise<Blob>}
   */
  #bundle(onProgress) {
    return request("GET", modelPath(this.model, "/bundle"), { asFile: true, onProgress });
  }

  async #save() {
    const [button, { id, names }] = [this.#download, this.model];
    button.disabled = true;
    try {
      const file = await this.#bundle((done, total) =>
        fill(button, `Downloading… ${Math.round((100 * done) / total) || 0}%`),
      );
      download(`${names[0] ?? id}.safetensors`, file);
    } finally {
      button.disabled = false;
      fill(button, "Download");
    }
  }

  async #edit() {
    await this.#trial?.call.preset();
    const feeds = this.#trial?.call.feeds() ?? {};
    const counts = Object.values(feeds).map(({ descriptor }) => elementCount(descriptor));
    if (Math.max(...counts) > MOST_EDITED_VALUES) {
      throw new Error("At these sizes, the inputs are too large for the playground.");
    }
    const bundle = await (await this.#bundle()).arrayBuffer();
    openInPlayground(`Model ${titleOf(this.model)}`, graphOfBundle(bundle, feeds));
  }

  async #delete() {
    const { names } = (await currentModels()).find(({ id }) => id === this.model.id) ?? {};
    if (!names) return;
    const lost = names.length ? ` Calls of ${names.join(", ")} will fail.` : "";
    const question = `Delete ${titleOf(this.model)}?`;
    if (!(await confirmed(question, `It cannot be undone.${lost}`, "Delete"))) return;
    // Only the names that were shown: the server refuses if the model has gained another since.
    const query = new URLSearchParams(names.map((name) => ["name", name]));
    await request("DELETE", modelPath(this.model, `?${query}`)).catch(
      onConflict("Nothing was deleted, because the model got another name while you were asked."),
    );
    location.hash = "models";
  }
}
