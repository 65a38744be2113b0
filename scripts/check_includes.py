"""Checks that each folder includes only itself and the folders on lower floors.

Usage: check_includes.py ROOT
"""

import re
import sys
from collections.abc import Iterator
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
    "train": 6,
    "api": 7,
}
# These use the library as any other program would.
CLIENTS = {"bench", "cli", "examples"}
FOLDERS = FLOORS.keys() | CLIENTS
PUBLIC_HEADER = "onnxrun.h"
INCLUDE = re.compile(r'\s*#\s*include\s*(["<])([^">]+)[">]')


def objection(folder: str, header: str, quoted: bool) -> str | None:
    """Says why a file in `folder` may not include `header`, if it may not."""
    parts = header.split("/")
    target = parts[0]
    if ".." in parts:
        return "write the path from the root"
    if header == PUBLIC_HEADER or target == folder:
        return None
    if target == "protobuf-c" and folder != "onnx":
        return "only onnx/ may see protobuf"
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
            for number, line in enumerate(path.read_text().splitlines(), start=1):
                match = INCLUDE.match(line)
                if match and (reason := objection(folder, match[2], quoted=match[1] == '"')):
                    yield f"{path.relative_to(root)}:{number}: includes {match[2]}: {reason}"


def main() -> int:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    found = list(violations(Path(sys.argv[1])))
    for violation in found:
        print(violation)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
