"""What goes in and out of the library: arrays, and lists, dicts and None for ONNX's containers."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from onnxrun import _native
from onnxrun._dlpack import import_memory
from onnxrun._errors import ArgumentError, InputError
from onnxrun._library import Pointer, address_of, ffi, library
from onnxrun._ports import Port
from onnxrun._tensor import Tensor, array_or_tensor, create_tensor
from onnxrun._types import STRING_KINDS, is_inexact

# What the extension takes. A container is its kind and its items.
Prepared: TypeAlias = NDArray[Any] | Tensor | tuple[int, list["Prepared"]]

SEQUENCE, MAP, OPTIONAL = library.ONR_TYPE_SEQUENCE, library.ONR_TYPE_MAP, library.ONR_TYPE_OPTIONAL
PLAIN_PYTHON = (list, tuple, range, int, float, complex, str, bytes)


def to_value(handle: Pointer) -> Any:
    return _native.to_value(address_of(handle))


def create_value(function: Callable[..., None], *arguments: Any) -> Any:
    """The result of a function that sets a tensor through its last argument."""
    handle = create_tensor(function, *arguments)
    return to_value(handle)


def create_array(function: Callable[..., None], *arguments: Any) -> NDArray[Any]:
    """The same, where that is known to be no container."""
    array: NDArray[Any] = create_value(function, *arguments)
    return array


def take_values(handles: Iterable[Pointer]) -> list[Any]:
    """Of tensors that the library has handed over. All are released, even if one fails."""
    owned = [ffi.gc(handle, library.onr_tensor_release) for handle in handles]
    return list(map(to_value, owned))


def is_plain_python(source: object) -> bool:
    """Whether it has no dtype of its own. Some of NumPy's scalars are also Python's."""
    return isinstance(source, PLAIN_PYTHON) and not isinstance(source, np.generic)


def convert_list(what: str, source: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Numbers may be rounded to a float, and must otherwise not change."""
    try:
        natural = np.array(source, dtype if dtype.hasobject else None)
    except ValueError as error:
        raise InputError(f"{what} is not rectangular: {error}") from None
    kind = natural.dtype.kind
    if natural.dtype == dtype:
        return natural
    if kind in STRING_KINDS or (kind == "c" and dtype.kind != "c"):
        raise InputError(f"{what} holds something other than {dtype} numbers")
    if is_inexact(dtype):
        return natural.astype(dtype)
    with np.errstate(invalid="ignore"):
        array = natural.astype(dtype)
    if (changed := natural[array != natural]).size:
        raise InputError(f"{what} holds {changed[0]}, which is no {dtype}")
    return array


def prepare(what: str, source: Any, port: Port | None) -> Prepared:
    """A list is a sequence where the port declares one, and elsewhere an array of its type."""
    if port is None or (isinstance(source, np.ndarray) and port.container is None):
        return array_or_tensor(what, source)
    if port.dtype is not None and is_plain_python(source):
        return convert_list(what, source, port.dtype)
    first, second = (*port.items, None, None)[:2]
    if port.container == "optional":
        return OPTIONAL, [] if source is None else [prepare(what, source, first)]
    if port.container == "sequence" and isinstance(source, list | tuple):
        return SEQUENCE, [prepare(what, item, first) for item in source]
    if port.container == "map" and isinstance(source, Mapping):
        return MAP, [prepare(what, [*source], first), prepare(what, [*source.values()], second)]
    return array_or_tensor(what, source)


def prepare_result(what: str, source: Any) -> Prepared:
    """With no declaration to go by: the inverse of to_value()."""
    if source is None:
        return OPTIONAL, []
    if isinstance(source, Mapping):
        keys = np.array([*source], None if source else np.int64)
        return MAP, [keys, as_array([*source.values()])]
    if isinstance(source, list) and not any(map(is_plain_python, source)):
        return SEQUENCE, [prepare_result(what, item) for item in source]
    return array_or_tensor(what, source)


def as_array(source: Any) -> Any:
    """Python's floats become float32, as is usual in networks."""
    if not is_plain_python(source):
        return source
    array = np.asarray(source)
    return array.astype(np.float32) if array.dtype == np.float64 else array


def borrow_prepared(what: str, prepared: Prepared) -> Tensor:
    tensor = Tensor.__new__(Tensor)
    tensor._borrow(what, prepared)
    return tensor


def borrow(what: str, source: Any, port: Port | None = None) -> Tensor:
    return borrow_prepared(what, prepare(what, source, port))


def borrow_result(what: str, source: Any) -> Tensor:
    return borrow_prepared(what, prepare_result(what, source))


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
    return Tensor._own(
        create_tensor(library.onr_tensor_borrow_mutable, *memory.arguments()), memory
    )


def as_dict(what: str, values: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(values, Mapping):
        raise TypeError(f"{what} must map names to arrays, and not be {type(values).__name__}")
    return dict(values)
