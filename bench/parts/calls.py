"""The fixed overhead of a run: a tiny model through each engine's C API."""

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

from parts.part import Part, Target

ENGINES = ("onnxrun", "onnxruntime")


def measure(models: Sequence[str], options: argparse.Namespace) -> Rows:
    rows = {}
    with tempfile.TemporaryDirectory() as scratch:
        repeater = compile_repeater(Path(scratch))
        for case in model_cases.each_case(models, options):
            feed = model_cases.stored(case, "input")
            setup = Setup(str(case / "model.onnx"), options.threads, feed, repeater=repeater)
            entries = {engine: Entry(engine, "Calls", setup) for engine in ENGINES}
            check_outputs = model_cases.checker_for(case, model_cases.stored_outputs(case))
            rows[case.name] = compare_warm(entries, check_outputs, options)
    return rows


def tables(rows: Rows) -> list[str]:
    errors = [results.error_column("onnxrun")]
    return [results.ratio_table("A run through the C API, in ms.", rows, more=errors)]


def targets(rows: Rows) -> list[Target]:
    return [Target("An MLP through the C API", 0.3, results.geometric_mean(rows))]


PART = Part("A tiny MLP through the C API", ["mlp"], measure, tables, targets)
