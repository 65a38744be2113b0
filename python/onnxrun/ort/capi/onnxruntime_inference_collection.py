"""The module in which ONNX Runtime defines its Python classes."""

from onnxrun.ort._binding import IOBinding
from onnxrun.ort._session import InferenceSession
from onnxrun.ort._values import OrtDevice, OrtValue, get_ort_device_type

__all__ = [
    "IOBinding",
    "InferenceSession",
    "OrtDevice",
    "OrtValue",
    "Session",
    "get_ort_device_type",
]

Session = InferenceSession
