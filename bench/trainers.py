"""Trains a task of models/tasks.py in onnxrun or in PyTorch, each time in a new process."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from environment import ROOT, output_of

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


def parameter_mismatch(ours: Report, theirs: Report) -> str | None:
    """An exporter may merge equal weights or fold some away, and then the networks differ."""
    counts = ours["trained_parameters"], theirs["trained_parameters"]
    if counts[0] == counts[1]:
        return None
    return f"onnxrun trains {counts[0]} parameters, and PyTorch {counts[1]}"
