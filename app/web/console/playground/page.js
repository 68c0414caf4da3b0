// The playground. It uses only routes that keep nothing, so the store is never touched.

import { ApiError, post, serverUrl, token } from "../api.js";
import { drawGraph } from "../diagram.js";
import { byId, copyText, fill, html, problemNotice } from "../dom.js";
import { readableJson } from "../format.js";
import { Editor } from "./editor.js";
import { EXAMPLES } from "./examples.js";
import { locateFault } from "./locate.js";
import { kernelChart, kernelSummary, outputTable } from "./results.js";

const editor = new Editor(byId("graph-text"), byId("graph-backdrop"), byId("graph-lines"));
/** @type {HTMLSelectElement} */
const examples = byId("examples");
/** @type {AbortController | undefined} */
let latestRun;

/**
 * @param {string} text What was sent.
 * @param {unknown} error
 */
function showFault(text, error) {
  const fault = error instanceof ApiError && text === editor.text && locateFault(text, error);
  const notice = problemNotice(error);
  fill(byId("graph-error"), notice);
  if (!fault) return;
  const click = () => editor.moveTo(fault.span.start);
  notice.prepend(html("button", { class: "link", click }, fault.place));
  editor.mark(fault.span);
}

async function run() {
  latestRun?.abort();
  const { signal } = (latestRun = new AbortController());
  const [text, results] = [editor.text, byId("results")];
  results.ariaBusy = "true";
  byId("curl").hidden = true;
  fill(byId("graph-error"));
  editor.mark(null);
  let inspection, outputs;
  try {
    // Times need data and an adapter with timestamps. The graph can be drawn without either.
    inspection = await post("v1/inspect?profile=true", text, signal).catch(() =>
      post("v1/inspect", text, signal),
    );
    ({ outputs } = await post("v1/compute", text, signal));
  } catch (error) {
    if (signal.aborted) return;
    showFault(text, error);
  }
  const nothing = () => html("p", { class: "empty" }, "Nothing to show until the error is fixed.");
  const tables = outputs && Object.entries(outputs).map((entry) => outputTable(...entry));
  fill(byId("outputs"), tables ?? nothing());
  fill(byId("kernels"), inspection ? kernelChart(inspection) : nothing());
  fill(byId("kernel-summary"), inspection && kernelSummary(inspection));
  fill(byId("drawing"), inspection ? drawGraph(inspection) : nothing());
  results.ariaBusy = "false";
}

function copyAsCurl() {
  /** @param {string} word */
  const quoted = (word) => `'${word.replaceAll("'", "'\\''")}'`;
  const lines = [
    `curl ${quoted(serverUrl("v1/compute"))}`,
    token() && '-H "Authorization: Bearer $WEBNN_TOKEN"',
    "-H 'Content-Type: application/json'",
    `--data-raw ${quoted(editor.text.replace(/\n\s*/g, " "))}`,
  ];
  const command = byId("curl");
  command.textContent = lines.filter(Boolean).join(" \\\n  ");
  command.hidden = false;
  copyText(command);
}

/** @param {object} graph */
function load(graph) {
  editor.text = readableJson(graph);
  run();
}

/** @param {object} graph */
export function openInPlayground(graph) {
  examples.value = "";
  location.hash = "playground";
  load(graph);
}

export function showPlayground() {
  if (!latestRun) load(EXAMPLES[examples.value]);
}

examples.append(...Object.keys(EXAMPLES).map((name) => html("option", {}, name)));
examples.selectedIndex = 1;
examples.addEventListener("change", () => load(EXAMPLES[examples.value]));
byId("graph-text").addEventListener("input", () => (examples.value = ""));
byId("run-graph").addEventListener("click", run);
byId("copy-curl").addEventListener("click", copyAsCurl);
byId("playground-page").addEventListener("keydown", (/** @type {KeyboardEvent} */ event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) run();
});
