"""Checks onnxrun on this machine's GPU, and times it beside PyTorch.

It runs in the folder that `make gpu-check` makes, and needs no network. The timings need PyTorch,
timm, Transformers, onnx and onnxscript. The exit status is 1 if anything fails or is left out for
lack of time.
"""

import argparse
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import device_cases

HERE = Path(__file__).resolve().parent
PARTS = ("kernels", "cases", "timings")
# In the order of their timings, so that the last are the ones that a slow machine leaves out.
PRECISIONS = ("f32", "bf16", "tf32", "f16")
# Timings are cut off here, so that the whole stays under eight minutes.
LAST_SECOND = 460
STARTED = time.monotonic()


def say(line: str) -> None:
    print(f"[{time.monotonic() - STARTED:3.0f} s] {line}", flush=True)


def run_kernel_tests(
    options: argparse.Namespace, scratch: Path, names: list[str], replays: bool
) -> tuple[bool, str]:
    """The log names each test as it starts, so a failure shows where the program stopped."""
    limit = [] if options.wrapper else ["timeout", str(device_cases.MOST_SECONDS)]
    result = subprocess.run(
        [*limit, *options.wrapper.split(), str(HERE / "unit-cuda"), "--verbose", *names],
        cwd=scratch,
        env=os.environ | {"ONNXRUN_CUDA_GRAPHS": str(int(replays))},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    return result.returncode == 0, f"exit status {result.returncode}\n{result.stdout}"


def check_kernels(options: argparse.Namespace, scratch: Path) -> bool:
    """The tests of the API, which run a plan more than once, run again with graphs."""
    names = subprocess.check_output([HERE / "unit-cuda", "--list"], text=True).split()
    shares = [names[first :: options.jobs] for first in range(min(options.jobs, len(names)))]
    run = partial(run_kernel_tests, options, scratch)
    with ThreadPoolExecutor(options.jobs) as pool:
        runs = [pool.submit(run, share, False) for share in shares]
        runs.append(pool.submit(run, ["cuda_api."], True))
    logs = [log for passed, log in (each.result() for each in runs) if not passed]
    say("\n".join([f"kernels: {len(names)} tests; {len(logs)} of {len(runs)} runs failed", *logs]))
    return not logs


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


def check_timings(options: argparse.Namespace, scratch: Path, others: ThreadPoolExecutor) -> bool:
    """Prepares beside the other parts, and measures once they have ended."""
    # Imported late, so that the other parts run without PyTorch.
    import trials
    import workloads
    from peer import Peer
    from timing import Bench

    sizes = workloads.SMALL if options.small else workloads.FULL
    deadline = STARTED + LAST_SECOND * (10 if options.small else 1)
    benches = [
        Bench(HERE / "onnxrun", scratch, Peer(options.torch_device, sizes, precision), deadline)
        for precision in options.precisions
    ]
    with ThreadPoolExecutor(options.jobs) as pool:
        entries = trials.prepare(benches, pool)
    others.shutdown()
    return trials.run(entries, say)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", default=PARTS, help=f"(default: {', '.join(PARTS)})")
    add("--jobs", type=int, default=min(8, os.cpu_count() or 1), help="processes for each part")
    add("--precisions", nargs="+", choices=PRECISIONS, default=PRECISIONS, help="those to time")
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
        checks = {"kernels": check_kernels, "cases": check_cases}
        with ThreadPoolExecutor(len(checks)) as pool:
            running = [
                pool.submit(checks[part], options, scratch)
                for part in checks
                if part in options.parts
            ]
            is_sound = "timings" not in options.parts or check_timings(options, scratch, pool)
        is_sound &= all(each.result() for each in running)
    say("all passed" if is_sound else "FAILED")
    return 0 if is_sound else 1


if __name__ == "__main__":
    sys.exit(main())
