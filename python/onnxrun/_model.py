"""Loading a model and running it."""

import contextlib
import ctypes
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from onnxrun._errors import ArgumentError, Error
from onnxrun._library import (
    FilePath,
    Handle,
    decode,
    encode,
    encode_path,
    fitted,
    library,
    listed,
    read_counters,
)
from onnxrun._tensors import DTYPES
from onnxrun._values import borrow, to_value


@dataclass(frozen=True, kw_only=True)
class Port:
    """An input or output, as the model declares it. What it does not declare is None."""

    name: str
    dtype: np.dtype[Any] | None
    shape: tuple[int | str | None, ...] | None
    """A dynamic axis is its name, or None if it has none."""
    has_default: bool


def read_size(port: int, axis: int) -> int | str | None:
    size: int = library.onr_port_size(port, axis)
    return size if size >= 0 else decode(library.onr_port_size_name(port, axis)) or None


def read_port(port: int) -> Port:
    rank = library.onr_port_rank(port)
    return Port(
        name=decode(library.onr_port_name(port)),
        dtype=DTYPES.get(library.onr_port_type(port)),
        shape=tuple(read_size(port, axis) for axis in range(rank)) if rank >= 0 else None,
        has_default=library.onr_port_has_default(port),
    )


def options_for(device: str) -> Handle:
    options = Handle(library.onr_options_release)
    library.onr_options_create(ctypes.byref(options))
    library.onr_options_set_device(options, encode(device))
    return options


def load(source: FilePath | bytes | bytearray | memoryview, options: Handle) -> Handle:
    model = Handle(library.onr_model_release)
    if isinstance(source, bytes | bytearray | memoryview):
        content = np.frombuffer(source, np.uint8)
        library.onr_model_load_memory(
            content.ctypes.data, content.size, options, ctypes.byref(model)
        )
    else:
        library.onr_model_load(encode_path(source), options, ctypes.byref(model))
    return model


def borrow_inputs(inputs: Mapping[str, Any], ports: Mapping[str, int]) -> dict[bytes, Handle]:
    if not isinstance(inputs, Mapping):
        raise TypeError(f"inputs must map names to arrays, and not be {type(inputs).__name__}")
    return {
        encode(name): borrow(f'input "{name}"', ports.get(name), inputs[name]) for name in inputs
    }


def select_outputs(context: Handle, names: Sequence[str] | None) -> None:
    if isinstance(names, str):
        raise TypeError(f"outputs must be a sequence of names, such as [{names!r}]")
    if names is not None and len(names) == 0:
        raise ArgumentError("no output was asked for; None stands for the model's own")
    encoded = [encode(name) for name in names or ()]
    array = (ctypes.c_char_p * len(encoded))(*encoded)
    library.onr_context_select_outputs(context, array, len(encoded))


class Model:
    """An ONNX model, from a path or from the bytes of a file. Threads may share it."""

    def __init__(
        self,
        source: FilePath | bytes | bytearray | memoryview,
        *,
        device: str = "cpu",
        precision: str = "f32",
        threads: int = 0,
        isa: str | None = None,
        seed: int = 0,
        optimize: bool = True,
        plan_cache_bytes: int | None = None,
        data_folder: FilePath | None = None,
    ) -> None:
        options = options_for(device)
        library.onr_options_set_precision(options, encode(precision))
        library.onr_options_set_threads(options, fitted("threads", threads, ctypes.c_int))
        library.onr_options_set_seed(options, fitted("seed", seed, ctypes.c_uint64))
        library.onr_options_set_optimize(options, optimize)
        if isa is not None:
            library.onr_options_set_isa(options, encode(isa))
        if plan_cache_bytes is not None:
            limit = fitted("plan_cache_bytes", plan_cache_bytes, ctypes.c_size_t)
            library.onr_options_set_plan_cache_bytes(options, limit)
        if data_folder is not None:
            library.onr_options_set_data_folder(options, encode_path(data_folder))
        self._handle = load(source, options)
        ports = list(listed(library.onr_model_input, self._handle))
        self._inputs = tuple(map(read_port, ports))
        self._input_ports = {
            read.name: port for read, port in zip(self._inputs, ports, strict=True)
        }
        self._outputs = tuple(map(read_port, listed(library.onr_model_output, self._handle)))
        self._idle_contexts: list[Handle] = []

    @property
    def inputs(self) -> tuple[Port, ...]:
        """Those that must be given, in graph order, and then those that have a default."""
        return self._inputs

    @property
    def outputs(self) -> tuple[Port, ...]:
        return self._outputs

    @property
    def metadata(self) -> dict[str, str]:
        entries = (entry.contents for entry in listed(library.onr_model_metadata, self._handle))
        return {decode(entry.key): decode(entry.value) for entry in entries}

    @property
    def counters(self) -> dict[str, int]:
        """What the runs so far have done: "traces", "compiles", "binds" and so on."""
        return read_counters(library.onr_model_counter, self._handle)

    def run(
        self,
        inputs: Mapping[str, Any],
        outputs: Sequence[str] | None = None,
        *,
        time_limit: float | None = None,
    ) -> dict[str, Any]:
        """Computes the model's outputs, or any tensors of its main graph that `outputs` names.

        Inputs must have their declared dtypes. The results are the caller's to keep and change.
        A sequence is a list, a map is a dict, and an optional is its value or None.
        A run that takes more than `time_limit` seconds raises CancelledError.
        """
        tensors = borrow_inputs(inputs, self._input_ports)
        with self._context() as context, contextlib.ExitStack() as afterwards:
            select_outputs(context, outputs)
            library.onr_context_set_time_limit(context, time_limit or 0)
            for name, tensor in tensors.items():
                library.onr_context_set_input(context, name, tensor)
                afterwards.callback(library.onr_context_set_input, context, name, None)
            library.onr_context_run(context)
            names = [port.name for port in self._outputs] if outputs is None else outputs
            results = map(to_value, listed(library.onr_context_output, context))
            return dict(zip(names, results, strict=True))

    @contextlib.contextmanager
    def _context(self) -> Iterator[Handle]:
        """Lends a context that no other thread is using, so there are as many as ran at once."""
        context = self._take_context()
        try:
            yield context
        except Error:
            self._idle_contexts.append(context)
            raise
        # Any other exception drops it: an interrupt may have left it pointing at a freed array.
        self._idle_contexts.append(context)

    def _take_context(self) -> Handle:
        # A list's pop() and append() are atomic.
        with contextlib.suppress(IndexError):
            return self._idle_contexts.pop()
        context = Handle(library.onr_context_release)
        library.onr_context_create(self._handle, ctypes.byref(context))
        return context


class Context:
    """Runs of a model that follow on from each other, for one thread at a time.

    `carry` maps outputs to the inputs that they become in the next run, as a KV cache needs.
    """

    def __init__(
        self,
        model: Model,
        *,
        carry: Mapping[str, str] | None = None,
        outputs: Sequence[str] | None = None,
    ) -> None:
        self._model = model
        self._inputs: dict[bytes, list[Handle]] = {}
        self._handle = Handle(library.onr_context_release)
        library.onr_context_create(model._handle, ctypes.byref(self._handle))
        for output, carried_to in (carry or {}).items():
            library.onr_context_carry(self._handle, encode(output), encode(carried_to))
        select_outputs(self._handle, outputs)
        self._names = list(map(decode, listed(library.onr_context_output_name, self._handle)))

    def run(self, inputs: Mapping[str, Any], *, time_limit: float | None = None) -> dict[str, Any]:
        """As Model.run(), but inputs stay set for later runs, and are not copied.

        Giving a carried input starts it over. Carried outputs are left out, unless they are named.
        """
        for name, tensor in borrow_inputs(inputs, self._model._input_ports).items():
            # Both arrays stay alive until it is certain which of them the context has.
            self._inputs.setdefault(name, []).append(tensor)
            library.onr_context_set_input(self._handle, name, tensor)
            self._inputs[name] = [tensor]
        library.onr_context_set_time_limit(self._handle, time_limit or 0)
        library.onr_context_run(self._handle)
        results = map(to_value, listed(library.onr_context_output, self._handle))
        return dict(zip(self._names, results, strict=True))

    def set_cancelled(self, is_cancelled: bool) -> None:
        """While it is set, runs raise CancelledError. Any thread may call it, during a run too."""
        library.onr_context_set_cancelled(self._handle, is_cancelled)

    def reset(self) -> None:
        """Gives every carried input the value that was last given for it."""
        library.onr_context_reset(self._handle)
