// Places in the text of a JSON document.

export const JSON_TOKEN = /"(?:[^"\\\n]|\\.)*"|[{}[\]]|[^\s"{}[\],:]+/g;

/** @typedef {{start: number, end: number}} Span */

/**
 * Where the value at a JSON pointer stands or, if there is none, its nearest ancestor.
 * @param {string} text Valid JSON.
 * @param {string} pointer
 * @returns {Span}
 */
export function locate(text, pointer) {
  const tokens = [...text.matchAll(JSON_TOKEN)];
  /** @param {number} at The first token of a value; gives the one after its last. */
  const skip = (at) => {
    let depth = 0;
    do {
      const [token] = tokens[at++];
      depth += Number(token === "{" || token === "[") - Number(token === "}" || token === "]");
    } while (depth > 0);
    return at;
  };
  /** @type {(parent: number, step: string) => number | undefined} */
  const child = (parent, step) => {
    const [isObject, end] = [tokens[parent][0] === "{", skip(parent) - 1];
    for (let at = parent + 1, index = 0; at < end; at = skip(at), index++) {
      if ((isObject ? JSON.parse(tokens[at++][0]) : String(index)) === step) return at;
    }
  };
  let first = 0;
  for (const step of pointer.split("/").slice(1)) {
    const found = child(first, step.replaceAll("~1", "/").replaceAll("~0", "~"));
    if (found === undefined) break;
    first = found;
  }
  const last = tokens[skip(first) - 1];
  return { start: tokens[first].index, end: last.index + last[0].length };
}

/** @param {RegExpExecArray} token */
function spanOf({ 0: token, index }) {
  return { start: index, end: index + token.length };
}

/**
 * Yields each member name that has already occurred in the same object.
 * @param {string} text
 */
function* repeatedNames(text) {
  const colon = /\s*:/y;
  /** @type {Set<string>[]} */
  const open = [];
  for (const found of text.matchAll(JSON_TOKEN)) {
    const [[token], names] = [found, open.at(-1)];
    colon.lastIndex = spanOf(found).end;
    if (token === "{") open.push(new Set());
    else if (token === "}") open.pop();
    else if (token[0] === '"' && colon.test(text)) {
      const name = JSON.parse(token);
      if (names?.has(name)) yield { name, span: spanOf(found) };
      names?.add(name);
    }
  }
}

/**
 * Finds the text that the server's JSON parser refused. Its message has a position only for syntax
 * errors.
 * @param {string} text
 * @param {string} message
 * @returns {Span | undefined}
 */
function unreadablePart(text, message) {
  if (message.endsWith("is defined twice in one JSON object")) {
    let first;
    for (const { name, span } of repeatedNames(text)) {
      if (message.startsWith(`the name '${name}'`)) return span;
      first ??= span;
    }
    return first;
  }
  if (message.startsWith("no type holds")) {
    const tokens = [...text.matchAll(JSON_TOKEN)];
    const huge = tokens.find(([token]) => /\d/.test(token) && Math.abs(+token) === Infinity);
    return huge && spanOf(huge);
  }
  const [, offset] = message.match(/^not valid JSON.*?\(char (\d+)\)/) ?? [];
  if (offset === undefined) return undefined;
  // The server counts code points.
  const before = [...text].slice(0, Number(offset)).join("");
  const start = Math.min(before.length, text.trimEnd().length - 1);
  return { start: Math.max(start, 0), end: start + 1 };
}

/**
 * The part of a graph that the server refused: the whole operator, if it is in one.
 * @param {string} text
 * @param {{message: string, pointer: string}} error
 * @returns {{span: Span, place: string} | null}
 */
export function locateFault(text, { message, pointer }) {
  /** @param {Span} span */
  const line = ({ start }) => text.slice(0, start).split("\n").length;
  if (pointer) {
    const [operator, index] = pointer.match(/^\/operators\/(\d+)/) ?? [];
    const span = locate(text, operator ?? pointer);
    const subject = operator ? `Operator ${Number(index) + 1}, line` : "Line";
    return { span, place: `${subject} ${line(span)}` };
  }
  const span = unreadablePart(text, message);
  return span ? { span, place: `Line ${line(span)}` } : null;
}
