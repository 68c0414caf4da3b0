// The page of `webnn-server compare`. It runs the graphs that the command sends, and shows its report.

import { byId, fill, html } from "../dom.js";
import { runTest } from "../harness/drive.js";
import { resultJson } from "../harness/results.js";
import { picture } from "./picture.js";

/** @type {any} */
const browser = globalThis;
// The link's query holds the context's options, such as deviceType.
const options = Object.fromEntries(new URLSearchParams(location.search));
const socket = new WebSocket(`ws://${location.host}${location.pathname}socket`);
socket.binaryType = "arraybuffer";

/** @type {import('../harness/drive.js').Signatures} */
let signatures;
/** @type {Uint8Array[]} The inputs of the next graph, which arrive before it. */
const arrived = [];
/** @type {any} */
let context;
let hasEnded = false;

/** Returns a context that works. A graph that crashes the driver loses only its own. */
async function currentContext() {
  if (!context) {
    const created = (context = await browser.navigator.ml.createContext(options));
    created.lost?.then(() => context === created && (context = undefined));
  }
  return context;
}

/**
 * @param {import('../harness/drive.js').TestGraph} graph
 * @param {string[]} order The names of the inputs that have arrived.
 */
async function run(graph, order) {
  arrived.splice(0).forEach((bytes, at) => (graph.inputs[order[at]].data = bytes));
  // With a tolerance, the harness computes the outputs. The command judges them.
  const test = { name: "", graph, tolerance: { metricType: "ULP", value: 0 } };
  const outcome = await currentContext().then(
    (current) => runTest(current, browser.MLGraphBuilder, signatures, test),
    (error) => ({ error }),
  );
  if ("unsupported" in outcome) {
    return { error: { name: "NotSupportedError", message: outcome.unsupported } };
  }
  return resultJson(/** @type {import('../harness/drive.js').Result} */ (outcome));
}

/**
 * @param {string} text
 * @param {boolean} isBad
 */
function end(text, isBad) {
  hasEnded = true;
  fill(byId("status"), text);
  byId("status").className = isBad ? "wrong" : "right";
  byId("progress").hidden = true;
}

/** @param {{stage: string, done: number, total: number | null}} progress */
function showProgress({ stage, done, total }) {
  fill(byId("status"), `Running in ${stage}${total ? `, ${done} of ${total}` : ""}…`);
  if (total) byId("progress").value = done / total;
  else byId("progress").removeAttribute("value");
}

/** @param {{kind: string, title: string, lines: string[]}} section */
function sectionCard({ kind, title, lines }) {
  const paragraphs = lines.map((line) => html("p", {}, line));
  return html("section", { class: "card", "data-kind": kind }, html("h2", {}, title), paragraphs);
}

socket.onopen = async () => {
  try {
    if (!browser.navigator.ml) throw new Error("it has no navigator.ml; turn on its WebNN flag");
    await currentContext();
    const identity = `${navigator.userAgent} ${location.search.slice(1)}`.trim();
    socket.send(JSON.stringify({ identity }));
  } catch (caught) {
    const error = /** @type {Error} */ (caught).message;
    end(`This browser cannot be compared: ${error}.`, true);
    socket.send(JSON.stringify({ error }));
  }
};

socket.onmessage = async ({ data }) => {
  if (typeof data !== "string") return void arrived.push(new Uint8Array(data));
  const message = JSON.parse(data);
  signatures = message.signatures ?? signatures;
  if (message.progress) showProgress(message.progress);
  if (message.points) {
    byId("picture").hidden = false;
    fill(byId("picture"), picture(message.points));
  }
  if (message.sections) fill(byId("sections"), message.sections.map(sectionCard));
  if (message.summary) end(message.summary, message.differs);
  if (message.error) end(`The comparison stopped: ${message.error}.`, true);
  if (message.graph) socket.send(JSON.stringify(await run(message.graph, message.order)));
};

socket.onclose = () => {
  if (!hasEnded) end("The command has ended, or it is using another browser.", true);
};
