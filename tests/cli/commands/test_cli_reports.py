"""`bench`, `inspect` and `ops`."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from cli_support import (
    BUILTIN,
    assert_refused,
    dense_model,
    difference_model,
    echo_model,
    port,
    report,
    save_model,
    save_npy,
    succeeded,
    unsupported_model,
)
from onnx import helper


def convolution_model(shape):
    node = helper.make_node("Conv", ["x", "w"], ["y"], name="stem")
    weights = {"w": np.ones((2, 3, 5, 5), np.float32)}
    return save_model([node], [port("x", shape)], [port("y", None)], weights=weights)


def test_bench_reports_consistent_metrics(onnxrun):
    line = ["bench", dense_model(), "--seconds", "0.05", "--dim", "batch=7", "--isa", "plain"]
    found = report(onnxrun(*line, "--json", "--stats"))
    assert 0 < found["min_ms"] <= found["median_ms"] <= found["p99_ms"]
    assert 0 < found["load_ms"] < found["cold_ms"]
    assert (found["isa"], found["input_shapes"]) == ("plain", {"x": [7, 64]})
    assert 3 <= found["runs"] < found["stats"]["runs"]
    assert found["stats"]["compiles"] == 1


def test_bench_peak_memory_is_its_own(onnxrun, is_sanitized):
    if is_sanitized:
        pytest.skip("resident memory would be mostly the sanitizer's")

    def peak(size):
        model = echo_model(port("x", [size]))
        return report(onnxrun("bench", model, "--seconds", "0", "--json"))["peak_mb"]

    ballast = np.ones(256 << 20, np.uint8)
    assert 0 < peak(1) < ballast.nbytes >> 20
    assert peak(16 << 20) > 64


def test_bench_takes_given_inputs_and_makes_up_the_rest(onnxrun):
    given = save_npy("a.npy", np.zeros((5, 3), np.float32))
    text = succeeded(onnxrun("bench", difference_model(), "-i", given, "--seconds", "0"))
    assert "a [5,3], b [5,3]" in text
    assert re.search(r"^median +[\d.]+ ms over 3 runs$", text, re.MULTILINE)


def test_the_profile_accounts_for_every_step(onnxrun):
    line = ["bench", BUILTIN, "--seconds", "0.02", "--profile"]
    found = report(onnxrun(*line, "--json"))
    steps, kernels = found["profile"], found["kernels"]
    assert sum(step["share"] for step in steps) == pytest.approx(1)
    assert sum(kernel["steps"] for kernel in kernels) == len(steps)
    assert sum(kernel["ms"] for kernel in kernels) == pytest.approx(sum(s["ms"] for s in steps))
    assert [k["ms"] for k in kernels] == sorted((k["ms"] for k in kernels), reverse=True)
    flops = sum(step["gflop_per_s"] * step["ms"] * 1e6 for step in steps)
    assert flops == pytest.approx(report(onnxrun("inspect", BUILTIN, "--json"))["flops"])

    text = succeeded(onnxrun(*line))
    assert "By step:" in text and "By kernel:" in text
    assert all(step["node"] in text for step in steps)
    assert "would not divide among 16 threads" in text


def test_the_profile_tells_which_steps_would_divide_among_many_threads(onnxrun):
    line = ["bench", BUILTIN, "--seconds", "0.02", "--profile", "--json"]
    small, large = (report(onnxrun(*line, "--dim", f"batch={batch}")) for batch in (1, 512))
    assert any(step["serial"] == 1 for step in small["profile"])
    assert any(0 < step["serial"] < 1 for step in large["profile"])
    assert 0 < large["serial_share"] < 1


def test_the_trace_has_each_runs_steps_in_order_inside_it(onnxrun):
    line = ["bench", BUILTIN, "--seconds", "0.1", "--trace", "trace.json"]
    assert "By step:" not in succeeded(onnxrun(*line))
    steps = report(onnxrun(*line, "--profile", "--json"))["profile"]
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    runs = [events[at : at + 1 + len(steps)] for at in range(0, len(events), 1 + len(steps))]
    assert 1 <= len(runs) <= 20
    for number, (whole, *inside) in enumerate(runs, start=1):
        assert (whole["name"], whole["ph"]) == (f"run {number}", "X")
        named = [(event["name"], event["args"]["node"]) for event in inside]
        assert named == [(step["kernel"], step["node"]) for step in steps]
        ends = [event["ts"] + event["dur"] for event in inside]
        assert [event["ts"] for event in inside] == pytest.approx([whole["ts"], *ends[:-1]], abs=1)
        assert ends[-1] <= whole["ts"] + whole["dur"] + 1


@pytest.mark.parametrize("path", ["missing/trace.json", "."])
def test_a_trace_that_cannot_be_written_is_refused(onnxrun, path):
    assert_refused(onnxrun("bench", BUILTIN, "--seconds", "0", "--trace", path), path)


def test_bench_refuses_a_model_that_cannot_run(onnxrun):
    assert_refused(onnxrun("bench", unsupported_model(), "--json"), "Swirl", "Twirl")


def test_inspect_as_json(onnxrun):
    found = report(onnxrun("inspect", dense_model(), "--dim", "batch=5", "--json"))
    expected = {
        "ir_version": 9,
        "opsets": {"ai.onnx": 20},
        "nodes": 1,
        "parameters": 2048,
        "parameter_bytes": 8192,
        "inputs": [{"name": "x", "type": "float32", "shape": ["batch", 64], "has_default": False}],
        "operators": {"MatMul": 1},
        "unsupported": [],
        "flops": 5 * 4096,
        "input_shapes": {"x": [5, 64]},
    }
    assert {key: found[key] for key in expected} == expected


def test_inspect_as_text(onnxrun):
    assert succeeded(onnxrun("inspect", dense_model())) == (
        "model       model.onnx\n"
        "IR version  9\n"
        "opsets      ai.onnx 20\n"
        "nodes       1\n"
        "parameters  2048 (8.19 kB)\n"
        "FLOPs       4.1 k for x [1,64]\n"
        "\nInputs:\n  x  float32 [batch,64]\n"
        "\nOutputs:\n  y  float32 [batch,32]\n"
        "\nOperators:\n  1  MatMul\n"
    )


def test_inspect_shortens_long_metadata_between_characters(onnxrun):
    model = echo_model(port("x", [1]), metadata={"about": "x" + "é" * 100})
    assert f"about  x{'é' * 29} ...\n" in succeeded(onnxrun("inspect", model))
    assert report(onnxrun("inspect", model, "--json"))["metadata"] == {"about": "x" + "é" * 100}


@pytest.mark.parametrize("view", ["ir", "plan", "dot"])
def test_a_view_is_printed_alone(onnxrun, view):
    text = succeeded(onnxrun("inspect", dense_model(), f"--{view}"))
    assert text.strip()
    assert text.startswith("digraph") == (view == "dot")
    assert report(onnxrun("inspect", "model.onnx", f"--{view}", "--json"))[view] == text


def test_an_unsupported_model_is_described_and_then_refused(onnxrun):
    result = onnxrun("inspect", unsupported_model())
    assert result.returncode == 2
    assert "Unsupported operators:\n  1  com.example.Swirl\n  1  com.example.Twirl" in result.stdout
    assert "Swirl" in result.stderr
    found = report(onnxrun("inspect", "model.onnx", "--json"), 2)
    assert found["unsupported"] == ["com.example.Swirl", "com.example.Twirl"]
    assert found["flops"] is None


def test_an_inconsistent_model_is_described_and_then_refused(onnxrun):
    result = onnxrun("inspect", convolution_model([1, 4, 8, 8]))
    assert result.returncode == 2
    assert "float32 [1,4,8,8]" in result.stdout
    assert '"stem"' in result.stderr and "channels" in result.stderr


def test_sizes_that_were_only_assumed_do_not_condemn_a_model(onnxrun):
    model = convolution_model([1, "side", "side", "side"])
    result = onnxrun("inspect", model)
    assert "FLOPs       unknown" in succeeded(result)
    assert "assuming side=3" in result.stderr
    assert_refused(onnxrun("inspect", model, "--dot"), "--dim")
    model = convolution_model([1, 3, "height", "width"])
    found = report(onnxrun("inspect", model, "--dim", "height=5", "--dim", "width=5", "--json"))
    assert found["flops"] == 2 * 2 * 3 * 5 * 5


@pytest.mark.parametrize("command", ["run", "bench", "inspect"])
def test_a_file_that_is_no_model_is_refused(onnxrun, command):
    Path("page.onnx").write_text("<!DOCTYPE html><html></html>")
    assert_refused(onnxrun(command, "page.onnx"), "page.onnx", "HTML")


def test_ops_lists_the_same_operators_as_text_and_json(onnxrun):
    operators = report(onnxrun("ops", "--json"))["operators"]
    heading, *rows = (line.split() for line in succeeded(onnxrun("ops")).splitlines())
    assert heading == ["operator", "opsets", "types", "differentiable", "devices"]
    assert len(rows) == len(operators)
    assert {"Conv", "HardSigmoid", "MatMul", "Selu", "Shrink"} <= {row[0] for row in rows}
    for operator, row in zip(operators, rows, strict=True):
        assert ("yes" if operator["differentiable"] else "no") in row
        assert 1 <= operator["first_opset"] <= operator["last_opset"]
        assert "cpu" in operator["devices"]


def test_ops_filters_by_word(onnxrun):
    found = report(onnxrun("ops", "shrink", "HARDSIG", "--json"))
    assert [operator["name"] for operator in found["operators"]] == ["HardSigmoid", "Shrink"]
    result = onnxrun("ops", "swirl")
    assert (result.returncode, result.stdout) == (1, "")
    assert "swirl" in result.stderr
