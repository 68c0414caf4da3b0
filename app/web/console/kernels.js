// A graph's kernels: measuring them, and a row for each.

import { disclosure, fill, html } from "./dom.js";
import { counted, formatTime } from "./format.js";

/**
 * @typedef {{index: number, name: string, label: string}} Member
 * @typedef {{name: string, operators: Member[], wgsl: string, workgroups: number, milliseconds?: number}} Kernel
 * @typedef {{kernels: Kernel[], operands: Record<string, any>, memory: Record<string, number>, runs?: number}} Plan
 * @typedef {{kernels: {milliseconds: number}[], plans: Plan[]}} Profile
 */

const [FEWEST_RUNS, MOST_RUNS] = [3, 5];
const ENOUGH_MS = 5000;
const HUES = 6;

/** @param {number} index */
export function hue(index) {
  return `hue-${index % HUES}`;
}

/** @param {number[]} numbers */
function median(numbers) {
  const [sorted, middle] = [numbers.toSorted((a, b) => a - b), (numbers.length - 1) / 2];
  return (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2;
}

/** @param {Kernel[]} kernels */
export function totalTime(kernels) {
  return kernels.reduce((sum, { milliseconds = 0 }) => sum + milliseconds, 0);
}

/**
 * Profiles a graph repeatedly, and returns one plan of all the parts that ran, with each kernel's
 * median time.
 * @param {(isFirst: boolean) => Promise<Profile>} profile Only the first needs its plans.
 * @returns {Promise<Plan>}
 */
export async function measure(profile) {
  const samples = [await profile(true)];
  const deadline = performance.now() + ENOUGH_MS;
  while (samples.length < (performance.now() < deadline ? MOST_RUNS : FEWEST_RUNS)) {
    samples.push(await profile(false));
  }
  const [{ plans }] = samples;
  const kernels = plans.flatMap((plan) => plan.kernels);
  // A graph that branches on random numbers may run other kernels each time.
  const alike = samples.filter((sample) => sample.kernels.length === kernels.length);
  /** @param {string} role */
  const most = (role) => [role, Math.max(...plans.map(({ memory }) => memory[role]))];
  return {
    kernels: kernels.map((kernel, at) => ({
      ...kernel,
      milliseconds: median(alike.map((sample) => sample.kernels[at].milliseconds)),
    })),
    operands: Object.fromEntries(plans.flatMap(({ operands }) => Object.entries(operands))),
    memory: Object.fromEntries(Object.keys(plans[0].memory).map(most)),
    runs: alike.length,
  };
}

/**
 * @param {number} share Of the track's width.
 * @param {string} [colour] A hue, where it is not that of the row.
 */
export function bar(share, colour = "") {
  const element = html("span", { class: `bar ${colour}` });
  element.style.width = `${100 * (share || 0)}%`;
  return element;
}

/**
 * Builds a kernel's row: a bar for its time, which opens to show its WGSL.
 * @param {Kernel & {colour?: string, caption?: string}} kernel
 * @param {number} index
 * @param {number} longest The time that fills the track.
 */
export function kernelRow(kernel, index, longest) {
  const { name, operators, wgsl, workgroups, milliseconds, colour = hue(index), caption } = kernel;
  const members = operators.map((operator) => operator.name).join(" + ");
  const labels = [...new Set(operators.map(({ label }) => label).filter(Boolean))];
  const text = caption || members || name;
  const isTimed = milliseconds !== undefined;
  const summary = [
    html(
      "span",
      { class: "subject" },
      html("span", { class: "badge" }, `K${index + 1}`),
      html("span", { class: "members", title: text }, text),
    ),
    html("span", { class: "track" }, isTimed && bar(milliseconds / longest)),
    html("span", { class: "time" }, isTimed && formatTime(milliseconds)),
  ];
  const about = [name, counted(workgroups, "workgroup"), members, ...labels];
  return disclosure({ class: `timed kernel ${colour}` }, summary, () => [
    html("p", { class: "muted" }, about.filter(Boolean).join(", ")),
    html("pre", { class: "code", tabindex: 0 }, wgsl),
  ]);
}

/** @type {WeakMap<Element, string>} The kernel that each listed row shows, without its time. */
const listed = new WeakMap();

/**
 * Lists kernels. A row that is there already only gets its new time, so its WGSL stays open.
 * @param {HTMLElement} list
 * @param {Kernel[]} kernels
 */
export function showKernels(list, kernels) {
  const longest = kernels.reduce((most, { milliseconds = 0 }) => Math.max(most, milliseconds), 0);
  const shown = [...list.children];
  for (const [at, kernel] of kernels.entries()) {
    const [old, row] = [shown.at(at), kernelRow(kernel, at, longest)];
    listed.set(row, JSON.stringify({ ...kernel, milliseconds: undefined }));
    if (!old) list.append(row);
    else if (listed.get(old) !== listed.get(row)) old.replaceWith(row);
    else fill(old.children[0], [...row.children[0].children]);
  }
  for (const old of shown.slice(kernels.length)) old.remove();
}
