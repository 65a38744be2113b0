"""The PyTorch networks that are fine-tuned. Pickles of them name this module."""

from itertools import pairwise
from typing import Any

import timm.layers
import torch
from torch import nn
from torch.nn import functional
from transformers import BertModel


class TextClassifier(nn.Module):
    """A linear layer on the mean of the tokens that aren't padding."""

    def __init__(self, encoder: BertModel, classes: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = nn.Linear(encoder.config.hidden_size, classes)

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> Any:
        states = self.encoder(input_ids=input_ids, attention_mask=attention_mask)[0]
        weights = attention_mask.unsqueeze(-1).to(states.dtype)
        return self.head((states * weights).sum(1) / weights.sum(1))


class RecurrentClassifier(nn.Module):
    """Two LSTM layers, and a linear one on the last output."""

    def __init__(self, inputs: int, hidden: int, classes: int) -> None:
        super().__init__()
        self.layers = nn.LSTM(inputs, hidden, num_layers=2, batch_first=True)
        self.head = nn.Linear(hidden, classes)

    def forward(self, series: torch.Tensor) -> Any:
        return self.head(self.layers(series)[0][:, -1])


class AttentionLayer(nn.Module):
    """Pre-norm self-attention, with a residual."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(width)
        self.query, self.key, self.value, self.output = (nn.Linear(width, width) for _ in range(4))

    def forward(self, x: torch.Tensor) -> Any:
        normal = self.norm(x)
        layers = self.query, self.key, self.value
        parts = [layer(normal).unflatten(-1, (self.heads, -1)).transpose(1, 2) for layer in layers]
        mixed = functional.scaled_dot_product_attention(*parts)
        return x + self.output(mixed.transpose(1, 2).flatten(2))


class SequenceClassifier(nn.Module):
    """A transformer over vectors, and a linear layer on their mean."""

    def __init__(self, width: int, depth: int, classes: int, has_mlp: bool = True) -> None:
        super().__init__()
        self.attentions = nn.ModuleList(AttentionLayer(width, width // 64) for _ in range(depth))
        self.mlps = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(width),
                nn.Linear(width, 4 * width),
                nn.GELU(),
                nn.Linear(4 * width, width),
            )
            for _ in range(depth if has_mlp else 0)
        )
        self.head = nn.Linear(width, classes)

    def forward(self, x: torch.Tensor) -> Any:
        for number, attention in enumerate(self.attentions):
            x = attention(x)
            x = x + self.mlps[number](x) if self.mlps else x
        return self.head(x.mean(1))


def convolution_pair(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(outputs, outputs, 3, padding=1),
        nn.ReLU(),
    )


class UNet(nn.Module):
    """With bilinear upsampling. Its logits are a map for each class."""

    def __init__(self, widths: tuple[int, ...], classes: int) -> None:
        super().__init__()
        self.down = nn.ModuleList(convolution_pair(*pair) for pair in pairwise((3, *widths)))
        self.up = nn.ModuleList(convolution_pair(a + b, b) for a, b in pairwise(widths[::-1]))
        self.head = nn.Conv2d(widths[0], classes, 1)

    def forward(self, image: torch.Tensor) -> Any:
        skips = [self.down[0](image)]
        for stage in self.down[1:]:
            skips.append(stage(functional.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for stage in self.up:
            larger = functional.interpolate(x, scale_factor=2, mode="bilinear")
            x = stage(torch.cat([larger, skips.pop()], 1))
        return self.head(x)


def small_cnn(classes: int) -> nn.Sequential:
    """For grey images of 8 x 8. A bias before a batch norm would have no true gradient."""
    return nn.Sequential(
        nn.Conv2d(1, 6, 3, padding=1, bias=False),
        nn.BatchNorm2d(6),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(6, 8, 3, padding=1, bias=False),
        nn.BatchNorm2d(8),
        nn.Hardswish(),
        nn.AvgPool2d(2),
        nn.Flatten(),
        nn.Linear(32, classes),
    )


def fold_batch_norms(module: nn.Module) -> None:
    """Merges each batch norm into the convolution before it, as exporters do."""
    for parent in list(module.eval().modules()):
        for (first, convolution), (second, norm) in pairwise(list(parent.named_children())):
            if isinstance(convolution, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                rest = norm.act if isinstance(norm, timm.layers.BatchNormAct2d) else nn.Identity()
                # A bias that the fusion adds is frozen at first.
                fused = nn.utils.fuse_conv_bn_eval(convolution, norm).requires_grad_()
                setattr(parent, first, fused)
                setattr(parent, second, rest)
    if any(isinstance(layer, nn.BatchNorm2d) for layer in module.modules()):
        raise ValueError("a batch norm does not follow a convolution")
