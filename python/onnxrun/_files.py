"""Files of tensors, text and tables. Each reader takes a path or the file's bytes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

from onnxrun._errors import ArgumentError
from onnxrun._library import (
    FilePath,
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
    loader,
    take_text,
)
from onnxrun._tensor import Tensor
from onnxrun._types import type_of
from onnxrun._values import as_dict, borrow, borrow_result, create_array, create_value


def load_tensor(source: Source, name: str | None = None) -> Tensor:
    """Reads a .npy, IDX or TensorProto file, or the tensor of a .npz or .safetensors file.

    A large one is read as it is used, so it may exceed memory, and is read-only.
    """
    if name is None:
        return Tensor._create(
            loader(source, library.onr_tensor_load, library.onr_tensor_load_memory)
        )
    if isinstance(source, bytes | bytearray | memoryview):
        bundle = Bundle(source)
        return Tensor._create(library.onr_bundle_read, bundle._handle, encode(name))
    return Tensor._create(library.onr_tensor_load_named, encode_path(source), encode(name))


def load_container(source: Source, kind: Literal["sequence", "map", "optional"]) -> Any:
    """Reads a SequenceProto, MapProto or OptionalProto."""
    load = loader(source, library.onr_container_load, library.onr_container_load_memory)
    return create_value(load, choose("onr_type", kind))


def save_tensor(path: FilePath, value: Any, name: str | None = None) -> None:
    """Writes ONNX's format if the path ends in ".pb", and otherwise .npy.

    Only the first can hold a list of arrays or of dicts, a dict, or None.
    """
    tensor = borrow_result("the value", value)
    library.onr_tensor_save(tensor._handle, encode_optional(name), encode_path(path))


class Bundle(Mapping[str, NDArray[Any]]):
    """A .npz or .safetensors file, whose arrays are read when they are asked for."""

    def __init__(self, source: Source) -> None:
        load = loader(source, library.onr_bundle_load, library.onr_bundle_load_memory)
        self._handle = create(load, library.onr_bundle_release)
        indices = range(library.onr_bundle_count(self._handle))
        self._names = dict.fromkeys(
            decode(library.onr_bundle_name(self._handle, index)) for index in indices
        )

    def __len__(self) -> int:
        return len(self._names)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self._names:
            raise KeyError(name)
        return create_array(library.onr_bundle_read, self._handle, encode(name))


def save_bundle(path: FilePath, arrays: Mapping[str, Any]) -> None:
    """Writes .safetensors if the path ends in that, and otherwise .npz."""
    tensors = [borrow(f'"{name}"', array) for name, array in as_dict("arrays", arrays).items()]
    handles = [tensor._handle for tensor in tensors]
    library.onr_bundle_save(handles, encode_all(arrays), len(tensors), encode_path(path))


def load_text(source: Source) -> str:
    """Reads text as editors save it, in any Unicode encoding and with any line ends."""
    return take_text(loader(source, library.onr_text_load, library.onr_text_load_memory))


def save_text(path: FilePath, text: str) -> None:
    """Writes UTF-8. A failure leaves an existing file as it was."""
    library.onr_text_save(encode(text), encode_path(path))


class Csv:
    """The data of a CSV file, read as the command reads it. `dialect` is as for its --csv."""

    def __init__(self, source: Source, dialect: str | None = None) -> None:
        load = loader(source, library.onr_csv_load, library.onr_csv_load_memory)
        self._handle = create(load, library.onr_csv_release, encode_optional(dialect))

    def __len__(self) -> int:
        return int(library.onr_csv_row_count(self._handle))

    @property
    def columns(self) -> list[str]:
        """Their names, each of which is "" if there is no header."""
        indices = range(library.onr_csv_column_count(self._handle))
        return [decode(library.onr_csv_column_name(self._handle, index)) for index in indices]

    def line_of(self, row: int) -> int:
        """Where in the file a row starts, from 1."""
        return int(library.onr_csv_row_line(self._handle, range(len(self))[row]))

    def read(
        self, columns: str | int | Sequence[str | int] | None = None, dtype: DTypeLike = np.float32
    ) -> NDArray[Any]:
        """The array [rows, columns], or [rows] for one name or index. An empty cell is NaN."""
        if isinstance(columns, str | int):
            return self.read([columns], dtype)[:, 0]
        indices = [self._index(column) for column in columns or ()]
        chosen = ffi.NULL if columns is None else indices
        return create_array(
            library.onr_csv_read, self._handle, chosen, len(indices), type_of(dtype)
        )

    def _index(self, column: str | int) -> int:
        if not isinstance(column, str):
            return fitted("the column", column, "size_t")
        names = self.columns
        if names.count(column) != 1:
            raise ArgumentError(f'{names.count(column)} columns are called "{column}": {names}')
        return names.index(column)
