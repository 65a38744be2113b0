"""The worked examples of docs/guides/fine-tuning.md in PyTorch. Prints the result as JSON."""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import benchmarks
import numpy as np
import timm
import torch
import transformers
from networks import fold_batch_norms
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from torch_train import memory_mb
from torchvision import datasets, transforms
from zoo.members import MEMBERS

# The network, its groups of parameters, and the training and validation sets.
Recipe = tuple[nn.Module, list[dict[str, Any]], Any, Any]

BATCH = 32
WARMUP = 20


def images(folder: Path) -> Recipe:
    member = MEMBERS["resnet18"]
    source = f"hf-hub:{member.repository}@{member.revision}"
    network = timm.create_model(source, pretrained=True)
    fold_batch_norms(network)
    network.fc = nn.Identity()
    body = list(network.to(memory_format=torch.channels_last).parameters())
    network.fc = nn.Linear(512, 10)
    groups = [{"params": body, "lr": 3e-5}, {"params": network.fc.parameters(), "lr": 3e-3}]

    def load(part: str, *steps: Any) -> Any:
        normalise = transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
        every = [transforms.Resize(256), *steps, transforms.ToTensor(), normalise]
        return datasets.ImageFolder(folder / part, transforms.Compose(every))

    varied = load("train", transforms.RandomCrop(224), transforms.RandomHorizontalFlip())
    return network, groups, varied, load("test", transforms.CenterCrop(224))


class Adapted(nn.Module):
    def __init__(self, frozen: nn.Linear, rank: int = 8) -> None:
        super().__init__()
        self.frozen = frozen
        self.down = nn.Linear(frozen.in_features, rank, bias=False)
        self.up = nn.Linear(rank, frozen.out_features, bias=False)
        nn.init.zeros_(self.up.weight)

    def forward(self, x: Any) -> Any:
        return self.frozen(x) + self.up(self.down(x))


class TopicClassifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        name = "sentence-transformers/all-MiniLM-L6-v2"
        encoder = transformers.AutoModel.from_pretrained(
            name, revision=benchmarks.REVISIONS[name], add_pooling_layer=False
        )
        self.encoder = encoder.requires_grad_(False)
        for layer in encoder.encoder.layer:
            attention = layer.attention.self
            attention.query = Adapted(attention.query)
            attention.value = Adapted(attention.value)
        self.head = nn.Linear(384, 8)

    def forward(self, ids: Any, mask: Any) -> Any:
        tokens = self.encoder(ids, attention_mask=mask).last_hidden_state
        return self.head((tokens * mask[..., None]).sum(1) / mask.sum(1, keepdim=True))


def topics(folder: Path) -> Recipe:
    def load(part: str) -> Any:
        arrays = np.load(folder / f"{part}.npz")
        names = ("input_ids", "attention_mask", "topic")
        return TensorDataset(*(torch.from_numpy(arrays[name]) for name in names))

    network = TopicClassifier()
    trained = [weight for weight in network.parameters() if weight.requires_grad]
    return network, [{"params": trained, "lr": 2e-3}], load("train"), load("test")


RECIPES: dict[str, Callable[[Path], Recipe]] = {"images": images, "topics": topics}


def accuracy(network: nn.Module, data: Any) -> float:
    hits = sum(
        int((network(*inputs).argmax(1) == labels).sum())
        for *inputs, labels in DataLoader(data, BATCH)
    )
    return hits / len(data)


def fit(recipe: Recipe, epochs: int) -> dict[str, Any]:
    network, groups, data, validation = recipe
    # The exports have no dropout.
    network.eval()
    batches = DataLoader(data, BATCH, shuffle=True)
    total = epochs * len(batches)
    optimizer = torch.optim.AdamW(groups, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda done: min((done + 1) / WARMUP, (total - done) / (total - WARMUP))
    )
    start = time.perf_counter()
    scores = []
    for _ in range(epochs):
        for *inputs, labels in batches:
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(*inputs), labels).backward()
            optimizer.step()
            schedule.step()
        with torch.no_grad():
            scores.append({"held_out": {"accuracy": accuracy(network, validation)}})
    trained = sum(weight.numel() for weight in network.parameters() if weight.requires_grad)
    return {"epochs": scores, "seconds": time.perf_counter() - start, "trained_parameters": trained}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="images or topics, of example_data.py")
    for name in ("--epochs", "--threads", "--seed"):
        parser.add_argument(name, type=int, required=True)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    torch.manual_seed(options.seed)
    # Transformers imports a model's code on first use, and that is not the training's memory.
    assert transformers.BertModel
    idle_mb = memory_mb("VmRSS")
    report = fit(RECIPES[options.folder.name](options.folder), options.epochs)
    print(json.dumps(report | {"peak_mb": memory_mb("VmHWM") - idle_mb, "idle_mb": idle_mb}))


if __name__ == "__main__":
    main()
