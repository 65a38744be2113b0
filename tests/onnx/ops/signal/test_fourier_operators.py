"""DFT and STFT against NumPy in float64."""

import numpy as np
import pytest
from small_models import assert_gives, assert_refused, floats, model, node, outputs_of, save


def as_complex(x):
    return x.astype(np.float64) @ np.array([1, 1j])[: x.shape[-1]]


def as_parts(z, dtype=np.float32):
    return np.stack([z.real, z.imag] if np.iscomplexobj(z) else [z], -1).astype(dtype)


def by_numpy(x, length=None, axis=1, inverse=0, onesided=0):
    z = as_complex(x).real if onesided and not inverse else as_complex(x)
    transforms = [[np.fft.fft, np.fft.rfft], [np.fft.ifft, np.fft.irfft]]
    return as_parts(transforms[inverse][onesided](z, length, axis), x.dtype)


MODES = pytest.mark.parametrize(
    ("parts", "inverse", "onesided"),
    [(1, 0, 0), (2, 0, 0), (1, 1, 0), (2, 1, 0), (1, 0, 1), (2, 1, 1)],
)


@MODES
def test_every_size_has_one_plan(onnxrun, tmp_path, parts, inverse, onesided):
    feeds = [{"x": floats(size % 4, size, 2, parts)} for size in (6, 2, 7, 8, 41, 255)]
    nodes = [node("DFT", "x", inverse=inverse, onesided=onesided)]
    proto = model(nodes, feeds[0], shapes={"x": ["batch", "size", 2, parts]}, opset=17)
    runs = [(feed, [by_numpy(feed["x"], None, 1, inverse, onesided)]) for feed in feeds]
    stats = assert_gives(onnxrun, tmp_path, proto, *runs)
    assert (stats["compiles"], stats["fallbacks"]) == (1, 0)


@MODES
def test_the_length_pads_or_cuts_with_one_plan(onnxrun, tmp_path, parts, inverse, onesided):
    x = floats(5, 3, parts)
    feeds = [{"x": x, "n": np.array(length, np.int32)} for length in (5, 1, 2, 3, 8, 9, 37)]
    nodes = [node("DFT", "x n axis", inverse=inverse, onesided=onesided)]
    proto = model(nodes, feeds[0], "y", {"axis": np.array(-3)}, opset=20)
    runs = [(feed, [by_numpy(x, int(feed["n"]), 0, inverse, onesided)]) for feed in feeds]
    assert assert_gives(onnxrun, tmp_path, proto, *runs)["compiles"] == 1


@pytest.mark.parametrize("length", [2**16, 3 * 5 * 7 * 11 * 31, 100_003])
@pytest.mark.parametrize(
    ("dtype", "error"), [(np.float16, 3e-4), (np.float32, 4e-8), (np.float64, 2e-15)]
)
def test_long_transforms_lose_little_more_than_a_rounding(onnxrun, tmp_path, length, dtype, error):
    feed = {"x": floats(length, 2).astype(dtype)}
    y = outputs_of(onnxrun, tmp_path, model([node("DFT", "x")], feed, opset=20), feed)["y"]
    expected = np.fft.fft(as_complex(feed["x"]))
    assert y.dtype == dtype
    assert np.linalg.norm(as_complex(y) - expected) < error * np.linalg.norm(expected)


def test_a_nan_stays_in_its_own_row(onnxrun, tmp_path):
    feed = {"x": floats(3, 12, 1)}
    feed["x"][0, 5] = np.nan
    y = outputs_of(onnxrun, tmp_path, model([node("DFT", "x")], feed), feed)["y"]
    assert np.isnan(y).any(axis=(1, 2)).tolist() == [True, False, False]


@pytest.mark.parametrize(("parts", "onesided"), [(1, 1), (1, 0), (2, 0)])
@pytest.mark.parametrize(("length", "step"), [(40, 16), (23, 1), (8, 8), (5, 9), (1, 1)])
def test_stft_has_one_plan_for_all_signals(onnxrun, tmp_path, length, step, parts, onesided):
    feeds = [{"x": floats(1 + size % 2, size, parts)} for size in (100, 40, 41, 55, 56, 57)]
    window = floats(length)

    def expected(x):
        frames = np.lib.stride_tricks.sliding_window_view(x, length, 1)[:, ::step] * window
        return by_numpy(frames.swapaxes(2, 3), axis=2, onesided=onesided)

    nodes = [node("STFT", "x step window", onesided=onesided)]
    weights = {"step": np.array(step), "window": window}
    proto = model(nodes, feeds[0], "y", weights, {"x": ["batch", "samples", parts]})
    runs = [(feed, [expected(feed["x"])]) for feed in feeds]
    stats = assert_gives(onnxrun, tmp_path, proto, *runs)
    assert (stats["compiles"], stats["fallbacks"]) == (1, 0)


@pytest.mark.parametrize("step", [1, 2**62])
def test_stft_with_no_frame_length_takes_the_whole_signal(onnxrun, tmp_path, step):
    feed = {"x": floats(2, 11, 1)}
    proto = model([node("STFT", "x step")], feed, "y", {"step": np.array(step)})
    assert_gives(onnxrun, tmp_path, proto, (feed, [by_numpy(feed["x"], onesided=1)[:, None]]))


@pytest.mark.parametrize(
    ("faulty", "parts", "cause"),
    [
        (node("DFT", "x"), 3, "size 1 if real and 2 if complex"),
        (node("DFT", "x", axis=-1), 2, "the last axis"),
        (node("DFT", "x zero"), 2, "must be at least 1, but is 0"),
        (node("DFT", "x _ zero"), 2, "an attribute before opset 20"),
        (node("STFT", "x zero"), 1, "frame_step must be at least 1"),
        (node("STFT", "x nine _ nine"), 1, "the signal has 8 samples, but a frame has 9"),
        (node("STFT", "x nine window nine"), 1, "the window"),
    ],
)
def test_what_has_no_transform_is_refused(onnxrun, tmp_path, faulty, parts, cause):
    weights = {"zero": np.array(0), "nine": np.array(9), "window": floats(4)}
    proto = model([faulty], {"x": floats(1, 8, parts)}, "y", weights)
    assert_refused(onnxrun, save(tmp_path, proto), cause)
