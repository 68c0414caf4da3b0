// The data types and ranks that the specification requires of every implementation.

import { shared } from "./shapes.js";

/** @import { TensorLimits } from "./descriptors.js" */

const FLOATS = ["float32", "float16"];
const NUMBERS = [...FLOATS, "int32"];
const BYTES = ["int8", "uint8"];
const ALL = [...NUMBERS, ...BYTES];

/**
 * The server's own limits narrow these further, as where an operator has only one rank.
 * @param {string[]} dataTypes
 * @returns {TensorLimits}
 */
const upToRank5 = (dataTypes, min = 0) => ({ dataTypes, rankRange: { min, max: 5 } });

const [floats, numbers, all] = [upToRank5(FLOATS), upToRank5(NUMBERS), upToRank5(ALL)];
const [truth, indices, bytes] = [upToRank5(["uint8"]), upToRank5(["int32"]), upToRank5(BYTES)];
const fromRank3 = upToRank5(FLOATS, 3);

/** @type {Record<string, Record<string, TensorLimits>>} `others` is for the operands not named. */
const REQUIRED = {
  ...shared(
    "averagePool2d ceil clamp conv2d convTranspose2d cos elu erf exp floor gelu gemm gru gruCell " +
      "hardSigmoid hardSwish instanceNormalization l2Pool2d layerNormalization leakyRelu linear " +
      "log lstm lstmCell matmul maxPool2d pad prelu reciprocal reduceL2 reduceLogSum " +
      "reduceLogSumExp reduceMean reduceProduct relu resample2d roundEven sigmoid sin softmax " +
      "softplus softsign sqrt tan tanh triangular",
    { others: floats },
  ),
  ...shared(
    "abs add concat cumulativeSum div expand identity max min mul neg pow reduceL1 reduceMax " +
      "reduceMin reduceSum reduceSumSquare reverse sign split sub tile transpose",
    { others: numbers },
  ),
  ...shared("cast reshape slice", { others: all }),
  ...shared("equal notEqual greater greaterOrEqual lesser lesserOrEqual", {
    output: truth,
    others: numbers,
  }),
  ...shared("logicalAnd logicalNot logicalOr logicalXor", { others: truth }),
  ...shared("isInfinite isNaN", { output: truth, others: floats }),
  ...shared("argMax argMin", { output: indices, others: numbers }),
  ...shared("gatherElements scatterElements scatterND", { indices, others: numbers }),
  gather: { indices, others: upToRank5(ALL, 1) },
  gatherND: { indices, others: all },
  batchNormalization: { input: fromRank3, output: fromRank3, others: floats },
  dequantizeLinear: { input: bytes, zeroPoint: upToRank5([...BYTES, "int32"]), others: floats },
  quantizeLinear: { zeroPoint: bytes, output: bytes, others: floats },
  where: { condition: truth, others: numbers },
};

/**
 * Return the required limits, in the form of `opSupportLimits()`. The specification has no table
 * for a graph's inputs, constants and outputs, so they take whatever some operator must.
 * @param {import("./descriptors.js").Limits} served It supplies the names of the operands.
 */
export function minimumLimits(served) {
  const operators = Object.entries(REQUIRED).map(([name, required]) => {
    const operands = Object.keys(served[name] ?? {});
    return [name, Object.fromEntries(operands.map((x) => [x, required[x] ?? required.others]))];
  });
  return { input: all, constant: all, output: all, ...Object.fromEntries(operators) };
}
