"""Writing the files of one case."""

import json
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

import onnxrun
from onnxrun.reference._graph import (
    axis_names,
    data_locations,
    inner_tensors,
    relative_tolerance,
    resolve_data,
)
from onnxrun.reference._runtime import (
    CaseError,
    Values,
    check_results,
    cut_graph,
    open_session,
    run_session,
)

SETTINGS = "data.json"
# NumPy has no others but narrow integers, in which quantization may rightly differ by one.
INNER_TYPES = re.compile(r"tensor\((float(16)?|double|u?int(32|64)|bool|string)\)")


@dataclass(frozen=True)
class Request:
    sizes: dict[str, int]
    seed: int
    wants_intermediates: bool


def to_message(value: Any, declared: onnx.TypeProto, name: str = "") -> Any:
    """Python's lists, dicts and None do not say which of ONNX's types they are."""
    match declared.WhichOneof("value"):
        case "optional_type":
            optional = onnx.OptionalProto(name=name)
            if value is not None:
                item = to_message(value, declared.optional_type.elem_type)
                kind = type(item).__name__.removesuffix("Proto")
                optional.elem_type = onnx.OptionalProto.DataType.Value(kind.upper())
                getattr(optional, f"{kind.lower()}_value").CopyFrom(item)
            return optional
        case "sequence_type":
            item_type = declared.sequence_type.elem_type
            kind = item_type.WhichOneof("value").removesuffix("_type")
            items = [to_message(item, item_type) for item in value]
            number = onnx.SequenceProto.DataType.Value(kind.upper())
            return onnx.SequenceProto(name=name, elem_type=number, **{f"{kind}_values": items})
        case "map_type":
            value_type = declared.map_type.value_type.tensor_type.elem_type
            dtype = onnx.helper.tensor_dtype_to_np_dtype(value_type)
            items = [numpy_helper.from_array(np.array(each, dtype)) for each in value.values()]
            values = onnx.SequenceProto(elem_type=onnx.SequenceProto.TENSOR, tensor_values=items)
            keys = [key.encode() if isinstance(key, str) else key for key in value]
            return onnx.helper.make_map(name, declared.map_type.key_type, keys, values)
    return numpy_helper.from_array(np.asarray(value), name)


def save_values(
    folder: Path, noun: str, ports: Sequence[onnx.ValueInfoProto], values: Values
) -> None:
    for index, port in enumerate(ports):
        message = to_message(values.get(port.name), port.type, port.name)
        (folder / f"{noun}_{index}.pb").write_bytes(message.SerializeToString())


def make_input_sets(model: onnxrun.Model, request: Request) -> list[Values]:
    """A merged decoder is two graphs, for the first token and for the others."""
    known = axis_names(model)
    sizes = {name: size for name, size in request.sizes.items() if name in known}
    sets = [model.make_inputs(sizes=sizes, seed=request.seed)]
    switch = sets[0].get("use_cache_branch")
    if switch is not None and np.all(switch):
        given = {"use_cache_branch": np.zeros_like(switch)}
        sizes = {name: size for name, size in sizes.items() if "past" not in name}
        sets.append(model.make_inputs(given, sizes=sizes, seed=request.seed) | given)
    return sets


def save_edited_model(model: onnx.ModelProto, data_folder: Path, folder: Path) -> None:
    for location in {entry.value for entry in data_locations(model)}:
        (folder / location).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(data_folder / location, folder / location)
    (folder / "model.onnx").write_bytes(model.SerializeToString())


def save_data_set(model: onnx.ModelProto, session: Any, inputs: Values, folder: Path) -> None:
    outputs = [output.name for output in model.graph.output]
    added = session.get_outputs()[len(outputs) :]
    inner = [output.name for output in added if INNER_TYPES.fullmatch(output.type)]
    results = run_session(session, [*dict.fromkeys(outputs), *inner], inputs)
    check_results(model, session, inputs, results)
    fed = [
        port
        for port in model.graph.input
        if port.name in inputs or port.type.HasField("optional_type")
    ]
    folder.mkdir()
    save_values(folder, "input", fed, inputs)
    save_values(folder, "output", model.graph.output, results)
    save_values(folder, "intermediate", [onnx.ValueInfoProto(name=each) for each in inner], results)


def describe_inputs(inputs: Values) -> str:
    shapes = [
        f"{name} [{','.join(map(str, value.shape))}]" if isinstance(value, np.ndarray) else name
        for name, value in inputs.items()
    ]
    shown = shapes if len(shapes) <= 5 else [*shapes[:4], f"and {len(shapes) - 4} more"]
    return ", ".join(shown) or "no inputs"


def fill_case(source: Path, folder: Path, request: Request) -> str:
    """Returns a description of it."""
    # Loading also checks that the external data is the model's own.
    input_sets = make_input_sets(onnxrun.Model(source), request)
    description = describe_inputs(input_sets[0])
    model = onnx.load(source, format="protobuf", load_external_data=False)
    data_folder = resolve_data(model, source)
    # It counts up from this, and its generator takes 0 for 1.
    onnxruntime.set_seed(request.seed % 2**30 + 1)
    try:
        cuts = cut_graph(model, data_folder, input_sets)
        extra = inner_tensors(model.graph) if request.wants_intermediates else []
        session = open_session(model, data_folder, extra)
        for index, inputs in enumerate(input_sets):
            save_data_set(model, session, inputs, folder / f"test_data_set_{index}")
    except CaseError as error:
        raise CaseError(f"{error} (with {description})") from None
    if cuts:
        save_edited_model(model, data_folder, folder)
    else:
        (folder / "model.onnx").symlink_to(source)
    tolerances = {"rtol": relative_tolerance(model), "atol": 1e-6, "scaled": True}
    (folder / SETTINGS).write_text(json.dumps(tolerances) + "\n")
    return f"{description}; cut at its {' and '.join(cuts)}" if cuts else description


def try_to_fill_case(source: Path, folder: Path, request: Request) -> tuple[bool, str]:
    """For another process, which cannot pass every exception back."""
    try:
        return True, fill_case(source, folder, request)
    except (CaseError, onnxrun.Error, OSError) as error:
        return False, str(error)
    except Exception as error:  # One odd model must not end a whole zoo.
        return False, f"{type(error).__name__}: {error}"
