"""Comparing results, and finding the node where two part ways."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from onnxrun._facts import Node, read_node
from onnxrun._library import (
    Pointer,
    callback,
    create,
    decode,
    encode_all,
    encode_optional,
    enum_name,
    ffi,
    library,
    read_record,
)
from onnxrun._model import Model, require_model
from onnxrun._runner import Runner
from onnxrun._values import borrow_result


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """It is true if they agree."""

    agrees: bool
    mismatch: str
    """How they differ, with the worst element; or ""."""
    error: float
    """The largest difference over the largest expected magnitude, or NaN for other than floats."""
    evidence: Literal["empty", "all_nan", "not_finite", "values"]
    """How much an agreement proves."""

    def __bool__(self) -> bool:
        return self.agrees


@dataclass(frozen=True, kw_only=True)
class Divergence:
    """The first node of the main graph whose output is wrong."""

    node: Node
    tensor: str
    mismatch: str
    is_fused: bool
    """It is wrong only when optimised together with the nodes before it."""
    unchecked_count: int
    """Nodes that lead to it and had no expected value. The fault may be in one of them."""


def tolerance(rtol: float, atol: float, is_strict: bool, is_scaled: bool) -> Pointer:
    return ffi.new("onr_tolerance *", [rtol, atol, is_strict, is_scaled])


def compare(
    actual: Any,
    expected: Any,
    *,
    rtol: float = 1e-3,
    atol: float = 1e-7,
    strict: bool = False,
    scaled: bool = False,
) -> Comparison:
    """Compares two results as `onnxrun validate` does.

    Unless `strict`, rtol is at least 2**-6 for bfloat16. `scaled` adds rtol times the expected
    root mean square to atol, which suits intermediate tensors.
    """
    pair = borrow_result("actual", actual), borrow_result("expected", expected)
    result = create(
        library.onr_tensor_compare,
        library.onr_comparison_release,
        *(tensor._handle for tensor in pair),
        tolerance(rtol, atol, strict, scaled),
    )
    return read_record(Comparison, result, evidence=enum_name("onr_evidence", result.evidence))


def runner_with(model: Model, inputs: Mapping[str, Any]) -> Runner:
    runner = Runner(require_model(model), model._ports, keeps_inputs=True)
    runner.set_inputs(inputs)
    return runner


def stored_reader(stored: Mapping[str, Any]) -> Pointer:
    def read(_argument: Pointer, name: Pointer, result: Pointer) -> int:
        tensor = borrow_result(f'"{decode(name)}"', stored[decode(name)])
        # The mapping may make each array anew, and the library borrows it.
        kept.append(tensor)
        result[0] = library.onr_tensor_retain(tensor._handle)
        return int(library.ONR_OK)

    kept: list[object] = []
    return callback("onr_tensor_reader", read)


def find_divergence(
    model: Model,
    reference: Model | Mapping[str, Any],
    inputs: Mapping[str, Any],
    *,
    wrong_output: str | None = None,
    rtol: float = 1e-3,
    atol: float = 1e-7,
    strict: bool = False,
    scaled: bool = True,
) -> Divergence | None:
    """Finds where a model first differs from another, or from expected tensors by name.

    Only what leads to `wrong_output` is searched, if that is given. Tolerances are compare()'s.
    """
    runner = runner_with(model, inputs)
    if isinstance(reference, Model):
        other = runner_with(reference, inputs)
        search, against = library.onr_context_find_divergence, [other.handle]
    else:
        search = library.onr_context_find_divergence_from_stored
        against = [encode_all(reference), len(reference), stored_reader(reference), ffi.NULL]
    limits = encode_optional(wrong_output), tolerance(rtol, atol, strict, scaled)
    found = create(search, library.onr_divergence_release, runner.handle, *against, *limits)
    return found and read_record(Divergence, found, node=read_node(found.node))
