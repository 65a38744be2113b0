"""A tensor of the library's, on the host or a device."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from onnxrun import _dlpack, _native
from onnxrun._dlpack import ForeignMemory
from onnxrun._errors import ArgumentError, InputError
from onnxrun._library import (
    ERRORS,
    Pointer,
    address_of,
    check_status,
    create,
    decode,
    encode,
    ffi,
    library,
    take_text,
)
from onnxrun._types import element_dtype, find_type, type_of

SHOWN_ELEMENTS = 6
SHOWN_DIGITS = 6


class Tensor:
    """A dense array that may be on a GPU. NumPy arrays serve for everything else.

    `source` is an array, a list, or any object with DLPack. Its memory is shared if it is dense.
    """

    _handle: Pointer
    _owner: object
    """What keeps borrowed elements alive."""
    _is_writable: bool

    def __init__(self, source: Any) -> None:
        self._borrow("the source", array_or_tensor("the source", source))

    def _borrow(self, what: str, prepared: Any) -> None:
        address, owner = _native.borrow(what, prepared)
        self._handle = ffi.gc(ffi.cast("onr_tensor *", address), library.onr_tensor_release)
        self._owner = owner
        if isinstance(owner, np.ndarray):
            self._is_writable = owner.flags.writeable
        else:
            self._is_writable = isinstance(owner, Tensor) and owner._is_writable

    @property
    def _handle_address(self) -> int:
        return address_of(self._handle)

    @classmethod
    def _create(cls, function: Callable[..., None], *arguments: Any) -> Self:
        """What a function of the library makes."""
        return cls._own(create_tensor(function, *arguments))

    @classmethod
    def _own(cls, handle: Pointer, memory: ForeignMemory | None = None) -> Self:
        tensor = cls.__new__(cls)
        tensor._handle, tensor._owner = handle, memory
        if memory:
            tensor._is_writable = memory.is_writable
        else:
            is_on_host = tensor.device == "cpu"
            tensor._is_writable = not is_on_host or bool(library.onr_tensor_mutable_data(handle))
        return tensor

    @classmethod
    def from_address(
        cls,
        address: int,
        shape: Sequence[int],
        dtype: DTypeLike,
        *,
        device: str = "cpu",
        owner: object = None,
    ) -> Self:
        """Over dense, writable memory, which must stay valid for as long as `owner` lives."""
        known = element_dtype(type_of(dtype))
        if known.hasobject:
            raise ArgumentError("strings cannot be given by their address")
        memory = ForeignMemory(
            owner=owner,
            address=address,
            device=device,
            dtype=known,
            shape=tuple(shape),
            is_writable=True,
        )
        return cls(memory)

    @property
    def dtype(self) -> np.dtype[Any]:
        return element_dtype(library.onr_tensor_type(self._handle))

    @property
    def shape(self) -> tuple[int, ...]:
        return shape_of(self._handle)

    @property
    def size(self) -> int:
        return int(library.onr_tensor_count(self._handle))

    @property
    def nbytes(self) -> int:
        return self.size * int(library.onr_type_size(library.onr_tensor_type(self._handle)))

    @property
    def device(self) -> str:
        """Either "cpu", or a name such as "cuda:0"."""
        return decode(library.onr_tensor_device(self._handle))

    @property
    def address(self) -> int:
        """Of the first element, on that device."""
        return address_of(library.onr_tensor_data(self._handle))

    @property
    def name(self) -> str:
        """The name that it had in its file, or ""."""
        return decode(library.onr_tensor_name(self._handle))

    def to(self, device: str) -> "Tensor":
        """A copy on that device."""
        return Tensor._create(library.onr_tensor_copy_to, self._handle, encode(device))

    def astype(self, dtype: DTypeLike) -> "Tensor":
        """A copy whose elements are converted as by ONNX's Cast. It must be on the host."""
        return Tensor._create(library.onr_tensor_convert, self._handle, type_of(dtype))

    def numpy(self) -> NDArray[Any]:
        """An array over the same memory, or a copy if that is on a device or holds strings."""
        host = self if self.device == "cpu" else self.to("cpu")
        return _native.view(host._handle_address, host, host._is_writable)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False and self.device != "cpu":
            raise ValueError(f"a tensor on {self.device} must be copied to become an array")
        return np.asarray(self.numpy(), dtype, copy=copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _dlpack.device_pair(self.device)

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """A run has finished when it returns, so no stream has anything to wait for."""
        if type_of(self.dtype) not in _dlpack.ELEMENT_TYPES:
            raise BufferError(f"DLPack cannot describe the dtype {self.dtype}")
        is_versioned = max_version is not None and max_version[0] >= _dlpack.VERSION[0]
        device = self.device if dl_device is None else _dlpack.device_name(*dl_device)
        # Before version 1 there was no way to say that memory is read-only.
        must_copy = device != self.device or not (self._is_writable or is_versioned)
        if must_copy and copy is False:
            raise BufferError("this tensor can be exported in that way only as a copy")
        tensor = self.to(device) if copy or must_copy else self
        return _native.export_dlpack(
            tensor,
            tensor._handle_address,
            tensor.__dlpack_device__(),
            _dlpack.ELEMENT_TYPES[type_of(tensor.dtype)],
            tensor._is_writable,
            is_versioned,
        )

    def __repr__(self) -> str:
        summary = take_text(library.onr_tensor_describe, self._handle)
        if self.device != "cpu":
            return f"<Tensor {summary} on {self.device}>"
        elements = [
            take_text(library.onr_tensor_describe_element, self._handle, index, SHOWN_DIGITS)
            for index in range(min(self.size, SHOWN_ELEMENTS))
        ]
        return f"<Tensor {summary}: {' '.join(elements)}{' ...' * (self.size > len(elements))}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return restore_tensor, (self.numpy(), self.device)


def array_or_tensor(what: str, source: Any) -> NDArray[Any] | Tensor:
    """Over the memory of the source, if it has any: an array on the host, or else a tensor."""
    if isinstance(source, np.ndarray | Tensor):
        return source
    if not (isinstance(source, ForeignMemory) or hasattr(source, "__dlpack__")):
        return np.asarray(source)
    memory = source if isinstance(source, ForeignMemory) else _dlpack.import_memory(source)
    if memory.device == "cpu":
        return memory.on_host()
    if not memory.is_dense:
        raise InputError(f"{what} is on {memory.device}, and so must be contiguous")
    return Tensor._own(create_tensor(library.onr_tensor_borrow_on, *memory.arguments()), memory)


def restore_tensor(array: NDArray[Any], device: str) -> Tensor:
    return Tensor(array) if device == "cpu" else Tensor(array).to(device)


def create_tensor(function: Callable[..., None], *arguments: Any) -> Pointer:
    return create(function, library.onr_tensor_release, *arguments)


def shape_of(handle: Pointer) -> tuple[int, ...]:
    sizes = library.onr_tensor_shape(handle)
    return tuple(sizes[axis] for axis in range(library.onr_tensor_rank(handle)))


def retain_tensor(address: int) -> Tensor:
    handle = library.onr_tensor_retain(ffi.cast("onr_tensor *", address))
    return Tensor._own(ffi.gc(handle, library.onr_tensor_release))


_native.set_up(element_dtype, find_type, ERRORS, check_status, retain_tensor)
