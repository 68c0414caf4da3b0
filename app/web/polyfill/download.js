// Reading a file by its URL, or in Node also by its path.

import { nodeModule } from "./node.js";

/**
 * @param {unknown} source
 * @returns {source is string}
 */
export const isPath = (source) =>
  typeof source === "string" && Boolean(nodeModule("fs/promises")) && !/^\w\w+:/.test(source);

/**
 * @param {string} address
 * @returns {Promise<ArrayBuffer | Uint8Array>}
 */
export async function download(address) {
  const files = nodeModule("fs/promises");
  if (isPath(address)) return files.readFile(address);
  if (files && /^file:/.test(address)) return files.readFile(new URL(address));
  const response = await fetch(address);
  if (!response.ok) throw new Error(`cannot fetch ${address}: status ${response.status}`);
  return response.arrayBuffer();
}
