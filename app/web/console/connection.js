// The console's one notion of whether the server can be reached, and the header that shows it.

import { byId } from "./dom.js";

const PROBE_EVERY_MS = 1500;
const PATIENCE_MS = 5000;
const UNAVAILABLE = 503;
const CATCHES_UP = "What you see may be out of date. This page keeps trying.";
const STATES = {
  connecting: ["Connecting…", ""],
  connected: ["Connected", ""],
  offline: ["Offline", `The server cannot be reached. ${CATCHES_UP}`],
  silent: ["Not answering", `The server is not answering. ${CATCHES_UP}`],
  unready: ["Not ready", `The server is not ready; it may be restarting. ${CATCHES_UP}`],
  locked: ["Needs a token", "This server needs a token."],
};

/** The error of a request that the server never handled. Repeat it once connected. */
export class Outage extends Error {}

/** @type {keyof typeof STATES} What the last probe or request found. */
let reach = "connecting";
let isLocked = false;
const events = new EventTarget();

function state() {
  return isLocked && reach === "connected" ? "locked" : reach;
}

export function isInterrupted() {
  return state() !== "connected" && state() !== "connecting";
}

/** Returns the text to show in place of content that waits for the server or the token. */
export function waitingWords() {
  return `Waiting for the ${state() === "locked" ? "token" : "server"}…`;
}

/** @param {() => void} change */
function update(change) {
  const [before, wasInterrupted] = [state(), isInterrupted()];
  change();
  if (state() === before) return;
  const [word, explanation] = STATES[state()];
  document.body.dataset.connection = state();
  byId("connection").textContent = word;
  byId("outage-text").textContent = explanation;
  byId("outage").hidden = !explanation;
  byId("enter-token").hidden = state() !== "locked";
  if (wasInterrupted && !isInterrupted()) events.dispatchEvent(new Event("reconnect"));
}

/** Marks the server as offline until a probe reaches it, and returns the error to throw. */
export function reportOutage() {
  update(() => (reach = "offline"));
  return new Outage("The server did not answer.");
}

/** @param {boolean} locked Whether the user has been asked for a token, and gave none. */
export function setLocked(locked) {
  update(() => (isLocked = locked));
}

/** @param {() => void} listener */
export function onReconnect(listener) {
  events.addEventListener("reconnect", listener);
}

/** @param {AbortSignal} signal */
export async function whenConnected(signal) {
  signal.throwIfAborted();
  if (!isInterrupted()) return;
  await new Promise((resolve, reject) => {
    events.addEventListener("reconnect", resolve, { once: true, signal });
    signal.addEventListener("abort", () => reject(signal.reason));
  });
}

/** @returns {Promise<keyof typeof STATES>} */
async function probe() {
  const signal = AbortSignal.timeout(PATIENCE_MS);
  try {
    const { ok, status } = await fetch("readyz", { method: "HEAD", cache: "no-store", signal });
    return ok ? "connected" : status === UNAVAILABLE ? "unready" : "offline";
  } catch {
    return signal.aborted ? "silent" : "offline";
  }
}

export async function watchConnection() {
  const found = await probe();
  update(() => (reach = found));
  setTimeout(watchConnection, PROBE_EVERY_MS);
}
