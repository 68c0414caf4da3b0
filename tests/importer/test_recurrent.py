"""GRU, LSTM and RNN with `sequence_lens`, and with what WebNN's operators lack."""

import numpy as np
import pytest

from tests.importer.models import computed, imported, noise, one_node, opened
from tests.importer.test_loops import assert_agrees
from webnn_server.app.errors import InvalidError

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def layer(kind, lengths, direction="bidirectional", has_peepholes=False, **attributes):
    ways, gates = 1 + (direction == "bidirectional"), 3 * GATES[kind]
    weights = (noise(ways, *shape) / 2 for shape in [(gates, 2), (gates, 3), (2 * gates,)])
    states = [noise(ways, 4, 3), -noise(ways, 4, 3)][: 1 + (kind == "LSTM")]
    model, feeds = one_node(
        kind,
        noise(5, 4, 2),
        *(x.tolist() for x in weights),
        lengths and np.array(lengths, np.int32),
        *states,
        *[noise(ways, 9).tolist()] * has_peepholes,
        outputs=1 + len(states),
        hidden_size=3,
        direction=direction,
        **attributes,
    )
    return opened(model, ["steps"]), feeds


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("kind", GATES)
def test_padded_sequences_need_no_loop(engine, kind, direction):
    model, feeds = layer(kind, [5, 2, 0, 1], direction)
    feeds["x0"][2:, 1] = np.nan  # the padding is never read
    assert not assert_agrees(engine if direction == "bidirectional" else None, model, [feeds]).loops


@pytest.mark.parametrize("lengths", [None, [5, 2, 0, 1]])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("RNN", {}),
        ("RNN", {"activations": ["Relu", "Softsign"], "clip": 0.7}),
        ("GRU", {"clip": 0.5, "linear_before_reset": 1}),
        (
            "GRU",
            {
                "activations": ["HardSigmoid", "LeakyRelu", "Sigmoid", "ScaledTanh"],
                "activation_alpha": [0.3, 0.1, 0.8],
                "activation_beta": [0.4, 1.5],
            },
        ),
        ("LSTM", {"has_peepholes": True}),
        ("LSTM", {"input_forget": 1, "clip": 0.6}),
        ("LSTM", {"activations": ["Tanh", "Sigmoid", "Relu"] * 2}),
    ],
)
def test_every_attribute(kind, options, lengths):
    model, feeds = layer(kind, lengths, **options)
    assert_agrees(None, model, [feeds])


def test_a_length_past_the_steps_refuses_the_call():
    model, feeds = layer("GRU", [5, 6, 1, 1])
    with pytest.raises(InvalidError, match="a sequence's length is 6; allowed: 0 to 5"):
        computed(None, imported(model), feeds)
