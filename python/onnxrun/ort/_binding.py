"""IOBinding: inputs and outputs that stay set from one run to the next."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

import onnxrun
from onnxrun.ort._options import RunOptions
from onnxrun.ort._values import ElementType, OrtValue, buffer_dtype, device_name, move

if TYPE_CHECKING:
    from onnxrun.ort._session import InferenceSession


def wrap_address(
    device: str, element_type: ElementType, shape: Sequence[int], address: int
) -> OrtValue:
    tensor = onnxrun.Tensor.from_address(address, shape, buffer_dtype(element_type), device=device)
    return OrtValue(move(tensor, device))


class IOBinding:
    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._inputs: dict[str, Any] = {}
        self._outputs: dict[str, OrtValue] = {}
        # Each output has either memory to be written, or a device on which a run allocates it.
        self._buffers: dict[str, Any] = {}
        self._devices: dict[str, str] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        self._bind_input(name, arr_on_cpu)

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._bind_input(name, ortvalue._value)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: ElementType,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        device = device_name(device_type, device_id)
        self.bind_ortvalue_input(name, wrap_address(device, element_type, shape, buffer_ptr))

    def _bind_input(self, name: str, value: Any) -> None:
        if name not in self._session._sess.input_types:
            raise RuntimeError(f'the model has no input "{name}"')
        self._inputs[name] = value

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: ElementType | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without `buffer_ptr`, the next run allocates memory, which later ones write over."""
        device = device_name(device_type, device_id)
        if buffer_ptr is None:
            self._bind_output(name, OrtValue(None), device)
        elif element_type is None or shape is None:
            raise ValueError("a buffer_ptr needs an element_type and a shape")
        else:
            self.bind_ortvalue_output(name, wrap_address(device, element_type, shape, buffer_ptr))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._bind_output(name, ortvalue, "cpu")

    def _bind_output(self, name: str, value: OrtValue, device: str) -> None:
        self._outputs[name] = value
        if value.is_tensor() and not value._value.dtype.hasobject:
            self._buffers[name] = value._value
            self._devices.pop(name, None)
        else:
            self._devices[name] = device
            self._buffers.pop(name, None)

    def get_outputs(self) -> list[OrtValue]:
        return list(self._outputs.values())

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [np.array(x) if x.is_tensor() else x._value for x in self._outputs.values()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._buffers.clear()
        self._devices.clear()

    def synchronize_inputs(self) -> None:
        """Has nothing to wait for, since copies and runs have finished when they return."""

    synchronize_outputs = synchronize_inputs

    def _run(self, options: RunOptions | None) -> None:
        if not self._outputs:
            raise RuntimeError("Error in execution: no output is bound")
        on_device = bool(self._devices) and set(self._devices.values()) != {"cpu"}
        engine = self._session._sess
        try:
            results = engine.run(self._outputs, self._inputs, options, self._buffers, on_device)
        except (onnxrun.Error, ValueError) as error:
            raise RuntimeError(f"Error in execution: {error}") from None
        if self._devices:
            self._keep(dict(zip(self._outputs, results, strict=True)))

    def _keep(self, results: dict[str, Any]) -> None:
        for name, device in list(self._devices.items()):
            self._bind_output(name, OrtValue(move(results[name], device)), device)
