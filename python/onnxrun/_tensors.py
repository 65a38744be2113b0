"""NumPy arrays as tensors and tensors as arrays, each over the other's memory."""

import ctypes
import math
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike, NDArray

from onnxrun._declarations import Type
from onnxrun._errors import UnsupportedError
from onnxrun._library import Handle, decode, library

DTYPES: dict[int, np.dtype[Any]] = {
    number: np.dtype(getattr(ml_dtypes, number.name.lower(), number.name.lower()))
    for number in Type
    if number != Type.UNDEFINED
}
TYPES = {dtype: number for number, dtype in DTYPES.items()}


class BorrowedTensor(Handle):
    """A tensor over an array's elements. It must outlive the library's references to it."""

    def __init__(self, what: str, source: ArrayLike) -> None:
        super().__init__(library.onr_tensor_release)
        array = np.asarray(source)
        dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder()
        if dtype not in TYPES:
            raise UnsupportedError(f"{what} has the dtype {dtype}, which a tensor cannot hold")
        self._array = np.require(array, dtype, ["C_CONTIGUOUS", "ALIGNED"])
        shape = (ctypes.c_int64 * array.ndim)(*array.shape)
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
    array = np.asarray(RetainedBytes(tensor, size)).view(dtype).reshape(shape)
    return array if array.flags.writeable else array.copy()
