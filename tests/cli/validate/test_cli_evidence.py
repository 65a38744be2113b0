"""A check that compared nothing does not pass, and each model of a folder takes its own --dim."""

from pathlib import Path

import numpy as np
import pytest
from cli_support import (
    assert_refused,
    echo_model,
    port,
    report,
    save_case,
    save_model,
    save_pb,
    statuses,
    verdict,
)
from onnx import helper

AGAINST = ["--against", "reference"]


def logarithm_model(*more_outputs):
    nodes = [helper.make_node("Log", ["x"], ["y"]), helper.make_node("Neg", ["x"], ["z"])]
    return save_model(
        nodes, [port("x", ["n"])], [port(name, ["n"]) for name in ("y", *more_outputs)]
    )


def assert_nothing_compared(found, cause):
    assert found[0] == "bad-data"
    assert "nothing to compare" in found[1]
    assert cause in found[1]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [("-i x=-1,-2", "all NaN"), ("-i x=0,-2", "no finite value"), ("--dim n=0", "is empty")],
)
def test_outputs_without_a_value_prove_nothing(onnxrun, flags, cause):
    assert_nothing_compared(verdict(onnxrun, logarithm_model(), *AGAINST, *flags.split()), cause)


def test_a_few_nans_are_compared_like_any_value(onnxrun):
    assert verdict(onnxrun, logarithm_model(), *AGAINST, "-i", "x=-1,2") == ("pass", None)


def test_a_valid_output_does_not_hide_one_that_is_all_nan(onnxrun):
    found = verdict(onnxrun, logarithm_model("z"), *AGAINST, "-i", "x=-1,-2")
    assert_nothing_compared(found, 'output "y" is all NaN')


def test_an_empty_output_beside_others_is_named(onnxrun):
    result = onnxrun("validate", echo_model(port("a", [0]), port("b", [2])), *AGAINST)
    assert result.returncode == 0
    assert 'output "y0" is empty' in result.stderr


def test_a_sequence_of_nothing_proves_nothing(onnxrun):
    output = helper.make_tensor_sequence_value_info("y", 1, None)
    model = save_model([helper.make_node("SequenceEmpty", [], ["y"])], [], [output])
    assert_nothing_compared(verdict(onnxrun, model, *AGAINST), "is empty")


@pytest.mark.parametrize("flags", [[], AGAINST])
def test_a_model_with_no_outputs_does_not_pass(onnxrun, flags):
    save_model([helper.make_node("Neg", ["x"], ["y"])], [port("x", [1])], [])
    save_pb("test_data_set_0/input_0.pb", np.ones(1, np.float32))
    status, message = verdict(onnxrun, ".", *flags)
    assert (status, "no outputs" in message) == ("error", True)


@pytest.mark.parametrize("stored", [np.full(3, np.nan, np.float32), np.ones((2, 0), np.float32)])
def test_only_a_stored_output_can_vouch_for_nan_or_emptiness(onnxrun, stored):
    save_case("case", stored, stored)
    assert verdict(onnxrun, "case") == ("pass", None)
    assert verdict(onnxrun, "case", *AGAINST) == ("pass", None)
    Path("case/test_data_set_0/output_0.pb").unlink()
    assert verdict(onnxrun, "case")[0] == "bad-data"
    assert_nothing_compared(verdict(onnxrun, "case", *AGAINST), "y0")


def test_a_configuration_is_not_compared_with_itself_under_another_name(onnxrun):
    result = onnxrun(
        "validate", save_case("case"), "--against", "plain", env={"ONNXRUN_ISA": "plain"}
    )
    assert result.returncode == 1
    assert "changes nothing" in result.stdout


@pytest.mark.parametrize("flags", ["-i x=-1,-2", "-i x=0,0", "--dim n=0"])
def test_gradcheck_needs_a_finite_output(onnxrun, flags):
    assert_refused(onnxrun("gradcheck", logarithm_model(), *flags.split()), "to check")


@pytest.fixture
def zoo():
    echo_model(port("x", ["batch", 2]), path="zoo/a/model.onnx")
    echo_model(port("x", ["batch", "sequence"]), path="zoo/b/model.onnx")
    save_case("zoo/c")


@pytest.mark.usefixtures("zoo")
def test_a_dimension_is_set_in_the_models_that_have_it(onnxrun):
    assert statuses(onnxrun, "zoo", *AGAINST, "--dim", "sequence=5") == ["pass"] * 3
    cases = report(onnxrun("validate", "zoo", *AGAINST, "--dim", "sequence=0", "--json"), 1)[
        "cases"
    ]
    assert [case["status"] for case in cases] == ["pass", "bad-data", "pass"]
    assert [case["dimensions"] for case in cases] == [["batch"], ["batch", "sequence"], []]


@pytest.mark.usefixtures("zoo")
def test_a_model_that_lacks_the_dimension_keeps_its_stored_inputs(onnxrun):
    save_pb("zoo/c/test_data_set_0/input_0.pb", np.ones(7, np.float32))
    assert statuses(onnxrun, "zoo", *AGAINST, "--dim", "batch=2") == ["pass", "pass", "bad-data"]


@pytest.mark.usefixtures("zoo")
@pytest.mark.parametrize("path", ["zoo", "zoo/b"])
def test_a_dimension_that_no_model_has_is_refused(onnxrun, path):
    line = ["validate", path, *AGAINST, "--json", "--dim"]
    assert_refused(onnxrun(*line, "sequense=5"), 'did you mean "sequence"?')
    assert_refused(onnxrun(*line, "sequence"), "NAME=N")
