"""Exports a PyTorch module, and checks the result against it."""

import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from stored_cases import Feed

EXPORTERS = ("torchscript", "dynamo")
OPSET = 20


@dataclass
class Source:
    """A module to export, with the inputs of each data set in the order of its arguments."""

    module: torch.nn.Module
    output: str
    feeds: list[Feed]
    # The names of the leading axes of every input that may vary.
    dynamic_axes: tuple[str, ...] = ()
    # Further files for the case's folder, by name.
    attachments: dict[str, bytes] = field(default_factory=dict)
    opset: int = OPSET
    # The largest difference from PyTorch's output, as a share of that output's largest value.
    tolerance: float = 1e-4


class TokenModel(torch.nn.Module):
    """Gives a Transformers text model plain tensors as arguments and as its result."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> Any:
        return self.model(input_ids=input_ids, attention_mask=attention_mask)[0]


class FirstOutput(torch.nn.Module):
    """Keeps only the main result of a Transformers model that takes one tensor."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, features: torch.Tensor) -> Any:
        return self.model(features)[0]


def calibrate_batch_norms(module: torch.nn.Module, batch: torch.Tensor) -> None:
    """Gives an untrained network batch norms like a trained one's.

    With the initial statistics the signal dies out or explodes within a few layers, and the
    output would hardly depend on the input.
    """
    with torch.no_grad():
        for layer in module.modules():
            if isinstance(layer, torch.nn.BatchNorm2d | torch.nn.BatchNorm3d):
                layer.reset_running_stats()
                layer.momentum = None
                layer.weight.uniform_(0.5, 1.0)
                layer.bias.normal_(0.5, 0.2)
        module.train()
        module(batch)
    module.eval()


def export(source: Source, exporter: str, path: Path) -> None:
    # The last data set is traced: torch.export would take a batch of one for a constant.
    feed = source.feeds[-1]
    options: dict[str, Any] = {}
    if source.dynamic_axes:
        axes = dict(enumerate(source.dynamic_axes))
        if exporter == "dynamo":
            options["dynamic_shapes"] = tuple(dict(axes) for _ in feed)
        else:
            options["dynamic_axes"] = dict.fromkeys([*feed, source.output], axes)
    with torch.no_grad(), warnings.catch_warnings():
        # Tracing warns of every Python branch. The check on each data set is the real guard.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            source.module.eval(),
            tuple(torch.from_numpy(array) for array in feed.values()),
            path,
            input_names=list(feed),
            output_names=[source.output],
            opset_version=source.opset,
            dynamo=exporter == "dynamo",
            verbose=False,
            **options,
        )


def check(source: Source, outputs: list[NDArray[Any]]) -> float:
    """Returns the worst relative error of `outputs` against PyTorch, or raises if it is large."""
    worst = 0.0
    for number, (feed, actual) in enumerate(zip(source.feeds, outputs, strict=True)):
        with torch.no_grad():
            result = source.module.eval()(*map(torch.from_numpy, feed.values()))
        expected = (result[0] if isinstance(result, tuple) else result).numpy()
        if actual.shape != expected.shape:
            raise ValueError(f"data set {number} gives {actual.shape}, PyTorch {expected.shape}")
        error = float(np.abs(actual - expected).max() / np.abs(expected).max())
        if not error <= source.tolerance:
            raise ValueError(f"data set {number} is {error:.1e} away from PyTorch's result")
        worst = max(worst, error)
    return worst


def strip_metadata(model: onnx.ModelProto) -> None:
    """Drops what inference never reads: stack traces with their paths, notes and shape hints."""
    graph = model.graph
    graph.ClearField("value_info")
    parts: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer]
    for part in parts:
        part.ClearField("doc_string")
        part.ClearField("metadata_props")
