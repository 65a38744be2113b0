"""Getting repeatable results from ONNX Runtime."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from onnxrun.reference._graph import GIVEN, RANDOM_OPERATORS, all_nodes, is_dynamic_quantization

Values = dict[str, Any]


class CaseError(Exception):
    """Why one model gets no case."""


@contextlib.contextmanager
def blaming_onnx_runtime() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Its exceptions have no class in common.
        raise CaseError(f"ONNX Runtime: {str(error).strip()}") from None


def open_session(model: onnx.ModelProto, folder: Path, extra: Sequence[str] = ()) -> Any:
    """The weights in external data stay in `folder`, so the model may be of any size."""
    options = onnxruntime.SessionOptions()
    # The reference is what the graph says, and not what ONNX Runtime rewrites it to.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    key = "session.model_external_initializers_file_folder_path"
    options.add_session_config_entry(key, str(folder))
    count = len(model.graph.output)
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in extra)
    serialized = model.SerializeToString()
    del model.graph.output[count:]
    with blaming_onnx_runtime():
        return onnxruntime.InferenceSession(serialized, options, ["CPUExecutionProvider"])


def run_session(session: Any, names: Sequence[str], inputs: Values) -> Values:
    with blaming_onnx_runtime():
        return dict(zip(names, session.run(names, inputs), strict=True))


def declare_like(name: str, array: Any) -> onnx.ValueInfoProto:
    element_type = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
    return onnx.helper.make_tensor_value_info(name, element_type, [None] * array.ndim)


def cut_graph(model: onnx.ModelProto, folder: Path, input_sets: Sequence[Values]) -> list[str]:
    """Where no two engines would agree, makes ONNX Runtime's tensor an input. Says what it cut.

    One such place is a random operator. The other is dynamic quantization, which makes a rounding
    error a step that grows with each layer. What led to that becomes an output, and so is checked.
    """
    graph = model.graph
    computed = {name for node in graph.node for name in node.output}
    random = [node for node in graph.node if node.op_type in RANDOM_OPERATORS]
    quantizing = [n for n in graph.node if is_dynamic_quantization(n) and n.input[0] in computed]
    inputs = {node.input[0]: GIVEN + node.input[0] for node in quantizing}
    inputs |= {node.output[0]: node.output[0] for node in random}
    if not inputs:
        return []
    outputs = {output.name for output in graph.output}
    session = open_session(model, folder, [name for name in inputs if name not in outputs])
    for values in input_sets:
        results = run_session(session, list(inputs), values)
        values.update({inputs[name]: result for name, result in results.items()})
    for name, given in inputs.items():
        graph.input.append(declare_like(given, input_sets[0][given]))
        if given != name and name not in outputs:
            graph.output.append(declare_like(name, input_sets[0][given]))
    for node in quantizing:
        node.input[0] = inputs[node.input[0]]
    for node in random:
        graph.node.remove(node)
    return ["random operators"] * bool(random) + ["dynamic quantization"] * bool(quantizing)


def check_results(model: onnx.ModelProto, session: Any, inputs: Values, results: Values) -> None:
    arrays = {
        output.name: results[output.name]
        for output in model.graph.output
        if isinstance(results[output.name], np.ndarray)
    }
    for name, array in arrays.items():
        if array.dtype.kind == "f" and array.size and np.isnan(array).all():
            raise CaseError(f'output "{name}" is all NaN, which would prove nothing')
    if arrays and any(node.op_type in {*RANDOM_OPERATORS, "Dropout"} for node in all_nodes(model)):
        for name, again in run_session(session, list(arrays), inputs).items():
            if not np.array_equal(again, arrays[name], equal_nan=again.dtype.kind == "f"):
                raise CaseError(f'output "{name}" is random, by a Dropout, subgraph or function')
