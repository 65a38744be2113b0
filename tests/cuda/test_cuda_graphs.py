"""Replaying a bound plan as CUDA graphs."""

import os
import subprocess
import sys

import numpy as np
import pytest
from small_models import by_onnxruntime, floats, integers, model, node

import onnxrun

SPANS = 2


def lookup():
    """Kernels, a host call, and kernels again."""
    labels = {"keys_floats": [0.0], "values_floats": [1.0], "default_float": 0.5}
    nodes = [
        node("Gather", "table ids", "rows"),
        node("Softmax", "rows", "weights"),
        node("LabelEncoder", "weights", "labels", domain="ai.onnx.ml", **labels),
        node("Add", "labels weights", "normal"),
        node("Gather", "table ids", "again", axis=1),
        node("MatMul", "normal again"),
    ]
    return model(nodes, {"ids": integers(0, 1)}, "y", {"table": floats(5, 5)}, {"ids": ["n"]})


def check_runs(runs):
    proto = lookup()
    context = onnxrun.Context(onnxrun.Model(proto.SerializeToString(), device="cuda"))
    for ids in runs:
        feed = {"ids": integers(*ids)}
        if max(ids) < 5:
            (expected,) = by_onnxruntime(proto, feed)
            np.testing.assert_allclose(context.run(feed)["y"], expected, rtol=1e-4, atol=1e-5)
        else:
            with pytest.raises(onnxrun.Error, match=f"the index {max(ids)} is out of range"):
                context.run(feed)


@pytest.mark.parametrize(
    ("runs", "captures", "replays"),
    [
        ([(0, 1), (2, 3), (4, 4), (1, 0)], SPANS, 3 * SPANS),
        ([(0, 1), (2, 3, 4), (4, 4), (1, 0, 2)], 0, 0),
        ([(0, 1), (2, 3), (0, 1, 2), (3, 4, 0), (1, 1, 1)], 2 * SPANS, 3 * SPANS),
        ([(0, 1), (2, 3), (4, 7), (1, 0)], SPANS, 2 * SPANS + 1),
    ],
)
def test_only_a_run_like_the_last_is_replayed(gpu_environment, tmp_path, runs, captures, replays):
    settings = {"ONNXRUN_CUDA_GRAPHS": "1", "STANDIN_LOG": str(tmp_path / "events.log")}
    environment = os.environ | gpu_environment | settings
    environment |= {"PYTHONPATH": os.pathsep.join(sys.path)}
    program = f"import test_cuda_graphs; test_cuda_graphs.check_runs({runs})"
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)
    events = (tmp_path / "events.log").read_text().splitlines()
    assert (events.count("capture"), events.count("replay")) == (captures, replays)
