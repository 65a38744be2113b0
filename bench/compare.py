"""Measures onnxrun beside ONNX Runtime and OpenVINO, and prints Markdown tables.

Each engine runs in a process of its own, on the same inputs and number of threads. The engines
take turns for several rounds, and a figure is the median of the rounds. The exit status is 1 if
an engine failed or gave a wrong answer.
"""

import argparse
import dataclasses
import importlib.metadata
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import results
from numpy.typing import NDArray
from results import Measurement, Row

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("BUILD_DIR", ROOT / "build"))

BENCHMARK_SET = (
    "resnet18",
    "resnet50",
    "mobilenetv2",
    "mobilenetv3",
    "efficientnet-b0",
    "vit",
    "minilm",
    "distilgpt2",
    "whisper",
)
EXPORTERS = ("dynamo", "torchscript")
ACTIVATIONS = ("shrink", "hardsigmoid", "identity")
DEFAULT_MODELS = (*BENCHMARK_SET, "minilm-published", "lstm", "gru", *ACTIVATIONS)

TOLERANCE = 1e-4
# Whisper magnifies rounding: a correct float run is 6e-5 from the same run in double.
WHISPER_TOLERANCE = 3e-4


class EngineError(Exception):
    pass


def output_of(*command: object) -> str:
    try:
        finished = subprocess.run(
            list(map(str, command)), capture_output=True, text=True, check=False
        )
    except OSError as error:
        raise EngineError(str(error)) from error
    if finished.returncode != 0:
        last_words = finished.stderr.strip().rpartition("\n")[2]
        raise EngineError(f"exit status {finished.returncode}: {last_words}")
    return finished.stdout


def run_engine(
    engine: str, case: Path, inputs: Path, options: argparse.Namespace
) -> tuple[dict[str, float], list[NDArray[Any]]]:
    """Returns one round's figures and the model's outputs."""
    common = (case / "model.onnx", "--threads", options.threads)
    timed = (*common, "--seconds", options.seconds)
    with tempfile.TemporaryDirectory() as folder:
        if engine == "onnxrun":
            data = ("--data", case / "test_data_set_0")
            output_of(options.onnxrun, "run", *common, *data, "-o", folder)
            report = output_of(options.onnxrun, "bench", *timed, *data, "--json")
        else:
            peer = (sys.executable, ROOT / "bench" / "peer.py", engine)
            report = output_of(*peer, *timed, "--inputs", inputs, "--outputs", folder)
        count = len(list(Path(folder).glob("output_*.npy")))
        outputs = [np.load(Path(folder, f"output_{index}.npy")) for index in range(count)]
    figures = json.loads(report)
    return {metric: figures[metric] for metric in results.METRICS}, outputs


def stored_inputs(case: Path) -> dict[str, Any]:
    tensors = map(onnx.load_tensor, (case / "test_data_set_0").glob("input_*.pb"))
    return {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in tensors}


def warm_page_cache(case: Path) -> None:
    """Otherwise the first engine's cold start would pay for the disk, and the others' not."""
    for path in case.glob("model.onnx*"):
        with path.open("rb") as file:
            while file.read(1 << 24):
                pass


def measure_round(name: str, row: Row, number: int, options: argparse.Namespace) -> None:
    case = options.folder / name
    warm_page_cache(case)
    engines = [engine for engine in row if not row[engine].failure]
    first = number % max(len(engines), 1)
    outputs = {}
    with tempfile.TemporaryDirectory() as scratch:
        inputs = Path(scratch, "inputs.npz")
        np.savez(inputs, **stored_inputs(case))
        for engine in engines[first:] + engines[:first]:
            try:
                figures, outputs[engine] = run_engine(engine, case, inputs, options)
                row[engine].rounds.append(figures)
            except EngineError as error:
                row[engine].failure = str(error)
    tolerance = WHISPER_TOLERANCE if name.startswith("whisper-") else TOLERANCE
    for engine, actual in outputs.items():
        row[engine].check(actual, outputs.get("onnxruntime"), tolerance)


def measure(names: list[str], options: argparse.Namespace) -> dict[str, Row]:
    rows = {name: {engine: Measurement() for engine in results.TITLES} for name in names}
    if "identity" in rows:
        rows["identity"]["memcpy"] = Measurement()
    # Rounds are outermost, so that a slow spell of the machine spoils only one of a model's.
    for number in range(options.rounds):
        for name, row in rows.items():
            print(f"round {number + 1} of {options.rounds}: {name}", file=sys.stderr)
            measure_round(name, row, number, options)
    return rows


def describe_machine() -> dict[str, Any]:
    processors = Path("/proc/cpuinfo").read_text()
    name = re.search(r"^model name\s*: (.*)", processors, re.MULTILINE)
    features = {"avx2", "avx512f", "amx_tile", "asimd", "sve"} & set(processors.split())
    return {
        "processor": name[1] if name else platform.machine(),
        "features": sorted(features),
        "cpus": len(os.sched_getaffinity(0)),
    }


def machine_text(machine: dict[str, Any]) -> str:
    return f"{machine['processor']} ({', '.join(machine['features'])}), {machine['cpus']} CPUs."


def describe_setting(options: argparse.Namespace) -> dict[str, Any]:
    try:
        version = output_of(options.onnxrun, "--version").partition("\n")[0]
    except EngineError:
        version = "onnxrun of unknown version"
    return describe_machine() | {
        "versions": [
            version,
            *(f"{results.TITLES[p]} {importlib.metadata.version(p)}" for p in results.PEERS),
        ],
        "threads": options.threads,
        "rounds": options.rounds,
        "seconds": options.seconds,
    }


def exports(rows: dict[str, Row]) -> dict[str, Row]:
    """The rows of the benchmark set, which are those that the geometric mean covers."""
    names = case_names(BENCHMARK_SET, "both")
    return {name: row for name, row in rows.items() if name in names}


def markdown(setting: dict[str, Any], rows: dict[str, Row]) -> str:
    parts = [
        f"{machine_text(setting)} {', '.join(setting['versions'])}. float32, "
        f"--threads {setting['threads']} --rounds {setting['rounds']} "
        f"--seconds {setting['seconds']:g}."
    ]
    if models := {name: row for name, row in rows.items() if name not in ACTIVATIONS}:
        parts += [results.latency_table(models, exports(rows)), results.start_table(models)]
    if activations := {name: row for name, row in rows.items() if name in ACTIVATIONS}:
        parts.append(results.activation_table(activations))
    if found := failures(rows):
        parts.append("\n".join(f"- {failure}" for failure in found))
    return "\n\n".join(parts)


def as_json(setting: dict[str, Any], rows: dict[str, Row]) -> str:
    def summary(measurement: Measurement) -> dict[str, Any]:
        medians = {metric: measurement.median(metric) for metric in results.METRICS}
        known = measurement.rounds and np.isfinite(measurement.error)
        error = measurement.error if known else None
        return medians | dataclasses.asdict(measurement) | {"error": error}

    models = {
        name: {"ratio": results.peer_ratio(row)} | {engine: summary(row[engine]) for engine in row}
        for name, row in rows.items()
    }
    mean = results.geometric_mean(exports(rows))
    return json.dumps(setting | {"geometric_mean": mean, "models": models}, indent=2)


def failures(rows: dict[str, Row]) -> list[str]:
    return [
        f"{engine} failed on {name}: {measurement.failure}"
        for name, row in rows.items()
        for engine, measurement in row.items()
        if measurement.failure
    ]


def case_names(models: Sequence[str], exporter: str) -> list[str]:
    exporters = EXPORTERS if exporter == "both" else (exporter,)
    names: list[str] = []
    for model in models:
        names += [f"{model}-{one}" for one in exporters] if model in BENCHMARK_SET else [model]
    if set(names) & set(ACTIVATIONS):
        names.append("identity")
    return list(dict.fromkeys(names))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    add = parser.add_argument
    add(
        "models",
        nargs="*",
        metavar="MODEL",
        default=DEFAULT_MODELS,
        help=f"any of {', '.join(DEFAULT_MODELS)} (default: all), or another case in the folder",
    )
    add("--exporter", choices=(*EXPORTERS, "both"), default="dynamo", help="(default: dynamo)")
    add("--threads", type=int, default=2, help="for each engine (default: 2)")
    add("--seconds", type=float, default=2, help="for each engine in each round (default: 2)")
    add("--rounds", type=int, default=3, help="(default: 3)")
    add("--folder", type=Path, default=BUILD / "zoo", help="of the models (default: build/zoo)")
    add("--onnxrun", type=Path, help="the program to measure (default: run scripts/build)")
    add("--json", type=Path, metavar="FILE", help="also write every round's figures there")
    options = parser.parse_args()
    for name in ("threads", "seconds", "rounds"):
        if not getattr(options, name) > 0:
            parser.error(f"--{name} must be above zero")
    if options.onnxrun and not options.onnxrun.is_file():
        parser.error(f"--onnxrun: {options.onnxrun} is not a file")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"--json: {options.json.parent} is not a folder")
    return options


def prepare(*command: str | Path) -> None:
    """Runs a step that explains its own failure, keeping standard output for the tables."""
    if subprocess.run(command, stdout=sys.stderr, check=False).returncode != 0:
        sys.exit(2)


def main() -> int:
    options = parse_options()
    names = case_names(options.models, options.exporter)
    if missing := [name for name in names if not (options.folder / name / "model.onnx").exists()]:
        zoo = ROOT / "models" / "zoo.py"
        prepare(sys.executable, zoo, "--force", "--folder", options.folder, *missing)
    if not options.onnxrun:
        prepare(ROOT / "scripts" / "build")
    options.onnxrun = (options.onnxrun or BUILD / "onnxrun").absolute()

    setting = describe_setting(options)
    rows = measure(names, options)
    print(markdown(setting, rows))
    if options.json:
        options.json.write_text(as_json(setting, rows) + "\n")
    return 1 if failures(rows) else 0


if __name__ == "__main__":
    sys.exit(main())
