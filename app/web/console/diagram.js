// A drawing of a graph: its operands' shapes, and which operators share a kernel.

import { html, svg } from "./dom.js";
import { formatDescriptor } from "./format.js";
import { hue } from "./kernels.js";
import { emptyNote } from "./notices.js";
import { Graph, layout } from "./vendor/dagre-3.1.5.esm.js";

/**
 * What POST /v1/inspect gives.
 * @typedef {object} Inspection
 * @property {Record<string, any>} inputs
 * @property {Record<string, any>} outputs
 * @property {{name: string, label: string, inputs: string[], outputs: string[]}[]} operators
 * @property {string[][]} parameters What each operator's inputs are given as.
 * @property {Record<string, any>} operands Their descriptors, with the names of dimensions.
 * @property {import('./kernels.js').Plan | null} plan
 * @property {number[] | null} withoutKernel The operators that need none, once that is known.
 *
 * @typedef {{id: string, kind: string, title: string, note: string, kernels: number[]}} Shape
 * @typedef {{from: string, to: string, text: string}} Link
 * @typedef {import('./vendor/dagre-3.1.5.esm.js').Box} Box
 */

// Beyond this the layout takes seconds, and the drawing tells nothing.
const MOST_SHAPES = 300;
const LONGEST_TEXT = 32;
// Of the monospaced fonts that diagram.css sets.
const TITLE_CHARACTER = 7.9;
const NOTE_CHARACTER = 6.7;

/** @param {string} text */
function clipped(text) {
  return text.length > LONGEST_TEXT ? `${text.slice(0, LONGEST_TEXT - 1)}…` : text;
}

/** @param {number[]} kernels */
function kernelNames(kernels) {
  const names = kernels.map((index) => `K${index + 1}`);
  return names.length > 3 ? `${names[0]}…${names.at(-1)}` : names.join(" ");
}

/**
 * Describes an operand, with both the name and the size of a named dimension.
 * @param {Inspection} inspection
 * @param {string} name
 */
function describeOperand({ operands, plan }, name) {
  const { dataType, shape } = operands[name];
  const sizes = plan && Object.hasOwn(plan.operands, name) ? plan.operands[name].shape : [];
  const spelled = shape.map((/** @type {any} */ size, /** @type {number} */ axis) =>
    typeof size === "string" && axis in sizes ? `${size}=${sizes[axis]}` : (size ?? sizes[axis]),
  );
  return formatDescriptor({ dataType, shape: spelled });
}

/** @param {Inspection} inspection */
function shapesAndLinks(inspection) {
  const { inputs, outputs, operators, parameters, plan, withoutKernel } = inspection;
  /** @type {Shape[]} */
  const shapes = [];
  /** @type {Link[]} */
  const links = [];
  /** @type {Map<string, string>} The operator that gives each operand. */
  const producers = new Map();
  /** @type {Map<string, string>} */
  const sources = new Map();
  /** @param {string} name */
  const described = (name) => describeOperand(inspection, name);
  /** @type {(kind: string, title: string, note: string, kernels?: number[]) => string} */
  const add = (kind, title, note, kernels = []) => {
    const id = `shape ${shapes.length}`;
    shapes.push({ id, kind, title, note, kernels });
    return id;
  };
  /** @param {string} name */
  const source = (name) => {
    const kind = Object.hasOwn(inputs, name) ? "input" : "constant";
    const id = sources.get(name) ?? add(kind, name, described(name));
    sources.set(name, id);
    return id;
  };
  operators.forEach((operator, index) => {
    const kernels = (plan?.kernels ?? []).flatMap((kernel, at) =>
      kernel.operators.some((member) => member.index === index) ? [at] : [],
    );
    const work = withoutKernel?.includes(index) ? "no kernel" : kernelNames(kernels);
    const note = [clipped(operator.label), work].filter(Boolean).join(" · ");
    const to = add("operator", operator.name, note, kernels);
    for (const name of new Set(operator.inputs)) {
      const from = producers.get(name);
      const roles = parameters[index].filter((_, at) => operator.inputs[at] === name);
      const words = [
        operator.inputs.length > 1 && clipped(roles.join(", ")),
        from && described(name),
      ];
      links.push({ from: from ?? source(name), to, text: words.filter(Boolean).join(": ") });
    }
    for (const name of operator.outputs) producers.set(name, to);
  });
  for (const name of Object.keys(outputs)) {
    const to = add("output", name, described(name));
    links.push({ from: producers.get(name) ?? source(name), to, text: "" });
  }
  return { shapes, links };
}

/**
 * Groups the operators by kernel. One that several kernels work on goes with the last of them.
 * @param {Shape[]} shapes
 */
function fusedGroups(shapes) {
  /** @type {Map<number, Shape[]>} */
  const groups = new Map();
  for (const shape of shapes) {
    const kernel = shape.kernels.at(-1);
    if (kernel !== undefined) groups.set(kernel, [...(groups.get(kernel) ?? []), shape]);
  }
  return [...groups].filter(([, members]) => members.length > 1);
}

/**
 * @param {Box} box
 * @param {number} rx
 */
function rectangle({ x, y, width, height }, rx) {
  return svg("rect", { x: x - width / 2, y: y - height / 2, width, height, rx });
}

/**
 * @param {Shape} shape
 * @param {Box} box
 */
function drawShape({ kind, title, note, kernels }, box) {
  const { x, y } = box;
  return svg(
    "g",
    { class: `shape ${kind} ${kernels.length ? hue(kernels[kernels.length - 1]) : ""}` },
    svg("title", {}, `${kind} ${title} ${note}`),
    rectangle(box, kind === "operator" ? 7 : 18),
    svg("text", { x, y: note ? y - 7 : y, class: "title" }, clipped(title)),
    note && svg("text", { x, y: y + 9, class: "note" }, note),
  );
}

/**
 * @param {Link} link
 * @param {ReturnType<Graph['edge']>} edge
 */
function drawLink({ text }, { points, x, y }) {
  const [first, last] = [points[0], points[points.length - 1]];
  const bends = points.slice(1, -1).map((point, at, inner) => {
    const next = inner[at + 1];
    const end = next ? { x: (point.x + next.x) / 2, y: (point.y + next.y) / 2 } : last;
    return `Q${point.x},${point.y} ${end.x},${end.y}`;
  });
  const before = points[points.length - 2];
  const angle = (Math.atan2(last.y - before.y, last.x - before.x) * 180) / Math.PI;
  const transform = `translate(${last.x} ${last.y}) rotate(${angle})`;
  return svg(
    "g",
    { class: "link" },
    svg("path", { d: `M${first.x},${first.y}${bends.join("")}` }),
    svg("polygon", { points: "0,0 -7,-3.5 -7,3.5", transform }),
    text && svg("text", { x, y, class: "note" }, text),
  );
}

/**
 * Orders the shapes as a walk back from the outputs meets them, since dagre keeps inputs in the
 * order given.
 * @param {Shape[]} shapes
 * @param {Link[]} links
 */
function leftToRight(shapes, links) {
  const arrivals = Map.groupBy(links, ({ to }) => to);
  /** @type {Map<string, number>} */
  const places = new Map();
  /** @param {string} id */
  const visit = (id) => {
    if (places.has(id)) return;
    places.set(id, places.size);
    for (const { from } of arrivals.get(id) ?? []) visit(from);
  };
  for (const { id } of [...shapes.filter(({ kind }) => kind === "output"), ...shapes]) visit(id);
  return shapes.toSorted((a, b) => Number(places.get(a.id)) - Number(places.get(b.id)));
}

/**
 * Keeps an operator's arrows in the order of its operands. dagre alone only minimizes crossings.
 * @type {import('./vendor/dagre-3.1.5.esm.js').CustomOrder}
 */
function orderOperands(layered, order) {
  /** @param {string} bend */
  const linkOf = (bend) => Number(layered.node(bend).edgeObj?.name);
  const constraints = layered.nodes().flatMap((id) => {
    const arrivals = layered.predecessors(id).filter((bend) => linkOf(bend) >= 0);
    arrivals.sort((a, b) => linkOf(a) - linkOf(b));
    return arrivals.slice(1).map((right, at) => ({ left: arrivals[at], right }));
  });
  order(layered, { constraints });
}

/** @param {Inspection} inspection */
export function drawGraph(inspection) {
  const tooLarge = emptyNote(`Graphs of over ${MOST_SHAPES} nodes are not drawn.`);
  if (inspection.operators.length > MOST_SHAPES) return tooLarge;
  const { shapes, links } = shapesAndLinks(inspection);
  if (shapes.length > MOST_SHAPES) return tooLarge;
  const graph = new Graph({ compound: true, multigraph: true });
  const groups = fusedGroups(shapes);
  graph.setGraph({ ranksep: groups.length ? 14 : 26, nodesep: 22, marginx: 8, marginy: 8 });
  for (const { id, title, note } of leftToRight(shapes, links)) {
    const widths = [clipped(title).length * TITLE_CHARACTER, note.length * NOTE_CHARACTER];
    graph.setNode(id, { width: Math.max(...widths, 48) + 28, height: 42 });
  }
  for (const [kernel, members] of groups) {
    graph.setNode(`kernel ${kernel}`, {});
    for (const { id } of members) graph.setParent(id, `kernel ${kernel}`);
  }
  links.forEach(({ from, to, text }, at) => {
    const label = { width: text.length * NOTE_CHARACTER, height: 14, labelpos: "c" };
    graph.setEdge(from, to, text ? label : {}, String(at));
  });
  layout(graph, { customOrder: orderOperands });
  const { width, height } = graph.graph();
  const order = inspection.operators.map(({ name }) => name).join(", ");
  const drawing = svg(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, width, role: "img", "aria-label": `A graph of ${order}` },
    groups.map(([kernel]) =>
      svg("g", { class: `fused ${hue(kernel)}` }, rectangle(graph.node(`kernel ${kernel}`), 12)),
    ),
    links.map((link, at) => drawLink(link, graph.edge(link.from, link.to, String(at)))),
    shapes.map((shape) => drawShape(shape, graph.node(shape.id))),
  );
  // It shrinks to fit, but scrolls rather than become unreadable.
  drawing.style.minWidth = `${width * 0.7}px`;
  return html("div", { class: "diagram scrolls", tabindex: 0 }, drawing);
}
