"""Single activations beside PyTorch, and beside a copy of as many floats."""

import argparse
import sys
from collections.abc import Sequence

import model_cases
import numpy as np
import results
from engines.jobs import Setup
from interleaving import Entry, WorkerGroup
from results import Row, Rows

from parts.part import Part, Target

ACTIVATIONS = ("Shrink", "HardSigmoid", "Selu", "SiLU")
JOBS = {"forward": "Forward", "backward": "Backward", "both": "RoundTrip"}
NAMES = [f"{activation}-{direction}" for activation in ACTIVATIONS for direction in JOBS]


def measure(names: Sequence[str], options: argparse.Namespace) -> Rows:
    if unknown := set(names) - set(NAMES):
        print(f"{unknown.pop()} is not one of {', '.join(NAMES)}", file=sys.stderr)
        sys.exit(2)
    (identity,) = model_cases.each_case(["identity"], options)
    feed = model_cases.stored(identity, "input")
    copy = Entry("onnxrun", "Inference", Setup(str(identity / "model.onnx"), options.threads, feed))
    cotangent = np.random.default_rng(1).normal(size=feed["x"].shape).astype(np.float32)
    # There are many rows, and a turn holds hundreds of runs.
    shorter = argparse.Namespace(**vars(options) | {"seconds": options.seconds / 2})
    rows = {}
    with WorkerGroup(shorter) as group:
        for name in names:
            activation, direction = name.split("-")
            setup = Setup(activation, options.threads, feed | {"cotangent": cotangent})
            entries = {each: Entry(each, JOBS[direction], setup) for each in ("onnxrun", "pytorch")}
            rows[name], outputs = group.compare(entries | {"A copy": copy})
            if "onnxrun" in outputs:
                ours = rows[name]["onnxrun"]
                ours.check(outputs["onnxrun"], outputs.get("pytorch"), model_cases.TOLERANCE)
    return rows


def tables(rows: Rows) -> list[str]:
    def over_copy(row: Row) -> str:
        return results.ratio_text(results.peer_ratio(row, peers=["A copy"]))

    caption = "Activations of 1000 x 1000 floats, in ms. Both is forward, a sum and backward."
    more = [("Over the copy", over_copy), results.error_column("onnxrun")]
    return [results.ratio_table(caption, rows, more=more)]


def targets(rows: Rows) -> list[Target]:
    return [
        Target(
            f"{activation}, worst direction",
            1.0,
            results.worst_ratio({each: rows[f"{activation}-{each}"] for each in JOBS}),
        )
        for activation in ACTIVATIONS
    ]


PART = Part(
    "Four activations, forward and backward, beside PyTorch", NAMES, measure, tables, targets
)
