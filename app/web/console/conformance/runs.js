// One target's card: it runs suites, counts their results and downloads the report.

import { downloadJson, fill, html, problemNotice } from "../dom.js";
import { tally } from "./suites.js";

/**
 * @typedef {import('./suites.js').Suite} Suite
 * @typedef {import('./suites.js').Case} Case
 */

export class RunCard {
  /** @type {AbortController | null} */
  #running = null;
  /** @type {Suite[]} Those of the latest run. */
  #suites = [];
  #times = { time_start: 0, time_end: 0 };
  #counts = html("p", { class: "counts" });
  #meter = html("div", { class: "meter" });
  #problem = html("div");
  #start = html("button", { class: "primary", disabled: true, click: () => this.#toggle() });
  #download = html("button", { click: () => this.#downloadReport() }, "Report");
  /** @type {() => Suite[]} */
  #choose = () => [];
  /** @type {(changed: Case[]) => void} */
  #onChange = () => {};

  /** @param {import('./targets.js').Target} target */
  constructor(target) {
    this.target = target;
    this.#download.ariaLabel = `Report of ${target.title}`;
    this.element = html(
      "section",
      { class: "card run", id: `target-${target.id}`, "aria-label": target.title },
      html("header", {}, html("h2", {}, target.title), this.#download, this.#start),
      html("p", { class: "muted" }, target.about),
      this.#meter,
      this.#counts,
      this.#problem,
    );
    this.#render();
  }

  get hasStarted() {
    return this.#times.time_start > 0;
  }

  /**
   * @param {() => Suite[]} choose Which suites a run covers.
   * @param {(changed: Case[]) => void} onChange
   */
  enable(choose, onChange) {
    this.#choose = choose;
    this.#onChange = onChange;
    this.#start.disabled = !this.target.isAvailable;
  }

  #render() {
    const cases = this.#suites.flatMap((suite) => suite.cases);
    const { passed, failed, skipped, waiting } = tally(cases, this.target.id);
    const segments = Object.entries({ pass: passed, fail: failed, notrun: skipped, waiting });
    fill(
      this.#meter,
      segments
        .filter(([, count]) => count)
        .map(([state, count]) => {
          const segment = html("span", { class: state });
          segment.style.flexGrow = String(count);
          return segment;
        }),
    );
    /** @type {(count: number, word: string, kind?: string) => HTMLElement} */
    const figure = (count, word, kind) =>
      html("span", { class: kind }, html("strong", {}, count.toLocaleString("en")), ` ${word} `);
    const broken = this.#suites.filter(({ error }) => error).length;
    const figures = [
      figure(passed, "passed"),
      figure(failed, "failed", failed ? "wrong" : undefined),
      skipped > 0 && figure(skipped, "unsupported"),
      broken > 0 && figure(broken, broken > 1 ? "broken suites" : "broken suite", "wrong"),
      waiting > 0 && figure(waiting, this.#running ? "to go" : "not run"),
    ];
    fill(this.#counts, this.hasStarted ? figures : html("span", {}, "Not run"));
    this.#start.textContent = this.#running ? "Stop" : "Run";
    this.#start.ariaLabel = `${this.#start.textContent} ${this.target.title}`;
    this.#download.disabled = waiting === cases.length;
    this.element.ariaBusy = String(Boolean(this.#running));
  }

  /** @param {Case[]} changed */
  #publish(changed) {
    this.#times.time_end = Date.now();
    this.#render();
    this.#onChange(changed);
  }

  async #toggle() {
    if (this.#running) return this.#running.abort();
    const { signal } = (this.#running = new AbortController());
    const { id, run } = this.target;
    const earlier = this.#suites.flatMap((suite) => suite.cases);
    for (const { verdicts } of earlier) verdicts.delete(id);
    this.#suites = this.#choose();
    this.#times.time_start = Date.now();
    fill(this.#problem);
    this.#publish(earlier);
    try {
      for (const suite of this.#suites.filter(({ error }) => !error)) {
        const byName = new Map(suite.cases.map((item) => [item.test.name, item]));
        for (const verdict of await run(suite, signal))
          byName.get(verdict.name)?.verdicts.set(id, verdict);
        this.#publish(suite.cases);
      }
    } catch (error) {
      if (!signal.aborted) fill(this.#problem, problemNotice(error));
    }
    this.#running = null;
    this.#render();
  }

  /** As wptreport JSON. */
  #downloadReport() {
    const { id } = this.target;
    const results = this.#suites.map(({ name, cases, error }) => ({
      test: `/webnn/${name}.https.any.html`,
      status: error ? "ERROR" : "OK",
      message: error ?? null,
      subtests: cases.map(
        ({ test, verdicts }) =>
          verdicts.get(id) ?? { name: test.name, status: "NOTRUN", message: null },
      ),
    }));
    const about = { product: "webnn-server", target: id, user_agent: navigator.userAgent };
    downloadJson(`wptreport-${id}.json`, { run_info: about, ...this.#times, results });
  }
}
