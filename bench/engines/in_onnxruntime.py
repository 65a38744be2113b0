"""ONNX Runtime with all optimisations, spinning threads, and inputs and outputs bound once."""

import ctypes
import os
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engines import jobs
from engines.jobs import Feed, Job, Setup

# The official wheel reports its use over the network unless told otherwise before it loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime


def open_session(setup: Setup) -> Any:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = setup.threads
    options.inter_op_num_threads = 1
    for name, size in setup.sizes.items():
        options.add_free_dimension_override_by_name(name, size)
    return onnxruntime.InferenceSession(setup.subject, options, ["CPUExecutionProvider"])


class Inference(Job):
    def __init__(self, setup: Setup) -> None:
        self.session = open_session(setup)
        self.binding = self.session.io_binding()
        for name, array in setup.feed.items():
            self.binding.bind_cpu_input(name, array)
        for output in self.session.get_outputs():
            self.binding.bind_output(output.name)

    def run(self) -> None:
        self.session.run_with_iobinding(self.binding)

    def outputs(self) -> list[NDArray[Any]]:
        return list(self.binding.copy_outputs_to_cpu())


class Generation(jobs.Generation):
    """The input and output arrays are zero-copy views of the session's memory."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.session = open_session(setup)
        self.names = ["logits", *self.sources.values()]

    def forget(self) -> None:
        self.cache = self.empty_cache

    def step(self, feed: Feed) -> NDArray[Any]:
        logits, *present = self.session.run(self.names, feed | self.cache)
        self.cache = dict(zip(self.sources, present, strict=True))
        return np.asarray(logits)


# The wheel has the C library but not its header. These are indices into OrtApi, which each
# release only appends to.
API_VERSION = 4
FUNCTIONS = {
    "GetErrorMessage": 2,
    "CreateEnv": 3,
    "CreateSession": 7,
    "CreateSessionOptions": 10,
    "SetIntraOpNumThreads": 24,
    "CreateRunOptions": 39,
    "CreateTensorWithDataAsOrtValue": 49,
    "CreateCpuMemoryInfo": 69,
    "RunWithBinding": 133,
    "CreateIoBinding": 134,
    "BindInput": 136,
    "BindOutput": 137,
}
LOG_ERRORS = c_int(3)
FLOAT = c_int(1)


class Calls(Job):
    """The C API, on a model with one float input and one output of the same shape."""

    units = jobs.REPEATS

    def __init__(self, setup: Setup) -> None:
        path = next(Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so*"))
        base = ctypes.CDLL(str(path)).OrtGetApiBase
        base.restype = POINTER(ctypes.CFUNCTYPE(POINTER(c_void_p), ctypes.c_uint32))
        self.table = base()[0](API_VERSION)
        options = self.create("CreateSessionOptions")
        self.call("SetIntraOpNumThreads", options, c_int(setup.threads))
        environment = self.create("CreateEnv", LOG_ERRORS, c_char_p(b"bench"))
        model = c_char_p(os.fsencode(setup.subject))
        self.session = self.create("CreateSession", environment, model, options)
        self.binding = self.create("CreateIoBinding", self.session)
        self.run_options = self.create("CreateRunOptions")
        self.y = np.zeros_like(setup.feed["x"])
        self.call("BindInput", self.binding, c_char_p(b"x"), self.borrow(setup.feed["x"]))
        self.call("BindOutput", self.binding, c_char_p(b"y"), self.borrow(self.y))
        self.repeat = jobs.repeat_function(setup, "repeat_onnxruntime", 4)

    def function(self, name: str, result: Any) -> Any:
        return ctypes.CFUNCTYPE(result)(self.table[FUNCTIONS[name]])

    def call(self, name: str, *arguments: Any) -> None:
        if error := self.function(name, c_void_p)(*arguments):
            message = self.function("GetErrorMessage", c_char_p)(c_void_p(error))
            raise RuntimeError(f"{name}: {message.decode()}")

    def create(self, name: str, *arguments: Any) -> c_void_p:
        created = c_void_p()
        self.call(name, *arguments, byref(created))
        return created

    def borrow(self, array: NDArray[Any]) -> c_void_p:
        memory = self.create("CreateCpuMemoryInfo", c_int(0), c_int(0))
        data = c_void_p(array.ctypes.data), c_size_t(array.nbytes)
        shape = (ctypes.c_int64 * array.ndim)(*array.shape), c_size_t(array.ndim)
        return self.create("CreateTensorWithDataAsOrtValue", memory, *data, *shape, FLOAT)

    def run(self) -> None:
        run = self.table[FUNCTIONS["RunWithBinding"]]
        if not self.repeat(run, self.session, self.run_options, self.binding, self.units):
            raise RuntimeError("RunWithBinding failed")

    def outputs(self) -> list[NDArray[Any]]:
        return [self.y]
