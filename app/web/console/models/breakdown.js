// Where a model's time goes: along the run, by operator, and by layer.

import { disclosure, html, svg } from "../dom.js";
import { counted, formatTime } from "../format.js";
import { bar, hue, kernelRow, totalTime } from "../kernels.js";

/**
 * @typedef {import('../kernels.js').Kernel} Kernel
 * @typedef {Kernel & {index: number, kind: string, label: string, caption?: string, layer: string[], colour: string}} Placed
 * @typedef {{title: string, kernels: Placed[], children: () => Entry[]}} Group
 * @typedef {Group | Placed} Entry
 */

const COLOURED_KINDS = 6;
const OTHER_COLOUR = "hue-other";
// However large the model, no level of the tree has more rows than this.
const MOST_ROWS = 40;
const SLOWEST_SHOWN = 10;
const TIMELINE_COLUMNS = 64;
// A fused kernel's time is put down to its operator that is earliest here.
const BY_COST = [
  /^(matmul|gemm|conv|gru|lstm)|attention/i,
  /pool2d|^reduce|^softmax|normalization|^arg|^resample|^scatter|^cumulative/i,
  /^(?!reshape|transpose|(un)?squeeze|identity|slice|split|expand|cast)/,
  /./,
];

/** @param {Kernel} kernel */
function mainOperator({ name, operators }) {
  const [main] = BY_COST.flatMap(
    (pattern) => operators.findLast((each) => pattern.test(each.name)) ?? [],
  );
  return main ?? { name, label: "" };
}

/** @param {string} label An ONNX node's name, such as /encoder/layer.0/output/MatMul. */
function layerOf(label) {
  return label
    .split(label.includes("/") ? "/" : ".")
    .filter(Boolean)
    .slice(0, -1);
}

/**
 * Groups kernels by a property, with the slowest group first.
 * @param {Placed[]} kernels
 * @param {'kind' | 'colour'} key
 */
function splitBy(kernels, key) {
  const groups = [...Map.groupBy(kernels, (kernel) => kernel[key])];
  return groups.sort(([, a], [, b]) => totalTime(b) - totalTime(a));
}

/**
 * @param {Kernel[]} kernels
 * @returns {Placed[]}
 */
function place(kernels) {
  const placed = kernels.map((kernel, index) => {
    const { name, label } = mainOperator(kernel);
    return { ...kernel, index, kind: name, label, layer: layerOf(label), colour: OTHER_COLOUR };
  });
  for (const [rank, [, members]] of splitBy(placed, "kind").slice(0, COLOURED_KINDS).entries()) {
    for (const kernel of members) kernel.colour = hue(rank);
  }
  return placed;
}

/** @param {Entry} entry */
function kernelsOf(entry) {
  return "kernels" in entry ? entry.kernels : [entry];
}

/**
 * Merges neighbouring entries into ranges if there are too many to list.
 * @param {Entry[]} entries
 * @returns {Entry[]}
 */
function inRanges(entries) {
  if (entries.length <= MOST_ROWS) return entries;
  const size = 10 ** Math.ceil(Math.log10(entries.length / MOST_ROWS));
  /** @param {Entry} entry */
  const title = (entry) => ("title" in entry ? entry.title.split("/")[0] : `K${entry.index + 1}`);
  return [...Map.groupBy(entries, (_, at) => Math.floor(at / size)).values()].map((members) => {
    if (members.length === 1) return members[0];
    return {
      title: `${title(members[0])} … ${title(members[members.length - 1])}`,
      kernels: members.flatMap(kernelsOf),
      children: () => inRanges(members),
    };
  });
}

/**
 * How many steps of their layers all these kernels have in common.
 * @param {Placed[]} kernels
 */
function sharedDepth(kernels) {
  const { layer } = kernels[0];
  const depth = layer.findIndex((step, at) => kernels.some((kernel) => kernel.layer[at] !== step));
  return depth < 0 ? layer.length : depth;
}

/**
 * Groups kernels by layer, in the order in which the layers first run.
 * @param {Placed[]} kernels
 * @returns {Entry[]}
 */
function byLayer(kernels) {
  const depth = sharedDepth(kernels);
  const groups = [...Map.groupBy(kernels, (kernel) => kernel.layer[depth] ?? kernel)];
  return inRanges(
    groups.map(([key, members]) => {
      if (typeof key !== "string") return key;
      const title = members[0].layer.slice(depth, sharedDepth(members)).join("/");
      return { title, kernels: members, children: () => byLayer(members) };
    }),
  );
}

/**
 * @param {number} time
 * @param {number} total
 */
function share(time, total) {
  const percent = (100 * time) / total || 0;
  return percent > 0 && percent < 1 ? "<1%" : `${Math.round(percent)}%`;
}

/**
 * Builds a row for each entry, with its bar scaled against the slowest entry.
 * @param {Entry[]} entries
 * @param {number} total The whole model's time.
 * @returns {HTMLElement[]}
 */
function rows(entries, total) {
  const longest = Math.max(...entries.map((entry) => totalTime(kernelsOf(entry))));
  return entries.map((entry) => {
    if (!("kernels" in entry)) return kernelRow(entry, entry.index, longest);
    const time = totalTime(entry.kernels);
    const bars = splitBy(entry.kernels, "colour").map(([colour, members]) =>
      bar(totalTime(members) / longest, colour),
    );
    const title = `${entry.title}, ${counted(entry.kernels.length, "kernel")}`;
    const summary = [
      html("span", { class: "members", title }, entry.title),
      html("span", { class: "track" }, bars),
      html("span", { class: "time" }, formatTime(time)),
      html("span", { class: "time muted" }, share(time, total)),
    ];
    return disclosure({ class: "timed group" }, summary, () => rows(entry.children(), total));
  });
}

/**
 * Divides the run into equal intervals, each with the parts of the kernels that fall into it.
 * @param {Placed[]} kernels
 * @param {number} stretch
 */
function stretches(kernels, stretch) {
  /** @type {Placed[][]} */
  const columns = Array.from({ length: TIMELINE_COLUMNS }, () => []);
  let end = 0;
  for (const kernel of kernels) {
    const start = end;
    end += kernel.milliseconds ?? 0;
    for (let at = Math.floor(start / stretch); columns[at] && at * stretch < end; at++) {
      const milliseconds = Math.min(end, (at + 1) * stretch) - Math.max(start, at * stretch);
      columns[at].push({ ...kernel, milliseconds });
    }
  }
  return columns.filter((column) => column.length);
}

/**
 * Draws the run from start to end, with each column divided among the operators that ran then.
 * @param {Placed[]} kernels
 * @param {number} total
 */
function timeline(kernels, total) {
  const stretch = total / TIMELINE_COLUMNS;
  const colours = splitBy(kernels, "colour").map(([colour]) => colour);
  const columns = stretches(kernels, stretch).map((members, x) => {
    let y = 1;
    const blocks = colours.map((colour) => {
      const height = totalTime(members.filter((kernel) => kernel.colour === colour)) / stretch;
      y -= height;
      return height > 0 && svg("rect", { class: colour, x, y, width: 0.86, height });
    });
    const ends = new Set(
      [members[0], members[members.length - 1]].map(({ index }) => `K${index + 1}`),
    );
    const layer = members[0].layer.slice(0, sharedDepth(members)).join("/");
    return svg("g", {}, svg("title", {}, `${[...ends].join(" … ")} ${layer}`), blocks);
  });
  const frame = { viewBox: `0 0 ${TIMELINE_COLUMNS} 1`, preserveAspectRatio: "none" };
  const label = "The run from start to end, coloured by operator";
  return svg("svg", { class: "timeline", ...frame, role: "img", "aria-label": label }, columns);
}

/**
 * Lists the slowest kernels under their labels, and the rest as one group.
 * @param {Placed[]} kernels
 * @returns {Entry[]}
 */
function slowestOf(kernels) {
  const sorted = kernels.map((kernel) => ({ ...kernel, caption: kernel.label }));
  sorted.sort((a, b) => totalTime([b]) - totalTime([a]));
  const rest = sorted.slice(SLOWEST_SHOWN).sort((a, b) => a.index - b.index);
  if (rest.length < 2) return sorted;
  const group = {
    title: counted(rest.length, "other"),
    kernels: rest,
    children: () => inRanges(rest),
  };
  return [...sorted.slice(0, SLOWEST_SHOWN), group];
}

/**
 * @param {Placed[]} kernels
 * @returns {Entry[]}
 */
function byOperator(kernels) {
  const groups = splitBy(kernels, "kind").map(([title, members]) => ({
    title,
    kernels: members,
    children: () => slowestOf(members),
  }));
  const rest = groups.slice(COLOURED_KINDS);
  if (rest.length < 2) return groups;
  const title = counted(rest.length, "other");
  const group = { title, kernels: rest.flatMap(kernelsOf), children: () => inRanges(rest) };
  return [...groups.slice(0, COLOURED_KINDS), group];
}

/** @param {Kernel[]} kernels With their times. */
export function breakdown(kernels) {
  if (!kernels.length) return [];
  const [placed, total] = [place(kernels), totalTime(kernels)];
  const hasLayers = placed.some(({ layer }) => layer.length);
  /** @type {(title: string, entries: Entry[]) => HTMLElement} */
  const section = (title, entries) =>
    html("section", { "aria-label": title }, html("h3", {}, title), rows(entries, total));
  const outermost = byLayer(placed);
  const layers = section(hasLayers ? "By layer" : "In order", outermost);
  // Most models have one group that holds nearly everything.
  const bulk = outermost.findIndex(
    (entry) => "kernels" in entry && totalTime(entry.kernels) > total / 2,
  );
  layers.querySelectorAll("details")[bulk]?.setAttribute("open", "");
  const axis = ["0", "The run from start to end", formatTime(total)].map((text) =>
    html("span", {}, text),
  );
  return [
    timeline(placed, total),
    html("p", { class: "axis" }, axis),
    section("By operator", byOperator(placed)),
    layers,
  ];
}
