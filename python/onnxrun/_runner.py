"""One context of the library, with all that it borrows."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from onnxrun import _native
from onnxrun._errors import ArgumentError
from onnxrun._library import (
    Pointer,
    address_of,
    create,
    decode,
    encode,
    encode_all,
    ffi,
    library,
    listed,
    require_names,
)
from onnxrun._tensor import Tensor
from onnxrun._types import DTYPES
from onnxrun._values import as_buffer, as_dict, borrow, convert_list, is_plain_python


class InputPorts:
    """A model's inputs, by name."""

    def __init__(self, model: Pointer) -> None:
        self._model = model
        self.ports = {
            decode(library.onr_port_name(port)): port
            for port in listed(library.onr_model_input, model)
        }
        types = {name: library.onr_port_type(port) for name, port in self.ports.items()}
        self.element_types = {name: kind for name, kind in types.items() if kind in DTYPES}
        self.array_names = {name: (encode(name), f'input "{name}"') for name in self.element_types}

    def borrow(self, name: str, value: Any) -> Tensor:
        return borrow(f'input "{name}"', value, self.ports.get(name, ffi.NULL))

    def convert(self, name: str, value: Any) -> object:
        if name in self.element_types and is_plain_python(value):
            return convert_list(self.array_names[name][1], value, self.element_types[name])
        return for_extension(name, self.borrow(name, value))


def for_extension(name: str, tensor: Tensor) -> tuple[bytes, int, object]:
    return encode(name), address_of(tensor._handle), tensor


def convert_buffer(outputs: Mapping[str, tuple[bytes, str]], name: str, target: Any) -> object:
    if name not in outputs:
        raise ArgumentError(f'out has "{name}", but the run gives {list(outputs)}')
    buffer = as_buffer(outputs[name][1], target)
    return for_extension(name, buffer) if isinstance(buffer, Tensor) else buffer


class Runner:
    """It serves one thread at a time."""

    def __init__(self, model: Pointer, ports: InputPorts, *, keeps_inputs: bool) -> None:
        self.handle = create(library.onr_context_create, library.onr_context_release, model)
        self.keeps_inputs = keeps_inputs
        owners: dict[bytes, object] = {}
        self._inputs = address_of(self.handle), False, ports.array_names, ports.convert, owners
        self.select(None)

    def select(self, outputs: Sequence[str] | None) -> None:
        names = [] if outputs is None else require_names("outputs", outputs)
        if outputs is not None and not names:
            raise ArgumentError("no output was asked for; None stands for the model's own")
        library.onr_context_select_outputs(self.handle, encode_all(names), len(names))
        # Of the caller's own kind, so that it compares equal to the next run's.
        self.selected = outputs if isinstance(outputs, tuple) else names or None
        self.names = names or list(
            map(decode, listed(library.onr_context_output_name, self.handle))
        )
        self._outputs: Any = None

    def set_inputs(self, inputs: Mapping[str, Any]) -> None:
        _native.set_inputs(self._inputs, as_dict("inputs", inputs))

    def run(
        self, inputs: Mapping[str, Any], time_limit: float | None, out: Mapping[str, Any] | None
    ) -> list[Any]:
        given = inputs if type(inputs) is dict else as_dict("inputs", inputs)
        if out is None:
            return _native.run(self._inputs, given, time_limit or 0, self.keeps_inputs)
        if self._outputs is None:
            names = {name: (encode(name), f'out["{name}"]') for name in self.names}
            self._outputs = address_of(self.handle), True, names, partial(convert_buffer, names), {}
        buffers = out if type(out) is dict else as_dict("out", out)
        results = _native.run(
            self._inputs, given, time_limit or 0, self.keeps_inputs, self._outputs, buffers
        )
        return list(map(buffers.get, self.names, results))
