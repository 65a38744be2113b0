"""onnxrun gradcheck."""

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


def singular_model():
    """The second output is sqrt(log(cosh(x))), whose chain rule gives NaN where x is zero."""
    nodes = [
        helper.make_node("Neg", ["x"], ["negated"]),
        helper.make_node("Cosh", ["x"], ["cosh"]),
        helper.make_node("Log", ["cosh"], ["log"]),
        helper.make_node("Sqrt", ["log"], ["size"], name="root"),
    ]
    return save_model(nodes, [port("x", [3])], [port("negated", [3]), port("size", [3])])


def test_missing_inputs_are_made_up_and_the_verdict_is_printed(onnxrun):
    text = succeeded(onnxrun("gradcheck", difference_model(), "--dim", "batch=4"))
    assert "y, with respect to a, b" in text
    assert "passed in both modes" in text


@pytest.mark.parametrize("batch", [2, 40])
def test_full_compares_every_entry_in_both_modes_with_few_plans(onnxrun, batch):
    flags = ["--dim", f"batch={batch}", "--mode", "full", "--json"]
    found = report(onnxrun("gradcheck", difference_model(), *flags))
    assert (found["passed"], found["mode"], found["failure"]) == (True, "full", None)
    assert found["comparisons"] == 2 * (6 * batch) * (3 * batch)
    assert found["resolved"] > 0
    assert 0 < found["compiles"] <= 4


def test_the_seed_decides_the_inputs_and_projections(onnxrun):
    runs = [
        report(onnxrun("gradcheck", dense_model(), "--seed", seed, "--json")) for seed in (1, 1, 2)
    ]
    assert runs[0] == runs[1] != runs[2]


def test_wrt_chooses_inputs_and_weights_and_output_any_tensor(onnxrun):
    def checked(*arguments):
        found = report(onnxrun("gradcheck", *arguments, "--json"))
        assert found["resolved"] > 0
        return found["inputs"], found["outputs"]

    assert checked(dense_model()) == (["x"], ["y"])
    assert checked(dense_model(), "--wrt", "w") == (["w"], ["y"])
    assert checked(dense_model(), "--wrt", "*") == (["x", "w"], ["y"])
    assert checked(difference_model(), "--output", "difference") == (["a", "b"], ["difference"])


def test_a_model_of_integer_inputs_has_its_weights_checked(onnxrun):
    path = save_model(
        [helper.make_node("Gather", ["table", "ids"], ["y"])],
        [port("ids", [5], np.int64)],
        [port("y", [5, 3])],
        weights={"table": np.random.default_rng(0).standard_normal((4, 3), np.float32)},
    )
    found = report(onnxrun("gradcheck", path, "--json"))
    assert found["inputs"] == ["table"]
    assert found["resolved"] > 0


def test_a_real_network_passes(onnxrun):
    found = report(onnxrun("gradcheck", BUILTIN, "--json"))
    assert found["resolved"] > 0
    assert found["compiles"] <= 4


@pytest.mark.parametrize("mode", ["fast", "full"])
def test_a_failure_names_the_input_the_element_and_the_node(onnxrun, mode):
    x = save_npy("x.npy", np.array([0, 2, 3], np.float32))
    arguments = ["gradcheck", singular_model(), "-i", x, "--mode", mode]
    found = report(onnxrun(*arguments, "--json"), status=1)
    assert not found["passed"]
    assert found["compiles"] <= 4
    assert found["failure"] == {
        "mode": "forward",
        "input": "x",
        "element": 0,
        "output": "size",
        "output_element": 0,
        "computed": "nan",
        "measured": 0,
        "node": "root",
        "operator": "Sqrt",
    }
    result = onnxrun(*arguments)
    assert result.returncode == 1
    for part in ("FAILED in forward mode", "x, element 0", "size, element 0", '"root" (Sqrt)'):
        assert part in result.stdout


def test_idle_inputs_and_zero_derivatives_get_a_note(onnxrun):
    nodes = [helper.make_node("Floor", ["x"], ["y"])]
    path = save_model(nodes, [port("x", [3]), port("spare", [3])], [port("y", [3])])
    result = onnxrun("gradcheck", path, "--json")
    assert (report(result)["idle"], report(result)["resolved"]) == (["spare"], 0)
    assert "from spare" in result.stderr
    assert "every derivative is zero" in result.stderr


def test_what_cannot_be_checked_is_refused(onnxrun):
    assert_refused(onnxrun("gradcheck", dense_model(), "--wrt", "bias*"), '"bias*" matches no')
    assert_refused(onnxrun("gradcheck", dense_model(), "--output", "z"), 'no tensor "z"')
    assert_refused(onnxrun("gradcheck", unsupported_model()), "Swirl")
    integers = echo_model(port("x", [2], np.int64))
    assert_refused(onnxrun("gradcheck", integers), "no floating-point input or weight")
    assert_refused(onnxrun("gradcheck", echo_model(port("x", [0]))), '"x" is empty')
    x = save_npy("x.npy", np.array([1, np.nan], np.float32))
    assert_refused(onnxrun("gradcheck", echo_model(port("x", [2])), "-i", x), "element 1", "NaN")
    assert onnxrun("gradcheck", dense_model(), "--mode", "thorough").returncode == 2
