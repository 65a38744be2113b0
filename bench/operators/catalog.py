"""Every case: each row of the tables, in each type that suits it, small and large."""

import fnmatch
import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import onnx

from operators import control, data, ml, nn, pointwise, quantized, vision
from operators.case import FLOATS, Pick, Variant, onnx_type_name, opsets_of

FAMILIES = {
    module.__name__.rpartition(".")[2]: module.cases
    for module in (pointwise, data, vision, nn, quantized, control, ml)
}
SIZES: dict[str, Pick] = {"small": lambda small, _: small, "large": lambda _, large: large}

# Every variant is timed in the first of these sets, and an operator's first variant in all three.
# The last is left out where ONNX Runtime has no kernel.
MAIN_TYPES = ("float32", "float16", "float64", "int32", "int64", "uint8", "bool")
OTHER_TYPES = ("int8",)
RARE_TYPES = ("string", "bfloat16", "int16", "uint16", "uint32", "uint64")


@dataclass(frozen=True)
class Case:
    family: str
    variant: Variant
    type: str
    size: str

    @property
    def name(self) -> str:
        return "/".join((self.variant.operator, self.variant.label, self.type, self.size))

    @property
    def needs_peer(self) -> bool:
        return self.type in RARE_TYPES and not self.variant.types

    def matches(self, pattern: str) -> bool:
        """A pattern is a family, or an operator with or without its domain, and then /variant."""
        operator, _, label = pattern.partition("/")
        names = (self.family, self.variant.operator, self.variant.operator.rpartition(".")[2])
        is_named = any(fnmatch.fnmatchcase(name, operator) for name in names)
        return is_named and fnmatch.fnmatchcase(self.name.partition("/")[2], f"{label}*")


def types_of(variant: Variant, is_first: bool) -> Sequence[str]:
    """Those that the schema allows for the first operand that has no type of its own."""
    if variant.types:
        return variant.types.split()
    domain, _, name = variant.operator.rpartition(".")
    if not onnx.defs.has(name, domain):
        return FLOATS.split()
    schema = onnx.defs.get_schema(name, opsets_of(variant)[domain], domain)
    place = next(index for index, one in enumerate(variant.operands) if one and not one.type)
    allowed = schema.inputs[min(place, len(schema.inputs) - 1)].types
    wanted = MAIN_TYPES + OTHER_TYPES + RARE_TYPES if is_first else MAIN_TYPES
    return [type for type in wanted if f"tensor({onnx_type_name(type)})" in allowed]


@functools.cache
def all_cases() -> list[Case]:
    cases = []
    for family, table in FAMILIES.items():
        for size, pick in SIZES.items():
            seen = set()
            for variant in table(pick):
                types = types_of(variant, variant.operator not in seen)
                cases += [Case(family, variant, type, size) for type in types]
                seen.add(variant.operator)
    return cases


def without_a_case(operators: Iterable[str]) -> list[str]:
    return sorted(set(operators) - {case.variant.operator for case in all_cases()})
