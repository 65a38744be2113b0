"""Times one case in onnxrun and in ONNX Runtime, each in its worker process, and checks it."""

import dataclasses
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import results
from engines.jobs import Setup
from interleaving import Entry, WorkerGroup
from onnx.reference import ReferenceEvaluator
from results import Arrays, Measurement, Row

from operators.case import FLOAT, make_model
from operators.catalog import Case

# ONNX Runtime on another model, where it has no kernel for the case itself.
STAND_IN = "stand-in"
TURN_SECONDS = 0.001
# A case that seems slower gets more rounds of these. A woken thread may miss a short turn.
LONG_TURN_SECONDS = 0.01
# A first run is cancelled after this long, plus this many of the peer's runs.
PATIENCE_SECONDS = 0.5
PATIENCE_RUNS = 30
# No more rounds are started once onnxrun's runs would pass this.
CASE_MILLISECONDS = 100
TOLERANCES = {"float16": 5e-3, "bfloat16": 4e-2, "float32": 2e-4, "float64": 2e-4}


def difference(actual: Arrays, expected: Arrays) -> float:
    """As results.relative_error(), for any type, and quick where the results are the same."""
    if len(actual) != len(expected):
        return math.inf
    worst = 0.0
    for one, reference in zip(actual, expected, strict=True):
        if one.shape != reference.shape or one.dtype.kind in "OU":
            worst = max(worst, 0.0 if np.array_equal(one, reference) else math.inf)
        elif one.tobytes() != reference.tobytes():
            worst = max(worst, results.relative_error([one], [reference.astype(np.float64)]))
    return worst


def check(case: Case, measurement: Measurement, actual: Arrays, expected: Arrays) -> None:
    by_type = (TOLERANCES.get(name, 0) for name in (case.type, *(a.dtype.name for a in actual)))
    # Finite, so that even a random result must have the right shape.
    tolerance = min(max(case.variant.tolerance, *by_type), 1e30)
    measurement.check(actual, expected, tolerance, difference)


def peer_models(case: Case) -> Iterator[tuple[str, Any]]:
    """What else ONNX Runtime is offered if it cannot load the case itself."""
    if case.needs_peer:
        return
    variant = case.variant
    if variant.stand_in:
        variant = dataclasses.replace(
            variant, operator="Identity", opset=23, nodes=variant.stand_in
        )
        yield STAND_IN, make_model(variant, case.type)
    if case.type not in (FLOAT, "string"):
        yield STAND_IN, make_model(variant, case.type, widened=True)


class CaseTimer:
    def __init__(self, group: WorkerGroup, scratch: Path, repeater: str) -> None:
        self.group = group
        self.path = scratch / "case.onnx"
        self.repeater = repeater

    def open(self, label: str, made: Any, time_limit: float = 0) -> Measurement:
        """Loads a model and runs it. The measurement holds that run's time, or the failure."""
        model, feed = made
        # An engine may have mapped the last file.
        self.path.unlink(missing_ok=True)
        self.path.write_bytes(model.SerializeToString())
        threads = self.group.options.threads
        setup = Setup(str(self.path), threads, feed, repeater=self.repeater, time_limit=time_limit)
        engine = "onnxrun" if label == "onnxrun" else "onnxruntime"
        return self.group.try_open(label, Entry(engine, "Calls", setup))

    def open_peer(self, case: Case, made: Any) -> Row:
        if not (peer := self.open("onnxruntime", made)).failure:
            return {"onnxruntime": peer}
        for label, other in peer_models(case):
            if not (peer := self.open(label, other)).failure:
                return {label: peer}
        return {}

    def take_turns(self, row: Row, rounds: int, seconds: float) -> None:
        first_ms = row["onnxrun"].facts["first_ms"]
        for number in range(max(1, min(rounds, int(CASE_MILLISECONDS / first_ms)))):
            for label, milliseconds in self.group.ask_each(row, number, "fastest", seconds):
                row[label].rounds.append({"median_ms": milliseconds})

    def measure(self, case: Case, rounds: int) -> Row | None:
        """None for a rare type that ONNX Runtime lacks."""
        made = make_model(case.variant, case.type)
        peers = self.open_peer(case, made)
        if not peers and case.needs_peer:
            return None
        peer_ms = sum(peer.facts["first_ms"] for peer in peers.values())
        ours = self.open("onnxrun", made, PATIENCE_SECONDS + PATIENCE_RUNS * peer_ms / 1000)
        row = {"onnxrun": ours} | peers
        if ours.failure:
            return row
        if ours.facts["was_cancelled"]:
            ours.rounds.append({"median_ms": ours.facts["first_ms"]})
            for label, milliseconds in self.group.ask_each(peers, 0, "fastest", TURN_SECONDS):
                row[label].rounds.append({"median_ms": milliseconds})
            return row
        self.take_turns(row, rounds, TURN_SECONDS)
        if (results.peer_ratio(row, peers=["onnxruntime"]) or 0) > 1:
            self.take_turns(row, 2 * rounds, LONG_TURN_SECONDS)
        outputs = {label: reply[0] for label, reply in self.group.ask_each(row, 0, "finish")}
        if actual := outputs.pop("onnxrun", None):
            try:
                expected = next(iter(outputs.values()), None) or reference_outputs(*made)
                check(case, ours, actual, expected)
            except Exception as error:
                ours.failure = f"nothing to check against: {str(error)[:80]}"
        return row


def reference_outputs(model: Any, feed: dict[str, Any]) -> Arrays:
    return [np.asarray(output) for output in ReferenceEvaluator(model).run(None, feed)]
