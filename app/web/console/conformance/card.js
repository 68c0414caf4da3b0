// One target's card: it starts and stops runs, counts their results and downloads the report.

import { isInterrupted, waitingWords } from "../connection.js";
import { card, download, fill, html } from "../dom.js";
import { problemNotice } from "../notices.js";
import { describeScope } from "./library.js";
import { Run } from "./run.js";
import { casesOf, tally } from "./suites.js";

/** @typedef {import('./suites.js').Case} Case */

/**
 * @param {number} count
 * @param {string} word
 * @param {string} [kind]
 */
function figure(count, word, kind) {
  return html("span", { class: kind }, html("strong", {}, count.toLocaleString("en")), ` ${word} `);
}

/** @param {Record<string, number>} counts By the class of their colour. */
function segments(counts) {
  return Object.entries(counts)
    .filter(([, count]) => count)
    .map(([state, count]) => {
      const segment = html("span", { class: state });
      segment.style.flexGrow = String(count);
      return segment;
    });
}

/** @param {Map<string, string>} mishaps Their causes, by suite. */
function mishapNotice([first, ...others]) {
  if (!first) return null;
  const [suite, cause] = first;
  const more = others.length
    ? ` Nor could ${others.length} more; the report has their causes.`
    : "";
  return problemNotice(`Tests of ${suite} could not be run: ${cause.replace(/\.?$/, ".")}${more}`);
}

export class RunCard {
  /** @type {AbortController | null} */
  #running = null;
  /** @type {Run | undefined} The latest that has results. */
  #shown;
  #about = html("p", { class: "muted" });
  #counts = html("p", { class: "counts" });
  #meter = html("div", { class: "meter" });
  #scope = html("p", { class: "scope" });
  #mishaps = html("div");
  #problem = html("div");
  #start = html("button", {
    class: "primary",
    disabled: true,
    click: (event) => this.#toggle(event),
  });
  #download = html("button", { click: () => this.#downloadReport() }, "Report");
  #library;
  #currentScope;
  #onChange;

  /**
   * @param {import('./targets.js').Target} target
   * @param {import('./library.js').Library} library
   * @param {() => import('./library.js').Scope} currentScope
   * @param {(changed?: Case[]) => void} onChange
   */
  constructor(target, library, currentScope, onChange) {
    this.target = target;
    this.#library = library;
    this.#currentScope = currentScope;
    this.#onChange = onChange;
    this.#download.ariaLabel = `Report of ${target.title}`;
    const content = [
      this.#about,
      this.#meter,
      this.#counts,
      this.#scope,
      this.#mishaps,
      this.#problem,
    ];
    this.element = card(target.title, [this.#download, this.#start], ...content);
    this.element.id = `target-${target.id}`;
    library.addEventListener("change", () => this.#render());
    this.#render();
  }

  get hasResults() {
    return Boolean(this.#shown);
  }

  #renderResults() {
    const suites = this.#shown?.suites ?? [];
    const { passed, failed, skipped, waiting } = tally(casesOf(suites), this.target.id);
    const broken = suites.filter(({ error }) => error).length;
    const figures = [
      figure(passed, "passed"),
      figure(failed, "failed", failed ? "wrong" : undefined),
      skipped > 0 && figure(skipped, "unsupported"),
      broken > 0 && figure(broken, broken > 1 ? "broken suites" : "broken suite", "wrong"),
      waiting > 0 && figure(waiting, this.#running ? "to go" : "not run"),
    ];
    fill(this.#meter, segments({ pass: passed, fail: failed, notrun: skipped, waiting }));
    fill(this.#counts, this.#shown ? figures : html("span", {}, "Not run"));
    fill(this.#scope, this.#shown && describeScope(this.#shown.scope));
    fill(this.#mishaps, mishapNotice(this.#shown?.mishaps ?? new Map()));
  }

  #render() {
    this.#renderResults();
    const activity = isInterrupted() ? waitingWords() : "Running…";
    this.#about.textContent = this.#running ? activity : this.target.about;
    this.#start.textContent = this.#running ? "Stop" : "Run";
    this.#start.ariaLabel = `${this.#start.textContent} ${this.target.title}`;
    this.#start.disabled = !this.target.isAvailable || !this.#library.suites.length;
    this.#download.disabled = !this.#shown;
    this.element.ariaBusy = String(Boolean(this.#running));
  }

  /** @param {MouseEvent} event */
  async #toggle(event) {
    if (event.detail > 1) return; // the second half of a double click would undo the first
    if (this.#running) return this.#running.abort();
    const { signal } = (this.#running = new AbortController());
    const run = new Run(this.#library, this.target, this.#currentScope(), (changed) => {
      if (run.hasResults) this.#shown = run;
      this.#render();
      this.#onChange(changed);
    });
    fill(this.#problem);
    await run
      .perform(signal)
      .catch((error) => signal.aborted || fill(this.#problem, problemNotice(error)));
    this.#running = null;
    this.#render();
  }

  #downloadReport() {
    const text = JSON.stringify(this.#shown?.report(), null, 1);
    download(`wptreport-${this.target.id}.json`, new Blob([text], { type: "application/json" }));
  }
}
