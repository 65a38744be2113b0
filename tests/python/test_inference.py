"""onnxrun.Model."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import onnxrun
from onnxrun._tensors import DTYPES, BorrowedTensor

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
    assert len(affine._idle_contexts) <= 4


# ---- Arrays ----


@pytest.mark.parametrize("dtype", [item for item in DTYPES.values() if item.kind != "O"], ids=str)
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
    assert BorrowedTensor("x", x)._array is x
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
