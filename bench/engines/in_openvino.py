"""OpenVINO with the latency hint, a fixed precision, and zero-copy inputs and outputs."""

import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engines import jobs
from engines.jobs import Feed, Job, Setup

# Without this module the package falls back on a stub that reports nothing.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino  # noqa: E402

core = openvino.Core()
core.get_versions("CPU")  # Loads the plugin.


def physical_cores() -> set[str]:
    """The cores that this process may use, each as the list of its hardware threads."""
    paths = (
        Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        for cpu in os.sched_getaffinity(0)
    )
    return {path.read_text() if path.exists() else str(path) for path in paths}


def compile_for(setup: Setup, shapes: dict[str, list[int]]) -> Any:
    graph = core.read_model(setup.subject)
    graph.reshape(shapes)
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": setup.precision,
        "INFERENCE_NUM_THREADS": setup.threads,
        # The latency hint alone would stop at one thread for each core.
        "ENABLE_HYPER_THREADING": setup.threads > len(physical_cores()),
    }
    return core.compile_model(graph, "CPU", settings)


def share(request: Any, feed: Feed) -> None:
    for name, array in feed.items():
        request.set_tensor(name, openvino.Tensor(array, shared_memory=array.size > 0))


class Inference(Job):
    """Compiled for the inputs' exact shapes."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.model = compile_for(setup, {name: list(x.shape) for name, x in setup.feed.items()})
        self.request = self.model.create_infer_request()
        share(self.request, setup.feed)

    def run(self) -> None:
        self.request.infer(share_outputs=True)

    def confirm_settings(self) -> None:
        """OpenVINO silently ignores a precision or instruction-set limit that it cannot meet."""
        steps = [step.get_rt_info() for step in self.model.get_runtime_model().get_ops()]
        kernels = {step["primitiveType"].astype(str) for step in steps}
        if self.setup.is_limited_to_avx2 and any("avx512" in k or "amx" in k for k in kernels):
            raise RuntimeError(f"it was not limited to AVX2: {', '.join(sorted(kernels))}")
        precisions = {step["runtimePrecision"].astype(str) for step in steps}
        if (self.setup.precision == "bf16") != ("bf16" in precisions):
            raise RuntimeError(f"it computed in {', '.join(sorted(precisions))}")

    def outputs(self) -> list[NDArray[Any]]:
        self.confirm_settings()
        return [tensor.data for tensor in self.request.output_tensors]


class Generation(jobs.Generation):
    """Compiled for a batch of one. Two requests take turns, each reading the other's cache."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        shapes = {name: [1, -1] for name in ("input_ids", "attention_mask", "position_ids")}
        shapes |= {name: [size or -1 for size in x.shape] for name, x in self.empty_cache.items()}
        model = compile_for(setup, shapes)
        self.requests = [model.create_infer_request() for _ in range(2)]

    def forget(self) -> None:
        share(self.requests[0], self.empty_cache)

    def step(self, feed: Feed) -> NDArray[Any]:
        request, following = self.requests
        share(request, feed)
        request.infer(share_outputs=True)
        for name, source in self.sources.items():
            following.set_tensor(name, request.get_tensor(source))
        self.requests.reverse()
        return np.asarray(request.get_tensor("logits").data)
