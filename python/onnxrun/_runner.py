"""One context of the library, with all that it borrows."""

from collections.abc import Mapping, Sequence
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
from onnxrun._values import as_dict, borrow, borrow_for_writing


class InputPorts:
    """A model's inputs, by name."""

    def __init__(self, model: Pointer) -> None:
        self._model = model
        self.ports = {
            decode(library.onr_port_name(port)): port
            for port in listed(library.onr_model_input, model)
        }
        # Given an array, these need no Python code.
        self.array_inputs = {
            name: (encode(name), f'input "{name}"')
            for name, port in self.ports.items()
            if library.onr_port_type(port) in DTYPES
        }

    def borrow(self, name: str, value: Any) -> Tensor:
        return borrow(f'input "{name}"', value, self.ports.get(name, ffi.NULL))

    def borrow_for_context(self, name: str, value: Any) -> tuple[bytes, int, object]:
        encoded, tensor = encode(name), self.borrow(name, value)
        return encoded, address_of(tensor._handle), tensor


class Runner:
    """It serves one thread at a time."""

    def __init__(self, model: Pointer, ports: InputPorts, *, keeps_inputs: bool) -> None:
        self.handle = create(library.onr_context_create, library.onr_context_release, model)
        self.keeps_inputs = keeps_inputs
        owners: dict[bytes, object] = {}
        self.state = address_of(self.handle), ports.array_inputs, ports.borrow_for_context, owners
        self.buffers: dict[str, Tensor] = {}
        self.select(None)

    def select(self, outputs: Sequence[str] | None) -> None:
        names = [] if outputs is None else require_names("outputs", outputs)
        if outputs is not None and not names:
            raise ArgumentError("no output was asked for; None stands for the model's own")
        library.onr_context_select_outputs(self.handle, encode_all(names), len(names))
        self.selected = names or None
        self.names = list(map(decode, listed(library.onr_context_output_name, self.handle)))

    def set_inputs(self, inputs: Mapping[str, Any]) -> None:
        _native.set_inputs(self.state, as_dict("inputs", inputs))

    def run(
        self, inputs: Mapping[str, Any], time_limit: float | None, out: Mapping[str, Any] | None
    ) -> list[Any]:
        given = inputs if type(inputs) is dict else as_dict("inputs", inputs)
        if out is None and not self.buffers:
            return _native.run(self.state, given, time_limit or 0, self.keeps_inputs)
        targets = as_dict("out", out or {})
        try:
            self.set_buffers(targets)
            results = _native.run(self.state, given, time_limit or 0, self.keeps_inputs)
            return [targets.get(*pair) for pair in zip(self.names, results, strict=True)]
        finally:
            self.set_buffers({})

    def set_buffers(self, targets: dict[str, Any]) -> None:
        # Each stays in `buffers` for as long as the context may have it, whatever interrupts this.
        for name in list(self.buffers):
            library.onr_context_set_output(self.handle, encode(name), ffi.NULL)
            del self.buffers[name]
        for name, target in targets.items():
            if name not in self.names:
                raise ArgumentError(f'out has "{name}", but the run gives {self.names}')
            self.buffers[name] = tensor = borrow_for_writing(f'out["{name}"]', target)
            library.onr_context_set_output(self.handle, encode(name), tensor._handle)
