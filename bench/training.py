"""Times a training step in onnxrun and in PyTorch, and prints a Markdown table.

The step is AdamW's on a batch of 16. The engines take turns for several rounds, each in a process
of its own, and a figure is the median of the rounds. The exit status is 1 if an engine failed or
their losses disagree.
"""

import argparse
import importlib.metadata
import sys
import tempfile
from pathlib import Path

import results
import trainers
from compare import EngineError, describe_machine, failures, machine_text, output_of
from results import Measurement, Row

TASKS = ("resnet18", "mobilenetv3", "minilm")
ENGINES = ("onnxrun", "PyTorch")
FLAGS = ("--optimizer", "adamw", "--lr", "1e-5", "--batch", "16")
TOLERANCE = 1e-3


def run_engine(engine: str, task: Path, options: argparse.Namespace) -> trainers.Report:
    flags = (*FLAGS, "--steps", options.steps, "--threads", options.threads)
    if engine == "onnxrun":
        with tempfile.TemporaryDirectory() as folder:
            return trainers.train_in_onnxrun(options.onnxrun, task, flags, Path(folder, "out.onnx"))
    return trainers.train_in_pytorch(task, (*flags, "--fastest"))


def measure_round(task: Path, row: Row, number: int, options: argparse.Namespace) -> None:
    reports = {}
    for engine in ENGINES[::-1] if number % 2 else ENGINES:
        try:
            report = reports[engine] = run_engine(engine, task, options)
        except EngineError as error:
            row[engine].failure = str(error)
            return
        row[engine].rounds.append({"median_ms": report["step_ms"], "peak_mb": report["peak_mb"]})
    ours = row["onnxrun"]
    ours.error = max(ours.error, trainers.loss_error(reports["onnxrun"], reports["PyTorch"]))
    ours.failure = trainers.parameter_fault(reports["onnxrun"], reports["PyTorch"])
    if not ours.failure and not ours.error <= TOLERANCE:
        ours.failure = f"its losses are {ours.error:.1e} from PyTorch's, over {TOLERANCE:.0e}"


def cells(row: Row, metric: str) -> list[str]:
    medians = [row[engine].median(metric) for engine in ENGINES]
    return [*map(results.figure, medians), results.ratio_text(results.ratio(*medians))]


def markdown(rows: dict[str, Row], options: argparse.Namespace) -> str:
    version = output_of(options.onnxrun, "--version").strip()
    setting = (
        f"{machine_text(describe_machine())} {version}, "
        f"PyTorch {importlib.metadata.version('torch')}. float32, --threads {options.threads} "
        f"--rounds {options.rounds} --steps {options.steps}."
    )
    header = ["Model"]
    for unit in ("ms", "MB"):
        header += [*(f"{engine}, {unit}" for engine in ENGINES), "Ratio"]
    lines = [
        [
            name,
            *cells(row, "median_ms"),
            *cells(row, "peak_mb"),
            results.spread_text(row),
            results.error_text(row["onnxrun"]),
        ]
        for name, row in rows.items()
    ]
    caption = "An AdamW step on a batch of 16, and peak memory. Ratios are onnxrun over PyTorch."
    table = results.table(caption, [*header, "Spread", "Loss error"], lines)
    notes = "\n".join(f"- {failure}" for failure in failures(rows))
    return f"{setting}\n\n{table}\n\n{notes}".rstrip()


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/run training", description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="(default: 3)")
    parser.add_argument("--steps", type=int, default=9, help="in each round (default: 9)")
    options = trainers.parse_and_prepare(parser, TASKS)
    rows = {name: {engine: Measurement() for engine in ENGINES} for name in options.tasks}
    for number in range(options.rounds):
        for name, row in rows.items():
            if not failures({name: row}):
                print(f"round {number + 1} of {options.rounds}: {name}", file=sys.stderr)
                measure_round(options.folder / name, row, number, options)
    print(markdown(rows, options))
    return 1 if failures(rows) else 0


if __name__ == "__main__":
    sys.exit(main())
