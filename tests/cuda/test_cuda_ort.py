"""onnxrun.ort's CUDAExecutionProvider, with values and bindings on the device."""

import os
import subprocess
import sys

PROGRAM = """
import numpy as np, onnx, onnxrun.ort as ort, pytest

CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
text = '<ir_version: 10, opset_import: ["" : 21]> g (float[n] x) => (float[n] y) { y = Neg (x) }'
model = onnx.parser.parse_model(text).SerializeToString()
x = np.float32([1, 2, 3])

assert (ort.get_available_providers(), ort.get_device()) == ([CUDA, CPU], "GPU")
assert ort.InferenceSession(model).get_providers() == [CPU]
session = ort.InferenceSession(model, providers=[(CUDA, {"device_id": 0})])
assert session.get_providers() == [CUDA, CPU]

value = ort.OrtValue.ortvalue_from_numpy(0 * x, "cuda", 0)
binding = session.io_binding()
binding.bind_input("x", "cuda", 0, np.float32, value.shape(), value.data_ptr())
binding.bind_output("y", "cuda")
for scale in (1, 2):
    value.update_inplace(scale * x)
    session.run_with_iobinding(binding)
    assert binding.get_outputs()[0].device_name() == "cuda"
    assert (binding.copy_outputs_to_cpu()[0] == -scale * x).all()
np.testing.assert_array_equal(session.run(None, {"x": value})[0], -2 * x, strict=True)

absent = [(CUDA, {"device_id": 99})]
with pytest.warns(UserWarning, match="falling back"):
    assert ort.InferenceSession(model, providers=absent).get_providers() == [CPU]
with pytest.raises(ort.capi._pybind_state.EPFail):
    ort.InferenceSession(model, providers=absent, enable_fallback=False)
with pytest.raises(ort.capi._pybind_state.NotImplemented, match="user_compute_stream"):
    ort.InferenceSession(model, providers=[(CUDA, {"user_compute_stream": 8})])
print("done")
"""


def test_sessions_and_values_use_the_device(gpu_environment):
    result = subprocess.run(
        [sys.executable, "-c", PROGRAM],
        env=os.environ | gpu_environment,
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.stdout == "done\n", result.stderr
