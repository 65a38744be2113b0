"""The attributes that choose, or bear on, the less common element types."""

import ml_dtypes
import numpy as np
from onnx import TensorProto, helper, numpy_helper

from . import by_reference, pairs

LARGE = np.float32([1.25, 3.5, 1000])
FLOAT8 = np.zeros((), ml_dtypes.float8_e4m3fn)
POWER = np.ones((), ml_dtypes.float8_e8m0fnu)
SATURATE = {"saturate": (0, 1)}
ROUND_MODE = {"round_mode": ("up", "down")}
LATEST = {"opset": 26, "oracle": by_reference}

PAIRS = [
    *pairs("Cast", [LARGE], SATURATE, {"to": TensorProto.FLOAT8E4M3FN}, **LATEST),
    *pairs("Cast", [LARGE], ROUND_MODE, {"to": TensorProto.FLOAT8E8M0}, **LATEST),
    *pairs("CastLike", [LARGE, FLOAT8], SATURATE, **LATEST),
    *pairs("QuantizeLinear", [LARGE, np.array(2, np.float32), FLOAT8], SATURATE, **LATEST),
    *pairs("BitCast", [-LARGE], {"to": (TensorProto.INT32, TensorProto.UINT32)}, **LATEST),
]


def to_power(mode, x, _):
    return np.exp2({"up": np.ceil, "down": np.floor}[mode](np.log2(x))).astype(POWER.dtype)


PAIRS += pairs("CastLike", [LARGE, POWER], ROUND_MODE, opset=26, formula=to_power)


def sparse_at(index):
    parts = (numpy_helper.from_array(part) for part in (np.float32([7]), np.int64([index])))
    return helper.make_sparse_tensor(*parts, [3])


def made_dense(tensor):
    return np.float32(7) * (np.arange(3) == numpy_helper.to_array(tensor.indices))


PAIRS += pairs("Constant", [], {"sparse_value": (sparse_at(0), sparse_at(2))}, formula=made_dense)

NO_NUMBERS = "its results are no numbers; test_element_types.py varies it"
WITHOUT_PAIR = {("Constant", name): NO_NUMBERS for name in ("value_string", "value_strings")}
