"""What a shell's user meets: colour, the manual page and completion."""

import os
import pty
import subprocess
import sys

import numpy as np
import pytest
from cli_support import echo_model, port, save_pb, succeeded


def on_terminal(onnxrun, *arguments, **variables):
    controller, terminal = pty.openpty()
    environment = {"TERM": "xterm", "NO_COLOR": ""} | variables
    onnxrun(*arguments, stdout=terminal, stderr=terminal, env=environment)
    os.close(terminal)
    with open(controller, "rb", buffering=0) as screen:
        return screen.read(1 << 16).decode()


@pytest.mark.parametrize("line", ["validate .", "run model.onnx --random", "run absent.onnx"])
def test_colour_is_only_for_a_terminal_that_wants_it(onnxrun, line):
    echo_model(port("x", [1]))
    for role in ("input", "output"):
        save_pb(f"test_data_set_0/{role}_0.pb", np.ones(1, np.float32))
    assert "\033[" in on_terminal(onnxrun, *line.split())
    assert "\033" not in on_terminal(onnxrun, *line.split(), NO_COLOR="1")
    assert "\033" not in on_terminal(onnxrun, *line.split(), TERM="dumb")
    piped = onnxrun(*line.split(), env={"TERM": "xterm"})
    assert "\033" not in piped.stdout + piped.stderr


def test_the_manual_page_is_current(onnxrun, root):
    script = [sys.executable, root / "scripts/manual_page.py", onnxrun.path]
    made = subprocess.check_output(script, text=True)
    assert r"\fB\-j, \-\-jobs\fR \fIN\fR" in made
    assert made == (root / "cli/onnxrun.1").read_text(), "run scripts/manual_page.py"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("va", ["validate"]),
        ("--threads 2 in", ["inspect"]),
        ("validate zoo --j", ["--jobs", "--junit", "--json"]),
        ("run net.onnx --j", ["--json"]),
        ("run net.onnx --format n", ["npy", "npz"]),
        ("run net.onnx --format = s", ["safetensors"]),
        ("train net.onnx --loss m", ["mse"]),
        ("bench net.onnx --device cu", ["cuda"]),
        ("run ne", []),
    ],
)
def test_completion(onnxrun, root, line, expected):
    script = """
        source "$1"; shift
        COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _onnxrun "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[@]}"
    """
    command = [
        "bash",
        "-c",
        script,
        "-",
        root / "cli/completion/onnxrun",
        onnxrun.path,
        *line.split(),
    ]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert succeeded(result).split() == expected
