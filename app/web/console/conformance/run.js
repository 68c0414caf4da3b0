// One run of some suites on one target, and its report.

import { unlessAborted } from "../api.js";
import { Outage, whenConnected } from "../connection.js";

/**
 * @typedef {import('./suites.js').Suite} Suite
 * @typedef {import('./suites.js').Case} Case
 */

export class Run {
  /** Whether this run has any results yet. Until it has, the target's earlier ones are shown. */
  hasResults = false;
  /** @type {Map<string, string>} Why a suite that was tried has no verdicts. */
  mishaps = new Map();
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

  /** @param {AbortSignal} signal */
  async perform(signal) {
    await this.#catchUp(signal);
    if (!this.suites.length) throw new Error("No test matches, so nothing was run.");
    for (const { name } of this.suites) {
      try {
        await this.#runSuite(name, signal);
      } catch {
        // The worker may have restarted, or the file changed.
        await this.#catchUp(signal);
        await this.#runSuite(name, signal).catch((error) => {
          signal.throwIfAborted();
          this.mishaps.set(name, error.message);
          this.#record([], []);
        });
      }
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
   * @param {string} name
   * @param {AbortSignal} signal
   */
  async #runSuite(name, signal) {
    const [suite] = this.#library.select({ ...this.scope, suite: name });
    if (!suite) return;
    const ran = suite.error ? [] : this.#target.run(suite, this.scope.text, signal);
    this.#record(suite.cases, await unlessAborted(Promise.resolve(ran), signal));
  }

  /**
   * @param {Case[]} cases
   * @param {import('./suites.js').Verdict[]} verdicts
   */
  #record(cases, verdicts) {
    const [{ id }, isFirst] = [this.#target, !this.hasResults];
    if (isFirst) {
      for (const item of this.#library.suites.flatMap((suite) => suite.cases))
        item.verdicts.delete(id);
    }
    const byName = new Map(cases.map((item) => [item.test.name, item]));
    for (const verdict of verdicts) byName.get(verdict.name)?.verdicts.set(id, verdict);
    this.hasResults = true;
    this.#times.time_end = Date.now();
    this.#onChange(isFirst ? undefined : cases);
  }

  /** Returns the results as wptreport JSON. */
  report() {
    const { id } = this.#target;
    const results = this.suites.map(({ name, cases, error = this.mishaps.get(name) }) => {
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
