"""The ctypes declarations say what include/onnxrun.h says."""

import ctypes
import dataclasses
import re
import subprocess
from enum import IntEnum
from typing import get_args

import pytest

import onnxrun
from onnxrun import _declarations as declared
from onnxrun._errors import ERRORS
from onnxrun._library import library
from onnxrun._tensors import DTYPES
from onnxrun._training import Settings


def declared_subclasses(base):
    classes = (item for item in vars(declared).values() if isinstance(item, type))
    return [item for item in classes if issubclass(item, base) and item is not base]


def c_name(python_class):
    return "onr_" + python_class.__name__.removesuffix("Structure").lower()


ENUMS = declared_subclasses(IntEnum)
STRUCTURES = declared_subclasses(ctypes.Structure)

C_TYPES = {
    "void": None,
    "bool": ctypes.c_bool,
    "int": ctypes.c_int,
    "int64_t": ctypes.c_int64,
    "uint64_t": ctypes.c_uint64,
    "size_t": ctypes.c_size_t,
    "double": ctypes.c_double,
    "char*": ctypes.c_char_p,
    "void*": ctypes.c_void_p,
    "onr_step_callback*": declared.StepCallback,
    **{c_name(enum): ctypes.c_int for enum in ENUMS},
    "onr_status": declared.Status,
    **{c_name(structure): structure for structure in STRUCTURES},
}


@pytest.fixture(scope="module")
def header(root):
    text = subprocess.check_output(["cc", "-E", "-P", root / "include/onnxrun.h"], text=True)
    return " ".join(re.sub(r"(?m)^#.*", "", text).replace("_Bool", "bool").split())


def to_ctypes(header, c_type):
    c_type = re.sub(r"\bconst\b|\s", "", c_type)
    if c_type in C_TYPES:
        return C_TYPES[c_type]
    assert c_type.endswith("*"), f"{c_type} is not declared"
    target = c_type[:-1]
    is_opaque = f"typedef struct {target} {target};" in header
    return ctypes.c_void_p if is_opaque else ctypes.POINTER(to_ctypes(header, target))


def read_variables(header, text, separator):
    """The name and type of each parameter or field."""
    parts = (part.strip() for part in text.split(separator))
    matches = (re.fullmatch(r"(.*[ *])(\w+)", part) for part in parts if part not in ("", "void"))
    return [(match[2], to_ctypes(header, match[1])) for match in matches]


def read_signature(header, name):
    result, parameters = re.search(rf"; (?:typedef )?([\w *]+)\b{name}\((.*?)\);", header).groups()
    return [to_ctypes(header, result), *dict(read_variables(header, parameters, ",")).values()]


def as_passed(types):
    return [ctypes.c_void_p if item is ctypes.py_object else item for item in types]


def test_functions_have_the_signatures_of_the_header(header):
    ours = {name: as_passed(types) for name, types in declared.FUNCTIONS.items()}
    assert ours == {name: read_signature(header, name) for name in declared.FUNCTIONS}


def test_the_callback_has_the_signature_of_the_header(header):
    ours = as_passed([declared.StepCallback._restype_, *declared.StepCallback._argtypes_])
    assert ours == read_signature(header, "onr_step_callback")


def test_exactly_the_declared_functions_are_used(root):
    # ctypes would call an undeclared one too, and cut its pointers to 32 bits.
    source = "".join(path.read_text() for path in (root / "python/onnxrun").glob("*.py"))
    assert set(re.findall(r"library\.(onr_\w+)", source)) == declared.FUNCTIONS.keys()


@pytest.mark.parametrize("enum", ENUMS)
def test_enum_has_every_value_of_the_header(header, enum):
    body = re.search(rf"typedef enum {c_name(enum)} {{(.*?)}}", header)[1]
    entries = (entry.split("=") for entry in body.split(",") if entry.strip())
    prefix = "ONR" if enum is declared.Status else c_name(enum).upper()
    ours = {f"{prefix}_{member.name}": member.value for member in enum}
    assert ours == {name.strip(): int(value) for name, value in entries}


@pytest.mark.parametrize("structure", STRUCTURES)
def test_structure_has_the_fields_of_the_header(header, structure):
    body = re.search(rf"typedef struct {c_name(structure)} {{(.*?)}}", header)[1]
    assert list(structure._fields_) == read_variables(header, body, ";")


def test_each_type_has_the_dtype_of_its_name():
    for number, dtype in DTYPES.items():
        name = "string" if dtype.kind == "O" else dtype.name.replace("_", "")
        assert name.removeprefix(library.onr_type_name(number).decode()) in ("", "fn", "fnu")


def test_each_failure_has_an_exception_of_its_own():
    assert ERRORS.keys() == set(declared.Status) - {declared.Status.OK}
    assert set(ERRORS.values()) == set(onnxrun.Error.__subclasses__())


def test_the_typed_settings_are_those_of_the_enums():
    def names(enum):
        return {member.name.lower() for member in enum}

    settings = Settings.__annotations__
    choices = {
        "loss": declared.Loss,
        "optimizer": declared.Optimizer,
        "schedule": declared.Schedule,
    }
    assert settings.keys() == {"output", *choices, *names(declared.Setting)}
    for name, enum in choices.items():
        assert set(get_args(settings[name])) == names(enum)


def test_progress_has_every_field_of_the_structure():
    names = [field.name for field in dataclasses.fields(onnxrun.Progress)]
    assert names == [name for name, _ in declared.ProgressStructure._fields_]
