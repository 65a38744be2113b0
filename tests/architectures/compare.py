"""Runs one export in onnxrun and ONNX Runtime, and compares both with PyTorch's stored results."""

import json
import math
import time
from dataclasses import dataclass, field

import numpy as np

# The largest difference from PyTorch, as a share of the largest value of that output.
TOLERANCE = 1e-4


@dataclass
class Outcome:
    """How one engine did on the runs of one export."""

    errors: list[float] = field(default_factory=list)
    traces: list[int] = field(default_factory=list)
    compiles: list[int] = field(default_factory=list)
    seconds: float = math.nan
    message: str = ""

    def matches(self, number):
        return self.errors[number] <= TOLERANCE


def relative_error(actual, expected):
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        raise ValueError(
            f"gives {actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}"
        )
    if np.array_equal(actual, expected):
        return 0.0
    if expected.dtype.kind != "f" or not np.isfinite(actual).all() or not expected.any():
        return math.inf
    return float(np.abs(actual - expected).max() / np.abs(expected).max())


class Ours:
    def __init__(self, path):
        import onnxrun

        self.model = onnxrun.Model(path, threads=1)
        self.inputs = [port.name for port in self.model.inputs]

    def run(self, feed):
        return self.model.run(feed)

    def counters(self):
        return self.model.counters


class Peer:
    def __init__(self, path):
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        self.session = onnxruntime.InferenceSession(path, options)
        self.inputs = [port.name for port in self.session.get_inputs()]

    def run(self, feed):
        names = [port.name for port in self.session.get_outputs()]
        return dict(zip(names, self.session.run(names, feed), strict=True))

    def counters(self):
        return {"traces": 0, "compiles": 0}


def processor_seconds(engine, feed):
    times = []
    for _ in range(3):
        start = time.process_time()
        engine.run(feed)
        times.append(time.process_time() - start)
    return min(times)


def try_engine(open_engine, path, runs, feedback):
    outcome = Outcome()
    try:
        engine = open_engine(path)
    except Exception as error:
        return Outcome([math.inf] * len(runs), message=str(error))
    outputs = {}
    for number, run in enumerate(runs):
        feed = {name: run[name] for name in engine.inputs}
        if number > 1:
            feed |= {name: outputs[source] for name, source in feedback.items() if outputs}
        before = engine.counters()
        try:
            outputs = engine.run(feed)
            expected = [name for name in run if name.startswith("output_")]
            outcome.errors.append(max(relative_error(outputs[n], run[n]) for n in expected))
        except Exception as error:
            outputs = {}
            outcome.errors.append(math.inf)
            outcome.message = outcome.message or f"run {number}: {error}"
        outcome.traces.append(engine.counters()["traces"] - before["traces"])
        outcome.compiles.append(engine.counters()["compiles"] - before["compiles"])
    if outcome.matches(0):
        outcome.seconds = processor_seconds(engine, {name: runs[0][name] for name in engine.inputs})
    return outcome


def verdict(ours, peer):
    """Blames the export only for the runs on which ONNX Runtime does not match PyTorch either."""
    missed = [number for number in range(len(ours.errors)) if not ours.matches(number)]
    if not missed:
        return "pass"
    if any(peer.matches(number) for number in missed):
        return "FAIL"
    return "bad-export" if 0 in missed else "fixed-size"


def counts(numbers):
    """Those of the first three runs, then the sum of the rest."""
    return "+".join(map(str, numbers[:3] + ([sum(numbers[3:])] if numbers[3:] else [])))


def compare(folder):
    """Returns the verdict on an export, and the rest of its row in the table."""
    record = json.loads((folder / "export.json").read_text())
    if "error" in record:
        return "no-export", record["error"]
    runs = [dict(np.load(path)) for path in sorted(folder.glob("run_*.npz"))]
    ours = try_engine(Ours, folder / "model.onnx", runs, record["feedback"])
    peer = try_engine(Peer, folder / "model.onnx", runs, record["feedback"])
    note = ours.message or (peer.message and f"ONNX Runtime: {peer.message}")
    return verdict(ours, peer), (
        f"{max(ours.errors):7.0e} {max(peer.errors):7.0e} {counts(ours.traces):>10} "
        f"{counts(ours.compiles):>10} {ours.seconds / peer.seconds:5.1f} "
        f"{' '.join(note.split())[:240]}"
    )
