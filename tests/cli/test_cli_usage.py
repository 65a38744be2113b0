"""What all the commands share: parsing, help, common flags and the streams."""

import gzip
import re
from pathlib import Path

import numpy as np
import pytest
from cli_support import (
    BUILTIN,
    assert_refused,
    dense_model,
    difference_model,
    echo_model,
    outputs_of,
    port,
    report,
    save_model,
    save_pb,
    succeeded,
)
from onnx import helper

COMMANDS = ["run", "validate", "bench", "inspect", "train", "ops"]


@pytest.fixture(params=COMMANDS)
def invocation(request):
    """A command line of each command that succeeds."""
    model = echo_model(port("x", [1]))
    for role in ("input", "output"):
        save_pb(f"test_data_set_0/{role}_0.pb", np.ones(1, np.float32))
    rest = {"run": [model, "--random"], "bench": [model, "--seconds", "0"], "ops": []}
    trained = dense_model(path="dense/model.onnx") if request.param == "train" else None
    samples = save_pb("samples.pb", np.ones((1, 64), np.float32))
    rest["train"] = [trained, "-o", "tuned.onnx", "-i", samples, "--loss", "output"]
    return [request.param, *rest.get(request.param, [model])]


@pytest.mark.parametrize("spelling", ["--help", "-h", "help"])
def test_help_lists_the_commands(onnxrun, spelling):
    text = succeeded(onnxrun(spelling))
    assert all(f"\n  {command} " in text for command in COMMANDS)


@pytest.mark.parametrize("command", [*COMMANDS, "generate", "embed", "tokenize"])
def test_command_help_has_an_example_and_only_documented_flags(onnxrun, root, command):
    text = succeeded(onnxrun(command, "--help"))
    assert text == succeeded(onnxrun("help", command))
    assert f"Examples:\n  onnxrun {command}" in text
    assert max(map(len, text.splitlines())) <= 100
    flags = re.compile(r"--[a-z-]+")
    names = ("cli", "inputs", "validation", "training")
    pages = [(root / f"docs/reference/{name}.md").read_text() for name in names]
    assert set(flags.findall(text)) <= set(flags.findall(" ".join(pages)))


def test_version(onnxrun):
    version = report(onnxrun("--version", "--json"))["version"]
    assert re.fullmatch(r"\d+\.\d+\.\d+", version)
    assert succeeded(onnxrun("--version")) == f"onnxrun {version}\n"
    assert succeeded(onnxrun("bench", "--version")) == f"onnxrun {version}\n"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "usage: onnxrun COMMAND"),
        ("rnu", 'did you mean "run"?'),
        ("benchmark", 'did you mean "bench"?'),
        ("frobnicate", "the commands are run, validate"),
        ("model.onnx", "did you mean `onnxrun run model.onnx`?"),
        ("--top 3 run", "--top must come after a command"),
        ("run", "usage: onnxrun run MODEL"),
        ("validate", "usage: onnxrun validate PATH"),
        ("run model.onnx x.npy", '"x.npy" is one too many; inputs go after -i'),
        ("run model.onnx --thread 2", 'did you mean "--threads"?'),
        ("run model.onnx --no-optimise", 'did you mean "--no-optimize"?'),
        ("run model.onnx -json", 'did you mean "--json"?'),
        ("run model.onnx -z", "unknown flag -z; --help lists them"),
        ("run model.onnx --rtol 1", "--rtol is not a flag of run"),
        ("run model.onnx --top", "--top needs a value"),
        ("run model.onnx -o --json", "-o needs a value: DIR"),
        ("run model.onnx --save=", 'expects DIR|FILE|-, not ""'),
        ("run model.onnx --json=yes", "--json takes no value"),
        ("run model.onnx --threads 0", "a whole number from 1"),
        ("run model.onnx --threads -1", 'not "-1"'),
        ("run model.onnx --threads 2x", 'not "2x"'),
        ("run model.onnx --threads 4294967297", "a whole number from 1"),
        ("run model.onnx --seed 99999999999999999999", "--seed expects"),
        ("run model.onnx -o out --format xls", "expects npy|npz"),
        ("run model.onnx --format pb", "there is no -o"),
        ("run model.onnx --resize 3x", "such as 224, or 640x480"),
        ("run model.onnx --mean 1,,2", "one for each channel"),
        ("run model.onnx --mean 1,2,3,4,5", "one for each channel"),
        ("run model.onnx --precision f7", "f7"),
        ("run model.onnx --isa mmx", "mmx"),
        ("bench model.onnx --seconds nan", "a number, 0 or more"),
        ("validate . --atol -1", "a number, 0 or more"),
        ("run absent.onnx", "absent.onnx: No such file"),
        ("run builtin:mnist", BUILTIN),
    ],
)
def test_bad_usage_is_explained(onnxrun, line, cause):
    difference_model()
    assert_refused(onnxrun(*line.split()), cause)


def test_flags_take_values_either_way_and_in_any_place(onnxrun):
    difference_model(path="./-odd.onnx")
    plain = succeeded(onnxrun("run", "./-odd.onnx", "--random", "--seed", "7", "--dim", "batch=2"))
    moved = succeeded(onnxrun("--seed=7", "run", "--dim=batch=2", "--random", "--", "-odd.onnx"))
    assert plain == moved


def test_common_flags_are_accepted_everywhere(onnxrun, invocation):
    line = "--threads 2 --device cpu --precision f32 --isa plain --no-optimize --seed 1 --quiet"
    result = onnxrun(*invocation, *line.split(), "--json", "--stats")
    assert report(result)["stats"].keys() >= {"traces", "compiles", "binds", "cache_hits", "runs"}
    assert not result.stderr


def test_counters_go_to_standard_error(onnxrun, invocation):
    result = onnxrun(*invocation, "--stats")
    assert "compiles" not in succeeded(result)
    assert re.search(r"traces \d+, compiles \d+, ", result.stderr)


def test_an_unknown_device_is_refused_everywhere(onnxrun, invocation):
    assert_refused(onnxrun(*invocation, "--device", "abacus"), "abacus")


def test_a_failure_to_write_results_is_noticed(onnxrun, invocation):
    with open("/dev/full", "w") as full:
        assert_refused(onnxrun(*invocation, stdout=full), "cannot write to standard output")


def test_engine_flags_leave_the_result_alone(onnxrun):
    (usual,) = outputs_of(onnxrun, dense_model(), "--random")
    for flags in (["--isa", "reference"], ["--no-optimize"], ["--threads", "3"]):
        (other,) = outputs_of(onnxrun, "model.onnx", "--random", *flags)
        np.testing.assert_allclose(other, usual, atol=1e-5)


def test_a_gzipped_model_runs(onnxrun):
    Path("packed.onnx.gz").write_bytes(gzip.compress(Path(dense_model()).read_bytes()))
    expected = succeeded(onnxrun("run", "model.onnx", "--random"))
    assert succeeded(onnxrun("run", "packed.onnx.gz", "--random")) == expected


@pytest.mark.parametrize(
    "line",
    ["run", "run --random", "bench --seconds 0 --profile", "inspect", "inspect --ir --plan --dot"],
)
def test_hostile_names_reach_neither_the_terminal_nor_the_json_parser(onnxrun, line):
    name = "\x1b[2J\r\u009b\u202e@é"
    node = helper.make_node("Relu", [name], [f"{name}!"], name=name)
    shape = [name]
    path = Path(
        save_model([node], [port(name, shape)], [port(f"{name}!", shape)], metadata={name: name})
    )
    path.write_bytes(path.read_bytes().replace(b"@\xc3", b"\xff\xc3"))

    result = onnxrun(*line.split(), path, errors="strict")
    shown = result.stdout + result.stderr
    assert "é" in shown
    assert all(character.isprintable() or character == "\n" for character in shown)
    if line != "run":
        assert "\\\\xffé" in str(report(onnxrun(*line.split(), path, "--json")))
