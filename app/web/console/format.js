// Numbers, shapes and JSON as text.

import { readValue } from "./harness/tensors.js";

const LINE_WIDTH = 72;

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} count */
export function formatBytes(count) {
  const power = Math.min(Math.floor(Math.log2(count || 1) / 10), 3);
  return `${Number((count / 1024 ** power).toPrecision(4))} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

/** @param {number} milliseconds */
export function formatTime(milliseconds) {
  if (milliseconds >= 1000) return `${Number((milliseconds / 1000).toPrecision(3))} s`;
  const [amount, unit] = milliseconds < 1 ? [milliseconds * 1000, "µs"] : [milliseconds, "ms"];
  return `${Number(amount.toPrecision(3))} ${unit}`;
}

/** @param {{dataType: string, shape: (number | string | null)[]}} descriptor */
export function formatDescriptor({ dataType, shape }) {
  return `${dataType} [${shape.map((size) => size ?? "?").join(", ")}]`;
}

/**
 * Formats a value with the fewest digits that tell it from its neighbours in its type. A whole
 * number keeps all its digits, since zeros in their place would read as another number.
 * @param {string} dataType
 * @param {number | string} value
 */
export function formatValue(dataType, value) {
  if (Object.is(value, -0)) return "-0";
  if (typeof value === "string" || !dataType.startsWith("float")) return String(value);
  const held = Number(readValue(dataType, value));
  if (Number.isSafeInteger(held)) return String(held);
  const candidates = Array.from({ length: 9 }, (_, at) => Number(value.toPrecision(at + 1)));
  const shortest = candidates.find((short) => readValue(dataType, short) === held) ?? value;
  return Number.isInteger(held) ? shortest.toExponential() : String(shortest);
}

/**
 * @param {any} value
 * @param {(item: any) => string} write
 */
function members(value, write) {
  return Array.isArray(value)
    ? value.map((item) => write(item))
    : Object.entries(value).map(([key, item]) => `${JSON.stringify(key)}: ${write(item)}`);
}

/**
 * Formats a value as JSON on one line. Unlike JSON.stringify, it keeps the sign of -0.
 * @param {any} value
 * @returns {string}
 */
export function compactJson(value) {
  if (Object.is(value, -0)) return "-0.0";
  if (value === null || typeof value !== "object") return JSON.stringify(value);
  const inner = members(value, compactJson).join(", ");
  return Array.isArray(value) ? `[${inner}]` : `{${inner}}`;
}

/**
 * Formats a value as indented JSON, with short parts on one line and lists of numbers wrapped.
 * @param {any} value
 * @returns {string}
 */
export function readableJson(value, indent = "") {
  const line = compactJson(value);
  if (typeof value !== "object" || !value || indent.length + line.length <= LINE_WIDTH) return line;
  const [deeper, isList] = [`${indent}  `, Array.isArray(value)];
  const isFlat = isList && typeof value[0] !== "object";
  /** @type {string[]} */
  const lines = [];
  for (const member of members(value, (item) => readableJson(item, deeper))) {
    const longer = `${lines.at(-1)}, ${member}`;
    if (isFlat && lines.length && longer.length <= LINE_WIDTH) lines[lines.length - 1] = longer;
    else lines.push(deeper + member);
  }
  return `${isList ? "[" : "{"}\n${lines.join(",\n")}\n${indent}${isList ? "]" : "}"}`;
}
