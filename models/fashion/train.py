"""Trains the built-in Fashion-MNIST classifier and writes it with a sample image.

Run it from the folder above, as `python -m fashion.train`.
"""

import argparse
import gzip
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from exporting import OPSET, Source, check, strip_metadata
from numpy.typing import NDArray
from onnxscript import opset20
from PIL import Image
from stored_cases import open_session
from torch import nn

LABELS = (
    "T-shirt/top",
    "Trouser",
    "Pullover",
    "Dress",
    "Coat",
    "Sandal",
    "Shirt",
    "Sneaker",
    "Bag",
    "Ankle boot",
)
SIDE = 28
BATCH = 128
# Of the training pixels, scaled to 0..1.
MEAN = 0.286
DEVIATION = 0.353


def read_split(folder: Path, split: str) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    def payload(name: str, header_size: int) -> NDArray[np.uint8]:
        content = gzip.decompress((folder / f"{split}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header_size)

    return payload("images-idx3", 16).reshape(-1, 1, SIDE, SIDE), payload("labels-idx1", 8)


class Standardise(nn.Module):
    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return (image - MEAN) / DEVIATION


class ChannelGate(nn.Module):
    """Squeeze and excitation: scales each channel by a weight drawn from the whole image."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weigh = nn.Sequential(
            nn.AdaptiveAvgPool2d(1),
            nn.Conv2d(channels, channels // 4, 1),
            nn.SELU(),
            nn.Conv2d(channels // 4, channels, 1),
            nn.Hardsigmoid(),
        )

    def forward(self, features: torch.Tensor) -> Any:
        return features * self.weigh(features)


def stage(inputs: int, outputs: int, pool: bool) -> nn.Sequential:
    """The batch norm comes straight after the convolution, so that the exporter folds it in."""
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1, bias=False),
        nn.BatchNorm2d(outputs),
        nn.MaxPool2d(2) if pool else nn.Identity(),
        nn.SELU(),
    )


def network() -> nn.Sequential:
    return nn.Sequential(
        Standardise(),
        stage(1, 16, pool=True),
        stage(16, 40, pool=True),
        stage(40, 56, pool=False),
        ChannelGate(56),
        stage(56, 56, pool=True),
        nn.Softshrink(0.25),
        nn.Flatten(),
        nn.Dropout(0.15),
        nn.Linear(56 * 3 * 3, 64),
        nn.SELU(),
        nn.Linear(64, len(LABELS)),
    )


def train(model: nn.Module, images: torch.Tensor, classes: torch.Tensor, epochs: int) -> None:
    steps = len(images) // BATCH
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, total_steps=epochs * steps)
    criterion = nn.CrossEntropyLoss(label_smoothing=0.02)
    model.to(memory_format=torch.channels_last).train()
    for epoch in range(epochs):
        total = 0.0
        for indices in torch.randperm(len(images))[: steps * BATCH].view(steps, BATCH):
            loss = criterion(model(images[indices]), classes[indices])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            total += loss.item()
        print(f"epoch {epoch + 1}: loss {total / steps:.4f}", flush=True)
    model.to(memory_format=torch.contiguous_format).eval()


def shrink(x: Any, lambd: float) -> Any:
    return opset20.Shrink(x, bias=lambd, lambd=lambd)


def to_onnx(classifier: nn.Module) -> onnx.ModelProto:
    program = torch.onnx.export(
        classifier,
        (torch.zeros(2, 1, SIDE, SIDE),),
        input_names=["image"],
        output_names=["probabilities"],
        dynamic_shapes=({0: "batch"},),
        opset_version=OPSET,
        # The exporter would spell softshrink out in comparisons.
        custom_translation_table={torch.ops.aten.softshrink.default: shrink},
        verbose=False,
    )
    model: onnx.ModelProto = program.model_proto
    strip_metadata(model)
    onnx.helper.set_model_props(model, {"labels": "\n".join(LABELS)})
    onnx.checker.check_model(model, full_check=True)
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--folder", type=Path, default=Path(__file__).parent, help="for the files")
    parser.add_argument("--epochs", type=int, default=8)
    arguments = parser.parse_args()

    torch.manual_seed(0)
    model = network()
    images, classes = read_split(arguments.data, "train")
    train(model, torch.tensor(images) / 255, torch.tensor(classes).long(), arguments.epochs)
    classifier = nn.Sequential(model, nn.Softmax(1)).eval()
    exported = to_onnx(classifier)

    images, classes = read_split(arguments.data, "t10k")
    feeds = [{"image": batch.astype(np.float32) / 255} for batch in np.array_split(images, 20)]
    session = open_session(exported.SerializeToString())
    outputs = [session.run(None, feed)[0] for feed in feeds]
    check(Source(classifier, "probabilities", feeds), outputs)
    accuracy = np.mean(np.concatenate(outputs).argmax(1) == classes)

    onnx.save(exported, arguments.folder / "fashion-mnist.onnx")
    sample_name = f"{LABELS[classes[0]].lower().replace(' ', '-')}.png"
    Image.fromarray(images[0, 0]).save(arguments.folder / sample_name)
    print(f"operators: {dict(Counter(node.op_type for node in exported.graph.node))}")
    print(f"{exported.ByteSize()} bytes, test accuracy {accuracy:.2%}")


if __name__ == "__main__":
    main()
