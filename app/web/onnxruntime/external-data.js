// In Node, finding the files of external data that lie beside a model on disk.

import { check, shown } from "../polyfill/idl.js";
import { nodeModule } from "../polyfill/node.js";

/**
 * The fields of onnx.proto that can lead to a tensor: each message's type, by its field number.
 * @type {Record<string, Record<number, string>>}
 */
const CHILDREN = {
  model: { 7: "graph", 25: "function" },
  function: { 7: "node", 11: "attribute" },
  graph: { 1: "node", 5: "tensor", 15: "sparse" },
  node: { 5: "attribute" },
  attribute: { 5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse" },
  sparse: { 1: "tensor", 2: "tensor" },
};
const [EXTERNAL_DATA, DATA_LOCATION, IS_EXTERNAL] = [13, 14, 1]; // of a tensor
const [KEY, VALUE] = [1, 2]; // of an entry of its external data
const [VARINT, FIXED_64, DELIMITED, FIXED_32] = [0, 1, 2, 5]; // protobuf's wire types

/**
 * Yield the number and the value of each integer or length-delimited field of a protobuf message.
 * It stops at malformed bytes, which the server's importer will explain.
 * @param {Uint8Array} message
 * @returns {Generator<[number, any]>}
 */
function* fields(message) {
  let at = 0;
  function varint() {
    let value = 0;
    for (let scale = 1; at < message.length; scale *= 128) {
      value += (message[at] & 127) * scale;
      if (message[at++] < 128) break;
    }
    return value;
  }
  while (at < message.length) {
    const tag = varint();
    const [number, wireType] = [tag >>> 3, tag & 7];
    if (wireType === VARINT) {
      yield [number, varint()];
    } else if (wireType === DELIMITED) {
      const length = varint();
      yield [number, message.subarray(at, (at += length))];
    } else if (wireType === FIXED_64 || wireType === FIXED_32) {
      at += wireType === FIXED_64 ? 8 : 4;
    } else {
      return;
    }
  }
}

/**
 * Return the location of a tensor's external data, if it has any.
 * @param {Uint8Array} tensor
 */
function locationOf(tensor) {
  let [location, isExternal] = ["", false];
  for (const [number, value] of fields(tensor)) {
    if (number === DATA_LOCATION) isExternal = value === IS_EXTERNAL;
    if (number !== EXTERNAL_DATA) continue;
    const entry = new Map(fields(value));
    const text = (/** @type {number} */ field) => new TextDecoder().decode(entry.get(field));
    if (text(KEY) === "location") location = text(VALUE);
  }
  return isExternal ? location : undefined;
}

/**
 * Return the locations of all the external data that a model names, as the importer spells them.
 * @param {Uint8Array} model
 */
function locationsIn(model) {
  /** @type {Set<string>} */
  const found = new Set();
  /** @type {[string, Uint8Array][]} */
  const messages = [["model", model]];
  for (const [type, message] of messages) {
    if (type === "tensor") {
      const location = locationOf(message);
      if (location) found.add(nodeModule("path").posix.normalize(location.replaceAll("\\", "/")));
      continue;
    }
    for (const [number, value] of fields(message)) {
      const child = CHILDREN[type][number];
      if (child && typeof value !== "number") messages.push([child, value]);
    }
  }
  return [...found];
}

/**
 * Return the path of a data file. A model may not name files outside its folder, since they are
 * sent to the server. A link may also lead to where the model's own does, as in Hugging Face's cache.
 * @param {string} modelPath
 * @param {string} location
 * @returns {Promise<string>}
 */
async function pathBeside(modelPath, location) {
  const [{ dirname, isAbsolute, join, sep }, { realpath }] = ["path", "fs/promises"].map(
    nodeModule,
  );
  const [file, folder] = [`the model's data file ${shown(location)}`, dirname(modelPath)];
  check(!isAbsolute(location) && location.split("/")[0] !== "..", `${file} is outside its folder`);
  const path = await realpath(join(folder, location)).catch((/** @type {Error} */ cause) => {
    throw new Error(`${file} is not beside ${modelPath}`, { cause });
  });
  const isInside = path.startsWith(join(await realpath(folder), sep));
  const isWithModel = dirname(path) === dirname(await realpath(modelPath));
  check(isInside || isWithModel, `${file} is a link out of its folder`);
  return path;
}

/**
 * Return the data files that a model on disk needs beyond those given, in the form of `externalData`.
 * @param {string} modelPath
 * @param {Uint8Array} model
 * @param {string[]} given Their locations. As on the server, a file's name alone matches too.
 */
export function dataBeside(modelPath, model, given) {
  const { basename } = nodeModule("path").posix;
  const missing = locationsIn(model).filter(
    (location) => !given.includes(location) && !given.includes(basename(location)),
  );
  return Promise.all(
    missing.map(async (path) => ({ path, data: await pathBeside(modelPath, path) })),
  );
}
