"""Checks onnxrun on this machine's GPU, and times it beside PyTorch.

It runs in the folder that `make gpu-check` makes, and needs no network. The timings need PyTorch,
timm, Transformers and onnx. The exit status is 1 if anything fails or is left out for lack of time.
"""

import argparse
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import device_cases

HERE = Path(__file__).resolve().parent
PARTS = ("kernels", "cases", "timings")
# No measurement starts after this, so that the whole stays under eight minutes.
LAST_START_SECONDS = 400
TOLERANCE = 1e-3
STARTED = time.monotonic()


def say(line: str) -> None:
    print(f"[{time.monotonic() - STARTED:3.0f} s] {line}", flush=True)


def start_kernel_tests(options: argparse.Namespace, scratch: Path) -> subprocess.Popen[str]:
    command = [*options.wrapper.split(), str(HERE / "unit-cuda"), "--verbose"]
    with (scratch / "kernels.log").open("w") as log:
        return subprocess.Popen(command, cwd=scratch, stdout=log, stderr=log, text=True)


def finish_kernel_tests(tests: subprocess.Popen[str], seconds: float | None, scratch: Path) -> bool:
    try:
        status = tests.wait(seconds)
    except subprocess.TimeoutExpired:
        tests.kill()
        status = tests.wait()
    lines = (scratch / "kernels.log").read_text().splitlines()
    # The log names each test as it starts, so a failure shows where the program stopped.
    say("\n    ".join([f"kernels: exit status {status}", *(lines if status else lines[-1:])]))
    return status == 0


def check_cases(options: argparse.Namespace, scratch: Path) -> bool:
    is_sound = True
    for name in device_cases.TOLERANCES:
        cases = sorted((scratch / "tests/models" / name).iterdir())
        try:
            passed, failures, _ = device_cases.run_on_device(
                HERE / "onnxrun", name, cases, options.jobs
            )
        except (RuntimeError, subprocess.TimeoutExpired) as error:
            passed, failures = 0, [str(error)]
        say("\n    ".join([f"{name}: {passed} of {len(cases)} passed", *failures]))
        is_sound &= passed == len(cases)
    return is_sound


def measurements(
    options: argparse.Namespace, scratch: Path
) -> Iterator[tuple[str, Callable[[], Any]]]:
    # Imported late, so that the other parts run without PyTorch.
    import timing
    import torch
    import workloads

    sizes = workloads.SMALL if options.small else workloads.FULL
    timeout = 600 if options.small else 45
    bench = timing.Bench(HERE / "onnxrun", scratch, sizes, options.torch_device, timeout)
    timing.set_pytorch_to_true_float32()
    place = torch.cuda.get_device_name() if options.torch_device == "cuda" else "the CPU"
    say(f"PyTorch {torch.__version__} on {place}, {sizes}")
    yield "Shrink, 1000 x 1000", partial(bench.operator, "Shrink", torch.nn.Hardshrink(0.5))
    yield "Copy, 1000 x 1000", partial(bench.operator, "Identity", torch.clone)

    # Exported by the first measurement that needs it, so that a failure is that one's alone.
    work = cache(partial(workloads.make, sizes=sizes, folder=scratch))

    def infer(name: str, batch: int) -> timing.Timings:
        return bench.inference(work(name), batch)

    def train(name: str) -> timing.Timings:
        return bench.training(work(name))

    for name in workloads.MAKERS:
        for batch in (1, sizes.batch):
            yield f"{name}, batch {batch}", partial(infer, name, batch)
        yield f"{name}, AdamW step, batch {sizes.batch}", partial(train, name)


def check_timings(options: argparse.Namespace, scratch: Path) -> bool:
    import results

    is_sound = True
    lines = []
    for title, measure in measurements(options, scratch):
        try:
            if time.monotonic() - STARTED > LAST_START_SECONDS:
                raise RuntimeError("left out for lack of time; run `check.py timings`")
            got = measure()
            if not got.error <= TOLERANCE:
                raise RuntimeError(f"the results are {got.error:.1e} apart")
        except Exception as error:  # PyTorch's exporter raises many kinds.
            say(f"{title}: {type(error).__name__}: {error}")
            is_sound = False
            continue
        times = [results.number_text(got.ours_ms), results.number_text(got.theirs_ms)]
        ratio = results.ratio_text(got.ours_ms / got.theirs_ms)
        lines.append([title, *times, ratio, f"{got.error:.0e}", str(got.fallbacks)])
        say(" ".join(lines[-1]))
    header = ["Work", "onnxrun, ms", "PyTorch, ms", "Ratio", "Error", "Fallbacks"]
    print(f"\n{results.table('Median times in float32.', header, lines)}\n")
    return is_sound


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", default=PARTS, help=f"(default: {', '.join(PARTS)})")
    add("--jobs", type=int, default=min(8, os.cpu_count() or 1), help="processes for the cases")
    add("--wrapper", default="", help="a command around the kernel tests, as compute-sanitizer")
    add("--small", action="store_true", help="tiny inputs, for trying this on the stand-ins")
    add("--torch-device", choices=("cuda", "cpu"), default="cuda")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no part is named {unknown.pop()}; choose from {', '.join(PARTS)}")
    return options


def main() -> int:
    options = parse_options()
    paths = [os.environ.get("LD_LIBRARY_PATH"), str(HERE / "lib")]
    os.environ["LD_LIBRARY_PATH"] = ":".join(filter(None, paths))
    probe = [str(HERE / "onnxrun"), "run", "builtin:fashion-mnist", "--random", "--device", "cuda"]
    if subprocess.run(probe, stdout=subprocess.DEVNULL, timeout=60, check=False).returncode != 0:
        return 2
    with tempfile.TemporaryDirectory() as folder, tarfile.open(HERE / "cases.tar.gz") as archive:
        scratch = Path(folder)
        archive.extractall(scratch, filter="data")
        tests = start_kernel_tests(options, scratch) if "kernels" in options.parts else None
        is_sound = "cases" not in options.parts or check_cases(options, scratch)
        left = None if options.wrapper else device_cases.MOST_SECONDS - (time.monotonic() - STARTED)
        is_sound &= not tests or finish_kernel_tests(tests, left, scratch)
        is_sound &= "timings" not in options.parts or check_timings(options, scratch)
    say("all passed" if is_sound else "FAILED")
    return 0 if is_sound else 1


if __name__ == "__main__":
    sys.exit(main())
