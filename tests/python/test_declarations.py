"""The package covers include/onnxrun.h."""

import dataclasses
import re
from typing import get_args

import pytest

import onnxrun
from onnxrun._library import ERRORS, enum_values, ffi, library
from onnxrun._training import LossName
from onnxrun._types import DTYPE_NAMES, element_dtype, type_name, type_of


def test_each_public_function_has_a_binding(root):
    code = re.sub(r"(?s)/\*.*?\*/", "", (root / "include/onnxrun.h").read_text())
    declared = set(re.findall(r"(?m)^(?!typedef)\w[\w *]*?\b(onr_\w+)\(", code))
    assert declared == {name for name in dir(library.unchecked) if name.startswith("onr_")}

    def called(pattern, files):
        return {name for path in files for name in re.findall(pattern, path.read_text())}

    from_python = called(r"library\.(?:unchecked\.)?(onr_\w+)", root.glob("python/onnxrun/*.py"))
    from_c = called(r"\b(onr_\w+)\(", root.glob("python/native/*.c"))
    assert sorted(declared - from_python - from_c) == []
    assert sorted(from_python - declared) == []


# With the fields that are spelled another way, or that another field implies.
RECORDS = {
    "onr_comparison": (onnxrun.Comparison, ""),
    "onr_divergence": (onnxrun.Divergence, ""),
    "onr_early_stopping": (onnxrun.EarlyStopping, ""),
    "onr_encoding": (onnxrun.Encoding, "length"),
    "onr_generator_facts": (onnxrun.GeneratorFacts, ""),
    "onr_gradient_report": (onnxrun.GradientReport, "idle_count operator_name"),
    "onr_model_facts": (onnxrun.Facts, ""),
    "onr_node": (onnxrun.Node, "input_count operator_name output_count"),
    "onr_operator": (onnxrun.Operator, ""),
    "onr_operator_use": (onnxrun.OperatorUse, ""),
    "onr_parameter": (onnxrun.Parameter, "count name rank shape type"),
    "onr_picture_recipe": (onnxrun.ImageRecipe, ""),
    "onr_plan_step": (onnxrun.PlanStep, "operator_name"),
    "onr_preprocessing": (onnxrun.Preprocessing, "column_count"),
    "onr_progress": (onnxrun.Progress, ""),
    "onr_text_model_facts": (onnxrun.TextModelFacts, ""),
}


@pytest.mark.parametrize("structure", RECORDS)
def test_a_record_has_the_fields_of_its_structure(structure):
    record, others = RECORDS[structure]
    ours = {field.name for field in dataclasses.fields(record)}
    assert sorted(dict(ffi.typeof(structure).fields).keys() - ours) == others.split()


def test_each_type_has_the_dtype_of_its_name():
    for number in DTYPE_NAMES:
        dtype = element_dtype(number)
        assert type_of(dtype) == number
        name = "string" if dtype.kind == "O" else dtype.name.replace("_", "")
        assert name.removeprefix(type_name(number)) in ("", "fn", "fnu")


def test_each_failure_has_an_exception_of_its_own():
    assert ERRORS.keys() == set(enum_values("onr_status").values()) - {library.ONR_OK}
    kinds = {kind for kind in onnxrun.Error.__subclasses__() if kind.__module__ == "onnxrun"}
    assert set(ERRORS.values()) == kinds


def test_the_typed_settings_are_those_of_the_enums():
    settings = onnxrun.Settings.__annotations__
    others = {"class_weights", "loss", "optimizer", "output", "schedule", "time_limit"}
    assert settings.keys() == others | enum_values("onr_setting").keys()
    assert set(get_args(LossName)) == enum_values("onr_loss").keys()
    for name in ("optimizer", "schedule"):
        assert set(get_args(settings[name])) == enum_values(f"onr_{name}").keys()
