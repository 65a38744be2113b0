"""The metrics of training, a bar that shows them, and stopping early by them."""

import dataclasses
import math
import sys
from typing import Any, Literal

from onnxrun._library import Pointer, choose, ffi, library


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
    f1: float = math.nan
    """Of an evaluation with classes."""


def is_watched() -> bool:
    """Whether this is a terminal or a notebook."""
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


class ProgressBar:
    """It appears with the first step, when the total is known."""

    def __init__(self) -> None:
        self._bar: Any = None

    def show(self, now: Progress) -> None:
        if self._bar is None:
            # It is slow to import, and most programs never train.
            from tqdm.auto import tqdm

            self._bar = tqdm(initial=now.step, total=now.total_steps, unit="step")
        accuracy = "" if math.isnan(now.accuracy) else f", accuracy {now.accuracy:.1%}"
        self._bar.set_description(f"epoch {now.epoch + 1}", refresh=False)
        self._bar.set_postfix_str(f"loss {now.loss:.4g}{accuracy}", refresh=False)
        self._bar.update(now.step - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


@dataclasses.dataclass(kw_only=True)
class EarlyStopping:
    """The best validation score so far. To resume, store its dataclasses.asdict()."""

    metric: Literal["loss", "accuracy"] = "loss"
    patience: int = 0
    """How many evaluations in a row may fail to improve. 0 never stops."""
    has_best: bool = False
    best_step: int = 0
    best_loss: float = 0.0
    best_accuracy: float = 0.0
    evaluations_since_best: int = 0

    def update(self, validation: Progress) -> bool:
        """Records what Trainer.evaluate() gave, and returns whether it is the best so far."""
        state = self._structure()
        scores = ffi.new("onr_progress *", dataclasses.asdict(validation))
        library.onr_early_stopping_update(state, scores)
        for name in dataclasses.asdict(self).keys() - {"metric"}:
            setattr(self, name, getattr(state, name))
        return self.evaluations_since_best == 0

    @property
    def should_stop(self) -> bool:
        """Whether the patience has run out."""
        return bool(library.onr_early_stopping_should_stop(self._structure()))

    def _structure(self) -> Pointer:
        fields = dataclasses.asdict(self)
        fields["metric"] = choose("onr_metric", self.metric)
        return ffi.new("onr_early_stopping *", fields)
