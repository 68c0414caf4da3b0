// Running one test case on a WebNN implementation.

import { fromBytes, toBytes } from "./tensors.js";

/**
 * @typedef {{dataType: string, shape: number[]}} Shaped
 * @typedef {{metricType: string, value: number, relative?: number}} Tolerance
 * @typedef {{descriptor: Shaped, data?: any, constant?: boolean, tolerance?: Tolerance}} Tensor
 * @typedef {{name: string, arguments: any, outputs: string | string[]}} Operator
 * @typedef {object} TestGraph
 * @property {Record<string, Tensor>} inputs
 * @property {Operator[]} operators
 * @property {string[]} [outputs]
 * @property {Record<string, Tensor>} [expectedOutputs]
 * @property {boolean} [extensions]
 * @typedef {{inputs: Record<string, Tensor>, expectedOutputs?: Record<string, Tensor>, throws?: boolean}} Run
 * @typedef {{name: string, graph: TestGraph, tolerance?: Tolerance, throws?: string, notRun?: string, proposed?: boolean, runs?: Run[]}} Test
 * @typedef {Record<string, {positional: string[], operands: string[]}>} Signatures
 * @typedef {{descriptor: Shaped, values?: {length: number, [index: number]: number | bigint}}} Output
 * @typedef {{outputs: Map<string, Output>} | {error: Error}} Result
 * @typedef {Result | {runs: Result[]} | {unsupported: string}} Outcome
 */

const USES_EXTENSIONS = "the test uses an extension to WebNN";

class Unsupported extends Error {}

/**
 * An operator's arguments by parameter name, options included.
 * @param {Operator} operator
 * @param {string[]} positional
 * @returns {Record<string, any>}
 */
function namedArguments(operator, positional) {
  const names = [...positional];
  const { options, ...rest } = Array.isArray(operator.arguments)
    ? Object.fromEntries(
        operator.arguments
          .flatMap(Object.entries)
          .map(([key, value]) => [key === "options" ? key : names.shift(), value]),
      )
    : operator.arguments;
  return { ...options, ...rest };
}

/**
 * JSON spells non-finite numbers and large integers as strings.
 * @param {any} value
 */
function readAttribute(value) {
  if (typeof value !== "string") return value;
  if (/^-?\d+$/.test(value)) return BigInt(value);
  return /^(NaN|-?Infinity)$/.test(value) ? Number(value) : value;
}

/**
 * What `opSupportLimits()` rules out, an implementation may refuse.
 * @param {string} place
 * @param {any} limits
 * @param {Shaped} [operand]
 */
function requireSupport(place, limits, operand) {
  if (!limits || !operand) return;
  const [rank, { min = 0, max = Infinity } = {}] = [operand.shape.length, limits.rankRange];
  if (!limits.dataTypes.includes(operand.dataType) || rank < min || rank > max) {
    throw new Unsupported(`opSupportLimits().${place} lacks ${operand.dataType} of rank ${rank}`);
  }
}

/** @param {unknown[]} shape */
function hasNames(shape) {
  return shape.some((size) => typeof size !== "number");
}

/**
 * Asked first, since an implementation without the proposal would throw where a test expects it.
 * @param {any} builder One that is used for nothing else.
 * @param {Test} test
 */
function requireProposal(builder, { graph }) {
  const lacking = graph.operators.find(({ name }) => !(name in builder));
  if (lacking) throw new Unsupported(`the proposed operator ${lacking.name} is not implemented`);
  if (!Object.values(graph.inputs).some(({ descriptor }) => hasNames(descriptor.shape))) return;
  try {
    builder.input("x", { dataType: "float32", shape: ["n"] });
  } catch {
    throw new Unsupported("the proposed named dimensions are not implemented");
  }
}

/** @param {Run} run */
export function isComputed({ expectedOutputs = {} }) {
  return Object.values(expectedOutputs).some(({ data }) => data !== undefined && data !== null);
}

/** @param {Test} test */
export function labelsOf(test) {
  return test.graph.operators
    .map((operator) => namedArguments(operator, []).label)
    .filter((label) => label && typeof label === "string");
}

/** A test's graph, added to an MLGraphBuilder. */
class Construction {
  /** @type {Map<string, any>} */
  operands = new Map();
  /** @type {Map<string, Set<string>>} The runtime inputs that each operand depends on. */
  sources = new Map();

  /**
   * @param {any} builder
   * @param {any} limits
   * @param {Signatures} signatures
   * @param {Test} test
   */
  constructor(builder, limits, signatures, test) {
    this.builder = builder;
    this.limits = limits;
    this.signatures = signatures;
    this.test = test;
  }

  /**
   * @param {string} name
   * @param {Tensor} tensor
   */
  addInput(name, { descriptor, data, constant }) {
    const kind = constant ? "constant" : "input";
    // An error here could not carry the label that such a test looks for.
    if (!this.test.throws || labelsOf(this.test).length) {
      requireSupport(kind, this.limits[kind], descriptor);
    }
    const operand = constant
      ? this.builder.constant(descriptor, toBytes(descriptor, data))
      : this.builder.input(name, descriptor);
    this.operands.set(name, operand);
    this.sources.set(name, new Set(constant ? [] : [name]));
  }

  /** @param {Operator} operator */
  addOperator(operator) {
    const { positional, operands } = this.signatures[operator.name];
    const limits = this.test.throws ? {} : (this.limits[operator.name] ?? {});
    const values = namedArguments(operator, positional);
    const sources = new Set();
    for (const [key, value] of Object.entries(values)) {
      /** @param {string} name */
      const lookUp = (name) => {
        requireSupport(`${operator.name}.${key}`, limits[key], this.operands.get(name));
        this.sources.get(name)?.forEach((source) => sources.add(source));
        return this.operands.get(name);
      };
      if (value === null) delete values[key];
      else if (operands.includes(key)) {
        values[key] = Array.isArray(value) ? value.map(lookUp) : lookUp(value);
      } else if (key !== "label") values[key] = readAttribute(value);
    }
    const expected = this.test.graph.expectedOutputs?.[[operator.outputs].flat()[0]];
    requireSupport(`${operator.name}.output`, limits.output, expected?.descriptor);
    const options = Object.entries(values).filter(([key]) => !positional.includes(key));
    const results = this.builder[operator.name](
      ...positional.map((key) => values[key]),
      Object.fromEntries(options),
    );
    [operator.outputs].flat().forEach((name, at) => {
      this.operands.set(name, Array.isArray(results) ? results[at] : results);
      this.sources.set(name, sources);
    });
  }
}

/**
 * @param {any} context
 * @param {any} graph
 * @param {[string, Tensor][]} inputs
 * @param {Map<string, Output>} outputs Each is given its values.
 */
async function compute(context, graph, inputs, outputs) {
  const [fed, read] = [new Map(), new Map()];
  try {
    for (const [name, { descriptor, data }] of inputs) {
      fed.set(name, await context.createTensor({ ...descriptor, writable: true }));
      context.writeTensor(fed.get(name), toBytes(descriptor, data));
    }
    for (const [name, { descriptor }] of outputs) {
      read.set(name, await context.createTensor({ ...descriptor, readable: true }));
    }
    context.dispatch(graph, Object.fromEntries(fed), Object.fromEntries(read));
    for (const [name, output] of outputs) {
      output.values = fromBytes(output.descriptor, await context.readTensor(read.get(name)));
    }
  } finally {
    for (const resource of [...fed.values(), ...read.values()]) resource.destroy();
  }
}

/**
 * @param {any} graph
 * @param {[string, Tensor][]} inputs
 * @param {Map<string, Output>} outputs Their shapes may have names.
 * @returns {Promise<Map<string, Output>>}
 */
async function atSizes(graph, inputs, outputs) {
  const given = inputs.map(([name, { descriptor }]) => [name, descriptor.shape]);
  const shapes = await graph.computeShapes(Object.fromEntries(given));
  return new Map(
    Array.from(outputs, ([name, { descriptor }]) => [
      name,
      { descriptor: { ...descriptor, shape: [...shapes[name]] } },
    ]),
  );
}

/**
 * @param {any} context
 * @param {any} graph
 * @param {[string, Tensor][]} inputs
 * @param {Map<string, Output>} described
 * @param {Run} run
 * @returns {Promise<Result>}
 */
async function performRun(context, graph, inputs, described, run) {
  try {
    const outputs = await atSizes(graph, inputs, described);
    if (isComputed(run)) await compute(context, graph, inputs, outputs);
    return { outputs };
  } catch (error) {
    return { error: /** @type {Error} */ (error) };
  }
}

/**
 * @param {any} context
 * @param {Construction} construction
 * @returns {Promise<Outcome>}
 */
async function buildAndRun(context, construction) {
  const { test, operands, sources, builder, limits } = construction;
  const { inputs, operators, expectedOutputs } = test.graph;
  for (const [name, tensor] of Object.entries(inputs)) construction.addInput(name, tensor);
  for (const operator of operators) construction.addOperator(operator);
  const names = test.graph.outputs ?? Object.keys(expectedOutputs ?? {});
  const build = () => builder.build(Object.fromEntries(names.map((n) => [n, operands.get(n)])));
  if (test.throws) (await build()).destroy();
  /** @type {Map<string, Output>} */
  const outputs = new Map();
  for (const name of names) {
    const { dataType, shape } = operands.get(name);
    outputs.set(name, { descriptor: { dataType, shape: [...shape] } });
  }
  if (!test.tolerance && !test.runs) return { outputs };
  outputs.forEach(({ descriptor }) => requireSupport("output", limits.output, descriptor));
  /** @param {Record<string, Tensor>} given */
  const used = (given) =>
    Object.entries(given).filter(([input]) => names.some((name) => sources.get(name)?.has(input)));
  const graph = await build();
  try {
    if (test.runs) {
      const runs = [];
      for (const run of test.runs) {
        runs.push(await performRun(context, graph, used(run.inputs), outputs, run));
      }
      return { runs };
    }
    // The proposal lets a `…Dynamic` operator's sizes be names even where the inputs are fixed.
    const isOpen = [...outputs.values()].some(({ descriptor }) => hasNames(descriptor.shape));
    const sized = isOpen && test.proposed ? await atSizes(graph, used(inputs), outputs) : outputs;
    await compute(context, graph, used(inputs), sized);
    return { outputs: sized };
  } finally {
    graph.destroy();
  }
}

/**
 * @param {any} context An MLContext.
 * @param {any} Builder The MLGraphBuilder of the same implementation.
 * @param {Signatures} signatures
 * @param {Test} test
 * @returns {Promise<Outcome>}
 */
export async function runTest(context, Builder, signatures, test) {
  if (test.notRun) return { unsupported: test.notRun };
  if (test.graph.extensions && test.throws) return { unsupported: USES_EXTENSIONS };
  try {
    if (test.proposed) requireProposal(new Builder(context), test);
    const limits = context.opSupportLimits();
    const construction = new Construction(new Builder(context), limits, signatures, test);
    const outcome = await buildAndRun(context, construction);
    const isRefused = (/** @type {Result} */ result, /** @type {number} */ at) =>
      "error" in result && !test.runs?.[at].throws;
    const isLacking = test.graph.extensions && "runs" in outcome && outcome.runs.some(isRefused);
    return isLacking ? { unsupported: USES_EXTENSIONS } : outcome;
  } catch (error) {
    if (error instanceof Unsupported) return { unsupported: error.message };
    if (test.graph.extensions) return { unsupported: USES_EXTENSIONS };
    return { error: /** @type {Error} */ (error) };
  }
}
