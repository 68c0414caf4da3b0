// The status page.

import { get, serverUrl } from "./api.js";
import { byId, copyText, disclosure, facts, fill, html, refill, table } from "./dom.js";
import { counted, formatBytes, formatTime } from "./format.js";
import { catalog, onCatalogChange, refreshCatalog } from "./models/catalog.js";
import { byTitle, modelLink, usageFacts } from "./models/stored.js";
import { emptyNote, loadFailure } from "./notices.js";
import { tokenAdvice } from "./snippets.js";
import { isGuarded } from "./token.js";

/** @type {Record<string, string>} */
const ADAPTER_KINDS = {
  CPU: "Software, on the CPU",
  DiscreteGPU: "Discrete GPU",
  IntegratedGPU: "Integrated GPU",
  VirtualGPU: "Virtual GPU",
};

/** @param {string[]} names */
function tags(names) {
  return names.map((name) => html("span", { class: "tag" }, name));
}

async function adapterFacts() {
  const { adapter } = await get("readyz");
  return [
    facts({
      Name: adapter.name,
      Kind: ADAPTER_KINDS[adapter.type] ?? adapter.type,
      Backend: adapter.backend,
      Driver: adapter.driver,
    }),
  ];
}

/** @param {[string, any][]} operators */
function operatorTable(operators) {
  const rows = operators.flatMap(([name, operands]) =>
    Object.entries(operands).map(([operand, { dataTypes, rankRange }], at) => [
      at === 0 && html("strong", {}, name),
      operand,
      [...new Set([rankRange.min, rankRange.max])].join("–"),
      dataTypes.join(", "),
    ]),
  );
  return table(["Operator", "Operand", "Ranks", "Types"], rows);
}

/** @param {[string, any][]} operators */
function operatorSearch(operators) {
  const found = html("div", {}, operatorTable(operators));
  const input = () => {
    const text = field.value.trim().toLowerCase();
    const matching = operators.filter(([name]) => name.toLowerCase().includes(text));
    fill(found, matching.length ? operatorTable(matching) : emptyNote("No operator matches."));
  };
  const label = "Filter operators";
  const field = html("input", { type: "search", placeholder: label, "aria-label": label, input });
  return [field, found];
}

async function limitFacts() {
  const limits = await get("v1/limits");
  const operators = Object.entries(limits).filter(
    ([, value]) => typeof value === "object" && !value.dataTypes,
  );
  return [
    facts({
      "Largest tensor": formatBytes(limits.maxTensorByteLength),
      "Highest rank": String(limits.input.rankRange.max),
      "Preferred layout": limits.preferredInputLayout,
      "Data types": tags(limits.input.dataTypes),
    }),
    disclosure({}, [counted(operators.length, "operator")], () => operatorSearch(operators)),
  ];
}

/**
 * @param {import('./models/catalog.js').Load | undefined} load
 * @returns {string[]} The calls a second, the latency and the batch size.
 */
function loadCells(load) {
  if (!load) return [catalog.usage ? "0" : "…", "–", "–"];
  const { callsPerSecond, medianMilliseconds, meanBatchSize } = load;
  const rounded = (/** @type {number} */ number) => String(Number(number.toFixed(1)));
  return [rounded(callsPerSecond), formatTime(medianMilliseconds), rounded(meanBatchSize)];
}

function showLoad() {
  const { models, usage, error } = catalog;
  if (error || !models) return refill(byId("graphs"), Boolean(error) && loadFailure(error));
  const rows = byTitle(models).map((model) => [
    modelLink(model),
    ...loadCells(usage?.load[model.id]),
    usageFacts(usage?.graphs[model.id])["On the device"],
  ]);
  if (usage && (usage.load[""] || usage.contexts.length)) {
    const held = usage.contexts.reduce((sum, { deviceBytes }) => sum + deviceBytes, 0);
    rows.push(["Graphs that are not stored", ...loadCells(usage.load[""]), formatBytes(held)]);
  }
  const headings = ["Model", "Calls a second", "Median latency", "Batch size", "Device memory"];
  const none = html("p", {}, "None yet. ", html("a", { href: "#models" }, "Add one"), ".");
  refill(byId("graphs"), rows.length ? table(headings, rows) : none);
}

function showScriptTag() {
  const tag = `<script src="${serverUrl(`webnn.js${isGuarded() ? "?token=YOUR_TOKEN" : ""}`)}"></script>`;
  fill(byId("script-tag"), tag);
  fill(byId("script-advice"), tokenAdvice(tag));
}

/**
 * Reloads a card. An unchanged one is left alone, so whatever the user opened in it stays open.
 * @param {HTMLElement} card
 * @param {() => Promise<HTMLElement[]>} content
 */
async function refresh(card, content) {
  const parts = await content().catch((error) => [loadFailure(error)]);
  if (card.firstChild?.textContent !== parts[0].textContent) fill(card, parts);
}

export async function showStatus() {
  showScriptTag();
  const cards = { adapter: adapterFacts, limits: limitFacts };
  refreshCatalog();
  await Promise.all(Object.entries(cards).map(([id, content]) => refresh(byId(id), content)));
  showScriptTag(); // The server may have asked for a token meanwhile.
}

onCatalogChange(showLoad);
byId("copy-script").addEventListener("click", () => copyText(byId("script-tag")));
