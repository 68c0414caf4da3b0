// Built from the sources of webnn-server by `npm run build`. Apache License 2.0.
"use strict";
var harness = (() => {
  var __defProp = Object.defineProperty;
  var __getOwnPropDesc = Object.getOwnPropertyDescriptor;
  var __getOwnPropNames = Object.getOwnPropertyNames;
  var __hasOwnProp = Object.prototype.hasOwnProperty;
  var __export = (target, all) => {
    for (var name in all)
      __defProp(target, name, { get: all[name], enumerable: true });
  };
  var __copyProps = (to, from, except, desc) => {
    if (from && typeof from === "object" || typeof from === "function") {
      for (let key of __getOwnPropNames(from))
        if (!__hasOwnProp.call(to, key) && key !== except)
          __defProp(to, key, { get: () => from[key], enumerable: !(desc = __getOwnPropDesc(from, key)) || desc.enumerable });
    }
    return to;
  };
  var __toCommonJS = (mod) => __copyProps(__defProp({}, "__esModule", { value: true }), mod);

  // app/web/console/harness/assertions.js
  var assertions_exports = {};
  __export(assertions_exports, {
    registerTests: () => registerTests
  });

  // app/web/console/harness/float16.js
  function halfBits(number) {
    if (Number.isNaN(number)) return 32256;
    const sign = number < 0 || Object.is(number, -0) ? 32768 : 0;
    const magnitude = Math.abs(number);
    if (magnitude >= 65520) return sign | 31744;
    const exponent = Math.max(Math.floor(Math.log2(magnitude)), -14);
    const scaled = magnitude / 2 ** (exponent - 10);
    const steps = scaled % 1 === 0.5 ? 2 * Math.round(scaled / 2) : Math.round(scaled);
    return sign | (exponent + 14 << 10) + steps;
  }
  function halfValue(bits) {
    const [sign, exponent, fraction] = [bits >> 15 ? -1 : 1, bits >> 10 & 31, bits & 1023];
    if (exponent === 31) return fraction ? NaN : sign * Infinity;
    return sign * (exponent ? 1024 + fraction : fraction) * 2 ** (Math.max(exponent, 1) - 25);
  }
  var roundToHalf = (number) => halfValue(halfBits(number));

  // app/web/console/harness/tensors.js
  var STORAGE = {
    float32: Float32Array,
    float16: Uint16Array,
    int64: BigInt64Array,
    uint64: BigUint64Array,
    int32: Int32Array,
    uint32: Uint32Array,
    int8: Int8Array,
    uint8: Uint8Array,
    int4: Int8Array,
    uint4: Uint8Array
  };
  function elementCount({ shape }) {
    return shape.reduce((count, size) => count * size, 1);
  }
  function readValue(dataType, entry) {
    if (dataType.endsWith("int64")) return BigInt(entry);
    if (dataType === "float16") return roundToHalf(Number(entry));
    return dataType === "float32" ? Math.fround(Number(entry)) : Number(entry);
  }
  function toBytes(descriptor, data) {
    if (data instanceof Uint8Array) return data;
    const { dataType } = descriptor;
    const stored = (entry) => dataType === "float16" ? halfBits(Number(entry)) : readValue(dataType, entry);
    const array = Array.isArray(data) ? STORAGE[dataType].from(data.flat(Infinity), stored) : new STORAGE[dataType](elementCount(descriptor)).fill(stored(data));
    if (!dataType.endsWith("int4")) return new Uint8Array(array.buffer);
    const pairs = new Uint8Array(Math.ceil(array.length / 2));
    return pairs.map((_, at) => array[2 * at] & 15 | (array[2 * at + 1] ?? 0) << 4);
  }
  function fromBytes(descriptor, buffer) {
    const { dataType } = descriptor;
    const array = new STORAGE[dataType](buffer);
    if (dataType === "float16") return Float32Array.from(array, halfValue);
    if (!dataType.endsWith("int4")) return array;
    const nibbles = Int8Array.from(
      { length: elementCount(descriptor) },
      (_, at) => at % 2 ? array[at >> 1] : array[at >> 1] << 4
    );
    return new STORAGE[dataType](nibbles.buffer).map((byte) => byte >> 4);
  }

  // app/web/console/harness/construction.js
  var Unsupported = class extends Error {
  };
  var Thrown = class extends Error {
  };
  function ask(call) {
    const mark = (cause) => {
      throw new Thrown(void 0, { cause });
    };
    try {
      const answer = call();
      return typeof answer?.then === "function" ? answer.then(void 0, mark) : answer;
    } catch (error) {
      return mark(error);
    }
  }
  function namedArguments(operator, positional) {
    const names = [...positional];
    const { options, ...rest } = Array.isArray(operator.arguments) ? Object.fromEntries(
      operator.arguments.flatMap(Object.entries).map(([key, value]) => [key === "options" ? key : names.shift(), value])
    ) : operator.arguments;
    return { ...options, ...rest };
  }
  function readAttribute(value) {
    if (typeof value !== "string") return value;
    if (/^-?\d+$/.test(value)) return BigInt(value);
    return /^(NaN|-?Infinity)$/.test(value) ? Number(value) : value;
  }
  function requireSupport(place, limits, operand) {
    if (!limits || !operand) return;
    const [rank, { min = 0, max = Infinity } = {}] = [operand.shape.length, limits.rankRange];
    if (!limits.dataTypes.includes(operand.dataType) || rank < min || rank > max) {
      throw new Unsupported(`opSupportLimits().${place} lacks ${operand.dataType} of rank ${rank}`);
    }
  }
  function labelsOf(test) {
    return test.graph.operators.map((operator) => namedArguments(operator, []).label).filter((label) => label && typeof label === "string");
  }
  var Construction = class {
    /** @type {Map<string, any>} */
    operands = /* @__PURE__ */ new Map();
    /** @type {Map<string, Set<string>>} The runtime inputs that each operand depends on. */
    sources = /* @__PURE__ */ new Map();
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
      if (!this.test.throws || labelsOf(this.test).length) {
        requireSupport(kind, this.limits[kind], descriptor);
      }
      const bytes = constant && toBytes(descriptor, data);
      const operand = ask(
        () => bytes ? this.builder.constant(descriptor, bytes) : this.builder.input(name, descriptor)
      );
      this.operands.set(name, operand);
      this.sources.set(name, new Set(constant ? [] : [name]));
    }
    /** @param {string} name */
    operand(name) {
      const isMistyped = typeof name === "string" && !this.operands.has(name);
      if (isMistyped) throw new Error(`nothing defines the operand '${name}'`);
      return this.operands.get(name);
    }
    /** @param {Operator} operator */
    addOperator(operator) {
      if (!(operator.name in this.builder)) {
        const Lack = this.test.mayBeRefused ? Unsupported : Error;
        throw new Lack(`the operator ${operator.name} is not implemented`);
      }
      const { positional, operands } = this.signatures[operator.name];
      const limits = this.test.throws ? {} : this.limits[operator.name] ?? {};
      const values = namedArguments(operator, positional);
      const sources = /* @__PURE__ */ new Set();
      for (const [key, value] of Object.entries(values)) {
        const lookUp = (name) => {
          requireSupport(`${operator.name}.${key}`, limits[key], this.operand(name));
          this.sources.get(name)?.forEach((source) => sources.add(source));
          return this.operand(name);
        };
        if (value === null) delete values[key];
        else if (operands.includes(key)) {
          values[key] = Array.isArray(value) ? value.map(lookUp) : lookUp(value);
        } else if (key !== "label") values[key] = readAttribute(value);
      }
      const expected = this.test.graph.expectedOutputs?.[[operator.outputs].flat()[0]];
      requireSupport(`${operator.name}.output`, limits.output, expected?.descriptor);
      const options = Object.entries(values).filter(([key]) => !positional.includes(key));
      const given = [...positional.map((key) => values[key]), Object.fromEntries(options)];
      const results = ask(() => this.builder[operator.name](...given));
      [operator.outputs].flat().forEach((name, at) => {
        this.operands.set(name, Array.isArray(results) ? results[at] : results);
        this.sources.set(name, sources);
      });
    }
  };

  // app/web/console/harness/drive.js
  var USES_EXTENSIONS = "the test uses an extension to WebNN";
  var REFUSALS = ["TypeError", "NotSupportedError"];
  function hasNames(shape) {
    return shape.some((size) => typeof size !== "number");
  }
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
  function isComputed({ expectedOutputs = {} }) {
    return Object.values(expectedOutputs).some(({ data }) => data !== void 0 && data !== null);
  }
  async function compute(context, graph, inputs, outputs) {
    const [fed, read] = [/* @__PURE__ */ new Map(), /* @__PURE__ */ new Map()];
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
  async function atSizes(graph, inputs, outputs) {
    const given = inputs.map(([name, { descriptor }]) => [name, descriptor.shape]);
    if (!graph.computeShapes) throw new Error("computeShapes() is not implemented");
    const shapes = await ask(() => graph.computeShapes(Object.fromEntries(given)));
    return new Map(
      Array.from(outputs, ([name, { descriptor }]) => [
        name,
        { descriptor: { ...descriptor, shape: [...shapes[name]] } }
      ])
    );
  }
  async function performRun(context, graph, inputs, described, run) {
    try {
      const outputs = await atSizes(graph, inputs, described);
      if (isComputed(run)) await compute(context, graph, inputs, outputs);
      return { outputs };
    } catch (error) {
      if (!(error instanceof Thrown)) throw error;
      return { error: (
        /** @type {Error} */
        error.cause
      ) };
    }
  }
  async function buildAndRun(context, construction) {
    const { test, operands, sources, builder, limits } = construction;
    const { inputs, operators, expectedOutputs } = test.graph;
    for (const [name, tensor] of Object.entries(inputs)) construction.addInput(name, tensor);
    for (const operator of operators) construction.addOperator(operator);
    const names = test.graph.outputs ?? Object.keys(expectedOutputs ?? {});
    const named = Object.fromEntries(names.map((name) => [name, construction.operand(name)]));
    const build = () => ask(() => builder.build(named));
    if (test.throws) (await build()).destroy();
    const outputs = /* @__PURE__ */ new Map();
    for (const name of names) {
      const { dataType, shape } = operands.get(name);
      outputs.set(name, { descriptor: { dataType, shape: [...shape] } });
    }
    if (!test.tolerance && !test.runs) return { outputs };
    outputs.forEach(({ descriptor }) => requireSupport("output", limits.output, descriptor));
    const used = (given) => Object.entries(given).filter(([input]) => names.some((name) => sources.get(name)?.has(input)));
    const graph = await build();
    try {
      if (test.runs) {
        const runs = [];
        for (const run of test.runs) {
          runs.push(await performRun(context, graph, used(run.inputs), outputs, run));
        }
        return { runs };
      }
      const isOpen = [...outputs.values()].some(({ descriptor }) => hasNames(descriptor.shape));
      const sized = isOpen && test.proposed ? await atSizes(graph, used(inputs), outputs) : outputs;
      await compute(context, graph, used(inputs), sized);
      return { outputs: sized };
    } finally {
      graph.destroy();
    }
  }
  async function runTest(context, Builder, signatures, test) {
    if (test.notRun) return { unsupported: test.notRun };
    const isExcused = (result) => test.mayBeRefused && "error" in result && REFUSALS.includes(result.error.name);
    try {
      if (test.mistake) throw new Error(`the test itself is wrong: ${test.mistake}`);
      const unknown = test.graph.operators.find(({ name }) => !Object.hasOwn(signatures, name));
      if (unknown) throw new Error(`unknown operator '${unknown.name}'`);
      if (test.graph.extensions && test.throws) throw new Unsupported(USES_EXTENSIONS);
      if (test.proposed) requireProposal(new Builder(context), test);
      const limits = context.opSupportLimits();
      const construction = new Construction(new Builder(context), limits, signatures, test);
      const outcome = await buildAndRun(context, construction);
      const unexpected = "runs" in outcome ? outcome.runs.filter((_, at) => !test.runs?.[at].throws) : [];
      return unexpected.some(isExcused) ? { unsupported: USES_EXTENSIONS } : outcome;
    } catch (caught) {
      const { message, cause } = (
        /** @type {Error} */
        caught
      );
      if (caught instanceof Unsupported) return { unsupported: message };
      const own = Object.assign(new Error(message), { name: "HarnessError" });
      const result = { error: caught instanceof Thrown ? (
        /** @type {Error} */
        cause
      ) : own };
      return isExcused(result) ? { unsupported: USES_EXTENSIONS } : result;
    }
  }

  // app/web/console/harness/assertions.js
  var scope = globalThis;
  function ordinal(dataType, number) {
    const magnitude = Math.abs(number);
    const bits = dataType === "float16" ? halfBits(magnitude) : new Uint32Array(Float32Array.of(magnitude).buffer)[0];
    return number < 0 ? -bits : bits;
  }
  function distance(dataType, metricType, got, expected) {
    if (got === expected || Object.is(got, expected)) return 0;
    if (Number.isNaN(got) || Number.isNaN(expected)) return Infinity;
    const inSteps = metricType === "ULP" && dataType.startsWith("float");
    const gap = inSteps ? ordinal(dataType, got) - ordinal(dataType, expected) : got - expected;
    return Math.abs(Number(gap));
  }
  function assertValues(name, values, { descriptor, data }, { metricType, value, relative = 0 }) {
    const { dataType } = descriptor;
    const wanted = [data].flat(Infinity).map((entry) => readValue(dataType, entry));
    scope.assert_equals(values.length, elementCount(descriptor), `the length of '${name}'`);
    for (let at = 0; at < values.length; at++) {
      const expected = wanted[wanted.length > 1 ? at : 0];
      const gap = distance(dataType, metricType, values[at], expected);
      if (gap === 0) continue;
      const size = Math.abs(Number(expected));
      const allowed = value + (metricType === "ATOL" && size < Infinity ? relative * size : 0);
      if (gap > allowed) {
        scope.assert_unreached(
          `'${name}' at flat index ${at}: got ${values[at]}, expected ${expected}, distance ${gap}, tolerance ${allowed} ${metricType}`
        );
      }
    }
  }
  function assertRefusal(test, error) {
    if (error.name !== test.throws) throw error;
    const labels = labelsOf(test);
    scope.assert_true(
      !labels.length || labels.some((label) => error.message.includes(`[${label}]`)),
      `the message has the label [${labels[0]}]: ${error.message}`
    );
  }
  function assertOutputs(outputs, expectedOutputs, tolerance) {
    for (const [name, expected] of Object.entries(expectedOutputs ?? {})) {
      const { descriptor, values = [] } = outputs.get(name) ?? {};
      scope.assert_equals(descriptor?.dataType, expected.descriptor.dataType, `type of '${name}'`);
      scope.assert_array_equals(descriptor?.shape, expected.descriptor.shape, `shape of '${name}'`);
      if (tolerance) assertValues(name, values, expected, expected.tolerance ?? tolerance);
    }
  }
  function assertRuns({ runs = [], tolerance }, results) {
    runs.forEach((run, at) => {
      const result = results[at];
      try {
        if ("outputs" in result) {
          scope.assert_false(Boolean(run.throws), "the sizes were accepted; expected an error");
          assertOutputs(result.outputs, run.expectedOutputs, isComputed(run) ? tolerance : void 0);
        } else if (!run.throws) throw result.error;
      } catch (error) {
        scope.assert_unreached(`run ${at + 1}: ${/** @type {Error} */
        error.message}`);
      }
    });
  }
  function assertOutcome(test, outcome) {
    if ("unsupported" in outcome) return scope.assert_implements_optional(false, outcome.unsupported);
    if ("error" in outcome) return assertRefusal(test, outcome.error);
    if ("runs" in outcome) return assertRuns(test, outcome.runs);
    scope.assert_false(Boolean(test.throws), `the graph was accepted; expected ${test.throws}`);
    assertOutputs(outcome.outputs, test.graph.expectedOutputs, test.tolerance);
  }
  function registerTests(signatures, tests) {
    let context;
    scope.promise_setup(async () => {
      scope.assert_implements(scope.navigator?.ml, "navigator.ml");
      context = await scope.navigator.ml.createContext();
    });
    for (const test of tests) {
      scope.promise_test(async () => {
        assertOutcome(test, await runTest(context, scope.MLGraphBuilder, signatures, test));
      }, test.name);
    }
  }
  return __toCommonJS(assertions_exports);
})();
