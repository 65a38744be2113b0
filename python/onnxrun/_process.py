"""What concerns the whole library in this process."""

from dataclasses import dataclass

from onnxrun._library import decode, fitted, library, listed, read_record


def library_version() -> str:
    """The version of the libonnxrun that was loaded, as "major.minor.patch"."""
    return decode(library.onr_version())


def available_cores() -> int:
    """The cores that the process's affinity and cgroup quota allow."""
    return int(library.onr_available_cores())


def set_memory_limit(size: int | None) -> None:
    """Limits the bytes that the library allocates in this process. None lifts the limit."""
    library.onr_set_memory_limit(fitted("the limit", size or 0, "size_t"))


def memory_in_use() -> int:
    """The bytes that the library has allocated, and not yet freed."""
    return int(library.onr_memory_in_use())


def allocation_count() -> int:
    """The blocks that the library has asked for, freed or not."""
    return int(library.onr_allocation_count())


@dataclass(frozen=True, kw_only=True)
class Operator:
    """An operator that this build supports."""

    domain: str
    name: str
    first_opset: int
    last_opset: int
    types: str
    """Of its main operand: "any", "numeric", "floating", "integer" or "bool"."""
    devices: tuple[str, ...]
    is_differentiable: bool


def supported_operators() -> list[Operator]:
    """In order of domain and name."""
    return [
        read_record(Operator, item, devices=tuple(decode(item.devices).split(",")))
        for item in listed(library.onr_supported_operator)
    ]
