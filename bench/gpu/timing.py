"""Times one workload in onnxrun and in eager PyTorch, and measures how far apart they end.

Inference has its inputs and outputs on the GPU, and waits for each run. A training step takes its
batch from the host and reads its loss back.
"""

import copy
import json
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import results
import torch
from workloads import CLASSES, Sizes, Workload

LEARNING_RATE = 1e-6
# Later steps drift apart by rounding alone.
COMPARED_STEPS = 2


@dataclass(frozen=True)
class Timings:
    ours_ms: float
    theirs_ms: float
    error: float
    fallbacks: int


@dataclass(frozen=True)
class Bench:
    program: Path
    scratch: Path
    sizes: Sizes
    torch_device: str
    timeout: float  # Seconds, for each run of the program.

    def onnxrun(self, *arguments: object) -> dict[str, Any]:
        words = [self.program, *arguments, "--device", "cuda", "--json", "--stats"]
        result = subprocess.run(
            list(map(str, words)),
            capture_output=True,
            text=True,
            timeout=self.timeout,
            check=False,
        )
        if result.returncode != 0:
            raise RuntimeError(f"exit status {result.returncode}: {result.stderr.strip()}")
        return dict(json.loads(result.stdout))

    def save(self, **arrays: Any) -> list[str]:
        """Returns the flags that make these the inputs."""
        for name, array in arrays.items():
            np.save(self.scratch / f"{name}.npy", array)
        return [word for name in arrays for word in ("-i", f"{name}={self.scratch / name}.npy")]

    def median_ms(self, work: Callable[[], object]) -> float:
        def once() -> float:
            start = time.perf_counter()
            work()
            if self.torch_device == "cuda":
                torch.cuda.synchronize()
            return 1000 * (time.perf_counter() - start)

        for _ in range(3):
            once()
        times = [once()]
        while sum(times) < 1000 * self.sizes.seconds:
            times.append(once())
        return statistics.median(times)

    def compare_runs(
        self, model: Path, feed: dict[str, Any], peer: Callable[..., torch.Tensor]
    ) -> Timings:
        inputs = self.save(**feed)
        self.onnxrun("run", model, *inputs, "-o", self.scratch)
        ours = self.onnxrun("bench", model, *inputs, "--resident", "--seconds", self.sizes.seconds)
        arguments = [torch.from_numpy(array).to(self.torch_device) for array in feed.values()]
        with torch.inference_mode():
            theirs_ms = self.median_ms(lambda: peer(*arguments))
            expected = peer(*arguments).cpu().numpy()
        error = results.relative_error([np.load(self.scratch / "output_0.npy")], [expected])
        return Timings(ours["median_ms"], theirs_ms, error, ours["stats"]["fallbacks"])

    def inference(self, work: Workload, batch: int) -> Timings:
        feed = {name: array[:batch] for name, array in work.samples.items()}
        return self.compare_runs(work.model, feed, copy.deepcopy(work.module).to(self.torch_device))

    def operator(self, name: str, peer: Callable[[torch.Tensor], torch.Tensor]) -> Timings:
        graph = f"one (float[1000,1000] x) => (float[1000,1000] y) {{ y = {name}(x) }}"
        model = self.scratch / "operator.onnx"
        onnx.save(
            onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 20]> {graph}'), model
        )
        return self.compare_runs(model, {"x": torch.randn(1000, 1000).numpy()}, peer)

    def train_in_pytorch(self, work: Workload, labels: Any) -> tuple[float, list[float]]:
        module = copy.deepcopy(work.module).to(self.torch_device)
        optimizer = torch.optim.AdamW(module.parameters(), lr=LEARNING_RATE, fused=True)
        times, losses = [], []
        for _ in range(self.sizes.steps):
            start = time.perf_counter()
            *inputs, target = (
                torch.from_numpy(array).to(self.torch_device)
                for array in (*work.samples.values(), labels)
            )
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(module(*inputs), target)
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
            times.append(1000 * (time.perf_counter() - start))
        return statistics.median(times), losses

    def training(self, work: Workload) -> Timings:
        labels = np.arange(self.sizes.batch) % CLASSES
        np.save(self.scratch / "labels.npy", labels)
        ours = self.onnxrun(
            *("train", work.model, "-o", self.scratch / "trained.onnx", *self.save(**work.samples)),
            *("--target", self.scratch / "labels.npy", "--batch", self.sizes.batch),
            *("--steps", self.sizes.steps, "--lr", LEARNING_RATE, "--no-shuffle", "--no-dropout"),
        )
        theirs_ms, losses = self.train_in_pytorch(work, labels)
        error = results.relative_error(
            [np.array(ours["losses"][:COMPARED_STEPS])], [np.array(losses[:COMPARED_STEPS])]
        )
        return Timings(ours["step_ms"], theirs_ms, error, ours["stats"]["fallbacks"])


def set_pytorch_to_true_float32() -> None:
    """Matches onnxrun's default. PyTorch may still autotune cuDNN, and use any engine."""
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
