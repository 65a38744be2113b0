"""The vocabulary of the tables of cases, and the models that are made from them."""

import functools
import math
import string
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

Array = NDArray[Any]
Choice = TypeVar("Choice")

# ONNX Runtime lacks some kernels for the versions that 22 brought, which only add bfloat16.
OPSET = 21
OTHER_OPSETS = {
    "ai.onnx.ml": 3,
    "ai.onnx.preview": 1,
    "ai.onnx.preview.training": 1,
    "com.microsoft": 1,
}

# Sets of types, as the tables write them.
FLOAT = "float32"
FLOATS = "float32 float16"
BYTES = "uint8 int8"
# For variants that only move data, where the size of an element is all that matters.
WIDTHS = "float32 float16 int64 uint8"


class Pick(Protocol):
    """Each table is read twice: with a Pick that chooses small sizes, and one for large sizes."""

    def __call__(self, small: Choice, large: Choice, /) -> Choice: ...


def type_number(name: str) -> int:
    return int(getattr(onnx.TensorProto, onnx_type_name(name).upper()))


def onnx_type_name(name: str) -> str:
    return {"float32": "float", "float64": "double"}.get(name, name)


def dtype_of(name: str) -> np.dtype[Any]:
    return helper.tensor_dtype_to_np_dtype(type_number(name))


@dataclass(frozen=True)
class Operand:
    # Gives the value, in a type and from a seed.
    make: Callable[[str, int], Any]
    # Empty for the type that the case is being timed in.
    type: str = ""
    is_constant: bool = False


@functools.lru_cache(maxsize=32)
def draw(shape: tuple[int, ...], span: tuple[float, float] | None, type: str, seed: int) -> Array:
    """Uniform random elements. Integers are small by default, so that their sums do not wrap."""
    uniform = np.random.default_rng(seed).random(math.prod(shape), np.float32)
    values: Array
    if type == "bool":
        values = uniform < 0.5
    elif type == "string":
        low, high = span or (0, 1000)
        values = np.char.add("word", (low + uniform * (high - low)).astype(int).astype(str))
    elif "int" in type:
        low, high = span or ((0, 11) if type.startswith("u") else (-10, 11))
        values = (uniform * (high - math.ceil(low))).astype(np.int32) + math.ceil(low)
    else:
        low, high = span or (-2, 2)
        values = low + uniform * (high - low)
    return values.astype(dtype_of(type)).reshape(shape)


def x(*shape: int, span: tuple[float, float] | None = None, type: str = "") -> Operand:
    """An input of the model, with random elements from the half-open `span`."""
    return Operand(functools.partial(draw, shape, span), type)


def w(*shape: int, span: tuple[float, float] | None = None, type: str = "") -> Operand:
    """A weight: the same as an initializer."""
    return Operand(functools.partial(draw, shape, span), type, is_constant=True)


def indices(*shape: int, below: int) -> Operand:
    return x(*shape, span=(0, below), type="int64")


def given(value: Any, type: str = "") -> Operand:
    """An input with these elements, or with those that a function returns."""
    return Operand(lambda name, _: np.array(evaluated(value)).astype(dtype_of(name), "C"), type)


def fixed(value: Any, type: str = "") -> Operand:
    """The same as an initializer."""
    return Operand(given(value).make, type, is_constant=True)


def evaluated(value: Any) -> Any:
    """What is costly to make stands in the tables as a function."""
    return value() if callable(value) else value


@dataclass(frozen=True)
class Variant:
    """A row of a table: one way of using an operator."""

    # With its domain, as `onnxrun ops` lists it.
    operator: str
    label: str
    operands: Sequence[Operand | None]
    attributes: dict[str, Any] = field(default_factory=dict)
    # Empty for those that the operator's schema allows.
    types: str = ""
    outputs: int = 1
    opset: int = 0
    # In place of the single node, nodes in ONNX's text format. Their operands are a, b, c and so
    # on, their results are y0, y1 and so on, and $T and $NAME are the number and name of
    # the case's type.
    nodes: str = ""
    # Nodes that compute the same, for an operator that ONNX Runtime lacks.
    stand_in: str = ""
    # For results that are rounded coarsely. Infinite for random ones.
    tolerance: float = 0.0
    # Leaves the inputs' sizes undeclared, so that what depends only on them is not a constant.
    hides_sizes: bool = False


def case(operator: str, label: str, /, *operands: Any, **settings: Any) -> Variant:
    """An operand may also be None, or constant int64 elements.

    Settings that are not fields of Variant are the node's attributes, less any final "_".
    """
    fields = {key: settings.pop(key) for key in list(settings) if key in Variant.__annotations__}
    described = [
        one if one is None or isinstance(one, Operand) else fixed(one, "int64") for one in operands
    ]
    return Variant(operator, label, described, settings, **fields)


def opsets_of(variant: Variant) -> dict[str, int]:
    """By default, an operator that is newer than OPSET is timed in its latest version."""
    opsets = {"": OPSET} | OTHER_OPSETS
    domain, _, name = variant.operator.rpartition(".")
    if variant.opset:
        opsets[domain] = variant.opset
    elif onnx.defs.has(name, domain) and not onnx.defs.has(name, opsets[domain], domain):
        opsets[domain] = onnx.defs.get_schema(name, domain).since_version
    return opsets


def declaration(name: str, value: Any, hides_sizes: bool) -> onnx.ValueInfoProto:
    if isinstance(value, dict):
        key = (
            onnx.TensorProto.STRING if isinstance(next(iter(value)), str) else type_number("int64")
        )
        floats = helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, [])
        return helper.make_value_info(name, helper.make_map_type_proto(key, floats))
    shape = [None] * value.ndim if hides_sizes else value.shape
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), shape)


def make_nodes(variant: Variant, type: str, results: list[str]) -> Sequence[onnx.NodeProto]:
    if variant.nodes:
        text = string.Template(variant.nodes).substitute(
            T=type_number(type), NAME=onnx_type_name(type)
        )
        return list(onnx.parser.parse_graph(f"nodes () => () {{ {text} }}").node)
    domain, _, name = variant.operator.rpartition(".")
    letters = zip(string.ascii_lowercase, variant.operands, strict=False)
    operands = [letter if operand else "" for letter, operand in letters]
    attributes = {key.rstrip("_"): evaluated(value) for key, value in variant.attributes.items()}
    return [helper.make_node(name, operands, results, domain=domain, **attributes)]


def make_model(
    variant: Variant, type: str, widened: bool = False
) -> tuple[onnx.ModelProto, dict[str, Any]]:
    """The model and its inputs. If `widened`, the same elements are held in float32."""
    feed, weights = {}, []
    for seed, operand in enumerate(variant.operands):
        if operand:
            name = string.ascii_lowercase[seed]
            value = operand.make(operand.type or type, seed)
            if widened and not operand.type:
                value = value.astype(np.float32)
            if operand.is_constant:
                weights.append(numpy_helper.from_array(value, name))
            else:
                feed[name] = value
    results = [f"y{index}" for index in range(variant.outputs)]
    graph = helper.make_graph(
        make_nodes(variant, FLOAT if widened else type, results),
        variant.operator,
        [declaration(name, value, variant.hides_sizes) for name, value in feed.items()],
        [helper.make_empty_tensor_value_info(name) for name in results],
        weights,
    )
    opsets = [helper.make_opsetid(*entry) for entry in opsets_of(variant).items()]
    return helper.make_model(graph, opset_imports=opsets, ir_version=11), feed
