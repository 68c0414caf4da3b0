"""A model with fixed inputs, opened, and checked at other sizes.

`python -m tests.importer.open_cases [TEXT ...]` does so with ONNX's node tests whose names hold a
TEXT, or with all. The NumPy reference computes.
"""

import random
import re
import sys
from collections import Counter
from contextlib import suppress

import numpy as np
import onnx
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument

from tests.importer.models import computed, imported, in_onnxruntime
from tests.importer.node_cases import feeds_of, importable, node_cases
from webnn_server.app.errors import InvalidError


def _declared(model, shapes):
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    for info in copy.graph.input:
        if info.name in shapes:
            element_type = info.type.tensor_type.elem_type
            info.CopyFrom(
                onnx.helper.make_tensor_value_info(info.name, element_type, shapes[info.name])
            )
    for info in copy.graph.output:
        info.type.tensor_type.ClearField("shape")
    del copy.graph.value_info[:]
    return copy


def _resized(x, sizes):
    """Its own values again, which keeps them in the range that the operator takes."""
    return np.resize(x, [sizes.get(length, length) for length in x.shape])


def _opened(model, feeds, lengths):
    """Axes of one length get one name. Those that the importer wants fixed leave `lengths`."""
    shapes = {name: [f"n{n}" if n in lengths else n for n in x.shape] for name, x in feeds.items()}
    opened, dimensions = _declared(model, shapes), {}
    while True:
        try:
            return imported(opened, **dimensions)
        except InvalidError as error:
            wanted = {int(length) for length in re.findall(r"--dim n(\d+)=", error.detail)}
            assert wanted and wanted <= lengths, error.detail
            dimensions |= {f"n{length}": length for length in wanted}
            lengths -= wanted


def _assert_close(actual, expected, within):
    for name, x in expected.items():
        assert actual[name].shape == x.shape, f"{name} is {actual[name].shape}, not {x.shape}"
        x = x.astype(float)
        largest = abs(x[np.isfinite(x)]).max(initial=0) or 1
        np.testing.assert_allclose(actual[name].astype(float), x, rtol=0, atol=within * largest)


def _from_onnxruntime(model, arrays):
    with suppress(Fail, InvalidArgument):
        if all(x.size for x in arrays.values()):
            return in_onnxruntime(model, arrays, fuses=False)
    return None


def check_opened(model, feeds, seed=0, rounds=4, within=1e-5, has_oracle=False):
    """Counts the comparisons that were made, and the lengths that had to be fixed.

    Wherever the model can be imported for fixed sizes, the open graph must give the same result.
    With `has_oracle`, so must ONNX Runtime, unless an input is empty, which it often mishandles.
    """
    rng, counts = random.Random(seed), Counter()
    every = sorted({n for x in feeds.values() for n in x.shape if n})
    for chosen in every, [n for n in every if rng.random() < 0.5]:
        lengths = set(chosen)
        graph = _opened(model, feeds, lengths)
        counts["fixed"] += len(chosen) - len(lengths)
        for turn in range(rounds if lengths else 0):
            changed = [n for n in sorted(lengths) if turn and rng.random() < 1.5 / len(lengths)]
            sizes = {
                n: rng.choice([0, 1, 2, n - 1, n + 1, n + 2, 2 * n, 2 * n + 1]) for n in changed
            }
            arrays = {name: _resized(x, sizes) for name, x in feeds.items()}
            fixed = _declared(model, {name: x.shape for name, x in arrays.items()})
            try:
                expected = computed(None, imported(fixed), arrays)
            except InvalidError:
                continue
            if not any(x.size for x in expected.values()):
                continue  # no converter ran, so nothing has checked that these sizes are valid
            try:
                _assert_close(actual := computed(None, graph, arrays), expected, within)
                if has_oracle and (theirs := _from_onnxruntime(fixed, arrays)):
                    _assert_close(actual, theirs, within)
                    counts["with ONNX Runtime"] += 1
            except (AssertionError, InvalidError) as error:
                if "the window must fit" in str(error):
                    continue  # as the standard says, though ONNX's inference finds one window
                raise AssertionError(f"with {sorted(lengths)} open, at {sizes}: {error}") from error
            counts["compared"] += 1
            counts["at other sizes"] += any(old != new for old, new in sizes.items())
    return counts


def check_case(case):
    try:
        model, graph = importable(case.model, feeds := feeds_of(case, case.data_sets[0][0]))
    except InvalidError:
        return Counter()
    feeds = {name: np.asarray(feeds[name]) for name in graph.inputs}
    is_rough = any(x.dtype == np.float16 for x in feeds.values())
    return check_opened(model, feeds, case.name, within=2e-3 if is_rough else 1e-5)


def main(texts):
    total = Counter()
    for case in node_cases():
        if not texts or any(text in case.name for text in texts):
            try:
                counts = check_case(case)
            except Exception as error:
                print(f"{case.name}: WRONG:", " ".join(repr(error).split())[:400], flush=True)
                counts = Counter(WRONG=1)
            if counts["fixed"]:
                print(f"{case.name}: needs --dim", flush=True)
            total += counts
    print(*(f"{count} {outcome}" for outcome, count in total.most_common()), sep="; ")
    return total["WRONG"] > 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
