// The status page.

import { get, serverUrl } from "./api.js";
import { byId, copyText, disclosure, facts, fill, html, table } from "./dom.js";
import { counted, formatBytes } from "./format.js";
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

async function storedModels() {
  const { graphs } = await get("v1/graphs");
  const link = html("a", { href: "#models" }, graphs.length ? "Manage them" : "Add one");
  const count = graphs.length ? `${counted(graphs.length, "model")} stored. ` : "None yet. ";
  return [html("p", {}, count, link, ".")];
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
  const cards = { adapter: adapterFacts, limits: limitFacts, graphs: storedModels };
  await Promise.all(Object.entries(cards).map(([id, content]) => refresh(byId(id), content)));
  showScriptTag(); // The server may have asked for a token meanwhile.
}

byId("copy-script").addEventListener("click", () => copyText(byId("script-tag")));
