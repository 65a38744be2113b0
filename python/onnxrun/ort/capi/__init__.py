"""The inner paths from which programs import ONNX Runtime's names.

Python runs these modules again under the name onnxruntime.capi, so they must define nothing.
"""

from . import _pybind_state as _pybind_state
from . import onnxruntime_inference_collection as onnxruntime_inference_collection
from . import onnxruntime_pybind11_state as onnxruntime_pybind11_state
