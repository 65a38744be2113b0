"""Writes the official ONNX backend cases as FOLDER/SET/CASE, in the ONNX test layout.

The onnx package ships three sets as files, and generates its node cases in Python.
"""

import argparse
import hashlib
import json
import shutil
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case.test_case import TestCase
from onnx.backend.test.loader import load_model_tests

SETS = ("node", "simple", "pytorch-converted", "pytorch-operator")


def serialize(value: Any, declared: onnx.ValueInfoProto) -> bytes:
    """The message that holds a value depends on the type that the graph declares for it."""
    if isinstance(value, onnx.TensorProto):
        return value.SerializeToString()
    converters: dict[str | None, Any] = {
        "tensor_type": numpy_helper.from_array,
        "sequence_type": numpy_helper.from_list,
        "optional_type": numpy_helper.from_optional,
        "map_type": numpy_helper.from_dict,
    }
    convert = converters[declared.type.WhichOneof("value")]
    return bytes(convert(value, declared.name).SerializeToString())


def write_generated_case(case: TestCase, folder: Path) -> None:
    if case.model is None or not case.data_sets:
        raise ValueError(f"{case.name} has no model or no data")
    folder.mkdir(parents=True)
    (folder / "model.onnx").write_bytes(case.model.SerializeToString())
    graph = case.model.graph
    for number, (inputs, outputs) in enumerate(case.data_sets):
        data = folder / f"test_data_set_{number}"
        data.mkdir()
        for index, value in enumerate(inputs):
            (data / f"input_{index}.pb").write_bytes(serialize(value, graph.input[index]))
        for index, value in enumerate(outputs):
            (data / f"output_{index}.pb").write_bytes(serialize(value, graph.output[index]))


def write_set(name: str, folder: Path) -> None:
    # The generators overflow and divide by zero on purpose.
    with warnings.catch_warnings(action="ignore"):
        cases = load_model_tests(kind=name)
    for case in cases:
        destination = folder / case.name
        if case.model_dir:
            shutil.copytree(case.model_dir, destination)
        else:
            write_generated_case(case, destination)
        tolerances = json.dumps({"rtol": case.rtol, "atol": case.atol})
        (destination / "data.json").write_text(tolerances + "\n")


def write_cases(folder: Path) -> None:
    """Does nothing if the folder already holds what this script and these packages would write."""
    script = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()
    origin = f"onnx {onnx.__version__}, numpy {np.__version__}, script {script}\n"
    stamp = folder / "origin.txt"
    if stamp.exists() and stamp.read_text() == origin:
        return
    stamp.unlink(missing_ok=True)
    for name in SETS:
        if (folder / name).exists():
            shutil.rmtree(folder / name)
        write_set(name, folder / name)
    stamp.write_text(origin)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="its subfolders named for the sets are replaced")
    folder = parser.parse_args().folder
    write_cases(folder)
    for name in SETS:
        print(f"{folder / name}: {sum(1 for _ in (folder / name).iterdir())} cases")


if __name__ == "__main__":
    main()
