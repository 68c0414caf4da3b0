// The operator-by-type table. A cell has a lane for each target that has been run.

import { fill, html } from "../dom.js";
import { counted } from "../format.js";
import { INVALID, OTHER, TYPES, tally } from "./suites.js";

/**
 * @typedef {import('./suites.js').Case} Case
 * @typedef {import('./targets.js').Target} Target
 * @typedef {{cases: Case[], button: HTMLButtonElement}} Cell
 * @typedef {{name: string, cases: Case[], cells: Map<string, Cell>, element: HTMLTableRowElement}} Row
 */

/** @type {Record<string, [number, number]>} */
const MOVES = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };

/**
 * Draws one target's results within a cell. Each state has a mark as well as a colour.
 * @param {Case[]} cases
 * @param {Target} target
 */
function lane(cases, target) {
  const { passed, failed, skipped, waiting } = tally(cases, target.id);
  const words = `${target.title}: ${passed} passed, ${failed} failed, ${skipped + waiting} not run`;
  if (failed) return { state: "fail", text: `✕${failed}`, words };
  if (waiting) return { state: "waiting", text: String(cases.length), words };
  if (skipped) return { state: "notrun", text: passed ? `${passed}/${cases.length}` : "–", words };
  return { state: "pass", text: `✓${passed}`, words };
}

export class Matrix {
  /** @type {Row[]} */
  #rows;
  /** @type {HTMLButtonElement | undefined} The table is one tab stop; arrow keys move within. */
  #tabStop;

  /**
   * @param {Case[]} cases
   * @param {Case[]} all These decide the columns, so that a filter moves none.
   * @param {(cases: Case[]) => void} onOpen
   */
  constructor(cases, all, onOpen) {
    const present = new Set(all.map(({ column }) => column));
    const columns = [...TYPES, OTHER, INVALID].filter((column) => present.has(column));
    this.#rows = [...Map.groupBy(cases, ({ row }) => row)]
      .sort(([a], [b]) => a.localeCompare(b, "en"))
      .map(([name, members]) => this.#makeRow(name, members, columns, onOpen));
    const headings = ["Operator", ...columns].map((text) => html("th", { scope: "col" }, text));
    this.element = html(
      "table",
      {
        class: "matrix",
        "aria-label": "Results by operator and type. Arrow keys move between cells.",
        keydown: (event) => this.#move(event),
        focusin: (event) => this.#setTabStop(event.target),
      },
      html("thead", {}, html("tr", {}, headings)),
      html(
        "tbody",
        {},
        this.#rows.map((row) => row.element),
      ),
    );
  }

  /**
   * @param {string} name
   * @param {Case[]} cases
   * @param {string[]} columns
   * @param {(cases: Case[]) => void} onOpen
   * @returns {Row}
   */
  #makeRow(name, cases, columns, onOpen) {
    const cells = new Map();
    for (const [column, members] of Map.groupBy(cases, ({ column }) => column)) {
      const button = html("button", { class: "cell", tabindex: -1, click: () => onOpen(members) });
      cells.set(column, { cases: members, button });
    }
    const isExtension = cases.every(({ test }) => test.graph.extensions);
    const isProposed = cases.every(({ test }) => test.proposed);
    const element = html(
      "tr",
      {},
      html(
        "th",
        { scope: "row", title: name },
        name,
        (isExtension || isProposed) &&
          html("span", { class: "tag" }, isExtension ? "ext" : "proposed"),
      ),
      columns.map((column) => html("td", {}, cells.get(column)?.button)),
    );
    return { name, cases, cells, element };
  }

  /** @param {HTMLButtonElement | undefined} button */
  #setTabStop(button) {
    if (this.#tabStop) this.#tabStop.tabIndex = -1;
    if (button) button.tabIndex = 0;
    this.#tabStop = button;
  }

  /** @param {KeyboardEvent} event */
  #move(event) {
    const cell = this.#tabStop?.closest("td");
    if (!cell || !(event.key in MOVES)) return;
    event.preventDefault();
    const rows = this.#rows.map((row) => row.element).filter((element) => !element.hidden);
    const [down, across] = MOVES[event.key];
    let [y, x] = [rows.findIndex((row) => row.contains(cell)) + down, cell.cellIndex + across];
    for (; rows[y]?.cells[x]; y += down, x += across) {
      const button = rows[y].cells[x].querySelector("button");
      if (button) return button.focus();
    }
  }

  /**
   * @param {Target[]} targets
   * @param {Case[]} [changed] By default, all.
   */
  refresh(targets, changed) {
    const names = changed && new Set(changed.map(({ row }) => row));
    for (const { name, cells } of this.#rows.filter((row) => names?.has(row.name) ?? true)) {
      for (const [column, { cases, button }] of cells) {
        const lanes = targets.map((target) => lane(cases, target));
        fill(
          button,
          lanes.map(({ state, text }) => html("span", { class: `lane ${state}` }, text)),
        );
        const heading = `${name} ${column}, ${counted(cases.length, "test")}`;
        button.ariaLabel = button.title = [heading, ...lanes.map(({ words }) => words)].join("\n");
      }
    }
  }

  /**
   * Shows only the rows that have a wanted case, and returns how many there are.
   * @param {(item: Case) => boolean} isWanted
   */
  filter(isWanted) {
    for (const { cases, element } of this.#rows) element.hidden = !cases.some(isWanted);
    if (!this.#tabStop || this.#tabStop.closest("tr")?.hidden) {
      this.#setTabStop(this.element.querySelector("tr:not([hidden]) button") ?? undefined);
    }
    return this.#rows.filter(({ element }) => !element.hidden).length;
  }
}
