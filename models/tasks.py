"""Writes fine-tuning tasks, each as a folder that onnxrun and PyTorch can both train.

model.onnx and module.pt are one network. data.npz has its inputs by name, and "target".
settings.json has the batch size and the loss of a benchmark. A task with LoRA also has a folder
"adapters", as PEFT saves it, from which both engines start.
"""

import argparse
import json
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import benchmarks
import networks
import numpy as np
import onnx
import peft
import timm
import torch
import transformers
from exporting import (
    OPSET,
    Source,
    TokenModel,
    calibrate_batch_norms,
    check,
    export,
    strip_metadata,
)
from numpy.typing import NDArray
from stored_cases import Feed, new_case, open_session
from texts import PASSAGE
from zoo.members import MEMBERS

SAMPLES = 32
TOKENS = 64
CLASSES = 4
# Each with the ImageNet class that is its label.
PHOTOGRAPHS = {"chelsea": 281, "coffee": 967, "astronaut": 518, "rocket": 657}


@dataclass
class Task:
    module: torch.nn.Module
    inputs: Feed
    target: NDArray[Any]
    dynamic_axes: tuple[str, ...] = ("batch",)
    keeps_batch_norms: bool = False
    exporter: str = "dynamo"
    batch: int = 16
    loss: str = "cross-entropy"
    lora_modules: tuple[str, ...] = ()


def patterns() -> Task:
    """Each class is a random pattern under noise. With 50 samples, most last batches are short."""
    random = np.random.default_rng(0)
    target = random.integers(CLASSES, size=50)
    images = random.normal(size=(CLASSES, 1, 8, 8))[target] + random.normal(size=(50, 1, 8, 8))
    module = networks.small_cnn(CLASSES)
    calibrate_batch_norms(module, torch.randn(16, 1, 8, 8))
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 0.1
    return Task(module, {"image": images.astype(np.float32)}, target, keeps_batch_norms=True)


def with_distinct_weights(module: torch.nn.Module) -> torch.nn.Module:
    """The exporter would merge equal weights or drop zeros, and they would not train alike."""
    with torch.no_grad():
        for parameter in module.parameters():
            if (parameter == parameter.flatten()[0]).all():
                parameter.add_(0.01 * torch.randn_like(parameter))
    return module


def noise(*shape: int) -> NDArray[np.float32]:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def series() -> Task:
    """Only the TorchScript exporter keeps an LSTM's weights as they are."""
    module = networks.RecurrentClassifier(128, 256, CLASSES)
    inputs = {"series": noise(SAMPLES, 128, 128)}
    return Task(module, inputs, np.arange(SAMPLES) % CLASSES, exporter="torchscript")


def long_sequences(length: int, depth: int, batch: int, has_mlp: bool) -> Task:
    module = with_distinct_weights(networks.SequenceClassifier(256, depth, CLASSES, has_mlp))
    inputs = {"x": noise(4, length, 256)}
    return Task(module, inputs, np.arange(4) % CLASSES, ("batch", "sequence"), batch=batch)


def convnext() -> Task:
    """A layer norm follows each depthwise convolution."""
    module = timm.create_model("convnext_atto", num_classes=CLASSES, ls_init_value=0.1)
    inputs = {"image": noise(SAMPLES, 3, 160, 160)}
    return Task(with_distinct_weights(module), inputs, np.arange(SAMPLES) % CLASSES)


def masks() -> Task:
    """A pixel's class is its brightest channel."""
    images = noise(16, 3, 128, 128)
    module = networks.UNet((16, 32, 64, 128), 3)
    return Task(module, {"image": images}, images.argmax(1), batch=8)


def continuations() -> Task:
    """SmolLM2 with adapters on its queries and values, on excerpts of 512 tokens."""
    member = MEMBERS["smollm2"]
    decoder = member.load(transformers.AutoModelForCausalLM).float()
    decoder.config.use_cache = False
    story = member.load(transformers.AutoTokenizer).encode(f" {PASSAGE}")
    tokens = np.resize(np.array(story, np.int64), (4, 512))
    inputs = {"input_ids": tokens, "attention_mask": np.ones_like(tokens)}
    return Task(
        TokenModel(decoder),
        inputs,
        tokens,
        ("batch", "sequence"),
        batch=1,
        loss="causal-lm",
        lora_modules=("q_proj", "v_proj"),
    )


def photographs(name: str) -> Task:
    """Four photographs in turn, each time rolled by another offset."""
    module = benchmarks.SOURCES[name]().module.eval()
    originals = benchmarks.pixels(list(PHOTOGRAPHS))
    with torch.no_grad():
        # The exporter would merge equal biases, and they would then train as one.
        for parameter in module.parameters():
            if not parameter.any():
                parameter.normal_(std=0.01)
        before = module(torch.from_numpy(originals))
        networks.fold_batch_norms(module)
        torch.testing.assert_close(module(torch.from_numpy(originals)), before, rtol=0, atol=1e-3)
    choices = np.arange(SAMPLES) % len(PHOTOGRAPHS)
    offsets = np.random.default_rng(0).integers(-60, 60, (SAMPLES, 2))
    images = [
        np.roll(originals[choice], offset, (1, 2))
        for choice, offset in zip(choices, offsets, strict=True)
    ]
    return Task(module, {"image": np.stack(images)}, np.array(list(PHOTOGRAPHS.values()))[choices])


def passages() -> Task:
    """Padded excerpts of a story. The class says where in it each begins."""
    repository = "sentence-transformers/all-MiniLM-L6-v2"
    encoder = benchmarks.pretrained(transformers.BertModel, repository, add_pooling_layer=False)
    tokenizer = benchmarks.pretrained(transformers.AutoTokenizer, repository)
    random = np.random.default_rng(0)
    words = PASSAGE.split()
    target = np.arange(SAMPLES) % CLASSES
    starts = 22 * target + random.integers(10, size=SAMPLES)
    excerpts = [" ".join(words[start : start + random.integers(35, 60)]) for start in starts]
    batch = tokenizer(excerpts, padding="max_length", truncation=True, max_length=TOKENS)
    inputs = {name: np.array(batch[name], np.int64) for name in ("input_ids", "attention_mask")}
    return Task(networks.TextClassifier(encoder, CLASSES), inputs, target, ("batch", "sequence"))


TASKS: dict[str, Callable[[], Task]] = {
    "cnn": patterns,
    "resnet18": partial(photographs, "resnet18"),
    "mobilenetv3": partial(photographs, "mobilenetv3"),
    "minilm": passages,
    "lstm": series,
    "long-sequence": partial(long_sequences, 2048, depth=2, batch=2, has_mlp=True),
    "attention-layer": partial(long_sequences, 8192, depth=1, batch=1, has_mlp=False),
    "convnext": convnext,
    "unet": masks,
    "smollm2-lora": continuations,
}


def export_unfolded(source: Source, path: Path) -> None:
    """Both exporters fold batch norms away by default, and then they cannot be trained."""
    feed = source.feeds[0]
    warnings.filterwarnings("ignore", category=DeprecationWarning)
    torch.onnx.export(
        source.module.eval(),
        tuple(map(torch.from_numpy, feed.values())),
        path,
        input_names=list(feed),
        output_names=[source.output],
        dynamic_axes={name: {0: "batch"} for name in [*feed, source.output]},
        opset_version=OPSET,
        dynamo=False,
        do_constant_folding=False,
    )
    model = onnx.load(path)
    strip_metadata(model)
    onnx.save(model, path)


def write_task(name: str, folder: Path) -> float:
    """Returns the export's relative error against PyTorch."""
    torch.manual_seed(0)
    task = TASKS[name]()
    feed = {key: array[:3] for key, array in task.inputs.items()}
    source = Source(task.module.eval(), "logits", [feed], task.dynamic_axes)
    (folder / "settings.json").write_text(json.dumps({"batch": task.batch, "loss": task.loss}))
    arrays: dict[str, Any] = task.inputs | {"target": task.target}
    np.savez(folder / "data.npz", **arrays)
    if task.keeps_batch_norms:
        export_unfolded(source, folder / "model.onnx")
    else:
        export(source, task.exporter, folder / "model.onnx")
    error = check(source, open_session(folder / "model.onnx").run(None, feed))
    if task.lora_modules:
        config = peft.LoraConfig(target_modules=list(task.lora_modules))
        peft.get_peft_model(task.module, config).save_pretrained(str(folder / "adapters"))
    torch.save(task.module, folder / "module.pt")
    return error


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="TASK", help=f"any of {', '.join(TASKS)}")
    parser.add_argument(
        "--folder",
        type=Path,
        default=Path(__file__).resolve().parents[1] / "build" / "bench-models" / "train",
        help="where to write them (default: build/bench-models/train)",
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(TASKS):
        parser.error(f"no task is named {unknown.pop()}; choose from {', '.join(TASKS)}")
    for name in arguments.names or TASKS:
        with new_case(arguments.folder / name) as folder:
            error = write_task(name, folder)
        print(f"{name}: within {error:.1e} of PyTorch", flush=True)


if __name__ == "__main__":
    main()
