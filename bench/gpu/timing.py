"""Times one piece of work in onnxrun and in PyTorch, and measures how far apart they end.

Inference has its inputs and outputs on the GPU, and waits for each run. A training step takes its
batch from the host and reads its loss back. Errors are against PyTorch in float32.
"""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import results
from peer import Peer
from stored_cases import Feed
from workloads import CLASSES, LEARNING_RATE, Workload

# Later steps drift apart by rounding alone.
COMPARED_STEPS = 2
# Only these are also replayed as graphs and profiled, for lack of time.
DETAILED_PRECISIONS = ("f32", "bf16")

Report = dict[str, Any]


@dataclass(frozen=True)
class Timings:
    ours_ms: float
    theirs_ms: float
    error: float
    fallbacks: int
    replayed_ms: float | None = None
    kernels: list[Report] = field(default_factory=list)


@dataclass(frozen=True)
class Trial:
    # Fills the cache of kernels, and may run beside others.
    warm_up: Callable[[], object]
    measure: Callable[[], Timings]


@dataclass(frozen=True)
class Bench:
    program: Path
    scratch: Path
    peer: Peer
    deadline: float  # On the clock of time.monotonic().

    @property
    def reference(self) -> Peer:
        """For results alone, so it repeats as little as it can."""
        brief = replace(self.peer.sizes, seconds=0, steps=COMPARED_STEPS)
        return replace(self.peer, precision="f32", sizes=brief)

    @property
    def is_detailed(self) -> bool:
        return self.peer.precision in DETAILED_PRECISIONS

    def onnxrun(self, *arguments: object, replays: bool = False) -> Report:
        flags = ["--device", "cuda", "--precision", self.peer.precision, "--json", "--stats"]
        result = subprocess.run(
            list(map(str, [self.program, *arguments, *flags])),
            env=os.environ | {"ONNXRUN_CUDA_GRAPHS": str(int(replays))},
            capture_output=True,
            text=True,
            timeout=self.deadline - time.monotonic(),
            check=False,
        )
        if result.returncode != 0:
            raise RuntimeError(f"exit status {result.returncode}: {result.stderr.strip()}")
        return dict(json.loads(result.stdout))

    def save(self, feed: Feed) -> tuple[Path, list[str]]:
        """Returns a new folder, and the flags that make the arrays in it the inputs."""
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        for name, array in feed.items():
            np.save(folder / f"{name}.npy", array)
        return folder, [word for name in feed for word in ("-i", f"{name}={folder / name}.npy")]

    def inference(self, work: Workload, batch: int) -> Trial:
        feed = {name: array[:batch] for name, array in work.samples.items()}
        folder, inputs = self.save(feed)
        bench = ("bench", work.model, *inputs, "--resident", "--seconds", self.peer.sizes.seconds)

        def measure() -> Timings:
            ours = self.onnxrun(*bench, *["--profile"] * self.is_detailed)
            replayed = self.onnxrun(*bench, replays=True) if self.is_detailed else {}
            _, expected = self.reference.infer(work.module, feed)
            return Timings(
                ours["median_ms"],
                self.peer.infer(work.module, feed)[0],
                results.relative_error([np.load(folder / "output_0.npy")], [expected]),
                ours["stats"]["fallbacks"],
                replayed.get("median_ms"),
                ours.get("kernels", []),
            )

        return Trial(lambda: self.onnxrun("run", work.model, *inputs, "-o", folder), measure)

    def training(self, work: Workload) -> Trial:
        sizes = self.peer.sizes
        labels = np.arange(sizes.batch) % CLASSES
        folder, inputs = self.save(work.samples)
        np.save(folder / "labels.npy", labels)
        train = (
            *("train", work.model, "-o", folder / "trained.onnx", *inputs, "--batch", sizes.batch),
            *("--target", folder / "labels.npy", "--lr", LEARNING_RATE),
            *("--no-shuffle", "--no-dropout", "--steps"),
        )

        def measure() -> Timings:
            ours = self.onnxrun(*train, sizes.steps)
            replayed = self.onnxrun(*train, sizes.steps, replays=True) if self.is_detailed else {}
            if replayed and replayed["losses"] != ours["losses"]:
                raise RuntimeError("replayed as graphs, the steps have other losses")
            profiled = self.onnxrun(*train, sizes.steps, "--profile") if self.is_detailed else {}
            _, expected = self.reference.train(work.module, work.samples, labels)
            actual = ours["losses"][:COMPARED_STEPS]
            return Timings(
                ours["step_ms"],
                self.peer.train(work.module, work.samples, labels)[0],
                results.relative_error([np.array(actual)], [np.array(expected)]),
                ours["stats"]["fallbacks"],
                replayed.get("step_ms"),
                profiled.get("kernels", []),
            )

        return Trial(lambda: self.onnxrun(*train, 1), measure)

    def decoding(self, work: Workload) -> Trial:
        prompt = work.samples["input_ids"][0].tolist()
        generate = (
            *("generate", work.model, "--prompt-ids", ",".join(map(str, prompt))),
            *("--max-tokens", self.peer.sizes.tokens, "--temperature", 0, "--ignore-eos"),
        )

        def measure() -> Timings:
            ours = self.onnxrun(*generate)
            return Timings(
                1000 / ours["tokens_per_s"],
                self.peer.decode(work.module, prompt),
                self.reference.regret(work.module, prompt, ours["tokens"]),
                ours["stats"]["fallbacks"],
            )

        return Trial(lambda: self.onnxrun(*generate), measure)
