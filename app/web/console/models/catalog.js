// The console's one copy of what the server stores and how busy it is. Views draw from it.

import { get } from "../api.js";
import { Outage, isInterrupted } from "../connection.js";
import { byId } from "../dom.js";

/**
 * @typedef {import('./stored.js').Model} Model
 * @typedef {{callsPerSecond: number, medianMilliseconds: number, meanBatchSize: number}} Load
 * @typedef {object} Usage
 * @property {Record<string, import('./stored.js').Usage | undefined>} graphs
 * @property {Record<string, Load | undefined>} load
 * @property {{deviceBytes: number}[]} contexts
 */

const POLL_EVERY_MS = 2000;

/** @type {{models?: Model[], usage?: Usage, error?: unknown}} With the last request's error. */
export const catalog = {};
const events = new EventTarget();
const latest = { models: 0, usage: 0 };
let serial = 0;

/** @param {() => void} listener */
export function onCatalogChange(listener) {
  events.addEventListener("change", listener);
}

/**
 * Asks the server for one part of the catalog. A reply that a later one has overtaken is dropped.
 * @param {'models' | 'usage'} part
 */
async function load(part) {
  const number = ++serial;
  const reply = await get(part === "models" ? "v1/graphs" : "v1/usage");
  if (number < latest[part]) return;
  latest[part] = number;
  catalog[part] = part === "models" ? reply.graphs : reply;
  catalog.error = undefined;
  events.dispatchEvent(new Event("change"));
}

/** Returns the models as they are now, for an action that must not rely on an older list. */
export async function currentModels() {
  await load("models");
  return /** @type {Model[]} */ (catalog.models);
}

export async function refreshCatalog() {
  try {
    await load("models");
    await load("usage"); // This waits for its turn on the device, so the rest is shown first.
  } catch (error) {
    // In an outage the last state stays, and the banner says that it may be out of date.
    catalog.error = error instanceof Outage && catalog.models ? undefined : error;
    events.dispatchEvent(new Event("change"));
  }
}

async function poll() {
  const isShown = !document.hidden && !(byId("status-page").hidden && byId("models-page").hidden);
  if (isShown && !isInterrupted()) await refreshCatalog();
  setTimeout(poll, POLL_EVERY_MS);
}

setTimeout(poll, POLL_EVERY_MS);
