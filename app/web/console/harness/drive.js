// Running one test case on a WebNN implementation.

import { Construction, Thrown, Unsupported, ask, requireSupport } from "./construction.js";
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
 * @typedef {{name: string, graph: TestGraph, tolerance?: Tolerance, throws?: string, notRun?: string, mistake?: string, proposed?: boolean, mayBeRefused?: boolean, runs?: Run[]}} Test
 * @typedef {Record<string, {positional: string[], operands: string[]}>} Signatures
 * @typedef {{descriptor: Shaped, values?: {length: number, [index: number]: number | bigint}}} Output
 * @typedef {{outputs: Map<string, Output>} | {error: Error}} Result
 * @typedef {Result | {runs: Result[]} | {unsupported: string}} Outcome
 */

const USES_EXTENSIONS = "the test uses an extension to WebNN";
const REFUSALS = ["TypeError", "NotSupportedError"];

/** @param {unknown[]} shape */
function hasNames(shape) {
  return shape.some((size) => typeof size !== "number");
}

/**
 * Throws if the builder lacks one of the test's proposed operators. Otherwise a test that expects
 * an error would pass for the wrong reason.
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
      const bytes = toBytes(descriptor, data);
      fed.set(name, await ask(() => context.createTensor({ ...descriptor, writable: true })));
      ask(() => context.writeTensor(fed.get(name), bytes));
    }
    for (const [name, { descriptor }] of outputs) {
      read.set(name, await ask(() => context.createTensor({ ...descriptor, readable: true })));
    }
    ask(() => context.dispatch(graph, Object.fromEntries(fed), Object.fromEntries(read)));
    for (const [name, output] of outputs) {
      const bytes = await ask(() => context.readTensor(read.get(name)));
      output.values = fromBytes(output.descriptor, bytes);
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
  if (!graph.computeShapes) throw new Error("computeShapes() is not implemented");
  const shapes = await ask(() => graph.computeShapes(Object.fromEntries(given)));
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
    if (!(error instanceof Thrown)) throw error;
    return { error: /** @type {Error} */ (error.cause) };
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
  const named = Object.fromEntries(names.map((name) => [name, construction.operand(name)]));
  const build = () => ask(() => builder.build(named));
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
  /** @param {Result} result */
  const isExcused = (result) =>
    test.mayBeRefused && "error" in result && REFUSALS.includes(result.error.name);
  try {
    if (test.mistake) throw new Error(`the test itself is wrong: ${test.mistake}`);
    const unknown = test.graph.operators.find(({ name }) => !Object.hasOwn(signatures, name));
    if (unknown) throw new Error(`unknown operator '${unknown.name}'`);
    if (test.graph.extensions && test.throws) throw new Unsupported(USES_EXTENSIONS);
    if (test.proposed) requireProposal(new Builder(context), test);
    const limits = context.opSupportLimits();
    const construction = new Construction(new Builder(context), limits, signatures, test);
    const outcome = await buildAndRun(context, construction);
    const unexpected =
      "runs" in outcome ? outcome.runs.filter((_, at) => !test.runs?.[at].throws) : [];
    return unexpected.some(isExcused) ? { unsupported: USES_EXTENSIONS } : outcome;
  } catch (caught) {
    const { message, cause } = /** @type {Error} */ (caught);
    if (caught instanceof Unsupported) return { unsupported: message };
    // No test expects this name, so it cannot pass for the implementation's refusal.
    const own = Object.assign(new Error(message), { name: "HarnessError" });
    const result = { error: caught instanceof Thrown ? /** @type {Error} */ (cause) : own };
    return isExcused(result) ? { unsupported: USES_EXTENSIONS } : result;
  }
}
