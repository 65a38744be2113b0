"""The Python package keeps tensors on the device, and passes them through DLPack."""

import os
import subprocess
import sys

PROGRAM = """
import numpy as np, onnx, onnxrun, pytest

class Foreign:
    def __init__(self, source):
        self.__dlpack__, self.__dlpack_device__ = source.__dlpack__, source.__dlpack_device__

text = '<ir_version: 10, opset_import: ["" : 21]> g (float[n] x) => (float[n] y) { y = Neg (x) }'
model = onnxrun.Model(onnx.parser.parse_model(text).SerializeToString(), device="cuda")
context = onnxrun.Context(model, keep_on_device=True)
x = np.float32([1, 2, 3])

y = context.run({"x": x})["y"]
assert (y.device, y.__dlpack_device__()) == ("cuda:0", (2, 0))
assert repr(y) == "<Tensor float32 [3] on cuda:0>"
assert onnxrun.Tensor(Foreign(y)).address == y.address

buffer = onnxrun.Tensor(0 * x).to("cuda")
copies = model.counters["copies"]
context.run({"x": Foreign(y)}, out={"y": Foreign(buffer)})
assert model.counters["copies"] == copies
assert (y.numpy() == -x).all() and (buffer.numpy() == x).all()

assert (model.run({"x": buffer})["y"] == -x).all()
assert (np.from_dlpack(y, device="cpu") == -x).all()
with pytest.raises(ValueError, match="copied"):
    np.asarray(y, copy=False)
print("done")
"""


def test_tensors_stay_on_the_device(standins, gpu_environment):
    result = subprocess.run(
        [sys.executable, "-c", PROGRAM],
        env=os.environ | gpu_environment,
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.stdout == "done\n", result.stderr
