"""Each operator's first official case, as the body of a loop that carries its inputs.

No operand is known there, so an operator that needs the elements of one is refused halfway through
its builder, and must leave nothing behind that spoils the steps that follow.
"""

import json
import shutil

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def in_a_loop(graph):
    """The same ports. Each output is the second of two iterations."""
    inputs, outputs = ([port.name for port in ports] for ports in (graph.input, graph.output))
    passed_on = ["loop_going", *inputs]
    copies = [helper.make_node("Identity", [name], [f"next_{name}"]) for name in passed_on]
    controls = [
        helper.make_tensor_value_info("loop_counter", TensorProto.INT64, []),
        helper.make_tensor_value_info("loop_going", TensorProto.BOOL, []),
    ]
    nexts = [helper.make_empty_tensor_value_info(f"next_{name}") for name in passed_on]
    body = helper.make_graph(
        [*graph.node, *copies],
        "body",
        [*controls, *graph.input],
        [*nexts, *graph.output],
        graph.initializer,
    )
    results = [f"all_{name}" for name in inputs + outputs]
    nodes = [helper.make_node("Loop", ["two", "", *inputs], results, body=body)]
    nodes += [helper.make_node("Gather", [f"all_{name}", "one"], [name]) for name in outputs]
    numbers = [numpy_helper.from_array(np.array(n), name) for n, name in ((1, "one"), (2, "two"))]
    return helper.make_graph(nodes, "looping", graph.input, graph.output, numbers)


def is_suitable(proto):
    """Only tensors can be stacked, and each iteration draws other random numbers."""
    return (
        len(proto.graph.node) == 1
        and proto.graph.node[0].op_type not in ("Dropout", "RandomUniformLike")
        and all(port.type.HasField("tensor_type") for port in proto.graph.output)
    )


def test_every_operator_gives_its_result_inside_a_loop(onnxrun, cases, known_failures, tmp_path):
    for case in sorted((cases / "node").iterdir()):
        proto = onnx.load(case / "model.onnx")
        place = tmp_path / proto.graph.node[0].op_type
        if case.name in known_failures or place.exists() or not is_suitable(proto):
            continue
        if all(opset.domain for opset in proto.opset_import):
            proto.opset_import.append(helper.make_opsetid("", 21))
        proto.graph.CopyFrom(in_a_loop(proto.graph))
        shutil.copytree(case, place)
        onnx.save(proto, place / "model.onnx")
    reports = json.loads(onnxrun("validate", "--json", *tmp_path.iterdir()).stdout)["cases"]
    assert len(reports) > 170
    assert [report for report in reports if report["status"] != "pass"] == []
