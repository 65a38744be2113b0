"""Execution providers, as onnxrun's devices."""

import functools
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import onnxrun
from onnxrun.ort import _errors

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"

Providers: TypeAlias = Sequence[str | tuple[str, Mapping[Any, Any]]] | None
ProviderOptions: TypeAlias = Sequence[Mapping[Any, Any]] | None
# The providers of a session, first choice first, each with its options.
Chosen: TypeAlias = dict[str, dict[str, str]]

# Programs check a user's choice against these before they make a session.
_KNOWN = (
    *(
        "Tensorrt",
        "CUDA",
        "MIGraphX",
        "OpenVINO",
        "Dnnl",
        "VitisAI",
        "QNN",
        "Nnapi",
        "VSINPU",
        "Js",
    ),
    *("CoreML", "Dml", "Rknpu", "WebNN", "WebGpu", "Xnnpack", "CANN", "Azure", "CPU"),
)


@functools.cache
def _has_gpu() -> bool:
    try:
        onnxrun.Graph(device="cuda")
    except onnxrun.Error:
        return False
    return True


def get_all_providers() -> list[str]:
    return [f"{name}ExecutionProvider" for name in _KNOWN]


def get_available_providers() -> list[str]:
    return [CUDA, CPU] if _has_gpu() else [CPU]


def get_ep_devices() -> list[Any]:
    """These are for plug-in providers, of which there are none."""
    return []


def get_device() -> str:
    return "GPU" if _has_gpu() else "CPU"


def _pair_up(providers: Providers, options: ProviderOptions) -> list[tuple[str, Mapping[Any, Any]]]:
    given: list[Any] = [providers] if isinstance(providers, str) else list(providers or ())
    if given and options is not None:
        if len(given) != len(options):
            raise ValueError("'providers' and 'provider_options' must have the same length")
        given = list(zip(given, options, strict=True))
    pairs: list[tuple[str, Mapping[Any, Any]]] = []
    for provider in given:
        match provider:
            case str(name):
                pairs.append((name, {}))
            case (str(name), Mapping() as settings):
                pairs.append((name, settings))
            case _:
                raise ValueError(f"a provider is a name or (name, dict), and not {provider!r}")
    return pairs


def choose_providers(providers: Providers, options: ProviderOptions) -> Chosen:
    """Those that are available, and then the CPU. Only a request for another looks for a GPU."""
    chosen: Chosen = {}
    for name, settings in _pair_up(providers, options):
        if name == CPU or name in get_available_providers():
            chosen.setdefault(name, {str(key): str(value) for key, value in settings.items()})
        else:
            # Programs filter this warning by its text.
            available = ", ".join(get_available_providers())
            warnings.warn(
                f"Specified provider '{name}' is not in available provider names."
                f"Available providers: '{available}'",
                stacklevel=4,
            )
    return chosen | {CPU: {}}


def device_of(chosen: Chosen) -> str:
    if next(iter(chosen)) == CPU:
        return "cpu"
    if chosen[CUDA].get("user_compute_stream", "0") != "0":
        raise _errors.NotImplemented.saying("onnxrun cannot run on a user_compute_stream")
    return f"cuda:{chosen[CUDA].get('device_id', 0)}"
