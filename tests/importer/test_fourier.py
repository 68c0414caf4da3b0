"""DFT and STFT against NumPy's transforms in float64."""

import numpy as np
import pytest

from tests.importer.models import computed, difference, imported, noise, one_node, opened
from webnn_server.app.compiler.compile import compile_graph
from webnn_server.app.errors import InvalidError
from webnn_server.shaders.target import Target


def as_complex(x):
    return x.astype(float) @ np.array([1, 1j][: x.shape[-1]])


def assert_transformed(engine, graph, feeds, expected, within=2e-6):
    parts = [expected.real, expected.imag] if np.iscomplexobj(expected) else [expected]
    assert difference(computed(engine, graph, feeds), {"y0": np.stack(parts, -1)}) <= within


# One product; two and three stages; a large prime factor; primes.
@pytest.mark.parametrize("length", [1, 2, 7, 400, 1000, 2 * 509, 2**14, 521, 2 * 1031])
@pytest.mark.parametrize("parts", [1, 2])
def test_any_length_forward_and_back(length, parts):
    x = noise(2, length, 3, parts)
    for inverse, transform in enumerate((np.fft.fft, np.fft.ifft)):
        model, feeds = one_node("DFT", x, opset=17, inverse=inverse)
        assert_transformed(None, imported(model), feeds, transform(as_complex(x), axis=1))


@pytest.mark.parametrize("length", [None, 5, 16, 601])
def test_one_side_of_a_signal_that_is_cut_or_filled_up(length):
    real, half = noise(2, 9, 1), noise(2, 9, 2)
    given = {} if length is None else {"x1": np.array(length)}
    for x, inverse, transform in ((real, 0, np.fft.rfft), (half, 1, np.fft.irfft)):
        model, feeds = one_node("DFT", x, *given.values(), inverse=inverse, onesided=1)
        graph = imported(model, [f"x1={length}"] if given else [])
        assert_transformed(None, graph, feeds, transform(as_complex(x), length))


@pytest.mark.parametrize(
    ("parts", "options", "transform"),
    [
        (1, {"onesided": 1}, np.fft.rfft),
        (2, {"inverse": 1}, np.fft.ifft),
        (2, {"inverse": 1, "onesided": 1}, np.fft.irfft),
    ],
)
def test_the_transformed_axis_may_be_open(parts, options, transform):
    graph = imported(opened(one_node("DFT", noise(1, 4, parts), **options)[0], ["batch", "n"]))
    for shape in (
        (1, 2, parts),
        (3, 257, parts),
        (2, 1025, parts),
        (2, 1056, parts),
        (1, 9001, parts),
    ):
        x = noise(*shape)
        assert_transformed(None, graph, {"x0": x}, transform(as_complex(x)), 1e-5)


@pytest.mark.parametrize(
    ("length", "most"), [(32, 4), (400, 4), (1024, 4), (1000, 16), (2**18, 20)]
)
def test_an_open_length_takes_little_more_work_than_a_fixed_one(length, most):
    model = opened(one_node("DFT", noise(64, 4, 1), onesided=1)[0], [None, "n"])
    named = compile_graph(imported(model), Target(), {"n": length})
    assert named.work <= most * compile_graph(imported(model, n=length), Target()).work


def test_each_form_of_an_open_length_on_the_device(engine):
    graph = imported(opened(one_node("DFT", noise(1, 4, 2))[0], ["batch", "n"]))
    for length in (30, 544, 513):
        x = noise(2, length, 2)
        assert_transformed(engine, graph, {"x0": x}, np.fft.fft(as_complex(x)), 1e-5)


def spectrogram(length, step, samples):
    window = np.hanning(length).astype(np.float32)
    model, _ = one_node("STFT", noise(1, length, 1), np.array(step), window.tolist())
    x = noise(2, samples, 1)
    frames = np.lib.stride_tricks.sliding_window_view(x[..., 0], length, 1)[:, ::step]
    graph = imported(opened(model, ["batch", "samples"]), [f"x1={step}"])
    return graph, {"x0": x}, np.fft.rfft(frames * window.astype(float))


@pytest.mark.parametrize(("length", "step"), [(20, 5), (400, 160), (15, 40)])
@pytest.mark.parametrize("extra", [0, 1003])
def test_a_spectrogram_of_an_open_length(length, step, extra):
    assert_transformed(None, *spectrogram(length, step, length + extra))


def test_a_real_signal_may_lack_its_last_axis_as_pytorch_exports_it():
    x, window = noise(2, 60), np.hanning(20).astype(np.float32)
    model, _ = one_node("STFT", x, np.array(5), window.tolist(), opset=17)
    frames = np.lib.stride_tricks.sliding_window_view(x, 20, 1)[:, ::5]
    assert_transformed(None, imported(model, ["x1=5"]), {"x0": x}, np.fft.rfft(frames * window))


def test_a_negative_first_bin_lies_just_above_the_axis():
    graph, feeds, _ = spectrogram(20, 5, 60)
    real, imaginary = computed(None, graph, {"x0": -abs(feeds["x0"])})["y0"][:, :, 0].T
    assert (imaginary > 0).all() and (imaginary < -1e-11 * real).all()


def test_seconds_of_audio_on_the_device(engine):
    assert_transformed(engine, *spectrogram(2048, 512, 3 * 44100))


def test_a_step_of_zero_is_refused():
    with pytest.raises(InvalidError, match="frame_step"):
        imported(one_node("STFT", noise(1, 9, 1), np.array(1), noise(4))[0], ["x1=0"])
