// Calls to the server, with the token where it asks for one.

import { Outage, reportOutage, whenConnected } from "./connection.js";
import { askForToken, token, tokenHeaders } from "./token.js";

const UNAUTHORIZED = 401;
const CONFLICT = 409;
const BUSY = 503;
const PROXY_FAILURES = [502, 503, 504];
const MOST_RETRIES = 5;

/**
 * @typedef {object} Options
 * @property {string | Blob | FormData} [body] A string is JSON.
 * @property {AbortSignal} [signal]
 * @property {boolean} [asFile] Give the reply as a Blob.
 * @property {(done: number, total: number) => void} [onProgress] Of the body, or else of the reply.
 */

export class TokenNeeded extends Outage {}

/** A problem document. */
export class ApiError extends Error {
  /** @param {{detail: string, name: string, status: number, pointer?: string}} problem */
  constructor({ detail, name, status, pointer = "" }) {
    super(detail);
    this.name = name;
    this.status = status;
    this.pointer = pointer;
  }
}

/**
 * Returns an error handler that words the refusal of a request which another change has overtaken.
 * @param {string} message
 */
export function onConflict(message) {
  return (/** @type {unknown} */ error) => {
    throw error instanceof ApiError && error.status === CONFLICT ? new Error(message) : error;
  };
}

/**
 * Resolves a path against the page, so that the console also works behind a path prefix.
 * @param {string} path
 */
export function serverUrl(path) {
  return new URL(path, document.baseURI).href;
}

/**
 * Sends one request. It uses XMLHttpRequest, because fetch() cannot report an upload's progress.
 * @param {string} method
 * @param {string} path
 * @param {Options} options
 * @returns {Promise<XMLHttpRequest>}
 */
function exchange(method, path, { body, signal, asFile, onProgress }) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const call = new XMLHttpRequest();
    call.open(method, serverUrl(path));
    for (const header of Object.entries(tokenHeaders())) call.setRequestHeader(...header);
    if (typeof body === "string") call.setRequestHeader("content-type", "application/json");
    if (asFile) call.responseType = "blob";
    if (onProgress)
      (body ? call.upload : call).onprogress = (at) => onProgress(at.loaded, at.total);
    const abort = () => call.abort();
    signal?.addEventListener("abort", abort);
    call.onloadend = () => {
      signal?.removeEventListener("abort", abort);
      if (signal?.aborted) reject(signal.reason);
      else if (call.status) resolve(call);
      else reject(reportOutage());
    };
    call.send(body);
  });
}

/** @param {XMLHttpRequest} reply */
async function failure(reply) {
  if (reply.getResponseHeader("content-type") === "application/problem+json") {
    return new ApiError(await new Response(reply.response).json());
  }
  if (PROXY_FAILURES.includes(reply.status)) return reportOutage();
  return new Error(`The server answered ${reply.status}.`);
}

/**
 * @param {string} method
 * @param {string} path
 * @param {Options} options
 * @returns {Promise<any>}
 */
export async function request(method, path, options = {}, retries = MOST_RETRIES) {
  const sent = token();
  const reply = await exchange(method, path, options);
  if (reply.status < 300)
    return options.asFile ? reply.response : JSON.parse(reply.response || "null");
  if (reply.status === UNAUTHORIZED) {
    if (sent === token() && !(await askForToken())) throw new TokenNeeded("This needs the token.");
    return request(method, path, options, retries);
  }
  const seconds = Number(reply.getResponseHeader("retry-after"));
  if (reply.status !== BUSY || !seconds || !retries) throw await failure(reply);
  const pause = new Promise((resolve) => setTimeout(resolve, seconds * 1000));
  await unlessAborted(pause, options.signal);
  return request(method, path, options, retries - 1);
}

/**
 * Runs an action, and again after an outage that cuts it short. It does so only once, since the
 * action may be what brings the server down.
 * @template T
 * @param {() => Promise<T>} action
 * @param {AbortSignal} signal
 * @param {() => void} onWait
 * @returns {Promise<T>}
 */
export async function outlastingOutage(action, signal, onWait) {
  for (let outages = 0; ;) {
    try {
      return await action();
    } catch (error) {
      if (!(error instanceof TokenNeeded || (error instanceof Outage && !outages++))) throw error;
    }
    onWait();
    await whenConnected(signal);
  }
}

/**
 * @template T
 * @param {Promise<T>} promise
 * @param {AbortSignal} [signal]
 * @returns {Promise<T>}
 */
export function unlessAborted(promise, signal) {
  return new Promise((resolve, reject) => {
    const abort = () => reject(signal?.reason);
    if (signal?.aborted) abort();
    signal?.addEventListener("abort", abort);
    promise.then(resolve, reject).finally(() => signal?.removeEventListener("abort", abort));
  });
}

/**
 * @param {string} path
 * @param {AbortSignal} [signal]
 */
export function get(path, signal) {
  return request("GET", path, { signal });
}

/**
 * @param {string} path
 * @param {string} [body]
 * @param {AbortSignal} [signal]
 */
export function post(path, body, signal) {
  return request("POST", path, { body, signal });
}
