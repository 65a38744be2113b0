"""Fine-tunes the same networks in onnxrun and in PyTorch, and prints how far apart they end.

Each run is 20 steps. The saved model must pass onnx.checker, and give the same outputs in ONNX
Runtime as in onnxrun. The exit status is 1 if anything fails or misses its tolerance.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import Any

import environment
import numpy as np
import onnx
import results
import trainers
from engines import in_onnxruntime
from engines.jobs import Feed, Setup
from environment import EngineError, output_of
from model_cases import TOLERANCE as INFERENCE_TOLERANCE
from numpy.typing import NDArray

TOLERANCE = 1e-3
SGD = "--optimizer sgd --momentum 0.9"
ADAMW = "--optimizer adamw"
# The rates are usual ones, except for ResNet-18. Rounding flips a few of its ReLUs in each step,
# and at higher rates PyTorch's two memory layouts end further apart than the tolerance.
RUNS = {
    "cnn": [
        f"{SGD} --lr 0.05 --batch 8",
        f"{ADAMW} --lr 0.01 --batch 8",
        f"{SGD} --lr 0.05 --batch 8 --train-batch-norm",
        f"{ADAMW} --lr 0.01 --batch 8 --train-batch-norm",
    ],
    "resnet18": [f"{SGD} --lr 1e-7 --batch 4", f"{ADAMW} --lr 1e-6 --batch 4"],
    "minilm": [f"{SGD} --lr 0.01 --batch 4", f"{ADAMW} --lr 5e-5 --batch 4"],
}
COLUMNS = ["Model", "Flags", "First loss", "Last loss", "Losses", "Outputs", "ONNX Runtime"]


def run_in_pytorch(task: Path, flags: list[str], scratch: Path) -> tuple[trainers.Report, Any]:
    outputs = scratch / "pytorch.npy"
    return trainers.train_in_pytorch(task, [*flags, "--outputs", outputs]), np.load(outputs)


def infer_in_onnxrun(program: Path, model: Path, feed: Feed, scratch: Path) -> NDArray[Any]:
    arrays: dict[str, Any] = feed
    np.savez(scratch / "feed.npz", **arrays)
    output_of(program, "run", model, "-i", scratch / "feed.npz", "-o", scratch)
    return np.asarray(np.load(scratch / "output_0.npy"))


def compare_run(
    task: Path, flags: list[str], options: argparse.Namespace, scratch: Path
) -> tuple[list[str], bool]:
    """Returns the cells for the table, and whether the errors are within their tolerances."""
    saved = scratch / "trained.onnx"
    ours = trainers.train_in_onnxrun(options.onnxrun, task, flags, saved)
    theirs, expected = run_in_pytorch(task, flags, scratch)
    if mismatch := trainers.parameter_mismatch(ours, theirs):
        raise EngineError(mismatch)
    onnx.checker.check_model(saved, full_check=True)

    data = np.load(task / "data.npz")
    feed = {name: data[name][: len(expected)] for name in data if name != "target"}
    outputs = infer_in_onnxrun(options.onnxrun, saved, feed, scratch)
    runtime = in_onnxruntime.Inference(Setup(str(saved), options.threads, feed))
    runtime.run()
    errors = [
        trainers.loss_error(ours, theirs),
        results.relative_error([outputs], [expected]),
        results.relative_error([outputs], runtime.outputs()),
    ]
    is_close = max(errors[:2]) <= TOLERANCE and errors[2] <= INFERENCE_TOLERANCE
    cells = [f"{ours['losses'][step]:.4f}" for step in (0, -1)]
    cells += [f"{error:.0e}" for error in errors]
    if options.double:
        exact, exact_outputs = run_in_pytorch(task, [*flags, "--double"], scratch)
        for report, actual in ((ours, outputs), (theirs, expected)):
            output_error = results.relative_error([actual], [exact_outputs])
            cells.append(f"{trainers.loss_error(report, exact):.0e}, {output_error:.0e}")
    return cells, is_close


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/run parity", description=__doc__)
    parser.add_argument(
        "--double", action="store_true", help="also set both against PyTorch in float64"
    )
    parser.add_argument(
        "tasks", nargs="*", metavar="TASK", default=list(RUNS), help=f"(default: {', '.join(RUNS)})"
    )
    options = environment.parse_options(parser)
    if unknown := set(options.tasks) - set(RUNS):
        parser.error(f"no task is named {unknown.pop()}; choose from {', '.join(RUNS)}")
    folder = environment.task_folder(options, options.tasks)
    options.onnxrun = environment.find_program(options.onnxrun)
    lines, failures = [], []
    for name, run in [(task, flags) for task in options.tasks for flags in RUNS[task]]:
        print(f"{name} {run}", file=sys.stderr)
        flags = f"{run} --steps 20 --threads {options.threads}".split()
        try:
            with tempfile.TemporaryDirectory() as scratch:
                cells, is_close = compare_run(folder / name, flags, options, Path(scratch))
        except (EngineError, onnx.checker.ValidationError) as error:
            failures.append(f"- {name} {run} failed: {error}")
            continue
        lines.append([name, f"`{run}`", *cells])
        if not is_close:
            failures.append(f"- {name} {run} misses its tolerance")
    columns = COLUMNS + ["onnxrun to float64", "PyTorch to float64"] * options.double
    caption = "Errors after 20 steps: of the losses and outputs, and of the saved model's outputs."
    print("\n".join([results.table(caption, columns, lines), "", *failures]).rstrip())
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
