"""What a model says about itself."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from onnxrun._library import Pointer, decode, decode_all, read_record
from onnxrun._media import ImageRecipe, read_recipe
from onnxrun._types import dtype_of


@dataclass(frozen=True, kw_only=True)
class Facts:
    """A string that the model leaves out is ""."""

    ir_version: int
    producer: str
    producer_version: str
    graph_name: str
    isa: str
    """The kernels that were chosen: an instruction set, or "cuda"."""
    node_count: int
    parameter_count: int
    parameter_bytes: int
    domain: str
    model_version: int
    description: str
    graph_description: str


@dataclass(frozen=True, kw_only=True)
class OperatorUse:
    domain: str
    name: str
    count: int
    """Nodes, with those of subgraphs and functions."""
    is_supported: bool


@dataclass(frozen=True, kw_only=True)
class Node:
    """A node of the main graph."""

    name: str
    """Its own, or failing that its first output's."""
    operator: str
    inputs: tuple[str, ...]
    """With "" for one that is left out, and then what its subgraphs read from the main graph."""
    outputs: tuple[str, ...]


def read_node(node: Pointer) -> Node:
    return Node(
        name=decode(node.name),
        operator=decode(node.operator_name),
        inputs=decode_all(node.inputs, node.input_count),
        outputs=decode_all(node.outputs, node.output_count),
    )


@dataclass(frozen=True, kw_only=True)
class Preprocessing:
    """How the data of an input was prepared when onnxrun trained the model."""

    image: ImageRecipe | None
    scale: float
    sample_type: np.dtype[Any] | None
    """Before scaling. None unless the samples were scaled, or were whole numbers of 0..255."""
    largest_value: float
    had_whole_numbers: bool
    columns: tuple[str, ...]


def read_preprocessing(structure: Pointer) -> Preprocessing:
    return read_record(
        Preprocessing,
        structure,
        image=read_recipe(structure.image) if structure.image else None,
        sample_type=dtype_of(structure.sample_type),
        columns=decode_all(structure.columns, structure.column_count),
    )
