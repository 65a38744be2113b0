"""What a model's graph says of its tensors, its tolerance and its external data."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

import onnx
from onnx import external_data_helper

import onnxrun

RANDOM_OPERATORS = {
    *("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"),
    *("Bernoulli", "Multinomial"),
}
HALF_TYPES = {onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16}
LARGE_WEIGHT = 1 << 16
GIVEN = "given "

TOLERANCE = 1e-3
NARROW_TOLERANCE = 1e-2
QUANTIZED_TOLERANCE = 1e-1


def all_graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from all_graphs(attribute.g)


def all_nodes(model: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    for body in (*all_graphs(model.graph), *model.functions):
        yield from body.node


def all_tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    for graph in all_graphs(model.graph):
        yield from graph.initializer
    for node in all_nodes(model):
        yield from (attribute.t for attribute in node.attribute if attribute.HasField("t"))


def axis_names(model: onnxrun.Model) -> set[str]:
    return {
        size or f"{port.name}:{axis}"
        for port in model.inputs
        for axis, size in enumerate(port.shape or ())
        if not isinstance(size, int)
    }


def inner_tensors(graph: onnx.GraphProto) -> list[str]:
    """Without converted and transposed weights, which together would be larger than the model."""
    constants = {tensor.name for tensor in graph.initializer}
    weights = {each.name for each in graph.initializer if math.prod(each.dims) > LARGE_WEIGHT}
    for node in graph.node:
        if constants.issuperset(filter(None, node.input)):
            constants.update(node.output)
            if weights.intersection(node.input):
                weights.update(node.output)
    skipped = weights | {"", *(output.name for output in graph.output)}
    return [name for node in graph.node for name in node.output if name not in skipped]


def is_dynamic_quantization(node: onnx.NodeProto) -> bool:
    return node.op_type.startswith("DynamicQuantize")


def rounding_error(node: onnx.NodeProto) -> float:
    if is_dynamic_quantization(node):
        return NARROW_TOLERANCE if node.input[0].startswith(GIVEN) else QUANTIZED_TOLERANCE
    has_int8_activations = node.op_type.startswith(("QuantizeLinear", "QLinear")) or any(
        attribute.name == "accuracy_level" and attribute.i == 4 for attribute in node.attribute
    )
    return QUANTIZED_TOLERANCE if has_int8_activations else TOLERANCE


def relative_tolerance(model: onnx.ModelProto) -> float:
    """A value that two engines round to different neighbours changes all that follows it."""
    is_narrow = any(tensor.data_type in HALF_TYPES for tensor in all_tensors(model))
    return max(
        [NARROW_TOLERANCE if is_narrow else TOLERANCE, *map(rounding_error, all_nodes(model))]
    )


def data_locations(model: onnx.ModelProto) -> list[onnx.StringStringEntryProto]:
    stored = filter(external_data_helper.uses_external_data, all_tensors(model))
    return [entry for each in stored for entry in each.external_data if entry.key == "location"]


def resolve_data(model: onnx.ModelProto, source: Path) -> Path:
    """Makes the locations relative to the folder where the external data really is, and returns it.

    ONNX Runtime does not follow the links of a Hugging Face cache for a model in memory.
    """
    entries = data_locations(model)
    files = {name: (source.parent / name).resolve() for name in {each.value for each in entries}}
    folder = Path(os.path.commonpath([file.parent for file in files.values()] or [source.parent]))
    for entry in entries:
        entry.value = str(files[entry.value].relative_to(folder))
    return folder
