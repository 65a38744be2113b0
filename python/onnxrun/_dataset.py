"""Samples to train on."""

import copy
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from onnxrun._library import (
    FilePath,
    Pointer,
    create,
    encode,
    encode_path,
    fitted,
    library,
    require_names,
)
from onnxrun._media import ImageRecipe, write_recipe
from onnxrun._values import as_dict, borrow


class ImageFiles:
    """The samples of an input, as files. Each batch is decoded during the step before it."""

    def __init__(self, paths: Iterable[FilePath], recipe: ImageRecipe) -> None:
        if isinstance(paths, str | os.PathLike):
            raise TypeError(f"paths must list the files, and not be the one path {paths!r}")
        self.paths = list(paths)
        self.recipe = recipe


class Dataset:
    """Arrays with a sample at each index of their first axis. Dense ones are not copied.

    Each batch of an input is converted to the input's type, and multiplied by its `scale`.
    `columns` names the values of an input's samples, which a saved model records.
    `targets` has further ones by name, for Trainer.add_loss(). A TextModel makes datasets of texts.
    """

    def __init__(
        self,
        inputs: Mapping[str, Any],
        target: Any = None,
        *,
        scale: Mapping[str, float] | None = None,
        columns: Mapping[str, Sequence[str]] | None = None,
        targets: Mapping[str, Any] | None = None,
    ) -> None:
        self._handle = create(library.onr_dataset_create, library.onr_dataset_release)
        self._borrowed: list[object] = []
        for name, samples in as_dict("inputs", inputs).items():
            self._set_input(name, samples)
        if target is not None:
            library.onr_dataset_set_target(self._handle, self._borrow("the target", target))
        for name, samples in as_dict("targets", targets or {}).items():
            tensor = self._borrow(f'the target "{name}"', samples)
            library.onr_dataset_set_named_target(self._handle, encode(name), tensor)
        for name, factor in (scale or {}).items():
            library.onr_dataset_set_scale(self._handle, encode(name), factor)
        for name, names in (columns or {}).items():
            vector = self._borrow("columns", np.array(require_names("columns", names), object))
            library.onr_dataset_set_columns(self._handle, encode(name), vector)

    def _borrow(self, what: str, source: Any) -> Pointer:
        tensor = borrow(what, source)
        self._borrowed.append(tensor)
        return tensor._handle

    def _set_input(self, name: str, samples: Any) -> None:
        what = f'input "{name}"'
        if isinstance(samples, ImageFiles):
            paths = self._borrow(what, np.array(list(map(encode_path, samples.paths)), object))
            recipe = write_recipe(samples.recipe)
            library.onr_dataset_set_pictures(self._handle, encode(name), paths, recipe)
        else:
            library.onr_dataset_set_input(self._handle, encode(name), self._borrow(what, samples))

    def split_off(self, fraction: float, seed: int = 0) -> Self:
        """Moves a random part of the samples to a new dataset, such as a validation set."""
        part = copy.copy(self)
        choice = fraction, fitted("seed", seed, "uint64_t")
        release = library.onr_dataset_release
        part._handle = create(library.onr_dataset_split, release, self._handle, *choice)
        return part


def require_dataset(data: Dataset) -> Pointer:
    if not isinstance(data, Dataset):
        raise TypeError(f"the data must be a Dataset, not {type(data).__name__}")
    return data._handle
