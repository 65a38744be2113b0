"""Making a session: its sources, options and providers, and what it says of its model."""

import json
import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
X = np.float32([1, 2])
WEIGHTS = np.arange(2048, dtype=np.float32)
NEGATE = "g(float[N] x) => (float[N] y) { y = Neg(x) }"


@pytest.fixture
def external(parse, tmp_path):
    """The path of a model that gives x + w - b, where w and b are in weights.bin."""
    model = parse("g(float[1] x) => (float[2048] y) { s = Add(x, w) y = Sub(s, b) }")
    for name, array in {"w": 3 * WEIGHTS, "b": WEIGHTS}.items():
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    path = tmp_path / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, location="weights.bin")
    return path


def weights_of(session):
    return session.run(None, {"x": np.float32([0])})[0].tolist()


def described(items):
    return [(item.name, item.type, item.shape) for item in items]


# ---- Sources ----


@pytest.mark.parametrize("kind", [str, Path])
def test_a_path_is_loaded_and_kept(ort, external, kind):
    session = ort.InferenceSession(path_or_bytes=kind(external))
    assert (session._model_path, session._model_bytes) == (str(external), None)
    assert weights_of(session) == list(2 * WEIGHTS)


def test_a_file_may_be_overwritten_once_it_is_loaded(ort, parse, tmp_path):
    model, path = (
        parse("g(float[N, 600] x) => (float[N, 600] y) { y = MatMul(x, w) }"),
        tmp_path / "m",
    )
    model.graph.initializer.append(numpy_helper.from_array(2 * np.eye(600, dtype=np.float32), "w"))
    path.write_bytes(model.SerializeToString())
    session = ort.InferenceSession(path)
    path.write_bytes(b"another model")
    for rows in (1, 50):
        assert (session.run(None, {"x": np.ones((rows, 600), np.float32)})[0] == 2).all()


@pytest.mark.parametrize(
    ("source", "name"),
    [("missing.onnx", "NoSuchFile"), (b"junk", "InvalidProtobuf"), (b"", "InvalidArgument")],
)
def test_a_bad_source_fails_at_once(ort, errors, source, name):
    with pytest.raises(getattr(errors, name)):
        ort.InferenceSession(source)


@pytest.mark.parametrize(
    ("node", "name"),
    [
        ("Unknown(x)", "InvalidGraph"),
        ("example.Unknown(x)", "Fail"),
        ("Add(x, undefined)", "InvalidArgument"),
        ("Add(x, i)", "Fail"),
        ("Concat<axis = 0>(x, i)", "Fail"),
        ("Softmax<axis = 3>(x)", "Fail"),
        ("Neg<unknown = 1>(x)", "InvalidGraph"),
        ("Add(x)", "InvalidGraph"),
    ],
)
def test_a_bad_graph_fails_at_once(load, errors, node, name):
    with pytest.raises(getattr(errors, name)):
        load(f"g(float[N] x, int64[N] i) => (float[N] y) {{ y = {node} }}")


@pytest.mark.parametrize(("operator", "given"), [("Reshape", [2, 3]), ("Squeeze", [0, 3])])
def test_a_model_loads_that_few_inputs_suit(load, operator, given):
    session = load(f"g(float[1, 2, 3, 1] x, int64[2] i) => (float[] y) {{ y = {operator}(x, i) }}")
    feed = {"x": np.ones((1, 2, 3, 1), np.float32), "i": np.int64(given)}
    assert session.run(None, feed)[0].shape == (2, 3)


def test_a_subclass_may_have_attributes_of_its_own(ort, two_outputs):
    class Wrapper(ort.InferenceSession):
        def __init__(self):
            super().__init__(two_outputs, providers=[CPU], disabled_optimizers=["ConstantFolding"])
            self._model = self._source = self._load = self.model = None

    session = Wrapper()
    session.set_providers([CPU])
    assert session.run(["y"], {"x": X})[0].tolist() == [-1, -2]


# ---- Declarations ----


@pytest.mark.parametrize(
    ("declaration", "kind", "shape"),
    [
        ("float[N, 3, ?]", "tensor(float)", ["N", 3, None]),
        ("double", "tensor(double)", []),
        ("float16[]", "tensor(float16)", []),
        ("bfloat16[1]", "tensor(bfloat16)", [1]),
        ("float8e4m3fn[1]", "tensor(float8e4m3fn)", [1]),
        ("bool[1]", "tensor(bool)", [1]),
        ("string[1]", "tensor(string)", [1]),
        ("seq(int64[2])", "seq(tensor(int64))", []),
        ("map(string, float)", "map(string,tensor(float))", []),
        ("optional(uint8[2])", "optional(tensor(uint8))", [2]),
    ],
)
def test_inputs_are_described(load, declaration, kind, shape):
    session = load(f"g({declaration} a, float x) => (float y) {{ y = Neg(x) }}")
    assert described(session.get_inputs())[0] == ("a", kind, shape)
    assert str(session.get_inputs()[0]) == f"NodeArg(name='a', type='{kind}', shape={shape})"


@pytest.mark.parametrize(
    ("declaration", "shape"),
    [
        ("float[]", ["N", 3, None]),
        ("float[A, B, C]", ["A", 3, "C"]),
        ("float[N, ?, 4]", ["N", 3, 4]),
    ],
)
def test_the_shapes_of_outputs_are_inferred(load, declaration, shape):
    session = load(f"g(float[N, 3, ?] x) => ({declaration} y) {{ y = Neg(x) }}")
    assert described(session.get_outputs()) == [("y", "tensor(float)", shape)]


def test_the_type_of_an_output_is_inferred(load):
    assert load("g(float[N] x) => (y) { y = Shape(x) }").get_outputs()[0].type == "tensor(int64)"


def test_metadata_is_read(ort, parse):
    model = parse(NEGATE)
    model.producer_name, model.domain, model.model_version = "maker", "org.example", 7
    model.doc_string, model.graph.doc_string = "outer", "inner"
    onnx.helper.set_model_props(model, {"labels": "a\nb"})
    meta = ort.InferenceSession(model.SerializeToString()).get_modelmeta()
    assert (meta.producer_name, meta.domain, meta.version) == ("maker", "org.example", 7)
    assert (meta.graph_name, meta.description, meta.graph_description) == ("g", "outer", "inner")
    assert meta.custom_metadata_map == {"labels": "a\nb"}


# ---- Providers ----


@pytest.mark.parametrize(
    "arguments",
    [
        {"providers": ["DmlExecutionProvider"]},
        {"providers": [("DmlExecutionProvider", {"device_id": 1}), CPU]},
        {"providers": ("DmlExecutionProvider", CPU), "provider_options": [{"device_id": 1}, {}]},
    ],
)
def test_a_missing_provider_falls_back_with_a_warning(load, arguments):
    with pytest.warns(UserWarning, match="Specified provider 'DmlExecutionProvider' is not in av"):
        session = load(NEGATE, **arguments)
    assert (session.get_providers(), session.get_provider_options()) == ([CPU], {CPU: {}})


def test_every_available_provider_is_accepted(ort, load):
    assert set(ort.get_available_providers()) <= set(ort.get_all_providers())
    assert (ort.get_device() == "GPU") == (CUDA in ort.get_available_providers())
    assert load(NEGATE, providers=ort.get_available_providers()).get_providers()[-1] == CPU


@pytest.mark.parametrize("arguments", [([CPU], [{}, {}]), ([3], None)])
def test_malformed_providers_are_refused(load, arguments):
    with pytest.raises(ValueError, match="provider"):
        load(NEGATE, None, *arguments, enable_fallback=False)


# ---- Options ----


@pytest.mark.parametrize("name", ["SessionOptions", "RunOptions"])
def test_options_have_the_same_attributes_and_defaults(ours, name):
    theirs = getattr(pytest.importorskip("onnxruntime"), name)()
    attributes = [
        key for key in dir(theirs) if not callable(getattr(theirs, key)) and key[0] != "_"
    ]
    defaults = [str(getattr(getattr(ours, name)(), key)) for key in attributes]
    assert defaults == [str(getattr(theirs, key)) for key in attributes]


def test_a_session_keeps_the_options_that_it_was_made_with(ort, load):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_free_dimension_override_by_name("N", 2)
    session = load(NEGATE, options)
    options.intra_op_num_threads = 5
    kept = session.get_session_options()
    assert kept.intra_op_num_threads == 1
    assert kept.get_session_config_entry("session.intra_op.allow_spinning") == "0"
    assert [session.get_inputs()[0].shape, session.get_outputs()[0].shape] == [[2], [2]]
    with pytest.raises(RuntimeError, match="key: other"):
        kept.get_session_config_entry("other")
    with pytest.raises(AttributeError):
        options.intra_op_threads = 1


def test_the_optimized_model_loads(ort, external):
    options = ort.SessionOptions()
    options.optimized_model_filepath = str(external.with_name("optimized.onnx"))
    ort.InferenceSession(external, options)
    assert weights_of(ort.InferenceSession(options.optimized_model_filepath)) == list(2 * WEIGHTS)


def test_an_initializer_is_replaced(ort, external):
    options, value = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(5 * WEIGHTS)
    options.add_initializer("w", value)
    assert weights_of(ort.InferenceSession(external, options)) == list(4 * WEIGHTS)


def test_external_initializers_need_no_file(ort, errors, external):
    external.with_name("weights.bin").unlink()

    def load_with(**arrays):
        options = ort.SessionOptions()
        values = [ort.OrtValue.ortvalue_from_numpy(array) for array in arrays.values()]
        options.add_external_initializers(list(arrays), values)
        return weights_of(ort.InferenceSession(external.read_bytes(), options))

    assert load_with(w=7 * WEIGHTS, b=WEIGHTS) == list(6 * WEIGHTS)
    with pytest.raises(errors.Fail):
        load_with(w=X, b=WEIGHTS)
    with pytest.raises(errors.Fail, match="unknown"):
        load_with(w=WEIGHTS, b=WEIGHTS, unknown=X)


def test_an_initializer_of_a_subgraph_is_replaced(ort, load):
    options, value = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(10 * X)
    options.add_initializer("w", value)
    graph = """g(bool c, float[2] x) => (float[2] y) {
        y = If(c) <then_branch = a() => (float[2] s) <float[2] w = {5, 6}> { s = Add(x, w) },
                   else_branch = b() => (float[2] t) { t = Neg(x) }>
    }"""
    assert load(graph, options).run(None, {"c": np.array(True), "x": X})[0].tolist() == [11, 22]


def test_bytes_find_external_data_in_memory_or_in_a_folder(ort, external):
    data = external.with_name("weights.bin").read_bytes()
    in_memory, in_folder = ort.SessionOptions(), ort.SessionOptions()
    in_memory.add_external_initializers_from_files_in_memory(["weights.bin"], [data], [len(data)])
    key = "session.model_external_initializers_file_folder_path"
    in_folder.add_session_config_entry(key, str(external.parent))
    for options in (in_memory, in_folder):
        assert weights_of(ort.InferenceSession(external.read_bytes(), options)) == list(2 * WEIGHTS)


def test_an_operator_library_that_cannot_be_used_is_refused(ort, errors):
    with pytest.raises(errors.Fail, match=r"operators\.so"):
        ort.SessionOptions().register_custom_ops_library("operators.so")


def test_a_profile_has_each_run_and_its_nodes(ort, load, tmp_path):
    assert load(NEGATE).end_profiling() == ""
    options = ort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    session = load(NEGATE, options)
    for _ in range(3):
        session.run(None, {"x": X})
    events = json.loads(Path(session.end_profiling()).read_text())
    assert [event["name"] for event in events].count("model_run") == 3
    assert [event["args"]["op_name"] for event in events if event["cat"] == "Node"] == ["Neg"] * 3


def test_random_operators_differ_until_they_are_seeded(ours, parse, monkeypatch):
    model = parse("g() => (float[8] y) { y = RandomNormal<shape = [8]>() }").SerializeToString()

    def draw():
        return ours.InferenceSession(model).run(None, {})[0].tolist()

    monkeypatch.setattr(ours._process._Defaults, "seed", None)
    assert draw() != draw()
    ours.set_seed(3)
    assert draw() == draw()


def test_sessions_share_their_threads(ours, parse):
    model = parse("g(float[N, N] x) => (float[N, N] y) { y = MatMul(x, x) }").SerializeToString()
    sessions = [ours.InferenceSession(model) for _ in range(4)]
    threads = []
    for session in sessions:
        session.run(None, {"x": np.ones((400, 400), np.float32)})
        threads.append(set(os.listdir("/proc/self/task")))
    assert threads[-1] <= threads[0]
