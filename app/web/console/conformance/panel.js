// The panel that a cell opens to. Which cell that is lives in the browser's history, so that Back
// closes the panel, and its cases are looked up at each update, so that they follow their files.

import { byId, fill, html } from "../dom.js";
import { counted } from "../format.js";
import { emptyNote } from "../notices.js";
import { caseEntry } from "./details.js";
import { hasFailed } from "./suites.js";

/**
 * @typedef {import('./suites.js').Case} Case
 * @typedef {import('./suites.js').Place} Place
 */

/** @type {HTMLDialogElement} */
const dialog = byId("cases-dialog");

/** @returns {Place | undefined} */
function openPlace() {
  return history.state?.cell;
}

/** @param {Case} item */
function nameOf({ suite, test }) {
  return JSON.stringify([suite, test.name]);
}

export class Panel {
  /** @type {Map<Case, ReturnType<typeof caseEntry>>} */
  #entries = new Map();
  /** @type {Place | undefined} */
  #place;
  #currentCases;

  /**
   * @param {() => Case[]} currentCases Of the whole matrix.
   * @param {(place: Place) => void} onClose
   */
  constructor(currentCases, onClose) {
    this.#currentCases = currentCases;
    if (openPlace()) history.replaceState(null, ""); // a reload has dropped its results
    addEventListener("popstate", () => this.#followHistory());
    dialog.addEventListener("close", () => {
      if (dialog.open) return; // Forward has opened it again
      if (this.#place) onClose(this.#place);
      if (openPlace()) history.back();
    });
  }

  /** @param {Place} cell */
  async open(cell) {
    // The last panel may have closed so lately that the browser is still stepping back.
    if (openPlace())
      await new Promise((done) => addEventListener("popstate", done, { once: true }));
    history.pushState({ cell }, "");
    this.#followHistory();
  }

  #followHistory() {
    const place = openPlace();
    if (!place) return dialog.close();
    this.#place = place;
    this.#draw(this.#cases());
    dialog.showModal();
  }

  #cases() {
    const { row, column } = this.#place ?? {};
    return this.#currentCases().filter((item) => item.row === row && item.column === column);
  }

  update() {
    if (!dialog.open) return;
    const cases = this.#cases();
    const isSame = cases.length === this.#entries.size && cases.every((x) => this.#entries.has(x));
    if (!isSame) this.#draw(cases);
    else for (const { update } of this.#entries.values()) update();
  }

  /**
   * Lists the failed cases first. A new panel opens the first of them; one that is drawn again
   * keeps open what was.
   * @param {Case[]} cases
   */
  #draw(cases) {
    const failed = cases.filter(hasFailed);
    const ordered = [...failed, ...cases.filter((item) => !hasFailed(item))];
    const unfolded = [...this.#entries].flatMap(([item, { element }]) =>
      element.open ? item : [],
    );
    const names = new Set((dialog.open ? unfolded : failed.slice(0, 1)).map(nameOf));
    this.#entries = new Map(
      ordered.map((item) => [item, caseEntry(item, names.has(nameOf(item)))]),
    );
    const count = html("span", { class: "muted" }, counted(cases.length, "test"));
    fill(byId("cases-title"), `${this.#place?.row} · ${this.#place?.column} `, count);
    const elements = Array.from(this.#entries.values(), ({ element }) => element);
    fill(byId("cases"), elements.length ? elements : emptyNote("This cell has no tests any more."));
  }
}
