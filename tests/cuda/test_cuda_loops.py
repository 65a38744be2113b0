"""Loops and recurrent layers on the GPU."""

import numpy as np
import pytest
from small_models import by_onnxruntime, outputs_of, save, write_data_sets
from test_loops import LOOPS, feeds, looping, parsed, runs_of
from test_recurrent_layers import layer


def assert_gives(gpu, folder, proto, runs):
    path = save(folder, proto)
    write_data_sets(folder, runs)
    result = gpu("validate", path, "--rtol", "1e-4", "--atol", "1e-5")
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("name", ["nested", "until_small", "growing", "passing_on", "guarding"])
def test_results_are_those_of_onnxruntime(gpu, tmp_path, name):
    assert_gives(gpu, tmp_path, LOOPS[name], runs_of(LOOPS[name], (5, 3), (2, 7)))


def test_a_loop_runs_past_the_iterations_between_two_waits(gpu, tmp_path):
    assert_gives(gpu, tmp_path, LOOPS["steady"], runs_of(LOOPS["steady"], (1100, 3)))


@pytest.mark.parametrize("count", [5, 1100])
def test_a_fault_in_a_late_iteration_fails_the_run(gpu, tmp_path, count):
    path = save(tmp_path, looping("e = Gather (w, i) next = Add (h, e) row = Neg (h)"))
    np.savez(tmp_path / "inputs.npz", **feeds(count, count - 2))
    result = gpu("run", path, "-i", tmp_path / "inputs.npz")
    assert result.returncode == 2
    assert "out of range" in result.stderr


def test_a_gradient_is_the_cpus(onnxrun, gpu, tmp_path):
    proto = parsed("""g (int64 count, float[N] x, float[N] w) => (float[N] by_x, float[N] by_w) {
        y, ys = Loop (count, "", x) <body = b (int64 i, bool going, float[] h)
            => (bool go_on, float[] next, float[] row) {
                go_on = Identity (going) m = Mul (h, w) next = Cos (m) row = Mul (next, h)
            }>
        z = Add (y, ys)
        by_x, by_w = ai.onnx.preview.training.Gradient
            <xs = ["x", "w"], zs = ["count"], y = "z"> (x, w, count)
    }""")
    expected = outputs_of(onnxrun, tmp_path / "cpu", proto, feeds(4))
    assert_gives(gpu, tmp_path, proto, [(feeds(4), expected.values())])


@pytest.mark.parametrize(("operator", "given"), [("GRU", "_ h"), ("LSTM", "lengths h c")])
def test_a_recurrent_layer_matches_onnxruntime(gpu, tmp_path, operator, given):
    proto, layer_feeds = layer(operator, 3, "bidirectional", given)
    runs = [layer_feeds(4, 3), layer_feeds(2, 5)]
    assert_gives(gpu, tmp_path, proto, [(x, by_onnxruntime(proto, x)) for x in runs])
