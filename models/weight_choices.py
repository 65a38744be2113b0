"""Stores exports whose initializers are not their parameters, with PyTorch's training of them."""

import argparse
import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import torch
from exporting import EXPORTERS, Source, export
from stored_cases import new_case
from torch import Tensor, nn

WORDS, WIDTH, LENGTH = 20, 8, 6
STEPS, RATE = 5, 0.1


class Tied(nn.Module):
    """A head that is the embedding, fresh norms, and a layer that is called twice."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(WORDS, WIDTH)
        self.norms = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in range(3))
        self.repeated = nn.Linear(WIDTH, WIDTH)
        self.head = nn.Linear(WIDTH, WORDS, bias=False)
        self.head.weight = self.embedding.weight

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.norms[0](self.embedding(tokens))
        for _ in range(2):
            x = self.norms[1](self.repeated(x).tanh())
        logits: Tensor = self.head(self.norms[2](x))
        return logits


class Clones(nn.Module):
    """Equal layers that are not tied, and norms to which the exporter adds ones and zeros."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(WORDS, WIDTH)
        self.layers = nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in range(2))
        self.layers[1].load_state_dict(self.layers[0].state_dict())
        self.plain_norm = nn.LayerNorm(WIDTH, elementwise_affine=False)
        self.norm = nn.LayerNorm(WIDTH)
        self.group_norm = nn.GroupNorm(2, LENGTH)
        self.batch_norm = nn.BatchNorm1d(LENGTH)
        self.head = nn.Linear(WIDTH, WORDS)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.plain_norm(self.layers[0](self.embedding(tokens))).tanh()
        x = self.group_norm(self.norm(self.layers[1](x)).tanh())
        logits: Tensor = self.head(self.batch_norm(x.tanh()))
        return logits


class Buffers(nn.Module):
    """Buffers that look like weights, and parameters that look like constants."""

    positions: Tensor
    projection: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(WORDS, WIDTH)
        self.register_buffer("positions", torch.randn(1, LENGTH, WIDTH))
        self.register_buffer("projection", torch.randn(WORDS, WIDTH) / 4)
        self.identity = nn.Parameter(torch.eye(WIDTH))
        self.centre = nn.Parameter(torch.randn(WIDTH))
        self.temperature = nn.Parameter(torch.tensor(1.5))

    def forward(self, tokens: Tensor) -> Tensor:
        x = (self.embedding(tokens) + self.positions) @ self.identity - self.centre
        return nn.functional.linear(x, self.projection) / self.temperature


# The TorchScript exporter does not record which tensors are buffers.
MODULES: dict[str, tuple[Callable[[], nn.Module], tuple[str, ...]]] = {
    "tied": (Tied, EXPORTERS),
    "clones": (Clones, EXPORTERS),
    "buffers": (Buffers, ("dynamo",)),
}


def drop_stack_traces(path: Path) -> None:
    model = onnx.load(path)
    for node in model.graph.node:
        kept = [entry for entry in node.metadata_props if "stack_trace" not in entry.key]
        del node.metadata_props[:]
        node.metadata_props.extend(kept)
    onnx.save(model, path)
    path.with_suffix(".onnx.data").unlink(missing_ok=True)


def train(module: nn.Module, tokens: Tensor) -> list[float]:
    optimizer = torch.optim.SGD(module.parameters(), lr=RATE)
    losses = []
    for _ in range(STEPS + 1):
        loss = nn.functional.cross_entropy(module(tokens)[:, :-1].mT, tokens[:, 1:])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(float(f"{loss.item():.7g}"))
    return losses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--folder",
        type=Path,
        default=Path(__file__).resolve().parents[1] / "tests" / "models" / "weight_choices",
        help="where to write them (default: tests/models/weight_choices)",
    )
    tokens = np.random.default_rng(0).integers(0, WORDS, (4, LENGTH))
    losses = {}
    with new_case(parser.parse_args().folder) as folder:
        np.save(folder / "tokens.npy", tokens)
        for name, (create, exporters) in MODULES.items():
            for exporter in exporters:
                torch.manual_seed(0)
                module = create()
                path = folder / f"{name}_{exporter}.onnx"
                export(Source(module, "logits", [{"tokens": tokens}], ("batch",)), exporter, path)
                drop_stack_traces(path)
                losses[path.stem] = train(module, torch.from_numpy(tokens))
        (folder / "pytorch.json").write_text(json.dumps(losses, indent=1) + "\n")


if __name__ == "__main__":
    main()
