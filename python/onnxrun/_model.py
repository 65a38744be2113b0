"""Loading a model, running it, and adapting it."""

import copy
import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self, Unpack

from onnxrun._dataset import Dataset, require_dataset
from onnxrun._errors import ArgumentError, Error, InputError
from onnxrun._facts import (
    Facts,
    Node,
    OperatorUse,
    Preprocessing,
    read_node,
    read_preprocessing,
)
from onnxrun._library import (
    FilePath,
    Pointer,
    Source,
    choose,
    create,
    decode,
    encode,
    encode_all,
    encode_optional,
    encode_path,
    ffi,
    fitted,
    library,
    listed,
    loader,
    read_counters,
    read_record,
    require_names,
)
from onnxrun._options import Options, OptionsHandle
from onnxrun._ports import Port, read_port
from onnxrun._runner import InputPorts, Runner
from onnxrun._values import as_dict, take_values


class Model:
    """An ONNX model, from a path or from the bytes of a file. Threads may share it."""

    def __init__(self, source: Source, **options: Unpack[Options]) -> None:
        load = loader(source, library.onr_model_load, library.onr_model_load_memory)
        made = OptionsHandle(options)
        # The reader may hold all the weights, and is of no use once they are loaded.
        self._options: Options = {**options, "data_reader": None}
        self._operators = made.operators
        self._open(create(load, library.onr_model_release, made.handle))

    def _open(self, handle: Pointer) -> None:
        self._handle = handle
        self._idle_runners: list[Runner] = []
        inputs = range(library.onr_model_input_count(handle))
        outputs = range(library.onr_model_output_count(handle))
        self._inputs = tuple(read_port(library.onr_model_input(handle, i)) for i in inputs)
        self._outputs = tuple(read_port(library.onr_model_output(handle, i)) for i in outputs)
        self._ports = InputPorts(self._inputs)
        self._output_names = [port.name for port in self._outputs]

    # ---- What it declares ----

    @property
    def inputs(self) -> tuple[Port, ...]:
        """Those that must be given, in graph order, and then those that have a default."""
        return self._inputs

    @property
    def outputs(self) -> tuple[Port, ...]:
        return self._outputs

    @property
    def facts(self) -> Facts:
        return read_record(Facts, library.onr_model_get_facts(self._handle))

    @property
    def metadata(self) -> dict[str, str]:
        entries = listed(library.onr_model_metadata, self._handle)
        return {decode(entry.key): decode(entry.value) for entry in entries}

    @property
    def opsets(self) -> dict[str, int]:
        """By domain, where "" is ai.onnx."""
        opsets = listed(library.onr_model_opset, self._handle)
        return {decode(opset.domain): opset.version for opset in opsets}

    @property
    def operators(self) -> list[OperatorUse]:
        uses = listed(library.onr_model_operator, self._handle)
        return [read_record(OperatorUse, use) for use in uses]

    @property
    def nodes(self) -> list[Node]:
        """Of the main graph. Each comes after the nodes that it reads."""
        return list(map(read_node, listed(functools.partial(find_node, self._handle))))

    @property
    def data_files(self) -> list[Path]:
        """The files of external data that loading it opened."""
        paths = listed(library.onr_model_data_file, self._handle)
        return [Path(os.fsdecode(ffi.string(path))) for path in paths]

    @property
    def counters(self) -> dict[str, int]:
        """What the runs so far have done: "traces", "compiles", "binds" and so on."""
        return read_counters(library.onr_model_counter, self._handle)

    def has_tensor(self, name: str) -> bool:
        """Whether the main graph has an input, an initializer or a node's output of this name."""
        return bool(library.onr_model_has_tensor(self._handle, encode(name)))

    def preprocessing(self, name: str) -> Preprocessing:
        """How the data of that input was prepared in training. A run does not apply it."""
        read, release = library.onr_model_read_preprocessing, library.onr_preprocessing_release
        return read_preprocessing(create(read, release, self._handle, encode(name)))

    # ---- Running ----

    def run(
        self,
        inputs: Mapping[str, Any],
        outputs: Sequence[str] | None = None,
        *,
        time_limit: float | None = None,
        out: Mapping[str, Any] | None = None,
    ) -> dict[str, Any]:
        """Computes the model's outputs, or any tensors of its main graph that `outputs` names.

        Arrays must have their declared dtypes. The results are the caller's to keep and change.
        A sequence is a list, a map is a dict, and an optional is its value or None.
        A run that takes more than `time_limit` seconds raises CancelledError.
        The results that `out` names are written into its arrays.
        """
        results = self._run(inputs, outputs, time_limit, out)
        names = self._output_names if outputs is None else outputs
        return dict(zip(names, results))  # noqa: B905 (The keyword would add a tenth to a tiny run.)

    def _run(
        self,
        inputs: Mapping[str, Any],
        outputs: Sequence[str] | None,
        time_limit: float | None = None,
        out: Mapping[str, Any] | None = None,
    ) -> list[Any]:
        runner = self._take_runner()
        try:
            if outputs != runner.selected:
                runner.select(outputs)
            results = runner.run(inputs, time_limit, out)
        except Error:
            self._idle_runners.append(runner)
            raise
        # Any other exception drops it: an interrupt may have come in the middle of a change.
        self._idle_runners.append(runner)
        return results

    def _take_runner(self) -> Runner:
        """One that no other thread is using, so there are as many as ran at once."""
        try:
            # A list's pop() and append() are atomic.
            return self._idle_runners.pop()
        except IndexError:
            pass
        return Runner(self._handle, self._ports, keeps_inputs=False)

    def make_inputs(
        self,
        given: Mapping[str, Any] | None = None,
        *,
        sizes: Mapping[str, int] | None = None,
        seed: int = 0,
    ) -> dict[str, Any]:
        """The given inputs, with made-up ones for all else that the model needs.

        `sizes` fixes dynamic axes by name. The rest are what the graph requires, or else small.
        """
        inputs, axes = as_dict("given", given or {}), dict(sizes or {})
        names = list(self._ports.ports)
        for name in inputs.keys() - names:
            raise InputError(f'the model has no input "{name}"')
        borrowed = {name: self._ports.borrow(name, value) for name, value in inputs.items()}
        handles = [borrowed[name]._handle if name in borrowed else ffi.NULL for name in names]
        places = ffi.new("onr_tensor *[]", handles)
        numbers = [fitted(name, size, "int64_t") for name, size in axes.items()]
        seed = fitted("seed", seed, "uint64_t")
        library.onr_model_make_inputs(
            self._handle, encode_all(axes), numbers, len(axes), seed, places
        )
        filled = zip(names, places, strict=True)
        made = {name: handle for name, handle in filled if handle and name not in inputs}
        inputs.update(zip(made, take_values(made.values()), strict=True))
        return {name: inputs[name] for name in names if name in inputs}

    # ---- Adapting and saving ----

    def adapt(
        self,
        *,
        classes: int | Sequence[str] | None = None,
        features: str | None = None,
        pooling: Literal["mean", "first", "none"] = "mean",
        lora: str | Sequence[str] = (),
        lora_rank: int = 8,
        lora_alpha: float | None = None,
        metadata: Mapping[str, str] | None = None,
        standardize: Dataset | None = None,
        train_quantized: bool = False,
    ) -> Self:
        """A model with a new head or LoRA adapters, which shares this one's weights and options.

        `classes` is the head's number of outputs, or their names. It replaces the last layer, or
        goes on the tensor `features`. `lora` has shell patterns for the layers to adapt.
        With `standardize`, the model itself gives the columns of its inputs [batch, columns] the
        mean 0 and the variance 1 over those samples. `train_quantized` has a trainer tune a QDQ
        model's 8-bit weights beside its float ones.
        """
        changes = create(library.onr_adaptation_create, library.onr_adaptation_release)
        entries = dict(metadata or {})
        if isinstance(classes, Sequence):
            entries["labels"] = join_labels(classes)
            classes = len(classes)
        if classes is not None:
            head = encode_optional(features), choose("onr_pooling", pooling)
            library.onr_adaptation_set_head(changes, fitted("classes", classes, "int64_t"), *head)
        elif features is not None:
            raise ArgumentError("features says where a head goes, and so needs classes")
        for pattern in [lora] if isinstance(lora, str) else lora:
            library.onr_adaptation_add_lora(changes, encode(pattern))
        alpha = lora_rank if lora_alpha is None else lora_alpha
        library.onr_adaptation_set_lora_rank(changes, lora_rank, alpha)
        for key, text in entries.items():
            library.onr_adaptation_set_metadata(changes, encode(key), encode(text))
        if standardize is not None:
            self._standardize(changes, require_dataset(standardize))
        if train_quantized:
            library.onr_adaptation_train_quantized(changes)
        return self._derive(library.onr_model_adapt, changes)

    def _standardize(self, changes: Pointer, samples: Pointer) -> None:
        tables = [
            port.name
            for port in self.inputs
            if port.shape is not None and len(port.shape) == 2 and "float" in str(port.dtype)
        ]
        if not tables:
            raise ArgumentError("standardize needs an input of floats [batch, columns]")
        for name in tables:
            library.onr_adaptation_standardize(changes, samples, encode(name))

    def load_adapters(self, path: FilePath) -> Self:
        """A model with the changes and weights that Trainer.save_adapters(), or PEFT, wrote."""
        return self._derive(library.onr_model_load_adapters, encode_path(path))

    def _derive(self, function: Any, argument: Any) -> Self:
        derived = copy.copy(self)
        derived._open(create(function, library.onr_model_release, self._handle, argument))
        return derived

    def save(self, path: FilePath) -> None:
        """Writes standard ONNX, with adapters merged into their weights."""
        library.onr_model_save(self._handle, encode_path(path))


def find_node(model: Pointer, index: int) -> Pointer:
    node = ffi.new("onr_node **")
    library.onr_model_node(model, index, node)
    return node[0]


def join_labels(names: Sequence[str]) -> str:
    for name in require_names("classes", names):
        if "\n" in name or "\r" in name:
            raise ArgumentError(f"the class {name!r} has a line break in its name")
    return "\n".join(names)


def require_model(model: Model) -> Pointer:
    if not isinstance(model, Model):
        raise TypeError(f"the model must be a Model, not {type(model).__name__}")
    return model._handle
