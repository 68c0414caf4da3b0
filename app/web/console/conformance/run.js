// One run of some suites on one target, and its report.

import { unlessAborted } from "../api.js";
import { Outage, whenConnected } from "../connection.js";
import { casesOf } from "./suites.js";

/**
 * @typedef {import('./suites.js').Suite} Suite
 * @typedef {import('./suites.js').Case} Case
 * @typedef {import('./suites.js').Verdict} Verdict
 */

export class Run {
  /** Whether this run has any results yet. Until it has, the target's earlier ones are shown. */
  hasResults = false;
  /** @type {Map<string, {version: string, mishap?: string | null}>} By suite, its last attempt. */
  #attempts = new Map();
  /** @type {WeakSet<Case>} */
  #judged = new WeakSet();
  #times = { time_start: Date.now(), time_end: Date.now() };
  #library;
  #target;
  #onChange;

  /**
   * @param {import('./library.js').Library} library
   * @param {import('./targets.js').Target} target
   * @param {import('./library.js').Scope} scope
   * @param {(changed?: Case[]) => void} onChange Without cases, any may have changed.
   */
  constructor(library, target, scope, onChange) {
    this.#library = library;
    this.#target = target;
    this.scope = scope;
    this.#onChange = onChange;
  }

  /** The run's suites as their files are now, so a case edited since counts as not run. */
  get suites() {
    return this.#library.select(this.scope);
  }

  /** Why each suite that was tried, and has not changed since, has cases without a verdict. */
  get mishaps() {
    return new Map(
      this.suites.flatMap(({ name, version }) => {
        const attempt = this.#attempts.get(name);
        return attempt?.version === version && attempt.mishap ? [[name, attempt.mishap]] : [];
      }),
    );
  }

  /** @param {AbortSignal} signal */
  async perform(signal) {
    await this.#catchUp(signal);
    if (!this.suites.some(({ name, cases }) => cases.length || name.includes(this.scope.text))) {
      throw new Error("No test matches, so nothing was run.");
    }
    // The second round is for files that changed in the first. Cases that change in it stay not run.
    for (let round = 0; round < 2; round++) {
      const due = this.suites.filter((x) => this.#attempts.get(x.name)?.version !== x.version);
      for (const { name } of due) await this.#runSuite(name, signal);
      if (due.length) await this.#catchUp(signal);
    }
  }

  /**
   * Waits until the server can be reached, and then reloads the suites that have changed.
   * @param {AbortSignal} signal
   */
  async #catchUp(signal) {
    for (;;) {
      this.#onChange([]);
      await whenConnected(signal);
      try {
        await unlessAborted(this.#library.refresh(), signal);
        return this.#onChange([]);
      } catch (error) {
        if (!(error instanceof Outage)) throw error;
      }
    }
  }

  /**
   * Runs a suite. What an attempt leaves undone is tried again, until a repeat gets no further.
   * @param {string} name
   * @param {AbortSignal} signal
   */
  async #runSuite(name, signal) {
    for (let isRepeat = false; ; isRepeat = true) {
      const [suite] = this.#library.select({ ...this.scope, suite: name });
      if (!suite) return;
      const cases = suite.cases.filter((item) => !this.#judged.has(item));
      const { verdicts, mishap } = await this.#attempt({ ...suite, cases }, signal);
      if (verdicts.length) this.#record(cases, verdicts);
      if (!mishap || (isRepeat && !verdicts.length)) {
        this.#attempts.set(name, { version: suite.version, mishap });
        if (!verdicts.length) this.#record([], []);
        return;
      }
      // The worker may have restarted, or the file changed.
      await this.#catchUp(signal);
    }
  }

  /**
   * Sends a suite's cases to the target once. `mishap` says why some got no verdict.
   * @param {Suite} suite
   * @param {AbortSignal} signal
   * @returns {Promise<{verdicts: Verdict[], mishap?: string | null}>}
   */
  async #attempt(suite, signal) {
    if (!suite.cases.length) return { verdicts: [] };
    try {
      const answers = await unlessAborted(this.#target.run(suite, signal), signal);
      return {
        verdicts: answers.filter(({ interrupted }) => !interrupted),
        mishap: answers.find(({ interrupted }) => interrupted)?.message,
      };
    } catch (error) {
      signal.throwIfAborted();
      return { verdicts: [], mishap: /** @type {Error} */ (error).message };
    }
  }

  /**
   * @param {Case[]} cases
   * @param {Verdict[]} verdicts
   */
  #record(cases, verdicts) {
    const [{ id }, isFirst] = [this.#target, !this.hasResults];
    if (isFirst) for (const item of casesOf(this.#library.suites)) item.verdicts.delete(id);
    const byName = new Map(verdicts.map((verdict) => [verdict.name, verdict]));
    for (const item of cases) {
      const verdict = byName.get(item.test.name);
      if (!verdict) continue;
      item.verdicts.set(id, verdict);
      this.#judged.add(item);
    }
    this.hasResults = true;
    this.#times.time_end = Date.now();
    this.#onChange(isFirst ? undefined : cases);
  }

  /** Returns the results as wptreport JSON. */
  report() {
    const [{ id }, mishaps] = [this.#target, this.mishaps];
    const results = this.suites.map(({ name, cases, error = mishaps.get(name) }) => {
      const isSkipped = !cases.some(({ verdicts }) => verdicts.has(id));
      return {
        test: `/webnn/${name}.https.any.html`,
        status: error ? "ERROR" : isSkipped ? "SKIP" : "OK",
        message: error ?? (isSkipped ? "the suite was not run" : null),
        subtests: cases.map(
          ({ test, verdicts }) =>
            verdicts.get(id) ?? { name: test.name, status: "NOTRUN", message: null },
        ),
      };
    });
    const about = { product: "webnn-server", target: id, user_agent: navigator.userAgent };
    const chosen = { filter: this.scope.text || undefined, suite: this.scope.suite || undefined };
    return { run_info: { ...about, ...chosen }, ...this.#times, results };
  }
}
