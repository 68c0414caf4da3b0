// The server's token: where it comes from, and asking for it.

import { setLocked } from "./connection.js";
import { byId } from "./dom.js";

const KEY = "webnn-token";
const RECHECK_EVERY_MS = 3000;

const [dialog, input] = [byId("token-dialog"), byId("token-input")];
/** @type {Promise<boolean> | null} Requests that are refused together share one question. */
let question = null;
/** @type {(isWorthRepeating: boolean) => void} Settles the question. */
let answer = () => {};

export function token() {
  return sessionStorage.getItem(KEY);
}

/** Returns whether the server needs a token, as far as the console has seen. */
export function isGuarded() {
  return Boolean(token() || question);
}

/** @returns {Record<string, string>} */
export function tokenHeaders() {
  return token() ? { authorization: `Bearer ${token()}` } : {};
}

/** Takes down the prompt and the banner, and has the refused requests repeated. */
function unlock() {
  question = null;
  answer(true);
  dialog.close();
  setLocked(false);
}

/** @param {string} given */
function keep(given) {
  sessionStorage.setItem(KEY, given);
  unlock();
}

/** Keeps the token of a `#token=` link, and takes it out of the address bar and the history. */
export function adoptTokenFromAddress() {
  if (!location.hash.startsWith("#token=")) return;
  const given = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("token");
  history.replaceState(null, "", location.pathname);
  if (given && /^[!-~]+$/.test(given)) keep(given);
}

/** @returns {Promise<boolean>} */
function ask() {
  byId("token-refused").hidden = !token();
  input.value = dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (answer = resolve));
}

/** Notices that a server which refused has been started again without the need for a token. */
async function recheck() {
  const reply = question && fetch("v1/limits", { headers: tokenHeaders() }).catch(() => null);
  if ((await reply)?.ok) unlock();
  setTimeout(recheck, RECHECK_EVERY_MS);
}

/**
 * Asks for the token, and resolves to whether the user gave one. Once they have declined, only the
 * banner's button asks again.
 */
export function askForToken() {
  return (question ??= ask());
}

byId("enter-token").addEventListener("click", () => (question = ask()));
dialog.addEventListener("close", () => {
  if (!question || dialog.open) return; // `unlock` closed it
  if (dialog.returnValue) return keep(input.value.trim());
  answer(false);
  setLocked(true);
});
recheck();
