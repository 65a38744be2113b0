"""The library's element types as NumPy's dtypes."""

from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike

from onnxrun._errors import UnsupportedError
from onnxrun._library import decode, enum_values, library

# The other types have the library's names in NumPy or ml_dtypes.
OTHER_NAMES = {
    "string": "object_",
    "bool": "bool_",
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


def find_dtype(name: str) -> np.dtype[Any]:
    name = OTHER_NAMES.get(name, name)
    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name, None) or getattr(np, name))
    return dtype


DTYPES = {
    number: find_dtype(name)
    for name, number in enum_values("onr_type").items()
    if number != library.ONR_TYPE_UNDEFINED and not library.onr_type_is_container(number)
}
TYPES = {dtype: number for number, dtype in DTYPES.items()}


def type_of(dtype: DTypeLike) -> int:
    known = np.dtype(dtype)
    known = np.dtype(object) if known.kind in STRING_KINDS else known
    if known not in TYPES:
        raise UnsupportedError(f"a tensor cannot hold the dtype {known}")
    return TYPES[known]


def type_name(number: int) -> str:
    return decode(library.onr_type_name(number))
