"""A model's inputs and outputs."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from onnxrun._library import Pointer, decode, library, listed
from onnxrun._types import dtype_of, type_name


@dataclass(frozen=True, kw_only=True)
class Port:
    """An input or output, as the model declares it. What it does not declare is None."""

    name: str
    dtype: np.dtype[Any] | None
    shape: tuple[int | str | None, ...] | None
    """A dynamic axis is its name, or None if it has none."""
    has_default: bool
    container: str | None = None
    """Which of "sequence", "map" and "optional" it is, if it is no tensor."""
    items: tuple["Port", ...] = field(default=(), repr=False)
    """What a container's items are declared as: one port, or a map's keys and values."""


def read_size(port: Pointer, axis: int) -> int | str | None:
    size: int = library.onr_port_size(port, axis)
    return size if size >= 0 else decode(library.onr_port_size_name(port, axis)) or None


def read_port(port: Pointer) -> Port:
    rank = library.onr_port_rank(port)
    kind = library.onr_port_type(port)
    return Port(
        name=decode(library.onr_port_name(port)),
        dtype=dtype_of(kind),
        shape=tuple(read_size(port, axis) for axis in range(rank)) if rank >= 0 else None,
        has_default=library.onr_port_has_default(port),
        container=type_name(kind) if library.onr_type_is_container(kind) else None,
        items=tuple(map(read_port, listed(library.onr_port_item, port))),
    )
