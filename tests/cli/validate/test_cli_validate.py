"""`validate`: finding cases, comparing, and the five statuses."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from cli_support import (
    ONES,
    assert_refused,
    difference_model,
    echo_model,
    port,
    report,
    save_case,
    save_model,
    save_pb,
    save_set,
    succeeded,
    unsupported_model,
    verdict,
)
from onnx import TensorProto, helper


def test_each_status_in_text_and_json(onnxrun):
    save_case("all/pass")
    save_case("all/mismatch", expected=2 * ONES)
    unsupported_model(path=f"{save_case('all/unsupported')}/model.onnx")
    save_set(save_case("all/bad-data"), ONES.T, ONES)
    Path(save_case("all/error"), "model.onnx").write_text("<html></html>")
    statuses = ["bad-data", "error", "mismatch", "pass", "unsupported"]

    found = report(onnxrun("validate", "all", "--json"), 1)
    assert (found["passed"], found["failed"]) == (1, 4)
    assert [(case["name"], case["status"]) for case in found["cases"]] == [(s, s) for s in statuses]

    result = onnxrun("validate", "all")
    *lines, last = result.stdout.splitlines()
    assert (result.returncode, last) == (1, "1 passed, 4 failed")
    assert [line.split()[0] for line in lines] == statuses
    assert onnxrun("validate", "all", "--quiet").stdout.count("\n") == 5


def test_folders_are_searched_in_order_and_links_back_are_not_followed(onnxrun):
    for folder in ("top/10", "top/9", "top/deep/er", "top/.hidden", "other"):
        save_case(folder)
    Path("top/deep/loop").symlink_to("..")
    Path("top/9/model.onnx").rename("top/9/resnet.onnx")
    found = report(onnxrun("validate", "top/", "other", "--json"))
    assert [case["name"] for case in found["cases"]] == ["9/resnet.onnx", "10", "deep/er", "other"]


@pytest.mark.parametrize("path", ["model.onnx", ".", "../case/", "../case/model.onnx"])
def test_one_case_can_be_named_in_any_way(onnxrun, path):
    text = succeeded(onnxrun("validate", path, cwd=save_case("case")))
    assert text == "pass         case\n1 passed, 0 failed\n"


def test_finding_no_case_is_no_pass(onnxrun):
    Path("empty").mkdir()
    assert_refused(onnxrun("validate", save_case("case"), "empty"), "empty has no cases")
    assert_refused(onnxrun("validate", "absent"), "absent: No such file")


@pytest.mark.parametrize(
    ("removed", "status", "cause"),
    [
        ("test_data_set_0", "bad-data", "no test_data_set_N"),
        ("test_data_set_0/input_0.pb", "bad-data", 'missing input "x"'),
        ("test_data_set_0/output_0.pb", "bad-data", 'missing output "y0"'),
        ("model.onnx", "error", "model.onnx: No such file"),
    ],
)
def test_an_incomplete_case_fails(onnxrun, removed, status, cause):
    shutil.move(Path(save_case("case"), removed), "removed")
    found, message = verdict(onnxrun, "case")
    assert found == status
    assert cause in message


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("test_data_set_0/output_0.pb", b"\xff\xff"),
        ("test_data_set_0/output_1.pb", helper.make_tensor("", 1, [], [0]).SerializeToString()),
        ("data.json", b"{rtol: 1}"),
        ("data.json", b'{"rtol": "loose"}'),
    ],
)
def test_a_bad_file_is_bad_data(onnxrun, name, contents):
    Path(save_case("case"), name).write_bytes(contents)
    status, message = verdict(onnxrun, "case")
    assert status == "bad-data"
    assert name in message


def test_every_data_set_is_checked(onnxrun):
    save_set(save_case("case"), 2 * ONES, 2 * ONES, 2)
    assert verdict(onnxrun, "case") == ("pass", None)
    save_set("case", ONES, 2 * ONES, 10)
    assert verdict(onnxrun, "case")[1].startswith("test_data_set_10: ")


def test_one_sets_inputs_do_not_leak_into_the_next(onnxrun):
    difference_model(weights={"b": ONES}, path="case/model.onnx")
    save_set("case", 5 * ONES, 2 * ONES, 0)
    save_pb("case/test_data_set_0/input_1.pb", 3 * ONES, "b")
    save_set("case", 5 * ONES, 4 * ONES, 1)
    assert verdict(onnxrun, "case") == ("pass", None)


def test_files_go_by_name_before_order(onnxrun):
    echo_model(port("a", [1]), port("b", [2]))
    for index, (source, target, size) in enumerate([("b", "y1", 2), ("a", "y0", 1)]):
        save_pb(f"test_data_set_0/input_{index}.pb", ONES[0, :size], source)
        save_pb(f"test_data_set_0/output_{index}.pb", ONES[0, :size], target)
    assert verdict(onnxrun, ".") == ("pass", None)


def test_a_damaged_item_of_a_sequence_is_bad_data(onnxrun):
    sequence = helper.make_tensor_sequence_value_info("x", TensorProto.FLOAT, [2])
    node = helper.make_node("Identity", ["x"], ["y"])
    save_model([node], [sequence], [helper.make_value_info("y", sequence.type)])
    Path("test_data_set_0").mkdir()
    Path("test_data_set_0/input_0.pb").write_bytes(b"\x0a\x01x\x10\x01\x1a\x00")
    assert verdict(onnxrun, ".")[0] == "bad-data"


@pytest.mark.parametrize(
    ("actual", "expected", "agree"),
    [
        (1000.9, 1000.0, True),
        (1001.1, 1000.0, False),
        (0.9e-7, 0.0, True),
        (1.1e-7, 0.0, False),
        (np.nan, np.nan, True),
        (np.nan, 1.0, False),
        (1.0, np.nan, False),
        (np.inf, np.inf, True),
        (np.inf, -np.inf, False),
        (1e300, np.inf, False),
        (-0.0, 0.0, True),
        (100001, 100000, False),
        (2**62 + 1, 2**62, False),
        (2**62 + 1, 2**62 + 1, True),
        (True, False, False),
        (1, 1.0, False),
        ([1.0], [[1.0]], False),
    ],
)
def test_what_counts_as_agreeing(onnxrun, actual, expected, agree):
    case = save_case("case", np.array(actual), np.array(expected))
    assert verdict(onnxrun, case)[0] == ("pass" if agree else "mismatch")


def test_a_mismatch_shows_the_worst_element_the_count_and_the_size(onnxrun):
    expected = np.ones((3, 1000), np.float32)
    actual = expected.copy()
    actual[0, 1], actual[2, 500], actual[2, 900] = 1.25, 3, 1.5
    assert verdict(onnxrun, save_case("case", actual, expected))[1] == (
        'test_data_set_0: output "y0": 3 of 3000 elements differ; worst at [2,500]: '
        "got 3, expected 1 (off by 2; rtol 0.001, atol 1e-07)"
    )


def test_flags_override_the_tolerances_of_a_case(onnxrun):
    case = save_case("case", 1.05 * ONES)
    assert verdict(onnxrun, case)[0] == "mismatch"
    assert verdict(onnxrun, case, "--rtol", "0.1")[0] == "pass"
    Path(case, "data.json").write_text('{"rtol": 0, "atol": 0.1, "model_name": "case"}')
    assert verdict(onnxrun, case)[0] == "pass"
    assert verdict(onnxrun, case, "--atol", "0")[0] == "mismatch"
