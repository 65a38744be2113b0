"""Counts the launches and the bytes of the GPU check's networks. It needs no GPU: the stand-ins
take the plans, and skip their arithmetic. Run it as `bench/run gpu-counts`."""

import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import results
import workloads

BUILD = Path(os.environ["BUILD_DIR"])
STANDINS = {
    "ONNXRUN_CUDA_PATH": str(BUILD / "standins"),
    "ONNXRUN_CACHE_DIR": "",
    "STANDIN_COUNT_ONLY": "1",
    "STANDIN_MEMORY": str(80 << 30),
}


def count(precision: str, *arguments: object) -> list[str]:
    flags = ["--device", "cuda", "--precision", precision, "--plan", "--json", "--quiet"]
    command = list(map(str, [BUILD / "onnxrun", *arguments, *flags]))
    plan = json.loads(subprocess.check_output(command, env=os.environ | STANDINS))["plan"]
    ((launches, moved),) = re.findall(r"(\d+) launches, (\d+) bytes moved", plan)
    return [launches, f"{int(moved) / 1e6:,.0f}"]


def count_network(name: str, folder: Path) -> list[list[str]]:
    batch = workloads.FULL.batch
    work = workloads.make(name, workloads.FULL, folder)
    data = folder / "data.npz"
    np.savez(data, allow_pickle=False, target=np.zeros(batch, np.int64), **work.samples)
    infer = ("inspect", work.model, "--dim", f"batch={batch}")
    train = (
        *("train", work.model, "-o", folder / "trained.onnx", "-i", data),
        *("--target", f"{data}:target", "--batch", batch, "--steps", 1, "--no-dropout"),
    )
    return [
        [f"{name}, {precision}", *count(precision, *infer), *count(precision, *train)]
        for precision in ("f32", "bf16")
    ]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        lines = [line for name in workloads.NETWORKS for line in count_network(name, Path(folder))]
    header = ["Network", "Inference, launches", "MB", "AdamW step, launches", "MB"]
    print(results.table(f"At batch {workloads.FULL.batch}.", header, lines))


if __name__ == "__main__":
    main()
