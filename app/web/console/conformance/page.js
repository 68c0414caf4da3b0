// The conformance page.

import { Outage } from "../connection.js";
import { byId, fill, html } from "../dom.js";
import { counted } from "../format.js";
import { emptyNote, loadFailure, problemNotice } from "../notices.js";
import { RunCard } from "./card.js";
import { Library } from "./library.js";
import { Matrix } from "./matrix.js";
import { Panel } from "./panel.js";
import { casesOf, hasFailed, wasJudged } from "./suites.js";
import { TARGETS } from "./targets.js";

/** @typedef {import('./suites.js').Case} Case */

const [search, suiteMenu] = [byId("case-filter"), byId("suite-filter")];
const failuresOnly = byId("failures-only");
const library = new Library();
const scope = () => ({ text: search.value, suite: suiteMenu.value });
const cards = TARGETS.map((target) => new RunCard(target, library, scope, update));
const noRows = emptyNote();
/** @type {Matrix | undefined} */
let matrix;
const panel = new Panel(
  () => casesOf(library.select(scope())),
  (place) => matrix?.focus(place),
);

/** Explains why the table is empty. It says that none failed only of tests that ran. */
function explainNoRows() {
  const suites = library.select(scope());
  const cases = casesOf(suites);
  if (!cases.length) return "No test matches.";
  const ran = cases.filter(wasJudged).length;
  const elsewhere = casesOf(library.suites).filter(hasFailed).length;
  const broken = suites.filter(({ error }) => error).length;
  const sentences = [
    ran
      ? `Of the tests that match, ${ran.toLocaleString("en")} ran and passed.`
      : "None of these tests has run.",
    ran && ran < cases.length && `${counted(cases.length - ran, "test")} did not run.`,
    broken && `${counted(broken, "suite")} could not be read.`,
    elsewhere && `${counted(elsewhere, "test")} outside this filter failed.`,
  ];
  return sentences.filter(Boolean).join(" ");
}

/** @param {Case[]} [changed] By default, all. */
function update(changed) {
  const lanes = cards.filter((card) => card.hasResults).map((card) => card.target);
  const names = lanes.map(({ title }) => title).join(" | ");
  byId("matrix-lanes").textContent = lanes.length > 1 ? `Each cell: ${names}` : "";
  matrix?.refresh(lanes.length ? lanes : TARGETS.slice(0, 1), changed);
  noRows.hidden = Boolean(matrix?.filter((item) => !failuresOnly.checked || hasFailed(item)));
  if (!noRows.hidden) noRows.textContent = explainNoRows();
  panel.update();
}

function drawMatrix() {
  if (!library.suites.length) return;
  const suites = library.select(scope()).filter(({ error }) => !error);
  const focused = matrix?.focused;
  matrix = new Matrix(casesOf(suites), casesOf(library.suites), (place) => panel.open(place));
  fill(byId("matrix"), matrix.element, noRows);
  byId("matrix-scope").textContent =
    `${counted(casesOf(suites).length, "test")} in ${counted(suites.length, "suite")}`;
  update();
  if (focused) matrix.focus(focused);
}

function showLibrary() {
  const [chosen, names] = [suiteMenu.value, library.suites.map(({ name }) => name)];
  const options = names
    .sort((a, b) => a.localeCompare(b, "en"))
    .map((name) => html("option", { value: name, selected: name === chosen }, name));
  fill(suiteMenu, html("option", { value: "" }, "All suites"), options);
  const broken = library.suites.filter(({ error }) => error);
  fill(
    byId("suite-problems"),
    broken.map(({ name, error }) => problemNotice(`${name}: ${error}`)),
  );
  drawMatrix();
}

function showLoading() {
  if (!matrix) fill(byId("matrix"), emptyNote(`Loading the suites… ${library.progress}`));
}

export async function showConformance() {
  showLoading();
  fill(byId("library-problem"));
  await library.refresh().catch((error) => {
    if (!matrix) fill(byId("matrix"), loadFailure(error));
    else if (!(error instanceof Outage)) fill(byId("library-problem"), problemNotice(error));
  });
}

library.addEventListener("progress", showLoading);
library.addEventListener("change", showLibrary);
for (const control of [search, suiteMenu]) control.addEventListener("input", drawMatrix);
failuresOnly.addEventListener("input", () => update([]));
fill(
  byId("targets"),
  cards.map((card) => card.element),
);
