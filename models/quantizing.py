"""Shrinks a float model with ONNX Runtime's own tools, in the way that its manual advises."""

import contextlib
import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path

import onnx
from stored_cases import Feed, load_onnxruntime

load_onnxruntime()

from onnxruntime import quantization  # noqa: E402
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer  # noqa: E402
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer  # noqa: E402
from onnxruntime.transformers.float16 import convert_float_to_float16  # noqa: E402
from onnxruntime.transformers.onnx_model import OnnxModel  # noqa: E402

# That import makes every library log its progress.
logging.getLogger().setLevel(logging.WARNING)


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, feeds: list[Feed]) -> None:
        self.feeds = iter(feeds)

    def get_next(self) -> Feed | None:
        return next(self.feeds, None)


@contextlib.contextmanager
def preprocessed(source: Path) -> Iterator[Path]:
    """Infers shapes and optimises the graph. PyTorch's exporter has recorded the symbolic ones."""
    with tempfile.TemporaryDirectory() as folder:
        # The tool loses track of external data.
        whole, prepared = Path(folder, "whole.onnx"), Path(folder, "prepared.onnx")
        onnx.save(onnx.load(source), whole)
        quantization.quant_pre_process(whole, prepared, skip_symbolic_shape=True)
        yield prepared


def to_static_int8(source: Path, target: Path, calibration: list[Feed]) -> None:
    """QDQ form: int8 weights with a scale for each channel, and uint8 activations."""
    with preprocessed(source) as prepared:
        quantization.quantize_static(
            prepared,
            target,
            Calibration(calibration),
            quant_format=quantization.QuantFormat.QDQ,
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
        )


def to_dynamic_int8(source: Path, target: Path) -> None:
    """int8 weights, and activations whose scales are found in each run."""
    with preprocessed(source) as prepared:
        quantization.quantize_dynamic(prepared, target, weight_type=quantization.QuantType.QInt8)


def to_4bit(source: Path, target: Path, accuracy_level: int) -> None:
    """MatMulNBits in symmetric blocks of 32. Accuracy level 4 allows int8 activations."""
    quantizer = MatMulNBitsQuantizer(
        onnx.load(source), block_size=32, is_symmetric=True, accuracy_level=accuracy_level
    )
    quantizer.process()
    onnx.save(quantizer.model.model, target)


def to_float16(source: Path, target: Path) -> None:
    """Weights and values in float16, between float32 inputs and outputs."""
    converted = OnnxModel(convert_float_to_float16(onnx.load(source), keep_io_types=True))
    # The converter appends its casts.
    converted.topological_sort()
    onnx.save(converted.model, target)


def to_q4f16(source: Path, target: Path) -> None:
    to_4bit(source, target, accuracy_level=0)
    to_float16(target, target)


def to_bnb4(source: Path, target: Path) -> None:
    """MatMulBnb4: NormalFloat codes in blocks of 64."""
    quantizer = MatMulBnb4Quantizer(onnx.load(source), MatMulBnb4Quantizer.NF4, block_size=64)
    quantizer.process()
    onnx.save(quantizer.model.model, target)
