// Adding a model: choosing its files, sending them, and the importer's reasons if it refuses.

import { get, request } from "../api.js";
import { byId, fill, html, removableTag } from "../dom.js";
import { formatBytes } from "../format.js";
import { problemNotice } from "../notices.js";
import { mayTakeName } from "./names.js";
import { nameField } from "./stored.js";

const MODEL_FILE = /\.(onnx|safetensors|json)$/i;
const ONNX_FILE = /\.onnx$/i;
// A flag as the importer's messages spell it, for a shell.
const FLAG = /--(dim|set|result)[= ]\s*((?:'[^']*'|"[^"]*"|[^\s'"])+)/g;
const LONGEST_STEM = 56;

const [form, picker, flags] = [byId("upload"), byId("model-files"), byId("import-flags")];
const name = nameField("Name");
/** @type {File[]} */
let files = [];
/** @type {AbortController | null} */
let sending = null;
let suggestedName = "";

/**
 * Picks the model among the chosen files; the others are its external data. A lone file with an
 * unknown ending is taken for a bundle.
 */
function modelFile() {
  return files.find((file) => MODEL_FILE.test(file.name)) ?? files[0];
}

/** @param {unknown} [error] */
function show(error) {
  const tags = files.map((file) => {
    const remove = () => choose(files.filter((other) => other !== file));
    const size = html("span", { class: "muted" }, ` ${formatBytes(file.size)}`);
    return removableTag(`Remove ${file.name}`, remove, file.name, size);
  });
  fill(byId("chosen-files"), tags);
  form.hidden = !files.length;
  flags.closest("label").hidden = !ONNX_FILE.test(modelFile()?.name ?? "");
  byId("upload-fields").disabled = picker.disabled = Boolean(sending);
  byId("upload-progress").hidden = !sending;
  fill(byId("upload-problem"), Boolean(error) && problemNotice(error));
}

/** @param {File} file */
async function suggestName(file) {
  const spelled = file.name.replace(MODEL_FILE, "").replace(/[^\w.-]+/g, "-");
  const stem = spelled.replace(/^[_.-]+|-+$/g, "").slice(0, LONGEST_STEM) || "model";
  const { names } = await get("v1/names").catch(() => ({ names: {} }));
  if (name.value !== suggestedName) return; // the user has typed one
  suggestedName = stem;
  for (let n = 2; Object.hasOwn(names, suggestedName); n++) suggestedName = `${stem}-${n}`;
  name.value = suggestedName;
  if (document.activeElement === name) name.select();
}

/** @param {File[]} chosen */
function choose(chosen) {
  files = chosen;
  show();
  if (files.length) suggestName(modelFile());
  else name.value = flags.value = suggestedName = "";
}

/** @param {File[]} added A model takes the place of the one before; data files add up. */
function add(added) {
  if (sending || !added.length) return;
  const models = added.filter((file) => MODEL_FILE.test(file.name));
  if (models.length > 1) return show(new Error("Add one model at a time, with its data files."));
  const isReplaced = models.length > 0 && MODEL_FILE.test(modelFile()?.name ?? "");
  const kept = files.filter((file) => !isReplaced && !added.some((a) => a.name === file.name));
  choose([...kept, ...added]);
  name.focus();
}

/** @param {string} text */
function readFlags(text) {
  const [stray] = text.replace(FLAG, "").match(/\S+/) ?? [];
  if (stray) {
    const forms = "--dim NAME=SIZE, --set INPUT=VALUE and --result TENSOR";
    throw new Error(`“${stray}” is not an option. The options are ${forms}.`);
  }
  return [...text.matchAll(FLAG)].map(([, key, word]) => [
    key,
    word.replace(/(['"])(.*?)\1/g, "$2"),
  ]);
}

async function pathAndBody() {
  const model = modelFile();
  const query = name.value.trim() ? [["name", name.value.trim()]] : [];
  const data = files.filter((file) => file !== model);
  // A folder, or a file that has changed since, would otherwise look like a lost connection.
  for (const file of files) {
    await file
      .slice(0, 1)
      .arrayBuffer()
      .catch(() => Promise.reject(new Error(`${file.name} cannot be read. Choose it again.`)));
  }
  if (ONNX_FILE.test(model.name)) {
    const body = new FormData();
    body.append("model", model);
    for (const file of data) body.append("data", file);
    return {
      path: `v1/imports?${new URLSearchParams([...query, ...readFlags(flags.value)])}`,
      body,
    };
  }
  if (data.length) throw new Error("Only a model that ends in .onnx comes with further files.");
  const type = /\.json$/i.test(model.name) ? "application/json" : "application/octet-stream";
  return { path: `v1/graphs?${new URLSearchParams(query)}`, body: new Blob([model], { type }) };
}

/**
 * @param {number} sent
 * @param {number} total
 */
function showProgress(sent, total) {
  const meter = byId("upload-meter");
  if (sent < total) meter.value = sent / total;
  else meter.removeAttribute("value");
  byId("upload-step").textContent =
    sent < total
      ? `Uploading ${formatBytes(sent)} of ${formatBytes(total)}…`
      : "Converting and compiling…";
}

async function send() {
  const { signal } = (sending = new AbortController());
  showProgress(0, modelFile().size);
  show();
  let added, failure;
  try {
    const { path, body } = await pathAndBody();
    if (await mayTakeName(name.value.trim())) {
      added = await request("POST", path, { body, signal, onProgress: showProgress });
    }
  } catch (error) {
    if (!signal.aborted) failure = error;
  }
  sending = null;
  if (!added) return show(failure);
  choose([]);
  if (location.hash === "#models") location.hash = `models/${added.id}`;
}

byId("upload-name").append(name);
picker.addEventListener("change", () => {
  add([...picker.files]);
  picker.value = "";
});
form.addEventListener("submit", (/** @type {Event} */ event) => {
  event.preventDefault();
  send();
});
byId("cancel-upload").addEventListener("click", () => sending?.abort());

// Anywhere in the window: the browser would leave the console to open a file that just misses.
for (const kind of /** @type {const} */ (["dragover", "dragleave", "drop"])) {
  addEventListener(kind, (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    byId("drop-zone").classList.toggle("over", kind === "dragover");
    if (kind !== "drop") return;
    location.hash = "models";
    add([...event.dataTransfer.files]);
  });
}
addEventListener("beforeunload", (event) => sending && event.preventDefault());
