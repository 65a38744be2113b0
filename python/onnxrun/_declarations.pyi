"""The build writes this module from onnxrun.h."""

from typing import Any

ffi: Any
