"""The `onnx.backend` interface, through which ONNX's own test runner drives the library.

Devices are named as ONNX names them: "CPU", "CUDA" or "CUDA:1". Other keywords are those of Model.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend.base import BackendRep, namedtupledict

from onnxrun._errors import ArgumentError, DeviceError, InputError, UnsupportedError
from onnxrun._model import Model
from onnxrun._options import OptionsHandle

__all__ = ["is_compatible", "prepare", "run_model", "run_node", "supports_device"]

# The runner passes a case's tolerances to prepare() together with the options.
_RUNNER_KEYWORDS = ("atol", "rtol")


def _by_name(names: Sequence[str], inputs: Any) -> dict[str, Any]:
    if isinstance(inputs, np.ndarray | np.generic):
        inputs = [inputs]
    if not isinstance(inputs, Mapping):
        if len(inputs) > len(names):
            raise InputError(f"got {len(inputs)} inputs, but the model has {len(names)}")
        inputs = dict(zip(names, inputs, strict=False))
    return dict(inputs)


class _PreparedModel(BackendRep):
    def __init__(self, model: Model) -> None:
        self._model = model
        self._output_names = [port.name for port in model.outputs]
        self._outputs_type: Any = namedtupledict("Outputs", self._output_names)
        # Creating a context is what refuses unsupported operators.
        model._idle_runners.append(model._take_runner())

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes one array, a list or a dict. The result is indexed by position or by name."""
        if kwargs:
            raise TypeError(f"run() takes no options, but got {', '.join(kwargs)}")
        results = self._model.run(_by_name([port.name for port in self._model.inputs], inputs))
        outputs: tuple[Any, ...] = self._outputs_type._make(map(results.get, self._output_names))
        return outputs


def supports_device(device: str) -> bool:
    """Whether the device can be opened on this machine."""
    try:
        OptionsHandle({"device": device.lower()})
    except (ArgumentError, DeviceError, UnsupportedError):
        return False
    return True


def prepare(model: onnx.ModelProto, device: str = "CPU", **options: Any) -> BackendRep:
    """Loads a model, to be run any number of times."""
    options = {name: value for name, value in options.items() if name not in _RUNNER_KEYWORDS}
    return _PreparedModel(Model(model.SerializeToString(), device=device.lower(), **options))


def is_compatible(model: onnx.ModelProto, device: str = "CPU", **options: Any) -> bool:
    """Whether the library has the device and each of the model's operators."""
    try:
        prepare(model, device, **options)
    except (DeviceError, UnsupportedError):
        return False
    return True


def run_model(
    model: onnx.ModelProto, inputs: Any, device: str = "CPU", **options: Any
) -> tuple[Any, ...]:
    """Loads a model and runs it once."""
    return prepare(model, device, **options).run(inputs)


def _latest_opset(node: onnx.NodeProto) -> int:
    if onnx.defs.has(node.op_type, node.domain):
        return int(onnx.defs.get_schema(node.op_type, node.domain).since_version)
    return 1


def _declare(name: str, value: Any) -> onnx.ValueInfoProto:
    if value is None:
        return helper.make_value_info(name, helper.make_optional_type_proto(onnx.TypeProto()))
    if isinstance(value, list | tuple):
        return helper.make_value_info(name, helper.make_sequence_type_proto(onnx.TypeProto()))
    array = np.asarray(value)
    element_type = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, element_type, array.shape)


def run_node(
    node: onnx.NodeProto,
    inputs: Any,
    device: str = "CPU",
    outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
    *,
    opset_version: int | None = None,
    **options: Any,
) -> tuple[Any, ...]:
    """Runs one node, by default in its latest version. `outputs_info` is never needed."""
    names = [name for name in node.input if name]
    arrays = _by_name(names, inputs)
    for name in names:
        if name not in arrays:
            raise InputError(f'missing input: "{name}"')
    graph = helper.make_graph(
        [node],
        node.op_type,
        [_declare(name, value) for name, value in arrays.items()],
        [helper.make_empty_tensor_value_info(name) for name in node.output if name],
    )
    version = _latest_opset(node) if opset_version is None else opset_version
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid(node.domain, version)])
    return run_model(model, arrays, device, **options)
