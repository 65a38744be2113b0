"""DLPack's names for devices and element types, and memory that another library owns."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onnxrun import _native
from onnxrun._library import encode, ffi, library
from onnxrun._types import NUMBERS, element_dtype, type_of

CPU, CUDA, PINNED_HOST = 1, 2, 3
VERSION = (1, 0)
# The legacy default stream, which the library's runs wait for.
DEFAULT_STREAM = 1

CODES = {
    **{f"int{bits}": 0 for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": 1 for bits in (8, 16, 32, 64)},
    **{f"float{bits}": 2 for bits in (16, 32, 64)},
    "bfloat16": 4,
    "complex64": 5,
    "complex128": 5,
    "bool": 6,
    "float8_e4m3fn": 10,
    "float8_e4m3fnuz": 11,
    "float8_e5m2": 12,
    "float8_e5m2fnuz": 13,
    "float8_e8m0fnu": 14,
}
# Each is a code, a count of bits and a count of lanes. DLPack would pack the types of under a byte.
ELEMENT_TYPES = {
    NUMBERS[name]: (code, 8 * library.onr_type_size(NUMBERS[name]), 1)
    for name, code in CODES.items()
}
TYPES = {element_type: number for number, element_type in ELEMENT_TYPES.items()}


@dataclass(frozen=True, kw_only=True)
class ForeignMemory:
    """Elements that stay valid for as long as `owner` lives."""

    owner: object
    address: int
    device: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None = None
    """In elements. None is row-major order."""
    is_writable: bool

    @property
    def is_dense(self) -> bool:
        return 0 in self.shape or all(
            self.shape[axis] == 1 or stride == math.prod(self.shape[axis + 1 :])
            for axis, stride in enumerate(self.strides or ())
        )

    @property
    def __array_interface__(self) -> dict[str, Any]:
        size = self.dtype.itemsize
        return {
            "version": 3,
            "typestr": f"|V{size}",
            "shape": self.shape,
            "strides": tuple(size * stride for stride in self.strides or ()) or None,
            "data": (self.address, not self.is_writable),
        }

    def on_host(self) -> NDArray[Any]:
        # An empty one may have no address.
        is_empty = 0 in self.shape
        return np.empty(self.shape, self.dtype) if is_empty else np.asarray(self).view(self.dtype)

    def arguments(self) -> tuple[Any, ...]:
        """For the library's functions that borrow memory on a device."""
        data = ffi.cast("void *", self.address)
        return encode(self.device), type_of(self.dtype), len(self.shape), self.shape, data


def device_pair(name: str) -> tuple[int, int]:
    return (CPU, 0) if name == "cpu" else (CUDA, int(name.partition(":")[2] or 0))


def device_name(kind: int, number: int) -> str:
    if kind not in (CPU, CUDA, PINNED_HOST):
        raise BufferError(f"DLPack's device type {kind} is neither the host nor CUDA")
    return f"cuda:{number}" if kind == CUDA else "cpu"


def request_capsule(producer: Any) -> object:
    stream = {"stream": DEFAULT_STREAM} if producer.__dlpack_device__()[0] == CUDA else {}
    try:
        return producer.__dlpack__(max_version=VERSION, **stream)
    except TypeError:
        # This is how the standard has a consumer meet a producer from before version 1.
        return producer.__dlpack__(**stream)


def import_memory(producer: Any) -> ForeignMemory:
    owner, address, device, element_type, shape, strides, is_writable = _native.import_dlpack(
        request_capsule(producer)
    )
    if element_type not in TYPES:
        raise BufferError(f"a tensor cannot hold DLPack's (code, bits, lanes) {element_type}")
    return ForeignMemory(
        owner=owner,
        address=address,
        device=device_name(*device),
        dtype=element_dtype(TYPES[element_type]),
        shape=shape,
        strides=strides,
        is_writable=is_writable,
    )
