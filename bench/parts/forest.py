"""A forest of 300 trees of depth 6, on many rows and on one."""

import argparse
import tempfile
from collections.abc import Sequence
from pathlib import Path

import model_cases
import results
from engines.jobs import Setup
from environment import compile_repeater
from interleaving import Entry, compare_warm
from results import Rows

from parts.calls import ENGINES
from parts.part import Part, Target

# The rows, the job that times them, and the target.
CASES = {"100000-rows": (100_000, "Inference", 0.15), "one-row": (1, "Calls", 0.7)}


def measure(names: Sequence[str], options: argparse.Namespace) -> Rows:
    rows = {}
    (case,) = model_cases.each_case(["forest"], options)
    samples, (predictions,) = model_cases.stored(case, "input"), model_cases.stored_outputs(case)
    with tempfile.TemporaryDirectory() as scratch:
        repeater = compile_repeater(Path(scratch))
        for name, (count, job, _) in CASES.items():
            if name in names:
                feed = {"x": samples["x"][:count]}
                setup = Setup(str(case / "model.onnx"), options.threads, feed, repeater=repeater)
                entries = {engine: Entry(engine, job, setup) for engine in ENGINES}
                check_outputs = model_cases.checker_for(case, [predictions[:count]])
                rows[name] = compare_warm(entries, check_outputs, options)
    return rows


def tables(rows: Rows) -> list[str]:
    errors = [results.error_column("onnxrun")]
    return [results.ratio_table("A forest of 300 trees: ms for a run.", rows, more=errors)]


def targets(rows: Rows) -> list[Target]:
    return [
        Target(f"A forest, {name.replace('-', ' ')}", limit, results.peer_ratio(rows[name]))
        for name, (_, _, limit) in CASES.items()
    ]


PART = Part("A forest of 300 trees, on 100,000 rows and on one", [*CASES], measure, tables, targets)
