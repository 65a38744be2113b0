"""Exports one step of a decoder with a KV cache, under the names that Optimum gives such a step."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from exporting import OPSET
from numpy.typing import NDArray
from stored_cases import Feed
from transformers.pytorch_utils import Conv1D


class DecoderStep(torch.nn.Module):
    """Takes and gives the cache as plain tensors: each layer's keys, then its values."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(
        self, ids: torch.Tensor, mask: torch.Tensor, positions: torch.Tensor, *past: torch.Tensor
    ) -> Any:
        cache = transformers.DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = self.model(
            input_ids=ids, attention_mask=mask, position_ids=positions, past_key_values=cache
        ).logits
        return logits, *(each for layer in cache.layers for each in (layer.keys, layer.values))


class MatMulLayer(torch.nn.Module):
    """A dense layer as a MatMul by a stored matrix, which is all that the 4-bit quantizer takes."""

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None) -> None:
        super().__init__()
        self.weight = torch.nn.Parameter(weight.contiguous())
        self.bias = bias

    def forward(self, x: torch.Tensor) -> Any:
        return x @ self.weight if self.bias is None else x @ self.weight + self.bias


def use_matmul_layers(step: DecoderStep) -> None:
    """By default the layers are Gemm nodes and the head transposes the embedding."""
    for parent in list(step.modules()):
        for name, child in parent.named_children():
            if isinstance(child, Conv1D):
                setattr(parent, name, MatMulLayer(child.weight, child.bias))
    step.model.lm_head = MatMulLayer(step.model.lm_head.weight.T, None)


def cache_names(step: DecoderStep, prefix: str) -> list[str]:
    layers = range(step.model.config.num_hidden_layers)
    return [f"{prefix}.{layer}.{part}" for layer in layers for part in ("key", "value")]


def empty_cache(config: Any, batch: int) -> list[NDArray[np.float32]]:
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    shape = (batch, heads, 0, config.hidden_size // config.num_attention_heads)
    return [np.zeros(shape, np.float32) for _ in range(2 * config.num_hidden_layers)]


def feed_after(step: DecoderStep, tokens: NDArray[np.int64], past: int) -> Feed:
    """The inputs for all of `tokens` but the first `past`, which are in the cache."""
    batch, length = tokens.shape
    cache = empty_cache(step.model.config, batch)
    if past:
        earlier = feed_after(step, tokens[:, :past], 0)
        with torch.no_grad():
            cache = [each.numpy() for each in step(*map(torch.from_numpy, earlier.values()))[1:]]
    return {
        "input_ids": np.ascontiguousarray(tokens[:, past:]),
        "attention_mask": np.ones((batch, length), np.int64),
        "position_ids": np.tile(np.arange(past, length, dtype=np.int64), (batch, 1)),
        **dict(zip(cache_names(step, "past_key_values"), cache, strict=True)),
    }


def export_step(step: DecoderStep, tokens: NDArray[np.int64], path: Path) -> None:
    # torch.export would take a size of zero or one for a constant.
    feed = feed_after(step, np.tile(tokens[:, :8], (2, 1)), 5)
    fresh = {0: "batch", 1: "sequence"}
    cached = tuple({0: "batch", 2: "past"} for _ in cache_names(step, ""))
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            step.eval(),
            tuple(map(torch.from_numpy, feed.values())),
            path,
            input_names=list(feed),
            output_names=["logits", *cache_names(step, "present")],
            opset_version=OPSET,
            dynamic_shapes=(fresh, {0: "batch", 1: "total"}, fresh, cached),
            verbose=False,
        )
