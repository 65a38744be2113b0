"""Times one peer on one model in a process of its own, and prints JSON as `onnxrun bench` does.

The peer's libraries are loaded before the clock starts and before memory is first read, so
neither Python nor the size of a wheel counts against it.
"""

import argparse
import ctypes
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Feed = dict[str, NDArray[Any]]
WARM_UP_SHARE = 0.2
FEWEST_RUNS = 5


class Peer(Protocol):
    def open(self, model: Path, feed: Feed, threads: int) -> None:
        """Loads the model and computes its first result."""

    def run(self) -> None: ...

    def outputs(self) -> list[NDArray[Any]]: ...


class OnnxRuntime:
    """All graph optimisations, spinning threads, and inputs and outputs bound once."""

    def __init__(self) -> None:
        # The official wheel reports its use over the network unless told otherwise.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        self.library = onnxruntime

    def open(self, model: Path, feed: Feed, threads: int) -> None:
        options = self.library.SessionOptions()
        options.graph_optimization_level = self.library.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.intra_op_num_threads = threads
        options.inter_op_num_threads = 1
        self.session = self.library.InferenceSession(model, options, ["CPUExecutionProvider"])
        self.binding = self.session.io_binding()
        for name, array in feed.items():
            self.binding.bind_cpu_input(name, array)
        for output in self.session.get_outputs():
            self.binding.bind_output(output.name)
        self.run()

    def run(self) -> None:
        self.session.run_with_iobinding(self.binding)

    def outputs(self) -> list[NDArray[Any]]:
        return list(self.binding.copy_outputs_to_cpu())


class OpenVino:
    """Compiled for the inputs' exact shapes, with the latency hint, and held to float32."""

    def __init__(self) -> None:
        # Without this module the package falls back on a stub that reports nothing.
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
        import openvino

        self.library = openvino
        self.core = openvino.Core()
        self.core.get_versions("CPU")  # Loads the plugin.

    def open(self, model: Path, feed: Feed, threads: int) -> None:
        graph = self.core.read_model(model)
        graph.reshape({name: list(array.shape) for name, array in feed.items()})
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": "f32",
            "INFERENCE_NUM_THREADS": threads,
            # The latency hint alone would stop at one thread for each core.
            "ENABLE_HYPER_THREADING": threads > len(physical_cores()),
        }
        self.request = self.core.compile_model(graph, "CPU", settings).create_infer_request()
        for name, array in feed.items():
            self.request.set_tensor(name, self.library.Tensor(array, shared_memory=True))
        self.run()

    def run(self) -> None:
        self.request.infer(share_outputs=True)

    def outputs(self) -> list[NDArray[Any]]:
        return [tensor.data for tensor in self.request.output_tensors]


class Memcpy:
    """Not an engine but a yardstick: the C library copies the first input on one thread."""

    def open(self, model: Path, feed: Feed, threads: int) -> None:
        source = next(iter(feed.values()))
        self.copy = np.empty_like(source)
        self.arguments = (self.copy.ctypes.data, source.ctypes.data, source.nbytes)
        self.run()

    def run(self) -> None:
        ctypes.memmove(*self.arguments)

    def outputs(self) -> list[NDArray[Any]]:
        return [self.copy]


PEERS: dict[str, Callable[[], Peer]] = {
    "onnxruntime": OnnxRuntime,
    "openvino": OpenVino,
    "memcpy": Memcpy,
}


def physical_cores() -> set[str]:
    """The cores that this process may use, each as the list of its hardware threads."""
    paths = (
        Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        for cpu in os.sched_getaffinity(0)
    )
    return {path.read_text() if path.exists() else str(path) for path in paths}


def memory_mb(field: str) -> float:
    status = Path("/proc/self/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) / 1024


def time_runs(peer: Peer, seconds: float, fewest: int) -> list[float]:
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < fewest or time.perf_counter() < deadline:
        start = time.perf_counter()
        peer.run()
        times.append(time.perf_counter() - start)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("model", type=Path)
    parser.add_argument("--inputs", type=Path, required=True, help="an .npz file, by input name")
    parser.add_argument("--outputs", type=Path, required=True, help="a folder for output_N.npy")
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--seconds", type=float, required=True)
    arguments = parser.parse_args()

    feed = dict(np.load(arguments.inputs))
    peer = PEERS[arguments.peer]()
    idle_mb = memory_mb("VmRSS")
    start = time.perf_counter()
    peer.open(arguments.model, feed, arguments.threads)
    cold = time.perf_counter() - start
    time_runs(peer, WARM_UP_SHARE * arguments.seconds, 1)
    times = time_runs(peer, arguments.seconds, FEWEST_RUNS)
    result = {
        "median_ms": 1000 * statistics.median(times),
        "cold_ms": 1000 * cold,
        "peak_mb": memory_mb("VmHWM") - idle_mb,
    }
    for index, output in enumerate(peer.outputs()):
        np.save(arguments.outputs / f"output_{index}.npy", output)
    print(json.dumps(result))


if __name__ == "__main__":
    main()
