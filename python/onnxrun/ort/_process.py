"""Settings for all the sessions of a process."""

import os

import onnxrun

# The release of ONNX Runtime whose API this follows. Packages compare it with what they need.
_API_VERSION = "1.32.0"


class _Defaults:
    seed: int | None = None
    threads = onnxrun.available_cores()
    # It starts no thread before a run needs one.
    pool = onnxrun.ThreadPool(threads)


def set_seed(seed: int) -> None:
    """Fixes the random operators of the sessions that are made from now on."""
    _Defaults.seed = seed % 2**64


def choose_seed() -> int:
    return int.from_bytes(os.urandom(8)) if _Defaults.seed is None else _Defaults.seed


def set_global_thread_pool_sizes(
    intra_op_num_threads: int = 0, inter_op_num_threads: int = 0
) -> None:
    """Sizes the pool that later sessions share."""
    _Defaults.threads = max(intra_op_num_threads, 0) or onnxrun.available_cores()
    _Defaults.pool = onnxrun.ThreadPool(_Defaults.threads)


def choose_pool(threads: int) -> onnxrun.ThreadPool:
    """A session that asks for few threads gets its own, so that several can fill the machine."""
    return onnxrun.ThreadPool(threads) if 0 < threads < _Defaults.threads else _Defaults.pool


def get_version_string() -> str:
    return _API_VERSION


def get_build_info() -> str:
    return f"onnxrun {onnxrun.__version__}, with the API of ONNX Runtime {_API_VERSION}"


def print_debug_info() -> None:
    print(get_build_info())


def has_collective_ops() -> bool:
    return False


def _accept(*arguments: object, **keywords: object) -> None:
    """Does nothing: onnxrun has no log or telemetry, and finds its own libraries and memory."""


set_default_logger_severity = set_default_logger_verbosity = _accept
enable_telemetry_events = disable_telemetry_events = _accept
create_and_register_allocator = create_and_register_allocator_v2 = _accept
preload_dlls = _accept


class OrtArenaCfg:
    """Accepted and ignored, since each plan sizes its own arena."""

    __init__ = _accept
