"""Loads libonnxrun, owns its handles, and converts plain values for it."""

import ctypes
import itertools
import operator
import os
from collections.abc import Callable, Iterator
from typing import Any

from onnxrun._declarations import FUNCTIONS, Counter, Status
from onnxrun._errors import ERRORS, ArgumentError, Error

# The number is that of the binary interface. The name without it belongs to development packages.
LIBRARY_NAME = "libonnxrun.so.0"

FilePath = str | os.PathLike[str]


def raise_for_status(status: Any, *_: Any) -> Any:
    if status != Status.OK:
        message = library.onr_last_error().decode(errors="backslashreplace")
        raise ERRORS.get(status, Error)(message)
    return status


def declare_functions(loaded: ctypes.CDLL) -> None:
    for name, (result, *parameters) in FUNCTIONS.items():
        function = getattr(loaded, name)
        function.argtypes = parameters
        function.restype = ctypes.c_int if result is Status else result
        if result is Status:
            function.errcheck = raise_for_status


def load() -> ctypes.CDLL:
    chosen = os.environ.get("ONNXRUN_LIBRARY")
    try:
        loaded = ctypes.CDLL(chosen or LIBRARY_NAME)
        declare_functions(loaded)
    except (OSError, AttributeError) as error:
        if chosen:
            remedy = (
                "$ONNXRUN_LIBRARY must be the path of libonnxrun.so, no older than this package"
            )
        else:
            remedy = "run `make install` and `ldconfig`, or set $ONNXRUN_LIBRARY to its path"
        raise ImportError(f"cannot load libonnxrun: {error}; {remedy}") from None
    return loaded


library = load()


def library_version() -> str:
    """The version of the libonnxrun that was loaded, as "major.minor.patch"."""
    return decode(library.onr_version())


def set_memory_limit(size: int | None) -> None:
    """Limits the bytes that the library allocates in this process. None lifts the limit."""
    library.onr_set_memory_limit(fitted("the limit", size or 0, ctypes.c_size_t))


class Handle(ctypes.c_void_p):
    """A pointer that is released with its last reference. A create function fills it in."""

    def __init__(self, release: Callable[[Any], None], address: int | None = None) -> None:
        self._release = release
        super().__init__(address)

    def __del__(self) -> None:
        if self.value:
            self._release(self)


def without_nul(encoded: bytes) -> bytes:
    if b"\0" in encoded:
        raise ArgumentError(f"{decode(encoded)!r} holds a NUL character")
    return encoded


def encode(name: str) -> bytes:
    if not isinstance(name, str):
        raise TypeError(f"a name must be a str, not {type(name).__name__}")
    return without_nul(name.encode(errors="surrogateescape"))


def encode_path(path: FilePath) -> bytes:
    return without_nul(os.fsencode(path))


def decode(name: bytes) -> str:
    """A name that is not UTF-8 still comes back from encode() as it was."""
    return name.decode(errors="surrogateescape")


def fitted(what: str, number: int, c_type: Any) -> int:
    """ctypes would silently drop the bits that do not fit."""
    whole = operator.index(number)
    if c_type(whole).value != whole:
        raise ArgumentError(f"{what} is out of range: {whole}")
    return whole


def listed(accessor: Callable[[Any, int], Any], owner: Handle | int) -> Iterator[Any]:
    """The items of a list that ends with NULL."""
    return itertools.takewhile(bool, (accessor(owner, index) for index in itertools.count()))


def read_counters(accessor: Callable[[Handle, int], int], owner: Handle) -> dict[str, int]:
    return {counter.name.lower(): accessor(owner, counter) for counter in Counter}
