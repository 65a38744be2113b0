"""What every benchmark needs around it: its options, the build, the models and the machine."""

import argparse
import ctypes
import importlib.metadata
import itertools
import os
import platform
import re
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Self

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("BUILD_DIR", ROOT / "build"))
PACKAGES = {"onnxruntime": "ONNX Runtime", "openvino": "OpenVINO", "torch": "PyTorch"}


class EngineError(Exception):
    @classmethod
    def of_exit(cls, status: int, messages: str) -> Self:
        last_message = messages.strip().rpartition("\n")[2]
        return cls(f"exit status {status}: {last_message}")


def output_of(*command: object) -> str:
    try:
        finished = subprocess.run(
            list(map(str, command)), capture_output=True, text=True, check=False
        )
    except OSError as error:
        raise EngineError(str(error)) from error
    if finished.returncode != 0:
        raise EngineError.of_exit(finished.returncode, finished.stderr)
    return finished.stdout


def peak_mb_of(*command: object) -> float:
    """A child's peak starts at its parent's, so a small process stands between."""
    print_peak_kb = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, "
        "stdout=subprocess.DEVNULL); print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    return int(output_of(sys.executable, "-S", "-c", print_peak_kb, *command)) / 2**10


def prepare(*command: str | Path, **variables: str) -> None:
    """Runs a step that explains its own failure, keeping standard output for the tables."""
    if (
        subprocess.run(
            command, stdout=sys.stderr, env=os.environ | variables, check=False
        ).returncode
        != 0
    ):
        sys.exit(2)


def install(requirements: str, **variables: str) -> None:
    """For packages that only one part needs. An environment that the user named stays as it is."""
    if not os.environ.get("ONNXRUN_BENCH_VENV"):
        path = ROOT / "bench" / requirements
        prepare(sys.executable, "-m", "pip", "install", "--requirement", path, **variables)


def make_missing(script: str, folder: Path, names: Iterable[str]) -> None:
    if missing := [name for name in names if not (folder / name).exists()]:
        prepare(sys.executable, ROOT / "models" / script, "--folder", folder, *missing)


def task_folder(options: argparse.Namespace, names: Iterable[str]) -> Path:
    folder = Path(options.folder, "train")
    make_missing("tasks.py", folder, names)
    return folder


def parse_options(parser: argparse.ArgumentParser) -> argparse.Namespace:
    """Adds the options that all benchmarks have."""
    add = parser.add_argument
    add("--threads", type=int, default=2, help="for each engine (default: 2)")
    add(
        "--folder",
        type=Path,
        default=BUILD / "bench-models",
        help="of the models (default: build/bench-models)",
    )
    add("--onnxrun", type=Path, metavar="FILE", help="what to measure (default: run scripts/build)")
    options = parser.parse_intermixed_args()
    for name, value in vars(options).items():
        if type(value) in (int, float) and not value > 0:
            parser.error(f"--{name} must be above zero")
    if options.onnxrun and not options.onnxrun.is_file():
        parser.error(f"--onnxrun: {options.onnxrun} is not a file")
    return options


def find_program(given: Path | None) -> Path:
    if not given:
        prepare(ROOT / "scripts" / "build")
    return (given or BUILD / "onnxrun").absolute()


def find_library(given: Path | None) -> Path:
    """The shared library that is given, or the one that was built with the program.

    Either is used through this tree's Python package.
    """
    program = find_program(given)
    make_package = 'source "$0/scripts/common.sh" && make_python_package "$1"'
    prepare("bash", "-c", make_package, ROOT, sys.executable)
    if ".so" in program.suffixes:
        return program
    library = program.parent / ".libs" / "libonnxrun.so"
    if not library.exists():
        print(f"--onnxrun: {library} is missing; name a libonnxrun.so instead", file=sys.stderr)
        sys.exit(2)
    # `make onnxrun` leaves it as it was.
    if library.stat().st_mtime < program.stat().st_mtime:
        prepare("make", "--silent", "-C", program.parent, "libonnxrun.la")
    return library


def compile_repeater(folder: Path) -> str:
    library = folder / "repeat.so"
    source = ROOT / "bench" / "engines" / "repeat.c"
    prepare(os.environ.get("CC", "cc"), "-O2", "-shared", "-fPIC", "-o", library, source)
    return str(library)


def operator_names(library: Path) -> list[str]:
    """The operator table, spelled as `onnxrun ops` does."""
    supported = ctypes.CDLL(str(library)).onr_supported_operator
    supported.argtypes = [ctypes.c_size_t]
    # An onr_operator starts with its domain and name.
    supported.restype = ctypes.POINTER(ctypes.c_char_p)
    rows = itertools.takewhile(bool, map(supported, itertools.count()))
    return [b".".join(filter(None, row[:2])).decode() for row in rows]


def describe(options: argparse.Namespace) -> str:
    processors = Path("/proc/cpuinfo").read_text()
    name = re.search(r"^model name\s*: (.*)", processors, re.MULTILINE)
    known = {"avx2", "avx512f", "avx512_vnni", "avx512_bf16", "amx_tile", "asimd", "sve"}
    features = ", ".join(sorted(known & set(processors.split())))
    versions = (f"{title} {importlib.metadata.version(key)}" for key, title in PACKAGES.items())
    return (
        f"{name[1] if name else platform.machine()} ({features}), "
        f"{len(os.sched_getaffinity(0))} CPUs. {', '.join(versions)}. "
        f"--threads {options.threads} --seconds {options.seconds:g} --rounds {options.rounds}."
    )
