"""Cold start: the time to the first result, peak memory, and how both scale."""

import argparse
from collections.abc import Sequence
from functools import partial

import model_cases
import results
from engines.jobs import Setup
from interleaving import Entry, compare_cold
from results import Rows

from parts.inference import ENGINES
from parts.part import Part, Target

# A family of models, the metric that must grow with their size, and two sizes.
FAMILIES = {
    "Load time against nodes": ("chain", "cold_ms", 1000, 10000),
    "Attention's memory against length": ("attention", "peak_mb", 1024, 8192),
}
# The growth of the cost over the growth of the size. Anything quadratic would be 8 or more.
LINEAR_ENOUGH = 1.3


def measure(engines: Sequence[str], models: Sequence[str], options: argparse.Namespace) -> Rows:
    rows = {}
    folders = model_cases.each_case(
        [model_cases.case_name(model, options) for model in models], options
    )
    for model, case in zip(models, folders, strict=True):
        setup = Setup(str(case / "model.onnx"), options.threads, model_cases.stored(case, "input"))
        entries = {engine: Entry(engine, "Inference", setup) for engine in engines}
        check_outputs = model_cases.checker_for(case, model_cases.stored_outputs(case))
        rows[model] = compare_cold(entries, check_outputs, options)
    return rows


def start_tables(rows: Rows) -> list[str]:
    return [
        results.ratio_table("From opening the file to the first result, in ms.", rows, "cold_ms"),
        results.ratio_table("Peak memory in MB.", rows, "peak_mb"),
    ]


def start_targets(rows: Rows) -> list[Target]:
    return [
        Target("To the first result", 0.40, results.geometric_mean(rows, "cold_ms")),
        Target("Peak memory", 0.55, results.geometric_mean(rows, "peak_mb")),
    ]


def growth_tables(rows: Rows) -> list[str]:
    lines = [
        [
            name,
            *(results.number_text(row["onnxrun"].median(each)) for each in ("cold_ms", "peak_mb")),
        ]
        for name, row in rows.items()
    ]
    header = ["Model", "To the first result, ms", "Peak memory, MB"]
    return [results.table("How onnxrun's costs grow.", header, lines)]


def growth_targets(rows: Rows) -> list[Target]:
    targets = []
    for title, (family, metric, small, large) in FAMILIES.items():
        medians = (rows[f"{family}-{size}"]["onnxrun"].median(metric) for size in (large, small))
        limit = LINEAR_ENOUGH * large / small
        heading = f"{title}, times {large // small}"
        targets.append(Target(heading, limit, results.ratio(*medians), is_ratio=False))
    return targets


START = Part(
    "Cold start and peak memory",
    model_cases.BOTH_SETS,
    partial(measure, ENGINES),
    start_tables,
    start_targets,
)
GROWTH = Part(
    "Load time against nodes, and attention's memory against length",
    [f"{family}-{size}" for family, _, *sizes in FAMILIES.values() for size in sizes],
    partial(measure, ["onnxrun"]),
    growth_tables,
    growth_targets,
)
