// A test's graph as calls of an MLGraphBuilder.

import { toBytes } from "./tensors.js";

/** @import { Operator, Shaped, Signatures, Tensor, Test } from "./drive.js" */

export class Unsupported extends Error {}

/** Wraps what the implementation threw, as `cause`, to tell it from the harness's own errors. */
export class Thrown extends Error {}

/** @param {() => any} call Of the implementation, and of nothing else. */
export function ask(call) {
  /** @param {unknown} cause */
  const mark = (cause) => {
    throw new Thrown(undefined, { cause });
  };
  try {
    const answer = call();
    return typeof answer?.then === "function" ? answer.then(undefined, mark) : answer;
  } catch (error) {
    return mark(error);
  }
}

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
 * Reads an operator's attribute from JSON, where non-finite numbers and large integers are strings.
 * @param {any} value
 */
function readAttribute(value) {
  if (typeof value !== "string") return value;
  if (/^-?\d+$/.test(value)) return BigInt(value);
  return /^(NaN|-?Infinity)$/.test(value) ? Number(value) : value;
}

/**
 * Throws if `opSupportLimits()` rules the operand out, since an implementation may then refuse it.
 * @param {string} place
 * @param {any} limits
 * @param {Shaped} [operand]
 */
export function requireSupport(place, limits, operand) {
  if (!limits || !operand) return;
  const [rank, { min = 0, max = Infinity } = {}] = [operand.shape.length, limits.rankRange];
  if (!limits.dataTypes.includes(operand.dataType) || rank < min || rank > max) {
    throw new Unsupported(`opSupportLimits().${place} lacks ${operand.dataType} of rank ${rank}`);
  }
}

/** @param {Test} test */
export function labelsOf(test) {
  return test.graph.operators
    .map((operator) => namedArguments(operator, []).label)
    .filter((label) => label && typeof label === "string");
}

/** A test's graph, added to an MLGraphBuilder. */
export class Construction {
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
    const bytes = constant && toBytes(descriptor, data);
    const operand = ask(() =>
      bytes ? this.builder.constant(descriptor, bytes) : this.builder.input(name, descriptor),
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
    const limits = this.test.throws ? {} : (this.limits[operator.name] ?? {});
    const values = namedArguments(operator, positional);
    const sources = new Set();
    for (const [key, value] of Object.entries(values)) {
      /** @param {string} name */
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
}
