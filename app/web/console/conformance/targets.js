// The three places where a suite can run. The server judges the results of all of them.

import { get, post, serverUrl, token } from "../api.js";
import { runTest } from "../harness/drive.js";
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
 */

/** @type {any} */
const browser = globalThis;
/** @type {import('../harness/drive.js').Signatures | undefined} */
let signatures;

/** @param {number | bigint} value */
function spelled(value) {
  return Number.isFinite(value) ? value : String(value);
}

/**
 * A tensor that holds one value throughout is sent as that value; the largest tests' do.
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
 * @param {{ml: any, MLGraphBuilder: any}} implementation
 * @param {Suite} suite
 * @param {AbortSignal} signal
 */
async function runInBrowser({ ml, MLGraphBuilder }, suite, signal) {
  const table = (signatures ??= await get("console/signatures.json"));
  const [results, errors, unsupported] = [new Map(), new Map(), new Map()];
  // A context a suite, so that losing one does not fail all that follows.
  const context = await ml.createContext();
  try {
    for (const { test } of suite.cases) {
      signal.throwIfAborted();
      const outcome = await runTest(context, MLGraphBuilder, table, test);
      if ("unsupported" in outcome) unsupported.set(test.name, outcome.unsupported);
      else if ("runs" in outcome) results.set(test.name, outcome.runs.map(resultJson));
      else if ("error" in outcome) errors.set(test.name, resultJson(outcome).error);
      else results.set(test.name, resultJson(outcome).outputs);
    }
  } finally {
    context.destroy();
  }
  const body = { results: Object.fromEntries(results), errors: Object.fromEntries(errors) };
  /** @type {{subtests: Verdict[]}} */
  const { subtests } = await post(suitePath(suite.name, "/check"), JSON.stringify(body), signal);
  return subtests.map((verdict) => ({
    ...verdict,
    message: unsupported.get(verdict.name) ?? verdict.message,
  }));
}

async function polyfill() {
  const { createML, MLGraphBuilder } = await import(serverUrl("webnn.mjs?install=never"));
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
    run: async (suite, signal) => (await post(suitePath(suite.name, "/run"), "", signal)).subtests,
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
