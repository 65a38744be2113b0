"""SessionOptions and RunOptions."""

import copy
import dataclasses
import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from numpy.typing import NDArray

from onnxrun._library import Pointer, library
from onnxrun.ort import _errors
from onnxrun.ort._enums import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    OrtExecutionProviderDevicePolicy,
)
from onnxrun.ort._values import OrtValue


def find_entry(entries: Mapping[str, str], key: str) -> str:
    if key not in entries:
        raise RuntimeError(f"the options have no configuration with key: {key}")
    return entries[key]


@dataclass(slots=True, weakref_slot=True, eq=False, kw_only=True)
class SessionOptions:
    intra_op_num_threads: int = 0
    optimized_model_filepath: str | os.PathLike[str] = ""
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"

    # These have no effect.
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    inter_op_num_threads: int = 0
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True

    _entries: dict[str, str] = field(default_factory=dict, repr=False)
    _sizes: dict[str, int] = field(default_factory=dict, repr=False)
    _initializers: dict[str, NDArray[Any]] = field(default_factory=dict, repr=False)
    _external_names: list[str] = field(default_factory=list, repr=False)
    _files: dict[str, memoryview] = field(default_factory=dict, repr=False)
    _providers: list[tuple[str, Mapping[str, str]]] = field(default_factory=list, repr=False)
    _is_load_cancelled: bool = field(default=False, repr=False)

    def add_session_config_entry(self, key: str, value: str, /) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str, /) -> str:
        return find_entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int, /) -> None:
        """Shapes then show the size in place of the name."""
        self._sizes[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int, /) -> None:
        """Has no effect, since plans serve any size."""

    def add_initializer(self, name: str, value: OrtValue, /) -> None:
        """Replaces the model's initializer of that name, if any. It needs the onnx package."""
        self._initializers[name] = value.numpy()

    def add_external_initializers(
        self, names: Sequence[str], values: Sequence[OrtValue], /
    ) -> None:
        """The same, but the model must have them."""
        for name, value in zip(names, values, strict=True):
            self.add_initializer(name, value)
        self._external_names += names

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int], /
    ) -> None:
        for name, buffer, length in zip(names, buffers, lengths, strict=True):
            self._files[os.path.normpath(name)] = memoryview(buffer).cast("B")[:length]

    def add_provider(self, name: str, options: Mapping[str, str], /) -> None:
        self._providers.append((name, options))

    def has_providers(self) -> bool:
        return bool(self._providers)

    def set_provider_selection_policy(self, policy: OrtExecutionProviderDevicePolicy, /) -> None:
        """Has no effect: only a provider that is named is used."""

    def set_load_cancellation_flag(self, is_cancelled: bool, /) -> None:
        self._is_load_cancelled = is_cancelled

    def register_custom_ops_library(self, path: str, /) -> None:
        raise _errors.UnsupportedModel.saying(
            f"onnxrun cannot load ONNX Runtime's operator library {path}; "
            "give onnxrun.Model an onnxrun.CustomOperator instead"
        )

    def _snapshot(self) -> Self:
        """A copy that later changes to these options do not reach."""
        names = (item.name for item in dataclasses.fields(SessionOptions))
        return dataclasses.replace(self, **{name: copy.copy(getattr(self, name)) for name in names})


class RunOptions:
    """Setting `terminate`, from any thread, ends the runs that were given these options."""

    def __init__(self) -> None:
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.logid = ""
        self.only_execute_path_to_fetches = False
        self._entries: dict[str, str] = {}
        self._terminate = False
        self._contexts: list[Pointer] = []
        # A signal handler may set `terminate` while its own thread holds this.
        self._lock = threading.RLock()

    @property
    def terminate(self) -> bool:
        return self._terminate

    @terminate.setter
    def terminate(self, is_set: bool) -> None:
        with self._lock:
            self._terminate = bool(is_set)
            for context in self._contexts:
                library.onr_context_set_cancelled(context, self._terminate)

    def add_run_config_entry(self, key: str, value: str, /) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str, /) -> str:
        return find_entry(self._entries, key)

    def add_active_adapter(self, adapter: object, /) -> None:
        raise _errors.NotImplemented.saying(
            "onnxrun cannot read ONNX Runtime's LoRA adapters; feed their weights as inputs"
        )

    def _add_run(self, context: Pointer) -> None:
        with self._lock:
            self._contexts.append(context)
            if self._terminate:
                library.onr_context_set_cancelled(context, True)

    def _remove_run(self, context: Pointer) -> None:
        with self._lock:
            self._contexts.remove(context)
            if self._terminate:
                library.onr_context_set_cancelled(context, False)
