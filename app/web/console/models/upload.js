// Adding a model: choosing its files, sending them, and the importer's reasons if it refuses.

import { ApiError, request } from "../api.js";
import { Outage } from "../connection.js";
import { byId, fill, html, refill, removableTag } from "../dom.js";
import { formatBytes } from "../format.js";
import { problemNotice, remark } from "../notices.js";
import { catalog, currentModels, onCatalogChange, refreshCatalog } from "./catalog.js";
import { checkFiles, combined, isOnnx, modelFile, stemOf, uploadRequest } from "./files.js";
import { mayTakeName } from "./names.js";
import { modelLink, nameField } from "./stored.js";

/** @typedef {import('./stored.js').Model} Model */

const [form, picker, flags] = [byId("upload"), byId("model-files"), byId("import-flags")];
const nameInput = nameField("Name");
/** @type {File[]} */
let files = [];
/** @type {AbortController | null} */
let sending = null;
let suggestedName = "";
/** @type {(() => HTMLElement) | undefined} Builds the notice about the last action. */
let outcome;

function showOutcome() {
  refill(byId("upload-outcome"), outcome?.());
}

/** @param {typeof outcome} [news] */
function show(news) {
  const tags = files.map((file) => {
    const remove = () => choose(files.filter((other) => other !== file));
    const size = html("span", { class: "muted" }, ` ${formatBytes(file.size)}`);
    return removableTag(`Remove ${file.name}`, remove, file.name, size);
  });
  fill(byId("chosen-files"), tags);
  form.hidden = !files.length;
  flags.closest("label").hidden = !isOnnx(files);
  byId("upload-fields").disabled = picker.disabled = Boolean(sending);
  byId("upload-progress").hidden = !sending;
  outcome = news;
  showOutcome();
}

/** @param {unknown} error */
function showFailure(error) {
  const notice = problemNotice(error);
  notice.classList.toggle("reasons", error instanceof ApiError);
  show(() => /** @type {HTMLElement} */ (notice.cloneNode(true)));
}

/** @param {File} file */
async function suggestName(file) {
  const taken = (await currentModels().catch(() => [])).flatMap(({ names }) => names);
  if (nameInput.value !== suggestedName) return; // the user has typed one
  suggestedName = stemOf(file);
  for (let n = 2; taken.includes(suggestedName); n++) suggestedName = `${stemOf(file)}-${n}`;
  nameInput.value = suggestedName;
  if (document.activeElement === nameInput) nameInput.select();
}

/**
 * @param {File[]} chosen
 * @param {string} [note]
 */
function choose(chosen, note) {
  files = chosen;
  show(note ? () => remark(note) : undefined);
  if (!files.length) return void (nameInput.value = flags.value = suggestedName = "");
  suggestName(modelFile(files));
  checkFiles(files).catch((error) => files === chosen && !sending && showFailure(error));
}

/**
 * @param {File[]} added
 * @param {string} [folder] The name of one that is among them.
 */
function add(added, folder) {
  if (sending || !added.length) return;
  if (folder) {
    const advice = "Open it, and drop the model’s .onnx file together with its data files.";
    return showFailure(`${folder} is a folder. ${advice}`);
  }
  const { files: all, note } = combined(files, added);
  choose(all, note);
  nameInput.focus();
}

/**
 * Says what has become of an upload that gave no reply. The server may have stored it all the same.
 * @param {string} cause
 * @param {string} name
 * @param {Model[]} before The models when it began.
 * @param {Model[] | undefined} atEnd The list that was known when it ended, which may be too old.
 */
function aftermath(cause, name, before, atEnd) {
  const { models } = catalog;
  if (!models || models === atEnd) return remark(`${cause} The model may have been stored.`);
  const [holder, previous] = [models, before].map((all) => all.find((x) => x.names.includes(name)));
  if (holder && holder.id !== previous?.id) {
    const link = modelLink({ ...holder, names: [name] });
    const old = previous && models.find(({ id }) => id === previous.id);
    const move = old ? [" That name was moved from ", modelLink(old), "."] : [];
    return remark(`${cause} The server had already stored the model as `, link, ".", ...move);
  }
  const added = models.find(({ id, names }) => !names.length && !before.some((x) => x.id === id));
  return added
    ? remark(`${cause} No name was moved, but a model has been stored as `, modelLink(added), ".")
    : remark(`${cause} No model was added, and no name was moved.`);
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
  const name = nameInput.value.trim();
  /** @type {Model[] | undefined} The models when the request was sent. */
  let before;
  showProgress(0, modelFile(files).size);
  show();
  try {
    await checkFiles(files);
    const { path, body } = uploadRequest(files, name, flags.value);
    if (!(await mayTakeName(name))) return;
    before = catalog.models;
    const added = await request("POST", path, { body, signal, onProgress: showProgress });
    await currentModels().catch(() => {}); // so that its page has it at once
    choose([]);
    if (location.hash === "#models") location.hash = `models/${name || added.id}`;
    else show(() => remark("Added ", modelLink(name ? { ...added, names: [name] } : added), "."));
  } catch (error) {
    if (!signal.aborted && !(error instanceof Outage)) return showFailure(error);
    const cause = signal.aborted ? "Cancelled." : "The upload was cut off.";
    const { models } = catalog;
    show(() =>
      before ? aftermath(cause, name, before, models) : remark(`${cause} Nothing was sent.`),
    );
  } finally {
    sending = null;
    show(outcome);
    refreshCatalog();
  }
}

byId("upload-name").append(nameInput);
picker.addEventListener("change", () => {
  add([...picker.files]);
  picker.value = "";
});
form.addEventListener("submit", (/** @type {Event} */ event) => {
  event.preventDefault();
  send();
});
byId("cancel-upload").addEventListener("click", () => sending?.abort());
onCatalogChange(showOutcome);
addEventListener("hashchange", ({ oldURL }) => oldURL.endsWith("#models") && show());

// Anywhere in the window: the browser would leave the console to open a file that just misses.
for (const kind of /** @type {const} */ (["dragover", "dragleave", "drop"])) {
  addEventListener(kind, (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    byId("drop-zone").classList.toggle("over", kind === "dragover");
    if (kind !== "drop") return;
    location.hash = "models";
    const entries = [...event.dataTransfer.items].map((item) => item.webkitGetAsEntry());
    add([...event.dataTransfer.files], entries.find((entry) => entry?.isDirectory)?.name);
  });
}
addEventListener("beforeunload", (event) => sending && event.preventDefault());
