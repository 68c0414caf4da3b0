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
  const [, offset] = message.match(/^not valid JSON.*?\(char (\d+)\)/) ?? [];
  if (offset === undefined) return null;
  // The server counts code points.
  const start = Math.min([...text].slice(0, Number(offset)).join("").length, text.length - 1);
  const span = { start: Math.max(start, 0), end: start + 1 };
  return { span, place: `Line ${line(span)}` };
}
