// The `limits` option, which narrows a context to what another implementation supports.

import { MLGraphBuilder } from "./builder.js";
import { NARROWED } from "./descriptors.js";
import { download } from "./download.js";
import { check, shown, toBytes } from "./idl.js";
import { minimumLimits } from "./minimum.js";

/** @import { Limits, TensorLimits } from "./descriptors.js" */
/** @typedef {Record<string, any>} Saved Another implementation's `opSupportLimits()`. */
/** @typedef {() => Promise<(served: Limits) => Limits>} LimitsLoader */

const GRAPH_ENDS = ["input", "constant", "output"];
const FORMS = 'give "minimum", or a saved opSupportLimits() as an object, as JSON or by its URL';

/** @param {unknown} value */
const isDictionary = (value) => shown(value) === "[object Object]";

/** @param {any} value */
const isCount = (value) => Number.isInteger(value) && value >= 0;

/**
 * @param {unknown} holds
 * @param {string} path
 * @param {unknown} value
 * @param {string} wanted
 */
function checkMember(holds, path, value, wanted) {
  check(holds, () => `limits.${path} is ${JSON.stringify(value)}; it should be ${wanted}`);
}

/**
 * Older browsers report no `rankRange`, so it may be missing.
 * @param {any} given
 * @param {string} path
 */
function checkSavedTensor(given, path) {
  checkMember(isDictionary(given), path, given, "an object with dataTypes and rankRange");
  const { dataTypes, rankRange: ranks = { min: 0, max: 0 } } = given;
  const isList = Array.isArray(dataTypes) && dataTypes.every((x) => typeof x === "string");
  checkMember(isList, `${path}.dataTypes`, dataTypes, "a list of data types");
  const isRange = isCount(ranks?.min) && isCount(ranks.max) && ranks.min <= ranks.max;
  checkMember(isRange, `${path}.rankRange`, ranks, "{ min, max }, with 0 <= min <= max");
}

/**
 * Parse and check saved limits.
 * @param {string} json
 * @returns {Saved}
 */
function parse(json, origin = "limits") {
  let saved;
  try {
    saved = JSON.parse(json.trim()); // trim() also drops a byte order mark
  } catch (error) {
    throw new TypeError(`${origin} is not valid JSON: ${error}`, { cause: error });
  }
  // Copying the result of JSON.stringify() from a browser's console quotes it once more.
  if (typeof saved === "string") return parse(saved, origin);
  check(
    isDictionary(saved) && GRAPH_ENDS.every((end) => end in saved),
    `${origin} is no opSupportLimits(), which has the members ${GRAPH_ENDS.join(", ")}; ${FORMS}`,
  );
  const { preferredInputLayout: layout = "nchw", maxTensorByteLength: most = 0, ...rest } = saved;
  checkMember(["nchw", "nhwc"].includes(layout), "preferredInputLayout", layout, "nchw or nhwc");
  checkMember(isCount(most), "maxTensorByteLength", most, "a whole number of bytes");
  for (const end of GRAPH_ENDS) checkSavedTensor(rest[end], end);
  for (const [name, table] of Object.entries(rest)) {
    // Members that are no operator of ours are ignored, since the other side may be newer.
    if (!Object.hasOwn(MLGraphBuilder.prototype, name) || GRAPH_ENDS.includes(name)) continue;
    checkMember(isDictionary(table), name, table, "an object with its operands' limits");
    for (const [operand, x] of Object.entries(table)) checkSavedTensor(x, `${name}.${operand}`);
  }
  return saved;
}

/** @param {string} address */
async function fetchSaved(address) {
  const content = await download(address).catch((cause) => {
    throw new TypeError(`limits is ${shown(address)}, which cannot be read (${cause}); ${FORMS}`, {
      cause,
    });
  });
  const bytes = toBytes(content, "limits");
  // Windows tools save text as UTF-16, with this byte order mark.
  const encoding = { 0xff: "utf-16le", 0xfe: "utf-16be" }[bytes[0]] ?? "utf-8";
  return parse(new TextDecoder(encoding).decode(bytes), `the limits file ${shown(address)}`);
}

/**
 * @param {TensorLimits} served
 * @param {Partial<TensorLimits>} other
 * @returns {TensorLimits}
 */
function narrowTensor(served, { dataTypes = served.dataTypes, rankRange = served.rankRange } = {}) {
  const min = Math.max(served.rankRange.min, rankRange.min);
  const max = Math.min(served.rankRange.max, rankRange.max);
  const common = served.dataTypes.filter((type) => min <= max && dataTypes.includes(type));
  return { dataTypes: common, rankRange: { min, max: Math.max(min, max) }, [NARROWED]: true };
}

/**
 * Return what both the server and the other implementation support.
 * @param {Limits} served
 * @param {Saved} other
 * @returns {Limits}
 */
function narrow(served, other) {
  const { preferredInputLayout, maxTensorByteLength, ...tables } = served;
  const common = Object.entries(tables)
    .filter(([name]) => name in other)
    .map(([name, own]) => {
      if (GRAPH_ENDS.includes(name)) return [name, narrowTensor(own, other[name])];
      const operands = Object.keys(own).map((x) => [x, narrowTensor(own[x], other[name][x])]);
      return [name, Object.fromEntries(operands)];
    });
  return {
    preferredInputLayout: other.preferredInputLayout ?? preferredInputLayout,
    maxTensorByteLength: Math.min(maxTensorByteLength, other.maxTensorByteLength ?? Infinity),
    ...Object.fromEntries(common),
  };
}

/**
 * Read the `limits` option. A mistake in an object or in JSON throws here, and one in a file
 * rejects the loader's promise.
 * @param {unknown} option
 * @returns {LimitsLoader} It resolves with the function that narrows a server's limits.
 */
export function limitsLoader(option) {
  if (option === undefined) return async () => (served) => served;
  if (option === "minimum") return async () => (served) => narrow(served, minimumLimits(served));
  const text = isDictionary(option) ? JSON.stringify(option) : option;
  check(
    text instanceof URL || (typeof text === "string" && text.trim()),
    () => `limits is ${shown(option)}; ${FORMS}`,
  );
  const given = /^\s*["[{]/.test(`${text}`) ? parse(`${text}`) : undefined;
  return async () => {
    const saved = given ?? (await fetchSaved(`${text}`));
    return (served) => narrow(served, saved);
  };
}
