"""Lazy tensors: expressions that are compiled when they are evaluated, and their derivatives."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, Unpack

import numpy as np
from numpy.typing import NDArray

from onnxrun._arithmetic import Arithmetic
from onnxrun._attributes import spell_attributes
from onnxrun._library import (
    Pointer,
    address_of,
    choose,
    create,
    decode,
    decode_all,
    encode,
    encode_all,
    ffi,
    library,
    read_counters,
    read_record,
)
from onnxrun._model import Model, require_model
from onnxrun._options import Options, OptionsHandle
from onnxrun._profile import Description, describe
from onnxrun._values import as_array, borrow, is_plain_python, take_values

DEFAULT_OPSET = 24
# Up to this size a double holds every integer.
EXACT_INTEGERS = 2**53


@dataclass(frozen=True, kw_only=True)
class GradientReport:
    """It is true if the check passed."""

    passed: bool
    compiles: int
    comparisons: int
    resolved: int
    """The comparisons that are fine enough to show an error of 0.1%."""
    worst_error: float
    """As a fraction of the tolerance."""
    is_reverse_mode: bool
    """This and the next seven describe the first failure."""
    variable: str | None
    element: int
    output_element: int
    """Or -1 for a projection of the output."""
    computed: float
    measured: float
    node: str | None
    operator: str | None
    kinks: int
    """Elements whose step crossed a kink, and which were not checked there."""
    idle: tuple[str, ...]
    """Variables from which no floating-point path leads to the result."""
    checked_forward: bool
    """False if a custom operator lacks that mode. So is the next."""
    checked_reverse: bool

    def __bool__(self) -> bool:
        return self.passed


class Graph:
    """A place to build expressions, with its own plan cache. They are freed only with it.

    Operators mean what they do in this opset of ai.onnx. The keywords are those of Model.
    """

    def __init__(self, opset: int = DEFAULT_OPSET, **options: Unpack[Options]) -> None:
        made = OptionsHandle(options)
        self._handle = create(
            library.onr_graph_create, library.onr_graph_release, made.handle, opset
        )
        self._lock = threading.RLock()
        # What the library borrows, by the address of the expression that reads it.
        self._borrowed: dict[int, object] = {0: made.operators}

    @property
    def counters(self) -> dict[str, int]:
        """As Model.counters, for this graph's evaluations."""
        return read_counters(library.onr_graph_counter, self._handle)

    def _wrap(self, handle: Pointer, borrowed: object = None) -> "Lazy":
        library.onr_lazy_status(handle)
        if borrowed is not None:
            self._borrowed[address_of(handle)] = borrowed
        return Lazy(self, handle)

    def _build(
        self, builder: Callable[..., Pointer], *arguments: Any, borrowed: object = None
    ) -> "Lazy":
        with self._lock:
            return self._wrap(builder(*arguments), borrowed)

    def _handles(self, operands: Sequence[Any]) -> list[Pointer]:
        return [ffi.NULL if item is None else self.constant(item)._handle for item in operands]

    def variable(self, value: Any = None, name: str | None = None) -> "Lazy":
        """A tensor that Lazy.assign() can replace. Its array is read in place at each evaluation.

        In a trainer's loss, one with no value stands for the model's tensor of that name, and the
        one named "" for the target.
        """
        label = f"variable{len(self._borrowed)}" if name is None else name
        tensor = None if value is None else borrow("the value", as_array(value))
        handle = ffi.NULL if tensor is None else tensor._handle
        build = library.onr_lazy_variable
        return self._build(build, self._handle, encode(label), handle, borrowed=[tensor])

    def constant(self, value: Any) -> "Lazy":
        """A copy of an array, a list or a number. A lazy tensor stays as it is."""
        if isinstance(value, Lazy):
            return value
        # These two are known by their contents, so the same expression gets the same plan.
        if isinstance(value, list | tuple) and all(type(item) is int for item in value):
            return self._build(library.onr_lazy_integers, self._handle, list(value), len(value))
        tensor = borrow("the constant", as_array(value))
        is_number = tensor.shape == () and tensor.device == "cpu" and tensor.dtype.kind in "biuf"
        if is_number and not abs(number := tensor.numpy().item()) > EXACT_INTEGERS:
            kind = library.onr_tensor_type(tensor._handle)
            return self._build(library.onr_lazy_scalar, self._handle, kind, number)
        copy = tensor.to("cpu")
        return self._build(library.onr_lazy_constant, self._handle, copy._handle)

    def apply(self, name: str, /, *inputs: Any, **attributes: Any) -> "Lazy":
        """The first output of an operator, such as "Relu" or "domain::Name".

        An input that is not lazy becomes a constant, and one that is left out is None.
        """
        operands, text = self._handles(inputs), encode(spell_attributes(attributes))
        build = library.onr_lazy_apply
        return self._build(build, self._handle, encode(name), operands, len(operands), text)

    def apply_many(self, name: str, count: int, /, *inputs: Any, **attributes: Any) -> list["Lazy"]:
        """The same, for its first `count` outputs."""
        operands, text = self._handles(inputs), encode(spell_attributes(attributes))
        outputs = ffi.new("onr_lazy *[]", count)
        with self._lock:
            library.onr_lazy_apply_many(
                self._handle, encode(name), operands, len(operands), text, outputs, count
            )
            return list(map(self._wrap, outputs))

    def call(self, model: Model, arguments: Mapping[str, Any], output: str | None = None) -> "Lazy":
        """A tensor of the model, by default its first output, given its inputs and any weights."""
        handle = require_model(model)
        given = encode_all(arguments), self._handles(list(arguments.values())), len(arguments)
        name = encode(model.outputs[0].name if output is None else output)
        return self._build(
            library.onr_lazy_call, self._handle, handle, *given, name, borrowed=model
        )

    def evaluate(self, *expressions: "Lazy") -> list[Any]:
        """Computes them together, sharing what they have in common."""
        results = ffi.new("onr_tensor *[]", len(expressions))
        with self._lock:
            library.onr_lazy_evaluate(self._handles(expressions), len(expressions), results)
        return take_values(results)


class Lazy(Arithmetic):
    """An expression, which a Graph makes. Building one computes nothing."""

    def __init__(self, graph: Graph, handle: Pointer) -> None:
        self.graph = graph
        self._handle = handle

    def _build(self, builder: Callable[..., Pointer], *arguments: Any) -> Self:
        return type(self)(self.graph, self.graph._build(builder, self._handle, *arguments)._handle)

    def apply(self, name: str, /, *others: Any, **attributes: Any) -> Self:
        return type(self)(self.graph, self.graph.apply(name, self, *others, **attributes)._handle)

    def _combine(self, name: str, /, *operands: Any) -> Self:
        first, *others = (self._like_this(operand) for operand in operands)
        return type(self)(self.graph, self.graph.apply(name, first, *others)._handle)

    def _like_this(self, operand: Any) -> Any:
        """Types are known only at evaluation, so it is the graph that converts Python's numbers."""
        if not is_plain_python(operand):
            return operand
        array = np.asarray(operand)
        converted = self.graph.apply("CastLike", array, self)
        # This changes no float, and refuses an integer, which would have lost the fraction.
        return converted.apply("LeakyRelu", alpha=1.0) if array.dtype.kind == "f" else converted

    def assign(self, value: Any) -> None:
        """Replaces a variable's value. New sizes need no new plan."""
        tensor = borrow("the value", as_array(value))
        with self.graph._lock:
            # Both stay alive until it is certain which of them the library has.
            kept = self.graph._borrowed.setdefault(address_of(self._handle), [])
            self.graph._borrowed[address_of(self._handle)] = [kept, tensor]
            library.onr_lazy_assign(self._handle, tensor._handle)
            self.graph._borrowed[address_of(self._handle)] = [tensor]

    def numpy(self) -> NDArray[Any]:
        """Evaluates it."""
        array: NDArray[Any] = self.graph.evaluate(self)[0]
        return array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.numpy(), dtype)

    def describe(self, what: Description = "ir") -> str:
        """As Context.describe(), for the variables' present values."""
        with self.graph._lock:
            return describe(library.onr_lazy_describe, self._handle, what)

    # ---- Strided views ----

    def as_strided(self, sizes: Any, strides: Any, offset: Any = 0) -> Self:
        """Element (i, j, ...) is element offset + i * strides[0] + ... in row-major order."""
        layout = self.graph._handles([sizes, strides, offset])
        return self._build(library.onr_lazy_as_strided, *layout)

    def as_strided_scatter(self, source: Any, sizes: Any, strides: Any, offset: Any = 0) -> Self:
        """This tensor, with those elements replaced by the elements of `source`."""
        operands = self.graph._handles([self._like_this(source), sizes, strides, offset])
        return self._build(library.onr_lazy_as_strided_scatter, *operands)

    # ---- Derivatives ----

    def gradients(self, variables: Sequence["Lazy"], cotangent: Any = None) -> list["Lazy"]:
        """Reverse mode: the gradients of (self * cotangent).sum(). The default is all ones."""
        (weights,) = self.graph._handles([self._like_this(cotangent)])
        results = ffi.new("onr_lazy *[]", len(variables))
        with self.graph._lock:
            xs = lazy_handles(variables)
            library.onr_lazy_gradients(self._handle, weights, xs, len(xs), results)
            return list(map(self.graph._wrap, results))

    def gradient(self, variable: "Lazy", cotangent: Any = None) -> "Lazy":
        """The same for one."""
        return self.gradients([variable], cotangent)[0]

    def jvp(self, tangents: Mapping["Lazy", Any]) -> Self:
        """Forward mode: the derivative as each of the keys moves along its tangent."""
        xs = lazy_handles(list(tangents))
        directions = self.graph._handles([x._like_this(v) for x, v in tangents.items()])
        return self._build(library.onr_lazy_jvp, xs, directions, len(xs))

    def scale_derivatives(self, forward: float, reverse: float) -> Self:
        """The same value, but derivatives that pass through it get a factor for each mode."""
        return self._build(library.onr_lazy_scale_derivatives, forward, reverse)

    def detach(self) -> Self:
        """The same value, through which no derivative passes."""
        return self.scale_derivatives(0, 0)

    def check_gradients(
        self, variables: Sequence["Lazy"], mode: Literal["fast", "full"] = "fast"
    ) -> GradientReport:
        """Compares both modes with finite differences, in float64, at the variables' values."""
        xs, result = lazy_handles(variables), ffi.new("onr_gradient_report **")
        with self.graph._lock:
            kind = choose("onr_check_mode", mode)
            library.onr_lazy_check_gradients(self._handle, xs, len(xs), kind, result)
            report = result[0]
            return read_record(
                GradientReport,
                report,
                operator=decode(report.operator_name) if report.operator_name else None,
                idle=decode_all(report.idle, report.idle_count),
            )


def lazy_handles(expressions: Sequence[Lazy]) -> list[Pointer]:
    for item in expressions:
        if not isinstance(item, Lazy):
            raise TypeError(f"expected a lazy tensor, not {type(item).__name__}")
    return [item._handle for item in expressions]
