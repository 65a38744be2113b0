"""The library's element types as NumPy's dtypes."""

import functools
import importlib
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from onnxrun._errors import UnsupportedError
from onnxrun._library import decode, enum_values, library

# The other types have the library's names in NumPy or ml_dtypes.
OTHER_NAMES = {
    "string": "object",
    "float8e4m3fn": "float8_e4m3fn",
    "float8e4m3fnuz": "float8_e4m3fnuz",
    "float8e5m2": "float8_e5m2",
    "float8e5m2fnuz": "float8_e5m2fnuz",
    "float8e8m0": "float8_e8m0fnu",
    "float6e2m3": "float6_e2m3fn",
    "float6e3m2": "float6_e3m2fn",
    "float4e2m1": "float4_e2m1fn",
}
# Objects, bytes, and Unicode of a fixed or a varying width.
STRING_KINDS = "OSUT"

DTYPE_NAMES = {
    number: OTHER_NAMES.get(name, name)
    for name, number in enum_values("onr_type").items()
    if number != library.ONR_TYPE_UNDEFINED and not library.onr_type_is_container(number)
}
NUMBERS = {name: number for number, name in DTYPE_NAMES.items()}


@functools.cache
def element_dtype(number: int) -> np.dtype[Any]:
    if number not in DTYPE_NAMES:
        raise UnsupportedError(f"there is no dtype for the type {number} ({type_name(number)})")
    if DTYPE_NAMES[number] not in np.sctypeDict:
        # It teaches NumPy the narrow types, but takes far longer to import than all the rest.
        importlib.import_module("ml_dtypes")
    return np.dtype(DTYPE_NAMES[number])


def dtype_of(number: int) -> np.dtype[Any] | None:
    """None for a container, or an undeclared type."""
    return element_dtype(number) if number in DTYPE_NAMES else None


@functools.cache
def find_type(dtype: np.dtype[Any]) -> int | None:
    return NUMBERS.get("object" if dtype.kind in STRING_KINDS else dtype.name)


def type_of(dtype: DTypeLike) -> int:
    """A name such as "bfloat16" is known before ml_dtypes has been imported."""
    if isinstance(dtype, str) and dtype in NUMBERS:
        return NUMBERS[dtype]
    if (number := find_type(np.dtype(dtype))) is None:
        raise UnsupportedError(f"a tensor cannot hold the dtype {np.dtype(dtype)}")
    return number


@functools.cache
def is_inexact(dtype: np.dtype[Any]) -> bool:
    has_arithmetic: bool = library.onr_type_is_floating(type_of(dtype))
    return has_arithmetic or dtype.name.startswith(("float", "complex"))


def type_name(number: int) -> str:
    return decode(library.onr_type_name(number))
