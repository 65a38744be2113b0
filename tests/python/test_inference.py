"""onnxrun.Model."""

import contextlib
import gc
import os
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import onnxrun
from onnxrun._types import DTYPE_NAMES, element_dtype

AFFINE = """affine (float[batch,3] x, float[3] bias) => (float[batch,?] y)
<float[3] bias = {1, 2, 3}> {
    doubled = Add (x, x)
    y = Add (doubled, bias)
}"""
X = np.arange(6, dtype=np.float32).reshape(2, 3)
Y = 2 * X + np.float32([1, 2, 3])


@pytest.fixture
def affine(model_bytes):
    return onnxrun.Model(model_bytes(AFFINE), threads=1)


def identity_for(dtype):
    element_type = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    x, y = (onnx.helper.make_tensor_value_info(name, element_type, None) for name in "xy")
    graph = onnx.helper.make_graph([onnx.helper.make_node("Identity", "x", "y")], "g", [x], [y])
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 21)])
    return onnxrun.Model(model.SerializeToString(), threads=1)


# ---- Loading ----


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview])
def test_loads_from_bytes(model_bytes, kind):
    assert_array_equal(onnxrun.Model(kind(model_bytes(AFFINE))).run({"x": X})["y"], Y, strict=True)


def test_loads_from_a_path(root):
    path = root / "models/fashion/fashion-mnist.onnx"
    for source in (path, str(path)):
        assert onnxrun.Model(source).metadata["labels"].splitlines()[-1] == "Ankle boot"


def test_declares_its_ports(affine):
    def port(name, shape, has_default=False):
        return onnxrun.Port(name=name, dtype=np.dtype("f4"), shape=shape, has_default=has_default)

    assert affine.inputs == (port("x", ("batch", 3)), port("bias", (3,), has_default=True))
    assert affine.outputs == (port("y", ("batch", None)),)
    assert identity_for("int8").inputs[0].shape is None


def test_bytes_need_a_folder_for_external_data(tmp_path, model_bytes):
    model = onnx.load_from_string(model_bytes(AFFINE))
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.float32([1, 2, 3]), "bias"))
    onnx.save(model, tmp_path / "net.onnx", save_as_external_data=True, size_threshold=0)
    content = (tmp_path / "net.onnx").read_bytes()
    assert_array_equal(onnxrun.Model(content, data_folder=tmp_path).run({"x": X})["y"], Y)
    with pytest.raises(onnxrun.Error, match="folder"):
        onnxrun.Model(content)


def test_a_reader_supplies_external_data(tmp_path, model_bytes):
    model = onnx.load_from_string(model_bytes(AFFINE))
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.float32([1, 2, 3]), "bias"))
    path = tmp_path / "net.onnx"
    onnx.save(model, path, save_as_external_data=True, size_threshold=0, location="weights")
    assert onnxrun.Model(path).data_files == [tmp_path / "weights"]
    content, files = path.read_bytes(), {"weights": (tmp_path / "weights").read_bytes()}
    assert_array_equal(onnxrun.Model(content, data_reader=files.get).run({"x": X})["y"], Y)
    with pytest.raises(onnxrun.FileError, match="weights"):
        onnxrun.Model(content, data_reader={}.get)
    with pytest.raises(KeyError, match="weights"):
        onnxrun.Model(content, data_reader={}.__getitem__)


def test_describes_itself(model_bytes):
    source = onnx.load_from_string(model_bytes(AFFINE))
    source.doc_string, source.model_version = "Doubles and adds.", 7
    model = onnxrun.Model(source.SerializeToString())
    facts = model.facts
    assert (facts.graph_name, facts.node_count, facts.parameter_count) == ("affine", 2, 3)
    assert (facts.description, facts.model_version) == ("Doubles and adds.", 7)
    assert model.opsets == {"": 21, "example": 1}
    assert model.operators == [
        onnxrun.OperatorUse(domain="", name="Add", count=2, is_supported=True)
    ]
    assert model.nodes[1] == onnxrun.Node(
        name="y", operator="Add", inputs=("doubled", "bias"), outputs=("y",)
    )
    assert (model.has_tensor("doubled"), model.has_tensor("tripled")) == (True, False)


def test_makes_up_the_inputs_that_are_not_given(model_bytes):
    model = onnxrun.Model(
        model_bytes("g (float[n,3] a, float[n,m] b) => (y) { y = Concat <axis=1> (a,b) }")
    )
    made = model.make_inputs({"a": X}, sizes={"m": 5}, seed=1)
    assert made["a"] is X
    assert model.run(made)["y"].shape == (2, 8)
    assert (made["b"] != model.make_inputs({"a": X}, sizes={"m": 5})["b"]).any()
    with pytest.raises(onnxrun.InputError, match='no input "c"'):
        model.make_inputs({"c": X})


def test_models_share_a_pool_of_threads(root):
    path, pool = root / "models/fashion/fashion-mnist.onnx", onnxrun.ThreadPool(3)
    inputs = {"image": np.ones((64, 1, 28, 28), np.float32)}
    expected = onnxrun.Model(path, threads=1).run(inputs)
    before = set(os.listdir("/proc/self/task"))
    models = [onnxrun.Model(path, thread_pool=pool) for _ in range(4)]
    del pool
    for model in models:
        np.testing.assert_equal(model.run(inputs), expected)
    assert len(set(os.listdir("/proc/self/task")) - before) == 2


def test_a_context_prepares_describes_and_profiles(affine):
    context = onnxrun.Context(affine)
    context.prepare({"x": X})
    assert (affine.counters["compiles"], affine.counters["runs"]) == (1, 0)
    assert "add" in context.describe("ir")
    assert context.describe("dot").startswith("digraph")
    context.set_profiling(True)
    for _ in range(3):
        assert_array_equal(context.run({})["y"], Y)
    (step,) = context.profile()
    assert (step.operator, step.calls, step.seconds > 0) == ("Add", 3, True)


def test_the_seed_decides_random_numbers(model_bytes):
    content = model_bytes(
        "g (float[64] x) => (float[64] y) <float p = {0.5}, bool on = {1}> { y = Dropout (x,p,on) }"
    )
    inputs = {"x": np.ones(64, np.float32)}
    first, same, other = (
        onnxrun.Model(content, seed=seed).run(inputs)["y"] for seed in (1, 1, 2**64 - 1)
    )
    assert_array_equal(first, same)
    assert (first != other).any()


def test_a_full_plan_cache_is_dropped(model_bytes):
    def traces(**options):
        model = onnxrun.Model(model_bytes(AFFINE), isa="reference", optimize=False, **options)
        for name in ["y", "doubled"] * 2:
            model.run({"x": X}, [name])
        return model.counters["traces"]

    assert traces() == 2
    assert traces(plan_cache_bytes=0) > 2


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"device": "cuda:999"}, onnxrun.DeviceError, "(?i)cuda"),
        ({"device": "abacus"}, onnxrun.Error, "abacus"),
        ({"precision": "tf32"}, onnxrun.DeviceError, "needs the device cuda"),
        ({"precision": "f8"}, onnxrun.ArgumentError, "unknown precision"),
        ({"isa": "abacus"}, onnxrun.Error, "abacus"),
        ({"threads": -1}, onnxrun.ArgumentError, "threads"),
        ({"threads": 2**32 + 1}, onnxrun.ArgumentError, "threads is out of range"),
        ({"threads": 1.5}, TypeError, "integer"),
        ({"seed": -1}, onnxrun.ArgumentError, "seed is out of range"),
    ],
)
def test_refuses_a_wrong_option(model_bytes, options, error, words):
    with pytest.raises(error, match=words):
        onnxrun.Model(model_bytes(AFFINE), **options)


@pytest.mark.parametrize(
    ("source", "error", "words"),
    [
        ("absent.onnx", onnxrun.FileError, "absent.onnx"),
        ("net.onnx\0.txt", onnxrun.ArgumentError, "NUL"),
        (b"", onnxrun.FormatError, "empty"),
        (b"\xff" * 20, onnxrun.FormatError, "."),
        (None, TypeError, "NoneType"),
    ],
)
def test_refuses_a_wrong_source(source, error, words):
    with pytest.raises(error, match=words):
        onnxrun.Model(source)


def test_an_unsupported_model_can_be_inspected_but_not_run(model_bytes):
    model = onnxrun.Model(model_bytes("g (float[2,3] x) => (float[2,3] y) { y = example.Odd (x) }"))
    assert model.inputs[0].shape == (2, 3)
    with pytest.raises(onnxrun.UnsupportedError, match="Odd"):
        model.run({"x": X})


# ---- Running ----


def test_a_run_leaves_no_input_or_choice_to_the_next(affine):
    results = affine.run({"x": X, "bias": np.zeros(3, np.float32)}, ["y", "doubled"])
    assert list(results) == ["y", "doubled"]
    assert_array_equal(list(results.values()), [2 * X, 2 * X])
    results = affine.run({"x": X})
    assert list(results) == ["y"]
    assert_array_equal(results["y"], Y)


def test_counts_its_work(affine):
    for rows in (2, 2, 5):
        affine.run({"x": np.ones((rows, 3), np.float32)})
    counters = affine.counters
    assert (counters["runs"], counters["compiles"], counters["binds"]) == (3, 1, 2)


@pytest.mark.parametrize(
    ("inputs", "outputs", "error", "words"),
    [
        ({}, None, onnxrun.InputError, 'missing input: "x"'),
        ({"x": X, "bias": X[0], "z": X}, None, onnxrun.InputError, 'no input "z"'),
        ({"x": X.astype(np.float64)}, None, onnxrun.InputError, "wrong type"),
        ({"x": X.T}, None, onnxrun.InputError, "wrong shape"),
        ({"x": X.astype("m8[s]")}, None, onnxrun.UnsupportedError, 'input "x" has the dtype'),
        ({"x": np.ones((1,) * 13, np.float32)}, None, onnxrun.Error, "12"),
        ({"x\0y": X}, None, onnxrun.ArgumentError, "NUL"),
        ({0: X}, None, TypeError, "must be a str"),
        ([X], None, TypeError, "map names to arrays"),
        ({"x": X}, ["z"], onnxrun.ArgumentError, 'no tensor "z"'),
        ({"x": X}, [], onnxrun.ArgumentError, "no output"),
        ({"x": X}, "y", TypeError, "sequence of names"),
    ],
)
def test_a_wrong_run_is_refused_and_harms_nothing(affine, inputs, outputs, error, words):
    with pytest.raises(error, match=words):
        affine.run(inputs, outputs)
    assert_array_equal(affine.run({"x": X})["y"], Y)


def test_threads_share_a_model(affine):
    def work(rows):
        x = np.full((rows, 3), rows, np.float32)
        name = "y" if rows % 2 else "doubled"
        results = [affine.run({"x": x}, [name])[name] for _ in range(50)]
        assert_array_equal(results, [2 * x + rows % 2 * np.float32([1, 2, 3])] * 50)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(500, 508)))
    assert affine.counters["runs"] == 400
    assert len(affine._idle_runners) <= 4


# ---- Arrays ----


@pytest.mark.parametrize(
    "dtype", [item for item in map(element_dtype, DTYPE_NAMES) if item.kind != "O"], ids=str
)
def test_each_type_of_number_goes_in_and_out(dtype):
    model = identity_for(dtype)
    for array in (X.astype(np.int8).astype(dtype), np.ones((), dtype), np.ones((2, 0), dtype)):
        assert_array_equal(model.run({"x": array})["y"], array, strict=True)


@pytest.mark.parametrize(
    "array",
    [
        np.asfortranarray(X),
        X[::-1, ::-1],
        X.astype(X.dtype.newbyteorder()),
        np.broadcast_to(X[0], (2, 3)),
        np.frombuffer(b"?" + X.tobytes(), np.float32, offset=1),
        np.frombuffer(b"?", np.float32, offset=1),
        np.float32(3),
    ],
    ids=["fortran", "reversed", "swapped", "broadcast", "unaligned", "unaligned-empty", "scalar"],
)
def test_takes_any_layout(array):
    assert_array_equal(identity_for("float32").run({"x": array})["y"], array)


def test_a_dense_input_is_neither_copied_nor_kept(affine):
    x = X.copy()
    x.flags.writeable = False
    assert onnxrun.Tensor(x).address == x.ctypes.data
    affine.run({"x": x})
    watcher = weakref.ref(x)
    del x
    assert watcher() is None


def test_a_result_outlives_later_runs_and_its_model(model_bytes):
    model = onnxrun.Model(model_bytes(AFFINE))
    row = model.run({"x": X})["y"][1]
    for _ in range(3):
        model.run({"x": -X})
    del model
    gc.collect()
    assert_array_equal(row, Y[1])


def test_the_memory_of_a_dropped_result_serves_the_next_run(affine):
    first = affine.run({"x": X})["y"]
    assert not first.flags.owndata
    address = first.ctypes.data
    del first
    assert affine.run({"x": X})["y"].ctypes.data == address


def test_writing_to_a_result_changes_nothing_else(model_bytes):
    graph = """g (float[2,3] x) => (float[2,3] same, float[2,3] twin, float[2] weight)
        <float[2] w = {4, 5}> { same = Identity (x) twin = Identity (x) weight = Identity (w) }"""
    model = onnxrun.Model(model_bytes(graph))
    x = X.copy()
    for _ in range(2):
        for result, expected in zip(model.run({"x": x}).values(), [X, X, [4, 5]], strict=True):
            assert_array_equal(result, expected)
            result.fill(-1)
    assert_array_equal(x, X)


# ---- Lists ----


@pytest.mark.parametrize(
    ("dtype", "given"),
    [
        ("float32", [[1, 2.5], [0.1, float("inf")]]),
        ("float16", (0.1, 2)),
        ("bfloat16", [0.1]),
        ("int32", range(3)),
        ("int64", [2.0, 2**53]),
        ("uint64", [2**64 - 1]),
        ("bool", [1, 0]),
        ("float32", 0.1),
        ("int8", []),
        ("float32", [np.float64([1, 2])]),
        ("object", [["a", "b\0"]]),
        ("object", "text"),
    ],
)
def test_a_list_or_a_number_takes_the_declared_type(dtype, given):
    result = identity_for(dtype).run({"x": given})["y"]
    assert_array_equal(result, np.array(given, dtype), strict=True)


@pytest.mark.parametrize(
    ("dtype", "given", "words"),
    [
        ("int64", [1, 2.5], "2.5, which is no int64"),
        ("int64", [float("nan")], "nan, which is no int64"),
        ("uint8", [3, 256], "256, which is no uint8"),
        ("uint64", [-1], "-1, which is no uint64"),
        ("bool", [2], "2, which is no bool"),
        ("float32", ["1.5"], "other than float32"),
        ("float32", [1.0, None], "other than float32"),
        ("float32", [1j], "other than float32"),
        ("float32", [[1], [2, 3]], "not rectangular"),
        ("float32", np.float64(1), "wrong type"),
    ],
)
def test_a_list_that_would_change_is_refused(dtype, given, words):
    with pytest.raises(onnxrun.InputError, match=f'"x".*{words}'):
        identity_for(dtype).run({"x": given})


# ---- The caller's buffers ----


def test_a_result_goes_into_the_array_that_is_given(affine):
    buffer = np.zeros_like(X)
    results = affine.run({"x": X}, ["doubled", "y"], out={"y": buffer})
    assert results["y"] is buffer
    assert_array_equal(results["doubled"], 2 * X)
    assert_array_equal(affine.run({"x": -X}, ["y"])["y"], Y - 4 * X)
    assert_array_equal(buffer, Y)


def test_a_buffer_is_not_kept(affine):
    buffer = onnxrun.Tensor(np.zeros_like(X))
    affine.run({"x": X}, out={"y": buffer})
    assert_array_equal(buffer, Y)
    watcher = weakref.ref(buffer)
    del buffer
    assert watcher() is None


def test_a_buffer_may_be_an_input_too(affine):
    x = X.copy()
    affine.run({"x": x}, out={"y": x})
    assert_array_equal(x, Y)


@pytest.mark.parametrize(
    ("out", "error", "words"),
    [
        ({"y": np.zeros((3, 3), np.float32)}, onnxrun.InputError, r"\[2,3\]"),
        ({"y": np.zeros((2, 3))}, onnxrun.InputError, "float64"),
        ({"y": np.zeros((3, 2), np.float32).T}, onnxrun.ArgumentError, "contiguous"),
        ({"y": np.frombuffer(bytes(24), np.float32)}, onnxrun.ArgumentError, "writable"),
        ({"y": [[0.0] * 3] * 2}, TypeError, "not list"),
        ({"doubled": np.zeros_like(X)}, onnxrun.ArgumentError, r"gives \['y'\]"),
    ],
)
def test_a_wrong_buffer_is_refused_and_forgotten(affine, out, error, words):
    with pytest.raises(error, match=words):
        affine.run({"x": X}, out=out)
    assert_array_equal(affine.run({"x": X})["y"], Y)


def test_runs_leak_neither_objects_nor_the_librarys_memory(affine):
    def run():
        affine.run({"x": X, "bias": [1, 2, 3]}, out={"y": np.empty_like(X)})
        affine.run({"x": onnxrun.Tensor(X)}, ["doubled"])
        with contextlib.suppress(onnxrun.Error):
            affine.run({"x": X, "bias": X.astype(object)})

    def in_use():
        for _ in range(2000):
            run()
        gc.collect()
        return sys.getallocatedblocks(), sys.getrefcount(X), onnxrun.memory_in_use()

    (blocks, *before), (later_blocks, *after) = in_use(), in_use()
    assert after == before
    # Python's own caches move by a few hundred, and a leak would add at least one for each round.
    assert later_blocks - blocks < 1000
