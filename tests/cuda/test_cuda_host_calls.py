"""What the host does for a model on the GPU: host calls, and the text of strings."""

import json

import numpy as np
from small_models import by_onnxruntime, floats, integers, model, node, save, write_data_sets


def counters(gpu, folder, proto, *feeds):
    path = save(folder, proto)
    write_data_sets(folder, [(feed, by_onnxruntime(proto, feed)) for feed in feeds])
    result = gpu("validate", path, "--json", "--stats")
    assert result.returncode == 0, result.stdout + result.stderr
    return json.loads(result.stdout)["stats"]


def test_a_host_call_is_a_fallback_whose_copies_are_shown_and_counted(gpu, tmp_path):
    feed = {"x": floats(1, 2, 30)}
    weights = {"boxes": abs(floats(1, 30, 4)), "most": integers(9), "overlap": np.float32([0.4])}
    nodes = [node("Neg", "x", "scores"), node("NonMaxSuppression", "boxes scores most overlap")]
    proto = model(nodes, feed, "y", weights)
    once = counters(gpu, tmp_path / "once", proto, feed)
    twice = counters(gpu, tmp_path / "twice", proto, feed, feed)
    assert twice["fallbacks"] == 1
    # The input, the scores, the call's result, its count and the output. The constants never move.
    assert twice["copies"] - once["copies"] == 5

    lines = gpu("inspect", tmp_path / "once" / "model.onnx", "--plan").stdout.splitlines()
    (step,) = (i for i, line in enumerate(lines) if "host (non_max_suppression)" in line)
    assert [line.strip() for line in lines[step + 1 : step + 3]] == [
        "copy operand1 from cuda:0",
        "copy result to cuda:0",
    ]


def test_a_fault_of_a_host_call_is_reported(gpu, tmp_path):
    feed = {"boxes": floats(1, 3, 4), "scores": floats(1, 1, 3)}
    nodes = [node("NonMaxSuppression", "boxes scores _ overlap")]
    path = save(tmp_path, model(nodes, feed, "y", {"overlap": np.float32([2])}))
    result = gpu("run", path, "--random")
    assert result.returncode == 2
    assert "iou_threshold must lie between 0 and 1" in result.stderr


def test_strings_move_through_kernels_and_segments(gpu, tmp_path):
    words = np.array([["pear", "fig", ""], ["fig", "plum", "pear"]], object)
    nodes = [
        node("Transpose", "x", "turned"),
        node("Concat", "turned extra", "joined", axis=0),
        node("ScatterND", "joined place extra", "changed"),
        node("Unique", "changed"),
    ]
    weights = {"extra": np.array([["quince", "date"]], object), "place": integers([1])}
    proto = model(nodes, {"x": words}, "y changed", weights)
    counters(gpu, tmp_path, proto, {"x": words}, {"x": words[::-1] + "s"})
