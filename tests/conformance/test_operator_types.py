"""Each operator takes every element type that its schema lists, and no other type harms it."""

import json
import re
import warnings
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np
import pytest
from onnx import defs, helper, numpy_helper
from retyped_cases import (
    DTYPES,
    made_up_cases,
    read_official_case,
    written_as,
)

# One of each kind, for the types that a schema does not list.
UNLISTED_TYPES = {"bool", "complex64", "float", "float8e4m3fn", "int32", "int4", "string"}

TOLERANCES = {"float16": 4e-3, "bfloat16": 3e-2}

# The attributes whose settings call for different arithmetic.
VARIANTS = ("mode", "reduction", "extrapolation_value")

# Listed types that are refused, by the names of their trials, with what the error says.
REFUSED = {
    # Strings cannot be weighted or multiplied, and nothing lies between false and true.
    "Col2Im.T.string": "no meaning for strings",
    "GridSample*.T1.bool": "only the nearest mode",
    "GridSample*.T1.string": "only the nearest mode",
    "Resize*.T1.bool": "only the nearest mode",
    "Resize*.T1.string": "no meaning for strings|only the nearest mode",
    "Scatter*-mul.T.string": "no meaning for strings",
    # Complex numbers have no order.
    "Scatter*-m[ai][xn].T.complex*": "no meaning for complex",
    # This case's attributes hold a pool of integers, which strings cannot be found in.
    "TfIdfVectorizer*.T.string": "looked up among int64",
}


def variant_of(case):
    settings = (helper.get_attribute_value(a) for a in case.node.attribute if a.name in VARIANTS)
    words = (item.decode() if isinstance(item, bytes) else "filled" for item in settings)
    return "-".join([case.node.op_type, *words])


def preference(case):
    """Best is a case in float32, with many inputs, that is small but not trivial."""
    arrays = case.inputs.values()
    size = sum(x.size for x in arrays)
    return (
        any(x.size == 0 for x in arrays),
        sum(x.dtype.name not in ("float32", "int64", "int32", "bool") for x in arrays),
        not any(x.dtype == np.float32 for x in arrays),
        -len(arrays),
        abs(size - 20),
    )


def choose_cases(folder, known_failures):
    """One for each variant of an operator and each of its type parameters."""
    names = sorted({path.name for path in folder.iterdir()} - known_failures)
    paths = (folder / name for name in names if "_expanded" not in name)
    official = sorted(filter(None, map(read_official_case, paths)), key=preference)
    chosen = {}
    for case in [*made_up_cases(), *official]:
        for parameter in case.typed:
            chosen.setdefault((variant_of(case), parameter), case)
    return chosen


def expected_outputs(case, stand_in):
    pairs = zip(stand_in.evaluate(), case.output_types(), strict=True)
    return [y if dtype is None else written_as(y, dtype) for y, dtype in pairs]


def write_case(folder, case, outputs):
    data = folder / "test_data_set_0"
    data.mkdir(parents=True)
    (folder / "model.onnx").write_bytes(case.model().SerializeToString())
    tolerance = max(TOLERANCES.get(x.dtype.name, 1e-4) for x in [*case.inputs.values(), *outputs])
    (folder / "data.json").write_text(json.dumps({"rtol": tolerance, "atol": tolerance}))
    for side, arrays in ("input", case.inputs.values()), ("output", outputs):
        for index, array in enumerate(arrays):
            tensor = numpy_helper.from_array(array)
            (data / f"{side}_{index}.pb").write_bytes(tensor.SerializeToString())


@dataclass(frozen=True)
class Trial:
    name: str
    is_listed: bool
    has_reference: bool
    status: str
    message: str

    @property
    def is_refused(self):
        """A bad type counts as bad data where the values of inputs decide shapes."""
        return self.status in ("error", "unsupported", "bad-data") and "node" in self.message


def write_trial(folder, case, stand_in, is_listed):
    """False if the evaluator gives no result. The model is run all the same."""
    try:
        outputs = expected_outputs(case, stand_in)
    except (TypeError, ValueError, IndexError, OSError, RuntimeError):
        if is_listed and not refusal_for(folder.name):
            raise
        write_case(folder, case, [np.zeros(0)] * len(case.model().graph.output))
        return False
    write_case(folder, case, outputs)
    return True


def refusal_for(name):
    if "nearest" in name:
        return None
    return next((text for pattern, text in REFUSED.items() if fnmatchcase(name, pattern)), None)


@pytest.fixture(scope="module")
def chosen(cases, known_failures):
    return choose_cases(cases / "node", known_failures)


@pytest.fixture(scope="module")
def trials(onnxrun, chosen, tmp_path_factory):
    folder = tmp_path_factory.mktemp("types")
    facts = {}
    # NumPy warns of what the types that do not suit an operator make it compute.
    with warnings.catch_warnings(action="ignore"):
        for (variant, parameter), case in chosen.items():
            listed = case.listed_types(parameter)
            for kind in listed | UNLISTED_TYPES:
                name = f"{variant}.{parameter}.{kind}"
                pair = case.retyped(parameter, DTYPES[kind])
                facts[name] = kind in listed, write_trial(folder / name, *pair, kind in listed)
    result = onnxrun("validate", folder, "--json", "--threads", 1)
    assert result.returncode in (0, 1), result.stderr
    reports = json.loads(result.stdout)["cases"]
    assert len(reports) == len(facts)
    return [Trial(r["name"], *facts[r["name"]], r["status"], r["message"] or "") for r in reports]


def assert_none(faulty):
    lines = [f"{trial.name}: {trial.status}: {trial.message}" for trial in faulty]
    assert not lines, "\n".join(lines)


def test_every_operator_with_a_choice_of_types_has_a_case(chosen):
    schemas = (defs.get_schema(s.name) for s in defs.get_all_schemas() if not s.domain)
    wanted = {s.name for s in schemas if s.type_constraints and not s.deprecated}
    assert wanted == {case.node.op_type for case in chosen.values()}


def test_listed_types_give_the_right_values(trials):
    assert_none(t for t in trials if t.is_listed and not refusal_for(t.name) and t.status != "pass")


def test_what_has_no_meaning_is_refused_with_its_cause(trials):
    meaningless = [t for t in trials if t.is_listed and refusal_for(t.name)]
    assert all(any(fnmatchcase(t.name, pattern) for t in meaningless) for pattern in REFUSED)
    assert_none(t for t in meaningless if not re.search(refusal_for(t.name), t.message))


def test_other_types_are_refused_or_give_the_right_values(trials):
    """Where the evaluator gives no result, it is enough that the program runs to its end."""
    unlisted = (t for t in trials if not t.is_listed and t.has_reference)
    assert_none(t for t in unlisted if t.status != "pass" and not t.is_refused)
