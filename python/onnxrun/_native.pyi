"""The C extension in python/native. An int is the address of a tensor or a context."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# The fields of `ports` in run.c.
_Ports: TypeAlias = tuple[
    int, bool, dict[str, tuple[bytes, str]], Callable[[str, Any], object], dict[bytes, object]
]
_Sizes: TypeAlias = tuple[int, ...]

def set_up(
    element_dtype: Callable[[int], np.dtype[Any]],
    find_type: Callable[[np.dtype[Any]], int | None],
    errors: Mapping[int, type[Exception]],
    check_status: Callable[[int], None],
    retain_tensor: Callable[[int], object],
    /,
) -> None:
    """Must come before any other call. `retain_tensor` wraps a result that is on a device."""

def interrupt_check() -> int:
    """The address of an onr_interrupt_check that looks for Ctrl-C."""

def borrow(what: str, value: object, /) -> tuple[int, Any]:
    """A tensor from a Prepared value, and what must outlive it, such as the dense array."""

def view(tensor: int, owner: object, is_writable: bool, /) -> NDArray[Any]:
    """An array over a host tensor that keeps `owner` alive. Strings are copied."""

def to_value(tensor: int, /) -> Any:
    """A result for the caller to keep and change: an array, list, dict, Tensor or None."""

def set_inputs(inputs: _Ports, values: dict[str, Any], /) -> None: ...
def run(
    inputs: _Ports,
    values: dict[str, Any],
    time_limit: float,
    keeps_inputs: bool,
    outputs: _Ports = ...,
    buffers: dict[str, Any] = ...,
    /,
) -> list[Any]: ...
def import_dlpack(
    capsule: object, /
) -> tuple[object, int, tuple[int, int], tuple[int, int, int], _Sizes, _Sizes | None, bool]:
    """Consumes it. Gives an owner, the address, device, type, shape, strides and writability."""

def export_dlpack(
    owner: object,
    tensor: int,
    device: tuple[int, int],
    element_type: tuple[int, int, int],
    is_writable: bool,
    is_versioned: bool,
    /,
) -> object: ...
