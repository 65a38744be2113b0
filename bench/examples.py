"""Runs the worked examples of docs/guides/fine-tuning.md in onnxrun and PyTorch, and compares them.

The exit status is 1 if the accuracies are more than a point apart, onnxrun takes more than 0.7 of
PyTorch's memory, or the saved model gives other outputs in ONNX Runtime.
"""

import argparse
import contextlib
import json
import re
import shlex
import statistics
import sys
from pathlib import Path
from typing import Any

import environment
import numpy as np
import onnx
import results
import trainers
from engines import in_onnxruntime
from engines.jobs import Feed, Setup
from environment import ROOT, output_of
from model_cases import TOLERANCE
from parity import infer_in_onnxrun

EXAMPLES = ("images", "topics")
COLUMNS = [
    "Example",
    "Accuracy, %",
    "PyTorch",
    "Seconds",
    "PyTorch",
    "Peak MB",
    "PyTorch",
    "ONNX Runtime",
]


def documented_arguments(name: str) -> list[str]:
    """Reads the command from the guide, so that the documented command is the one measured."""
    page = (ROOT / "docs/guides/fine-tuning.md").read_text().replace("\\\n", " ")
    (line,) = re.findall(rf"^    onnxrun (train .* -o {name}\.onnx .*)", page, re.M)
    return shlex.split(line)


def sample_feed(name: str) -> Feed:
    if name == "images":
        return {"image": np.random.default_rng(0).standard_normal((4, 3, 224, 224), np.float32)}
    arrays = np.load("topics/test.npz")
    return {key: arrays[key][:32] for key in arrays if key != "topic"}


def distance_from_onnxruntime(name: str, options: argparse.Namespace) -> float:
    saved = Path(f"{name}.onnx")
    onnx.checker.check_model(saved, full_check=True)
    feed = sample_feed(name)
    runtime = in_onnxruntime.Inference(Setup(str(saved), options.threads, feed))
    runtime.run()
    return results.relative_error(
        [infer_in_onnxrun(options.onnxrun, saved, feed, Path())], runtime.outputs()
    )


def train_both(name: str, seed: int, options: argparse.Namespace) -> list[dict[str, Any]]:
    arguments = documented_arguments(name)
    common = ["--seed", seed, "--threads", options.threads]
    epochs = arguments[arguments.index("--epochs") + 1]
    script = ROOT / "models" / "torch_examples.py"
    reports = [
        json.loads(output_of(options.onnxrun, *arguments, *common, "--json")),
        json.loads(output_of(sys.executable, script, name, "--epochs", epochs, *common)),
    ]
    if mismatch := trainers.parameter_mismatch(*reports):
        raise environment.EngineError(mismatch)
    for report in reports:
        report["points"] = 100 * report["epochs"][-1]["held_out"]["accuracy"]
    print(
        f"{name}, seed {seed}:",
        *(f"{report['points']:.2f}%" for report in reports),
        file=sys.stderr,
    )
    return reports


def compare(name: str, options: argparse.Namespace) -> tuple[list[str], bool]:
    runs = [train_both(name, seed, options) for seed in range(options.seeds)]
    points, seconds, megabytes = (
        [statistics.mean(run[side][key] for run in runs) for side in (0, 1)]
        for key in ("points", "seconds", "peak_mb")
    )
    error = distance_from_onnxruntime(name, options)
    cells = [
        name,
        *(f"{x:.2f}" for x in points),
        *(f"{x:.0f}" for x in seconds + megabytes),
        f"{error:.0e}",
    ]
    is_close = abs(points[0] - points[1]) <= 1 and error <= TOLERANCE
    return cells, is_close and megabytes[0] <= 0.7 * megabytes[1]


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/run examples", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="images|topics", default=EXAMPLES)
    parser.add_argument("--seeds", type=int, default=1, help="runs to average (default: 1)")
    options = environment.parse_options(parser)
    if unknown := set(options.names) - set(EXAMPLES):
        parser.error(f"no example is named {unknown.pop()}")
    options.onnxrun = environment.find_program(options.onnxrun).resolve()
    folder = options.onnxrun.parent / "worked-examples"
    environment.prepare(ROOT / "models" / "zoo" / "run", "resnet18", "minilm")
    environment.prepare(sys.executable, ROOT / "models" / "example_data.py", folder)
    with contextlib.chdir(folder):
        outcomes = [compare(name, options) for name in options.names]
    caption = "Validation accuracy, time and memory, and the saved model's error in ONNX Runtime."
    print(results.table(caption, COLUMNS, [cells for cells, _ in outcomes]))
    return 0 if all(is_good for _, is_good in outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
