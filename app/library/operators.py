"""A method for each operator. Do not edit: this file is written by

python -m webnn_server.app.library.generate > app/library/operators.py
"""

import math
from collections.abc import Sequence
from typing import Literal

from webnn_server.app.library.operand import MLOperand, Recorder
from webnn_server.app.library.values import DataTypeLike


class Operators(Recorder):
    def abs(self, input: MLOperand, *, label: str = '') -> MLOperand:
        """WebNN's `abs`.

        input: float32, float16, int32, int64, int8
        """
        return self._call('abs', input=input, label=label)[0]

    def add(self, a: MLOperand, b: MLOperand, *, label: str = '') -> MLOperand:
        """WebNN's `add`.

        a: float32, float16, int32, uint32, int64, uint64, int8, uint8
        b: the type of `a`
        """
        return self._call('add', a=a, b=b, label=label)[0]

    def arg_max(
        self, input: MLOperand, axis: int, *, keep_dimensions: bool = False,
        output_data_type: DataTypeLike = 'int32', label: str = '',
    ) -> MLOperand:
        """WebNN's `argMax`.

        input: float32, float16, int32, uint32, int64, uint64, int8, uint8; rank 1 to 8
        """
        return self._call(
            'argMax', input=input, axis=axis, keepDimensions=keep_dimensions,
            outputDataType=output_data_type, label=label,
        )[0]

    def arg_min(
        self, input: MLOperand, axis: int, *, keep_dimensions: bool = False,
        output_data_type: DataTypeLike = 'int32', label: str = '',
    ) -> MLOperand:
        """WebNN's `argMin`.

        input: float32, float16, int32, uint32, int64, uint64, int8, uint8; rank 1 to 8
        """
        return self._call(
            'argMin', input=input, axis=axis, keepDimensions=keep_dimensions,
            outputDataType=output_data_type, label=label,
        )[0]

    def arg_sort(
        self, input: MLOperand, *, axis: int = 0, descending: bool = False, label: str = '',
    ) -> MLOperand:
        """`argSort`, which needs `extensions=True`.

        Gives the indices that sort an axis. Equal elements keep their order, and NaN counts as the
        greatest.

        input: float32, float16, int32, uint32, int64, uint64, int8, uint8; rank 1 to 8
        """
        return self._call('argSort', input=input, axis=axis, descending=descending, label=label)[0]

    def atan(self, input: MLOperand, *, label: str = '') -> MLOperand:
        """`atan`, which needs `extensions=True`.

        input: float32, float16
        """
        return self._call('atan', input=input, label=label)[0]

    def average_pool2d(
        self, input: MLOperand, *, padding: Sequence[int] = (0, 0, 0, 0),
        strides: Sequence[int] = (1, 1), dilations: Sequence[int] = (1, 1),
        window_dimensions: Sequence[int] | None = None, layout: Literal['nchw', 'nhwc'] = 'nchw',
        output_shape_rounding: Literal['floor', 'ceil'] = 'floor',
        output_sizes: Sequence[int] | None = None, label: str = '',
    ) -> MLOperand:
        """WebNN's `averagePool2d`.

        input: float32, float16; rank 4
        """
        return self._call(
            'averagePool2d', input=input, padding=padding, strides=strides, dilations=dilations,
            windowDimensions=window_dimensions, layout=layout,
            outputShapeRounding=output_shape_rounding, outputSizes=output_sizes, label=label,
        )[0]

    def batch_normalization(
        self, input: MLOperand, mean: MLOperand, variance: MLOperand, *,
        scale: MLOperand | None = None, bias: MLOperand | None = None, epsilon: float = 1e-05,
        axis: int = 1, label: str = '',
    ) -> MLOperand:
        """WebNN's `batchNormalization`.

        input: float32, float16; rank 1 to 8
        mean: the type of `input`; rank 1
        variance: the type of `input`; rank 1
        scale: the type of `input`; rank 1
        bias: the type of `input`; rank 1
        """
        return self._call(
            'batchNormalization', input=input, mean=mean, variance=variance, scale=scale, bias=bias,
            epsilon=epsilon, axis=axis, label=label,
        )[0]

    def bit_cast(self, input: MLOperand, data_type: DataTypeLike, *, label: str = '') -> MLOperand:
        """`bitCast`, which needs `extensions=True`.

        Reads each element's bits as another type of the same width.

        input: float32, float16, int32, uint32, int64, uint64, int8, uint8
        """
        return self._call('bitCast', input=input, dataType=data_type, label=label)[0]

    def bitwise_and(self, a: MLOperand, b: MLOperand, *, label: str = '') -> MLOperand:
        """`bitwiseAnd`, which needs `extensions=True`.

        a: int32, uint32, int64, uint64, int8, uint8
        b: the type of `a`
        """
        return self._call('bitwiseAnd', a=a, b=b, label=label)[0]

    def branch(
        self, condition: MLOperand, *, true_value: MLOperand | None = None,
        false_value: MLOperand | None = None, label: str = '',
    ) -> MLOperand:
        """`branch`, which needs `extensions=True`.

        Gives one of two operands, as the condition says. What only the other side needs is neither
        checked against a call's sizes nor computed. A call that takes a side which is left out is
        refused.

        true_value: float32, float16, int32, uint32, int64, uint64, int8, uint8
        false_value: the type of `true_value`
        condition: uint8; rank 0
        """
        return self._call(
            'branch', condition=condition, trueValue=true_value, falseValue=false_value,
            label=label,
        )[0]

    def cast(self, input: MLOperand, data_type: DataTypeLike, *, label: str = '') -> MLOperand:
        """WebNN's `cast`.

        input: float32, float16, int32, uint32, int64, uint64, int8, uint8
        """
        return self._call('cast', input=input, dataType=data_type, label=label)[0]

    def ceil(self, input: MLOperand, *, label: str = '') -> MLOperand:
        """WebNN's `ceil`.

        input: float32, float16
        """
        return self._call('ceil', input=input, label=label)[0]

    def clamp(
        self, input: MLOperand, *, min_value: float = -math.inf, max_value: float = math.inf,
        label: str = '',
    ) -> MLOperand:
        """WebNN's `clamp`.

        input: float32, float16, int32, uint32, int64, uint64, int8, uint8
        """
        return self._call(
            'clamp', input=input, minValue=min_value, maxValue=max_value, label=label,
        )[0]

    def concat(self, inputs: Sequence[MLOperand], axis: int, *, label: str = '') -> MLOperand:
        """WebNN's `concat`.

        inputs: float32, float16, int32, uint32, int64, uint64, int8, uint8; rank 1 to 8
        """
        return self._call('concat', inputs=inputs, axis=axis, label=label)[0]

    def conv2d(
        self, input: MLOperand, filter: MLOperand, *, bias: MLOperand | None = None,
        padding: Sequence[int] = (0, 0, 0, 0), strides: Sequence[int] = (1, 1),
        dilations: Sequence[int] = (1, 1), groups: int = 1,
        input_layout: Literal['nchw', 'nhwc'] = 'nchw',
        filter_layout: Literal['oihw', 'hwio', 'ohwi', 'ihwo'] = 'oihw', label: str = '',
    ) -> MLOperand:
        """WebNN's `conv2d`.

        Convolves an image with a filter.

        input: float32, float16; rank 4
        filter: the type of `input`; rank 4
        bias: the type of `input`; rank 1
        """
        return self._call(
            'conv2d', input=input, filter=filter, bias=bias, padding=padding, strides=strides,
            dilations=dilations, groups=groups, inputLayout=input_layout,
            filterLayout=filter_layout, label=label,
        )[0]

    def conv_transpose2d(
        self, input: MLOperand, filter: MLOperand, *, bias: MLOperand | None = None,
        padding: Sequence[int] = (0, 0, 0, 0), strides: Sequence[int] = (1, 1),
        dilations: Sequence[int] = (1, 1), groups: int = 1,
        input_layout: Literal['nchw', 'nhwc'] = 'nchw',
        filter_layout: Literal['iohw', 'hwoi', 'ohwi'] = 'iohw',
        output_padding: Sequence[int] = (0, 0), output_sizes: Sequence[int] | None = None,
        label: str = '',
    ) -> MLOperand:
        """WebNN's `convTranspose2d`.

        Computes a transposed convolution. As WPT requires, groups need not divide the input
        channels; the missing ones count as 0.

        input: float32, float16; rank 4
        filter: the type of `input`; rank 4
        bias: the type of `input`; rank 1
        """
        return self._call(
            'convTranspose2d', input=input, filter=filter, bias=bias, padding=padding,
            strides=strides, dilations=dilations, groups=groups, inputLayout=input_layout,
            filterLayout=filter_layout, outputPadding=output_padding, outputSizes=output_sizes,
            label=label,
        )[0]

    def cos(self, input: MLOperand, *, label: str = '') -> MLOperand:
        """WebNN's `cos`.

        input: float32, float16
        """
        return self._call('cos', input=input, label=label)[0]

    def cosh(self, input: MLOperand, *, label: str = '') -> MLOperand:
        """`cosh`, which needs `extensions=True`.

        input: float32, float16
        """
        return self._call('cosh', input=input, label=label)[0]

    def cumulative_log_sum_exp(
        self, input: MLOperand, axis: int, *, exclusive: bool = False, reversed: bool = False,
        label: str = '',
    ) -> MLOperand:
        """`cumulativeLogSumExp`, which needs `extensions=True`.

        input: float32, float16; rank 1 to 8
        """
        return self._call(
            'cumulativeLogSumExp', input=input, axis=axis, exclusive=exclusive, reversed=reversed,
            label=label,
        )[0]

    def cumulative_product(
        self, input: MLOperand, axis: int, *, exclusive: bool = False, reversed: bool = False,
        label: str = '',
    ) -> MLOperand:
        """`cumulativeProduct`, which needs `extensions=True`.

        input: float32, float16, int32, uint32, int64, uint64; rank 1 to 8
        """
        return self._call(
            'cumulativeProduct', input=input, axis=axis, exclusive=exclusive, reversed=reversed,
            label=label,
        )[0]

    def cumulative_sum(
        self, input: MLOperand, axis: int, *, exclusive: bool = False, reversed: bool = False,
        label: str = '',
    ) -> MLOperand:
        """WebNN's `cumulativeSum`.

        input: float32, float16, int32, uint32, int64, uint64; rank 1 to 8
        """
        return self._call(
            'cumulativeSum', input=input, axis=axis, exclusive=exclusive, reversed=reversed,
            label=label,
        )[0]

    def dequantize_linear(
        self, input: MLOperand, scale: MLOperand, zero_point: MLOperand, *, label: str = '',
    ) -> MLOperand:
        """WebNN's `dequantizeLinear`.

        input: uint8, int8, uint32, int32, int4, uint4
        scale: float32, float16
        zero_point: the type of `input`
        """
        return self._call(
            'dequantizeLinear', input=input, scale=scale, zeroPoint=zero_point, label=label,
        )[0]

    def div(self, a: MLOperand, b: MLOperand, *, label: str = '') -> MLOperand:
        """WebNN's `div`.

        a: float32, float16, int32, uint32, int64, uint64, int8, uint8
        b: the type of `a`
        """
        return self._call('div', a=a, b=b, label=label)[0]

    def elu(self, input: MLOperand, *, alpha: float = 1, label: str = '') -> MLOperand:
        """WebNN's `elu`.

        input: float32, float16
        """
        return self._call('elu', input=input, alpha=alpha, label=label)[0]

    def equal(self, a: MLOperand, b: MLOperand, *, label: str = '') -> MLOperand:
        """WebNN's `equal`.

        a: float32, float16, int32, uint32, int64, uint64, int8, uint8
        b: the type of `a`
        """
        return self._call('equal', a=a, b=b, label=label)[0]

    def erf(self, input: MLOperand, *, label: str = '') -> MLOperand:
        """WebNN's `erf`.

        input: float32, float16
        """
        return self._call('erf', input=input, label=label)[0]

    def exp(self, input: MLOperand, *, label: str = '') -> MLOperand:
        """WebNN's `exp`.

        input: float32, float16
        """
        return self._call('exp', input=input, label=label)[0]

    def expand(self, input: MLOperand, new_shape: Sequence[int], *, label: str = '') -> MLOperand:
        """WebNN's `expand`.

        input: float32, float16, int32, uint32, int64, uint64, int8, uint8
        """
        return self._call('expand', input=input, newShape=new_shape, label=label)[0]

    def expand_dynamic(
        self, input: MLOperand, new_shape: MLOperand, *, label: str = '',
    ) -> MLOperand:
        """`expandDynamic`, from WebNN's dynamic shape proposal.

        input: float32, float16, int32, uint32, int64, uint64, int8, uint8
        new_shape: int32, uint32, int64; rank 1
        """
        return self._call('expandDynamic', input=input, newShape=new_shape, label=label)[0]

    def floor(self, input: MLOperand, *, label: str = '') -> MLOperand:
        """WebNN's `floor`.

        input: float32, float16
        """
        return self._call('floor', input=input, label=label)[0]

    def gather(
        self, input: MLOperand, indices: MLOperand, *, axis: int = 0, label: str = '',
    ) -> MLOperand:
        """WebNN's `gather`.

        input: float32, float16, int32, uint32, int64, uint64, int8, uint8; rank 1 to 8
        indices: int32, uint32, int64
        """
        return self._call('gather', input=input, indices=indices, axis=axis, label=label)[0]

    def gather_elements(
        self, input: MLOperand, indices: MLOperand, *, axis: int = 0, label: str = '',
    ) -> MLOperand:
        """WebNN's `gatherElements`.

        input: float32, float16, int32, uint32, int64, uint64, int8, uint8; rank 1 to 8
        indices: int32, uint32, int64; rank 1 to 8
        """
        return self._call('gatherElements', input=input, indices=indices, axis=axis, label=label)[0]

    def gather_nd(self, input: MLOperand, indices: MLOperand, *, label: str = '') -> MLOperand:
        """WebNN's `gatherND`.

        input: float32, float16, int32, uint32, int64, uint64, int8, uint8; rank 1 to 8
        indices: int32, uint32, int64; rank 1 to 8
        """
        return self._call('gatherND', input=input, indices=indices, label=label)[0]

    def gelu(self, input: MLOperand, *, label: str = '') -> MLOperand:
        """WebNN's `gelu`.

        input: float32, float16
        """
        return self._call('gelu', input=input, label=label)[0]

    def gemm(
        self, a: MLOperand, b: MLOperand, *, c: MLOperand | None = None, alpha: float = 1,
        beta: float = 1, a_transpose: bool = False, b_transpose: bool = False, label: str = '',
    ) -> MLOperand:
        """WebNN's `gemm`.

        a: float32, float16; rank 2
        b: the type of `a`; rank 2
        c: the type of `a`; rank 0 to 2
        """
        return self._call(
            'gemm', a=a, b=b, c=c, alpha=alpha, beta=beta, aTranspose=a_transpose,
            bTranspose=b_transpose, label=label,
        )[0]

    def greater(self, a: MLOperand, b: MLOperand, *, label: str = '') -> MLOperand:
        """WebNN's `greater`.

        a: float32, float16, int32, uint32, int64, uint64, int8, uint8
        b: the type of `a`
        """
        return self._call('greater', a=a, b=b, label=label)[0]

    def greater_or_equal(self, a: MLOperand, b: MLOperand, *, label: str = '') -> MLOperand:
        """WebNN's `greaterOrEqual`.

        a: float32, float16, int32, uint32, int64, uint64, int8, uint8
        b: the type of `a`
        """
        return self._call('greaterOrEqual', a=a, b=b, label=label)[0]

    def grouped_matmul(
        self, a: MLOperand, b: MLOperand, indices: MLOperand, *, label: str = '',
    ) -> MLOperand:
        """`groupedMatmul`, which needs `extensions=True`.

        Multiplies rows by the matrices that indices pick, as the experts of a mixture do. `b` is
        [groups, depth, columns] and `indices` is [tokens, picks]. `a` is [tokens, picks, depth], or
        has one row for all of a token's picks. Indices are read as `gather` reads them.

        a: float32, float16; rank 3
        b: the type of `a`; rank 3
        indices: int32, uint32, int64; rank 2
        """
        return self._call('groupedMatmul', a=a, b=b, indices=indices, label=label)[0]

    def gru(
        self, input: MLOperand, weight: MLOperand, recurrent_weight: MLOperand, steps: int | str,
        hidden_size: int, *, bias: MLOperand | None = None, recurrent_bias: MLOperand | None = None,
        initial_hidden_state: MLOperand | None = None, layout: Literal['zrn', 'rzn'] = 'zrn',
        reset_after: bool = True,
        activations: Sequence[Literal['relu', 'sigmoid', 'tanh']] = ('sigmoid', 'tanh'),
        return_sequence: bool = False,
        direction: Literal['forward', 'backward', 'both'] = 'forward', label: str = '',
    ) -> list[MLOperand]:
        """WebNN's `gru`.

        input: float32, float16; rank 3
        weight: the type of `input`; rank 3
        recurrent_weight: the type of `input`; rank 3
        bias: the type of `input`; rank 2
        recurrent_bias: the type of `input`; rank 2
        initial_hidden_state: the type of `input`; rank 3
        """
        return self._call(
            'gru', input=input, weight=weight, recurrentWeight=recurrent_weight, steps=steps,
            hiddenSize=hidden_size, bias=bias, recurrentBias=recurrent_bias,
            initialHiddenState=initial_hidden_state, layout=layout, resetAfter=reset_after,
            activations=activations, returnSequence=return_sequence, direction=direction,
            label=label,
        )

    def gru_cell(
        self, input: MLOperand, weight: MLOperand, recurrent_weight: MLOperand,
        hidden_state: MLOperand, hidden_size: int, *, bias: MLOperand | None = None,
        recurrent_bias: MLOperand | None = None, layout: Literal['zrn', 'rzn'] = 'zrn',
        reset_after: bool = True,
        activations: Sequence[Literal['relu', 'sigmoid', 'tanh']] = ('sigmoid', 'tanh'),
        label: str = '',
    ) -> MLOperand:
        """WebNN's `gruCell`.

        input: float32, float16; rank 2
        weight: the type of `input`; rank 2
        recurrent_weight: the type of `input`; rank 2
        hidden_state: the type of `input`; rank 2
        bias: the type of `input`; rank 1
        recurrent_bias: the type of `input`; rank 1
        """
        return self._call(
            'gruCell', input=input, weight=weight, recurrentWeight=recurrent_weight,
            hiddenState=hidden_state, hiddenSize=hidden_size, bias=bias,
            recurrentBias=recurrent_bias, layout=layout, resetAfter=reset_after,
            activations=activations, label=label,
        )[0]

    def hard_sigmoid(
        self, input: MLOperand, *, alpha: float = 0.2, beta: float = 0.5, label: str = '',
    ) -> MLOperand:
        """WebNN's `hardSigmoid`.

        input: float32, float16
        """
        return self._call('hardSigmoid', input=input, alpha=alpha, beta=beta, label=label)[0]

    def hard_swish(self, input: MLOperand, *, label: str = '') -> MLOperand:
        """WebNN's `hardSwish`.

        input: float32, float16
        """
        return self._call('hardSwish', input=input, label=label)[0]

    def identity(self, input: MLOperand, *, label: str = '') -> MLOperand:
        """WebNN's `identity`.

        input: float32, float16, int32, uint32, int64, uint64, int8, uint8
        """
        return self._call('identity', input=input, label=label)[0]

    def instance_normalization(
        self, input: MLOperand, *, scale: MLOperand | None = None, bias: MLOperand | None = None,
        epsilon: float = 1e-05, layout: Literal['nchw', 'nhwc'] = 'nchw', label: str = '',
    ) -> MLOperand:
        """WebNN's `instanceNormalization`.

        input: float32, float16; rank 4
        scale: the type of `input`; rank 1
        bias: the type of `input`; rank 1
        """
        return self._call(
            'instanceNormalization', input=input, scale=scale, bias=bias, epsilon=epsilon,
            layout=layout, label=label,
        )[0]

    def is_infinite(self, a: MLOperand, *, label: str = '') -> MLOperand:
        """WebNN's `isInfinite`.

        a: float32, float16
        """
        return self._call('isInfinite', a=a, label=label)[0]

    def is_nan(self, a: MLOperand, *, label: str = '') -> MLOperand:
        """WebNN's `isNaN`.

        a: float32, float16
        """
        return self._call('isNaN', a=a, label=label)[0]

    def l2_pool2d(
        self, input: MLOperand, *, padding: Sequence[int] = (0, 0, 0, 0),
        strides: Sequence[int] = (1, 1), dilations: Sequence[int] = (1, 1),
        window_dimensions: Sequence[int] | None = None, layout: Literal['nchw', 'nhwc'] = 'nchw',
        output_shape_rounding: Literal['floor', 'ceil'] = 'floor',
        output_sizes: Sequence[int] | None = None, label: str = '',
    ) -> MLOperand:
        """WebNN's `l2Pool2d`.

        input: float32, float16; rank 4
        """
        return self._call(
            'l2Pool2d', input=input, padding=padding, strides=strides, dilations=dilations,
            windowDimensions=window_dimensions, layout=layout,
            outputShapeRounding=output_shape_rounding, outputSizes=output_sizes, label=label,
        )[0]

    def layer_normalization(
        self, input: MLOperand, *, scale: MLOperand | None = None, bias: MLOperand | None = None,
        epsilon: float = 1e-05, axes: Sequence[int] | None = None, label: str = '',
    ) -> MLOperand:
        """WebNN's `layerNormalization`.

        input: float32, float16
        scale: the type of `input`
        bias: the type of `input`
        """
        return self._call(
            'layerNormalization', input=input, scale=scale, bias=bias, epsilon=epsilon, axes=axes,
            label=label,
        )[0]

    def leaky_relu(self, input: MLOperand, *, alpha: float = 0.01, label: str = '') -> MLOperand:
        """WebNN's `leakyRelu`.

        input: float32, float16
        """
        return self._call('leakyRelu', input=input, alpha=alpha, label=label)[0]

    def lesser(self, a: MLOperand, b: MLOperand, *, label: str = '') -> MLOperand:
        """WebNN's `lesser`.

        a: float32, float16, int32, uint32, int64, uint64, int8, uint8
        b: the type of `a`
        """
        return self._call('lesser', a=a, b=b, label=label)[0]

    def lesser_or_equal(self, a: MLOperand, b: MLOperand, *, label: str = '') -> MLOperand:
        """WebNN's `lesserOrEqual`.

        a: float32, float16, int32, uint32, int64, uint64, int8, uint8
        b: the type of `a`
        """
        return self._call('lesserOrEqual', a=a, b=b, label=label)[0]

    def linear(
        self, input: MLOperand, *, alpha: float = 1, beta: float = 0, label: str = '',
    ) -> MLOperand:
        """WebNN's `linear`.

        input: float32, float16
        """
        return self._call('linear', input=input, alpha=alpha, beta=beta, label=label)[0]

    def linear_attention(
        self, query: MLOperand, key: MLOperand, value: MLOperand, state: MLOperand, *,
        decay: MLOperand | None = None, beta: MLOperand | None = None,
        return_sequence: bool = False, label: str = '',
    ) -> list[MLOperand]:
        """`linearAttention`, which needs `extensions=True`.

        Updates each head's state with one token after another, and reads it with the token's query.
        `query` and `key` are [batch, token, head, depth], `value` is [batch, token, head, width],
        and `state` is [batch, head, depth, width]. For each token: 1. The state's rows are
        multiplied by `decay`, which has one factor for a head or for each row. 2. The outer product
        of the key and the value is added. With `beta`, the value is first replaced by beta * (value
        - key · state), which is the delta rule. 3. The token's result is query · state. The results
        are those of the tokens, the last state and, with `returnSequence`, every state.

        query: float32, float16; rank 4
        key: the type of `query`; rank 4
        value: the type of `query`; rank 4
        state: the type of `query`; rank 4
        decay: the type of `query`; rank 4
        beta: the type of `query`; rank 3
        """
        return self._call(
            'linearAttention', query=query, key=key, value=value, state=state, decay=decay,
            beta=beta, returnSequence=return_sequence, label=label,
        )

    def log(self, input: MLOperand, *, label: str = '') -> MLOperand:
        """WebNN's `log`.

        input: float32, float16
        """
        return self._call('log', input=input, label=label)[0]

    def logical_and(self, a: MLOperand, b: MLOperand, *, label: str = '') -> MLOperand:
        """WebNN's `logicalAnd`.

        a: uint8
        b: the type of `a`
        """
        return self._call('logicalAnd', a=a, b=b, label=label)[0]

    def logical_not(self, a: MLOperand, *, label: str = '') -> MLOperand:
        """WebNN's `logicalNot`.

        a: uint8
        """
        return self._call('logicalNot', a=a, label=label)[0]

    def logical_or(self, a: MLOperand, b: MLOperand, *, label: str = '') -> MLOperand:
        """WebNN's `logicalOr`.

        a: uint8
        b: the type of `a`
        """
        return self._call('logicalOr', a=a, b=b, label=label)[0]

    def logical_xor(self, a: MLOperand, b: MLOperand, *, label: str = '') -> MLOperand:
        """WebNN's `logicalXor`.

        a: uint8
        b: the type of `a`
        """
        return self._call('logicalXor', a=a, b=b, label=label)[0]

    def lstm(
        self, input: MLOperand, weight: MLOperand, recurrent_weight: MLOperand, steps: int | str,
        hidden_size: int, *, bias: MLOperand | None = None, recurrent_bias: MLOperand | None = None,
        initial_hidden_state: MLOperand | None = None, peephole_weight: MLOperand | None = None,
        initial_cell_state: MLOperand | None = None, layout: Literal['iofg', 'ifgo'] = 'iofg',
        activations: Sequence[Literal['relu', 'sigmoid', 'tanh']] = ('sigmoid', 'tanh', 'tanh'),
        return_sequence: bool = False,
        direction: Literal['forward', 'backward', 'both'] = 'forward', label: str = '',
    ) -> list[MLOperand]:
        """WebNN's `lstm`.

        input: float32, float16; rank 3
        weight: the type of `input`; rank 3
        recurrent_weight: the type of `input`; rank 3
        bias: the type of `input`; rank 2
        recurrent_bias: the type of `input`; rank 2
        initial_hidden_state: the type of `input`; rank 3
        peephole_weight: the type of `input`; rank 2
        initial_cell_state: the type of `input`; rank 3
        """
        return self._call(
            'lstm', input=input, weight=weight, recurrentWeight=recurrent_weight, steps=steps,
            hiddenSize=hidden_size, bias=bias, recurrentBias=recurrent_bias,
            initialHiddenState=initial_hidden_state, peepholeWeight=peephole_weight,
            initialCellState=initial_cell_state, layout=layout, activations=activations,
            returnSequence=return_sequence, direction=direction, label=label,
        )

    def lstm_cell(
        self, input: MLOperand, weight: MLOperand, recurrent_weight: MLOperand,
        hidden_state: MLOperand, cell_state: MLOperand, hidden_size: int, *,
        bias: MLOperand | None = None, recurrent_bias: MLOperand | None = None,
        peephole_weight: MLOperand | None = None, layout: Literal['iofg', 'ifgo'] = 'iofg',
        activations: Sequence[Literal['relu', 'sigmoid', 'tanh']] = ('sigmoid', 'tanh', 'tanh'),
        label: str = '',
    ) -> list[MLOperand]:
        """WebNN's `lstmCell`.

        input: float32, float16; rank 2
        weight: the type of `input`; rank 2
        recurrent_weight: the type of `input`; rank 2
        hidden_state: the type of `input`; rank 2
        bias: the type of `input`; rank 1
        recurrent_bias: the type of `input`; rank 1
        cell_state: the type of `input`; rank 2
        peephole_weight: the type of `input`; rank 1
        """
        return self._call(
            'lstmCell', input=input, weight=weight, recurrentWeight=recurrent_weight,
            hiddenState=hidden_state, cellState=cell_state, hiddenSize=hidden_size, bias=bias,
            recurrentBias=recurrent_bias, peepholeWeight=peephole_weight, layout=layout,
            activations=activations, label=label,
        )

    def matmul(self, a: MLOperand, b: MLOperand, *, label: str = '') -> MLOperand:
        """WebNN's `matmul`.

        a: float32, float16; rank 2 to 8
        b: the type of `a`; rank 2 to 8
        """
        return self._call('matmul', a=a, b=b, label=label)[0]

    def max(self, a: MLOperand, b: MLOperand, *, label: str = '') -> MLOperand:
        """WebNN's `max`.

        a: float32, float16, int32, uint32, int64, uint64, int8, uint8
        b: the type of `a`
        """
        return self._call('max', a=a, b=b, label=label)[0]

    def max_pool2d(
        self, input: MLOperand, *, padding: Sequence[int] = (0, 0, 0, 0),
        strides: Sequence[int] = (1, 1), dilations: Sequence[int] = (1, 1),
        window_dimensions: Sequence[int] | None = None, layout: Literal['nchw', 'nhwc'] = 'nchw',
        output_shape_rounding: Literal['floor', 'ceil'] = 'floor',
        output_sizes: Sequence[int] | None = None, label: str = '',
    ) -> MLOperand:
        """WebNN's `maxPool2d`.

        input: float32, float16, int32, uint32, int64, uint64, int8, uint8; rank 4
        """
        return self._call(
            'maxPool2d', input=input, padding=padding, strides=strides, dilations=dilations,
            windowDimensions=window_dimensions, layout=layout,
            outputShapeRounding=output_shape_rounding, outputSizes=output_sizes, label=label,
        )[0]

    def min(self, a: MLOperand, b: MLOperand, *, label: str = '') -> MLOperand:
        """WebNN's `min`.

        a: float32, float16, int32, uint32, int64, uint64, int8, uint8
        b: the type of `a`
        """
        return self._call('min', a=a, b=b, label=label)[0]

    def modulus_floor(self, a: MLOperand, b: MLOperand, *, label: str = '') -> MLOperand:
        """`modulusFloor`, from WebNN's dynamic shape proposal.

        Gives the remainder with the sign of `b`. An integer modulo 0 is 0.

        a: float32, float16, int32, uint32, int64, uint64, int8, uint8
        b: the type of `a`
        """
        return self._call('modulusFloor', a=a, b=b, label=label)[0]

    def modulus_truncate(self, a: MLOperand, b: MLOperand, *, label: str = '') -> MLOperand:
        """`modulusTruncate`, from WebNN's dynamic shape proposal.

        Gives the remainder with the sign of `a`. An integer modulo 0 is 0.

        a: float32, float16, int32, uint32, int64, uint64, int8, uint8
        b: the type of `a`
        """
        return self._call('modulusTruncate', a=a, b=b, label=label)[0]

    def mul(self, a: MLOperand, b: MLOperand, *, label: str = '') -> MLOperand:
        """WebNN's `mul`.

        a: float32, float16, int32, uint32, int64, uint64, int8, uint8
        b: the type of `a`
        """
        return self._call('mul', a=a, b=b, label=label)[0]

    def neg(self, input: MLOperand, *, label: str = '') -> MLOperand:
        """WebNN's `neg`.

        input: float32, float16, int32, int64, int8
        """
        return self._call('neg', input=input, label=label)[0]

    def non_max_suppression(
        self, boxes: MLOperand, scores: MLOperand, iou_threshold: MLOperand, *,
        score_threshold: MLOperand | None = None, max_per_class: MLOperand | None = None,
        label: str = '',
    ) -> MLOperand:
        """`nonMaxSuppression`, which needs `extensions=True`.

        Selects boxes by score, dropping those that overlap a selected one. A box is its two least
        coordinates and its two greatest. The overlaps are float32.

        boxes: float32, float16; rank 3
        scores: the type of `boxes`; rank 3
        iou_threshold: the type of `boxes`; rank 0
        score_threshold: the type of `boxes`; rank 0
        max_per_class: uint32; rank 0
        """
        return self._call(
            'nonMaxSuppression', boxes=boxes, scores=scores, iouThreshold=iou_threshold,
            scoreThreshold=score_threshold, maxPerClass=max_per_class, label=label,
        )[0]

    def non_zero(self, input: MLOperand, *, label: str = '') -> MLOperand:
        """`nonZero`, which needs `extensions=True`.

        Gives the indices of the elements that are not 0, in row-major order: a row for each axis,
        and a column for each element.

        input: float32, float16, int32, uint32, int64, uint64, int8, uint8; rank 1 to 8
        """
        return self._call('nonZero', input=input, label=label)[0]

    def not_equal(self, a: MLOperand, b: MLOperand, *, label: str = '') -> MLOperand:
        """WebNN's `notEqual`.

        a: float32, float16, int32, uint32, int64, uint64, int8, uint8
        b: the type of `a`
        """
        return self._call('notEqual', a=a, b=b, label=label)[0]

    def pad(
        self, input: MLOperand, beginning_padding: Sequence[int], ending_padding: Sequence[int], *,
        mode: Literal['constant', 'edge', 'reflection'] = 'constant', value: float = 0,
        label: str = '',
    ) -> MLOperand:
        """WebNN's `pad`.

        input: float32, float16, int32, uint32, int64, uint64, int8, uint8
        """
        return self._call(
            'pad', input=input, beginningPadding=beginning_padding, endingPadding=ending_padding,
            mode=mode, value=value, label=label,
        )[0]

    def pad_dynamic(
        self, input: MLOperand, beginning_padding: MLOperand, ending_padding: MLOperand, *,
        mode: Literal['constant', 'edge', 'reflection'] = 'constant', value: float = 0,
        label: str = '',
    ) -> MLOperand:
        """`padDynamic`, from WebNN's dynamic shape proposal.

        Pads by amounts that are operands. It has `mode` and `value`, which the proposal omits
        although it calls this a full mirror of `pad`.

        input: float32, float16, int32, uint32, int64, uint64, int8, uint8
        beginning_padding: int32, uint32, int64; rank 1
        ending_padding: int32, uint32, int64; rank 1
        """
        return self._call(
            'padDynamic', input=input, beginningPadding=beginning_padding,
            endingPadding=ending_padding, mode=mode, value=value, label=label,
        )[0]

    def pow(self, a: MLOperand, b: MLOperand, *, label: str = '') -> MLOperand:
        """WebNN's `pow`.

        a: float32, float16, int32, uint32, int64, uint64, int8, uint8
        b: the type of `a`
        """
        return self._call('pow', a=a, b=b, label=label)[0]

    def prelu(self, input: MLOperand, slope: MLOperand, *, label: str = '') -> MLOperand:
        """WebNN's `prelu`.

        input: float32, float16, int32, int64, int8
        slope: the type of `input`
        """
        return self._call('prelu', input=input, slope=slope, label=label)[0]

    def quantize_linear(
        self, input: MLOperand, scale: MLOperand, zero_point: MLOperand, *, label: str = '',
    ) -> MLOperand:
        """WebNN's `quantizeLinear`.

        Rounds floats to integer levels. NaN gives the zero point.

        input: float32, float16
        scale: the type of `input`
        zero_point: uint8, int8, uint32, int32, int4, uint4
        """
        return self._call(
            'quantizeLinear', input=input, scale=scale, zeroPoint=zero_point, label=label,
        )[0]

    def random(
        self, input: MLOperand, *, distribution: Literal['uniform', 'normal'] = 'uniform',
        seed: int | None = None, label: str = '',
    ) -> MLOperand:
        """`random`, which needs `extensions=True`.

        Gives random numbers, uniform in [0, 1) or standard normal, in the shape of `input`, whose
        data is not read. Without a seed, each call of the operator gets a new 64-bit key at each
        compute.

        input: float32, float16, int32, uint32, int64, uint64, int8, uint8
        """
        return self._call(
            'random', input=input, distribution=distribution, seed=seed, label=label,
        )[0]

    def range(
        self, start: MLOperand, limit: MLOperand, delta: MLOperand, *, label: str = '',
    ) -> MLOperand:
        """`range`, from WebNN's dynamic shape proposal.

        Gives the numbers from `start` up to, or down to, but not including `limit`.

        start: float32, float16, int32, uint32, int64, uint64; rank 0
        limit: the type of `start`; rank 0
        delta: the type of `start`; rank 0
        """
        return self._call('range', start=start, limit=limit, delta=delta, label=label)[0]

    def reciprocal(self, input: MLOperand, *, label: str = '') -> MLOperand:
        """WebNN's `reciprocal`.

        input: float32, float16
        """
        return self._call('reciprocal', input=input, label=label)[0]

    def reduce_l1(
        self, input: MLOperand, *, axes: Sequence[int] | None = None, keep_dimensions: bool = False,
        label: str = '',
    ) -> MLOperand:
        """WebNN's `reduceL1`.

        input: float32, float16, int32, uint32, int64, uint64
        """
        return self._call(
            'reduceL1', input=input, axes=axes, keepDimensions=keep_dimensions, label=label,
        )[0]

    def reduce_l2(
        self, input: MLOperand, *, axes: Sequence[int] | None = None, keep_dimensions: bool = False,
        label: str = '',
    ) -> MLOperand:
        """WebNN's `reduceL2`.

        input: float32, float16
        """
        return self._call(
            'reduceL2', input=input, axes=axes, keepDimensions=keep_dimensions, label=label,
        )[0]

    def reduce_log_sum(
        self, input: MLOperand, *, axes: Sequence[int] | None = None, keep_dimensions: bool = False,
        label: str = '',
    ) -> MLOperand:
        """WebNN's `reduceLogSum`.

        input: float32, float16
        """
        return self._call(
            'reduceLogSum', input=input, axes=axes, keepDimensions=keep_dimensions, label=label,
        )[0]

    def reduce_log_sum_exp(
        self, input: MLOperand, *, axes: Sequence[int] | None = None, keep_dimensions: bool = False,
        label: str = '',
    ) -> MLOperand:
        """WebNN's `reduceLogSumExp`.

        input: float32, float16
        """
        return self._call(
            'reduceLogSumExp', input=input, axes=axes, keepDimensions=keep_dimensions, label=label,
        )[0]

    def reduce_max(
        self, input: MLOperand, *, axes: Sequence[int] | None = None, keep_dimensions: bool = False,
        label: str = '',
    ) -> MLOperand:
        """WebNN's `reduceMax`.

        input: float32, float16, int32, uint32, int64, uint64, int8, uint8
        """
        return self._call(
            'reduceMax', input=input, axes=axes, keepDimensions=keep_dimensions, label=label,
        )[0]

    def reduce_mean(
        self, input: MLOperand, *, axes: Sequence[int] | None = None, keep_dimensions: bool = False,
        label: str = '',
    ) -> MLOperand:
        """WebNN's `reduceMean`.

        input: float32, float16
        """
        return self._call(
            'reduceMean', input=input, axes=axes, keepDimensions=keep_dimensions, label=label,
        )[0]

    def reduce_min(
        self, input: MLOperand, *, axes: Sequence[int] | None = None, keep_dimensions: bool = False,
        label: str = '',
    ) -> MLOperand:
        """WebNN's `reduceMin`.

        input: float32, float16, int32, uint32, int64, uint64, int8, uint8
        """
        return self._call(
            'reduceMin', input=input, axes=axes, keepDimensions=keep_dimensions, label=label,
        )[0]

    def reduce_product(
        self, input: MLOperand, *, axes: Sequence[int] | None = None, keep_dimensions: bool = False,
        label: str = '',
    ) -> MLOperand:
        """WebNN's `reduceProduct`.

        input: float32, float16, int32, uint32, int64, uint64
        """
        return self._call(
            'reduceProduct', input=input, axes=axes, keepDimensions=keep_dimensions, label=label,
        )[0]

    def reduce_sum(
        self, input: MLOperand, *, axes: Sequence[int] | None = None, keep_dimensions: bool = False,
        label: str = '',
    ) -> MLOperand:
        """WebNN's `reduceSum`.

        input: float32, float16, int32, uint32, int64, uint64
        """
        return self._call(
            'reduceSum', input=input, axes=axes, keepDimensions=keep_dimensions, label=label,
        )[0]

    def reduce_sum_square(
        self, input: MLOperand, *, axes: Sequence[int] | None = None, keep_dimensions: bool = False,
        label: str = '',
    ) -> MLOperand:
        """WebNN's `reduceSumSquare`.

        input: float32, float16, int32, uint32, int64, uint64
        """
        return self._call(
            'reduceSumSquare', input=input, axes=axes, keepDimensions=keep_dimensions, label=label,
        )[0]

    def relu(self, input: MLOperand, *, label: str = '') -> MLOperand:
        """WebNN's `relu`.

        input: float32, float16, int32, int64, int8
        """
        return self._call('relu', input=input, label=label)[0]

    def require_range(
        self, input: MLOperand, min_value: MLOperand, max_value: MLOperand, *,
        message: str = 'a value is {value}; allowed: {min} to {max}', label: str = '',
    ) -> MLOperand:
        """`requireRange`, which needs `extensions=True`.

        Checks every element of a tensor, on the device.

        input: int32, uint32, int64
        min_value: int64; rank 0
        max_value: int64; rank 0
        """
        return self._call(
            'requireRange', input=input, minValue=min_value, maxValue=max_value, message=message,
            label=label,
        )[0]

    def require_size(
        self, input: MLOperand, min_value: MLOperand, max_value: MLOperand, *,
        message: str = 'a value is {value}; allowed: {min} to {max}', label: str = '',
    ) -> MLOperand:
        """`requireSize`, which needs `extensions=True`.

        Checks one size on the host, before anything runs.

        input: int64; rank 0
        min_value: int64; rank 0
        max_value: int64; rank 0
        """
        return self._call(
            'requireSize', input=input, minValue=min_value, maxValue=max_value, message=message,
            label=label,
        )[0]

    def resample2d(
        self, input: MLOperand, *, mode: Literal['nearest-neighbor', 'linear'] = 'nearest-neighbor',
        scales: Sequence[float] = (1.0, 1.0), sizes: Sequence[int] | None = None,
        axes: Sequence[int] = (2, 3), label: str = '',
    ) -> MLOperand:
        """WebNN's `resample2d`.

        Resizes two axes. Integers are interpolated as floats and rounded to nearest.

        input: float32, float16, uint8, int8; rank 4
        """
        return self._call(
            'resample2d', input=input, mode=mode, scales=scales, sizes=sizes, axes=axes,
            label=label,
        )[0]

    def resample2d_dynamic(
        self, input: MLOperand, *, sizes: MLOperand | None = None,
        mode: Literal['nearest-neighbor', 'linear'] = 'nearest-neighbor',
        scales: Sequence[float] = (1.0, 1.0), axes: Sequence[int] = (2, 3), label: str = '',
    ) -> MLOperand:
        """`resample2dDynamic`, from WebNN's dynamic shape proposal.

        input: float32, float16, uint8, int8; rank 4
        sizes: int32, uint32, int64; rank 1
        """
        return self._call(
            'resample2dDynamic', input=input, sizes=sizes, mode=mode, scales=scales, axes=axes,
            label=label,
        )[0]

    def reshape(self, input: MLOperand, new_shape: Sequence[int], *, label: str = '') -> MLOperand:
        """WebNN's `reshape`.

        input: float32, float16, int32, uint32, int64, uint64, int8, uint8
        """
        return self._call('reshape', input=input, newShape=new_shape, label=label)[0]

    def reshape_dynamic(
        self, input: MLOperand, new_shape: MLOperand, *, label: str = '',
    ) -> MLOperand:
        """`reshapeDynamic`, from WebNN's dynamic shape proposal.

        input: float32, float16, int32, uint32, int64, uint64, int8, uint8
        new_shape: int32, uint32, int64; rank 1
        """
        return self._call('reshapeDynamic', input=input, newShape=new_shape, label=label)[0]

    def reshape_to2d(self, input: MLOperand, *, axis: int = 1, label: str = '') -> MLOperand:
        """`reshapeTo2d`, from WebNN's dynamic shape proposal.

        input: float32, float16, int32, uint32, int64, uint64, int8, uint8
        """
        return self._call('reshapeTo2d', input=input, axis=axis, label=label)[0]

    def reverse(
        self, input: MLOperand, *, axes: Sequence[int] | None = None, label: str = '',
    ) -> MLOperand:
        """WebNN's `reverse`.

        input: float32, float16, int32, uint32, int64, uint64, int8, uint8
        """
        return self._call('reverse', input=input, axes=axes, label=label)[0]

    def roi_align(
        self, input: MLOperand, boxes: MLOperand, batch_indices: MLOperand, *,
        output_height: int = 1, output_width: int = 1, sampling_ratio: int = 0,
        mode: Literal['average', 'max'] = 'average', at_least_apixel: bool = False, label: str = '',
    ) -> MLOperand:
        """`roiAlign`, which needs `extensions=True`.

        Samples each box of an image into a grid of bins. A box is x1, y1, x2, y2, with the centres
        of pixels at whole numbers. Positions are float32.

        input: float32, float16; rank 4
        boxes: float32; rank 2
        batch_indices: int32, uint32, int64; rank 1
        """
        return self._call(
            'roiAlign', input=input, boxes=boxes, batchIndices=batch_indices,
            outputHeight=output_height, outputWidth=output_width, samplingRatio=sampling_ratio,
            mode=mode, atLeastAPixel=at_least_apixel, label=label,
        )[0]

    def round_even(self, input: MLOperand, *, label: str = '') -> MLOperand:
        """WebNN's `roundEven`.

        input: float32, float16
        """
        return self._call('roundEven', input=input, label=label)[0]

    def scatter_elements(
        self, input: MLOperand, indices: MLOperand, updates: MLOperand, *, axis: int = 0,
        label: str = '',
    ) -> MLOperand:
        """WebNN's `scatterElements`.

        input: float32, float16, int32, uint32, int64, uint64, int8, uint8; rank 1 to 8
        indices: int32, uint32, int64; rank 1 to 8
        updates: the type of `input`; rank 1 to 8
        """
        return self._call(
            'scatterElements', input=input, indices=indices, updates=updates, axis=axis,
            label=label,
        )[0]

    def scatter_nd(
        self, input: MLOperand, indices: MLOperand, updates: MLOperand, *, label: str = '',
    ) -> MLOperand:
        """WebNN's `scatterND`.

        input: float32, float16, int32, uint32, int64, uint64, int8, uint8; rank 1 to 8
        indices: int32, uint32, int64; rank 1 to 8
        updates: the type of `input`
        """
        return self._call(
            'scatterND', input=input, indices=indices, updates=updates, label=label,
        )[0]

    def scatter_reduce(
        self, input: MLOperand, indices: MLOperand, updates: MLOperand, *,
        reduction: Literal['add', 'mul', 'max', 'min'] = 'add', label: str = '',
    ) -> MLOperand:
        """`scatterReduce`, which needs `extensions=True`.

        Scatters as `scatterND` does, but combines each element with all the updates to its place.

        input: float32, float16, int32, uint32, int64, uint64, int8, uint8; rank 1 to 8
        indices: int32, uint32, int64; rank 1 to 8
        updates: the type of `input`
        """
        return self._call(
            'scatterReduce', input=input, indices=indices, updates=updates, reduction=reduction,
            label=label,
        )[0]

    def shape(self, input: MLOperand, *, label: str = '') -> MLOperand:
        """`shape`, from WebNN's dynamic shape proposal.

        input: float32, float16, int32, uint32, int64, uint64, int8, uint8
        """
        return self._call('shape', input=input, label=label)[0]

    def sigmoid(self, input: MLOperand, *, label: str = '') -> MLOperand:
        """WebNN's `sigmoid`.

        input: float32, float16
        """
        return self._call('sigmoid', input=input, label=label)[0]

    def sign(self, input: MLOperand, *, label: str = '') -> MLOperand:
        """WebNN's `sign`.

        input: float32, float16, int32, int64, int8
        """
        return self._call('sign', input=input, label=label)[0]

    def sin(self, input: MLOperand, *, label: str = '') -> MLOperand:
        """WebNN's `sin`.

        input: float32, float16
        """
        return self._call('sin', input=input, label=label)[0]

    def slice(
        self, input: MLOperand, starts: Sequence[int], sizes: Sequence[int], *,
        strides: Sequence[int] | None = None, label: str = '',
    ) -> MLOperand:
        """WebNN's `slice`.

        input: float32, float16, int32, uint32, int64, uint64, int8, uint8
        """
        return self._call(
            'slice', input=input, starts=starts, sizes=sizes, strides=strides, label=label,
        )[0]

    def slice_dynamic(
        self, input: MLOperand, starts: MLOperand, sizes: MLOperand, *,
        strides: Sequence[int] | None = None, label: str = '',
    ) -> MLOperand:
        """`sliceDynamic`, from WebNN's dynamic shape proposal.

        input: float32, float16, int32, uint32, int64, uint64, int8, uint8
        starts: int32, uint32, int64; rank 1
        sizes: int32, uint32, int64; rank 1
        """
        return self._call(
            'sliceDynamic', input=input, starts=starts, sizes=sizes, strides=strides, label=label,
        )[0]

    def softmax(self, input: MLOperand, axis: int, *, label: str = '') -> MLOperand:
        """WebNN's `softmax`.

        input: float32, float16; rank 1 to 8
        """
        return self._call('softmax', input=input, axis=axis, label=label)[0]

    def softplus(self, input: MLOperand, *, label: str = '') -> MLOperand:
        """WebNN's `softplus`.

        input: float32, float16
        """
        return self._call('softplus', input=input, label=label)[0]

    def softsign(self, input: MLOperand, *, label: str = '') -> MLOperand:
        """WebNN's `softsign`.

        input: float32, float16
        """
        return self._call('softsign', input=input, label=label)[0]

    def split(
        self, input: MLOperand, splits: int | Sequence[int], *, axis: int = 0, label: str = '',
    ) -> list[MLOperand]:
        """WebNN's `split`.

        input: float32, float16, int32, uint32, int64, uint64, int8, uint8; rank 1 to 8
        """
        return self._call('split', input=input, splits=splits, axis=axis, label=label)

    def split_dynamic(
        self, input: MLOperand, splits: MLOperand, *, axis: int = 0, label: str = '',
    ) -> list[MLOperand]:
        """`splitDynamic`, from WebNN's dynamic shape proposal.

        input: float32, float16, int32, uint32, int64, uint64, int8, uint8; rank 1 to 8
        splits: int32, uint32, int64; rank 1
        """
        return self._call('splitDynamic', input=input, splits=splits, axis=axis, label=label)

    def sqrt(self, input: MLOperand, *, label: str = '') -> MLOperand:
        """WebNN's `sqrt`.

        input: float32, float16
        """
        return self._call('sqrt', input=input, label=label)[0]

    def squeeze(
        self, input: MLOperand, *, axes: Sequence[int] | None = None, label: str = '',
    ) -> MLOperand:
        """`squeeze`, from WebNN's dynamic shape proposal.

        input: float32, float16, int32, uint32, int64, uint64, int8, uint8
        """
        return self._call('squeeze', input=input, axes=axes, label=label)[0]

    def sub(self, a: MLOperand, b: MLOperand, *, label: str = '') -> MLOperand:
        """WebNN's `sub`.

        a: float32, float16, int32, uint32, int64, uint64, int8, uint8
        b: the type of `a`
        """
        return self._call('sub', a=a, b=b, label=label)[0]

    def tan(self, input: MLOperand, *, label: str = '') -> MLOperand:
        """WebNN's `tan`.

        input: float32, float16
        """
        return self._call('tan', input=input, label=label)[0]

    def tanh(self, input: MLOperand, *, label: str = '') -> MLOperand:
        """WebNN's `tanh`.

        input: float32, float16
        """
        return self._call('tanh', input=input, label=label)[0]

    def tile(self, input: MLOperand, repetitions: Sequence[int], *, label: str = '') -> MLOperand:
        """WebNN's `tile`.

        input: float32, float16, int32, uint32, int64, uint64, int8, uint8
        """
        return self._call('tile', input=input, repetitions=repetitions, label=label)[0]

    def tile_dynamic(
        self, input: MLOperand, repetitions: MLOperand, *, label: str = '',
    ) -> MLOperand:
        """`tileDynamic`, from WebNN's dynamic shape proposal.

        input: float32, float16, int32, uint32, int64, uint64, int8, uint8
        repetitions: int32, uint32, int64; rank 1
        """
        return self._call('tileDynamic', input=input, repetitions=repetitions, label=label)[0]

    def transpose(
        self, input: MLOperand, *, permutation: Sequence[int] | None = None, label: str = '',
    ) -> MLOperand:
        """WebNN's `transpose`.

        input: float32, float16, int32, uint32, int64, uint64, int8, uint8
        """
        return self._call('transpose', input=input, permutation=permutation, label=label)[0]

    def triangular(
        self, input: MLOperand, *, upper: bool = True, diagonal: int = 0, label: str = '',
    ) -> MLOperand:
        """WebNN's `triangular`.

        input: float32, float16, int32, uint32, int64, uint64, int8, uint8; rank 2 to 8
        """
        return self._call('triangular', input=input, upper=upper, diagonal=diagonal, label=label)[0]

    def unique(
        self, input: MLOperand, *, axis: int | None = None, sorted: bool = True, label: str = '',
    ) -> list[MLOperand]:
        """`unique`, which needs `extensions=True`.

        input: float32, float16, int32, uint32, int64, uint64, int8, uint8
        """
        return self._call('unique', input=input, axis=axis, sorted=sorted, label=label)

    def unsqueeze(self, input: MLOperand, axes: Sequence[int], *, label: str = '') -> MLOperand:
        """`unsqueeze`, from WebNN's dynamic shape proposal.

        input: float32, float16, int32, uint32, int64, uint64, int8, uint8
        """
        return self._call('unsqueeze', input=input, axes=axes, label=label)[0]

    def where(
        self, condition: MLOperand, true_value: MLOperand, false_value: MLOperand, *,
        label: str = '',
    ) -> MLOperand:
        """WebNN's `where`.

        condition: uint8
        true_value: float32, float16, int32, uint32, int64, uint64, int8, uint8
        false_value: the type of `true_value`
        """
        return self._call(
            'where', condition=condition, trueValue=true_value, falseValue=false_value, label=label,
        )[0]
