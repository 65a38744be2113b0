"""What people write by hand with the onnx package and NumPy, where no engine is a peer."""

import numpy as np
import onnx
from onnx import numpy_helper

from engines import jobs


class Merge(jobs.Merge):
    def run(self) -> None:
        model = onnx.load(self.source)
        for tensor in model.graph.initializer:
            weight = numpy_helper.to_array(tensor)
            down = np.ones((len(weight), jobs.LORA_RANK), np.float32)
            up = np.zeros((jobs.LORA_RANK, weight.shape[1]), np.float32)
            tensor.raw_data = (weight + down @ up).tobytes()
        onnx.save(model, self.target)
