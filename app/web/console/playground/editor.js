// A plain textarea, laid over a coloured copy of its text.

import { fill, html } from "../dom.js";
import { JSON_TOKEN } from "./locate.js";

// Longer text is left uncoloured, so that typing stays quick.
const LONGEST_COLOURED = 50_000;

/** @param {string} text */
function coloured(text) {
  if (text.length > LONGEST_COLOURED) return [text];
  const pieces = [];
  let done = 0;
  for (const { 0: token, index } of text.matchAll(JSON_TOKEN)) {
    if ("{}[]".includes(token)) continue;
    const end = index + token.length;
    const kind = token[0] !== '"' ? "number" : text[end] === ":" ? "key" : "string";
    pieces.push(text.slice(done, index), html("span", { class: kind }, token));
    done = end;
  }
  return [...pieces, text.slice(done)];
}

export class Editor {
  #input;
  #backdrop;
  #gutter;

  /**
   * @param {HTMLTextAreaElement} input
   * @param {HTMLElement} backdrop
   * @param {HTMLElement} gutter
   */
  constructor(input, backdrop, gutter) {
    this.#gutter = gutter;
    this.#input = input;
    this.#backdrop = backdrop;
    input.addEventListener("input", () => this.mark(null));
  }

  get text() {
    return this.#input.value;
  }

  set text(text) {
    this.#input.value = text;
    this.mark(null);
    this.#backdrop.closest(".editor")?.scrollTo(0, 0);
  }

  /** @param {import('./locate.js').Span | null} span */
  mark(span) {
    const text = `${this.text}\n`;
    fill(
      this.#gutter,
      this.text
        .split("\n")
        .map((_, at) => at + 1)
        .join("\n"),
    );
    if (!span) return fill(this.#backdrop, coloured(text));
    const mark = html("mark", {}, coloured(text.slice(span.start, span.end)));
    fill(this.#backdrop, coloured(text.slice(0, span.start)), mark, coloured(text.slice(span.end)));
    mark.scrollIntoView({ block: "nearest", inline: "start" });
  }

  /** @param {number} offset */
  moveTo(offset) {
    this.#input.setSelectionRange(offset, offset);
    this.#input.focus({ preventScroll: true });
    this.#backdrop.querySelector("mark")?.scrollIntoView({ block: "nearest" });
  }
}
