"""A training step beside PyTorch."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import results
import trainers
from engines.jobs import Setup
from environment import task_folder
from interleaving import Entry, WorkerGroup
from results import Row, Rows

from parts.part import Part, Target

ENGINES = ("onnxrun", "pytorch")
# Every round has at least one step, and the losses of this many are compared.
STEPS = 9
TOLERANCE = 1e-3


def measure_task(task: Path, options: argparse.Namespace) -> Row:
    print(f"  {task.name}", file=sys.stderr)
    setup = Setup(str(task / "model.onnx"), options.threads, dict(np.load(task / "data.npz")))
    entries = {engine: Entry(engine, "Training", setup) for engine in ENGINES}
    with WorkerGroup(options) as group:
        row, outputs = group.compare(entries, STEPS)
    if len(outputs) == len(ENGINES):
        reports = [row[engine].facts | {"losses": outputs[engine][0][:STEPS]} for engine in ENGINES]
        ours = row["onnxrun"]
        ours.error = trainers.loss_error(*reports)
        ours.failure = trainers.parameter_mismatch(*reports)
        if not ours.failure and not ours.error <= TOLERANCE:
            ours.failure = f"its losses are {ours.error:.1e} from PyTorch's, over {TOLERANCE:.0e}"
    return row


def measure(tasks: Sequence[str], options: argparse.Namespace) -> Rows:
    folder = task_folder(options, tasks)
    return {task: measure_task(folder / task, options) for task in tasks}


def tables(rows: Rows) -> list[str]:
    caption = "Training: ms for an AdamW step."
    return [
        results.ratio_table(caption, rows, more=[results.error_column("onnxrun")]),
        results.ratio_table("Training: peak memory in MB.", rows, "peak_mb"),
    ]


def targets(rows: Rows) -> list[Target]:
    pretrained = {task: row for task, row in rows.items() if task in PRETRAINED}
    return [
        Target(
            "A training step, three pretrained models", 0.35, results.geometric_mean(pretrained)
        ),
        Target("A training step", 0.45, results.geometric_mean(rows)),
        Target("A training step, worst model", 0.80, results.worst_ratio(rows)),
        Target("Training's memory", 0.55, results.geometric_mean(rows, "peak_mb")),
        Target("Training's memory, worst model", 0.80, results.worst_ratio(rows, "peak_mb")),
    ]


PRETRAINED = ("resnet18", "mobilenetv3", "minilm")
TASKS = (*PRETRAINED, "lstm", "long-sequence", "convnext", "unet", "smollm2-lora")
PART = Part("A training step, beside PyTorch", TASKS, measure, tables, targets)
