"""Builds small models, and runs them through the program and through ONNX Runtime."""

import json

import numpy as np
import onnx
import onnxruntime
from onnx import defs, helper, numpy_helper

IR_VERSION = 10
MICROSOFT = "com.microsoft"
ML = "ai.onnx.ml"
PREVIEW = "ai.onnx.preview"
TRAINING = "ai.onnx.preview.training"
FIRST_VERSIONS = (MICROSOFT, PREVIEW, TRAINING)


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def integers(*values):
    return np.array(values, dtype=np.int64)


def node(operator, inputs, outputs="y", **attributes):
    """Names are separated by spaces, and "_" is one that is left out."""

    def names(text):
        return ["" if name == "_" else name for name in text.split()]

    return helper.make_node(operator, names(inputs), names(outputs), **attributes)


def port(name, example, shape=None):
    """Declared like an array, unless `shape` names dynamic sizes."""
    element_type = helper.np_dtype_to_tensor_dtype(example.dtype)
    return helper.make_tensor_value_info(name, element_type, shape or example.shape)


def graph(nodes, inputs=None, outputs="y", weights=None, shapes=None):
    """`inputs` and `weights` map names to arrays; a weight may also be a TensorProto."""
    return helper.make_graph(
        nodes,
        "g",
        [port(name, array, (shapes or {}).get(name)) for name, array in (inputs or {}).items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs.split()],
        [
            item if isinstance(item, onnx.TensorProto) else numpy_helper.from_array(item, name)
            for name, item in (weights or {}).items()
        ],
    )


def domains_of(body):
    for item in body.node:
        yield item.domain
        for attribute in item.attribute:
            yield from domains_of(attribute.g)


def model(*arguments, opset=18, functions=(), **options):
    """Takes the arguments of graph(). Functions are in the domain "local"."""
    opsets = [helper.make_opsetid("", opset)]
    opsets += [helper.make_opsetid("local", 1)] if functions else []
    main = graph(*arguments, **options)
    used = set(domains_of(main))
    opsets += [helper.make_opsetid(domain, 1) for domain in FIRST_VERSIONS if domain in used]
    if ML in used:
        opsets.append(helper.make_opsetid(ML, min(opset, defs.onnx_ml_opset_version())))
    return helper.make_model(
        main,
        opset_imports=opsets,
        ir_version=IR_VERSION,
        functions=functions,
    )


def function(name, nodes, inputs="x", outputs="y", **options):
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("local", 1)]
    return helper.make_function(
        "local", name, inputs.split(), outputs.split(), nodes, opsets, **options
    )


def call(name, inputs="x", outputs="y", **attributes):
    return node(name, inputs, outputs, domain="local", **attributes)


def gradient(xs, y, outputs, zs="", at=None):
    """Evaluated at xs and zs themselves, unless `at` names other tensors."""
    named = {"xs": xs.split(), "y": y} | ({"zs": zs.split()} if zs else {})
    return node("Gradient", at or f"{xs} {zs}", outputs, domain=TRAINING, **named)


def save(folder, proto):
    """Writes a model, or bytes that stand for one, and returns the path."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "model.onnx"
    path.write_bytes(proto if isinstance(proto, bytes) else proto.SerializeToString())
    return path


def by_onnxruntime(proto, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(proto.SerializeToString(), options).run(None, inputs)


def write_data_sets(folder, data_sets):
    """Each is a pair: the inputs by name, and the outputs in order."""
    for number, (inputs, outputs) in enumerate(data_sets):
        place = folder / f"test_data_set_{number}"
        place.mkdir()
        for index, (name, array) in enumerate(inputs.items()):
            onnx.save_tensor(numpy_helper.from_array(array, name), place / f"input_{index}.pb")
        for index, array in enumerate(outputs):
            tensor = numpy_helper.from_array(np.asarray(array))
            onnx.save_tensor(tensor, place / f"output_{index}.pb")


def validate(onnxrun, path, rtol=1e-4, atol=1e-5):
    """The report on one case, with the counters under "stats"."""
    result = onnxrun(
        "validate", path, "--json", "--stats", "--rtol", str(rtol), "--atol", str(atol)
    )
    assert result.returncode in (0, 1), result.stderr
    report = json.loads(result.stdout)
    (case,) = report["cases"]
    return case | {"stats": report["stats"]}


def assert_gives(onnxrun, folder, proto, *data_sets):
    """Runs the data sets in turn on one loaded model, and returns its counters."""
    path = save(folder, proto)
    write_data_sets(folder, data_sets)
    report = validate(onnxrun, path)
    assert report["status"] == "pass", report["message"]
    return report["stats"]


def outputs_of(onnxrun, folder, proto, inputs, *flags):
    """Runs the model once, and returns its outputs by name."""
    path = save(folder, proto)
    for name, array in inputs.items():
        np.save(folder / f"{name}.npy", array)
        flags += ("-i", f"{name}={folder / name}.npy")
    result = onnxrun("run", path, "-o", f"{folder}/out/", "--quiet", *flags)
    assert result.returncode == 0, result.stderr
    return {
        item.name: np.load(folder / "out" / f"output_{index}.npy")
        for index, item in enumerate(proto.graph.output)
    }


def assert_refused(onnxrun, path, *causes):
    result = onnxrun("run", path, "--random", timeout=20)
    assert result.returncode == 2, result.stdout + result.stderr
    message = result.stderr.replace(str(path.parent), "")
    for cause in causes:
        assert cause in message
    return message
