"""ONNX's own backend node tests, through import and compute.

`python -m tests.importer.node_cases [TEXT ...]` runs those whose names hold a TEXT, or all.
"""

import re
import sys
import warnings
from collections import Counter
from functools import cache

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

from tests.importer.models import computed, imported
from webnn_server.app.engine.engine import Engine
from webnn_server.app.errors import InvalidError
from webnn_server.app.importer.converters import CONVERTERS
from webnn_server.app.importer.problems import DATA_DEPENDENT
from webnn_server.app.importer.values import webnn_type

PASSED, FOLDED = "passed", "passed, with every input a constant"
REFUSED, WRONG = "refused", "WRONG"
# These expect the numbers that NumPy's generator happened to give.
DRAWN = "random, so compared only in shape and type"
_RANDOM = {"Bernoulli", "RandomUniformLike"}
# These expect 1.9e-7 where the answer is 0: a float32 FFT's rounding, past their own tolerance.
CORRECTED = "compared with the float64 answer, since the expected one is off"
_INVERSE_TRANSFORMS = {"test_dft_inverse", "test_dft_inverse_opset19"}


@cache
def node_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the cases overflow on purpose
        return load_model_tests(kind="node")


def _array(data):
    return numpy_helper.to_array(data) if isinstance(data, onnx.TensorProto) else data


def _with_constants(model, feeds, names):
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    for info in model.graph.input:
        if (name := info.name) in names:
            copy.graph.initializer.append(numpy_helper.from_array(np.asarray(feeds[name]), name))
            copy.graph.input.remove(info)
    return copy


def _by_name(ports, values):
    """A sequence is there as a whole, and as NAME.0, NAME.1 and so on."""
    named = {info.name: _array(x) for info, x in zip(ports, values, strict=False)}
    lists = {name: x for name, x in named.items() if isinstance(x, list)}
    return named | {f"{name}.{at}": x for name in lists for at, x in enumerate(lists[name])}


def feeds_of(case, inputs):
    return _by_name(case.model.graph.input, inputs)


def _ranked(model, feeds):
    """With a rank for the elements of sequences that declare none, and their `--dim` flags."""
    model, flags = _with_constants(model, feeds, []), {}
    for info in model.graph.input:
        given = feeds.get(info.name, 0)
        if isinstance(given, list):
            flags[f"{info.name}:length"] = len(given)
            is_optional = info.type.HasField("optional_type")
            kind = info.type.optional_type.elem_type if is_optional else info.type
            element = kind.sequence_type.elem_type.tensor_type
            if given and not element.HasField("shape"):
                element.shape.CopyFrom(onnx.TensorShapeProto(dim=[{}] * given[0].ndim))
        elif given is None:
            flags[f"{info.name}:present"] = 0
    return model, flags


def importable(model, feeds):
    """The model and its graph. Inputs that decide shapes become constants, and data inputs stay."""
    tensors = {name for name, x in feeds.items() if isinstance(x, np.ndarray | np.generic)}
    fixed = {
        node.input[at]
        for node in model.graph.node
        if node.op_type in CONVERTERS
        for at in CONVERTERS[node.op_type].fixed_places + CONVERTERS[node.op_type].sized_places
        if at < len(node.input)
    }
    dimensions = {
        size.dim_param or f"{info.name}:{axis}": length
        for info in model.graph.input
        if info.name in tensors - fixed
        for axis, (size, length) in enumerate(
            zip(info.type.tensor_type.shape.dim, feeds[info.name].shape, strict=False)
        )
        if not size.HasField("dim_value")
    }
    model, flags = _ranked(model, feeds)
    dimensions |= flags
    try:
        copy = _with_constants(model, feeds, fixed & tensors)
        return copy, imported(copy, **dimensions)
    except InvalidError as error:
        # Inside a function or an expanded case, a shape arrives by way of other nodes.
        vectors = {
            name for name in tensors if feeds[name].dtype.kind == "i" and feeds[name].ndim < 2
        }
        asked = set(re.findall(r"--set (\w+)=", error.detail))
        if "a sequence" in error.detail:  # whose length a loop's count and condition decide
            asked |= {
                x.name for x in model.graph.input if x.name in tensors and not feeds[x.name].ndim
            }
        wanted = asked | (vectors if DATA_DEPENDENT in error.detail else set())
        if wanted <= fixed:
            raise
    copy = _with_constants(model, feeds, (fixed | wanted) & tensors)
    return copy, imported(copy, **dimensions)


def _compare(case, actual, expected):
    assert actual.shape == expected.shape, f"shape {actual.shape}, not {expected.shape}"
    if webnn_type(expected.dtype).is_float:
        assert actual.dtype == webnn_type(expected.dtype).numpy
        # ONNX's own runner allows bfloat16 two units in the last place.
        rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
        np.testing.assert_allclose(actual, expected.astype(float), rtol=rtol, atol=case.atol)
    else:
        np.testing.assert_array_equal(actual, expected.astype(actual.dtype))


def run_case(engine, case):
    """The outcome and, for a refusal, the reason. A wrong answer raises an AssertionError."""
    for inputs, outputs in case.data_sets:
        feeds = feeds_of(case, inputs)
        try:
            _, graph = importable(case.model, feeds)
        except InvalidError as error:
            return REFUSED, "; ".join(re.findall(r"^  (.*)", error.detail, re.MULTILINE))
        results = computed(engine, graph, feeds)
        if any(node.op_type in _RANDOM for node in case.model.graph.node):
            sides = results.values(), outputs
            described = [[(x.shape, webnn_type(x.dtype)) for x in side] for side in sides]
            assert described[0] == described[1]
            return DRAWN, ""
        if case.name in _INVERSE_TRANSFORMS:
            exact = np.fft.ifft(feeds["x"].astype(float) @ [1, 1j], axis=1)
            _compare(case, results["y"], np.stack([exact.real, exact.imag], -1).astype(np.float32))
            return CORRECTED, ""
        expected = _by_name(case.model.graph.output, outputs)
        expected = {name: x for name, x in expected.items() if not isinstance(x, list)}
        assert results.keys() == expected.keys()
        for name, array in expected.items():
            _compare(case, results[name], np.asarray(array))
    return PASSED if graph.inputs else FOLDED, ""


def outcome_of(engine, case):
    try:
        return run_case(engine, case)
    except Exception as error:
        return WRONG, " ".join(repr(error).split())[:600]


def main(texts):
    engine, counts = Engine(), Counter()
    for case in node_cases():
        if not texts or any(text in case.name for text in texts):
            outcome, reason = outcome_of(engine, case)
            counts[outcome] += 1
            print(f"{case.name}: {outcome}{reason and ': '}{reason}", flush=True)
    print(*(f"{count} {outcome}" for outcome, count in counts.most_common()), sep="; ")
    return counts[WRONG] > 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
