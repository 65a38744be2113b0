"""ONNX Runtime with all optimisations, spinning threads, and inputs and outputs bound once."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engines import jobs, onnxruntime_c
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


class SessionCalls(jobs.SessionCalls):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.session = open_session(setup)


class Sweep(jobs.Sweep):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.session = open_session(setup)

    def first_output(self, feed: Feed) -> NDArray[Any]:
        return np.asarray(self.session.run(None, feed)[0])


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


class Calls(jobs.Calls):
    def __init__(self, setup: Setup) -> None:
        self.session = onnxruntime_c.Session(setup.subject, setup.threads, setup.feed)
        self.repeat = jobs.repeat_function(setup, "repeat_onnxruntime", 4)
        self.session.run()

    def run(self) -> None:
        handles = self.session.handle, self.session.run_options, self.session.binding
        if not self.repeat(onnxruntime_c.function("RunWithBinding"), *handles, self.units):
            raise RuntimeError("RunWithBinding failed")

    def outputs(self) -> list[NDArray[Any]]:
        return self.session.outputs()
