// What only Node needs. Its modules are looked up at run time, so that bundlers never see them.

/**
 * Return one of Node's own modules, or nothing in a browser.
 * @param {string} name
 * @returns {any}
 */
export const nodeModule = (name) =>
  Reflect.get(globalThis, "process")?.getBuiltinModule?.(`node:${name}`);

/** @typedef {{ref(): void, unref(): void}} TcpSocket */

const REQUEST_SENT = "undici:client:sendHeaders";

/**
 * Watch for the TCP socket of a WebSocket that is about to open, and pass it to `onFound`.
 * Node's WebSocket has no `unref`, so that is the only way to let the process exit while it is open.
 * @param {(socket: TcpSocket) => void} onFound
 * @returns {{marks: string[], stop: () => void}} Offer `marks` as further subprotocols: they tell
 *   this handshake from others.
 */
export function watchTcpSocket(onFound) {
  const diagnostics = nodeModule("diagnostics_channel");
  if (!diagnostics) return { marks: [], stop() {} };
  const mark = `socket.${nodeModule("crypto").randomUUID()}`;
  /** @param {{headers: string, socket: TcpSocket}} request */
  const inspect = ({ headers, socket }) => `${headers}`.includes(mark) && onFound(socket);
  diagnostics.subscribe(REQUEST_SENT, inspect);
  return { marks: [mark], stop: () => diagnostics.unsubscribe(REQUEST_SENT, inspect) };
}
