// Calls to the server, with the token where it asks for one.

import { byId } from "./dom.js";

const TOKEN_KEY = "webnn-token";
const UNAUTHORIZED = 401;
const BUSY = 503;
const MOST_RETRIES = 5;

/** A problem document. */
export class ApiError extends Error {
  /** @param {{detail: string, name: string, pointer?: string}} problem */
  constructor({ detail, name, pointer = "" }) {
    super(detail);
    this.name = name;
    this.pointer = pointer;
  }
}

/**
 * Relative to the page, so that the console also works behind a path prefix.
 * @param {string} path
 */
export function serverUrl(path) {
  return new URL(path, document.baseURI).href;
}

export function token() {
  return sessionStorage.getItem(TOKEN_KEY);
}

/** Keeps the token of a `#token=` link, and takes it out of the address bar and the history. */
export function adoptTokenFromAddress() {
  if (!location.hash.startsWith("#token=")) return;
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  if (given && /^[!-~]+$/.test(given)) sessionStorage.setItem(TOKEN_KEY, given);
  history.replaceState(null, "", location.pathname);
}

/** @type {Promise<boolean> | null} Requests that are refused together share one question. */
let question = null;

/** Whether the user gave a token. */
function askForToken() {
  question ??= new Promise((resolve) => {
    const [dialog, input] = [byId("token-dialog"), byId("token-input")];
    byId("token-refused").hidden = !token();
    dialog.returnValue = input.value = "";
    dialog.onclose = () => {
      if (dialog.returnValue) sessionStorage.setItem(TOKEN_KEY, input.value.trim());
      question = null;
      resolve(Boolean(dialog.returnValue));
    };
    dialog.showModal();
  });
  return question;
}

/**
 * @param {string} path
 * @param {RequestInit} options
 * @returns {Promise<any>}
 */
async function request(path, options, retries = MOST_RETRIES) {
  const sent = token();
  const headers = { ...options.headers, ...(sent && { authorization: `Bearer ${sent}` }) };
  const response = await fetch(serverUrl(path), { ...options, headers }).catch((error) => {
    throw options.signal?.aborted ? error : new Error("The server did not answer. Is it running?");
  });
  if (response.ok) return response.json();
  if (response.status === UNAUTHORIZED && (sent !== token() || (await askForToken()))) {
    return request(path, options, retries);
  }
  const seconds = Number(response.headers.get("retry-after"));
  if (response.status === BUSY && seconds && retries) {
    await new Promise((resolve) => setTimeout(resolve, seconds * 1000));
    return request(path, options, retries - 1);
  }
  const isProblem = response.headers.get("content-type") === "application/problem+json";
  throw isProblem
    ? new ApiError(await response.json())
    : new Error(`The server answered ${response.status}.`);
}

/** @param {string} path */
export function get(path) {
  return request(path, {});
}

/**
 * @param {string} path
 * @param {string} [body]
 * @param {AbortSignal} [signal]
 */
export function post(path, body, signal) {
  return request(path, {
    method: "POST",
    body,
    signal,
    headers: { "content-type": "application/json" },
  });
}
