// The three places where a suite can run. The server judges the results of all of them.

import { get, post, serverUrl, unlessAborted } from "../api.js";
import { reportOutage } from "../connection.js";
import { runTest } from "../harness/drive.js";
import { resultJson } from "../harness/results.js";
import { token } from "../token.js";
import { suitePath } from "./suites.js";

/**
 * @typedef {import('./suites.js').Suite} Suite
 * @typedef {import('./suites.js').Verdict} Verdict
 * @typedef {object} Target
 * @property {string} id
 * @property {string} title
 * @property {string} about
 * @property {boolean} isAvailable
 * @property {(suite: Suite, signal: AbortSignal) => Promise<Verdict[]>} run
 *   The suite has only the cases that are to be run.
 */

const BUSY = 503;

/** @type {any} */
const browser = globalThis;
/** @type {import('../harness/drive.js').Signatures | undefined} */
let signatures;
// A browser remembers a failed import by its address.
let failedImports = 0;

/**
 * Returns the path of an action on a suite. It has the suite's version, so that the server refuses
 * it if the file has changed.
 * @param {Suite} suite
 * @param {string} action
 */
function actionPath({ name, version }, action) {
  return suitePath(name, `/${action}?${new URLSearchParams({ version })}`);
}

/**
 * Returns the message of a server that had no room for a case just now, if there is one.
 * @param {import('../harness/drive.js').Outcome} outcome
 */
function busyMessage(outcome) {
  /** @type {any[]} */
  const results = "runs" in outcome ? outcome.runs : [outcome];
  return results.find(({ error }) => error?.status === BUSY)?.error.message;
}

/**
 * Runs a suite's cases on one context, until that is lost.
 * @param {{ml: any, MLGraphBuilder: any}} implementation
 * @param {Suite} suite
 * @param {AbortSignal} signal
 * @returns {Promise<Map<string, import('../harness/drive.js').Outcome | {interrupted: string}>>}
 *   By the test's name.
 */
async function outcomesOf({ ml, MLGraphBuilder }, suite, signal) {
  const table = (signatures ??= await get("console/signatures.json"));
  const [outcomes, context] = [new Map(), await ml.createContext()];
  /** @type {string | undefined} */
  let loss;
  context.lost?.then((/** @type {{message: string}} */ info) => (loss = info.message));
  try {
    for (const { test } of suite.cases) {
      signal.throwIfAborted();
      const outcome = await unlessAborted(runTest(context, MLGraphBuilder, table, test), signal);
      // What a lost context or a busy server throws says nothing about the case.
      const isLost = loss !== undefined;
      const cause = isLost
        ? `the context was lost in “${test.name}”: ${loss}`
        : busyMessage(outcome);
      outcomes.set(test.name, cause ? { interrupted: cause } : outcome);
      if (isLost) break;
    }
  } finally {
    context.destroy();
  }
  return outcomes;
}

/**
 * @param {{ml: any, MLGraphBuilder: any}} implementation
 * @param {Suite} suite
 * @param {AbortSignal} signal
 */
async function runInBrowser(implementation, suite, signal) {
  const outcomes = await outcomesOf(implementation, suite, signal);
  const [results, errors, remarks] = [new Map(), new Map(), new Map()];
  for (const [name, outcome] of outcomes) {
    if ("interrupted" in outcome)
      remarks.set(name, { message: outcome.interrupted, interrupted: true });
    else if ("unsupported" in outcome) remarks.set(name, { message: outcome.unsupported });
    else if ("runs" in outcome) results.set(name, outcome.runs.map(resultJson));
    else if ("error" in outcome) errors.set(name, resultJson(outcome).error);
    else results.set(name, resultJson(outcome).outputs);
  }
  const body = { results: Object.fromEntries(results), errors: Object.fromEntries(errors) };
  /** @type {{subtests: Verdict[]}} */
  const { subtests } = await post(actionPath(suite, "check"), JSON.stringify(body), signal);
  return subtests
    .filter(({ name }) => outcomes.has(name))
    .map((verdict) => ({ ...verdict, ...remarks.get(verdict.name) }));
}

/**
 * @param {Suite} suite
 * @param {AbortSignal} signal
 */
async function runOnServer(suite, signal) {
  const body = JSON.stringify({ tests: suite.cases.map(({ test }) => test.name) });
  return (await post(actionPath(suite, "run"), body, signal)).subtests;
}

async function polyfill() {
  const address = serverUrl(`webnn.mjs?install=never#${failedImports}`);
  const { createML, MLGraphBuilder } = await import(address).catch(() => {
    failedImports++;
    throw reportOutage();
  });
  return { ml: createML({ url: serverUrl("."), token: token() ?? undefined }), MLGraphBuilder };
}

const hasNative = Boolean(browser.navigator.ml && browser.MLGraphBuilder);

/** @type {Target[]} */
export const TARGETS = [
  {
    id: "server",
    title: "Server",
    about: "In the server’s own process.",
    isAvailable: true,
    run: runOnServer,
  },
  {
    id: "polyfill",
    title: "Polyfill",
    about: "From this page, through webnn.js.",
    isAvailable: true,
    run: async (suite, signal) => runInBrowser(await polyfill(), suite, signal),
  },
  {
    id: "native",
    title: "Native",
    about: hasNative ? "On this browser’s own WebNN." : "This browser has no WebNN of its own.",
    isAvailable: hasNative,
    run: (suite, signal) =>
      runInBrowser(
        { ml: browser.navigator.ml, MLGraphBuilder: browser.MLGraphBuilder },
        suite,
        signal,
      ),
  },
];
