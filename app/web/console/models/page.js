// The models page: the list at #models, and one model at #models/ID or #models/NAME.

import { byId, facts, fill, html, refill } from "../dom.js";
import { emptyNote, loadFailure, problemNotice } from "../notices.js";
import { catalog, onCatalogChange, refreshCatalog } from "./catalog.js";
import { LISTED_PORTS, byTitle, modelLink, portList, usageFacts } from "./stored.js";
import "./upload.js";
import { ModelView } from "./view.js";

/** @typedef {import('./stored.js').Model} Model */

/** @type {string | undefined} The id or name in the address. */
let wanted;
/** @type {string | undefined} The id that it led to. The page keeps to it while it is stored. */
let openedId;
/** @type {ModelView | undefined} It outlasts a visit to another page, with its profile. */
let view;

/** @param {Model} model */
function listEntry(model) {
  const { id, names, inputs, outputs, error } = model;
  const aliases = names
    .slice(1)
    .map((name) => html("a", { class: "tag", href: `#models/${name}` }, name));
  const ports = {
    Inputs: portList(inputs, LISTED_PORTS),
    Outputs: portList(outputs, LISTED_PORTS),
  };
  return html(
    "li",
    { class: "card" },
    html("h2", {}, modelLink(model), aliases),
    error ? problemNotice(error) : facts(ports),
    facts(usageFacts(catalog.usage?.graphs[id])),
  );
}

/** @param {Model[]} models */
function drawList(models) {
  const entries = html("ul", { class: "plain" }, byTitle(models).map(listEntry));
  refill(byId("models"), models.length ? entries : emptyNote("No models yet."));
}

/**
 * @param {Model[]} models
 * @param {string} address
 * @param {boolean} isCurrent Whether the list is newer than the address.
 */
function drawModel(models, address, isCurrent) {
  const found =
    models.find(({ id }) => id === openedId) ??
    models.find(({ id, names }) => [id, ...names].includes(address));
  if (!found) {
    const back = html("a", { href: "#models" }, "See all models");
    const note = isCurrent ? emptyNote("This server has no such model. ", back) : loading();
    return refill(byId("model"), note);
  }
  if (isCurrent) openedId = found.id;
  if (![found.id, ...found.names].includes(address) && location.hash === `#models/${address}`) {
    history.replaceState(null, "", `#models/${(wanted = found.id)}`);
  }
  // The title and the copied call take the first name.
  const names = found.names.toSorted((a, b) => Number(b === address) - Number(a === address));
  const model = { ...found, names };
  if (view?.model.id !== model.id || view.model.error !== model.error) {
    view?.close();
    view = new ModelView(model);
  }
  view.update(model, catalog.usage?.graphs[model.id]);
  if (!view.element.isConnected) fill(byId("model"), view.element);
}

function loading() {
  return emptyNote("Loading…");
}

function draw(isCurrent = true) {
  const { models, error } = catalog;
  if (error || !models) {
    refill(byId(wanted ? "model" : "models"), error ? loadFailure(error) : loading());
  } else if (wanted) drawModel(models, wanted, isCurrent);
  else drawList(models);
}

/** @param {string} [item] */
export function showModels(item) {
  wanted = item;
  byId("model-list").hidden = Boolean(item);
  byId("model").hidden = !item;
  draw(Boolean(openedId));
  refreshCatalog();
}

onCatalogChange(() => byId("models-page").hidden || draw());
// This listener comes before the one that shows the page.
addEventListener("hashchange", () => (openedId = undefined));
