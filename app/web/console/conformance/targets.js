// The three places where a suite can run. The server judges the results of all of them.

import { get, post, serverUrl, unlessAborted } from "../api.js";
import { reportOutage } from "../connection.js";
import { runTest } from "../harness/drive.js";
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
 * @property {(suite: Suite, filter: string, signal: AbortSignal) => Promise<Verdict[]>} run
 *   The suite has only the cases that the filter chooses.
 */

/** @type {any} */
const browser = globalThis;
/** @type {import('../harness/drive.js').Signatures | undefined} */
let signatures;
// A browser remembers a failed import by its address.
let failedImports = 0;

/** @param {number | bigint} value */
function spelled(value) {
  return Number.isFinite(value) ? value : String(value);
}

/**
 * Returns an output as JSON. A tensor that repeats one value, as the largest tests' do, is sent as
 * that value.
 * @param {import('../harness/drive.js').Output} output
 */
function outputJson({ descriptor, values }) {
  if (!values) return { descriptor };
  const isFilled = values.length > 0 && Array.prototype.every.call(values, (v) => v === values[0]);
  return { descriptor, data: isFilled ? spelled(values[0]) : Array.from(values, spelled) };
}

/** @param {import('../harness/drive.js').Result} result */
function resultJson(result) {
  if ("error" in result)
    return { error: { name: result.error.name, message: result.error.message } };
  const outputs = [...result.outputs].map(([name, output]) => [name, outputJson(output)]);
  return { outputs: Object.fromEntries(outputs) };
}

/**
 * Returns the path of an action on a suite. It has the suite's version, so that the server refuses
 * it if the file has changed.
 * @param {Suite} suite
 * @param {string} action
 */
function actionPath({ name, version }, action, filter = "") {
  return suitePath(
    name,
    `/${action}?${new URLSearchParams({ version, ...(filter && { filter }) })}`,
  );
}

/**
 * @param {{ml: any, MLGraphBuilder: any}} implementation
 * @param {Suite} suite
 * @param {AbortSignal} signal
 * @returns {Promise<Map<string, import('../harness/drive.js').Outcome>>} By the test's name.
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
      // What a lost context throws says nothing about the case.
      if (loss !== undefined) throw new Error(`the context was lost in “${test.name}”: ${loss}.`);
      outcomes.set(test.name, outcome);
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
  const [results, errors, unsupported] = [new Map(), new Map(), new Map()];
  for (const [name, outcome] of await outcomesOf(implementation, suite, signal)) {
    if ("unsupported" in outcome) unsupported.set(name, outcome.unsupported);
    else if ("runs" in outcome) results.set(name, outcome.runs.map(resultJson));
    else if ("error" in outcome) errors.set(name, resultJson(outcome).error);
    else results.set(name, resultJson(outcome).outputs);
  }
  const body = { results: Object.fromEntries(results), errors: Object.fromEntries(errors) };
  /** @type {{subtests: Verdict[]}} */
  const { subtests } = await post(actionPath(suite, "check"), JSON.stringify(body), signal);
  return subtests.map((verdict) => ({
    ...verdict,
    message: unsupported.get(verdict.name) ?? verdict.message,
  }));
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
    run: async (suite, filter, signal) =>
      (await post(actionPath(suite, "run", filter), "", signal)).subtests,
  },
  {
    id: "polyfill",
    title: "Polyfill",
    about: "From this page, through webnn.js.",
    isAvailable: true,
    run: async (suite, _, signal) => runInBrowser(await polyfill(), suite, signal),
  },
  {
    id: "native",
    title: "Native",
    about: hasNative ? "On this browser’s own WebNN." : "This browser has no WebNN of its own.",
    isAvailable: hasNative,
    run: (suite, _, signal) =>
      runInBrowser(
        { ml: browser.navigator.ml, MLGraphBuilder: browser.MLGraphBuilder },
        suite,
        signal,
      ),
  },
];
