"""What a session says about its model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

import onnxrun
from onnxrun._types import type_name, type_of

# Programs do arithmetic on sizes, and check for None and names only where they expect them.
Shape: TypeAlias = list[Any]

OTHER_NAMES = {"float32": "float", "float64": "double"}


def element_name(dtype: np.dtype[Any] | None) -> str:
    name = "undefined" if dtype is None else type_name(type_of(dtype))
    return OTHER_NAMES.get(name, name)


def tensor_type(dtype: np.dtype[Any] | None) -> str:
    return f"tensor({element_name(dtype)})"


def type_of_port(port: onnxrun.Port) -> str:
    match port.container, port.items:
        case "map", (keys, values):
            return f"map({element_name(keys.dtype)},{type_of_port(values)})"
        case "sequence", (item,):
            return f"seq({type_of_port(item)})"
        case "optional", (item,):
            return f"optional({type_of_port(item)})"
    return tensor_type(port.dtype)


class NodeArg:
    """An input or output. `complete` gives its port with what the model leaves undeclared."""

    def __init__(
        self,
        port: onnxrun.Port,
        sizes: Mapping[Any, int],
        complete: Callable[[onnxrun.Port], onnxrun.Port] = lambda port: port,
    ) -> None:
        self.name = port.name
        self._port, self._sizes, self._complete = port, sizes, complete

    @property
    def type(self) -> str:
        is_declared = self._port.dtype is not None or self._port.container
        return type_of_port(self._port if is_declared else self._complete(self._port))

    @property
    def shape(self) -> Shape:
        """Each axis is a size, a name or None. It is empty if the rank is unknown."""
        is_optional = self._port.container == "optional"
        port = self._port.items[0] if is_optional else self._complete(self._port)
        return [self._sizes.get(size, size) for size in port.shape or ()]

    def __repr__(self) -> str:
        return f"NodeArg(name='{self.name}', type='{self.type}', shape={self.shape})"


@dataclass(kw_only=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def read_metadata(model: onnxrun.Model) -> ModelMetadata:
    facts = model.facts
    return ModelMetadata(
        producer_name=facts.producer,
        graph_name=facts.graph_name,
        domain=facts.domain,
        description=facts.description,
        graph_description=facts.graph_description,
        version=facts.model_version,
        custom_metadata_map=model.metadata,
    )
