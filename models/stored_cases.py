"""Writes cases in the ONNX test layout, with ONNX Runtime's outputs. It needs no PyTorch.

A case is a folder with model.onnx, any external data, and test_data_set_N/ folders of input_N.pb
and output_N.pb.
"""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
from numpy.typing import NDArray
from onnx import numpy_helper

Feed = dict[str, NDArray[Any]]


@contextlib.contextmanager
def new_case(folder: Path) -> Iterator[Path]:
    """Yields an empty folder that becomes `folder` on success, so no case is left half made."""
    staging = folder.with_name(f".{folder.name}.partial")
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    try:
        yield staging
        shutil.rmtree(folder, ignore_errors=True)
        staging.rename(folder)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def load_onnxruntime() -> Any:
    # The official wheel reports its use over the network unless told otherwise before it loads.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    return onnxruntime


def open_session(model: Path | bytes) -> Any:
    onnxruntime = load_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    # Otherwise its int8 sums saturate on x86 processors that lack VNNI.
    options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(model, options)


def write_data_sets(folder: Path, feeds: list[Feed]) -> list[NDArray[Any]]:
    """Runs the case's model in ONNX Runtime, stores each data set and returns its first output."""
    session = open_session(folder / "model.onnx")
    first_outputs = []
    for number, feed in enumerate(feeds):
        data_set = folder / f"test_data_set_{number}"
        data_set.mkdir()
        for index, value in enumerate(session.get_inputs()):
            tensor = numpy_helper.from_array(feed[value.name], value.name)
            onnx.save_tensor(tensor, data_set / f"input_{index}.pb")
        outputs = session.run(None, feed)
        for index, value in enumerate(session.get_outputs()):
            tensor = numpy_helper.from_array(outputs[index], value.name)
            onnx.save_tensor(tensor, data_set / f"output_{index}.pb")
        first_outputs.append(outputs[0])
    return first_outputs
