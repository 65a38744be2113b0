"""Window functions and mel filters, at sizes and settings that the official cases leave out."""

import numpy as np
import pytest
from small_models import assert_gives, assert_refused, by_onnxruntime, model, node, save

WINDOWS = ("BlackmanWindow", "HammingWindow", "HannWindow")


def size(number):
    return {"size": np.array(number)}


@pytest.mark.parametrize("periodic", [0, 1])
@pytest.mark.parametrize("operator", WINDOWS)
def test_a_new_size_of_window_needs_no_new_plan(onnxrun, tmp_path, operator, periodic):
    proto = model([node(operator, "size", periodic=periodic)], size(2))
    runs = [(size(n), by_onnxruntime(proto, size(n))) for n in (7, 2, 3, 400, 1023)]
    first = assert_gives(onnxrun, tmp_path / "first", proto, runs[0])
    assert assert_gives(onnxrun, tmp_path / "all", proto, *runs)["compiles"] == first["compiles"]


@pytest.mark.parametrize("operator", WINDOWS)
def test_the_shortest_symmetric_windows_are_those_of_numpy(onnxrun, tmp_path, operator):
    proto = model([node(operator, "size", periodic=0)], size(1))
    assert_gives(onnxrun, tmp_path, proto, *((size(n), [np.ones(n, np.float32)]) for n in (0, 1)))


def test_a_negative_size_is_refused(onnxrun, tmp_path):
    proto = model([node("HannWindow", "size")], weights=size(-3))
    assert_refused(onnxrun, save(tmp_path, proto), "cannot be negative, but is -3")


def mel_model(filters, length, rate, lower, upper):
    weights = {"filters": np.array(filters), "length": np.array(length), "rate": np.array(rate)}
    weights |= {"lower": np.array(lower, np.float32), "upper": np.array(upper, np.float32)}
    return model([node("MelWeightMatrix", " ".join(weights))], weights=weights)


@pytest.mark.parametrize(
    "settings",
    [
        (80, 400, 16000, 0, 8000),
        (128, 2048, 44100, 20, 20000),
        (64, 511, 16000, 125, 7500),
        (40, 16, 8000, 300, 3400),
        (1, 64, 8000, 1000, 1000),
    ],
    ids=str,
)
def test_mel_filters_agree_with_onnxruntime(onnxrun, tmp_path, settings):
    proto = mel_model(*settings)
    assert_gives(onnxrun, tmp_path, proto, ({}, by_onnxruntime(proto, {})))


def test_other_edges_need_no_other_plan(onnxrun, tmp_path):
    fixed = {"filters": np.array(8), "length": np.array(64), "rate": np.array(8000)}
    feeds = [{"lower": np.array(50 * i, "f"), "upper": np.array(4000 - i, "f")} for i in range(3)]
    nodes = [node("MelWeightMatrix", "filters length rate lower upper")]
    proto = model(nodes, feeds[0], weights=fixed)
    runs = [(x, by_onnxruntime(proto, x)) for x in feeds]
    assert assert_gives(onnxrun, tmp_path, proto, *runs)["compiles"] == 1


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ((-1, 16, 8000, 0, 4000), "num_mel_bins cannot be negative"),
        ((8, -16, 8000, 0, 4000), "dft_length cannot be negative"),
        ((8, 16, 0, 0, 0), "sample rate of 0"),
        ((8, 16, 8000, 0, 6000), "0 and 6000 Hz"),
        ((8, 16, 8000, 300, 200), "300 and 200 Hz"),
        ((8, 16, 8000, np.nan, 200), "must rise"),
    ],
)
def test_mel_filters_outside_the_spectrum_are_refused(onnxrun, tmp_path, settings, cause):
    assert_refused(onnxrun, save(tmp_path, mel_model(*settings)), cause)
