"""Python's keywords as the text that the library takes for an operator's attributes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from onnxrun._errors import ArgumentError
from onnxrun._types import type_name, type_of


def quote(text: str) -> str:
    mark = "'" if '"' in text else '"'
    if mark in text:
        raise ArgumentError(f"an attribute cannot hold both kinds of quotation mark: {text!r}")
    return mark + text + mark


def spell_value(value: Any) -> str:
    if isinstance(value, np.ndarray):
        if value.ndim > 1:
            raise ArgumentError("an attribute's tensor can have one axis at most; use a constant")
        return f"{type_name(type_of(value.dtype))}:{spell_value(value.tolist())}"
    if isinstance(value, np.generic):
        return spell_value(value.item())
    if isinstance(value, np.dtype | type):
        return type_name(type_of(value))
    if isinstance(value, str):
        return quote(value)
    if isinstance(value, list | tuple | range):
        return f"[{','.join(map(spell_value, value))}]"
    if isinstance(value, int | float):
        return repr(int(value) if isinstance(value, bool) else value)
    raise TypeError(f"an attribute cannot be {type(value).__name__}")


def spell_attributes(attributes: Mapping[str, Any]) -> str:
    """One that is None is left out."""
    given = {name: value for name, value in attributes.items() if value is not None}
    return " ".join(f"{name}={spell_value(value)}" for name, value in given.items())
