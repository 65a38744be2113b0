"""Trainers."""

import contextlib
import dataclasses
import threading
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias, TypedDict, Unpack

from numpy.typing import NDArray

from onnxrun import _library
from onnxrun._dataset import Dataset, require_dataset
from onnxrun._lazy import Graph, Lazy
from onnxrun._library import (
    FilePath,
    Pointer,
    address_of,
    choose,
    decode,
    encode,
    encode_optional,
    encode_path,
    ffi,
    fitted,
    library,
    listed,
    read_counters,
    read_record,
    take_text,
)
from onnxrun._model import Model, require_model
from onnxrun._options import check_keywords
from onnxrun._profile import Description, PlanStep, describe, read_steps
from onnxrun._progress import Progress, ProgressBar, is_watched
from onnxrun._tensor import Tensor
from onnxrun._types import element_dtype
from onnxrun._values import create_value

LossName: TypeAlias = Literal[
    "cross_entropy", "binary_cross_entropy", "mse", "l1", "output", "causal_lm", "contrastive"
]


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Parameter:
    """One of a model's floating-point weights."""

    value: NDArray[Any]
    """A copy, in the model's own type and shape."""
    is_trained: bool
    is_doubtful: bool
    """The file cannot tell whether the source model trained it."""
    tied_to: str | None
    """The weight that this one is a copy or the transpose of. They train as one."""


class Settings(TypedDict, total=False):
    """The keywords of a Trainer."""

    loss: LossName | Lazy | Callable[[Lazy, Lazy], Lazy]
    output: str | None
    class_weights: Sequence[float] | None
    optimizer: Literal["sgd", "adam", "adamw"]
    schedule: Literal["constant", "linear", "cosine"]
    learning_rate: float
    weight_decay: float
    momentum: float
    nesterov: bool
    beta1: float
    beta2: float
    epsilon: float
    clip_norm: float
    accumulation: int
    warmup_steps: int
    total_steps: int
    label_smoothing: float
    ignore_index: int
    batch_size: int
    shuffle: bool
    train_batch_norm: bool
    dropout: bool
    recompute: bool
    temperature: float
    time_limit: float | None


class Trainer:
    """A model's changing weights, with an optimizer's state. The model itself never changes."""

    def __init__(self, model: Model, **settings: Unpack[Settings]) -> None:
        self._handle = _library.create(
            library.onr_trainer_create, library.onr_trainer_release, require_model(model)
        )
        self._model = model
        # The C trainer serves one thread at a time. The callback of fit() may use it too.
        self._lock = threading.RLock()
        self._loss: Any = "cross_entropy"
        self._output: str | None = None
        # What the library borrows: expressions' values, and the reducer.
        self._borrowed: dict[str, object] = {}
        self.configure(**settings)

    # ---- Settings ----

    def configure(self, **settings: Unpack[Settings]) -> None:
        """Changes settings in the order given, up to the first that is refused."""
        check_keywords("setting", settings, Settings)
        given: dict[str, Any] = dict(settings)
        with self._lock:
            for name, value in given.items():
                self._set(name, value)

    def _set(self, name: str, value: Any) -> None:
        if name == "loss":
            self._set_loss(value, self._output)
        elif name == "output":
            self._set_loss(self._loss, value)
        elif name == "class_weights":
            weights = [] if value is None else [float(weight) for weight in value]
            library.onr_trainer_set_class_weights(self._handle, weights, len(weights))
        elif name == "optimizer":
            library.onr_trainer_set_optimizer(self._handle, choose("onr_optimizer", value))
        elif name == "schedule":
            library.onr_trainer_set_schedule(self._handle, choose("onr_schedule", value))
        elif name == "time_limit":
            library.onr_trainer_set_time_limit(self._handle, value or 0)
        else:
            library.onr_trainer_set(self._handle, choose("onr_setting", name), value)

    def _set_loss(self, loss: Any, output: str | None) -> None:
        expression = self._trace_loss(loss, output) if callable(loss) else loss
        if isinstance(expression, Lazy):
            library.onr_trainer_set_lazy_loss(self._handle, expression._handle)
        else:
            kind = choose("onr_loss", loss)
            library.onr_trainer_set_loss(self._handle, kind, encode_optional(output))
        self._borrowed["loss"] = expression
        self._loss, self._output = loss, output

    def _trace_loss(self, function: Callable[[Lazy, Lazy], Lazy], output: str | None) -> Lazy:
        graph = Graph(**self._model._options)
        name = self._model.outputs[0].name if output is None else output
        expression = function(graph.variable(name=name), graph.variable(name=""))
        if not isinstance(expression, Lazy):
            raise TypeError(f"the loss must return a Lazy, not {type(expression).__name__}")
        return expression

    def add_loss(
        self, loss: LossName, output: str, target: str | None = None, *, weight: float = 1.0
    ) -> None:
        """Adds `weight` times a further loss. Setting `loss` or `output` removes it.

        `target` is one of the dataset's `targets`, or None for the first loss's.
        """
        names = encode(output), encode_optional(target)
        with self._lock:
            library.onr_trainer_add_loss(self._handle, choose("onr_loss", loss), *names, weight)

    def configure_for(
        self, pattern: str, *, learning_rate: float | None = None, weight_decay: float | None = None
    ) -> None:
        """Gives the weights that match a learning rate or a weight decay of their own."""
        given = {"learning_rate": learning_rate, "weight_decay": weight_decay}
        with self._lock:
            for name, value in given.items():
                if value is not None:
                    setting = choose("onr_setting", name)
                    library.onr_trainer_set_for(self._handle, encode(pattern), setting, value)

    def set_ranks(
        self,
        rank: int,
        count: int,
        all_reduce: Callable[[Any], object] | None = None,
        *,
        overlap: bool = False,
    ) -> None:
        """Makes this trainer one of `count` that each take a share of every batch.

        `all_reduce` replaces the numbers in its argument by their sums over all the ranks. That
        is an array, or a Tensor if they are on a GPU, and is valid only during the call. With
        `overlap` it may be called on another thread, during the backward pass.
        """
        device = self._model._options.get("device", "cpu")

        def reduce(_: Pointer, numbers: Pointer, size: int, kind: int, is_on_device: bool) -> bool:
            assert all_reduce is not None
            where = device if is_on_device else "cpu"
            dtype = element_dtype(kind)
            tensor = Tensor.from_address(address_of(numbers), [size], dtype, device=where)
            all_reduce(tensor if is_on_device else tensor.numpy())
            return True

        reducer = _library.callback("onr_reducer", reduce) if all_reduce else ffi.NULL
        with self._lock:
            library.onr_trainer_set_ranks(self._handle, rank, count, reducer, ffi.NULL)
            library.onr_trainer_set_overlap(self._handle, bool(overlap))
            self._borrowed["reducer"] = reducer

    # ---- Weights ----

    def select(self, *patterns: str) -> None:
        """Trains the weights that match. The first selection replaces the default."""
        with self._lock:
            for pattern in patterns:
                library.onr_trainer_select(self._handle, encode(pattern))

    def freeze(self, *patterns: str) -> None:
        """Stops training the weights that match."""
        with self._lock:
            for pattern in patterns:
                library.onr_trainer_freeze(self._handle, encode(pattern))

    def parameters(self) -> dict[str, Parameter]:
        """Copies of the model's floating-point weights as they are now, trained or not."""
        with self._lock:
            return {
                decode(item.name): read_record(Parameter, item, value=self._read(index))
                for index, item in enumerate(listed(library.onr_trainer_parameter, self._handle))
            }

    def _read(self, index: int) -> Any:
        return create_value(library.onr_trainer_read_parameter, self._handle, index)

    # ---- Training ----

    @property
    def progress(self) -> Progress:
        """The metrics of the latest step or evaluation, or where a checkpoint was."""
        with self._lock:
            return read_record(Progress, library.onr_trainer_progress(self._handle))

    def step(self, batch: Dataset) -> Progress:
        """Trains on all of `batch` at once."""
        with self._lock:
            library.onr_trainer_step(self._handle, require_dataset(batch))
            return self.progress

    def fit(
        self,
        data: Dataset,
        epochs: int = 1,
        *,
        callback: Callable[[Progress], object] | None = None,
        progress_bar: bool | None = None,
    ) -> None:
        """Goes through the data in batches, `epochs` times.

        `callback` is called after each step, and may evaluate, save and configure. A false result
        other than None ends the training. So does an exception or Ctrl-C, which is then raised.
        By default there is a progress bar on a terminal or in a notebook.
        """
        count = fitted("epochs", epochs, "int64_t")
        shows_bar = is_watched() if progress_bar is None else progress_bar

        def after_step(_argument: Pointer, structure: Pointer) -> bool:
            now = read_record(Progress, structure)
            if shows_bar:
                bar.show(now)
            result = None if callback is None else callback(now)
            return result is None or bool(result)

        function = _library.callback("onr_step_callback", after_step)
        with self._lock, contextlib.closing(ProgressBar()) as bar:
            library.onr_trainer_fit(self._handle, require_dataset(data), count, function, ffi.NULL)

    def evaluate(self, data: Dataset) -> Progress:
        """Measures the loss, accuracy and F1 in inference mode."""
        with self._lock:
            library.onr_trainer_evaluate(self._handle, require_dataset(data))
            return self.progress

    def confusion(self) -> NDArray[Any]:
        """The latest evaluation's counts, [labelled class, predicted class]."""
        with self._lock:
            counts: NDArray[Any] = create_value(library.onr_trainer_read_confusion, self._handle)
        return counts

    def set_cancelled(self, is_cancelled: bool) -> None:
        """While it is set, steps raise CancelledError. Any thread may call it, during one too."""
        library.onr_trainer_set_cancelled(self._handle, bool(is_cancelled))

    # ---- Saving ----

    def save(self, path: FilePath) -> None:
        """Writes the model with the present weights. The path may be the model's own."""
        with self._lock:
            library.onr_trainer_save(self._handle, encode_path(path))

    def save_adapters(self, path: FilePath) -> None:
        """For an adapted model: writes only what is new or trained, for Model.load_adapters().

        A folder, or a path that ends in a slash or in adapter_model.safetensors, gets PEFT's files.
        """
        with self._lock:
            library.onr_trainer_save_adapters(self._handle, encode_path(path))

    def save_checkpoint(self, path: FilePath, note: str | None = None) -> None:
        """Writes all that training changes or depends on, but for the loss and the data."""
        with self._lock:
            text = encode_optional(note)
            library.onr_trainer_save_checkpoint(self._handle, encode_path(path), text)

    def load_checkpoint(self, path: FilePath) -> str:
        """Restores that, and returns its note. A failure changes nothing."""
        with self._lock:
            return take_text(library.onr_trainer_load_checkpoint, self._handle, encode_path(path))

    # ---- Inspecting ----

    @property
    def counters(self) -> dict[str, int]:
        """As Model.counters, for this trainer's steps and evaluations."""
        return read_counters(library.onr_trainer_counter, self._handle)

    def describe(self, what: Description = "plan") -> str:
        """As Context.describe(), for the latest step or evaluation."""
        with self._lock:
            return describe(library.onr_trainer_describe, self._handle, what)

    def set_profiling(self, is_on: bool) -> None:
        """Starts or stops timing each step of the plan. Starting clears the times."""
        with self._lock:
            library.onr_trainer_set_profiling(self._handle, bool(is_on))

    def profile(self) -> list[PlanStep]:
        """The plan of the latest step or evaluation."""
        with self._lock:
            return read_steps(library.onr_trainer_plan_step, self._handle)
