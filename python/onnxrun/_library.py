"""Loads libonnxrun, raises its errors, owns its handles, and converts plain values for it."""

import dataclasses
import functools
import itertools
import operator
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias, TypeVar

from onnxrun import _errors
from onnxrun._declarations import ffi as ffi
from onnxrun._errors import ArgumentError

FilePath: TypeAlias = str | os.PathLike[str]
# A path, or the contents of a file.
Source: TypeAlias = FilePath | bytes | bytearray | memoryview
# One of cffi's, which has no types.
Pointer: TypeAlias = Any

Record = TypeVar("Record")


class Library:
    """The header's constants and functions. One that returns a status raises it instead."""

    def __init__(self) -> None:
        # The extension asks for the library by its soname, and so gets the one that is loaded here.
        own = os.path.join(os.path.dirname(__file__), "libonnxrun.so.0")
        chosen = os.environ.get("ONNXRUN_LIBRARY")
        try:
            self.unchecked = ffi.dlopen(chosen or own)
            self.unchecked.onr_last_error()
        except (OSError, ffi.error) as error:
            remedy = "unset $ONNXRUN_LIBRARY" if chosen else "install onnxrun again"
            raise ImportError(f"cannot load libonnxrun: {error}; {remedy}") from None

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.unchecked, name)
        if callable(found) and ffi.typeof(found).result is ffi.typeof("onr_status"):
            function = found

            def found(*arguments: Any) -> None:
                check_status(function(*arguments))

        setattr(self, name, found)
        return found


library = Library()

# ---- Errors ----

ERRORS: dict[int, type[_errors.Error]] = {
    library.ONR_ERROR_ARGUMENT: _errors.ArgumentError,
    library.ONR_ERROR_FILE: _errors.FileError,
    library.ONR_ERROR_FORMAT: _errors.FormatError,
    library.ONR_ERROR_UNSUPPORTED: _errors.UnsupportedError,
    library.ONR_ERROR_INPUT: _errors.InputError,
    library.ONR_ERROR_MEMORY: _errors.OutOfMemoryError,
    library.ONR_ERROR_DEVICE: _errors.DeviceError,
    library.ONR_ERROR_INTERNAL: _errors.InternalError,
    library.ONR_ERROR_CANCELLED: _errors.CancelledError,
}

# An exception cannot pass through C, so a callback's waits here until the library returns.
waiting = threading.local()
CALLBACK_FAILED = "a Python callback failed"


def check_status(status: int) -> None:
    if status == library.ONR_OK and not waiting.__dict__:
        return
    failure, was_reported = waiting.__dict__.pop("failure", (None, False))
    message = ""
    if status != library.ONR_OK:
        message = ffi.string(library.onr_last_error()).decode(errors="backslashreplace")
    # The library may get over a failure that it was told of, such as a refusal of one type.
    if failure is not None and (CALLBACK_FAILED in message or not was_reported):
        if message:
            failure.add_note(message)
        raise failure
    if status != library.ONR_OK:
        raise ERRORS.get(status, _errors.Error)(message)


def callback(c_type: str, function: Callable[..., Any]) -> Pointer:
    """A C function, valid while it is referenced. If it raises, C gets an error, false or NULL."""
    pointer_type = ffi.typeof(f"{c_type} *")
    reports = pointer_type.result is ffi.typeof("onr_status")

    def keep(_class: object, failure: BaseException, traceback: Any) -> int | None:
        waiting.failure = failure.with_traceback(traceback), reports
        report = library.unchecked.onr_set_error
        return report(library.ONR_ERROR_ARGUMENT, CALLBACK_FAILED.encode()) if reports else None

    return ffi.callback(pointer_type, function, onerror=keep)


# ---- Handles ----


def create(function: Callable[..., None], release: Callable[..., None], *arguments: Any) -> Pointer:
    """Calls a function that sets a handle through its last argument, and owns that handle."""
    result = ffi.new(ffi.getctype(ffi.typeof(release).args[0], "*"))
    function(*arguments, result)
    return ffi.gc(result[0], release) if result[0] else None


def loader(source: Source, from_file: Any, from_memory: Any) -> Callable[..., None]:
    """The one of two load functions that suits the source, with its leading arguments bound."""
    if isinstance(source, bytes | bytearray | memoryview):
        content = ffi.from_buffer(source)
        return functools.partial(from_memory, content, len(content))
    return functools.partial(from_file, encode_path(source))


def address_of(pointer: Pointer) -> int:
    return int(ffi.cast("uintptr_t", pointer))


def listed(accessor: Callable[..., Pointer], *owner: Pointer) -> Iterator[Pointer]:
    """The items of a list that ends with NULL."""
    return itertools.takewhile(bool, (accessor(*owner, index) for index in itertools.count()))


# ---- Text ----


def without_nul(encoded: bytes) -> bytes:
    if b"\0" in encoded:
        raise ArgumentError(f"{encoded.decode(errors='replace')!r} holds a NUL character")
    return encoded


def encode(name: str) -> bytes:
    if not isinstance(name, str):
        raise TypeError(f"a name must be a str, not {type(name).__name__}")
    return without_nul(name.encode(errors="surrogateescape"))


def encode_optional(name: str | None) -> Pointer:
    return ffi.NULL if name is None else encode(name)


def encode_all(names: Iterable[str]) -> list[Pointer]:
    """cffi passes such a list as an array of strings."""
    return [ffi.new("char[]", encode(name)) for name in names]


def encode_path(path: FilePath) -> bytes:
    return without_nul(os.fsencode(path))


def decode(name: Pointer) -> str:
    """A name that is not UTF-8 still comes back from encode() as it was."""
    return str(ffi.string(name), errors="surrogateescape")


def decode_all(names: Pointer, count: int) -> tuple[str, ...]:
    return tuple(decode(names[index]) for index in range(count))


def take_text(function: Callable[..., None], *arguments: Any) -> str:
    """Calls a function that hands over text through its last argument."""
    text = create(function, library.onr_text_release, *arguments)
    return decode(text) if text else ""


# ---- Numbers, enums and structures ----


def fitted(what: str, number: int, c_type: str) -> int:
    """cffi's own error would not say which number is out of range."""
    whole = operator.index(number)
    if int(ffi.cast(c_type, whole)) != whole:
        raise ArgumentError(f"{what} is out of range: {whole}")
    return whole


@functools.cache
def enum_values(c_type: str) -> dict[str, int]:
    """In order, by the names that this package uses: ONR_LOSS_CAUSAL_LM is "causal_lm"."""
    names: dict[int, str] = ffi.typeof(c_type).elements
    words = {value: names[value].lower().split("_") for value in sorted(names)}
    shared = sum(len(set(column)) == 1 for column in zip(*words.values(), strict=False))
    return {"_".join(name[shared:]): value for value, name in words.items()}


def choose(c_type: str, name: str) -> int:
    known = enum_values(c_type)
    if name not in known:
        what = c_type.removeprefix("onr_").replace("_", " ")
        raise ArgumentError(f'unknown {what} "{name}"; choose from {", ".join(known)}')
    return known[name]


def enum_name(c_type: str, value: int) -> Any:
    return next(name for name, number in enum_values(c_type).items() if number == value)


def read_record(record: type[Record], structure: Pointer, **given: Any) -> Record:
    """Fills a dataclass from the structure's fields of the same names, but for those given."""
    for field in dataclasses.fields(record):  # type: ignore[arg-type]
        if field.name not in given:
            value = getattr(structure, field.name)
            is_text = isinstance(value, ffi.CData)
            given[field.name] = (decode(value) if value else None) if is_text else value
    return record(**given)


def read_counters(accessor: Callable[[Pointer, int], int], owner: Pointer) -> dict[str, int]:
    return {name: accessor(owner, number) for name, number in enum_values("onr_counter").items()}


def require_names(what: str, names: Sequence[str]) -> list[str]:
    if isinstance(names, str):
        raise TypeError(f"{what} must be a sequence of names, such as [{names!r}]")
    return list(names)
