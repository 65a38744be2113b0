"""Writes tiny seeded exports of real architectures, which the tests keep in the repository.

They have the node patterns of the full models, and tests can read them without PyTorch.
"""

import argparse
import dataclasses
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import torch
import transformers
from exporting import (
    EXPORTERS,
    FirstOutput,
    Source,
    TokenModel,
    calibrate_batch_norms,
    check,
    export,
    strip_metadata,
)
from stored_cases import Feed, new_case, write_data_sets
from torchvision.models.mobilenetv3 import InvertedResidualConfig, MobileNetV3
from transformers.models.whisper.modeling_whisper import WhisperEncoder

LAYERS = 2
WIDTH = 16
HEADS = 2
HIDDEN = 32
VOCABULARY = 40
POSITIONS = 128

ENCODER = {
    "hidden_size": WIDTH,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": HEADS,
    "intermediate_size": HIDDEN,
}


def randomised(model: torch.nn.Module) -> torch.nn.Module:
    """Replaces the usual initial values, under which a lost bias, scale or mask would not show."""
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            is_scale = parameter.ndim == 1 and name.endswith("weight")
            parameter.normal_(1.0 if is_scale else 0.0, 0.25)
    return model


def token_feed(lengths: list[int]) -> Feed:
    mask = (np.arange(max(lengths)) < np.array(lengths)[:, None]).astype(np.int64)
    tokens = torch.randint(1, VOCABULARY, mask.shape).numpy()
    return {"input_ids": tokens * mask, "attention_mask": mask}


def text_source(model: torch.nn.Module, output: str) -> Source:
    feeds = [token_feed([7, 4]), token_feed([5, 19, 12])]
    return Source(TokenModel(randomised(model)), output, feeds, ("batch", "sequence"))


def batches(name: str, *shape: int) -> list[Feed]:
    return [{name: torch.randn(batch, *shape).numpy()} for batch in (1, 3)]


def bert(attention: str = "sdpa") -> Source:
    config = transformers.BertConfig(
        vocab_size=VOCABULARY,
        max_position_embeddings=POSITIONS,
        attn_implementation=attention,
        **ENCODER,
    )
    model = transformers.BertModel(config, add_pooling_layer=False)
    return text_source(model, "last_hidden_state")


def older_bert() -> Source:
    """Like many published files: layer normalisation and GELU are spelled out at this opset."""
    return dataclasses.replace(bert("eager"), opset=12)


def gpt2() -> Source:
    config = transformers.GPT2Config(
        vocab_size=VOCABULARY,
        n_positions=POSITIONS,
        n_embd=WIDTH,
        n_layer=LAYERS,
        n_head=HEADS,
        n_inner=HIDDEN,
        bos_token_id=0,
        eos_token_id=0,
        use_cache=False,
    )
    return text_source(transformers.GPT2LMHeadModel(config), "logits")


def llama() -> Source:
    """Two query heads share each key head, as in the recent models."""
    config = transformers.LlamaConfig(
        vocab_size=VOCABULARY,
        max_position_embeddings=POSITIONS,
        use_cache=False,
        **(ENCODER | {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 8}),
    )
    return text_source(transformers.LlamaForCausalLM(config), "logits")


def vit() -> Source:
    config = transformers.ViTConfig(image_size=12, patch_size=4, num_labels=10, **ENCODER)
    model = randomised(transformers.ViTForImageClassification(config))
    return Source(FirstOutput(model), "logits", batches("pixel_values", 3, 12, 12), ("batch",))


def whisper() -> Source:
    config = transformers.WhisperConfig(
        num_mel_bins=8,
        max_source_positions=15,
        d_model=WIDTH,
        encoder_layers=LAYERS,
        encoder_attention_heads=HEADS,
        encoder_ffn_dim=HIDDEN,
    )
    model = FirstOutput(randomised(WhisperEncoder(config)))
    return Source(model, "last_hidden_state", batches("input_features", 8, 30), ("batch",))


def mobilenetv3() -> Source:
    # Channels in, kernel, expanded channels, channels out, gated, activation, stride.
    blocks = [
        (8, 3, 8, 8, False, "RE", 1),
        (8, 3, 24, 16, True, "HS", 2),
        (16, 5, 40, 16, True, "HS", 1),
    ]
    settings = [InvertedResidualConfig(*block, 1, 1.0) for block in blocks]
    model = MobileNetV3(settings, last_channel=16, num_classes=10)
    calibrate_batch_norms(randomised(model), torch.randn(16, 3, 22, 22))
    return Source(model, "logits", batches("image", 3, 22, 22), ("batch",))


CASES: dict[str, tuple[Callable[[], Source], str]] = {
    f"{make_source.__name__}-{exporter}": (make_source, exporter)
    for make_source in (bert, gpt2, llama, vit, whisper, mobilenetv3)
    for exporter in EXPORTERS
} | {"bert-opset12": (older_bert, "torchscript")}


def number_values(graph: onnx.GraphProto) -> None:
    """Numbers the intermediate values, whose names can take more room than the weights."""
    outputs = {value.name for value in graph.output}
    inner = [name for node in graph.node for name in node.output if name not in outputs]
    numbered = {name: f"v{index}" for index, name in enumerate(inner)}
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [numbered.get(name, name) for name in names]


def write_case(source: Source, exporter: str, folder: Path) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        export(source, exporter, Path(scratch) / "model.onnx")
        model = onnx.load(Path(scratch) / "model.onnx")
    strip_metadata(model)
    number_values(model.graph)
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, folder / "model.onnx")
    return check(source, write_data_sets(folder, source.feeds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--folder",
        type=Path,
        default=Path(__file__).resolve().parents[1] / "tests" / "models" / "exports",
        help="where to write them (default: tests/models/exports)",
    )
    arguments = parser.parse_args()
    for name, (make_source, exporter) in CASES.items():
        torch.manual_seed(0)
        with new_case(arguments.folder / name) as folder:
            error = write_case(make_source(), exporter, folder)
        print(f"{name}: within {error:.1e} of PyTorch", flush=True)


if __name__ == "__main__":
    main()
