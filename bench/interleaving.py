"""Times engines side by side on a machine whose speed drifts.

Each engine stays loaded in a worker process. They take short turns, with the others stopped so
that their threads cannot spin, and a ratio only ever compares turns of the same round.
"""

import argparse
import contextlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

from engines.jobs import Setup
from environment import BUILD, ROOT, EngineError
from numpy.typing import NDArray
from results import Measurement, Row

TURN_SECONDS = 0.06

Outputs = list[NDArray[Any]]
# Records in a measurement how far its outputs are from the expected ones.
Checker = Callable[[Measurement, Outputs], None]


@dataclass(frozen=True)
class Entry:
    engine: str
    # A class of that engine's module in engines/.
    job: str
    setup: Setup


class Worker:
    """A handle on a worker.py process, which is stopped except while it serves a request."""

    def __init__(self, entry: Entry, options: argparse.Namespace) -> None:
        variables = os.environ | {
            "ONNXRUN_LIBRARY": str(options.library),
            "PYTHONPATH": f"{BUILD / 'site-packages'}:{ROOT / 'models'}",
            # NumPy's own threads would spin for a while after it loads.
            "OPENBLAS_NUM_THREADS": "1",
        }
        if entry.setup.is_limited_to_avx2:
            variables |= {"ONEDNN_MAX_CPU_ISA": "AVX2", "OV_CPU_MAX_ISA": "AVX2"}
        self.log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115 (See close.)
        self.process = subprocess.Popen(
            [sys.executable, ROOT / "bench" / "worker.py", entry.engine],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            env=variables,
            pipesize=1 << 20,
        )

    def ask(self, *request: Any) -> Any:
        assert self.process.stdin and self.process.stdout
        self.process.send_signal(signal.SIGCONT)
        try:
            pickle.dump(request, self.process.stdin, pickle.HIGHEST_PROTOCOL)
            self.process.stdin.flush()
            reply = pickle.load(self.process.stdout)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            status = self.process.wait()
            self.log.seek(0)
            raise EngineError.of_exit(status, self.log.read()) from None
        self.process.send_signal(signal.SIGSTOP)
        return reply

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()
        self.log.close()


class WorkerGroup:
    """One worker for each label, kept alive from one comparison to the next."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.workers: dict[str, Worker] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self.workers.values():
            worker.close()

    def ask_each(self, row: Row, number: int, *request: Any) -> Iterator[tuple[str, Any]]:
        """Sends a request to each worker that has not failed. The order rotates with the round."""
        for label in turn_order(row, number):
            with self.noting_failure(label, row[label]):
                yield label, self.workers[label].ask(*request)

    @contextlib.contextmanager
    def noting_failure(self, label: str, measurement: Measurement) -> Iterator[None]:
        try:
            yield
        except EngineError as error:
            measurement.failure = str(error)
            self.workers.pop(label).close()

    def open(self, entries: dict[str, Entry], row: Row, number: int = 0) -> dict[str, float]:
        """Returns each worker's milliseconds to its first result."""
        times = {}
        for label in turn_order(row, number):
            entry = entries[label]
            if label not in self.workers:
                self.workers[label] = Worker(entry, self.options)
            with self.noting_failure(label, row[label]):
                times[label] = self.workers[label].ask("open", entry.job, entry.setup)
        return times

    def try_open(self, label: str, entry: Entry) -> Measurement:
        """For many small jobs in a row: the worker outlives a model that its engine refuses."""
        measurement = Measurement()
        if label not in self.workers:
            self.workers[label] = Worker(entry, self.options)
        with self.noting_failure(label, measurement):
            reply = self.workers[label].ask("try_open", entry.job, entry.setup)
            if isinstance(reply, str):
                measurement.failure = reply
            else:
                measurement.facts = reply
        return measurement

    def finish(self, row: Row) -> dict[str, Outputs]:
        for label, peak_mb in self.ask_each(row, 0, "peak_mb"):
            for metrics in row[label].rounds:
                metrics.setdefault("peak_mb", peak_mb)
        outputs = {}
        for label, reply in self.ask_each(row, 0, "finish"):
            outputs[label], row[label].facts = reply
        return outputs

    def compare(self, entries: dict[str, Entry], fewest: int = 0) -> tuple[Row, dict[str, Outputs]]:
        """Runs rounds for the time that the options allow, and at least `fewest` of them."""
        row = {label: Measurement() for label in entries}
        self.open(entries, row)
        deadline = time.perf_counter() + self.options.seconds * len(entries)
        number = 0
        while turn_order(row, 0) and (
            number < max(fewest, self.options.rounds) or time.perf_counter() < deadline
        ):
            for label, milliseconds in self.ask_each(row, number, "time", TURN_SECONDS):
                row[label].rounds.append({"median_ms": milliseconds})
            number += 1
        return row, self.finish(row)


def turn_order(row: Row, number: int) -> list[str]:
    labels = [label for label in row if not row[label].failure]
    first = number % max(len(labels), 1)
    return labels[first:] + labels[:first]


def compare_warm(
    entries: dict[str, Entry], check_outputs: Checker, options: argparse.Namespace, fewest: int = 0
) -> Row:
    with WorkerGroup(options) as group:
        row, outputs = group.compare(entries, fewest)
    for label, actual in outputs.items():
        check_outputs(row[label], actual)
    return row


def compare_cold(
    entries: dict[str, Entry], check_outputs: Checker, options: argparse.Namespace
) -> Row:
    """Each round has new processes. Peak memory is read after a further run."""
    row = {label: Measurement() for label in entries}
    for number in range(options.rounds):
        with WorkerGroup(options) as group:
            for label, milliseconds in group.open(entries, row, number).items():
                row[label].rounds.append({"cold_ms": milliseconds})
            for label, milliseconds in group.ask_each(row, number, "time", 0):
                row[label].rounds[-1]["median_ms"] = milliseconds
            for label, actual in group.finish(row).items():
                check_outputs(row[label], actual)
    return row
