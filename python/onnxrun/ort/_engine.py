"""A loaded model, run by ONNX Runtime's rules for names, inputs and errors."""

import functools
import weakref
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

import onnxrun
from onnxrun._library import library
from onnxrun.ort._errors import InvalidArgument, translate
from onnxrun.ort._loading import load_model
from onnxrun.ort._metadata import NodeArg
from onnxrun.ort._options import RunOptions, SessionOptions
from onnxrun.ort._profiling import Profiler
from onnxrun.ort._providers import Chosen, device_of
from onnxrun.ort._values import OrtValue

# Before this, every initializer had to be listed as an input, so that meant nothing.
FIRST_IR_WITH_OVERRIDES = 4


def convert_input(value: Any, dtype: np.dtype[Any] | None) -> Any:
    """ONNX Runtime casts a list as NumPy does, and takes any object in an array as its text."""
    if isinstance(value, OrtValue):
        return value._value
    if dtype is not None and isinstance(value, list):
        value = np.array(value, dtype)
    holds_objects = isinstance(value, np.ndarray) and value.dtype.kind == "O"
    if holds_objects and not {str, bytes}.issuperset(map(type, value.flat)):
        return np.array(list(map(str, value.flat)), object).reshape(value.shape)
    return value


class Engine:
    def __init__(self, source: str | bytes, options: SessionOptions, providers: Chosen) -> None:
        self.model = model = load_model(source, options, device_of(providers))
        self.providers = providers
        self.input_types = {port.name: port.dtype for port in model.inputs}
        self._output_names = frozenset(port.name for port in model.outputs)

        sizes, complete = options._sizes, OutputInference(source, model).complete
        self.inputs = [NodeArg(port, sizes) for port in model.inputs if not port.has_default]
        self.outputs = [NodeArg(port, sizes, complete) for port in model.outputs]
        self.initializers = [NodeArg(port, sizes) for port in model.inputs if port.has_default]
        if model.facts.ir_version < FIRST_IR_WITH_OVERRIDES:
            self.initializers = []

        self.profiler = None
        if options.enable_profiling:
            self.profiler = Profiler(options.profile_file_prefix, next(iter(providers)))
            self._write_profile = weakref.finalize(self, self.profiler.write)

    def end_profiling(self) -> str:
        profiler, self.profiler = self.profiler, None
        return (self._write_profile() or "") if profiler else ""

    def run(
        self,
        output_names: Iterable[str] | None,
        feed: Mapping[str, Any],
        options: RunOptions | None = None,
        buffers: Mapping[str, Any] | None = None,
        keeps_on_device: bool = False,
    ) -> list[Any]:
        names = list(output_names) if output_names else None
        if names and not self._output_names.issuperset(names):
            raise self._unknown_output(output_names, names)
        for value in feed.values():
            if type(value) is not np.ndarray or value.dtype.hasobject:
                feed = self._convert(feed)
                break
        try:
            if options is None and self.profiler is None and not keeps_on_device:
                return self.model._run(feed, names, None, buffers)
            return self._run_controlled(names, feed, options, buffers, keeps_on_device)
        except onnxrun.Error as error:
            self.require_inputs(feed)
            raise translate(error) from None

    def require_inputs(self, feed: Mapping[str, Any]) -> None:
        required = (item.name for item in self.inputs if not item.type.startswith("optional"))
        if missing := [name for name in required if name not in feed]:
            message = f"Required inputs ({missing}) are missing from input feed ({list(feed)})."
            raise ValueError(message) from None

    def _unknown_output(self, given: object, names: list[str]) -> Exception:
        if isinstance(given, str):
            return TypeError(f"output_names must be a list of names, such as [{given!r}]")
        unknown = next(name for name in names if name not in self._output_names)
        known = [output.name for output in self.outputs]
        return InvalidArgument.saying(f"Invalid output name:{unknown}; the model has {known}")

    def _convert(self, feed: Mapping[str, Any]) -> dict[str, Any]:
        return {
            name: convert_input(value, self.input_types.get(name))
            for name, value in feed.items()
            if value is not None
        }

    def _run_controlled(
        self,
        names: list[str] | None,
        feed: Mapping[str, Any],
        options: RunOptions | None,
        buffers: Mapping[str, Any] | None,
        keeps_on_device: bool,
    ) -> list[Any]:
        """As Model._run(), with settings on the runner for this one run."""
        runner = self.model._take_runner()
        if names != runner.selected:
            runner.select(names)
        if keeps_on_device:
            library.onr_context_keep_outputs_on_device(runner.handle, True)
        if options is not None:
            options._add_run(runner.handle)
        try:
            if profiler := self.profiler:
                with profiler.recording(runner):
                    return runner.run(feed, None, buffers)
            return runner.run(feed, None, buffers)
        finally:
            if options is not None:
                options._remove_run(runner.handle)
            if keeps_on_device:
                library.onr_context_keep_outputs_on_device(runner.handle, False)
            self.model._idle_runners.append(runner)


class OutputInference:
    """Fills in what outputs leave undeclared. It reads the model again, so only when asked."""

    def __init__(self, source: str | bytes, model: onnxrun.Model) -> None:
        self._source, self._outputs = source, model.outputs
        self._input_axes = {size for port in model.inputs for size in port.shape or () if size}

    def complete(self, port: onnxrun.Port) -> onnxrun.Port:
        axes = (None,) if port.shape is None else port.shape
        if port.container or all(
            isinstance(size, int) or size in self._input_axes for size in axes
        ):
            return port
        return self._inferred.get(port.name, port)

    @functools.cached_property
    def _inferred(self) -> dict[str, onnxrun.Port]:
        try:
            from onnxrun.ort import _protobuf

            return _protobuf.infer_outputs(self._source, self._outputs)
        except Exception:
            # There is no onnx package, the file has gone, or inference fails.
            return {}
