"""Gives one integer of a model at a time an extreme value: an index, a size or an attribute."""

import numpy as np
import onnx
from onnx import AttributeProto, TensorProto, numpy_helper

EXTREMES = (0, -1, 13, -13, 2**31 - 1, -(2**31), 2**40, 2**62, 2**63 - 1, -(2**63))
REALS = (0.0, -1.0, 1e30, float("inf"), float("nan"))
MOST_ELEMENTS = 16


def changed_tensors(tensor):
    if tensor.data_type not in (TensorProto.INT32, TensorProto.INT64, TensorProto.FLOAT):
        return
    original = numpy_helper.to_array(tensor)
    is_real = tensor.data_type == TensorProto.FLOAT
    if original.size == 0 or (is_real and original.size > MOST_ELEMENTS):
        return
    for place in sorted({0, original.size - 1}):
        for number in REALS if is_real else EXTREMES:
            array = original.copy()
            array.flat[place] = np.array(number).astype(array.dtype)
            tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
            yield
    tensor.CopyFrom(numpy_helper.from_array(original, tensor.name))


def changed_attributes(attribute):
    original = AttributeProto()
    original.CopyFrom(attribute)
    if attribute.type == AttributeProto.TENSOR:
        yield from changed_tensors(attribute.t)
    for number in EXTREMES if attribute.type == AttributeProto.INT else ():
        attribute.i = number
        yield
    for number in REALS if attribute.type == AttributeProto.FLOAT else ():
        attribute.f = number
        yield
    for place in sorted({0, len(attribute.ints) - 1}) if attribute.ints else ():
        for number in EXTREMES:
            attribute.ints[place] = number
            yield
        attribute.CopyFrom(original)
    attribute.CopyFrom(original)


def emptied_axes(port):
    for axis in port.type.tensor_type.shape.dim:
        if size := axis.dim_value:
            axis.dim_value = 0
            yield
            axis.dim_value = size


def variants(path):
    """The bytes of each changed model."""
    model = onnx.load(path)
    body = model.graph
    stored = {weight.name for weight in body.initializer}
    changes = [
        *map(changed_tensors, body.initializer),
        *(changed_attributes(attribute) for item in body.node for attribute in item.attribute),
        *(emptied_axes(port) for port in body.input if port.name not in stored),
    ]
    for change in changes:
        for _ in change:
            yield model.SerializeToString()
