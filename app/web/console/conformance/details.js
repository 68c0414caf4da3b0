// The panel that a cell opens to: its cases, each with its verdicts, differing values and graph.

import { post } from "../api.js";
import { drawGraph } from "../diagram.js";
import { byId, disclosure, fill, html, table } from "../dom.js";
import { compactJson, counted, formatValue, readableJson } from "../format.js";
import { isComputed } from "../harness/drive.js";
import { openInPlayground } from "../playground/page.js";
import { TARGETS } from "./targets.js";

/** @typedef {import('./suites.js').Case} Case */

/** @type {Record<string, string>} */
const WORDS = { PASS: "passed", FAIL: "failed", NOTRUN: "not run" };

/** @param {Case} item */
export function hasFailed({ verdicts }) {
  return [...verdicts.values()].some(({ status }) => status === "FAIL");
}

/** @param {Case} item */
function verdictsOf({ verdicts }) {
  return TARGETS.flatMap(({ id, title }) => {
    const verdict = verdicts.get(id);
    return verdict ? [{ title, ...verdict }] : [];
  });
}

/**
 * For a test with runs, its graph at the sizes of the first that computes.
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

/** @param {import('./suites.js').Test} test */
function expectation({ throws, tolerance, notRun }) {
  if (notRun) return `It is not run: ${notRun}.`;
  if (throws) return `It must be refused with a ${throws}.`;
  if (!tolerance) return "Only the outputs’ types and shapes are checked.";
  const relative = tolerance.relative ? ` + ${tolerance.relative} × |expected|` : "";
  return `Tolerance: ${tolerance.value}${relative} ${tolerance.metricType}.`;
}

/** @param {Case} item */
function caseContent(item) {
  const { suite, test } = item;
  const drawing = html("div");
  // A graph that the server refuses has no drawing; its JSON is below.
  post("v1/inspect", compactJson(runnableGraph(test))).then(
    (inspection) => fill(drawing, drawGraph(inspection)),
    () => drawing.remove(),
  );
  const verdicts = verdictsOf(item).flatMap(
    ({ title, status, message, toleranceUsed, differences }) => [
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
    ],
  );
  const click = () => {
    byId("cases-dialog").close();
    openInPlayground(runnableGraph(test));
  };
  return [
    html("p", { class: "muted" }, `From the suite ${suite}. ${expectation(test)}`),
    ...verdicts,
    drawing,
    html(
      "pre",
      { class: "code", tabindex: 0 },
      readableJson(test.runs ? { graph: test.graph, runs: test.runs } : test.graph),
    ),
    html("button", { class: "small", click }, "Open in playground"),
  ];
}

/** @param {Case[]} cases Of one cell. */
export function openCases(cases) {
  const failed = cases.filter(hasFailed);
  const entries = [...failed, ...cases.filter((item) => !hasFailed(item))].map((item) => {
    const marks = verdictsOf(item).map(({ title, status }) =>
      html("span", { class: `lane ${status.toLowerCase()}` }, `${title} ${WORDS[status]}`),
    );
    const summary = [html("span", { class: "name" }, item.test.name), ...marks];
    return disclosure({ class: "case", open: item === failed[0] }, summary, () =>
      caseContent(item),
    );
  });
  const [{ row, column }] = cases;
  const count = html("span", { class: "muted" }, counted(cases.length, "test"));
  fill(byId("cases-title"), `${row} · ${column} `, count);
  fill(byId("cases"), entries);
  byId("cases-dialog").showModal();
}
