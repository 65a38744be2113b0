"""How a model is loaded and run."""

from collections.abc import Callable, Sequence
from typing import Any, TypedDict

from onnxrun import _native
from onnxrun._custom import CustomOperator, add_operator
from onnxrun._library import (
    FilePath,
    Pointer,
    callback,
    create,
    decode,
    encode,
    encode_path,
    ffi,
    fitted,
    library,
)


class ThreadPool:
    """Threads that many models share. `threads` counts a caller's, and 0 is one for each core."""

    def __init__(self, threads: int = 0) -> None:
        count = fitted("threads", threads, "int")
        self._handle = create(
            library.onr_thread_pool_create, library.onr_thread_pool_release, count
        )


class Options(TypedDict, total=False):
    """The keywords of a Model or a Graph."""

    device: str
    precision: str
    threads: int
    thread_pool: ThreadPool | None
    isa: str | None
    seed: int
    optimize: bool
    plan_cache_bytes: int | None
    data_folder: FilePath | None
    data_reader: Callable[[str], bytes | bytearray | memoryview | None] | None
    operators: Sequence[CustomOperator]


def check_keywords(what: str, given: Any, known: Any) -> None:
    """That a dict has only the keys of a TypedDict."""
    for name in given:
        if name not in known.__annotations__:
            choices = ", ".join(known.__annotations__)
            raise TypeError(f'unknown {what} "{name}"; choose from {choices}')


def set_data_reader(options: Pointer, read: Callable[[str], Any]) -> Pointer:
    latest = None

    def reader(_argument: Pointer, location: Pointer, size: Pointer) -> Pointer:
        nonlocal latest
        content = read(decode(location))
        if content is None:
            return ffi.NULL
        latest = ffi.from_buffer(content)
        size[0] = len(latest)
        return latest

    function = callback("onr_data_reader", reader)
    library.onr_options_set_data_reader(options, function, ffi.NULL)
    return function


class OptionsHandle:
    """Options for the library. Whatever is made with them must keep `operators` alive."""

    def __init__(self, options: Options) -> None:
        check_keywords("option", options, Options)
        self.handle = handle = create(library.onr_options_create, library.onr_options_release)
        check = ffi.cast("onr_interrupt_check *", _native.interrupt_check())
        library.onr_options_set_interrupt_check(handle, check, ffi.NULL)
        library.onr_options_set_device(handle, encode(options.get("device", "cpu")))
        library.onr_options_set_precision(handle, encode(options.get("precision", "f32")))
        library.onr_options_set_threads(handle, fitted("threads", options.get("threads", 0), "int"))
        library.onr_options_set_seed(handle, fitted("seed", options.get("seed", 0), "uint64_t"))
        library.onr_options_set_optimize(handle, bool(options.get("optimize", True)))
        if (pool := options.get("thread_pool")) is not None:
            library.onr_options_set_thread_pool(handle, pool._handle)
        if (isa := options.get("isa")) is not None:
            library.onr_options_set_isa(handle, encode(isa))
        if (size := options.get("plan_cache_bytes")) is not None:
            limit = fitted("plan_cache_bytes", size, "size_t")
            library.onr_options_set_plan_cache_bytes(handle, limit)
        if (folder := options.get("data_folder")) is not None:
            library.onr_options_set_data_folder(handle, encode_path(folder))
        if (reader := options.get("data_reader")) is not None:
            self._reader = set_data_reader(handle, reader)
        self.operators = [add_operator(handle, item) for item in options.get("operators", ())]
