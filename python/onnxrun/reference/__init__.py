"""Writes test cases with ONNX Runtime's outputs, for models that come with none.

python -m onnxrun.reference PATH... -o cases
onnxrun validate cases
"""

import os

PROGRAM = "python -m onnxrun.reference"

# ONNX Runtime uploads telemetry unless this is set before it loads.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
