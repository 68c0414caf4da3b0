// The models page: the list at #models, and one model at #models/ID or #models/NAME.

import { get } from "../api.js";
import { Outage, onReconnect } from "../connection.js";
import { byId, facts, fill, html } from "../dom.js";
import { emptyNote, loadFailure, problemNotice } from "../notices.js";
import { LISTED_PORTS, portList, titleOf, usageFacts } from "./stored.js";
import "./upload.js";
import { ModelView } from "./view.js";

/**
 * @typedef {import('./stored.js').Model} Model
 * @typedef {import('./stored.js').Usage} Usage
 */

/** @type {string | undefined} The id or name in the address. */
let wanted;
/** @type {Model[] | undefined} */
let models;
/** @type {Record<string, Usage | undefined>} */
let usages = {};
/** @type {ModelView | undefined} It outlasts a visit to another page, with its profile. */
let view;
/** @type {AbortController | undefined} */
let loading;
let drawn = "";

/** @param {Model} model */
function listEntry(model) {
  const { id, names, inputs, outputs, error } = model;
  const aliases = names.slice(1).map((name) => html("span", { class: "tag" }, name));
  const ports = {
    Inputs: portList(inputs, LISTED_PORTS),
    Outputs: portList(outputs, LISTED_PORTS),
  };
  return html(
    "li",
    { class: "card" },
    html("h2", {}, html("a", { href: `#models/${id}` }, titleOf(model)), aliases),
    error ? problemNotice(error) : facts(ports),
    facts(usageFacts(usages[id])),
  );
}

/** @param {Model[]} all Those with names come first. */
function drawList(all) {
  const sorted = all.toSorted(
    (a, b) =>
      Number(!a.names.length) - Number(!b.names.length) ||
      titleOf(a).localeCompare(titleOf(b), "en"),
  );
  const entries = html("ul", { class: "plain" }, sorted.map(listEntry));
  fill(byId("models"), all.length ? entries : emptyNote("No models yet."));
}

/** @param {Model | undefined} model */
function drawModel(model) {
  if (!model) {
    const back = html("a", { href: "#models" }, "See all models");
    return fill(byId("model"), emptyNote("This server has no such model. ", back));
  }
  if (view?.model.id !== model.id || view.model.error !== model.error) {
    view?.close();
    view = new ModelView(model, refresh);
  }
  view.update(model, usages[model.id]);
  if (!view.element.isConnected) fill(byId("model"), view.element);
}

/** Redraws only what has changed, so that nothing is replaced under the user's click. */
function draw() {
  const state = JSON.stringify([wanted, models, usages]);
  if (!models || state === drawn) return;
  drawn = state;
  drawList(models);
  if (wanted) drawModel(models.find(({ id, names }) => [id, ...names].includes(String(wanted))));
}

async function refresh() {
  loading?.abort();
  const { signal } = (loading = new AbortController());
  try {
    ({ graphs: models } = await get("v1/graphs", signal));
    draw();
    // This waits for its turn on the device, so the rest is shown first.
    ({ graphs: usages } = await get("v1/usage", signal));
    draw();
  } catch (error) {
    if (signal.aborted || (error instanceof Outage && drawn)) return;
    drawn = "";
    fill(byId(wanted ? "model" : "models"), loadFailure(error));
  }
}

/** @param {string} [item] */
export function showModels(item) {
  if (item !== wanted && item !== view?.model.id) {
    drawn = "";
    fill(byId("model"), emptyNote("Loading…"));
  }
  wanted = item;
  byId("model-list").hidden = Boolean(item);
  byId("model").hidden = !item;
  refresh();
}

onReconnect(() => (drawn = ""));
