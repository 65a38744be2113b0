"""Puts all that check.py needs into one folder, for a machine with a GPU and no build tools.

Usage: pack.py BUILD_FOLDER. `make gpu-check` builds the programs and then runs this.
"""

import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import device_cases

ROOT = Path(__file__).resolve().parents[2]
SCRIPTS = (
    "bench/gpu/check.py",
    "bench/gpu/device_cases.py",
    "bench/gpu/peer.py",
    "bench/gpu/timing.py",
    "bench/gpu/trials.py",
    "bench/gpu/workloads.py",
    "bench/results.py",
    "models/decoding.py",
    "models/exporting.py",
    "models/networks.py",
    "models/stored_cases.py",
)
# The C library must be the machine's own, since the NVIDIA driver is built for that one.
SYSTEM_LIBRARIES = re.compile(r"lib(c|m|dl|pthread|rt)\.so")


def copy_program(program: Path, folder: Path) -> None:
    subprocess.run(["strip", "--strip-debug", "-o", folder / program.name, program], check=True)
    listing = subprocess.check_output(["ldd", program], text=True)
    for name, path in re.findall(r"(\S+) => (/\S+)", listing):
        if not SYSTEM_LIBRARIES.match(name):
            shutil.copy(path, folder / "lib" / name)


def needs_no_optional_library(case: Path) -> bool:
    """Optional libraries are loaded on first use, so are not packed, and run only on the host."""
    model = (case / "model.onnx").read_bytes()
    operators = (b"ImageDecoder", b"RegexFullMatch", b"StringNormalizer")
    return not any(operator in model for operator in operators)


def main() -> None:
    build = Path(sys.argv[1]).resolve()
    folder = build / "gpu-check"
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "lib").mkdir(parents=True)
    for program in ("onnxrun", "tests/unit-cuda"):
        copy_program(build / program, folder)
    for script in SCRIPTS:
        shutil.copy(ROOT / script, folder)
    chosen = device_cases.choose(build / "onnxrun", ROOT, build / "conformance")
    with tarfile.open(folder / "cases.tar.gz", "w:gz") as archive:
        for name, cases in chosen.items():
            for case in filter(needs_no_optional_library, cases):
                # The unit tests look for the exports there.
                archive.add(case, f"tests/models/{name}/{case.name}")
    print(f"{folder}: {device_cases.size_of(folder) / 1e6:.1f} MB; run `python3 check.py` in it")


if __name__ == "__main__":
    main()
