// One case in a cell's panel, with its verdicts, differing values and graph.

import { post } from "../api.js";
import { drawGraph } from "../diagram.js";
import { disclosure, fill, html, table } from "../dom.js";
import { compactJson, formatValue, readableJson } from "../format.js";
import { isComputed } from "../harness/drive.js";
import { openInPlayground } from "../playground/page.js";
import { TARGETS } from "./targets.js";

/** @typedef {import('./suites.js').Case} Case */

/** @type {Record<string, string>} */
const WORDS = { PASS: "passed", FAIL: "failed", NOTRUN: "not run" };

/** @param {Case} item */
function verdictsOf({ verdicts }) {
  return TARGETS.flatMap(({ id, title }) => {
    const verdict = verdicts.get(id);
    return verdict ? [{ title, ...verdict }] : [];
  });
}

/**
 * Returns a test's graph. If the test has runs, it takes the sizes of the first that computes.
 * @param {import('./suites.js').Test} test
 */
function runnableGraph({ graph, runs }) {
  const run = runs?.find(isComputed) ?? runs?.[0];
  if (!run) return graph;
  const { inputs, expectedOutputs } = run;
  return { ...graph, inputs: { ...graph.inputs, ...inputs }, expectedOutputs };
}

/**
 * @param {import('./suites.js').Test} test
 * @param {import('./suites.js').Difference[]} differences
 */
function differenceTable(test, differences) {
  const graph = runnableGraph(test);
  const rows = differences.map(({ output, index, got, expected, distance }) => {
    const dataType = graph.expectedOutputs?.[output]?.descriptor.dataType ?? "";
    return [
      output,
      `[${index.join(", ")}]`,
      html("span", { class: "wrong" }, formatValue(dataType, got)),
      formatValue(dataType, expected),
      String(Number(Number(distance).toPrecision(10))),
    ];
  });
  return table(["Output", "Index", "Got", "Expected", "Distance"], rows);
}

/** @param {import('../harness/drive.js').Tolerance} tolerance */
function formatTolerance({ value, relative, metricType }) {
  return `${value}${relative ? ` + ${relative} × |expected|` : ""} ${metricType}`;
}

/** @param {import('./suites.js').Test} test */
function expectation({ graph, runs, throws, tolerance, notRun, mistake }) {
  if (mistake) return `The test itself is wrong: ${mistake}.`;
  if (notRun) return `It is not run: ${notRun}.`;
  if (throws) return `It must be refused with a ${throws}.`;
  if (!tolerance) return "Only the outputs’ types and shapes are checked.";
  const outputs = (runs ?? [graph]).flatMap((each) => Object.entries(each.expectedOutputs ?? {}));
  const named = outputs.map(
    ([name, output]) => `${formatTolerance(output.tolerance ?? tolerance)} for ${name}`,
  );
  const hasOwn = outputs.some(([, output]) => output.tolerance);
  return `Tolerance: ${hasOwn ? [...new Set(named)].join(", ") : formatTolerance(tolerance)}.`;
}

/** @param {Case} item */
function verdictLines(item) {
  const { test } = item;
  return verdictsOf(item).flatMap(({ title, status, message, toleranceUsed, differences }) => [
    html(
      "p",
      { class: "verdict" },
      html("strong", {}, `${title} ${WORDS[status]}`),
      message && `: ${message}`,
      status === "PASS" &&
        test.tolerance &&
        `, using ${Math.round(100 * (toleranceUsed ?? 0))}% of the tolerance`,
    ),
    differences && differenceTable(test, differences),
  ]);
}

/**
 * @param {Case} item
 * @param {HTMLElement} verdicts
 */
function caseContent({ suite, test }, verdicts) {
  const drawing = html("div");
  // A graph that the server refuses has no drawing; its JSON is below.
  post("v1/inspect", compactJson(runnableGraph(test))).then(
    (inspection) => fill(drawing, drawGraph(inspection)),
    () => drawing.remove(),
  );
  const click = () => openInPlayground(`Test ${test.name}`, runnableGraph(test));
  return [
    html("p", { class: "muted" }, `From the suite ${suite}. ${expectation(test)}`),
    verdicts,
    drawing,
    html(
      "pre",
      { class: "code", tabindex: 0 },
      readableJson(test.runs ? { graph: test.graph, runs: test.runs } : test.graph),
    ),
    html("button", { class: "small", click }, "Open in playground"),
  ];
}

/**
 * Builds a case's entry. `update` shows the verdicts that the case has by then.
 * @param {Case} item
 * @param {boolean} open
 */
export function caseEntry(item, open) {
  const [marks, verdicts] = [html("span", { class: "marks" }), html("div", { class: "verdicts" })];
  let shown = "";
  function update() {
    const now = JSON.stringify(verdictsOf(item));
    if (now === shown) return;
    shown = now;
    const lanes = verdictsOf(item).map(({ title, status }) =>
      html("span", { class: `lane ${status.toLowerCase()}` }, `${title} ${WORDS[status]}`),
    );
    fill(marks, lanes);
    fill(verdicts, verdictLines(item));
  }
  const summary = [html("span", { class: "name" }, item.test.name), marks];
  const element = disclosure({ class: "case", open }, summary, () => caseContent(item, verdicts));
  update();
  return { element, update };
}
