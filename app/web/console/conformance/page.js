// The conformance page.

import { byId, fill, html, problemNotice } from "../dom.js";
import { counted } from "../format.js";
import { hasFailed, openCases } from "./details.js";
import { Matrix } from "./matrix.js";
import { RunCard } from "./runs.js";
import { loadSuites } from "./suites.js";
import { TARGETS } from "./targets.js";

/** @typedef {import('./suites.js').Case} Case */

const cards = TARGETS.map((target) => new RunCard(target));
const [search, failuresOnly] = [byId("operator-filter"), byId("failures-only")];
let isLoaded = false;

/** @param {{row: string, suite: string}} item */
function matchesSearch({ row, suite }) {
  const text = search.value.trim().toLowerCase();
  return row.toLowerCase().includes(text) || suite.toLowerCase().includes(text);
}

/** @param {import('./suites.js').Suite[]} suites */
function present(suites) {
  const matrix = new Matrix(
    suites.flatMap((suite) => suite.cases),
    openCases,
  );
  const chosen = () =>
    suites.filter(({ name, cases, error }) =>
      error ? matchesSearch({ row: name, suite: name }) : cases.some(matchesSearch),
    );
  const noRows = html("p", { class: "empty" });
  let laneNames = "";

  function applyFilters() {
    const rows = matrix.filter(
      (item) => matchesSearch(item) && (!failuresOnly.checked || hasFailed(item)),
    );
    noRows.hidden = rows > 0;
    noRows.textContent = failuresOnly.checked ? "No failures." : "No operator or suite matches.";
    const tests = chosen().reduce((count, suite) => count + suite.cases.length, 0);
    byId("matrix-scope").textContent =
      `${counted(tests, "test")} in ${counted(chosen().length, "suite")}`;
  }

  /** @param {Case[]} changed */
  function update(changed) {
    const started = cards.filter((card) => card.hasStarted).map((card) => card.target);
    const lanes = started.length ? started : TARGETS.slice(0, 1);
    const names = lanes.map(({ title }) => title).join(" | ");
    if (names === laneNames) matrix.refresh(changed);
    else matrix.showLanes(lanes);
    laneNames = names;
    byId("matrix-lanes").textContent = lanes.length > 1 ? `Each cell: ${names}` : "";
    applyFilters();
  }

  const unreadable = suites.filter(({ error }) => error);
  fill(
    byId("suite-problems"),
    unreadable.map(({ name, error }) => problemNotice(`${name}: ${error}`)),
  );
  fill(byId("matrix"), matrix.element, noRows);
  for (const control of [search, failuresOnly]) control.addEventListener("input", applyFilters);
  for (const card of cards) card.enable(chosen, update);
  update([]);
}

export async function showConformance() {
  if (isLoaded) return;
  isLoaded = true;
  const waiting = html("p", { class: "empty" }, "Loading the suites…");
  fill(byId("matrix"), waiting);
  try {
    present(
      await loadSuites((loaded, total) =>
        fill(waiting, `Loading the suites… ${loaded} of ${total}`),
      ),
    );
  } catch (error) {
    isLoaded = false;
    fill(byId("matrix"), problemNotice(error));
  }
}

fill(
  byId("targets"),
  cards.map((card) => card.element),
);
