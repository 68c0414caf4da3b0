// The error along the graph: a bar for each operator, on a logarithmic scale.

import { html, svg } from "../dom.js";

/** @typedef {{name: string, share: number, state: string}} Point */

const [LOWEST, HIGHEST] = [-4, 6]; // powers of ten of the allowance
const STATES = {
  right: "right",
  wrong: "wrong alone",
  together: "wrong together",
  refused: "refused",
};
const TICKS = { 1e-3: "0.001×", 1: "allowed", 1e3: "1,000×" };

/**
 * Returns how high a share of the allowance stands, from 1 to 100.
 * @param {number} share
 */
function height(share) {
  return Math.min(Math.max((100 * (Math.log10(share) - LOWEST)) / (HIGHEST - LOWEST), 1), 100);
}

/**
 * @param {Point} point
 * @param {number} at
 */
function bar({ name, share, state }, at) {
  const tall = state === "refused" ? 100 : height(share);
  const about = state === "refused" ? state : `${share.toPrecision(2)} of the allowed error`;
  const box = { x: at + 0.1, y: 100 - tall, width: 0.8, height: tall, "data-state": state };
  return state !== "waiting" && svg("rect", box, svg("title", {}, `${name}: ${about}`));
}

/** @param {Point[]} points One for each operator, in the graph's order. */
export function picture(points) {
  const frame = { viewBox: `0 0 ${Math.max(points.length, 20)} 100`, preserveAspectRatio: "none" };
  const ticks = Object.entries(TICKS).flatMap(([share, text]) => {
    const y = `${100 - height(Number(share))}%`;
    return [
      svg("line", { x1: 0, x2: "100%", y1: y, y2: y, class: share === "1" && "limit" }),
      svg("text", { x: -6, y, dy: 4 }, text),
    ];
  });
  const label = `The worst error of each of ${points.length} operators, in the graph’s order`;
  const legend = Object.entries(STATES).map(([state, text]) =>
    html("span", { "data-state": state }, text),
  );
  return [
    html("h2", {}, "Error along the graph"),
    svg("svg", { role: "img", "aria-label": label }, ticks, svg("svg", frame, points.map(bar))),
    html("p", { class: "legend muted" }, `${label}. Point at a bar for its name.`, legend),
  ];
}
