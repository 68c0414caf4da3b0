// The server's token: where it comes from, and asking for it.

import { setLocked } from "./connection.js";
import { answerOf, byId } from "./dom.js";

const KEY = "webnn-token";

/** @type {Promise<boolean> | null} Requests that are refused together share one question. */
let question = null;

export function token() {
  return sessionStorage.getItem(KEY);
}

/** Returns whether the server needs a token, as far as the console has seen. */
export function isGuarded() {
  return Boolean(token() || question);
}

/** @param {string} given */
function keep(given) {
  sessionStorage.setItem(KEY, given);
  question = null;
  setLocked(false);
}

/** Keeps the token of a `#token=` link, and takes it out of the address bar and the history. */
export function adoptTokenFromAddress() {
  if (!location.hash.startsWith("#token=")) return;
  const given = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("token");
  history.replaceState(null, "", location.pathname);
  if (given && /^[!-~]+$/.test(given)) keep(given);
}

async function ask() {
  const input = byId("token-input");
  byId("token-refused").hidden = !token();
  input.value = "";
  const isGiven = await answerOf(byId("token-dialog"));
  if (isGiven) keep(input.value.trim());
  else setLocked(true);
  return isGiven;
}

/**
 * Asks for the token, and resolves to whether the user gave one. Once they have declined, only the
 * banner's button asks again.
 */
export function askForToken() {
  return (question ??= ask());
}

byId("enter-token").addEventListener("click", () => (question = ask()));
