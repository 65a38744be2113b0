"""Prints all that a release promises of its header and its command: interface.py BUILD/onnxrun

Parameters' names are left out, since no caller depends on them.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

HEADER = Path(__file__).resolve().parents[2] / "include" / "onnxrun.h"


def output_of(*command):
    return subprocess.check_output(command, text=True)


def functions():
    with tempfile.NamedTemporaryFile("r") as listing:
        output_of("gcc", "-fsyntax-only", "-aux-info", listing.name, "-xc", HEADER)
        return re.findall(r"extern (.*\bonr_\w+ \(.*);", listing.read())


def types():
    code = " ".join(re.sub(r"/\*.*?\*/", "", HEADER.read_text(), flags=re.S).split())
    yield from re.findall(r"#define (ONR_MAX_\w+ \d+)", code)
    for name, body in re.findall(r"typedef enum (\w+) {(.*?)}", code):
        yield from (f"{name}: {constant.strip()}" for constant in body.split(","))
    for name, body in re.findall(r"typedef struct (\w+) {(.*?)}", code):
        fields = body.split(";")[:-1]
        yield from (f"{name}, field {index}:{field}" for index, field in enumerate(fields))
    for result, parameters in re.findall(r"typedef ([^;{(]+)\((.*?)\);", code):
        kinds = re.sub(r" ?\b\w+(,|$)", r"\1", parameters)
        yield f"typedef {result}({kinds})"


def flags(program):
    listing = output_of(program, "--help")
    for command in re.findall(r"^  (\w+)  ", listing[listing.index("Commands") :], re.M):
        help_text = output_of(program, command, "--help")
        for letter, name in re.findall(r"^  (?:(-\w), )?(--[\w-]+)", help_text, re.M):
            yield from (f"onnxrun {command} {flag}" for flag in (letter, name) if flag)


def interface(program):
    return sorted({*functions(), *types(), *flags(program)})


if __name__ == "__main__":
    print(*interface(sys.argv[1]), sep="\n")
