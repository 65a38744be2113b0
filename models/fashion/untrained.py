"""Writes the untrained network that examples/finetune.c trains. It needs only onnx and numpy."""

from pathlib import Path

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper

CLASSES = 10
DROPOUT = 0.25


class Network:
    """A chain of nodes, each of which takes the output of the one before."""

    def __init__(self, source: str) -> None:
        self.last = source
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []
        self.random = np.random.default_rng(0)

    def add(
        self,
        operator: str,
        name: str,
        weights: dict[str, ArrayLike] | None = None,
        **attributes: int | list[int],
    ) -> None:
        inputs = [self.last]
        for role, array in (weights or {}).items():
            inputs.append(f"{name}.{role}")
            self.weights.append(numpy_helper.from_array(np.asarray(array, np.float32), inputs[-1]))
        node = helper.make_node(operator, inputs, [name], name)
        node.attribute.extend(helper.make_attribute(*pair) for pair in attributes.items())
        self.nodes.append(node)
        self.last = name

    def initial(self, *shape: int) -> ArrayLike:
        """PyTorch's default for convolutions and dense layers."""
        bound = 1 / np.sqrt(np.prod(shape[1:]))
        return self.random.uniform(-bound, bound, shape)

    def normalise_and_rectify(self, name: str, channels: int) -> None:
        ones, zeros = np.ones(channels), np.zeros(channels)
        self.add(
            "BatchNormalization",
            f"{name}.norm",
            {"weight": ones, "bias": zeros, "running_mean": zeros, "running_var": ones},
        )
        self.add("Relu", f"{name}.relu")

    def convolve(self, name: str, inputs: int, outputs: int, pad: int) -> None:
        """Pooling comes first, which leaves a quarter of the elements to normalise."""
        self.add("Conv", name, {"weight": self.initial(outputs, inputs, 3, 3)}, pads=[pad] * 4)
        self.add("MaxPool", f"{name}.pool", kernel_shape=[2, 2], strides=[2, 2])
        self.normalise_and_rectify(name, outputs)


def build() -> onnx.ModelProto:
    network = Network("image")
    network.convolve("conv1", 1, 32, pad=1)
    network.convolve("conv2", 32, 64, pad=0)
    network.add("Flatten", "flatten")
    network.add("Dropout", "dropout", {"ratio": DROPOUT})
    network.add("Gemm", "hidden", {"weight": network.initial(48, 64 * 6 * 6)}, transB=1)
    network.normalise_and_rectify("hidden", 48)
    head = {"weight": network.initial(CLASSES, 48), "bias": np.zeros(CLASSES)}
    network.add("Gemm", "head", head, transB=1)
    network.add("Softmax", "probabilities")
    graph = helper.make_graph(
        network.nodes,
        "fashion",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, ["batch", 1, 28, 28])],
        [helper.make_tensor_value_info(network.last, TensorProto.FLOAT, ["batch", CLASSES])],
        network.weights,
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
    onnx.checker.check_model(model, full_check=True)
    return model


if __name__ == "__main__":
    onnx.save(build(), Path(__file__).with_suffix(".onnx"))
