"""Trains a task of tasks.py in PyTorch, with the flags of `onnxrun train`, and prints its JSON.

It never shuffles and never applies dropout, because the two engines' random numbers differ.
"""

import argparse
import itertools
import json
import math
import statistics
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import networks  # noqa: F401 (Loaded before memory is first read, with the libraries that it uses.)
import numpy as np
import peft  # noqa: F401 (The same.)
import torch
from torch.nn import functional

Batch = tuple[list[torch.Tensor], torch.Tensor]
# The trained network's outputs are taken on this many of the first samples.
OUTPUT_SAMPLES = 8
LOSSES = ("cross-entropy", "binary-cross-entropy", "mse", "l1", "output", "causal-lm")


def parse_options(arguments: Sequence[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("task", type=Path, help="the task's folder")
    add("--steps", type=int, required=True)
    add("--batch", type=int, default=32)
    add("--loss", choices=LOSSES)
    add("--label-smoothing", type=float, default=0.0)
    add("--ignore-index", type=int, default=-100)
    add("--optimizer", choices=("sgd", "adam", "adamw"), default="adamw")
    for name in ("--lr", "--weight-decay", "--momentum", "--epsilon", "--clip-norm"):
        add(name, type=float)
    add("--nesterov", action="store_true", default=None)
    add("--betas", type=lambda text: tuple(map(float, text.split(","))))
    add("--accumulate", type=int, default=1)
    add("--schedule", choices=("constant", "linear", "cosine"), default="constant")
    add("--warmup", type=int, default=0)
    add("--train-batch-norm", action="store_true")
    add("--threads", type=int, default=torch.get_num_threads())
    add("--fastest", action="store_true", help="channels-last, and the fused optimizer")
    add("--double", action="store_true", help="in float64, to show what rounding does")
    add("--outputs", type=Path, help="a .npy file for the trained network's outputs")
    return parser.parse_args(arguments)


def make_optimizer(module: torch.nn.Module, options: argparse.Namespace) -> Any:
    """What isn't given is left to PyTorch, so that a comparison checks the defaults too."""
    kinds = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "adamw": torch.optim.AdamW}
    settings = {
        "lr": options.lr,
        "weight_decay": options.weight_decay,
        "momentum": options.momentum,
        "nesterov": options.nesterov,
        "betas": options.betas,
        "eps": options.epsilon,
        "fused": options.fastest or None,
    }
    given = {name: value for name, value in settings.items() if value is not None}
    return kinds[options.optimizer](module.parameters(), **given)


def rate_factor(done: int, options: argparse.Namespace) -> float:
    if done < options.warmup:
        return float((done + 1) / options.warmup)
    share = (done - options.warmup) / max(options.steps - options.warmup, 1)
    factors = {"constant": 1.0, "linear": 1 - share, "cosine": (1 + math.cos(math.pi * share)) / 2}
    return float(factors[options.schedule])


def loss_of(output: torch.Tensor, target: torch.Tensor, options: argparse.Namespace) -> Any:
    """The losses that want a target of the output's shape get the labels one-hot."""
    if options.loss in (None, "cross-entropy"):
        return functional.cross_entropy(
            output,
            target,
            ignore_index=options.ignore_index,
            label_smoothing=options.label_smoothing,
        )
    if options.loss == "causal-lm":
        # As in Transformers, the labels are shifted and the logits are not copied.
        following = functional.pad(target[:, 1:], (0, 1), value=options.ignore_index)
        return functional.cross_entropy(output.flatten(0, 1), following.flatten())
    if options.loss == "output":
        return output.mean()
    losses = {
        "binary-cross-entropy": functional.binary_cross_entropy_with_logits,
        "mse": functional.mse_loss,
        "l1": functional.l1_loss,
    }
    return losses[options.loss](output, functional.one_hot(target, output.shape[1]).to(output))


def load(options: argparse.Namespace) -> tuple[torch.nn.Module, Batch]:
    dtype = torch.float64 if options.double else torch.float32
    module = torch.load(options.task / "module.pt", weights_only=False).to(dtype).eval()
    arrays = {
        name: torch.from_numpy(array) for name, array in np.load(options.task / "data.npz").items()
    }
    target = arrays.pop("target")
    inputs = [x.to(dtype) if x.is_floating_point() else x for x in arrays.values()]
    if options.fastest:
        layout = torch.channels_last
        module.to(memory_format=layout)
        inputs = [x.contiguous(memory_format=layout) if x.dim() == 4 else x for x in inputs]
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.train(options.train_batch_norm)
    return module, (inputs, target)


def steps_of(data: Batch, options: argparse.Namespace) -> Iterator[list[Batch]]:
    """The batches of each step. An epoch's last step may have fewer, and its last be short."""
    inputs, target = data
    parts = [slice(start, start + options.batch) for start in range(0, len(target), options.batch)]
    batches = [([x[part] for x in inputs], target[part]) for part in parts]
    starts = range(0, len(batches), options.accumulate)
    epoch = [batches[start : start + options.accumulate] for start in starts]
    return itertools.islice(itertools.cycle(epoch), options.steps)


def step(
    module: torch.nn.Module, optimizer: Any, batches: list[Batch], options: argparse.Namespace
) -> float:
    """Returns the loss."""
    optimizer.zero_grad()
    total = 0.0
    counts = [int((target != options.ignore_index).sum()) for _, target in batches]
    for (inputs, target), count in zip(batches, counts, strict=True):
        loss = loss_of(module(*inputs), target, options) * (count / sum(counts))
        loss.backward()
        total += loss.item()
    if options.clip_norm:
        torch.nn.utils.clip_grad_norm_(module.parameters(), options.clip_norm)
    optimizer.step()
    return total


def count_trained(module: torch.nn.Module) -> int:
    return sum(p.numel() for p in module.parameters() if p.grad is not None)


def memory_mb(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) / 1024 for line in lines if line.startswith(field))


def train(options: argparse.Namespace) -> tuple[dict[str, Any], Any]:
    """Returns the report, and the trained network's outputs."""
    torch.set_num_threads(options.threads)
    idle_mb = memory_mb("VmRSS")
    module, data = load(options)
    optimizer = make_optimizer(module, options)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda done: rate_factor(done, options))
    losses, times = [], []
    for batches in steps_of(data, options):
        start = time.perf_counter()
        losses.append(step(module, optimizer, batches, options))
        times.append(time.perf_counter() - start)
        schedule.step()
    report = {
        "step_ms": 1000 * statistics.median(times),
        "losses": losses,
        "peak_mb": memory_mb("VmHWM") - idle_mb,
        "trained_parameters": count_trained(module),
    }
    with torch.no_grad():
        return report, module.eval()(*(x[:OUTPUT_SAMPLES] for x in data[0])).numpy()


def main() -> None:
    options = parse_options()
    report, outputs = train(options)
    if options.outputs:
        np.save(options.outputs, outputs)
    print(json.dumps(report))


if __name__ == "__main__":
    main()
