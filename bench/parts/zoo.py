"""The models of the zoo beside ONNX Runtime, which gave their stored outputs."""

import argparse
import json
import sys
import tomllib
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import environment
import model_cases
import numpy as np
import results
from engines.jobs import Setup
from interleaving import Entry, Outputs, compare_warm
from results import Measurement, Row, Rows

from parts.part import Part, Target

ZOO = environment.ROOT / "models" / "zoo"
MEMBERS = tuple(tomllib.loads((ZOO / "manifest.toml").read_text()))


def check_outputs(measurement: Measurement, actual: Outputs, case: Path) -> None:
    """A result is wrong if `onnxrun validate` would say so."""
    expected = model_cases.stored_outputs(case)
    allowed = json.loads((case / "data.json").read_text())
    is_right = all(
        np.allclose(got, wanted, allowed["rtol"], allowed["atol"])
        for got, wanted in zip(actual, expected, strict=True)
    )
    measurement.check(actual, expected, np.inf if is_right else 0)


def measure_case(case: Path, options: argparse.Namespace) -> Row:
    print(f"  {case.name}", file=sys.stderr)
    feed = model_cases.stored(case, "input")
    sizes = model_cases.named_sizes(case, feed)
    setup = Setup(str(case / "model.onnx"), options.threads, feed, sizes=sizes)
    entries = {engine: Entry(engine, "Inference", setup) for engine in ("onnxrun", "onnxruntime")}
    return compare_warm(entries, partial(check_outputs, case=case), options)


def measure(models: Sequence[str], options: argparse.Namespace) -> Rows:
    environment.prepare(ZOO / "run", *models, "--no-validate")
    return {model: measure_case(environment.BUILD / "zoo" / model, options) for model in models}


def tables(rows: Rows) -> list[str]:
    errors = [results.error_column("onnxrun")]
    return [results.ratio_table("The zoo: ms for a run of data set 0.", rows, more=errors)]


def targets(_: Rows) -> list[Target]:
    return []


PART = Part("The model zoo", MEMBERS, measure, tables, targets)
