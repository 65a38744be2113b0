"""The rare jobs that need the onnx package. Nothing imports this module before it must."""

import dataclasses
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import external_data_helper

import onnxrun
from onnxrun._types import element_dtype
from onnxrun.ort._errors import InvalidModel

# Shape inference reads no initializer with more elements.
LARGEST_SHAPE_OPERAND = 1024


def parse(source: str | bytes) -> onnx.ModelProto:
    if isinstance(source, bytes):
        return onnx.load_model_from_string(source)
    return onnx.load_model(source, "protobuf", load_external_data=False)


def initializers(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    for attribute in (item for node in graph.node for item in node.attribute):
        if attribute.HasField("g"):
            yield from initializers(attribute.g)


def replace_initializers(
    source: str | bytes, arrays: Mapping[str, NDArray[Any]], folder: str | None
) -> tuple[bytes, dict[str, memoryview]]:
    """The model with those arrays as external data, which no size limits, and that data by file.

    Any other external data is read into the model from the folder, if there is one.
    """
    model = parse(source)
    files: dict[str, memoryview] = {}
    for tensor in initializers(model.graph):
        if (array := arrays.get(tensor.name)) is not None:
            dtype = element_dtype(tensor.data_type)
            if array.dtype != dtype or array.shape != tuple(tensor.dims):
                raise InvalidModel.saying(
                    f'the initializer "{tensor.name}" is {dtype}{tensor.dims}, '
                    f"and cannot be replaced by {array.dtype}{list(array.shape)}"
                )
            location = f"replaced-initializer-{len(files)}"
            files[location] = array.reshape(-1).view(np.uint8).data
            tensor.CopyFrom(external_tensor(tensor, location))
        elif folder is not None and external_data_helper.uses_external_data(tensor):
            external_data_helper.load_external_data_for_tensor(tensor, folder)
    return model.SerializeToString(), files


def external_tensor(like: onnx.TensorProto, location: str) -> onnx.TensorProto:
    return onnx.TensorProto(
        name=like.name,
        data_type=like.data_type,
        dims=like.dims,
        data_location=onnx.TensorProto.EXTERNAL,
        external_data=[onnx.StringStringEntryProto(key="location", value=location)],
    )


def outline(source: str | bytes) -> onnx.ModelProto:
    """The model without its weights, which inference would copy several times."""
    model = parse(source)
    for tensor in model.graph.initializer:
        if math.prod(tensor.dims) > LARGEST_SHAPE_OPERAND:
            tensor.CopyFrom(external_tensor(tensor, "unread"))
    return model


def passes_inference(source: str | bytes) -> bool:
    """This is the check of types and shapes that ONNX Runtime makes as it loads a model."""
    try:
        onnx.shape_inference.infer_shapes(outline(source), check_type=True, strict_mode=True)
    except onnx.shape_inference.InferenceError:
        return False
    return True


def infer_outputs(source: str | bytes, ports: tuple[onnxrun.Port, ...]) -> dict[str, onnxrun.Port]:
    """The outputs by name, with what ONNX's shape inference adds, as it does in ONNX Runtime."""
    graph = onnx.shape_inference.infer_shapes(outline(source), data_prop=True).graph
    # What is found for an output without a type is listed among the inner tensors.
    types = {
        value.name: value.type.tensor_type
        for value in (*graph.value_info, *graph.output)
        if value.type.tensor_type.elem_type
    }
    return {port.name: merge(port, types.get(port.name)) for port in ports}


def merge(port: onnxrun.Port, inferred: onnx.TypeProto.Tensor | None) -> onnxrun.Port:
    if inferred is None:
        return port
    sizes = [read_size(axis) for axis in inferred.shape.dim]
    declared = port.shape or [None] * len(sizes)
    shape = tuple(old if new is None else new for old, new in zip(declared, sizes, strict=False))
    return dataclasses.replace(port, dtype=element_dtype(inferred.elem_type), shape=shape)


def read_size(axis: onnx.TensorShapeProto.Dimension) -> int | str | None:
    if axis.HasField("dim_value"):
        return axis.dim_value if axis.dim_value >= 0 else None
    # Inference makes up such a name for each size that it does not know.
    return None if axis.dim_param.startswith("unk__") else axis.dim_param or None
