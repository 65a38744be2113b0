"""Cuts a graph where it magnifies rounding, so that each part can have a tight tolerance.

A tensor at a cut becomes an output, and the nodes that read it take it from a new input, which
holds ONNX Runtime's value.
"""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper
from stored_cases import Feed, open_session, write_data_sets


def port(name: str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, None)


def write_cut_case(
    model: onnx.ModelProto,
    cuts: list[str],
    feeds: list[Feed],
    folder: Path,
    unstable: Collection[str] = (),
) -> list[NDArray[np.float32]]:
    """The `unstable` cuts are given but not compared. Returns each data set's first output."""
    graph = model.graph
    outputs = list(graph.output)
    graph.output.extend(map(port, cuts))
    session = open_session(model.SerializeToString())
    given = {name: f"given {name}" for name in cuts}
    feeds = [
        feed | dict(zip(given.values(), session.run(cuts, feed), strict=True)) for feed in feeds
    ]
    del graph.output[len(outputs) :]
    graph.output.extend(port(name) for name in cuts if name not in unstable)
    graph.input.extend(map(port, given.values()))
    for node in graph.node:
        node.input[:] = [given.get(name, name) for name in node.input]
    onnx.save(model, folder / "model.onnx")
    return write_data_sets(folder, feeds)
