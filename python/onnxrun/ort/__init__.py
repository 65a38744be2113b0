"""ONNX Runtime's Python API, on onnxrun. docs/guides/from-onnx-runtime.md lists what differs.

import onnxrun.ort as ort
(logits,) = ort.InferenceSession("net.onnx").run(None, {"image": images})
"""

from importlib.machinery import PathFinder

from onnxrun.ort import capi
from onnxrun.ort._binding import IOBinding
from onnxrun.ort._enums import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    OrtAllocatorType,
    OrtExecutionProviderDevicePolicy,
    OrtMemType,
)
from onnxrun.ort._metadata import ModelMetadata, NodeArg
from onnxrun.ort._options import RunOptions, SessionOptions
from onnxrun.ort._process import (
    OrtArenaCfg,
    create_and_register_allocator,
    create_and_register_allocator_v2,
    disable_telemetry_events,
    enable_telemetry_events,
    get_build_info,
    get_version_string,
    has_collective_ops,
    preload_dlls,
    print_debug_info,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_global_thread_pool_sizes,
    set_seed,
)
from onnxrun.ort._providers import (
    get_all_providers,
    get_available_providers,
    get_device,
    get_ep_devices,
)
from onnxrun.ort._session import InferenceSession
from onnxrun.ort._values import OrtDevice, OrtMemoryInfo, OrtValue

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtAllocatorType",
    "OrtArenaCfg",
    "OrtDevice",
    "OrtExecutionProviderDevicePolicy",
    "OrtMemType",
    "OrtMemoryInfo",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "capi",
    "create_and_register_allocator",
    "create_and_register_allocator_v2",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_ep_devices",
    "get_version_string",
    "has_collective_ops",
    "preload_dlls",
    "print_debug_info",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "set_seed",
]
__version__ = get_version_string()

# ONNX Runtime's tools, such as onnxruntime.quantization, are plain Python over this API. Where they
# are installed, they stay importable when this module stands in for their package.
if _installed := PathFinder.find_spec("onnxruntime"):
    __path__.extend(_installed.submodule_search_locations or ())
