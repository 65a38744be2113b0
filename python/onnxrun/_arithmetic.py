"""NumPy's spelling of ONNX's operators, for lazy tensors."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from onnxrun._types import type_of

Axes: TypeAlias = int | Sequence[int] | None

# The ufuncs that are one operator.
UFUNCS = {
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "power": "Pow",
    "negative": "Neg",
    "positive": "Identity",
    "absolute": "Abs",
    "maximum": "Max",
    "minimum": "Min",
    "rint": "Round",
    "less_equal": "LessOrEqual",
    "greater_equal": "GreaterOrEqual",
    "logical_and": "And",
    "logical_or": "Or",
    "logical_xor": "Xor",
    "logical_not": "Not",
    **{f"arc{name}": f"A{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{name.lower(): name for name in ("Sin", "Cos", "Tan", "Sinh", "Cosh", "Tanh", "Exp", "Log")},
    **{name.lower(): name for name in ("Add", "MatMul", "Sqrt", "Reciprocal", "Sign", "Floor")},
    **{name.lower(): name for name in ("Ceil", "Equal", "Less", "Greater", "IsNaN", "IsInf")},
}
BEYOND_ANY_AXIS = 2**63 - 1


def binary(name: str) -> Callable[[Any, Any], Any]:
    return lambda self, other: self._combine(name, self, other)


def reflected(name: str) -> Callable[[Any, Any], Any]:
    return lambda self, other: self._combine(name, other, self)


def as_list(numbers: int | Sequence[int]) -> list[int]:
    return list(map(operator.index, np.atleast_1d(numbers)))


class Arithmetic:
    """Operands broadcast, and must have one type. A number or a list takes the other's."""

    def apply(self, name: str, /, *others: Any, **attributes: Any) -> Self:
        """An ONNX operator, with this as its first input."""
        raise NotImplementedError

    def _combine(self, name: str, /, *operands: Any) -> Self:
        raise NotImplementedError

    __add__, __radd__ = binary("Add"), reflected("Add")
    __sub__, __rsub__ = binary("Sub"), reflected("Sub")
    __mul__, __rmul__ = binary("Mul"), reflected("Mul")
    __truediv__, __rtruediv__ = binary("Div"), reflected("Div")
    __pow__, __rpow__ = binary("Pow"), reflected("Pow")
    __matmul__, __rmatmul__ = binary("MatMul"), reflected("MatMul")
    __and__, __rand__ = binary("And"), reflected("And")
    __or__, __ror__ = binary("Or"), reflected("Or")
    __xor__, __rxor__ = binary("Xor"), reflected("Xor")
    __lt__, __le__ = binary("Less"), binary("LessOrEqual")
    __gt__, __ge__ = binary("Greater"), binary("GreaterOrEqual")
    __hash__ = object.__hash__

    def __eq__(self, other: object) -> Self:  # type: ignore[override]
        return self._combine("Equal", self, other)

    def __ne__(self, other: object) -> Self:  # type: ignore[override]
        return ~(self == other)

    def __neg__(self) -> Self:
        return self.apply("Neg")

    def __abs__(self) -> Self:
        return self.apply("Abs")

    def __invert__(self) -> Self:
        return self.apply("Not")

    def __bool__(self) -> bool:
        raise TypeError("a lazy tensor has no value until it is evaluated; use numpy()")

    # Python would otherwise index it without end.
    __iter__ = None

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        if method != "__call__" or keywords:
            return NotImplemented
        if ufunc is np.square:
            return self * self
        if ufunc is np.not_equal:
            return ~self._combine("Equal", *inputs)
        name = UFUNCS.get(ufunc.__name__)
        return self._combine(name, *inputs) if name else NotImplemented

    def __getitem__(self, key: Any) -> Self:
        """Takes integers, slices, None and an ellipsis. Gather does the rest."""
        parts = list(key) if isinstance(key, tuple) else [key]
        ellipses = [place for place, part in enumerate(parts) if part is Ellipsis]
        if len(ellipses) > 1:
            raise IndexError("an index can have only one ellipsis")
        middle = ellipses[0] if ellipses else len(parts)
        # The rank is not known yet, so the axes after an ellipsis are counted from the end.
        result, axis = self, 0
        for part in parts[:middle]:
            result = result._index_axis(axis, part)
            axis += part is None or isinstance(part, slice)
        axis = -1
        for part in reversed(parts[middle + 1 :]):
            result = result._index_axis(axis, part)
            axis -= part is None or isinstance(part, slice)
        return result

    def _index_axis(self, axis: int, part: Any) -> Self:
        if part is None:
            return self.apply("Unsqueeze", [axis])
        if isinstance(part, bool):
            raise TypeError("a lazy tensor cannot be indexed by a bool")
        if not isinstance(part, slice):
            return self.apply("Gather", operator.index(part), axis=axis)
        step = 1 if part.step is None else part.step
        first, last = (0, BEYOND_ANY_AXIS) if step > 0 else (-1, -BEYOND_ANY_AXIS)
        start = first if part.start is None else part.start
        stop = last if part.stop is None else part.stop
        return self.apply("Slice", *(as_list(number) for number in (start, stop, axis, step)))

    def _reduce(self, name: str, axis: Axes, keepdims: bool) -> Self:
        axes = None if axis is None else as_list(axis)
        return self.apply(name, axes, keepdims=keepdims, noop_with_empty_axes=axis is not None)

    def sum(self, axis: Axes = None, *, keepdims: bool = False) -> Self:
        return self._reduce("ReduceSum", axis, keepdims)

    def mean(self, axis: Axes = None, *, keepdims: bool = False) -> Self:
        return self._reduce("ReduceMean", axis, keepdims)

    def max(self, axis: Axes = None, *, keepdims: bool = False) -> Self:
        return self._reduce("ReduceMax", axis, keepdims)

    def min(self, axis: Axes = None, *, keepdims: bool = False) -> Self:
        return self._reduce("ReduceMin", axis, keepdims)

    def reshape(self, *shape: Any) -> Self:
        """Takes sizes, a sequence of them, or a lazy vector of them."""
        sizes = shape[0] if len(shape) == 1 else shape
        is_lazy = isinstance(sizes, Arithmetic)
        return self.apply("Reshape", sizes if is_lazy else as_list(sizes), allowzero=True)

    def transpose(self, *axes: Any) -> Self:
        order = as_list(axes[0] if len(axes) == 1 else axes)
        return self.apply("Transpose", perm=[axis % len(order) for axis in order] or None)

    @property
    def T(self) -> Self:
        return self.transpose()

    def astype(self, dtype: DTypeLike) -> Self:
        return self.apply("Cast", to=type_of(dtype))
