// Suites and their cases, with each case's place in the matrix.

/**
 * @typedef {import('../harness/drive.js').Test} Test
 * @typedef {{output: string, index: number[], got: number | string, expected: number | string, distance: number | string}} Difference
 * @typedef {{name: string, status: string, message: string | null, toleranceUsed?: number | null, differences?: Difference[], interrupted?: boolean}} Verdict
 * @typedef {{row: string, column: string}} Place A cell of the matrix.
 * @typedef {Place & {suite: string, test: Test, verdicts: Map<string, Verdict>}} Case
 * @typedef {object} Suite
 * @property {string} name
 * @property {string} version
 * @property {Case[]} cases
 * @property {string} [error]
 */

export const INVALID = "invalid";
export const OTHER = "other";
export const TYPES = [
  "float32",
  "float16",
  "int64",
  "uint64",
  "int32",
  "uint32",
  "int8",
  "uint8",
  "int4",
  "uint4",
];
// For these the first input, a condition or a float, says little about the case.
const KNOWN_BY_OUTPUT = ["where", "quantizeLinear"];

/**
 * @param {string} suite
 * @param {string} [rest]
 */
export function suitePath(suite, rest = "") {
  return `v1/wpt/${encodeURIComponent(suite)}${rest}`;
}

/**
 * Returns a case's place in the matrix. A graph of several operators goes under its suite's name,
 * as does a malformed one, and one that is run at several sizes.
 * @param {string} suite
 * @param {Test} test
 * @returns {Case}
 */
export function place(suite, test) {
  const { operators, inputs, expectedOutputs } = test.graph;
  const names = new Set([operators].flat().map((operator) => operator?.name));
  const [only] = names;
  const row = names.size === 1 && typeof only === "string" && !test.runs ? only : suite;
  const [first] = Object.values((KNOWN_BY_OUTPUT.includes(row) ? expectedOutputs : inputs) ?? {});
  const type = first?.descriptor?.dataType;
  const column = test.throws ? INVALID : TYPES.includes(type) ? type : OTHER;
  return { suite, test, row, column, verdicts: new Map() };
}

/** @param {Suite[]} suites */
export function casesOf(suites) {
  return suites.flatMap((suite) => suite.cases);
}

/** @param {Case} item */
export function hasFailed({ verdicts }) {
  return [...verdicts.values()].some(({ status }) => status === "FAIL");
}

/** @param {Case} item */
export function wasJudged({ verdicts }) {
  return [...verdicts.values()].some(({ status }) => status !== "NOTRUN");
}

/**
 * @param {Case[]} cases
 * @param {string} target
 */
export function tally(cases, target) {
  const counts = { passed: 0, failed: 0, skipped: 0, waiting: 0 };
  for (const { verdicts } of cases) {
    const status = verdicts.get(target)?.status;
    if (status === "PASS") counts.passed++;
    else if (status === "FAIL") counts.failed++;
    else if (status) counts.skipped++;
    else counts.waiting++;
  }
  return counts;
}
