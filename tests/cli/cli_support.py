"""Makes small models and files in the current folder, and checks how the program ended."""

import json
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

BUILTIN = "builtin:fashion-mnist"
ONES = np.ones((2, 3), np.float32)


def port(name, shape, dtype=np.float32):
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    )


def save_model(nodes, inputs, outputs, *, weights=None, metadata=None, path="model.onnx"):
    initializers = [numpy_helper.from_array(array, name) for name, array in (weights or {}).items()]
    graph = helper.make_graph(nodes, "test", inputs, outputs, initializers)
    opsets = [helper.make_opsetid(domain, 1) for domain in {node.domain for node in nodes} - {""}]
    model = helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", 20), *opsets], ir_version=9
    )
    helper.set_model_props(model, metadata or {})
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path)
    return path


def echo_model(*inputs, **options):
    """Gives each input back, so that a test sees just what the program fed."""
    nodes, outputs = [], []
    for index, value in enumerate(inputs):
        nodes.append(helper.make_node("Identity", [value.name], [f"y{index}"]))
        outputs.append(helper.make_value_info(f"y{index}", value.type))
    return save_model(nodes, inputs, outputs, **options)


def difference_model(**options):
    """y = relu(a - b), whose inputs can't be swapped unnoticed."""
    nodes = [
        helper.make_node("Sub", ["a", "b"], ["difference"], name="subtract"),
        helper.make_node("Relu", ["difference"], ["y"], name="rectify"),
    ]
    ports = [port(name, ["batch", 3]) for name in ("a", "b", "y")]
    return save_model(nodes, ports[:2], ports[2:], **options)


def dense_model(**options):
    """[batch,64] times [64,32]: 4096 FLOPs a row."""
    node = helper.make_node("MatMul", ["x", "w"], ["y"], name="dense")
    weights = {"w": np.random.default_rng(0).standard_normal((64, 32), np.float32)}
    return save_model(
        [node], [port("x", ["batch", 64])], [port("y", ["batch", 32])], weights=weights, **options
    )


def unsupported_model(**options):
    nodes = [
        helper.make_node("Swirl", ["x"], ["swirled"], domain="com.example"),
        helper.make_node("Twirl", ["swirled"], ["y"], domain="com.example"),
    ]
    return save_model(nodes, [port("x", [2])], [port("y", [2])], **options)


def save_npy(path, array):
    np.save(path, array)
    return path


def save_pb(path, array, name=""):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    onnx.save_tensor(numpy_helper.from_array(np.asarray(array), name), str(path))
    return path


def idx_bytes(array):
    code = {"u1": 8, "i1": 9, "i2": 11, "i4": 12, "f4": 13, "f8": 14}[array.dtype.str[1:]]
    header = bytes([0, 0, code, array.ndim]) + np.array(array.shape, ">u4").tobytes()
    return header + array.astype(array.dtype.newbyteorder(">")).tobytes()


def succeeded(result):
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def report(result, status=0):
    """The one JSON object, which must be strictly valid."""

    def reject(constant):
        raise AssertionError(f"{constant} is not JSON")

    assert result.returncode == status, result.stdout + result.stderr
    parsed = json.loads(result.stdout, parse_constant=reject)
    assert isinstance(parsed, dict)
    return parsed


def assert_refused(result, *causes):
    assert result.returncode == 2, result.stdout + result.stderr
    assert not result.stdout, result.stdout
    message = result.stderr.splitlines()[-1]
    assert message.startswith("onnxrun: "), message
    for cause in causes:
        assert cause in message, message


def outputs_of(onnxrun, *arguments):
    """Runs a model, and reads back the files that it wrote."""
    entries = report(onnxrun("run", *arguments, "-o", "out", "--json"))["outputs"]
    return [np.load(entry["file"]) for entry in entries]


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


def save_set(folder, actual, expected, number=0):
    save_pb(f"{folder}/test_data_set_{number}/input_0.pb", actual)
    save_pb(f"{folder}/test_data_set_{number}/output_0.pb", expected)


def save_case(folder, actual=ONES, expected=ONES):
    echo_model(port("x", actual.shape, actual.dtype), path=f"{folder}/model.onnx")
    save_set(folder, actual, expected)
    return folder


def verdict(onnxrun, *arguments):
    result = onnxrun("validate", *arguments, "--json")
    (case,) = report(result, result.returncode)["cases"]
    assert result.returncode == (0 if case["status"] == "pass" else 1)
    return case["status"], case["message"]


def statuses(onnxrun, *arguments, **options):
    result = onnxrun("validate", *arguments, "--json", **options)
    assert result.returncode in (0, 1), result.stderr
    return [case["status"] for case in report(result, result.returncode)["cases"]]
