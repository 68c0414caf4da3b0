"""The "allowed data types" and "allowed ranks" of the WebNN specification of June 2026."""

FLOATS = {"float32", "float16"}
SIGNED = FLOATS | {"int64", "int32", "int8"}
SUMMABLE = FLOATS | {"int32", "uint32", "int64", "uint64"}
ANY = SUMMABLE | {"int8", "uint8"}
TRUTH = {"uint8"}
INDICES = {"int32", "uint32", "int64"}
FOUR_BIT = {"int4", "uint4"}
QUANTIZED = {"uint8", "int8", "uint32", "int32"} | FOUR_BIT  # the 4-bit types are WPT's
N = 8


def limit(types, low=0, high=N):
    return types, low, high


def floats_at(**ranks):
    return {name: limit(FLOATS, rank, rank) for name, rank in ranks.items()}


def alike(names, *limits):
    return dict.fromkeys(names.split(), limit(*limits))


def unary(*limits):
    return alike("input output", *limits)


_CELL = floats_at(input=2, weight=2, recurrentWeight=2, hiddenState=2, bias=1, recurrentBias=1)
_SEQUENCE = floats_at(
    input=3, weight=3, recurrentWeight=3, bias=2, recurrentBias=2, initialHiddenState=3, output0=3
)
_TABLES = {
    "add sub mul div max min pow": alike("a b output", ANY),
    "equal notEqual greater greaterOrEqual lesser lesserOrEqual": alike("a b", ANY)
    | alike("output", TRUTH),
    "logicalAnd logicalOr logicalXor": alike("a b output", TRUTH),
    "logicalNot": alike("a output", TRUTH),
    # The table says "any", but the algorithm below it throws for all but floats.
    "isNaN isInfinite": {"a": limit(FLOATS), "output": limit(TRUTH)},
    "abs neg sign relu": unary(SIGNED),
    "ceil cos erf exp floor log reciprocal roundEven sin sqrt tan": unary(FLOATS),
    "elu gelu hardSigmoid hardSwish leakyRelu linear sigmoid softplus softsign tanh": unary(FLOATS),
    "cast clamp expand identity pad reshape reverse slice tile transpose": unary(ANY),
    "prelu": alike("input slope output", SIGNED),
    "where": alike("condition", TRUTH) | alike("trueValue falseValue output", ANY),
    "argMin argMax": {"input": limit(ANY, 1), "output": limit({"int32", "int64"})},
    "reduceL1 reduceProduct reduceSum reduceSumSquare": unary(SUMMABLE),
    "reduceL2 reduceLogSum reduceLogSumExp reduceMean": unary(FLOATS),
    "reduceMax reduceMin": unary(ANY),
    "cumulativeSum": unary(SUMMABLE, 1),
    "softmax": unary(FLOATS, 1),
    "batchNormalization": unary(FLOATS, 1) | floats_at(mean=1, variance=1, scale=1, bias=1),
    "instanceNormalization": floats_at(input=4, scale=1, bias=1, output=4),
    "layerNormalization": alike("input scale bias output", FLOATS),
    "conv2d convTranspose2d": floats_at(input=4, filter=4, bias=1, output=4),
    "averagePool2d l2Pool2d": unary(FLOATS, 4, 4),
    "maxPool2d": unary(ANY, 4, 4),
    "resample2d": unary(FLOATS | {"uint8", "int8"}, 4, 4),
    "matmul": alike("a b output", FLOATS, 2),
    "gemm": floats_at(a=2, b=2, output=2) | alike("c", FLOATS, 0, 2),
    "concat": alike("inputs output", ANY, 1),
    "split": alike("input outputs", ANY, 1),
    "triangular": unary(ANY, 2),
    # The table has the output from rank 1, but the algorithm and WPT give a scalar.
    "gather": {"input": limit(ANY, 1), "indices": limit(INDICES), "output": limit(ANY)},
    "gatherElements": unary(ANY, 1) | alike("indices", INDICES, 1),
    "gatherND": {"input": limit(ANY, 1), "indices": limit(INDICES, 1), "output": limit(ANY)},
    "scatterElements": alike("input updates output", ANY, 1) | alike("indices", INDICES, 1),
    "scatterND": unary(ANY, 1) | {"indices": limit(INDICES, 1), "updates": limit(ANY)},
    "quantizeLinear": alike("input scale", FLOATS) | alike("zeroPoint output", QUANTIZED),
    "dequantizeLinear": alike("input zeroPoint", QUANTIZED) | alike("scale output", FLOATS),
    "gru": _SEQUENCE | floats_at(output1=4),
    "gruCell": _CELL | floats_at(output=2),
    "lstm": _SEQUENCE | floats_at(peepholeWeight=2, initialCellState=3, output1=3, output2=4),
    "lstmCell": _CELL | floats_at(cellState=2, peepholeWeight=1, output0=2, output1=2),
}
ALLOWED = {name: table for names, table in _TABLES.items() for name in names.split()}
