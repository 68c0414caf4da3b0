// The playground. It uses only routes that keep nothing, so the store is never touched.

import { ApiError, outlastingOutage, post } from "../api.js";
import { waitingWords } from "../connection.js";
import { drawGraph } from "../diagram.js";
import { byId, copyText, fill, html, refill } from "../dom.js";
import { counted, formatBytes, formatTime } from "../format.js";
import { measure, showKernels, totalTime } from "../kernels.js";
import { emptyNote, problemNotice } from "../notices.js";
import { curlCommand, tokenAdvice } from "../snippets.js";
import { Editor } from "./editor.js";
import { locateFault } from "./locate.js";
import { outputTable } from "./outputs.js";
import { Sources } from "./sources.js";

/** @typedef {import('../diagram.js').Inspection} Inspection */

const editor = new Editor(byId("graph-text"), byId("graph-backdrop"), byId("graph-lines"));
const sources = new Sources((text) => {
  editor.text = text;
  run();
});
/** @type {AbortController | null} */
let running = null;
/** @type {string | undefined} The text that the results are of. */
let ranText;
/** What the run that is under way is doing. */
let activity = "";
/** How the last run ended, if it gave no outputs. */
let mishap = "";

function showState() {
  const isStale = ranText !== undefined && ranText !== editor.text;
  const idle = isStale ? "Edited since the last run" : ranText === undefined ? "Not run" : "Done";
  byId("run-state").textContent = running ? activity : mishap || idle;
  byId("cancel-run").hidden = !running;
  byId("results").ariaBusy = String(Boolean(running));
  byId("results").classList.toggle("stale", isStale && !running);
  byId("results").classList.toggle("pending", isStale);
}

/** @param {string} words */
function showActivity(words) {
  activity = words;
  showState();
}

/** Clears the messages about the editor's previous text. */
function clearRemarks() {
  mishap = "";
  fill(byId("graph-error"));
  fill(byId("curl"));
}

/**
 * @param {unknown} error
 * @param {string} state
 */
function showFault(error, state) {
  mishap = state;
  const fault = error instanceof ApiError && locateFault(editor.text, error);
  const notice = problemNotice(error);
  fill(byId("graph-error"), notice);
  if (!fault) return;
  const click = () => editor.moveTo(fault.span.start);
  notice.prepend(html("button", { class: "link", click }, fault.place));
  editor.mark(fault.span);
}

/** @param {Inspection} inspection */
function kernelSummary({ operators, plan }) {
  if (!plan) return [];
  const parts = [
    `${counted(operators.length, "operator")} in ${counted(plan.kernels.length, "kernel")}`,
    plan.runs &&
      `${formatTime(totalTime(plan.kernels))}, from medians of ${counted(plan.runs, "run")}`,
    `${formatBytes(plan.memory.intermediateBytes)} between kernels`,
  ];
  return parts.filter(Boolean).join(" · ");
}

function nothing() {
  return emptyNote("The last run gave an error.");
}

/** @param {Record<string, import('./outputs.js').Tensor> | undefined} outputs */
function showOutputs(outputs) {
  const tables = outputs && Object.entries(outputs).map((entry) => outputTable(...entry));
  fill(byId("outputs"), tables ?? nothing());
}

/** @param {Inspection | undefined} inspection */
function showPlan(inspection) {
  const kernels = inspection?.plan?.kernels;
  if (kernels) showKernels(byId("kernels"), kernels);
  else fill(byId("kernels"), nothing());
  fill(byId("kernel-summary"), inspection && kernelSummary(inspection));
  refill(byId("drawing"), inspection ? drawGraph(inspection) : nothing());
  byId("no-kernel").hidden = !inspection?.withoutKernel?.length;
}

/** @param {unknown} error Anything but the server's refusal is thrown on. */
function ignoreRefusal(error) {
  if (!(error instanceof ApiError)) throw error;
  return undefined;
}

/**
 * Runs the graph and shows the results. Kernel times need data and an adapter with timestamps, so
 * the graph is drawn without waiting for them.
 * @param {string} text
 * @param {AbortSignal} signal
 */
async function runAndShow(text, signal) {
  showActivity("Running…");
  const reply = await post("v1/compute", text, signal).catch((error) => {
    ignoreRefusal(error);
    if (text === editor.text) showFault(error, "Refused");
  });
  const inspection = await post("v1/inspect", text, signal).catch(ignoreRefusal);
  ranText = text;
  showOutputs(reply?.outputs);
  showPlan(inspection);
  showState();
  if (!reply || !inspection) return;
  let { withoutKernel } = inspection;
  const plan = await measure(async (plans) => {
    const profiled = await post(`v1/inspect?profile=true&plans=${plans}`, text, signal);
    if (plans) ({ withoutKernel } = profiled);
    return profiled.profile;
  }).catch(ignoreRefusal);
  if (plan) showPlan({ ...inspection, plan, withoutKernel });
}

async function run() {
  running?.abort();
  const { signal } = (running = new AbortController());
  clearRemarks();
  editor.mark(null);
  const { text } = editor;
  try {
    const wait = () => showActivity(waitingWords());
    await outlastingOutage(() => runAndShow(text, signal), signal, wait);
  } catch (error) {
    if (signal.aborted) return;
    showFault(error, "Interrupted");
  }
  running = null;
  showState();
}

function cancel() {
  running?.abort();
  running = null;
  mishap = "Cancelled";
  showState();
  byId("run-graph").focus();
}

function copyAsCurl() {
  const command = html(
    "pre",
    { class: "code", tabindex: 0 },
    curlCommand("v1/compute", editor.text),
  );
  fill(byId("curl"), command, tokenAdvice("curl"));
  copyText(command);
}

/**
 * @param {string} title
 * @param {object} graph
 */
export function openInPlayground(title, graph) {
  location.hash = "playground";
  sources.open(title, graph);
}

export function showPlayground() {
  if (!sources.hasChosen) sources.restore();
}

byId("graph-text").addEventListener("input", () => {
  sources.keep(editor.text);
  clearRemarks();
  showState();
});
byId("run-graph").addEventListener("click", run);
byId("cancel-run").addEventListener("click", cancel);
byId("copy-curl").addEventListener("click", copyAsCurl);
byId("playground-page").addEventListener("keydown", (/** @type {KeyboardEvent} */ event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) run();
});
