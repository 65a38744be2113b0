"""Trains a task of models/tasks.py in onnxrun or in PyTorch, each time in a new process."""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from compare import BUILD, ROOT, output_of, prepare

# What `onnxrun train --json` prints, or the part of that which PyTorch's script does.
Report = dict[str, Any]


def train_in_onnxrun(program: Path, task: Path, flags: Sequence[object], saved: Path) -> Report:
    data = ("-i", task / "data.npz", "--target", f"{task / 'data.npz'}:target")
    repeatable = ("--no-shuffle", "--no-dropout")
    command = (program, "train", task / "model.onnx", "-o", saved, *data, *repeatable, *flags)
    return dict(json.loads(output_of(*command, "--json")))


def train_in_pytorch(task: Path, flags: Sequence[object]) -> Report:
    script = ROOT / "models" / "torch_train.py"
    return dict(json.loads(output_of(sys.executable, script, task, *flags)))


def loss_error(actual: Report, expected: Report) -> float:
    """The worst step's difference: relative, or absolute where the loss is under 1."""
    pairs = zip(actual["losses"], expected["losses"], strict=True)
    return float(max(abs(one - other) / max(abs(other), 1) for one, other in pairs))


def parameter_fault(ours: Report, theirs: Report) -> str | None:
    """An exporter may merge equal weights or fold some away, and then the networks differ."""
    counts = ours["trained_parameters"], theirs["trained_parameters"]
    if counts[0] == counts[1]:
        return None
    return f"onnxrun trains {counts[0]} parameters, and PyTorch {counts[1]}"


def parse_and_prepare(parser: argparse.ArgumentParser, tasks: Sequence[str]) -> argparse.Namespace:
    """Adds the options that both scripts have, and makes the tasks and program that are missing."""
    add = parser.add_argument
    add("tasks", nargs="*", metavar="TASK", default=tasks, help=f"(default: {', '.join(tasks)})")
    add("--threads", type=int, default=2, help="for each engine (default: 2)")
    add("--folder", type=Path, default=BUILD / "zoo-train", help="(default: build/zoo-train)")
    add("--onnxrun", type=Path, help="the program to use (default: run scripts/build)")
    options = parser.parse_args()
    for name, value in vars(options).items():
        if type(value) is int and value <= 0:
            parser.error(f"--{name} must be above zero")
    if unknown := set(options.tasks) - set(tasks):
        parser.error(f"no task is named {unknown.pop()}; choose from {', '.join(tasks)}")
    if options.onnxrun and not options.onnxrun.is_file():
        parser.error(f"--onnxrun: {options.onnxrun} is not a file")
    if missing := [name for name in options.tasks if not (options.folder / name).exists()]:
        prepare(sys.executable, ROOT / "models" / "tasks.py", "--folder", options.folder, *missing)
    if not options.onnxrun:
        prepare(ROOT / "scripts" / "build")
    options.onnxrun = (options.onnxrun or BUILD / "onnxrun").absolute()
    return options
