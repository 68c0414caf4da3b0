// A stored graph as the server describes it, and the words for it that both views use.

import { html } from "../dom.js";
import { formatBytes, formatDescriptor } from "../format.js";

/**
 * @typedef {{dataType: string, shape: (number | string | null)[]}} Port
 * @typedef {{id: string, names: string[], inputs: Record<string, Port>, outputs: Record<string, Port>, error?: string}} Model
 * @typedef {{bundleBytes: number, deviceBytes: number}} Usage
 */

export const LISTED_PORTS = 3;
const SHORT_ID = 12;

/** @param {Model} model */
export function titleOf({ id, names }) {
  return names[0] ?? `Unnamed ${id.slice(0, SHORT_ID)}`;
}

/**
 * Sorts models by their titles. Those with names come first.
 * @param {Model[]} models
 */
export function byTitle(models) {
  return models.toSorted(
    (a, b) =>
      Number(!a.names.length) - Number(!b.names.length) ||
      titleOf(a).localeCompare(titleOf(b), "en"),
  );
}

/** @param {Model} model */
export function modelLink(model) {
  return html("a", { href: `#models/${model.names[0] ?? model.id}` }, titleOf(model));
}

/**
 * Returns a model's path in the API. It uses the id, since a name may come to point elsewhere.
 * @param {Model} model
 * @param {string} [rest]
 */
export function modelPath({ id }, rest = "") {
  return `v1/graphs/${id}${rest}`;
}

/** @param {Usage | undefined} usage Undefined until the server has told it. */
export function usageFacts(usage) {
  if (!usage) return { Size: "…", "On the device": "…" };
  const held = usage.deviceBytes ? formatBytes(usage.deviceBytes) : "Not loaded";
  return { Size: formatBytes(usage.bundleBytes), "On the device": held };
}

/**
 * @param {Record<string, Port>} ports
 * @param {number} [most]
 */
export function portList(ports, most = Infinity) {
  const all = Object.entries(ports).sort(([a], [b]) => a.localeCompare(b, "en", { numeric: true }));
  const items = all
    .slice(0, most)
    .map(([name, port]) =>
      html("li", {}, `${name} `, html("code", { class: "muted" }, formatDescriptor(port))),
    );
  const rest = all.length > most ? `and ${all.length - most} more` : !all.length && "None";
  return html("ul", { class: "plain" }, items, rest && html("li", { class: "muted" }, rest));
}

/**
 * A field for a new name, which says why it refuses one.
 * @param {string} label
 */
export function nameField(label) {
  const rule =
    "1 to 63 letters, digits, dots, dashes and underscores, starting with a letter or a digit";
  const pattern = "\\s*[A-Za-z0-9][\\w.\\-]{0,62}\\s*";
  const plain = { autocapitalize: "off", autocomplete: "off", spellcheck: "false" };
  return html("input", { "aria-label": label, pattern, title: rule, ...plain });
}
