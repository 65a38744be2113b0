"""ONNX Runtime's profile: a JSON file of events in Chrome's tracing format."""

import contextlib
import json
import os
import threading
import time
from collections.abc import Iterator
from typing import Any

from onnxrun._library import library
from onnxrun._profile import read_steps
from onnxrun._runner import Runner


class Profiler:
    def __init__(self, prefix: str, provider: str) -> None:
        self.start_ns = time.time_ns()
        moment = time.strftime("%Y-%m-%d_%H-%M-%S")
        self._path = f"{prefix}_{moment}_{self.start_ns // 10**6 % 1000:03}.json"
        self._provider = provider
        self._events: list[dict[str, Any]] = []

    @contextlib.contextmanager
    def recording(self, runner: Runner) -> Iterator[None]:
        """Adds the runner's next run. Its steps have no start times, and are laid end to end."""
        library.onr_context_set_profiling(runner.handle, True)
        start = self._microseconds()
        try:
            yield
            self._add("Session", "model_run", start, self._microseconds() - start)
            for step in read_steps(library.onr_context_plan_step, runner.handle):
                duration = step.seconds * 1e6
                details = {
                    "op_name": step.operator,
                    "kernel": step.kernel,
                    "provider": self._provider,
                }
                self._add("Node", f"{step.node}_kernel_time", start, duration, **details)
                start += duration
        finally:
            library.onr_context_set_profiling(runner.handle, False)

    def write(self) -> str:
        with open(self._path, "w") as file:
            file.write("[\n" + ",\n".join(map(json.dumps, self._events)) + "\n]\n")
        return self._path

    def _microseconds(self) -> float:
        return (time.time_ns() - self.start_ns) / 1000

    def _add(self, category: str, name: str, start: float, duration: float, **details: str) -> None:
        place = {"pid": os.getpid(), "tid": threading.get_native_id()}
        times = {"ph": "X", "ts": round(start), "dur": round(duration)}
        self._events.append({"cat": category, "name": name, **place, **times, "args": details})
