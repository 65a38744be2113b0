"""The benchmark models: their names, their stored data, and how an engine's outputs are checked."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import results
from engines.jobs import Feed
from environment import make_missing
from interleaving import Checker, Outputs
from results import Measurement

CNNS = ("resnet18", "resnet50", "mobilenetv2", "mobilenetv3", "efficientnet-b0")
BENCHMARK_SET = (*CNNS, "vit", "minilm", "distilgpt2", "whisper")
SECOND_SET = (
    *("ppocr-det", "ppocr-rec", "ppocr-cls", "yolov8n", "yolox", "magika"),
    *("melspectrogram", "speech-embedding", "silero-vad"),
    *("lraspp", "fsrcnn", "r3d-18", "swin-t", "shufflenetv2"),
)
BOTH_SETS = (*BENCHMARK_SET, *SECOND_SET)

TOLERANCE = 1e-4
# Whisper magnifies rounding: a correct float run is 6e-5 from the same run in double.
WHISPER_TOLERANCE = 3e-4
# How much further from the float model than ONNX Runtime an engine may be on a quantized one.
QUANTIZED_SLACK = 1.5


def case_name(model: str, options: argparse.Namespace) -> str:
    return f"{model}-{options.exporter}" if model in BENCHMARK_SET else model


def each_case(names: Sequence[str], options: argparse.Namespace) -> Iterator[Path]:
    """Makes those that are missing. Each is read first, so that no engine waits for the disk."""
    make_missing("benchmarks.py", options.folder, names)
    for name in names:
        print(f"  {name}", file=sys.stderr)
        case = options.folder / name
        for path in case.glob("model.onnx*"):
            with path.open("rb") as file:
                while file.read(1 << 24):
                    pass
        yield case


def stored(case: Path, kind: str, data_set: int = 0) -> Feed:
    """The tensors of one kind, "input" or "output", in their order."""
    folder = case / f"test_data_set_{data_set}"
    count = len(list(folder.glob(f"{kind}_*.pb")))
    tensors = [onnx.load_tensor(folder / f"{kind}_{index}.pb") for index in range(count)]
    return {tensor.name: onnx.numpy_helper.to_array(tensor).copy() for tensor in tensors}


def stored_outputs(case: Path) -> Outputs:
    return list(stored(case, "output").values())


def named_sizes(case: Path, feed: Feed) -> dict[str, int]:
    """Without a name that stands for several sizes, as one of a merged decoder's does."""
    ports = onnx.load(case / "model.onnx", load_external_data=False).graph.input
    found = {
        (axis.dim_param, size)
        for port in ports
        if port.name in feed
        for axis, size in zip(port.type.tensor_type.shape.dim, feed[port.name].shape, strict=False)
        if axis.dim_param
    }
    names = [name for name, _ in found]
    return {name: size for name, size in found if names.count(name) == 1}


def checker_for(case: Path, expected: Outputs) -> Checker:
    """`expected` is what ONNX Runtime gave when the case was made and checked against PyTorch."""
    if not (case / "unquantized.npy").exists():
        tolerance = WHISPER_TOLERANCE if case.name.startswith("whisper-") else TOLERANCE
        return partial(Measurement.check, expected=expected, tolerance=tolerance)
    exact = [np.load(case / "unquantized.npy")]
    limit = QUANTIZED_SLACK * results.distance(expected, exact)

    def check_outputs(measurement: Measurement, actual: Outputs) -> None:
        measurement.check(actual, exact, limit, results.distance)
        measurement.facts["from_onnxruntime"] = results.distance(actual, expected)

    return check_outputs
