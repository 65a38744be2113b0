"""Prints the manual page, made from the program's own help.

Usage: manual_page.py build/onnxrun > cli/onnxrun.1
"""

import re
import subprocess
import sys
from collections.abc import Iterator

COMMON = "Flags of every command"
FLAG = re.compile(r"  ((?:-\w, )?--[a-z-]+)(?: (\S+))?(?: +(.*))?")
ENDING = """\
.SH EXIT STATUS
0 for success, 1 for a check that failed, and 2 for bad usage, bad input or a missing device.
.SH ENVIRONMENT
.TP
.B NO_COLOR
If it is not empty, nothing is coloured, even on a terminal.
.TP
.B ONNXRUN_ISA
The default for \\fB\\-\\-isa\\fR.
.TP
.B ONNXRUN_CUDA_PATH
Folders, with colons, that hold NVIDIA's libraries.
.TP
.B ONNXRUN_CUDA_GRAPHS
1 replays plans as CUDA graphs.
.TP
.B ONNXRUN_CACHE_DIR
Where compiled GPU kernels are kept.
.SH SEE ALSO
The pages in docs/reference/, in the source, describe the file formats and the reports."""


def escaped(text: str) -> str:
    return text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq").replace("`", r"\(aq")


def sections(program: str, *command: str) -> dict[str, list[str]]:
    """The paragraphs of the help, each by its first line."""
    text = subprocess.check_output([program, *command, "--help"], text=True)
    paragraphs = [paragraph.splitlines() for paragraph in text.split("\n\n")]
    return {first.removesuffix(":"): rest for first, *rest in paragraphs}


def flag_entries(lines: list[str]) -> Iterator[str]:
    for line in lines:
        match = FLAG.fullmatch(line.rstrip())
        if match:
            value = rf" \fI{escaped(match[2])}\fR" if match[2] else ""
            yield f".TP\n\\fB{escaped(match[1])}\\fR{value}"
        if meaning := match[3] if match else line.strip():
            yield rf"\&{escaped(meaning)}"


def command_section(program: str, command: str) -> Iterator[str]:
    (usage, _), (summary, details), *rest = sections(program, command).items()
    yield f".SH {command.upper()}\n.B {escaped(usage.removeprefix('Usage: '))}\n.PP"
    yield from (rf"\&{escaped(line)}" for line in [summary, *details])
    for title, lines in rest:
        if title == "Examples":
            yield from [".PP", ".EX", *(escaped(line) for line in lines), ".EE"]
        elif title != COMMON:
            yield from [f".SS {title}", *flag_entries(lines)]


def page(program: str) -> Iterator[str]:
    overview = sections(program)
    yield '.\\" Made by scripts/manual_page.py.\n.TH ONNXRUN 1 "" onnxrun\n.nh\n.ad l'
    yield ".SH NAME\nonnxrun \\- run, check and fine\\-tune ONNX models"
    yield ".SH SYNOPSIS\n.B onnxrun\n.I COMMAND\n.RI [ FLAGS ]"
    for line in overview["Commands"]:
        yield from command_section(program, line.split()[0])
    yield from [f".SH {COMMON.upper()}", *flag_entries(overview[COMMON]), ENDING]


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print("\n".join(page(sys.argv[1])))
