"""`validate` with a program that has planted faults to find, survive and report."""

import json
import tarfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from cli_support import (
    BUILTIN,
    ONES,
    assert_refused,
    port,
    report,
    save_case,
    save_model,
    save_pb,
    statuses,
    verdict,
)
from onnx import helper

X = np.random.default_rng(0).standard_normal((4, 8), np.float32)


def layers(activations):
    """Saves a case of dense layers, and returns what each tensor should be."""
    functions = {
        "Tanh": np.tanh,
        "Relu": lambda x: np.maximum(x, 0),
        "LogSoftmax": lambda x: x - np.log(np.exp(x).sum(1, keepdims=True)),
    }
    weight = np.linalg.qr(np.random.default_rng(1).standard_normal((8, 8)))[0].astype(np.float32)
    nodes, values, last = [], {"x": X}, "x"
    for number, activation in enumerate(activations):
        product, result = f"/matmul{number}", f"/layer{number}"
        nodes.append(helper.make_node("MatMul", [last, "w"], [product], f"dense{number}"))
        nodes.append(helper.make_node(activation, [product], [result], f"activation{number}"))
        values[product] = values[last] @ weight
        values[last := result] = functions[activation](values[product])
    save_model(nodes, [port("x", [4, 8])], [port(last, [4, 8])], weights={"w": weight})
    save_pb("test_data_set_0/input_0.pb", values.pop("x"))
    save_pb("test_data_set_0/output_0.pb", values.pop(last))
    return values


def divergence(program, *flags):
    (case,) = report(program("validate", ".", "--json", *flags), 1)["cases"]
    assert case["status"] == "mismatch", case
    assert f'node "{case["divergence"]["node"]}"' in case["message"]
    return case["divergence"]


def test_a_wrong_kernel_is_traced_to_its_first_node(onnxrun, faulty):
    layers(["Tanh"] * 70 + ["LogSoftmax", "Tanh", "LogSoftmax", "Tanh"])
    assert verdict(onnxrun, ".", "--against", "reference") == ("pass", None)
    assert divergence(faulty, "--against", "reference") == {
        "node": "activation70",
        "operator": "LogSoftmax",
        "tensor": "/layer70",
        "fused": False,
        "unchecked_nodes": 0,
    }


def test_a_fault_that_only_fusion_shows_is_traced_too(faulty):
    layers(["Tanh"] * 5 + ["Relu"] + ["Tanh"] * 9)
    found = divergence(faulty, "--against", "no-optimize")
    assert (found["node"], found["fused"]) == ("activation5", True)


def store_as_pb(values):
    for number, (name, array) in enumerate(values.items()):
        save_pb(f"test_data_set_0/intermediate_{number}.pb", array, name)


def store_as_outputs(values):
    for number, (name, array) in enumerate(values.items(), 1):
        save_pb(f"test_data_set_0/output_{number}.pb", array, name)


def store_as_npz(values):
    np.savez("test_data_set_0/intermediates.npz", **values)


@pytest.mark.parametrize("store", [store_as_pb, store_as_outputs, store_as_npz])
def test_stored_intermediates_trace_it_with_no_second_configuration(onnxrun, faulty, store):
    store(layers(["Tanh", "LogSoftmax", "Tanh", "LogSoftmax"]))
    assert verdict(onnxrun, ".") == ("pass", None)
    assert divergence(faulty)["node"] == "activation1"


def test_intermediates_that_run_saved_can_be_used_and_gaps_are_admitted(onnxrun, faulty):
    layers(["Tanh", "LogSoftmax", "Tanh", "Tanh"])
    wanted = ["--output=/layer0", "--output=/layer2", "-o", "test_data_set_0/intermediates.npz"]
    assert onnxrun("run", "model.onnx", "--data", "test_data_set_0", *wanted).returncode == 0
    found = divergence(faulty)
    assert (found["node"], found["unchecked_nodes"]) == ("activation2", 3)


def test_a_stored_tensor_that_the_model_lacks_is_bad_data(onnxrun):
    store_as_npz({"/layr0": layers(["Tanh", "Tanh"])["/layer0"]})
    status, message = verdict(onnxrun, ".")
    assert (status, 'did you mean "/layer0"?' in message) == ("bad-data", True)


def test_two_precisions_diverge_at_the_first_matmul_and_need_no_data(onnxrun):
    flags = ["--isa", "plain", "--precision", "bf16", "--against", "f32"]
    layers(["Tanh", "Tanh"])
    assert (
        divergence(onnxrun, *flags, "--rtol", "1e-4", "-i", "x=" + ",".join(["0.3"] * 32))["node"]
        == "dense0"
    )
    assert verdict(onnxrun, BUILTIN, *flags, "--rtol", "0.1") == ("pass", None)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--against f32", "changes nothing"),
        ("--against fast", 'not "fast"'),
        ("-i x=1", "are for --against"),
        ("-n cse", 'did you mean "case"?'),
        ("--isa quantum", "quantum"),
        ("--junit absent/report.xml", "No such file"),
    ],
)
def test_a_request_that_could_check_nothing_is_refused(onnxrun, flags, cause):
    assert_refused(onnxrun("validate", save_case("case"), *flags.split()), cause)


def save_faulty_cases(*faults):
    for number, fault in enumerate(faults):
        node = helper.make_node("Identity", ["x"], [fault])
        folder = save_case(f"zoo/test_{number}")
        save_model([node], [port("x", [2, 3])], [port(fault, [2, 3])], path=f"{folder}/model.onnx")


@pytest.mark.parametrize("jobs", ["-j1", "-j3"])
@pytest.mark.parametrize("is_packed", [False, True])
def test_a_crash_or_a_timeout_costs_one_case(faulty, jobs, is_packed):
    save_faulty_cases("y", "crash", "hang", "y", "crash")
    with tarfile.open("zoo.tar.gz", "w:gz") as archive:
        archive.add("zoo")
    paths = ["zoo.tar.gz" if is_packed else "zoo", save_case("last")]
    cases = report(faulty("validate", *paths, jobs, "--timeout", "0.25", "--json"), 1)["cases"]
    crash = ("error", "crashed: Segmentation fault")
    assert [(case["status"], case["message"]) for case in cases] == [
        *(("pass", None), crash, ("error", "timed out after 0.25 s")),
        *(("pass", None), crash, ("pass", None)),
    ]
    assert cases[2]["name"].endswith("test_2")


def test_cases_are_chosen_by_name_inside_archives_too(onnxrun):
    save_faulty_cases("y", "y", "y")
    with tarfile.open("zoo/more.tar.gz", "w:gz") as archive:
        archive.add(save_case("inner", expected=-ONES))
    assert statuses(onnxrun, "zoo", "-n", "test_1") == ["pass"]
    assert statuses(onnxrun, "zoo", "-n", "[02]") == ["pass", "pass"]
    assert statuses(onnxrun, "zoo", "-n", "more") == ["mismatch"]
    assert statuses(onnxrun, "zoo", "-n", "inner", "-n", "1") == ["mismatch", "pass"]


def test_reports_keep_a_name_plain(onnxrun):
    name = '<b>&"|[x](http:y)`*\033\uffff'
    save_case("zoo/good")
    save_case(f"zoo/{name}", expected=2 * ONES)
    Path(save_case("zoo/lost"), "model.onnx").unlink()
    result = onnxrun("validate", "zoo", "--junit", "out.xml", "--markdown", "out.md", "--json")
    assert [case["error"] for case in json.loads(result.stdout)["cases"]] == [0.5, 0, None]

    suite = ElementTree.parse("out.xml").getroot().find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "errors")] == ["3", "1", "1"]
    assert [[child.tag for child in case] for case in suite] == [["failure"], [], ["error"]]
    assert suite[0].get("name") == name[:-2] + "\\x1b\\xef\\xbf\\xbf"
    assert "6 of 6 elements differ" in suite[0][0].get("message")

    total, _, _, _, *rows = Path("out.md").read_text().splitlines()
    assert total == "**1 passed, 2 failed**"
    assert [row.split("|")[2].strip() for row in rows] == ["mismatch", "pass", "error"]
    assert not set(rows[0].split("|")[1]) & set("<>[]`*:\033")
