"""Runs and fine-tunes ONNX models, with NumPy arrays in and out.

model = onnxrun.Model("net.onnx")
logits = model.run({"image": images})["logits"]
"""

from onnxrun._errors import (
    ArgumentError,
    CancelledError,
    DeviceError,
    Error,
    FileError,
    FormatError,
    InputError,
    InternalError,
    OutOfMemoryError,
    UnsupportedError,
)
from onnxrun._library import library_version, set_memory_limit
from onnxrun._model import Context, Model, Port
from onnxrun._training import Dataset, Parameter, Progress, Trainer

__all__ = [
    "ArgumentError",
    "CancelledError",
    "Context",
    "Dataset",
    "DeviceError",
    "Error",
    "FileError",
    "FormatError",
    "InputError",
    "InternalError",
    "Model",
    "OutOfMemoryError",
    "Parameter",
    "Port",
    "Progress",
    "Trainer",
    "UnsupportedError",
    "library_version",
    "set_memory_limit",
]

# Tracebacks and pickles then use these names, and not those of the private modules.
for _name in __all__:
    globals()[_name].__module__ = __name__
