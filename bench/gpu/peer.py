"""Eager PyTorch's side of each timing, used as its own documentation advises for speed."""

import copy
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from stored_cases import Feed
from workloads import LEARNING_RATE, Sizes

TYPES = {"f32": torch.float32, "tf32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}


@dataclass(frozen=True)
class Peer:
    device: str
    sizes: Sizes
    precision: str

    def configure(self) -> None:
        """PyTorch may autotune cuDNN and use any engine, though onnxrun does neither."""
        torch.backends.cuda.matmul.allow_tf32 = self.precision == "tf32"
        torch.backends.cudnn.allow_tf32 = self.precision == "tf32"
        torch.backends.cudnn.benchmark = True

    @property
    def layout(self) -> Any:
        return torch.contiguous_format if self.precision == "f32" else torch.channels_last

    def place_module(self, module: torch.nn.Module, element: Any) -> Any:
        self.configure()
        return copy.deepcopy(module).to(self.device, element, memory_format=self.layout)

    def place_array(self, array: Any, element: Any) -> torch.Tensor:
        tensor = torch.from_numpy(array).to(self.device)
        if tensor.dim() == 4:
            tensor = tensor.contiguous(memory_format=self.layout)
        return tensor.to(element) if tensor.is_floating_point() else tensor

    def once_ms(self, work: Callable[[], object]) -> float:
        start = time.perf_counter()
        work()
        if self.device == "cuda":
            torch.cuda.synchronize()
        return 1000 * (time.perf_counter() - start)

    def median_ms(self, work: Callable[[], object], warm_ups: int = 3) -> float:
        for _ in range(warm_ups):
            self.once_ms(work)
        times = [self.once_ms(work)]
        while sum(times) < 1000 * self.sizes.seconds:
            times.append(self.once_ms(work))
        return statistics.median(times)

    def infer(self, module: torch.nn.Module, feed: Feed) -> tuple[float, Any]:
        """The weights are cast beforehand."""
        placed = self.place_module(module, TYPES[self.precision])
        inputs = [self.place_array(array, TYPES[self.precision]) for array in feed.values()]
        with torch.inference_mode():
            return self.median_ms(lambda: placed(*inputs)), placed(*inputs).float().cpu().numpy()

    def train(self, module: torch.nn.Module, feed: Feed, labels: Any) -> tuple[float, list[float]]:
        """The weights stay float32, under autocast."""
        placed = self.place_module(module, torch.float32)
        element = TYPES[self.precision]
        optimizer = torch.optim.AdamW(placed.parameters(), lr=LEARNING_RATE, fused=True)
        scaler = torch.amp.GradScaler(self.device, enabled=self.precision == "f16")
        losses = []

        def step() -> None:
            *inputs, target = (self.place_array(a, torch.float32) for a in (*feed.values(), labels))
            optimizer.zero_grad()
            with torch.autocast(self.device, element, enabled=element != torch.float32):
                loss = torch.nn.functional.cross_entropy(placed(*inputs), target)
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
            losses.append(loss.item())

        return statistics.median(self.once_ms(step) for _ in range(self.sizes.steps)), losses

    def decode(self, model: torch.nn.Module, prompt: list[int]) -> float:
        """The time of each token after the first."""
        placed = self.place_module(model, TYPES[self.precision])
        ids = torch.tensor([prompt], device=self.device)

        def generate_ms(count: int) -> float:
            limits = {"min_new_tokens": count, "max_new_tokens": count}
            return self.median_ms(lambda: placed.generate(ids, do_sample=False, **limits), 1)

        return (generate_ms(self.sizes.tokens) - generate_ms(1)) / (self.sizes.tokens - 1)

    def regret(self, model: torch.nn.Module, prompt: list[int], tokens: list[int]) -> float:
        """How far the worst of the tokens is below the best choice, over the largest logit. Equal
        tokens would be too much to ask: after one near tie, two decoders part for good."""
        ids = torch.tensor([prompt + tokens], device=self.device)
        with torch.inference_mode():
            logits = self.place_module(model, torch.float32)(ids).logits[0, len(prompt) - 1 : -1]
        chosen = logits.gather(1, ids[0, len(prompt) :, None])[:, 0]
        return float((logits.amax(1) - chosen).max() / logits.abs().max())
