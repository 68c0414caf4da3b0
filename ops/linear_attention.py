"""The extension `linearAttention`, the recurrence of DeltaNet, GLA and their relatives."""

import math

import numpy as np

from webnn_server.ops.errors import require
from webnn_server.ops.ir.arithmetic import mul
from webnn_server.ops.ir.loops import fill_in_turns
from webnn_server.ops.ir.nodes import Stage, StageInput, Value
from webnn_server.ops.ir.views import narrow, reshape, stored
from webnn_server.ops.ir.windows import pad_to_multiple
from webnn_server.ops.operator import FLOATS, Operator
from webnn_server.ops.parameters import Boolean
from webnn_server.ops.shapes import check_shape
from webnn_server.ops.sizes import is_fixed, same, smaller
from webnn_server.ops.tensor import Array, DataType, Descriptor, Shape
from webnn_server.shaders.counting import ceil_div, round_up
from webnn_server.shaders.target import Target

LONGEST_KEY = 512  # a thread keeps a column of this length in its registers
STRETCH = 2048  # the tokens of one dispatch, which keeps it short and below Mesa 22's cap on loops
_LIKE_QUERY = FLOATS.at_rank(4).like("query")


class LinearAttention(Operator, name="linearAttention"):
    """Updates each head's state with one token after another, and reads it with the token's query.

    `query` and `key` are [batch, token, head, depth], `value` is [batch, token, head, width], and
    `state` is [batch, head, depth, width]. For each token:

    1. The state's rows are multiplied by `decay`, which has one factor for a head or for each row.
    2. The outer product of the key and the value is added. With `beta`, the value is first replaced
       by beta * (value - key · state), which is the delta rule.
    3. The token's result is query · state.

    The results are those of the tokens, the last state and, with `returnSequence`, every state.
    """

    is_extension = returns_list = lowers_to_a_loop = True
    positional = ("query", "key", "value", "state")
    operands = {
        "query": FLOATS.at_rank(4),
        **dict.fromkeys(("key", "value", "state", "decay"), _LIKE_QUERY),
        "beta": _LIKE_QUERY.at_rank(3),
    }
    results = {"outputs": FLOATS.from_rank(4, 5)}

    return_sequence: Boolean = False

    def _result_shapes(self, value: Shape, state: Shape) -> list[Shape]:
        return [value, state, *[(*value[:2], *state[1:])] * self.return_sequence]

    def infer(
        self,
        query: Descriptor,
        key: Descriptor,
        value: Descriptor,
        state: Descriptor,
        decay: Descriptor | None = None,
        beta: Descriptor | None = None,
    ) -> list[Descriptor]:
        (batch, tokens, heads, depth), width = query.shape, value.shape[3]
        require(
            is_fixed(depth) and 1 <= depth <= LONGEST_KEY,
            "query",
            f"query has a last dimension of {depth}; allowed: a fixed size from 1 to {LONGEST_KEY}",
        )
        check_shape("key", key, query.shape)
        check_shape("value", value, (batch, tokens, heads, width))
        check_shape("state", state, (batch, heads, depth, width))
        if decay:
            factors = 1 if same(decay.shape[3], 1) else depth
            check_shape("decay", decay, (batch, tokens, heads, factors))
        if beta:
            check_shape("beta", beta, (batch, tokens, heads))
        shapes = self._result_shapes((batch, tokens, heads, width), (batch, heads, depth, width))
        return [query.with_shape(shape) for shape in shapes]

    def reference(
        self,
        query: Array,
        key: Array,
        value: Array,
        state: Array,
        decay: Array | None = None,
        beta: Array | None = None,
    ) -> list[Array]:
        outputs, _, *records = map(np.zeros, self._result_shapes(value.shape, state.shape))
        for at in range(query.shape[1]):
            state = state if decay is None else state * decay[:, at, :, :, None]
            row, column = value[:, at, :, None], key[:, at, :, :, None]
            if beta is not None:
                row = beta[:, at, :, None, None] * (row - (column * state).sum(2, keepdims=True))
            state = state + column * row
            outputs[:, at] = (query[:, at, :, :, None] * state).sum(2)
            for record in records:
                record[:, at] = state
        return [outputs, state, *records]

    def lower(
        self,
        target: Target,
        query: Value,
        key: Value,
        value: Value,
        state: Value,
        decay: Value | None = None,
        beta: Value | None = None,
    ) -> list[Value]:
        (batch, tokens, heads, depth), width = query.shape, value.shape[3]
        shapes = self._result_shapes(value.shape, state.shape)
        if not value.size:
            return [value, state, *(reshape(value, shape) for shape in shapes[2:])]
        decays = decay and ("head" if same(decay.shape[3], 1) else "rows")
        # Every column of a state reads these, so they are computed beforehand.
        vectors = {"query": query, "key": key, "decay": decay if decays == "rows" else None}
        numbers = {"beta": beta, "decay": decay if decays == "head" else None}
        given = {
            name: (stored(pad_to_multiple(x, {3: 4})), True) for name, x in vectors.items() if x
        }
        given |= {name: (stored(x), False) for name, x in numbers.items() if x}
        given["value"] = value, False
        turns = 1 if tokens <= STRETCH else ceil_div(tokens, STRETCH)
        stretch = smaller(tokens, STRETCH)
        reads = {
            name: StageInput(x, as_vec4, elements=x.size // tokens * stretch)
            for name, (x, as_vec4) in given.items()
        }
        # A software driver pays for each lane's load, so there a workgroup is one subgroup.
        lanes = target.subgroup_size or (min(round_up(width, 8), 64) if is_fixed(width) else 64)
        threads = batch * heads * round_up(width, lanes)
        # The results share one buffer.
        sizes = [math.prod(shape) for shape in shapes]
        starts = [sum(sizes[:at]) for at in range(len(sizes))]

        def stage_for(turn: Value) -> Stage:
            first_token = StageInput(mul(turn, STRETCH))
            return Stage(
                "linear_attention",
                threads=threads,
                reads={**reads, "initial": StageInput(state), "first_token": first_token},
                stores="f32",
                parameters={
                    "tokens": tokens,
                    "stretch": stretch,
                    "heads": heads,
                    "width": width,
                    "panels": ceil_div(width, lanes),
                    "state_start": starts[1],
                    "record_start": starts[-1],
                },
                constants={
                    "depth": depth,
                    "decays": decays,
                    "shares": bool(target.subgroup_size),
                    "corrects": beta is not None,
                    "is_recorded": self.return_sequence,
                    **({} if same(turns, 1) else {"reads_output": True}),
                },
                workgroup_size=lanes,
                multiplications=4 * threads * stretch * depth,
                reloads=threads * stretch * ceil_div(depth, 4) * 2,
            )

        results = fill_in_turns(turns, DataType.FLOAT32, (sum(sizes),), stage_for)
        parts = zip(starts, sizes, shapes, strict=True)
        return [reshape(narrow(results, 0, start, size), shape) for start, size, shape in parts]
