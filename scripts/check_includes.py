"""Checks that each folder includes only itself and the folders on lower floors, and that protobuf
and the operating system are each seen in one place.

Usage: check_includes.py ROOT
"""

import re
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

FLOORS = {
    "include": 0,
    "base": 1,
    "formats": 2,
    "graph": 2,
    "runtime": 3,
    "cuda": 4,
    "kernels": 4,
    "onnx": 4,
    "engine": 5,
    "diagnose": 6,
    "generate": 6,
    "train": 6,
    "api": 7,
}
# These use the library as any other program would.
CLIENTS = {"bench", "cli", "examples"}
FOLDERS = FLOORS.keys() | CLIENTS
PUBLIC_HEADER = "onnxrun.h"
# The command shares these with the library, so that each is written once.
SHARED_WITH_CLI = {"base/arena.h", "base/os/shared_library.h"}
PROTOBUF = re.compile(r"protobuf-c/.*|.*\.pb-c\.h")
SYSTEM = re.compile(r"(sys|linux|asm)/.*|(dirent|dlfcn|fcntl|glob|sched|signal|unistd)\.h")
INCLUDE = re.compile(r'\s*#\s*include\s*(["<])([^">]+)[">]')


@cache
def includes_of(path: Path) -> list[tuple[int, str, bool]]:
    """The line, the header, and whether it is in quotes."""
    lines = path.read_text().splitlines() if path.is_file() else []
    matches = ((number, INCLUDE.match(line)) for number, line in enumerate(lines, start=1))
    return [(number, match[2], match[1] == '"') for number, match in matches if match]


def reaches_protobuf(root: Path, header: str) -> bool:
    reached = [header]
    for name in reached:
        reached.extend({other for _, other, _ in includes_of(root / name)} - set(reached))
    return any(map(PROTOBUF.fullmatch, reached))


def objection(root: Path, file: Path, header: str, quoted: bool) -> str | None:
    """Says why `file` may not include `header`, if it may not."""
    folder = file.parts[0]
    parts = header.split("/")
    target = parts[0]
    if ".." in parts:
        return "write the path from the root"
    if header == PUBLIC_HEADER or target == folder:
        return None
    if folder == "cli" and header in SHARED_WITH_CLI:
        return None
    if folder != "onnx" and reaches_protobuf(root, header):
        return "only onnx/ may see protobuf"
    if folder not in CLIENTS and SYSTEM.fullmatch(header) and not file.is_relative_to("base/os"):
        return "only base/os/ may call the operating system"
    if target == "tests":
        return "only tests may include tests/"
    if target not in FOLDERS:
        return "write the path from the root" if quoted else None
    if folder in CLIENTS:
        return f"{folder}/ may use only {PUBLIC_HEADER}"
    if target in CLIENTS or FLOORS[target] >= FLOORS[folder]:
        return f"{target}/ is not below {folder}/"
    return None


def violations(root: Path) -> Iterator[str]:
    for folder in sorted(FOLDERS):
        for path in sorted((root / folder).rglob("*")):
            if path.suffix not in (".c", ".h", ".def", ".inc"):
                continue
            file = path.relative_to(root)
            for number, header, quoted in includes_of(path):
                if reason := objection(root, file, header, quoted):
                    yield f"{file}:{number}: includes {header}: {reason}"


def main() -> int:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    found = list(violations(Path(sys.argv[1])))
    for violation in found:
        print(violation)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
