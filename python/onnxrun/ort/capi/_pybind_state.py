"""Another name for onnxruntime_pybind11_state."""

from onnxrun.ort.capi.onnxruntime_pybind11_state import *  # noqa: F403
