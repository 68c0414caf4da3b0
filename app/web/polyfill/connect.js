// Opening a context's socket, and finding out why it would not open.

import { SUBPROTOCOL } from "./frames.js";
import { notSupported } from "./idl.js";
import { Link } from "./link.js";
import { watchTcpSocket } from "./node.js";

/** @typedef {{url?: string | URL, token?: string}} Address */

const USUAL_CAUSES =
  "Is it running, does --allow-origin cover this page, and does it need a token?";
const MIXED_CONTENT =
  "An https page may not call an http server (mixed content). " +
  "Start the server with --tls-cert and --tls-key, and use its https address.";

/** @param {URL} endpoint */
const isLoopback = ({ hostname }) => /^(127\.[\d.]+|\[::1\]|(.+\.)?localhost)$/.test(hostname);

/** @param {URL} endpoint */
async function deniedPermission(endpoint) {
  // Chromium first had one permission for both kinds of address.
  const names = [
    isLoopback(endpoint) ? "loopback-network" : "local-network",
    "local-network-access",
  ];
  for (const name of /** @type {PermissionName[]} */ (names)) {
    const status = await globalThis.navigator?.permissions?.query({ name }).catch(() => undefined);
    if (status) return status.state === "denied";
  }
  return false;
}

/**
 * A socket that fails tells its script nothing, so this gathers what else the browser shows.
 * @param {URL} endpoint
 */
function watchObstacles(endpoint) {
  let breaksPolicy = false;
  /** @param {any} violation */
  const note = ({ blockedURI, disposition }) => {
    breaksPolicy ||= disposition === "enforce" && blockedURI.startsWith(endpoint.origin);
  };
  globalThis.addEventListener?.("securitypolicyviolation", note);
  return {
    stop: () => globalThis.removeEventListener?.("securitypolicyviolation", note),

    /** @param {any} error */
    async advice(error) {
      const isDenied = await deniedPermission(endpoint);
      await new Promise((resolve) => setTimeout(resolve)); // a violation is a task of its own
      if (breaksPolicy) {
        return `The page's Content Security Policy forbids it. Add ${endpoint.origin} to connect-src.`;
      }
      if (error.name === "SecurityError" && endpoint.protocol === "ws:") return MIXED_CONTENT;
      if (!isDenied) return USUAL_CAUSES;
      return (
        "The browser denies this site the permission for local networks; allow it in the site's " +
        `settings. If the server is not local: ${USUAL_CAUSES}`
      );
    },
  };
}

/**
 * @param {Address} address
 * @returns {Promise<{link: Link, greeting: import("./link.js").Greeting}>}
 */
export async function connect({ url, token }) {
  if (!url) throw notSupported("the server's address is unknown; call install({ url })");
  if (!globalThis.WebSocket) {
    throw notSupported("WebSocket is missing; Node 20 needs --experimental-websocket");
  }
  const endpoint = new URL(url, globalThis.location?.href);
  endpoint.protocol = endpoint.protocol.replace("http", "ws");
  endpoint.pathname = endpoint.pathname.replace(/\/?$/, "/v1/context");
  const obstacles = watchObstacles(endpoint);
  let [link, hasOpened] = [/** @type {Link | undefined} */ (undefined), false];
  const tcp = watchTcpSocket((socket) => link?.unrefWhenIdle(socket));
  try {
    const offered = [SUBPROTOCOL, ...tcp.marks, ...(token ? [`bearer.${token}`] : [])];
    const socket = new WebSocket(endpoint, offered);
    socket.onopen = () => (hasOpened = true);
    link = new Link(socket);
    return { link, greeting: await link.greeting() };
  } catch (error) {
    const cause = link?.lostBecause ?? `${error}`.replace(/\.$/, "");
    const advice = hasOpened ? "" : `. ${await obstacles.advice(error)}`;
    throw notSupported(`no context from ${url}: ${cause}${advice}`);
  } finally {
    obstacles.stop();
    tcp.stop();
  }
}
