"""onnxrun.Tensor, and DLPack in and out."""

import copy
import gc
import weakref

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import onnxrun

X = np.arange(6, dtype=np.float32).reshape(2, 3)


class Producer:
    """Another library's tensor, which offers DLPack and nothing else."""

    def __init__(self, source):
        self.__dlpack__ = source.__dlpack__
        self.__dlpack_device__ = source.__dlpack_device__


class UnversionedProducer(Producer):
    def __init__(self, source):
        super().__init__(source)
        self.__dlpack__ = lambda stream=None: source.__dlpack__()


@pytest.fixture
def negate(model_bytes):
    return onnxrun.Model(model_bytes("g (float[?,?] x) => (y) { y = Neg (x) }"))


def test_describes_itself():
    tensor = onnxrun.Tensor(X)
    assert (tensor.shape, tensor.dtype, tensor.size, tensor.nbytes) == ((2, 3), X.dtype, 6, 24)
    assert repr(tensor) == "<Tensor float32 [2,3]: 0 1 2 3 4 5>"
    assert repr(onnxrun.Tensor(np.arange(7))).endswith("4 5 ...>")


def test_shares_memory_unless_it_is_asked_to_copy():
    x = X.copy()
    tensor = onnxrun.Tensor(x)
    copies = [tensor.to("cpu"), tensor.astype("float32"), copy.deepcopy(tensor), np.array(tensor)]
    tensor.numpy()[0, 0] = 9
    assert x[0, 0] == np.asarray(tensor)[0, 0] == np.from_dlpack(tensor)[0, 0] == 9
    assert_array_equal(copies, [X] * 4)
    assert_array_equal(tensor.astype("int8").numpy(), x.astype("int8"), strict=True)


@pytest.mark.parametrize("producer", [Producer, UnversionedProducer])
@pytest.mark.parametrize("array", [X, X.T, X[::-1, 1:], X[:0]], ids=range(4))
def test_a_run_takes_dlpack_in_any_layout(negate, producer, array):
    assert_array_equal(negate.run({"x": producer(array)})["y"], -array, strict=True)


def test_a_run_writes_through_dlpack(negate):
    buffer = np.zeros_like(X)
    negate.run({"x": X}, out={"y": Producer(buffer)})
    assert_array_equal(buffer, -X)
    with pytest.raises(onnxrun.ArgumentError, match="contiguous"):
        negate.run({"x": X.T}, out={"y": Producer(buffer.T)})


@pytest.mark.parametrize("producer", [Producer, UnversionedProducer])
@pytest.mark.parametrize(
    "dtype", [bool, "uint8", "int64", "float16", "complex64", ml_dtypes.bfloat16, "float8_e5m2"]
)
def test_dlpack_keeps_the_type_and_the_memory(producer, dtype):
    array = X.astype(dtype)
    tensor = onnxrun.Tensor(producer(onnxrun.Tensor(array)))
    assert tensor.address == array.ctypes.data
    assert_array_equal(tensor.numpy(), array, strict=True)


@pytest.mark.parametrize(
    "hold",
    [
        lambda x: onnxrun.Tensor(Producer(x)),
        lambda x: onnxrun.Tensor(x).__dlpack__(),
        lambda x: np.from_dlpack(onnxrun.Tensor(x)),
        lambda x: onnxrun.Tensor(x).numpy(),
        lambda x: onnxrun.Tensor.from_address(x.ctypes.data, x.shape, x.dtype, owner=x).numpy(),
    ],
)
def test_memory_lives_just_as_long_as_its_borrower(hold):
    x = X.copy()
    holder, watcher = hold(x), weakref.ref(x)
    del x
    gc.collect()
    assert watcher() is not None
    del holder
    gc.collect()
    assert watcher() is None


def test_read_only_memory_stays_so():
    x = np.frombuffer(X.tobytes(), np.float32)
    tensor = onnxrun.Tensor(Producer(x))
    assert not tensor.numpy().flags.writeable
    assert not np.from_dlpack(tensor).flags.writeable
    assert onnxrun.Tensor(UnversionedProducer(tensor)).address != x.ctypes.data
    with pytest.raises(BufferError, match="copy"):
        tensor.__dlpack__(copy=False)


@pytest.mark.parametrize("dtype", [object, ml_dtypes.int4])
def test_dlpack_refuses_what_it_cannot_describe(dtype):
    array = np.array(["a"] if dtype is object else [1], dtype)
    with pytest.raises(BufferError, match="cannot describe"):
        onnxrun.Tensor(array).__dlpack__()


def test_ml_dtypes_is_imported_only_for_a_narrow_type(python):
    source = """
        import sys, onnxrun
        tensor = onnxrun.Tensor([1.5])
        print(tensor.numpy(), "ml_dtypes" in sys.modules, tensor.astype("bfloat16").numpy().dtype)
    """
    result = python(source)
    assert result.stdout == "[1.5] False bfloat16\n", result.stderr
