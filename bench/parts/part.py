"""What a part of the benchmark consists of."""

import argparse
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from results import Rows


@dataclass(frozen=True)
class Target:
    title: str
    limit: float
    # None if an engine failed.
    measured: float | None
    # Whether it is onnxrun's value over a peer's.
    is_ratio: bool = True

    @property
    def is_met(self) -> bool:
        return self.measured is not None and self.measured <= self.limit


@dataclass(frozen=True)
class Part:
    summary: str
    # The models that its targets cover. If there are none, `targets` is given all the rows.
    models: Sequence[str]
    # Gives a row for each model, under its name.
    measure: Callable[[Sequence[str], argparse.Namespace], Rows]
    tables: Callable[[Rows], list[str]]
    targets: Callable[[Rows], list[Target]]


def check_names(names: Sequence[str], models: Sequence[str]) -> None:
    """For a part in which a name stands for all the models that start with it."""
    for name in names:
        if not any(model.startswith(name) for model in models):
            print(f"no model is named {name}; choose from {', '.join(models)}", file=sys.stderr)
            sys.exit(2)
