// What the console says in place of content, or about a failure.

import { Outage, onReconnect, waitingWords } from "./connection.js";
import { html } from "./dom.js";

/** @param {...import('./dom.js').Child} text */
export function emptyNote(...text) {
  return html("p", { class: "empty" }, text);
}

/**
 * Builds a notice for an error. A notice about an outage disappears when the outage ends.
 * @param {unknown} error
 */
export function problemNotice(error) {
  const text = error instanceof Error ? error.message : String(error);
  const kind = error instanceof Outage ? "notice passing" : "notice";
  return html("p", { class: kind, role: "alert" }, text);
}

/**
 * Builds a notice that tells what happened, where nothing has failed.
 * @param {...import('./dom.js').Child} text
 */
export function remark(...text) {
  return html("p", { class: "notice remark", role: "alert" }, text);
}

/**
 * Builds what stands in for content that failed to load. In an outage that is a waiting note, since
 * the content loads again on reconnecting.
 * @param {unknown} error
 */
export function loadFailure(error) {
  return error instanceof Outage ? emptyNote(waitingWords()) : problemNotice(error);
}

onReconnect(() => document.querySelectorAll(".passing").forEach((notice) => notice.remove()));
