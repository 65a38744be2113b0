"""Eager PyTorch, with channels-last convolutions and the fused optimizer."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch_train
from numpy.typing import NDArray
from torch.nn import functional

from engines import jobs
from engines.jobs import Job, Setup

FUNCTIONS = {
    "Shrink": functional.softshrink,
    "HardSigmoid": functional.hardsigmoid,
    "Selu": functional.selu,
    "SiLU": functional.silu,
}


class Training(Job):
    def __init__(self, setup: Setup) -> None:
        torch.set_num_threads(setup.threads)
        task = jobs.task_settings(setup)
        flags = f"--fastest --steps {sys.maxsize} --lr {jobs.LEARNING_RATE}".split()
        flags += ["--batch", str(task["batch"]), "--loss", task["loss"]]
        self.options = torch_train.parse_options([str(Path(setup.subject).parent), *flags])
        self.module, data = torch_train.load(self.options)
        self.optimizer = torch_train.make_optimizer(self.module, self.options)
        self.steps = torch_train.steps_of(data, self.options)
        self.losses: list[float] = []

    def run(self) -> None:
        batches = next(self.steps)
        self.losses.append(torch_train.step(self.module, self.optimizer, batches, self.options))

    def outputs(self) -> list[NDArray[Any]]:
        return [np.array(self.losses)]

    def facts(self) -> dict[str, float]:
        return {"trained_parameters": torch_train.count_trained(self.module)}


class Forward(Job):
    def __init__(self, setup: Setup) -> None:
        torch.set_num_threads(setup.threads)
        self.function = FUNCTIONS[setup.subject]
        # A clone has PyTorch's own alignment.
        self.x, self.cotangent = (
            torch.from_numpy(setup.feed[n]).clone() for n in ("x", "cotangent")
        )
        self.results: list[torch.Tensor] = []

    def compute(self) -> list[torch.Tensor]:
        return [self.function(self.x)]

    def run(self) -> None:
        self.results.clear()
        self.results = self.compute()

    def outputs(self) -> list[NDArray[Any]]:
        return [result.detach().numpy() for result in self.results]


class Backward(Forward):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.y = self.function(self.x.requires_grad_())

    def compute(self) -> list[torch.Tensor]:
        return list(torch.autograd.grad(self.y, self.x, self.cotangent, retain_graph=True))


class RoundTrip(Forward):
    def compute(self) -> list[torch.Tensor]:
        total = self.function(self.x.requires_grad_()).sum()
        return [total, *torch.autograd.grad(total, self.x)]
