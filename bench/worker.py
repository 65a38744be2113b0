"""One engine in a process of its own, which times what it is asked to. interleaving.py starts it.

Requests and replies are pickled on the standard streams. The engine's libraries and the inputs are
loaded before a clock starts or memory is first read, so neither they nor Python are counted.
"""

import ctypes
import importlib
import itertools
import math
import os
import pickle
import signal
import statistics
import sys
import time
from pathlib import Path
from typing import Any

from engines.jobs import CONTINUED_TOKENS, Continuation, Job, Setup
from numpy.typing import NDArray

PR_SET_PDEATHSIG = 1
# The call from Python and the clock are then under a hundredth of a run.
SHORTEST_RUN_SECONDS = 2e-4
# Filling the caches is a small part of a run that takes longer.
LONG_RUN_SECONDS = 5e-3


def memory_mb(field: str) -> float:
    status = Path("/proc/self/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) / 1024


class Timer:
    """Its methods are the requests."""

    def __init__(self, engine: str) -> None:
        self.jobs = importlib.import_module(f"engines.in_{engine}")
        self.idle_mb = memory_mb("VmRSS")

    def open(self, job: str, setup: Setup) -> float:
        """Returns the milliseconds to the first result."""
        # The job may borrow the inputs.
        self.setup = setup
        Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak so far.
        self.idle_mb = memory_mb("VmRSS")
        start = time.perf_counter()
        self.job: Job = getattr(self.jobs, job)(setup)
        self.job.reset()
        self.job.run()
        return 1000 * (time.perf_counter() - start)

    def time(self, seconds: float) -> float:
        """Returns the median milliseconds of a unit, in as many runs as fit, or in one."""
        times: list[float] = []
        deadline = time.perf_counter() + seconds
        while not times or time.perf_counter() < deadline:
            self.job.reset()
            start = time.perf_counter()
            self.job.run()
            times.append(time.perf_counter() - start)
        # The first run finds another engine's data in the caches.
        return 1000 * statistics.median(times[1:] or times) / self.job.units

    def time_continuation(self, prompt: list[int]) -> dict[str, float]:
        assert isinstance(self.job, Continuation)
        self.job.reset()
        times = [time.perf_counter()]
        self.job.begin(prompt)
        times.append(time.perf_counter())
        for _ in range(CONTINUED_TOKENS):
            self.job.step()
            times.append(time.perf_counter())
        first, *later = (1000 * (end - start) for start, end in itertools.pairwise(times))
        return {"prompt_ms": first, "token_ms": statistics.median(later)}

    def try_open(self, job: str, setup: Setup) -> dict[str, float] | str:
        """Opens a job of Calls, and fits its units to its speed. Returns facts, or the error."""
        vars(self).pop("job", None)
        self.setup = setup
        # A lone thread's processor time leaves out whatever else the machine is doing.
        self.clock = time.thread_time if setup.threads == 1 else time.perf_counter
        start = self.clock()
        try:
            self.job = getattr(self.jobs, job)(setup)
            self.job.units = 1
            seconds = self.time_run()
        except TimeoutError:
            return {"first_ms": 1000 * (self.clock() - start), "was_cancelled": True}
        except Exception as error:
            return str(error)
        if seconds < SHORTEST_RUN_SECONDS:
            self.job.units = math.ceil(SHORTEST_RUN_SECONDS / seconds)
            self.job.units = math.ceil(SHORTEST_RUN_SECONDS * self.job.units / self.time_run())
        return {"first_ms": 1000 * seconds, "was_cancelled": False}

    def time_run(self) -> float:
        start = self.clock()
        self.job.run()
        return self.clock() - start

    def fastest(self, seconds: float) -> float:
        """Returns the least milliseconds of a unit. A short run is made at least twice."""
        times = [self.time_run()]
        while sum(times) < seconds or (len(times) == 1 and times[0] < LONG_RUN_SECONDS):
            times.append(self.time_run())
        return 1000 * min(times) / self.job.units

    def peak_mb(self) -> float:
        return memory_mb("VmHWM") - self.idle_mb

    def finish(self) -> tuple[list[NDArray[Any]], dict[str, float]]:
        resident = {"resident_mb": memory_mb("VmRSS") - self.idle_mb}
        return self.job.outputs(), self.job.facts() | resident


def main() -> None:
    # While it is stopped it could not notice that its parent is gone.
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    timer = Timer(sys.argv[1])
    while sys.stdin.buffer.peek():  # type: ignore[union-attr]
        request, *arguments = pickle.load(sys.stdin.buffer)
        pickle.dump(getattr(timer, request)(*arguments), replies, pickle.HIGHEST_PROTOCOL)
        replies.flush()


if __name__ == "__main__":
    main()
