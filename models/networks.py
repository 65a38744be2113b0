"""The PyTorch networks that are fine-tuned. Pickles of them name this module."""

from itertools import pairwise
from typing import Any

import timm.layers
import torch
from torch import nn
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
