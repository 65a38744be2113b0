"""The flags, and the loop over the models."""

import argparse
import multiprocessing
import re
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from pathlib import Path

import onnxrun
from onnxrun.reference import PROGRAM
from onnxrun.reference._case import Request, try_to_fill_case
from onnxrun.reference._folders import check_free, find_cases, install, replaceable_files
from onnxrun.reference._graph import axis_names
from onnxrun.reference._runtime import CaseError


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
