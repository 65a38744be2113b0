"""ONNX Runtime's C API, from the library that comes in its wheel."""

import ctypes
import functools
import importlib.util
import os
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper

# The wheel has the library but not its header. These are indices into OrtApi, which each release
# only appends to.
API_VERSION = 4
FUNCTIONS = {
    "GetErrorMessage": 2,
    "CreateEnv": 3,
    "CreateSession": 7,
    "CreateSessionOptions": 10,
    "SetIntraOpNumThreads": 24,
    "SessionGetOutputCount": 31,
    "SessionGetOutputName": 37,
    "CreateRunOptions": 39,
    "CreateTensorAsOrtValue": 48,
    "CreateTensorWithDataAsOrtValue": 49,
    "GetTensorMutableData": 51,
    "FillStringTensor": 52,
    "GetStringTensorDataLength": 53,
    "GetStringTensorContent": 54,
    "GetTensorElementType": 60,
    "GetDimensionsCount": 61,
    "GetDimensions": 62,
    "GetTensorTypeAndShape": 65,
    "GetValueType": 67,
    "CreateCpuMemoryInfo": 69,
    "GetAllocatorWithDefaultOptions": 78,
    "GetValue": 80,
    "GetValueCount": 81,
    "CreateValue": 82,
    "ReleaseSession": 95,
    "ReleaseValue": 96,
    "RunWithBinding": 133,
    "CreateIoBinding": 134,
    "ReleaseIoBinding": 135,
    "BindInput": 136,
    "BindOutputToDevice": 138,
    "GetBoundOutputValues": 140,
}
LOG_FATAL = c_int(4)
ARENA = c_int(1)
# ONNXType
TENSOR = 1
MAP = 3


@functools.cache
def function(name: str, result: Any = c_void_p) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    package = importlib.util.find_spec("onnxruntime")
    assert package and package.origin
    path = next(Path(package.origin).parent.glob("capi/libonnxruntime.so*"))
    base = ctypes.CDLL(str(path)).OrtGetApiBase
    base.restype = POINTER(ctypes.CFUNCTYPE(POINTER(c_void_p), ctypes.c_uint32))
    return ctypes.CFUNCTYPE(result)(base()[0](API_VERSION)[FUNCTIONS[name]])


def call(name: str, *arguments: Any) -> None:
    if error := function(name)(*arguments):
        message = function("GetErrorMessage", c_char_p)(c_void_p(error))
        raise RuntimeError(f"{name}: {message.decode()}")


def get(name: str, *arguments: Any, result: Any = c_void_p) -> Any:
    """Calls a function whose last parameter receives its result."""
    received = result()
    call(name, *arguments, byref(received))
    return received


@functools.cache
def environment() -> Any:
    return get("CreateEnv", LOG_FATAL, c_char_p(b"bench"))


def allocator() -> Any:
    return get("GetAllocatorWithDefaultOptions")


class Session:
    """A model whose inputs are bound once, and whose runs reuse the first one's outputs."""

    def __init__(self, path: str, threads: int, feed: dict[str, Any]) -> None:
        self.releases: list[tuple[str, c_void_p]] = []
        options = get("CreateSessionOptions")
        call("SetIntraOpNumThreads", options, c_int(threads))
        model = c_char_p(os.fsencode(path))
        self.handle = self.own("Session", get("CreateSession", environment(), model, options))
        self.binding = self.own("IoBinding", get("CreateIoBinding", self.handle))
        self.run_options = get("CreateRunOptions")
        self.memory = get("CreateCpuMemoryInfo", ARENA, c_int(0))
        for name, value in feed.items():
            call("BindInput", self.binding, c_char_p(name.encode()), self.borrow(value))
        for index in range(get("SessionGetOutputCount", self.handle, result=c_size_t).value):
            output = get("SessionGetOutputName", self.handle, c_size_t(index), allocator())
            call("BindOutputToDevice", self.binding, output, self.memory)

    def __del__(self) -> None:
        for kind, handle in reversed(self.releases):
            function(f"Release{kind}", None)(handle)

    def own(self, kind: str, handle: c_void_p) -> c_void_p:
        self.releases.append((kind, handle))
        return handle

    def borrow(self, array: Any) -> c_void_p:
        """An array, which must outlive the session, or a dict of floats."""
        if isinstance(array, dict):
            keys = np.array(list(array), object if isinstance(next(iter(array)), str) else np.int64)
            values = np.array(list(array.values()), np.float32)
            pair = (c_void_p * 2)(self.borrow(keys), self.borrow(values))
            return self.own("Value", get("CreateValue", pair, c_size_t(2), c_int(MAP)))
        shape = (c_int64 * array.ndim)(*array.shape), c_size_t(array.ndim)
        element = c_int(helper.np_dtype_to_tensor_dtype(array.dtype))
        if array.dtype == object:
            value = get("CreateTensorAsOrtValue", allocator(), *shape, element)
            texts = (c_char_p * array.size)(*(text.encode() for text in array.flat))
            call("FillStringTensor", value, texts, c_size_t(array.size))
        else:
            data = c_void_p(array.ctypes.data), c_size_t(array.nbytes)
            value = get("CreateTensorWithDataAsOrtValue", self.memory, *data, *shape, element)
        return self.own("Value", value)

    def run(self) -> None:
        call("RunWithBinding", self.handle, self.run_options, self.binding)

    def outputs(self) -> list[NDArray[Any]]:
        values, count = POINTER(c_void_p)(), c_size_t()
        call("GetBoundOutputValues", self.binding, allocator(), byref(values), byref(count))
        return [array for value in values[: count.value] for array in self.read(c_void_p(value))]

    def read(self, value: c_void_p) -> list[NDArray[Any]]:
        """Copies of a tensor, of a sequence's items, or of a map's keys and values."""
        self.own("Value", value)
        if get("GetValueType", value, result=c_int).value == TENSOR:
            return [read_tensor(value)]
        count = get("GetValueCount", value, result=c_size_t).value
        items = (get("GetValue", value, c_int(index), allocator()) for index in range(count))
        return [array for item in items for array in self.read(item)]


def read_tensor(value: c_void_p) -> NDArray[Any]:
    info = get("GetTensorTypeAndShape", value)
    rank = get("GetDimensionsCount", info, result=c_size_t)
    shape = (c_int64 * rank.value)()
    call("GetDimensions", info, shape, rank)
    element = get("GetTensorElementType", info, result=c_int).value
    array = np.empty(shape[:], helper.tensor_dtype_to_np_dtype(element))
    if element == TensorProto.STRING:
        size = get("GetStringTensorDataLength", value, result=c_size_t)
        content, starts = ctypes.create_string_buffer(size.value), (c_size_t * array.size)()
        call("GetStringTensorContent", value, content, size, starts, c_size_t(array.size))
        text, ends = content.raw, [*starts[1:], size.value]
        array.flat[:] = [text[start:end].decode() for start, end in zip(starts, ends, strict=False)]
    elif array.size:
        ctypes.memmove(array.ctypes.data, get("GetTensorMutableData", value), array.nbytes)
    return array
