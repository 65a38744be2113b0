"""Exports a folder of Transformers' as a decoder with a KV cache, as each common tool writes it."""

import functools
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import decoding
import numpy as np
import torch
import transformers
from stored_cases import new_case

HERE = Path(__file__).resolve().parent
SETTINGS = ("config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json")


def run_python(*arguments: object, **variables: str) -> None:
    """The tools write pages of progress, which is shown only if they fail."""
    result = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | {"ORT_DISABLE_TELEMETRY": "1"} | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    if result.returncode != 0:
        raise RuntimeError(result.stdout[-4000:])


def install_optimum() -> Path:
    requirements = HERE / "requirements-optimum.txt"
    folder = Path(sys.prefix, "optimum-packages")
    record = folder / requirements.name
    if not record.exists() or record.read_text() != requirements.read_text():
        with new_case(folder) as staging:
            run_python("-m", "pip", "install", "--no-deps", "-t", staging, "-r", requirements)
            shutil.copy(requirements, staging)
    return folder


def with_optimum(source: Path, target: Path, flags: tuple[str, ...] = ()) -> None:
    script = HERE / "export_with_optimum.py"
    run_python(script, source, target, *flags, PYTHONPATH=str(install_optimum()))


def with_genai(source: Path, target: Path, precision: str = "fp32", *options: str) -> None:
    with tempfile.TemporaryDirectory(dir=target) as cache:
        folders = ["-i", source, "-o", target, "-c", cache]
        extra = ["--extra_options", *options] if options else []
        run_python(
            "-m", "onnxruntime_genai.models.builder", "-e", "cpu", "-p", precision, *folders, *extra
        )


def with_pytorch(source: Path, target: Path) -> None:
    model = transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
    decoding.export_step(decoding.DecoderStep(model), np.arange(8)[None], target / "model.onnx")


EXPORTERS: dict[str, Callable[[Path, Path], None]] = {
    "genai": with_genai,
    "optimum": with_optimum,
    "optimum-merged": functools.partial(with_optimum, flags=("--merged",)),
    "pytorch": with_pytorch,
}


def export(exporter: str, source: Path, target: Path) -> None:
    """Writes model.onnx, and copies the tokenizer and the settings if the tool leaves them out."""
    EXPORTERS[exporter](source, target)
    for name in SETTINGS:
        if (source / name).exists() and not (target / name).exists():
            shutil.copyfile(source / name, target / name)
