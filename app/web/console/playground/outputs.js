// An output's values, a page at a time.

import { download, fill, html } from "../dom.js";
import { compactJson, formatDescriptor, formatValue } from "../format.js";

const PAGE_ROWS = 12;
const PAGE_COLUMNS = 16;
// A vector is wrapped, so that its indices read as a row's plus a column's.
const VECTOR_COLUMNS = 10;

/** @typedef {{descriptor: {dataType: string, shape: number[]}, data: (number | string)[]}} Tensor */

/**
 * @param {number} first
 * @param {number} count
 * @param {number} end
 */
function range(first, count, end) {
  return Array.from({ length: Math.min(count, end - first) }, (_, at) => first + at);
}

/**
 * Returns a table row's indices on all axes but the last.
 * @param {number[]} shape
 * @param {number} row
 */
function rowIndex(shape, row) {
  const indices = [];
  for (const size of shape.slice(0, -1).reverse()) {
    indices.unshift(row % size);
    row = Math.floor(row / size);
  }
  return `[${indices.join(", ")}, :]`;
}

/** A control that chooses which range of rows or columns is shown. */
class Pager {
  first = 0;

  /**
   * @param {string} noun
   * @param {number} total
   * @param {number} size
   * @param {() => void} onMove
   */
  constructor(noun, total, size, onMove) {
    const pages = Math.ceil(total / size);
    /** @param {number} page */
    const move = (page) => {
      field.valueAsNumber = Math.min(Math.max(Math.trunc(page) || 1, 1), pages);
      this.first = (field.valueAsNumber - 1) * size;
      onMove();
    };
    /** @type {HTMLInputElement} */
    const field = html("input", {
      type: "number",
      value: 1,
      "aria-label": `Page of ${noun.toLowerCase()}`,
      change: () => move(field.valueAsNumber),
    });
    /** @type {(text: string, word: string, step: number) => HTMLElement} */
    const button = (text, word, step) => {
      const label = `${word} ${noun.toLowerCase()}`;
      const click = () => move(field.valueAsNumber + step);
      return html("button", { class: "small", "aria-label": label, click }, text);
    };
    this.element = html(
      "span",
      { class: "pager", hidden: pages < 2 },
      noun,
      button("‹", "Previous", -1),
      field,
      `of ${pages.toLocaleString("en")}`,
      button("›", "Next", 1),
    );
  }
}

/**
 * Builds a table of an output's values, whose columns are the last axis.
 * @param {string} name
 * @param {Tensor} tensor
 */
export function outputTable(name, tensor) {
  const { descriptor, data } = tensor;
  const { dataType, shape } = descriptor;
  const isWrapped = shape.length === 1 && data.length > VECTOR_COLUMNS;
  const width = isWrapped ? VECTOR_COLUMNS : shape.at(-1) || 1;
  const height = Math.ceil(data.length / width);
  const table = html("table", { class: "values" });
  const rows = new Pager("Rows", height, PAGE_ROWS, draw);
  const columns = new Pager("Columns", width, PAGE_COLUMNS, draw);

  /** @param {number} row */
  function rowHeading(row) {
    const index = isWrapped ? String(row * width) : shape.length > 1 && rowIndex(shape, row);
    return index && html("th", { scope: "row" }, index);
  }

  function draw() {
    const shown = range(columns.first, PAGE_COLUMNS, width);
    const headings = shown.map((at) =>
      html("th", { scope: "col" }, `${isWrapped ? "+" : ""}${at}`),
    );
    const body = range(rows.first, PAGE_ROWS, height).map((row) => {
      const start = row * width + columns.first;
      const values = data.slice(start, start + shown.length);
      const cells = values.map((value) => html("td", {}, formatValue(dataType, value)));
      return html("tr", {}, rowHeading(row), cells);
    });
    const head = html("tr", {}, rowHeading(0) && html("th"), headings);
    fill(table, shape.length > 0 && head, body);
  }

  draw();
  const save = () => download(`${name}.json`, new Blob([compactJson(tensor)]));
  return html(
    "section",
    { class: "output" },
    html(
      "header",
      {},
      html("h3", {}, name, " ", html("code", { class: "muted" }, formatDescriptor(descriptor))),
      html("button", { class: "small", "aria-label": `Save ${name}`, click: save }, "Save"),
    ),
    data.length
      ? html("div", { class: "scrolls", tabindex: 0 }, table)
      : html("p", { class: "muted" }, "It has no values."),
    html("div", { class: "pagers" }, rows.element, columns.element),
  );
}
