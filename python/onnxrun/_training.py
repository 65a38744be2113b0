"""Datasets and trainers."""

import contextlib
import ctypes
import dataclasses
import threading
import types
from collections.abc import Callable, Generator, Iterator, Mapping
from enum import IntEnum
from typing import Any, Literal, TypedDict, Unpack

from numpy.typing import ArrayLike, NDArray

from onnxrun._declarations import Loss, Optimizer, Schedule, Setting, StepCallback
from onnxrun._errors import ArgumentError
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
from onnxrun._model import Model, borrow_inputs
from onnxrun._tensors import BorrowedTensor, to_array


class Dataset:
    """Arrays with a sample at each index of their first axis. Dense ones are not copied.

    Each batch of an input is converted to the input's type, and multiplied by its `scale`.
    """

    def __init__(
        self,
        inputs: Mapping[str, ArrayLike],
        target: ArrayLike | None = None,
        *,
        scale: Mapping[str, float] | None = None,
    ) -> None:
        self._inputs = borrow_inputs(inputs, {})
        self._target = None if target is None else BorrowedTensor("the target", target)
        self._handle = Handle(library.onr_dataset_release)
        library.onr_dataset_create(ctypes.byref(self._handle))
        for encoded, tensor in self._inputs.items():
            library.onr_dataset_set_input(self._handle, encoded, tensor)
        if self._target is not None:
            library.onr_dataset_set_target(self._handle, self._target)
        for name, factor in (scale or {}).items():
            library.onr_dataset_set_scale(self._handle, encode(name), ctypes.c_double(factor))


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


@dataclasses.dataclass(frozen=True, kw_only=True)
class Progress:
    """The metrics of a step or an evaluation."""

    step: int
    """Updates made so far."""
    total_steps: int
    """At which the present fit() ends, or 0."""
    epoch: int
    """From 0."""
    samples: int
    loss: float
    """Before the update."""
    accuracy: float
    """From 0 to 1, or NaN if the loss has no classes."""
    learning_rate: float
    seconds: float
    ends_epoch: bool


def read_progress(pointer: Any) -> Progress:
    names = (field.name for field in dataclasses.fields(Progress))
    return Progress(**{name: getattr(pointer.contents, name) for name in names})


class Settings(TypedDict, total=False):
    loss: Literal["cross_entropy", "binary_cross_entropy", "mse", "l1", "output", "causal_lm"]
    output: str | None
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


def choose(choices: type[IntEnum], name: str) -> int:
    known = {choice.name.lower(): choice for choice in choices}
    if name not in known:
        what = choices.__name__.lower()
        raise ArgumentError(f'unknown {what} "{name}"; choose from {", ".join(known)}')
    return known[name]


def handle_of(data: Dataset) -> Handle:
    if not isinstance(data, Dataset):
        raise TypeError(f"the data must be a Dataset, not {type(data).__name__}")
    return data._handle


def relay_steps(
    callback: Callable[[Progress], object] | None, failures: list[BaseException]
) -> Generator[bool, Any, None]:
    """Is sent each step's progress, and yields whether to go on.

    An exception cannot pass through C, so it is put in `failures`. Python raises a signal's
    exception at the first instruction that it runs after the step. In a function that would come
    before any `try`, and Ctrl-C would be lost; a generator resumes inside one.
    """
    try:
        goes_on = True
        while True:
            progress = yield goes_on
            result = None if callback is None else callback(read_progress(progress))
            goes_on = result is None or bool(result)
    except GeneratorExit:
        raise
    except BaseException as failure:
        failures.append(failure)
        yield False


# The callback's own argument is the generator.
SEND_TO_RELAY = StepCallback(types.GeneratorType.send)


class Trainer:
    """A model's changing weights, with an optimizer's state. The model itself never changes."""

    def __init__(self, model: Model, **settings: Unpack[Settings]) -> None:
        if not isinstance(model, Model):
            raise TypeError(f"the model must be a Model, not {type(model).__name__}")
        self._handle = Handle(library.onr_trainer_release)
        library.onr_trainer_create(model._handle, ctypes.byref(self._handle))
        # Reentrant, since the callback of fit() may use the trainer.
        self._lock = threading.RLock()
        self._loss = "cross_entropy"
        self._output: str | None = None
        self.configure(**settings)

    @property
    def counters(self) -> dict[str, int]:
        """As Model.counters, for this trainer's steps and evaluations."""
        return read_counters(library.onr_trainer_counter, self._handle)

    def configure(self, **settings: Unpack[Settings]) -> None:
        """Changes settings in the order given, up to the first that is refused."""
        given: dict[str, Any] = dict(settings)
        for name in given:
            if name not in Settings.__annotations__:
                known = ", ".join(Settings.__annotations__)
                raise TypeError(f'unknown setting "{name}"; choose from {known}')
        with self._locked():
            for name, value in given.items():
                self._set(name, value)

    def select(self, *patterns: str) -> None:
        """Trains the weights that match. The first selection replaces the default."""
        with self._locked():
            for pattern in patterns:
                library.onr_trainer_select(self._handle, encode(pattern))

    def freeze(self, *patterns: str) -> None:
        """Stops training the weights that match."""
        with self._locked():
            for pattern in patterns:
                library.onr_trainer_freeze(self._handle, encode(pattern))

    def parameters(self) -> dict[str, Parameter]:
        """Copies of the model's floating-point weights as they are now, trained or not."""
        with self._locked():
            shown = (item.contents for item in listed(library.onr_trainer_parameter, self._handle))
            return {
                decode(item.name): Parameter(
                    value=self._read(index),
                    is_trained=item.is_trained,
                    is_doubtful=item.is_doubtful,
                    tied_to=decode(item.tied_to) if item.tied_to else None,
                )
                for index, item in enumerate(shown)
            }

    def _read(self, index: int) -> NDArray[Any]:
        tensor = Handle(library.onr_tensor_release)
        library.onr_trainer_read_parameter(self._handle, index, ctypes.byref(tensor))
        return to_array(tensor.value or 0)

    def step(self, batch: Dataset) -> Progress:
        """Trains on all of `batch` at once."""
        with self._locked():
            library.onr_trainer_step(self._handle, handle_of(batch))
            return read_progress(library.onr_trainer_progress(self._handle))

    def fit(
        self,
        data: Dataset,
        epochs: int = 1,
        *,
        callback: Callable[[Progress], object] | None = None,
    ) -> None:
        """Goes through the data in batches, `epochs` times.

        `callback` is called after each step, and may evaluate, save and configure. A false result
        other than None ends the training. So does an exception or Ctrl-C, which is then raised.
        """
        count = fitted("epochs", epochs, ctypes.c_int64)
        failures: list[BaseException] = []
        with self._locked(), contextlib.closing(relay_steps(callback, failures)) as relay:
            next(relay)
            if not failures:
                library.onr_trainer_fit(self._handle, handle_of(data), count, SEND_TO_RELAY, relay)
        if failures:
            raise failures.pop()

    def evaluate(self, data: Dataset) -> Progress:
        """Measures the loss and accuracy in inference mode."""
        with self._locked():
            library.onr_trainer_evaluate(self._handle, handle_of(data))
            return read_progress(library.onr_trainer_progress(self._handle))

    def save(self, path: FilePath) -> None:
        """Writes the model with the present weights. The path may be the model's own."""
        with self._locked():
            library.onr_trainer_save(self._handle, encode_path(path))

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        """The C trainer serves one thread at a time, and calls to it release the GIL."""
        with self._lock:
            yield

    def _set(self, name: str, value: Any) -> None:
        if name == "loss":
            self._set_loss(value, self._output)
        elif name == "output":
            self._set_loss(self._loss, value)
        elif name == "optimizer":
            library.onr_trainer_set_optimizer(self._handle, choose(Optimizer, value))
        elif name == "schedule":
            library.onr_trainer_set_schedule(self._handle, choose(Schedule, value))
        else:
            library.onr_trainer_set(self._handle, Setting[name.upper()], ctypes.c_double(value))

    def _set_loss(self, loss: str, output: str | None) -> None:
        encoded = None if output is None else encode(output)
        library.onr_trainer_set_loss(self._handle, choose(Loss, loss), encoded)
        self._loss = loss
        self._output = output
