"""One context of the library, with all that it borrows."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

from onnxrun import _native
from onnxrun._errors import ArgumentError
from onnxrun._library import (
    Pointer,
    address_of,
    create,
    decode,
    encode,
    encode_all,
    library,
    listed,
    require_names,
)
from onnxrun._ports import Port
from onnxrun._tensor import Tensor
from onnxrun._values import Prepared, as_buffer, as_dict, borrow, prepare

# As the library takes it, and as errors show it.
Names: TypeAlias = tuple[bytes, str]


def input_names(name: str) -> Names:
    return encode(name), f'input "{name}"'


class InputPorts:
    """A model's inputs, by name."""

    def __init__(self, ports: Sequence[Port]) -> None:
        self.ports = {port.name: port for port in ports}
        self.names = {name: input_names(name) for name in self.ports}

    def borrow(self, name: str, value: Any) -> Tensor:
        return borrow(self.names[name][1], value, self.ports[name])

    def prepare(self, name: str, value: Any) -> tuple[Names, Prepared]:
        """An unknown name is left for the library to refuse."""
        names = self.names.get(name) or input_names(name)
        return names, prepare(names[1], value, self.ports.get(name))


def prepare_buffer(outputs: Mapping[str, Names], name: str, target: Any) -> tuple[Names, Prepared]:
    if name not in outputs:
        raise ArgumentError(f'out has "{name}", but the run gives {list(outputs)}')
    return outputs[name], as_buffer(outputs[name][1], target)


class Runner:
    """It serves one thread at a time."""

    def __init__(self, model: Pointer, ports: InputPorts, *, keeps_inputs: bool) -> None:
        self.handle = create(library.onr_context_create, library.onr_context_release, model)
        self.keeps_inputs = keeps_inputs
        owners: dict[bytes, object] = {}
        self._inputs = address_of(self.handle), False, ports.names, ports.prepare, owners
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
            self._outputs = address_of(self.handle), True, names, partial(prepare_buffer, names), {}
        buffers = out if type(out) is dict else as_dict("out", out)
        results = _native.run(
            self._inputs, given, time_limit or 0, self.keeps_inputs, self._outputs, buffers
        )
        return list(map(buffers.get, self.names, results))
