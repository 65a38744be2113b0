"""The networks that are timed. Their weights are seeded, since nothing can be downloaded."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import networks
import numpy as np
import timm
import torch
import transformers
from exporting import Source, calibrate_batch_norms, export
from stored_cases import Feed

CLASSES = 4


@dataclass(frozen=True)
class Sizes:
    side: int
    tokens: int
    batch: int
    seconds: float
    steps: int


FULL = Sizes(side=224, tokens=128, batch=32, seconds=2, steps=25)
SMALL = Sizes(side=32, tokens=4, batch=2, seconds=0.01, steps=2)


@dataclass
class Workload:
    module: torch.nn.Module
    samples: Feed
    model: Path


def image_network(name: str, sizes: Sizes) -> tuple[torch.nn.Module, Feed]:
    module = timm.create_model(name)
    calibrate_batch_norms(module, torch.randn(8, 3, sizes.side, sizes.side))
    networks.fold_batch_norms(module)
    return module, {"image": torch.randn(sizes.batch, 3, sizes.side, sizes.side).numpy()}


def minilm(sizes: Sizes) -> tuple[torch.nn.Module, Feed]:
    config = transformers.BertConfig(
        hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536
    )
    encoder = transformers.BertModel(config, add_pooling_layer=False)
    tokens = torch.randint(1, config.vocab_size, (sizes.batch, sizes.tokens)).numpy()
    mask = np.ones_like(tokens)
    mask[1::2, sizes.tokens * 3 // 4 :] = 0
    return networks.TextClassifier(encoder, CLASSES), {"input_ids": tokens, "attention_mask": mask}


MAKERS: dict[str, Callable[[Sizes], tuple[torch.nn.Module, Feed]]] = {
    "resnet50": lambda sizes: image_network("resnet50", sizes),
    "mobilenetv3": lambda sizes: image_network("mobilenetv3_large_100", sizes),
    "minilm": minilm,
}


def make(name: str, sizes: Sizes, folder: Path) -> Workload:
    torch.manual_seed(0)
    module, samples = MAKERS[name](sizes)
    with torch.no_grad():
        # The exporter would merge equal vectors, and they would then train as one.
        for parameter in module.parameters():
            if parameter.dim() == 1:
                parameter.add_(0.01 * torch.randn_like(parameter))
    example = {key: array[:2] for key, array in samples.items()}
    model = folder / f"{name}.onnx"
    export(Source(module, "logits", [example], ("batch",)), "torchscript", model)
    return Workload(module.eval(), samples, model)
