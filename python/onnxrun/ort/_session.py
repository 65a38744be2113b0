"""InferenceSession."""

import functools
import os
import traceback
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import onnxrun
from onnxrun.ort._binding import IOBinding
from onnxrun.ort._engine import Engine
from onnxrun.ort._errors import EPFail, translate
from onnxrun.ort._metadata import ModelMetadata, NodeArg, read_metadata
from onnxrun.ort._options import RunOptions, SessionOptions
from onnxrun.ort._providers import CPU, Chosen, ProviderOptions, Providers, choose_providers
from onnxrun.ort._values import OrtValue

if TYPE_CHECKING:
    from concurrent.futures import Executor


class InferenceSession:
    """A model, from a path or from the bytes of a file. Threads may share it.

    Packages read and subclass ONNX Runtime's private attributes, so these have the same names.
    """

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers = None,
        provider_options: ProviderOptions = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(path_or_bytes, str | bytes | os.PathLike):
            raise TypeError(f"Unable to load from type '{type(path_or_bytes)}'")
        self.__source = source = os.fspath(path_or_bytes)
        self._model_path = source if isinstance(source, str) else None
        self._model_bytes = source if isinstance(source, bytes) else None
        self._enable_fallback = bool(int(kwargs.get("enable_fallback", True)))
        self._sess_options = (sess_options or SessionOptions())._snapshot()
        self.set_providers(providers or self._sess_options._providers, provider_options)

    # ---- Providers ----

    def set_providers(
        self, providers: Providers = None, provider_options: ProviderOptions = None
    ) -> None:
        """Loads the model again, for the first of them that is available."""
        chosen = choose_providers(providers, provider_options)
        try:
            self.__load(chosen)
        except EPFail as error:
            self.__fall_back(chosen, error)

    def __load(self, providers: Chosen) -> None:
        try:
            self._sess = engine = Engine(self.__source, self._sess_options, providers)
        except onnxrun.Error as error:
            raise translate(error) from None
        self._providers, self._provider_options = list(providers), providers
        self._inputs_meta, self._outputs_meta = engine.inputs, engine.outputs
        self._overridable_initializers = engine.initializers
        self._model_meta = read_metadata(engine.model)
        self._profiling_start_time_ns = engine.profiler.start_ns if engine.profiler else 0

    def __fall_back(self, failed: Iterable[str], error: EPFail) -> None:
        if not self._enable_fallback or next(iter(failed)) == CPU:
            raise error
        warnings.warn(f"falling back to {CPU}: {error}", stacklevel=3)
        self.__load({CPU: {}})

    def get_providers(self) -> list[str]:
        return self._providers

    def get_provider_options(self) -> Chosen:
        return self._provider_options

    def enable_fallback(self) -> None:
        """If the GPU fails, the session warns and moves to the CPU. This is the default."""
        self._enable_fallback = True

    def disable_fallback(self) -> None:
        self._enable_fallback = False

    # ---- What it declares ----

    def get_inputs(self) -> list[NodeArg]:
        return self._inputs_meta

    def get_outputs(self) -> list[NodeArg]:
        return self._outputs_meta

    def get_overridable_initializers(self) -> list[NodeArg]:
        return self._overridable_initializers

    def get_modelmeta(self) -> ModelMetadata:
        return self._model_meta

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    # ---- Running ----

    def run(
        self,
        output_names: Iterable[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """The named outputs, or all of them. Each is an array, a list, a dict or None."""
        try:
            return self._sess.run(output_names, input_feed, run_options)
        except EPFail as error:
            self.__fall_back(self._providers, error)
        return self._sess.run(output_names, input_feed, run_options)

    def run_with_ort_values(
        self,
        output_names: Iterable[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        results = InferenceSession.run(self, output_names, input_dict_ort_values, run_options)
        return list(map(OrtValue, results))

    def run_async(
        self,
        output_names: Iterable[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Another thread runs it, and calls `callback(results, user_data, error or "")`."""
        engine, names, feed = self._sess, list(output_names or ()), dict(input_feed)
        engine.require_inputs(feed)

        def run_and_report() -> None:
            try:
                results, failure = engine.run(names, feed, run_options), ""
            except Exception as error:
                results, failure = [], str(error)
            try:
                callback(results, user_data, failure)
            except Exception:
                # Nobody waits on the executor's future, which would hide it.
                traceback.print_exc()

        self._async_executor.submit(run_and_report)

    @functools.cached_property
    def _async_executor(self) -> "Executor":
        from concurrent.futures import ThreadPoolExecutor

        return ThreadPoolExecutor(onnxrun.available_cores())

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        if iobinding._session is not self:
            raise ValueError("an IOBinding serves only the session that made it")
        iobinding._run(run_options)

    # ---- Profiling ----

    def end_profiling(self) -> str:
        """Writes the profile, and returns its path, or "" if the options asked for none."""
        return self._sess.end_profiling()

    def get_profiling_start_time_ns(self) -> int:
        return self._profiling_start_time_ns
