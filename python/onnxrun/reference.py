"""Writes test cases with ONNX Runtime's outputs, for models that come with none.

python -m onnxrun.reference PATH... -o cases
onnxrun validate cases
"""

import argparse
import contextlib
import json
import math
import multiprocessing
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import onnxrun

PROGRAM = "python -m onnxrun.reference"

# ONNX Runtime uploads telemetry unless this is set before it loads.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
try:
    import onnx
    import onnxruntime
    from onnx import external_data_helper, numpy_helper
except ModuleNotFoundError as error:
    ADVICE = f"{PROGRAM} needs {error.name}: pip install 'onnxrun[reference]'"
    if __name__ != "__main__":
        raise ModuleNotFoundError(ADVICE, name=error.name) from None
    print(ADVICE, file=sys.stderr)
    sys.exit(2)

# Lists the files of a case that were written here, which alone may be replaced.
RECORD = "reference.json"
SETTINGS = "data.json"

RANDOM_OPERATORS = {
    *("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"),
    *("Bernoulli", "Multinomial"),
}
HALF_TYPES = {onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16}
# NumPy has no others but narrow integers, in which quantization may rightly differ by one.
INNER_TYPES = re.compile(r"tensor\((float(16)?|double|u?int(32|64)|bool|string)\)")
LARGE_WEIGHT = 1 << 16
GIVEN = "given "

TOLERANCE = 1e-3
NARROW_TOLERANCE = 1e-2
QUANTIZED_TOLERANCE = 1e-1

Values = dict[str, Any]


class CaseError(Exception):
    """Why one model gets no case."""


@dataclass(frozen=True)
class Request:
    sizes: dict[str, int]
    seed: int
    wants_intermediates: bool


# ---- Reading the graph ----


def all_graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from all_graphs(attribute.g)


def all_nodes(model: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    for body in (*all_graphs(model.graph), *model.functions):
        yield from body.node


def all_tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    for graph in all_graphs(model.graph):
        yield from graph.initializer
    for node in all_nodes(model):
        yield from (attribute.t for attribute in node.attribute if attribute.HasField("t"))


def axis_names(model: onnxrun.Model) -> set[str]:
    return {
        size or f"{port.name}:{axis}"
        for port in model.inputs
        for axis, size in enumerate(port.shape or ())
        if not isinstance(size, int)
    }


def inner_tensors(graph: onnx.GraphProto) -> list[str]:
    """Without converted and transposed weights, which together would be larger than the model."""
    constants = {tensor.name for tensor in graph.initializer}
    weights = {each.name for each in graph.initializer if math.prod(each.dims) > LARGE_WEIGHT}
    for node in graph.node:
        if constants.issuperset(filter(None, node.input)):
            constants.update(node.output)
            if weights.intersection(node.input):
                weights.update(node.output)
    skipped = weights | {"", *(output.name for output in graph.output)}
    return [name for node in graph.node for name in node.output if name not in skipped]


def is_dynamic_quantization(node: onnx.NodeProto) -> bool:
    return node.op_type.startswith("DynamicQuantize")


def rounding_error(node: onnx.NodeProto) -> float:
    if is_dynamic_quantization(node):
        return NARROW_TOLERANCE if node.input[0].startswith(GIVEN) else QUANTIZED_TOLERANCE
    has_int8_activations = node.op_type.startswith(("QuantizeLinear", "QLinear")) or any(
        attribute.name == "accuracy_level" and attribute.i == 4 for attribute in node.attribute
    )
    return QUANTIZED_TOLERANCE if has_int8_activations else TOLERANCE


def relative_tolerance(model: onnx.ModelProto) -> float:
    """A value that two engines round to different neighbours changes all that follows it."""
    is_narrow = any(tensor.data_type in HALF_TYPES for tensor in all_tensors(model))
    return max(
        [NARROW_TOLERANCE if is_narrow else TOLERANCE, *map(rounding_error, all_nodes(model))]
    )


def data_locations(model: onnx.ModelProto) -> list[onnx.StringStringEntryProto]:
    stored = filter(external_data_helper.uses_external_data, all_tensors(model))
    return [entry for each in stored for entry in each.external_data if entry.key == "location"]


def resolve_data(model: onnx.ModelProto, source: Path) -> Path:
    """Makes the locations relative to the folder where the external data really is, and returns it.

    ONNX Runtime does not follow the links of a Hugging Face cache for a model in memory.
    """
    entries = data_locations(model)
    files = {name: (source.parent / name).resolve() for name in {each.value for each in entries}}
    folder = Path(os.path.commonpath([file.parent for file in files.values()] or [source.parent]))
    for entry in entries:
        entry.value = str(files[entry.value].relative_to(folder))
    return folder


# ---- ONNX Runtime ----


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


# ---- One case ----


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


# ---- Where cases go ----


def stamp(path: Path) -> list[int] | None:
    return [path.lstat().st_size, path.lstat().st_mtime_ns] if os.path.lexists(path) else None


def replaceable_files(folder: Path, source: Path) -> set[str]:
    """Those that an earlier run wrote for this model, and that nobody has changed."""
    if not os.path.lexists(folder / RECORD):
        return set()
    try:
        record = json.loads((folder / RECORD).read_text())
        earlier, stamps = record["model"], dict(record["files"])
    except (ValueError, TypeError, KeyError):
        raise CaseError(f"{folder / RECORD} is in the way; choose another -o") from None
    if earlier != str(source):
        raise CaseError(f"{folder} is the case of {earlier}; choose another -o")
    present = (str(path.relative_to(folder)) for path in folder.rglob("*"))
    return {name for name in present if name in stamps and stamps[name] == stamp(folder / name)}


def check_free(folder: Path, names: Sequence[str], replaceable: set[str]) -> None:
    for name in names:
        if name not in replaceable and os.path.lexists(folder / name):
            raise CaseError(f"{folder / name} would be lost; move it, or choose another -o")


def install(draft: Path, folder: Path, source: Path, request: Request) -> None:
    replaceable = replaceable_files(folder, source)
    names = [str(path.relative_to(draft)) for path in draft.rglob("*") if not path.is_dir()]
    if SETTINGS not in replaceable and os.path.lexists(folder / SETTINGS):
        names.remove(SETTINGS)
    check_free(folder, names, replaceable)
    for name in replaceable:
        (folder / name).unlink()
    for data_set in folder.glob("test_data_set_*"):
        if data_set.is_dir() and not any(data_set.iterdir()):
            data_set.rmdir()
    record = {
        "model": str(source),
        "onnxruntime": onnxruntime.__version__,
        "seed": request.seed,
        "files": {name: stamp(draft / name) for name in sorted(names)},
    }
    (draft / RECORD).write_text(json.dumps(record, indent=1) + "\n")
    # The record goes first, so that an interrupted case can be replaced.
    for name in (RECORD, *names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (draft / name).replace(folder / name)


def models_below(folder: Path) -> Iterator[Path]:
    for place, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        if RECORD not in files or "test_data_set_0" not in folders:
            visible = sorted(name for name in files if not name.startswith("."))
            yield from (Path(place, name) for name in visible if name.lower().endswith(".onnx"))


def case_name(model: Path, top: Path) -> Path:
    """Its path from the argument `top` on, or in a Hugging Face cache from its repository on."""
    cached = re.search(r"/models--([^/]+)/snapshots/[^/]+/(.+)", str(model))
    name = Path(*cached.groups()) if cached else model.relative_to(top.parent)
    if model.stem == "model" and len(list(model.parent.glob("*.onnx"))) == 1:
        return name.parent if name.parent.name else Path(model.parent.name or "model")
    return name.with_suffix("")


def find_cases(paths: Sequence[Path], parser: argparse.ArgumentParser) -> dict[Path, Path]:
    """Each model's absolute path, and the name of its case."""
    cases: dict[Path, Path] = {}
    for path in paths:
        # Links stay as they are, since a model's external data is beside its link.
        top = Path(os.path.abspath(path))
        models = list(models_below(top)) if top.is_dir() else [top]
        if not top.exists() or not models:
            parser.error(f"{path} {'has no .onnx files' if top.exists() else 'does not exist'}")
        for model in models:
            name = first = case_name(model, top)
            number = 1
            while name in cases.values():
                number += 1
                name = Path(f"{first}-{number}")
            cases.setdefault(model, name)
    return cases


# ---- The command ----


class Worker:
    """A process in which a crash of either engine costs only one case."""

    def __init__(self) -> None:
        self._pool: ProcessPoolExecutor | None = None

    def fill_case(self, source: Path, folder: Path, request: Request) -> str:
        self._pool = self._pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        try:
            is_done, text = self._pool.submit(try_to_fill_case, source, folder, request).result()
        except BrokenExecutor:
            self._pool = None
            raise CaseError("the process crashed, or ran out of memory") from None
        if not is_done:
            raise CaseError(text)
        return text


def parse_size(argument: str) -> tuple[str, int]:
    name, _, size = argument.rpartition("=")
    if not name or not size.isdecimal():
        raise argparse.ArgumentTypeError(f"expected NAME=N, not {argument!r}")
    return name, int(size)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=PROGRAM,
        description="Writes a case for `onnxrun validate` for each model, with made-up inputs and "
        "ONNX Runtime's outputs. The exit status is 1 if any model gets none.",
    )
    add = parser.add_argument
    add("paths", nargs="+", type=Path, metavar="PATH", help="a model, or a folder to search")
    add("-o", "--save", type=Path, default="cases", metavar="DIR", help="default: %(default)s")
    add(
        "--intermediates",
        action="store_true",
        help="store the inner tensors too, so that validate names the first diverging node",
    )
    add(
        "--dim",
        action="append",
        default=[],
        type=parse_size,
        metavar="NAME=N",
        help="set a dynamic dimension, in the models that have it; repeatable",
    )
    add("--seed", type=int, default=0, metavar="N", help="for the inputs (default: 0)")
    add("-q", "--quiet", action="store_true", help="print only failures and the total")
    return parser


def check_sizes(models: Sequence[Path], names: set[str], parser: argparse.ArgumentParser) -> None:
    known: set[str] = set()
    for path in models:
        if names <= known:
            return
        try:
            known |= axis_names(onnxrun.Model(path))
        except onnxrun.Error:
            continue  # It is reported in its turn.
    if names - known:
        listed = ", ".join(sorted(known)) or "none"
        parser.error(f"--dim {min(names - known)}: the models' dynamic dimensions are: {listed}")


def write_cases(cases: dict[Path, Path], output: Path, request: Request, is_quiet: bool) -> int:
    """Returns how many failed."""
    worker = Worker()
    failures = 0
    for number, (source, name) in enumerate(cases.items(), 1):
        label = f"[{number}/{len(cases)}] {name}:"
        if not is_quiet:
            print(label, end=" ", flush=True)
        try:
            check_free(output / name, ["model.onnx"], replaceable_files(output / name, source))
            with tempfile.TemporaryDirectory(prefix=".onnxrun-", dir=output) as draft:
                outcome = worker.fill_case(source, Path(draft), request)
                install(Path(draft), output / name, source, request)
        except (CaseError, OSError) as error:
            failures += 1
            outcome = "failed"
            problem = f"{source}: {error}"
        else:
            problem = ""
        if not is_quiet:
            print(outcome, flush=True)
        if problem:
            print(problem, file=sys.stderr, flush=True)
    return failures


def main(arguments: Sequence[str] | None = None) -> int:
    parser = make_parser()
    flags = parser.parse_args(arguments)
    if not 0 <= flags.seed < 2**64:
        parser.error("--seed must be a whole number, 0 or more")
    request = Request(dict(flags.dim), flags.seed, flags.intermediates)
    cases = find_cases(flags.paths, parser)
    check_sizes(list(cases), set(request.sizes), parser)
    if re.search(r"/models--[^/]+/snapshots/", str(flags.save.resolve())):
        parser.error(f"{flags.save} is inside a Hugging Face cache; choose another -o")
    try:
        flags.save.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"cannot make the folder {flags.save}: {error.strerror}; choose another -o")
    failures = write_cases(cases, flags.save, request, flags.quiet)
    advice = f"; now run `onnxrun validate {flags.save}`" if failures < len(cases) else ""
    print(f"{len(cases) - failures} written, {failures} failed{advice}")
    return 1 if failures else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
