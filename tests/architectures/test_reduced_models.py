"""What exported architectures have needed of the engine, each as a small model."""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "onnx"))
from small_models import assert_gives, by_onnxruntime, floats, integers, model, node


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


def test_pads_that_are_only_known_in_the_run_leave_all_sizes_dynamic(onnxrun, tmp_path):
    """timm's "same" padding. The padded tensor's element count has too many terms to expand."""
    feeds = [
        {"x": floats(*shape), "pads": integers(0, 0, 0, 1, 0, 0, 1, 2)}
        for shape in [(2, 3, 8, 9), (3, 3, 11, 6), (4, 3, 5, 12)]
    ]
    nodes = [node("Pad", "x pads", "padded"), node("Conv", "padded w", strides=[2, 2])]
    shapes = {"x": ["batch", 3, "height", "width"]}
    proto = model(nodes, feeds[0], "y", {"w": floats(4, 3, 3, 3)}, shapes)
    stats = counters_of_matching_runs(onnxrun, tmp_path, proto, feeds)
    assert (stats["traces"], stats["compiles"]) == (1, 1)


def test_antialiased_resize_has_one_plan_for_all_sizes(onnxrun, tmp_path):
    """A vision transformer fits its position embeddings to the image."""
    feeds = [{"grid": floats(1, 2, *shape)} for shape in [(4, 6), (9, 3), (20, 5), (17, 30)]]
    resize = node("Resize", "x _ _ sizes", mode="cubic", antialias=1, exclude_outside=1)
    nodes = [node("Shape", "grid", "sizes"), resize]
    shapes = {"grid": [1, 2, "height", "width"]}
    proto = model(nodes, feeds[0], "y", {"x": floats(1, 2, 14, 14)}, shapes)
    stats = counters_of_matching_runs(onnxrun, tmp_path, proto, feeds)
    assert (stats["traces"], stats["compiles"]) == (1, 1)
