// What a run gives: the outputs, and the kernels with their times and WGSL.

import { kernelHue } from "../diagram.js";
import { disclosure, html } from "../dom.js";
import { counted, formatBytes, formatDescriptor, formatTime, formatValue } from "../format.js";

const MOST_ROWS = 12;
const MOST_COLUMNS = 16;

/**
 * A row of the table for each run along the last axis.
 * @param {string} name
 * @param {{descriptor: {dataType: string, shape: number[]}, data: (number | string)[]}} tensor
 */
export function outputTable(name, { descriptor, data }) {
  const width = descriptor.shape.at(-1) || 1;
  const rows = Array.from({ length: Math.min(data.length / width, MOST_ROWS) }, (_, row) =>
    data.slice(row * width, row * width + Math.min(width, MOST_COLUMNS)),
  );
  const shown = rows.flat().length;
  const body = rows.map((row) =>
    html(
      "tr",
      {},
      row.map((value) => html("td", {}, formatValue(descriptor.dataType, value))),
    ),
  );
  return html(
    "section",
    { class: "output" },
    html("h3", {}, name, " ", html("code", { class: "muted" }, formatDescriptor(descriptor))),
    html("div", { class: "scrolls", tabindex: 0 }, html("table", { class: "values" }, body)),
    shown < data.length &&
      html("p", { class: "muted" }, `${shown} of ${counted(data.length, "value")}`),
  );
}

/** @param {import('../diagram.js').Inspection} inspection */
export function kernelSummary({ operators, plan, profile }) {
  return [
    `${counted(operators.length, "operator")} in ${counted(plan.kernels.length, "kernel")}`,
    profile && formatTime(profile.milliseconds),
    `${formatBytes(plan.memory.intermediateBytes)} between kernels`,
  ]
    .filter(Boolean)
    .join(" · ");
}

/**
 * A bar for each kernel's time, which opens to its WGSL.
 * @param {import('../diagram.js').Inspection} inspection
 */
export function kernelChart({ plan, profile }) {
  const times = profile?.kernels.map(({ milliseconds }) => milliseconds) ?? [];
  const longest = times.reduce((most, time) => Math.max(most, time), Number.MIN_VALUE);
  return plan.kernels.map(({ name, operators, wgsl, workgroups }, index) => {
    const bar = html("span", { class: "bar" });
    bar.style.width = `${((times[index] ?? 0) / longest) * 100}%`;
    const members = operators.map((operator) => operator.name).join(" + ");
    const summary = [
      html("span", { class: "badge" }, `K${index + 1}`),
      html("span", { class: "members", title: members }, members || name),
      html("span", { class: "track" }, profile && bar),
      html("span", { class: "time" }, profile && formatTime(times[index])),
    ];
    return disclosure({ class: `kernel ${kernelHue(index)}` }, summary, () => [
      html("p", { class: "muted" }, `${name}, ${counted(workgroups, "workgroup")}`),
      html("pre", { class: "code", tabindex: 0 }, wgsl),
    ]);
  });
}
