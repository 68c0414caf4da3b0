// The bytes of the protocol, which docs/protocol.md describes.

export const SUBPROTOCOL = "webnn.v1";
const PREFIX_BYTES = 8;
const encoder = new TextEncoder();
const decoder = new TextDecoder();

/**
 * @param {object} header
 * @param {Uint8Array} payload It is copied.
 */
export function encodeFrame(header, payload) {
  const json = encoder.encode(JSON.stringify(header));
  const frame = new Uint8Array(PREFIX_BYTES + json.length + payload.length);
  const prefix = new DataView(frame.buffer);
  prefix.setUint32(0, json.length, true);
  prefix.setUint32(4, payload.length, true);
  frame.set(json, PREFIX_BYTES);
  frame.set(payload, PREFIX_BYTES + json.length);
  return frame;
}

/**
 * @param {ArrayBuffer} message
 * @returns {Generator<{header: any, payload: Uint8Array}>}
 */
export function* decodeFrames(message) {
  const prefixes = new DataView(message);
  for (let at = 0; at < message.byteLength;) {
    const json = new Uint8Array(message, at + PREFIX_BYTES, prefixes.getUint32(at, true));
    const payloadAt = json.byteOffset + json.length;
    const payload = new Uint8Array(message, payloadAt, prefixes.getUint32(at + 4, true));
    yield { header: JSON.parse(decoder.decode(json)), payload };
    at = payloadAt + payload.length;
  }
}

/**
 * @param {Uint8Array[]} pieces
 * @param {Uint8Array<any>} whole
 * @returns {Uint8Array<ArrayBuffer>}
 */
export function concatenate(
  pieces,
  whole = new Uint8Array(pieces.reduce((total, piece) => total + piece.length, 0)),
) {
  let at = 0;
  for (const piece of pieces) {
    whole.set(piece, at);
    at += piece.length;
  }
  return whole;
}
