"""Mixtures of experts. A token reads only the weights of the experts that its router picks."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from webnn_server.app.errors import shown
from webnn_server.app.importer.converters.activation import gelu
from webnn_server.app.importer.converters.contrib.blocks import decoded_matrices
from webnn_server.app.importer.dimensions import require_fixed
from webnn_server.app.importer.table import Flag, Site, converts, converts_contrib, needs
from webnn_server.app.importer.values import OnnxValue, emit, require, where
from webnn_server.ops.tensor import DataType

_WIDE = DataType.FLOAT32
_NOTE = needs("groupedMatmul")


@dataclass(frozen=True)
class _Layer:
    """One linear layer of every expert."""

    weights: OnnxValue  # [expert, output, input]
    bias: OnnxValue | None

    def __call__(self, x: OnnxValue, picks: OnnxValue) -> OnnxValue:
        """Apply the experts in [token, pick] to [token, pick or 1, input], in float32."""
        y = emit("groupedMatmul", x.cast(_WIDE), self.weights.cast(_WIDE).transpose(0, 2, 1), picks)
        if self.bias is None:
            return y
        return y + emit("gather", self.bias.reshape(*self.weights.shape[:2]), picks).cast(_WIDE)


@dataclass(frozen=True)
class _Activation:
    """What lies between an expert's layers. The fields are the operators' attributes."""

    site: Site
    kind: str
    alpha: float
    beta: float
    limit: float
    fusion: int

    @property
    def is_gated(self) -> bool:
        return self.kind in ("swiglu", "geglu")

    def _curve(self, x: OnnxValue) -> OnnxValue:
        curves: dict[str, Callable[[], OnnxValue]] = {
            "identity": lambda: x,
            "relu": lambda: emit("relu", x),
            "relu2": lambda: emit("pow", emit("relu", x), 2),
            "silu": lambda: x * emit("sigmoid", x),
            "swiglu": lambda: x * emit("sigmoid", x if self.alpha == 1 else x * self.alpha),
            **dict.fromkeys(("gelu", "geglu"), lambda: gelu(self.site, x, approximate="tanh")),
        }
        require(self.kind in curves, f"it has no activation {shown(self.kind)}")
        return curves[self.kind]()

    def __call__(self, gate: OnnxValue, up: OnnxValue | None = None) -> OnnxValue:
        """Activate the first layer's result. `up` is the third layer's, if there is one."""
        if self.is_gated and up is None:
            require(self.fusion in (1, 2), f"{self.kind} needs fc3, or a swiglu_fusion of 1 or 2")
            both = gate.shape[2]
            spans = ((0, both, 2), (1, both - 1, 2))
            if self.fusion == 2:
                spans = (0, both // 2, 1), (both // 2, both // 2, 1)
            gate, up = (gate.narrow(2, *span) for span in spans)
        if self.kind == "swiglu" and up:
            if self.limit != math.inf:
                gate = emit("clamp", gate, max_value=self.limit)
                up = emit("clamp", up, min_value=-self.limit, max_value=self.limit)
            up = up + self.beta if self.beta else up
        return self._curve(gate) * up if up else self._curve(gate)


def _picks(site: Site, x: OnnxValue, scores: OnnxValue, experts: int, k: int) -> OnnxValue:
    """Return each token's `k` best experts. Of equal ones the last wins, as in ONNX Runtime."""
    rules = site.draft.rules
    require(0 < k <= experts, f"k is {k}, and there are {experts} experts")
    rules.require_equal(scores.shape[0], math.prod(x.shape[:-1]), "the length of router_probs")
    rules.require_equal(scores.shape[1], experts, "the width of router_probs")
    return emit("argSort", scores, axis=1).narrow(1, experts - k, k)


def _picked(scores: OnnxValue, picks: OnnxValue) -> OnnxValue:
    return emit("gatherElements", scores.cast(_WIDE), picks, axis=1)


def _mixed(
    x: OnnxValue,
    picks: OnnxValue,
    shares: OnnxValue,
    activation: _Activation,
    layers: Sequence[_Layer],
) -> OnnxValue:
    """Return the sum of the picked experts' results, each weighed by its share."""
    rows = x.reshape(picks.shape[0], 1, x.shape[-1])
    first, second, *third = layers
    inner = activation(*(layer(rows, picks) for layer in (first, *third)))
    weighed = second(inner, picks) * shares.reshape(*picks.shape, 1)
    return emit("reduceSum", weighed, axes=[1]).cast(x.data_type).reshape(*x.shape)


def _layer_shapes(
    x: OnnxValue, fc1: OnnxValue, activation: _Activation, has_fc3: bool
) -> list[tuple[int, int, int]]:
    """Return the shapes that the weights of fc1, fc2 and fc3 must have, once they are decoded."""
    require_fixed(*fc1.shape, hidden := x.shape[-1])
    experts, outputs, _ = fc1.shape
    is_fused = activation.is_gated and not has_fc3
    require(not (has_fc3 and activation.fusion), "it has both fc3 and swiglu_fusion")
    require(not is_fused or outputs % 2 == 0, f"fc1 has {outputs} outputs, which make no pairs")
    inner = outputs // 2 if is_fused else outputs
    return [(experts, outputs, hidden), (experts, hidden, inner), (experts, inner, hidden)]


def _require_weight(name: str, weight: OnnxValue, shape: tuple[int, int, int]) -> None:
    require(
        weight.shape == shape,
        f"the weights of {name} have the shape {list(weight.shape)}, not {list(shape)}; "
        "those that are laid out for the CUDA provider are not supported",
    )


@converts_contrib(
    "com.microsoft.MoE",
    note=f"{_NOTE} No `use_sparse_mixer` or `swiglu_limit_after_activation`.",
    ranks="x:2,3 router_probs:2 fc1:3 fc2:3 fc3:3",
)
def mixture(
    site: Site,
    x: OnnxValue,
    router_probs: OnnxValue,
    fc1: OnnxValue,
    fc1_bias: OnnxValue | None,
    fc2: OnnxValue,
    fc2_bias: OnnxValue | None = None,
    fc3: OnnxValue | None = None,
    fc3_bias: OnnxValue | None = None,
    *,
    k: int = 1,
    normalize_routing_weights: Flag = 0,
    activation_type: str = "relu",
    activation_alpha: float = 1.0,
    activation_beta: float = 0.0,
    swiglu_limit: float = math.inf,
    swiglu_fusion: int = 0,
    use_sparse_mixer: Flag = 0,
    swiglu_limit_after_activation: Flag = 0,
) -> OnnxValue:
    _require_common(use_sparse_mixer, swiglu_limit_after_activation)
    activation = _Activation(
        site, activation_type, activation_alpha, activation_beta, swiglu_limit, swiglu_fusion
    )
    shapes = _layer_shapes(x, fc1, activation, bool(fc3))

    def layer(at: int, weight: OnnxValue, bias: OnnxValue | None) -> _Layer:
        _require_weight(f"fc{at + 1}", weight, shapes[at])
        return _Layer(weight, bias)

    given = enumerate([(fc1, fc1_bias), (fc2, fc2_bias), (fc3, fc3_bias)])
    layers = [layer(at, weight, bias) for at, (weight, bias) in given if weight]
    picks = _picks(site, x, router_probs, fc1.shape[0], k)
    if normalize_routing_weights:
        shares = emit("softmax", _picked(router_probs, picks), 1)
    else:
        shares = _picked(emit("softmax", router_probs.cast(_WIDE), 1), picks)
    return _mixed(x, picks, shares, activation, layers)


def _require_common(use_sparse_mixer: int, swiglu_limit_after_activation: int) -> None:
    require(not use_sparse_mixer, "the attribute use_sparse_mixer is not supported")
    is_late = swiglu_limit_after_activation
    require(not is_late, "the attribute swiglu_limit_after_activation is not supported")


@converts_contrib(
    "com.microsoft.QMoE",
    note=f"{_NOTE} Constant weights of 2, 4 or 8 bits, not floats, and not laid out for CUDA. No "
    "`use_sparse_mixer` or `swiglu_limit_after_activation`. Activations are never rounded.",
    ranks="x:2,3 router_probs:2 fc1:3 fc2:3 fc3:3 router_weights:2",
)
def quantized_mixture(
    site: Site,
    x: OnnxValue,
    router_probs: OnnxValue,
    fc1: OnnxValue,
    fc1_scales: OnnxValue,
    fc1_bias: OnnxValue | None,
    fc2: OnnxValue,
    fc2_scales: OnnxValue,
    fc2_bias: OnnxValue | None = None,
    fc3: OnnxValue | None = None,
    fc3_scales: OnnxValue | None = None,
    fc3_bias: OnnxValue | None = None,
    fc1_zero_points: OnnxValue | None = None,
    fc2_zero_points: OnnxValue | None = None,
    fc3_zero_points: OnnxValue | None = None,
    router_weights: OnnxValue | None = None,
    *,
    k: int = 1,
    normalize_routing_weights: Flag = 0,
    activation_type: str = "relu",
    activation_alpha: float = 1.0,
    activation_beta: float = 0.0,
    swiglu_limit: float = math.inf,
    swiglu_fusion: int = 0,
    use_sparse_mixer: Flag = 0,
    swiglu_limit_after_activation: Flag = 0,
    expert_weight_bits: int = 4,
    fc_1_expert_weight_bits: int = 0,
    fc_2_expert_weight_bits: int = 0,
    fc_3_expert_weight_bits: int = 0,
    block_size: int = 0,
    quant_type: str = "int",
    weights_prepacked: int = -1,
    accuracy_level: int = 0,
) -> OnnxValue:
    """Convert QMoE, as ONNX Runtime's CPU provider computes it.

    Unlike in MoE, shares that come from `router_probs` always add up to 1. A negative share from
    `router_weights` counts as 0.
    """
    _require_common(use_sparse_mixer, swiglu_limit_after_activation)
    require(quant_type == "int", f"quant_type is {shown(quant_type)}; it must be int")
    require(weights_prepacked != 1, "weights that are laid out for CUDA are not supported")
    activation = _Activation(
        site, activation_type, activation_alpha, activation_beta, swiglu_limit, swiglu_fusion
    )
    shapes = _layer_shapes(x, fc1, activation, bool(fc3))
    widths = fc_1_expert_weight_bits, fc_2_expert_weight_bits, fc_3_expert_weight_bits
    scales = fc1_scales, fc2_scales, fc3_scales
    zero_points = fc1_zero_points, fc2_zero_points, fc3_zero_points

    def layer(at: int, weight: OnnxValue, bias: OnnxValue | None) -> _Layer:
        name, bits, (experts, outputs, depth) = f"fc{at + 1}", widths[at], shapes[at]
        bits = bits or expert_weight_bits
        require(bits in (2, 4, 8), f"{name} has {bits} bits; it must have 2, 4 or 8")
        _require_weight(name, weight, (experts, outputs, depth * bits // 8))
        decoded = decoded_matrices(name, weight, scales[at], zero_points[at], bits, block_size)
        return _Layer(decoded, bias)

    given = enumerate([(fc1, fc1_bias), (fc2, fc2_bias), (fc3, fc3_bias)])
    layers = [layer(at, weight, bias) for at, (weight, bias) in given if weight]
    picks = _picks(site, x, router_probs, fc1.shape[0], k)
    shares = _picked(router_weights or router_probs, picks)
    if router_weights and normalize_routing_weights:
        total = emit("reduceSum", shares, axes=[1], keep_dimensions=True)
        shares = where(emit("equal", total, 0), 0, shares / total)
    shares = emit("relu", shares) if router_weights else emit("softmax", shares, 1)
    return _mixed(x, picks, shares, activation, layers)


@converts_contrib("com.microsoft.GatedAdd", note="No `gate_weight`.")
def gated_add(site: Site, x: OnnxValue, y: OnnxValue, gate: OnnxValue) -> OnnxValue:
    """Add a shared expert's result, weighed by its gate."""
    return x + y * gate


@converts("GroupedMatMul", note=_NOTE)
def grouped_matmul(
    site: Site,
    x: OnnxValue,
    weights: OnnxValue,
    group_indices: OnnxValue,
    bias: OnnxValue | None = None,
    *,
    trans_b: int = 0,
) -> OnnxValue:
    site.draft.rules.require_rows(group_indices, weights, "a group's index")
    layer = _Layer(weights if trans_b else weights.transpose(0, 2, 1), bias)
    return layer(x.reshape(x.shape[0], 1, x.shape[1]), group_indices).cast(x.data_type)
