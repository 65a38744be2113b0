"""What goes in and out of a model: arrays, and lists, dicts and None for ONNX's containers."""

import ctypes
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from onnxrun._declarations import Type
from onnxrun._errors import InputError
from onnxrun._library import Handle, library, listed
from onnxrun._tensors import DTYPES, BorrowedTensor, to_array


class BorrowedContainer(Handle):
    """It keeps its items' arrays alive."""

    def __init__(self, kind: Type, items: Sequence[Handle]) -> None:
        super().__init__(library.onr_tensor_release)
        self._items = items
        pointers = (ctypes.c_void_p * len(items))(*(item.value for item in items))
        library.onr_container_create(kind, pointers, len(items), ctypes.byref(self))


def borrow_map(what: str, port: int, source: Mapping[Any, Any]) -> Handle:
    """Python's numbers have no dtype of their own, so they take the declared ones."""
    vectors: list[Handle] = []
    for index, elements in enumerate((list(source), list(source.values()))):
        dtype = DTYPES.get(library.onr_port_type(library.onr_port_item(port, index)))
        try:
            vectors.append(BorrowedTensor(what, np.array(elements, dtype)))
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"{what} does not suit its declared map: {error}") from None
    return BorrowedContainer(Type.MAP, vectors)


def borrow(what: str, port: int | None, source: Any) -> Handle:
    """A list is a sequence only where the port declares one. Elsewhere NumPy makes it an array."""
    kind = library.onr_port_type(port)
    item_port = library.onr_port_item(port, 0)
    if kind == Type.OPTIONAL:
        items = [] if source is None else [borrow(what, item_port, source)]
        return BorrowedContainer(Type.OPTIONAL, items)
    if kind == Type.SEQUENCE and isinstance(source, list | tuple):
        return BorrowedContainer(Type.SEQUENCE, [borrow(what, item_port, item) for item in source])
    if kind == Type.MAP and port and isinstance(source, Mapping):
        return borrow_map(what, port, source)
    return BorrowedTensor(what, source)


def to_value(tensor: int) -> Any:
    kind = library.onr_tensor_type(tensor)
    if kind not in (Type.SEQUENCE, Type.MAP, Type.OPTIONAL):
        return to_array(tensor)
    items = [to_value(item) for item in listed(library.onr_container_item, tensor)]
    if kind == Type.MAP:
        return dict(zip(items[0].tolist(), items[1].tolist(), strict=True))
    if kind == Type.OPTIONAL:
        return items[0] if items else None
    return items
