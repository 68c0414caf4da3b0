// The operator-by-type table. A cell has a lane for each target that has been run.

import { fill, html } from "../dom.js";
import { counted } from "../format.js";
import { INVALID, OTHER, TYPES, tally } from "./suites.js";

/**
 * @typedef {import('./suites.js').Case} Case
 * @typedef {import('./suites.js').Place} Place
 * @typedef {import('./targets.js').Target} Target
 * @typedef {{cases: Case[], button: HTMLButtonElement}} Cell
 * @typedef {{name: string, cases: Case[], cells: Map<string, Cell>, element: HTMLTableRowElement}} Row
 */

/** @type {Record<string, [number, number]>} */
const MOVES = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };

/** @param {HTMLButtonElement} button Of a cell. */
function columnOf(button) {
  return /** @type {HTMLTableCellElement} */ (button.parentElement).cellIndex;
}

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
  /** The column that Up and Down keep to, across rows that have no cell in it. */
  #aim = 0;

  /**
   * @param {Case[]} cases
   * @param {Case[]} all These decide the columns, so that a filter moves none.
   * @param {(place: Place) => void} onOpen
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
   * @param {(place: Place) => void} onOpen
   * @returns {Row}
   */
  #makeRow(name, cases, columns, onOpen) {
    const cells = new Map();
    for (const [column, members] of Map.groupBy(cases, ({ column }) => column)) {
      const click = () => onOpen({ row: name, column });
      const button = html("button", { class: "cell", tabindex: -1, click });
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
    this.#aim = button ? columnOf(button) : 0;
  }

  /**
   * Left and Right move within the row, and Up and Down to the nearest cell of the next one. So
   * every cell can be reached, however sparse the table is.
   * @param {KeyboardEvent} event
   */
  #move(event) {
    const [from, aim] = [this.#tabStop, this.#aim];
    if (!from || !(event.key in MOVES) || event.altKey || event.metaKey) return;
    event.preventDefault();
    const rows = this.#rows.map((row) => row.element).filter((element) => !element.hidden);
    const [down, across] = MOVES[event.key];
    const row = rows[rows.findIndex((each) => each.contains(from)) + down];
    const buttons = [...(row?.querySelectorAll("button") ?? [])];
    if (across) return buttons[buttons.indexOf(from) + across]?.focus();
    buttons.sort((a, b) => Math.abs(columnOf(a) - aim) - Math.abs(columnOf(b) - aim))[0]?.focus();
    this.#aim = aim;
  }

  /** @returns {Place | undefined} The cell that has the focus, if one has. */
  get focused() {
    const cells = this.#rows.flatMap((row) => [...row.cells.values()]);
    return cells.find(({ button }) => button === document.activeElement)?.cases[0];
  }

  /** @param {Place} place */
  focus({ row, column }) {
    const cells = this.#rows.find(({ name }) => name === row)?.cells;
    cells?.get(column)?.button.focus();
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
