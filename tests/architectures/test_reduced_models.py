"""What exported architectures have needed of the engine, each as a small model."""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "onnx"))
from small_models import assert_gives, by_onnxruntime, floats, model, node


def counters_of_matching_runs(onnxrun, folder, proto, feeds):
    runs = [(feed, by_onnxruntime(proto, feed)) for feed in feeds]
    return assert_gives(onnxrun, folder, proto, *runs)


def test_stft_takes_a_real_signal_without_its_last_axis(onnxrun, tmp_path):
    """torch.stft, from the TorchScript exporter."""
    feed = {"x": floats(2, 40)}
    proto = model(
        [node("STFT", "x step taper")], feed, "y", {"step": np.array(4), "taper": floats(8)}
    )
    counters_of_matching_runs(onnxrun, tmp_path, proto, [feed])
