"""NumPy arrays as tensors and tensors as arrays, each over the other's memory."""

import ctypes
import math
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike, NDArray

from onnxrun._declarations import StringStructure, Type
from onnxrun._errors import InputError, UnsupportedError
from onnxrun._library import Handle, decode, library

# The other types have the library's names in NumPy too.
SPECIAL_DTYPES = {
    Type.STRING: object,
    Type.BFLOAT16: ml_dtypes.bfloat16,
    Type.FLOAT8E4M3FN: ml_dtypes.float8_e4m3fn,
    Type.FLOAT8E4M3FNUZ: ml_dtypes.float8_e4m3fnuz,
    Type.FLOAT8E5M2: ml_dtypes.float8_e5m2,
    Type.FLOAT8E5M2FNUZ: ml_dtypes.float8_e5m2fnuz,
    Type.FLOAT8E8M0: ml_dtypes.float8_e8m0fnu,
    Type.FLOAT6E2M3: ml_dtypes.float6_e2m3fn,
    Type.FLOAT6E3M2: ml_dtypes.float6_e3m2fn,
    Type.FLOAT4E2M1: ml_dtypes.float4_e2m1fn,
    Type.UINT4: ml_dtypes.uint4,
    Type.INT4: ml_dtypes.int4,
    Type.UINT2: ml_dtypes.uint2,
    Type.INT2: ml_dtypes.int2,
}
DTYPES: dict[int, np.dtype[Any]] = {
    number: np.dtype(SPECIAL_DTYPES.get(number, number.name.lower()))
    for number in Type
    if Type.UNDEFINED < number < Type.SEQUENCE
}
TYPES = {dtype: number for number, dtype in DTYPES.items()}

# Objects, bytes, and Unicode of a fixed or a varying width.
STRING_KINDS = "OSUT"
# Bytes that are not UTF-8 survive a round trip.
ENCODING = ("utf-8", "surrogateescape")


def encode_element(what: str, element: object) -> bytes:
    if isinstance(element, bytes):
        return element
    if not isinstance(element, str):
        kind = type(element).__name__
        raise UnsupportedError(f"{what} has the dtype object, but holds {kind} and not strings")
    try:
        return element.encode(*ENCODING)
    except UnicodeEncodeError as error:
        raise InputError(f"{what} holds a string that UTF-8 cannot encode: {error}") from None


class BorrowedTensor(Handle):
    """A tensor over an array's elements. It must outlive the library's references to it.

    Strings are copied.
    """

    def __init__(self, what: str, source: ArrayLike) -> None:
        super().__init__(library.onr_tensor_release)
        array = np.asarray(source)
        shape = (ctypes.c_int64 * array.ndim)(*array.shape)
        if array.dtype.kind in STRING_KINDS:
            library.onr_tensor_create(Type.STRING, array.ndim, shape, ctypes.byref(self))
            for index, element in enumerate(array.flat):
                text = encode_element(what, element)
                library.onr_tensor_set_string(self, index, text, len(text))
            return
        dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder()
        if dtype not in TYPES:
            raise UnsupportedError(f"{what} has the dtype {dtype}, which a tensor cannot hold")
        self._array = np.require(array, dtype, ["C_CONTIGUOUS", "ALIGNED"])
        # NumPy calls an empty array aligned wherever it lies.
        data = self._array.ctypes.data if array.size else None
        library.onr_tensor_borrow(TYPES[dtype], array.ndim, shape, data, ctypes.byref(self))


class RetainedBytes:
    """The base of an array over a tensor. The library does not reuse a tensor that is retained."""

    def __init__(self, tensor: int, size: int) -> None:
        self._tensor = Handle(library.onr_tensor_release, library.onr_tensor_retain(tensor))
        is_read_only = not library.onr_tensor_mutable_data(tensor)
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (size,),
            "data": (library.onr_tensor_data(tensor), is_read_only),
        }


def read_strings(tensor: int, count: int) -> list[str]:
    elements = (StringStructure * count).from_address(library.onr_tensor_data(tensor))
    # Read as it is declared, the first field would end at a NUL.
    texts = (ctypes.string_at(ctypes.c_void_p.from_buffer(item), item.size) for item in elements)
    return [text.decode(*ENCODING) for text in texts]


def to_array(tensor: int) -> NDArray[Any]:
    """A writable array that stays valid whatever becomes of the tensor's owner."""
    number = library.onr_tensor_type(tensor)
    if number not in DTYPES:
        name = decode(library.onr_type_name(number))
        raise UnsupportedError(f"this package has no dtype for {name}")
    dtype = DTYPES[number]
    shape = library.onr_tensor_shape(tensor)[: library.onr_tensor_rank(tensor)]
    size = math.prod(shape) * dtype.itemsize
    if size == 0:
        return np.empty(shape, dtype)
    if number == Type.STRING:
        return np.array(read_strings(tensor, math.prod(shape)), dtype).reshape(shape)
    array = np.asarray(RetainedBytes(tensor, size)).view(dtype).reshape(shape)
    return array if array.flags.writeable else array.copy()
