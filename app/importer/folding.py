"""Decides which nodes of constants are evaluated during the import, since shapes may need them."""

import math

from webnn_server.app.importer.standard import NodeValues
from webnn_server.app.importer.table import CONVERTERS, EXPANDED, Site

# Larger constants are left to the device, which folds them once, when the graph loads.
MAX_FOLDED_SIZE = 2**16

# The operators that models compute shapes with. ONNX's evaluator gets some pooling, quantization,
# recurrent and OneHot nodes wrong, so every other operator goes through its converter.
FOLDED_OPERATORS = frozenset(
    """
    Constant ConstantOfShape EyeLike Range Shape Size

    Abs Add And Cast CastLike Ceil Clip Cos Cosh Div Dropout Equal Erf Exp Floor Greater
    GreaterOrEqual HardSwish Identity IsInf IsNaN Less LessOrEqual Max Mean Min Mod Mul Neg Not Or
    PRelu Pow Reciprocal Relu Round Sigmoid Sign Sin Softplus Softsign Sqrt Sub Sum Tan Tanh Where
    Xor

    Acos Acosh Asin Asinh Atan Atanh Celu Elu Expm1 Gelu HardSigmoid LeakyRelu Log Log1p LogSoftmax
    Mish Selu Sinh Softmax

    BitCast BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor

    Concat DepthToSpace Expand Flatten Pad Reshape Slice SpaceToDepth Split Squeeze Tile Transpose
    Trilu Unsqueeze

    Compress Gather GatherElements GatherND NonMaxSuppression NonZero ReverseSequence
    ScatterElements ScatterND TensorScatter TopK Unique

    ArgMax ArgMin CumProd CumSum Hardmax LogCumSumExp ReduceL1 ReduceL2 ReduceLogSum
    ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare
    """.split()  # noqa: SIM905
)


def is_folded(op_type: str, inputs: NodeValues, site: Site) -> bool:
    """Return whether ONNX's evaluator computes this node, whose inputs are all constants."""
    if op_type not in CONVERTERS:
        return op_type not in EXPANDED
    shapes = [*(value.shape for value in inputs if value), *filter(None, site.shapes)]
    is_small = all(math.prod(shape) <= MAX_FOLDED_SIZE for shape in shapes)
    return is_small and op_type in FOLDED_OPERATORS
