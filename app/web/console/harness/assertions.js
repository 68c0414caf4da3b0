// Test cases as testharness.js tests, judged by the rules of app/conformance/judge.py.

import { labelsOf } from "./construction.js";
import { isComputed, runTest } from "./drive.js";
import { halfBits } from "./float16.js";
import { elementCount, readValue } from "./tensors.js";

/** @type {any} testharness.js and the implementation under test. */
const scope = globalThis;

/**
 * How many representable values lie between zero and this one.
 * @param {string} dataType
 * @param {number} number
 */
function ordinal(dataType, number) {
  const magnitude = Math.abs(number);
  const bits =
    dataType === "float16"
      ? halfBits(magnitude)
      : new Uint32Array(Float32Array.of(magnitude).buffer)[0];
  return number < 0 ? -bits : bits;
}

/**
 * Measures how far a value is from the expected one. NaN matches NaN and +0 matches -0; otherwise a
 * NaN is infinitely far from anything.
 * @param {string} dataType
 * @param {string} metricType
 * @param {any} got
 * @param {any} expected
 */
function distance(dataType, metricType, got, expected) {
  if (got === expected || Object.is(got, expected)) return 0;
  if (Number.isNaN(got) || Number.isNaN(expected)) return Infinity;
  const inSteps = metricType === "ULP" && dataType.startsWith("float");
  const gap = inSteps ? ordinal(dataType, got) - ordinal(dataType, expected) : got - expected;
  return Math.abs(Number(gap));
}

/**
 * @param {string} name
 * @param {import('./tensors.js').Values} values
 * @param {import('./drive.js').Tensor} expected
 * @param {import('./drive.js').Tolerance} tolerance
 */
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
        `'${name}' at flat index ${at}: got ${values[at]}, expected ${expected}, ` +
          `distance ${gap}, tolerance ${allowed} ${metricType}`,
      );
    }
  }
}

/**
 * @param {import('./drive.js').Test} test
 * @param {Error} error
 */
function assertRefusal(test, error) {
  if (error.name !== test.throws) throw error;
  const labels = labelsOf(test);
  scope.assert_true(
    !labels.length || labels.some((label) => error.message.includes(`[${label}]`)),
    `the message has the label [${labels[0]}]: ${error.message}`,
  );
}

/**
 * @param {Map<string, import('./drive.js').Output>} outputs
 * @param {Record<string, import('./drive.js').Tensor> | undefined} expectedOutputs
 * @param {import('./drive.js').Tolerance | undefined} tolerance Without one, only descriptors count.
 */
function assertOutputs(outputs, expectedOutputs, tolerance) {
  for (const [name, expected] of Object.entries(expectedOutputs ?? {})) {
    const { descriptor, values = [] } = outputs.get(name) ?? {};
    scope.assert_equals(descriptor?.dataType, expected.descriptor.dataType, `type of '${name}'`);
    scope.assert_array_equals(descriptor?.shape, expected.descriptor.shape, `shape of '${name}'`);
    if (tolerance) assertValues(name, values, expected, expected.tolerance ?? tolerance);
  }
}

/**
 * @param {import('./drive.js').Test} test
 * @param {import('./drive.js').Result[]} results
 */
function assertRuns({ runs = [], tolerance }, results) {
  runs.forEach((run, at) => {
    const result = results[at];
    try {
      if ("outputs" in result) {
        scope.assert_false(Boolean(run.throws), "the sizes were accepted; expected an error");
        assertOutputs(result.outputs, run.expectedOutputs, isComputed(run) ? tolerance : undefined);
      } else if (!run.throws) throw result.error;
    } catch (error) {
      scope.assert_unreached(`run ${at + 1}: ${/** @type {Error} */ (error).message}`);
    }
  });
}

/**
 * @param {import('./drive.js').Test} test
 * @param {import('./drive.js').Outcome} outcome
 */
function assertOutcome(test, outcome) {
  if ("unsupported" in outcome) return scope.assert_implements_optional(false, outcome.unsupported);
  if ("error" in outcome) return assertRefusal(test, outcome.error);
  if ("runs" in outcome) return assertRuns(test, outcome.runs);
  scope.assert_false(Boolean(test.throws), `the graph was accepted; expected ${test.throws}`);
  assertOutputs(outcome.outputs, test.graph.expectedOutputs, test.tolerance);
}

/**
 * @param {import('./drive.js').Signatures} signatures
 * @param {import('./drive.js').Test[]} tests
 */
export function registerTests(signatures, tests) {
  /** @type {any} */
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
