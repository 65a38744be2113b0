"""Stores PyTorch's training results for the small CNN, for tests that run without PyTorch."""

import argparse
import json
from pathlib import Path

import numpy as np
import tasks
import torch_train
from stored_cases import new_case

COMMON = "--steps 20 --batch 8"
SGD = "--optimizer sgd --lr 0.05"
FLAGS = {
    "defaults": "",
    "sgd": "--optimizer sgd",
    "momentum": f"{SGD} --momentum 0.9",
    "nesterov": f"{SGD} --momentum 0.8 --nesterov --weight-decay 0.05",
    "adam": "--optimizer adam --lr 0.01 --weight-decay 0.1 --betas 0.7,0.95 --epsilon 1e-2",
    "adamw": "--optimizer adamw --lr 0.01",
    "adamw-decay": "--lr 0.01 --weight-decay 0.5",
    "momentum-batch-norm": f"{SGD} --momentum 0.9 --train-batch-norm",
    "adamw-batch-norm": "--lr 0.01 --train-batch-norm",
    "clipping": f"{SGD} --clip-norm 0.5",
    "accumulation": f"{SGD} --batch 5 --accumulate 2",
    "warm-up": f"{SGD} --warmup 5",
    "linear": f"{SGD} --schedule linear",
    "cosine": f"{SGD} --schedule cosine --warmup 3",
    "smoothing": f"{SGD} --label-smoothing 0.2 --ignore-index 2",
    "binary": f"{SGD} --loss binary-cross-entropy",
    "mse": f"{SGD} --loss mse",
    "l1": f"{SGD} --loss l1",
    "output": "--loss output",
}


def rounded(values: object) -> list[float]:
    return [float(f"{value:.7g}") for value in np.ravel(np.asarray(values))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--folder",
        type=Path,
        default=Path(__file__).resolve().parents[1] / "tests" / "models" / "training",
        help="where to write them (default: tests/models/training)",
    )
    with new_case(parser.parse_args().folder) as folder:
        tasks.write_task("cnn", folder)
        lines = []
        for name, own_flags in FLAGS.items():
            flags = f"{COMMON} {own_flags}".strip()
            options = torch_train.parse_options([str(folder), *flags.split()])
            report, outputs = torch_train.train(options)
            run = {"flags": flags, "losses": rounded(report["losses"]), "outputs": rounded(outputs)}
            lines.append(f'"{name}": {json.dumps(run)}')
        (folder / "pytorch.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
        (folder / "module.pt").unlink()


if __name__ == "__main__":
    main()
