#!/usr/bin/env python3
"""Prints docs/reference/operators.md, from what `onnxrun ops` lists.

Usage: operator_table.py PROGRAM
"""

import json
import subprocess
import sys
from typing import Any

INTRODUCTION = """\
# Operators

`scripts/operator_table.py` generates this page from `onnxrun ops`. Every operator runs on the CPU
and in the [CUDA back end](cuda.md). *Types* are those of its main operand. A differentiable
operator has [both autodiff modes](autodiff.md). See also the [operator notes](operator-notes.md).

| Operator | Opsets | Types | Differentiable |
|---|---|---|---|"""


def row(operator: dict[str, Any]) -> str:
    name = "::".join(filter(None, (operator["domain"], operator["name"])))
    first, last = operator["first_opset"], operator["last_opset"]
    opsets = str(first) if first == last else f"{first} to {last}"
    derivative = "yes" if operator["differentiable"] else "no"
    return f"| {name} | {opsets} | {operator['types']} | {derivative} |"


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    listing = json.loads(subprocess.check_output([sys.argv[1], "ops", "--json"]))
    print(INTRODUCTION, *map(row, listing["operators"]), sep="\n")


if __name__ == "__main__":
    main()
