"""What goes in and out of the library: arrays, and lists, dicts and None for ONNX's containers."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onnxrun import _native
from onnxrun._dlpack import import_memory
from onnxrun._errors import ArgumentError, InputError
from onnxrun._library import Pointer, address_of, ffi, library
from onnxrun._tensor import Tensor, create_tensor
from onnxrun._types import DTYPES, STRING_KINDS

INEXACT_TYPES = {
    number
    for number, dtype in DTYPES.items()
    if library.onr_type_is_floating(number) or dtype.name.startswith(("float", "complex"))
}


def to_value(handle: Pointer) -> Any:
    return _native.to_value(address_of(handle))


def create_value(function: Callable[..., None], *arguments: Any) -> Any:
    """The result of a function that sets a tensor through its last argument."""
    handle = create_tensor(function, *arguments)
    return to_value(handle)


def is_plain_python(source: object) -> bool:
    """Whether it has no dtype of its own. Some of NumPy's scalars are also Python's."""
    plain = (list, tuple, range, int, float, complex, str, bytes)
    return isinstance(source, plain) and not isinstance(source, np.generic)


def convert_list(what: str, source: Any, number: int) -> NDArray[Any]:
    """An array of that type. Numbers may be rounded to a float, and must otherwise not change."""
    dtype = DTYPES[number]
    try:
        natural = np.array(source, object if dtype.hasobject else None)
    except ValueError as error:
        raise InputError(f"{what} is not rectangular: {error}") from None
    if natural.dtype == dtype:
        return natural
    if natural.dtype.kind in STRING_KINDS or (natural.dtype.kind == "c" and dtype.kind != "c"):
        raise InputError(f"{what} holds something other than {dtype} numbers")
    if number in INEXACT_TYPES:
        return natural.astype(dtype)
    with np.errstate(invalid="ignore"):
        array = natural.astype(dtype)
    if (array != natural).any():
        raise InputError(f"{what} holds {natural[array != natural].flat[0]}, which is no {dtype}")
    return array


def make_container(kind: int, items: Sequence[Tensor]) -> Tensor:
    handles = [item._handle for item in items]
    return Tensor._create(library.onr_container_create, kind, handles, len(items), owner=items)


def borrow(what: str, source: Any, port: Pointer = ffi.NULL) -> Tensor:
    """A list is a sequence where the port declares one, and elsewhere an array of its type."""
    kind = library.onr_port_type(port)
    first, second = (library.onr_port_item(port, index) for index in range(2))
    if kind == library.ONR_TYPE_OPTIONAL:
        return make_container(kind, [] if source is None else [borrow(what, source, first)])
    if kind == library.ONR_TYPE_SEQUENCE and isinstance(source, list | tuple):
        return make_container(kind, [borrow(what, item, first) for item in source])
    if kind == library.ONR_TYPE_MAP and isinstance(source, Mapping):
        keys = borrow(f"{what}, in its keys,", list(source), first)
        return make_container(kind, [keys, borrow(what, list(source.values()), second)])
    if kind in DTYPES and is_plain_python(source):
        source = convert_list(what, source, kind)
    return Tensor(source, _what=what)


def borrow_result(what: str, source: Any) -> Tensor:
    """With no declaration to go by: the inverse of to_value()."""
    if source is None:
        return make_container(library.ONR_TYPE_OPTIONAL, [])
    if isinstance(source, Mapping):
        # Python's floats stand for ONNX's usual float32.
        values = np.array(list(source.values()))
        values = values.astype(np.float32) if values.dtype == np.float64 else values
        vectors = [np.array(list(source), None if source else np.int64), values]
        return make_container(library.ONR_TYPE_MAP, [borrow(what, vector) for vector in vectors])
    if isinstance(source, list) and not any(map(is_plain_python, source)):
        items = [borrow_result(what, item) for item in source]
        return make_container(library.ONR_TYPE_SEQUENCE, items)
    return borrow(what, source)


def as_buffer(what: str, target: Any) -> NDArray[Any] | Tensor:
    """The very memory of `target`: an array if it is on the host, or else a writable tensor."""
    if isinstance(target, Tensor) and target.device == "cpu":
        return target.numpy()
    if not hasattr(target, "__dlpack__"):
        raise TypeError(f"{what} must be an array or a tensor, not {type(target).__name__}")
    memory = import_memory(target)
    if memory.device == "cpu":
        return memory.on_host()
    if not (memory.is_writable and memory.is_dense):
        raise ArgumentError(f"{what} must be writable and contiguous")
    return Tensor._create(library.onr_tensor_borrow_mutable, *memory.arguments(), owner=memory)


def as_dict(what: str, values: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(values, Mapping):
        raise TypeError(f"{what} must map names to arrays, and not be {type(values).__name__}")
    return dict(values)
