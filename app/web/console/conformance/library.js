// The server's suites as the page knows them, kept in step with their files.

import { ApiError, get } from "../api.js";
import { place, suitePath } from "./suites.js";

/**
 * @typedef {import('./suites.js').Suite} Suite
 * @typedef {{text: string, suite: string}} Scope A filter, and the one suite chosen, if any.
 */

// A browser has six connections to a server, and the probe of the connection needs one.
const AT_ONCE = 4;

/**
 * Fetches a suite. Cases that have not changed since `before` keep their verdicts.
 * @param {{name: string, version: string}} entry
 * @param {Suite} [before]
 * @returns {Promise<Suite>}
 */
async function loadSuite({ name, version }, before) {
  try {
    /** @type {{tests: import('./suites.js').Test[]}} */
    const { tests } = await get(suitePath(name));
    const known = new Map(before?.cases.map((item) => [JSON.stringify(item.test), item]));
    const cases = tests.map(
      (test) => (before && known.get(JSON.stringify(test))) ?? place(name, test),
    );
    return { name, version, cases };
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    const isFilesFault = error.status < 500;
    return { name, version: isFilesFault ? version : "", cases: [], error: error.message };
  }
}

/** @param {Scope} scope */
export function describeScope({ text, suite }) {
  const parts = [suite && `Suite ${suite}`, text && `${suite ? "filter" : "Filter"} “${text}”`];
  return parts.filter(Boolean).join(", ") || "All tests";
}

/**
 * The server's suites. Fires "progress" while loading, and "change" after loading something new.
 */
export class Library extends EventTarget {
  /** @type {Suite[]} */
  suites = [];
  progress = "";
  /** @type {Map<string, Suite>} Also from a load that was cut short. */
  #loaded = new Map();
  /** @type {Promise<unknown>} */
  #latest = Promise.resolve();

  /** Loads the suites whose files have changed, after any refresh that is under way. */
  refresh() {
    return (this.#latest = this.#latest.catch(() => {}).then(() => this.#load()));
  }

  async #load() {
    /** @type {{suites: {name: string, version: string}[]}} */
    const { suites: listed } = await get("v1/wpt?versions=true");
    const due = listed.filter(({ name, version }) => this.#loaded.get(name)?.version !== version);
    const loadInTurn = async () => {
      for (let entry; (entry = due.shift());) {
        this.#loaded.set(entry.name, await loadSuite(entry, this.#loaded.get(entry.name)));
        this.progress = `${listed.length - due.length} of ${listed.length}`;
        this.dispatchEvent(new Event("progress"));
      }
    };
    const outcomes = await Promise.allSettled(Array.from({ length: AT_ONCE }, loadInTurn));
    for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
    const [before, now] = [this.suites, listed.flatMap(({ name }) => this.#loaded.get(name) ?? [])];
    if (now.length === before.length && now.every((suite, at) => suite === before[at])) return;
    this.suites = now;
    this.dispatchEvent(new Event("change"));
  }

  /**
   * The suites with only those cases that `webnn-server wpt --suite --filter` would run. No
   * filter rules a broken file out, since nobody can tell which tests it has.
   * @param {Scope} scope
   * @returns {Suite[]}
   */
  select({ text, suite: only }) {
    return this.suites.flatMap((suite) => {
      const cases = suite.cases.filter(
        ({ test }) => suite.name.includes(text) || test.name.includes(text),
      );
      const isWanted = suite.error || cases.length > 0;
      return isWanted && (!only || suite.name === only) ? [{ ...suite, cases }] : [];
    });
  }
}
