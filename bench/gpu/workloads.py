"""The networks that are timed. Their weights are seeded, since nothing can be downloaded."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import decoding
import networks
import numpy as np
import onnx
import timm
import torch
import transformers
from exporting import Source, calibrate_batch_norms, export
from stored_cases import Feed

CLASSES = 4
LEARNING_RATE = 1e-6


@dataclass(frozen=True)
class Sizes:
    side: int
    tokens: int
    batch: int
    seconds: float
    steps: int
    decoder_width: int
    decoder_layers: int


FULL = Sizes(
    side=224, tokens=128, batch=32, seconds=0.4, steps=15, decoder_width=1024, decoder_layers=8
)
SMALL = Sizes(side=32, tokens=4, batch=2, seconds=0.01, steps=3, decoder_width=64, decoder_layers=1)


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


class Copy(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.clone()


NETWORKS: dict[str, Callable[[Sizes], tuple[torch.nn.Module, Feed]]] = {
    "resnet50": lambda sizes: image_network("resnet50", sizes),
    "mobilenetv3": lambda sizes: image_network("mobilenetv3_large_100", sizes),
    "minilm": minilm,
}
OPERATORS = {"Shrink": torch.nn.Hardshrink(0.5), "Identity": Copy()}


def make_network(name: str, sizes: Sizes, model: Path) -> Workload:
    module, samples = NETWORKS[name](sizes)
    with torch.no_grad():
        # The exporter would merge equal vectors, and they would then train as one.
        for parameter in module.parameters():
            if parameter.dim() == 1:
                parameter.add_(0.01 * torch.randn_like(parameter))
    example = {key: array[:2] for key, array in samples.items()}
    export(Source(module, "logits", [example], ("batch",)), "torchscript", model)
    return Workload(module.eval(), samples, model)


def make_operator(name: str, model: Path) -> Workload:
    graph = f"one (float[1000,1000] x) => (float[1000,1000] y) {{ y = {name}(x) }}"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 20]> {graph}'), model)
    return Workload(OPERATORS[name], {"x": torch.randn(1000, 1000).numpy()}, model)


def make_decoder(sizes: Sizes, model: Path) -> Workload:
    width = sizes.decoder_width
    config = transformers.LlamaConfig(
        vocab_size=32 * width,
        hidden_size=width,
        intermediate_size=3 * width,
        num_hidden_layers=sizes.decoder_layers,
        num_attention_heads=16,
        num_key_value_heads=4,
    )
    module = transformers.LlamaForCausalLM(config).eval()
    prompt = torch.randint(3, config.vocab_size, (1, 16)).numpy()
    decoding.export_step(decoding.DecoderStep(module), prompt, model)
    return Workload(module, {"input_ids": prompt}, model)


def make(name: str, sizes: Sizes, folder: Path) -> Workload:
    torch.manual_seed(0)
    model = folder / f"{name}.onnx"
    if name in OPERATORS:
        return make_operator(name, model)
    return make_network(name, sizes, model) if name in NETWORKS else make_decoder(sizes, model)
