// The status page.

import { get, serverUrl, token } from "./api.js";
import { byId, copyText, disclosure, fill, html, problemNotice, table } from "./dom.js";
import { counted, formatBytes, formatDescriptor } from "./format.js";

const MOST_PORTS = 6;
/** @type {Record<string, string>} */
const ADAPTER_KINDS = {
  CPU: "Software, on the CPU",
  DiscreteGPU: "Discrete GPU",
  IntegratedGPU: "Integrated GPU",
  VirtualGPU: "Virtual GPU",
};

/** @param {Record<string, string | Node[]>} entries */
function facts(entries) {
  const pairs = Object.entries(entries).flatMap(([term, value]) => [
    html("dt", {}, term),
    html("dd", {}, value),
  ]);
  return html("dl", { class: "facts" }, pairs);
}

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
    disclosure({}, [counted(operators.length, "operator")], () => [operatorTable(operators)]),
  ];
}

/** @param {Record<string, any>} descriptors */
function ports(descriptors) {
  const all = Object.entries(descriptors);
  const items = all
    .slice(0, MOST_PORTS)
    .map(([name, descriptor]) =>
      html("li", {}, `${name} `, html("code", { class: "muted" }, formatDescriptor(descriptor))),
    );
  const more = all.length > MOST_PORTS && html("li", {}, `and ${all.length - MOST_PORTS} more`);
  return html("ul", { class: "plain" }, items, more);
}

async function storedGraphs() {
  /** @type {{graphs: any[]}} */
  const { graphs } = await get("v1/graphs");
  if (!graphs.length) {
    const route = html("code", {}, "POST /v1/graphs");
    return [html("p", { class: "empty" }, "None yet. ", route, " compiles a graph and keeps it.")];
  }
  const rows = graphs.map(({ id, inputs = {}, outputs = {}, error }) => {
    const shown = html("code", { class: "graph-id", title: id }, id);
    const copy = html("button", { class: "small", click: () => copyText(shown) }, "Copy id");
    return [shown, error ? problemNotice(error) : ports(inputs), ports(outputs), copy];
  });
  return [table(["Id", "Inputs", "Outputs", ""], rows)];
}

function showScriptTag() {
  const source = serverUrl(`webnn.js${token() ? "?token=YOUR_TOKEN" : ""}`);
  byId("script-tag").textContent = `<script src="${source}"></script>`;
}

export async function showStatus() {
  showScriptTag();
  const cards = { adapter: adapterFacts, limits: limitFacts, graphs: storedGraphs };
  await Promise.all(
    Object.entries(cards).map(async ([id, content]) =>
      fill(byId(id), await content().catch(problemNotice)),
    ),
  );
  showScriptTag(); // The server may have asked for a token meanwhile.
}

byId("copy-script").addEventListener("click", () => copyText(byId("script-tag")));
