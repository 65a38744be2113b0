"""Operators that Python functions compute."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from onnxrun import _native
from onnxrun._errors import ArgumentError
from onnxrun._library import Pointer, address_of, callback, decode, encode, ffi, library, listed
from onnxrun._tensor import shape_of
from onnxrun._types import element_dtype, type_of


class TensorType(NamedTuple):
    """What a custom operator's shape function takes and gives."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]


@dataclass(frozen=True)
class CustomOperator:
    """An operator called "domain::Name". Each function gets the node's attributes as keywords.

    Each returns one result, or a tuple of them. An input that the node leaves out is None.
    """

    name: str
    compute: Callable[..., Any]
    """compute(*inputs) gives the outputs."""
    _: KW_ONLY
    shape: Callable[..., Any] | None = None
    """shape(*types) gives the outputs' TensorTypes. By default each is like the first input."""
    shape_reads_data: bool = False
    """Whether `shape` takes arrays in place of their types."""
    vjp: Callable[..., Any] | None = None
    """vjp(inputs, outputs, output_gradients) gives the inputs' gradients, with None for zeros."""
    jvp: Callable[..., Any] | None = None
    """jvp(inputs, outputs, input_tangents) gives the outputs' tangents, likewise."""


def read_array(tensor: Pointer) -> NDArray[Any] | None:
    """A copy, since the function may keep it, and the library's memory lasts only for the call."""
    return _native.view(address_of(tensor), None, False).copy() if tensor else None


def read_type(tensor: Pointer) -> TensorType | None:
    if not tensor:
        return None
    return TensorType(element_dtype(library.onr_tensor_type(tensor)), shape_of(tensor))


def items(array: Pointer, count: int) -> list[Pointer]:
    return [array[index] for index in range(count)]


def read_attributes(call: Pointer) -> dict[str, Any]:
    """Numbers, strings and lists of them. Only a tensor of more axes stays an array."""
    attributes = {}
    for name in listed(library.onr_custom_attribute_name, call):
        array = read_array(library.onr_custom_attribute(call, name))
        attributes[decode(name)] = array if array is None or array.ndim > 1 else array.tolist()
    return attributes


def as_results(returned: Any, count: int, what: str) -> Sequence[Any]:
    is_several = isinstance(returned, tuple) and not isinstance(returned, TensorType)
    results = returned if is_several else (returned,)
    if len(results) < count:
        raise ArgumentError(f"{what} gave {len(results)} results, but the node needs {count}")
    return results[:count]


def write_array(tensor: Pointer, result: Any, what: str) -> None:
    target = _native.view(address_of(tensor), None, True)
    array = np.asarray(result, object if target.dtype.hasobject else None)
    if array.shape != target.shape:
        raise ArgumentError(f"{what} gave the shape {array.shape} in place of {target.shape}")
    if not target.dtype.hasobject:
        np.copyto(target, array, casting="same_kind")
        return
    for index, element in enumerate(array.flat):
        text = element if isinstance(element, bytes) else element.encode(errors="surrogateescape")
        library.onr_tensor_set_string(tensor, index, text, len(text))


def find_shapes(operator: CustomOperator, call: Pointer) -> None:
    read = read_array if operator.shape_reads_data else read_type
    inputs = [read(tensor) for tensor in items(call.inputs, call.input_count)]
    if operator.shape:
        returned = operator.shape(*inputs, **read_attributes(call))
    elif inputs and inputs[0] is not None:
        returned = (inputs[0],) * call.output_count
    else:
        raise ArgumentError("an operator without a first input needs a shape function")
    for index, output in enumerate(as_results(returned, call.output_count, "shape")):
        sizes = list(output.shape)
        library.onr_custom_set_output(call, index, type_of(output.dtype), len(sizes), sizes)


def compute(operator: CustomOperator, call: Pointer) -> None:
    inputs = map(read_array, items(call.inputs, call.input_count))
    returned = operator.compute(*inputs, **read_attributes(call))
    for index, result in enumerate(as_results(returned, call.output_count, "compute")):
        if call.outputs[index]:
            write_array(call.outputs[index], result, "compute")


def differentiate(mode: str, operator: CustomOperator, call: Pointer) -> None:
    of_inputs = items(call.input_derivatives, call.input_count)
    of_outputs = items(call.output_derivatives, call.output_count)
    given, wanted = (of_outputs, of_inputs) if mode == "vjp" else (of_inputs, of_outputs)
    lists = items(call.inputs, call.input_count), items(call.outputs, call.output_count), given
    arrays = (tuple(map(read_array, tensors)) for tensors in lists)
    returned = getattr(operator, mode)(*arrays, **read_attributes(call))
    for tensor, result in zip(wanted, as_results(returned, len(wanted), mode), strict=True):
        if tensor and result is not None:
            write_array(tensor, result, mode)


def add_operator(options: Pointer, operator: CustomOperator) -> object:
    """Returns what must outlive all that is made with the options."""

    def wrap(work: Callable[[CustomOperator, Pointer], None]) -> Pointer:
        def function(_argument: Pointer, call: Pointer) -> int:
            work(operator, call)
            return int(library.ONR_OK)

        return callback("onr_custom_function", function)

    domain, _, name = operator.name.rpartition("::")
    fields = {
        "domain": ffi.new("char[]", encode(domain)),
        "name": ffi.new("char[]", encode(name)),
        "shape": wrap(find_shapes),
        "shape_reads_data": operator.shape_reads_data,
        "compute": wrap(compute),
    }
    for mode in ("vjp", "jvp"):
        if getattr(operator, mode):
            fields[mode] = wrap(functools.partial(differentiate, mode))
    library.onr_options_add_operator(options, ffi.new("onr_custom_operator *", fields))
    return fields
