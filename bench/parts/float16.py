"""Models that are stored in 16 bits or fewer, beside ONNX Runtime and their float32 selves."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import model_cases
import numpy as np
import results
from engines.jobs import BATCH_SIZE, Setup
from interleaving import Entry, WorkerGroup
from results import Row, Rows

from parts.calls import ENGINES
from parts.inference import distance_columns
from parts.part import Part, Target
from parts.training import STEPS

MODELS = ("minilm-float16", "resnet50-float16", "minilm-q4f16", "minilm-bnb4")
# The label of onnxrun on the model that a case was converted from.
ORIGINAL = "float32"
# float16 inputs and weights move the losses by about a thousandth.
LOSS_TOLERANCE = 1e-2


def setup_of(case: Path, options: argparse.Namespace) -> Setup:
    feed = model_cases.stored(case, "input")
    sizes = model_cases.named_sizes(case, feed)
    return Setup(str(case / "model.onnx"), options.threads, feed, sizes=sizes)


def measure_model(model: str, options: argparse.Namespace) -> Row:
    source = model_cases.case_name(model.partition("-")[0], options)
    case, original = model_cases.each_case([model, source], options)
    setup = setup_of(case, options)
    entries = {engine: Entry(engine, "Inference", setup) for engine in ENGINES}
    entries[ORIGINAL] = Entry("onnxrun", "Inference", setup_of(original, options))
    with WorkerGroup(options) as group:
        row, outputs = group.compare(entries)
    for label, actual in outputs.items():
        folder = original if label == ORIGINAL else case
        model_cases.checker_for(folder, model_cases.stored_outputs(folder))(row[label], actual)
    return row


def measure(models: Sequence[str], options: argparse.Namespace) -> Rows:
    return {model: measure_model(model, options) for model in models}


def weights_mb(row: Row, label: str) -> float | None:
    """What stays resident after the runs, less the plan's arena and scratch."""
    facts = row[label].facts
    return None if row[label].failure else facts["resident_mb"] - facts["working_mb"]


def weights_ratio(row: Row) -> float | None:
    return results.ratio(weights_mb(row, "onnxrun"), weights_mb(row, ORIGINAL))


def tables(rows: Rows) -> list[str]:
    weights: list[results.Column] = [
        ("Weights", lambda row: results.number_text(weights_mb(row, "onnxrun"))),
        ("In float32", lambda row: results.number_text(weights_mb(row, ORIGINAL))),
    ]
    caption = "float16 and 4 bits: ms for a run. An error is the distance from the float32 model."
    return [
        results.ratio_table(caption, rows, more=distance_columns(ENGINES)),
        results.ratio_table("The same: peak memory, and weights, in MB.", rows, "peak_mb", weights),
    ]


def targets(rows: Rows) -> list[Target]:
    halved = (weights_ratio(row) for name, row in rows.items() if name.endswith("-float16"))
    return [
        Target("float16 and 4 bits, worst model", 0.8, results.worst_ratio(rows)),
        Target("float16 weights over float32's", 0.5, results.summarize(max, halved), False),
    ]


def measure_training(models: Sequence[str], options: argparse.Namespace) -> Rows:
    rows = {}
    for model in models:
        cases = model_cases.each_case([f"{model}-float16", model], options)
        entries = {}
        for label, case in zip(("onnxrun", ORIGINAL), cases, strict=True):
            feed = model_cases.stored(case, "input") | {"target": np.arange(BATCH_SIZE) % 10}
            setup = Setup(str(case / "model.onnx"), options.threads, feed)
            entries[label] = Entry("onnxrun", "Training", setup)
        with WorkerGroup(options) as group:
            rows[model], outputs = group.compare(entries, STEPS)
        if len(outputs) == len(entries):
            half, full = ([outputs[label][0][:STEPS]] for label in entries)
            rows[model]["onnxrun"].check(half, full, LOSS_TOLERANCE)
    return rows


def training_ratio(row: Row) -> float | None:
    return results.peer_ratio(row, peers=[ORIGINAL])


def training_tables(rows: Rows) -> list[str]:
    lines = [
        [
            name,
            *(results.number_text(measurement.median()) for measurement in row.values()),
            results.ratio_text(training_ratio(row)),
        ]
        for name, row in rows.items()
    ]
    caption = f"Training in float16: ms for an AdamW step on a batch of {BATCH_SIZE}."
    return [results.table(caption, ["Model", "float16", "float32", "Ratio"], lines)]


def training_targets(rows: Rows) -> list[Target]:
    worst = results.summarize(max, map(training_ratio, rows.values()))
    return [Target("A training step in float16 over float32's", 1.5, worst, is_ratio=False)]


INFERENCE = Part("Models in float16, q4f16 and bnb4", MODELS, measure, tables, targets)
TRAINING = Part(
    "A training step in float16, beside float32",
    ["small-cnn"],
    measure_training,
    training_tables,
    training_targets,
)
