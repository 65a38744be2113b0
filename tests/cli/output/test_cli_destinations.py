"""Where outputs go: never over a file that is read, and to standard output for "-"."""

import io
import json
import os
import pty
import shutil
import tarfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from cli_support import (
    BUILTIN,
    ONES,
    assert_refused,
    assert_same,
    dense_model,
    echo_model,
    port,
    save_case,
    save_npy,
    save_pb,
    succeeded,
)
from PIL import Image
from training_task import LINE

TRAIN = " ".join(map(str, LINE))


def snapshot():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def assert_spared(onnxrun, line, cause="would write over", **options):
    before = snapshot()
    assert_refused(onnxrun(*line.split(), **options), cause)
    assert snapshot() == before


@pytest.fixture
def files(task):
    echo_model(port("x", ["n", 3]), path="m.onnx")
    Path("d.csv").write_text("1,2,3\n")
    Path("link.csv").symlink_to("d.csv")
    os.link("d.csv", "hard.csv")
    Path("names.json").write_text('["a", "b", "c"]')
    np.savez("d.npz", x=ONES)
    save_pb("out/input_0.pb", ONES)
    save_npy("out/output_0.npy", ONES)
    Path("out/outputs.npz").symlink_to("../d.npz")
    Path("photos/cats").mkdir(parents=True)
    Image.new("L", (28, 28)).save("photos/cats/a.png")
    Path("out/files.txt").write_text("".join(f"{digit}th\n" for digit in range(10)))
    Path("a.safetensors").write_text("adapters")

    save_case("zoo/case")
    with tarfile.open("zoo/packed.tar", "w") as archive:
        archive.add("zoo/case", "case")
    shutil.copy("m.onnx", "zoo/packed.onnx")
    Path("zoo/case/data.json").write_text("{}")
    Path("zoo/case/config.txt").write_text("")
    Path("zoo/ONNX_HUB_MANIFEST.json").write_text("[]")
    Path("manifest.json").write_text("[]")


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize(
    "line",
    [
        "run m.onnx -i d.csv -o d.csv",
        "run m.onnx -i x=d.csv -o ./out/../d.csv",
        "run m.onnx -i d.csv -o link.csv",
        "run m.onnx -i link.csv -o d.csv",
        "run m.onnx -i d.csv -o hard.csv",
        "run m.onnx -i x=d.npz:x -o d.npz",
        "run m.onnx -i d.csv --labels names.json -o names.json",
        "run m.onnx -i d.csv --adapters a.safetensors -o a.safetensors",
        "run m.onnx --data out -o out/input_0.pb",
        "run m.onnx -i out/output_0.npy -o out",
        "run m.onnx -i out/output_0.npy -o absent/../out/",
        "run m.onnx -i d.npz -o out --format npz",
        f"run {BUILTIN} -i photos --labels out/files.txt -o out",
        "bench m.onnx --trace m.onnx",
        "bench m.onnx -i d.csv --trace d.csv",
        "merge m.onnx --adapters a.safetensors -o m.onnx",
        "merge m.onnx --adapters a.safetensors -o a.safetensors",
        "validate m.onnx --junit m.onnx",
        "validate m.onnx --against reference -i d.csv --markdown d.csv",
        "validate zoo --manifest manifest.json --junit manifest.json",
        "validate zoo --junit zoo/ONNX_HUB_MANIFEST.json",
        "validate zoo --junit zoo/packed.tar",
        "validate zoo --junit zoo/packed.onnx",
        "validate zoo --markdown zoo/case/model.onnx",
        "validate zoo --junit zoo/case/data.json",
        "validate zoo --junit zoo/case/config.txt",
        "validate zoo/case/model.onnx --junit zoo/case/test_data_set_0/output_0.pb",
        f"{TRAIN} --trace y.npy",
        f"{TRAIN} --eval-input d.csv --log d.csv",
        f"{TRAIN} --adapters a.safetensors --save-adapters a.safetensors",
        "train m.onnx -i photos -o photos/cats/a.png",
        "train m.onnx -i d.csv -o new.onnx --checkpoint m.onnx",
    ],
)
def test_no_output_replaces_an_input(onnxrun, line):
    assert_spared(onnxrun, line)


@pytest.mark.parametrize(
    "line",
    [
        "run m.onnx --random -o weights/output_0.pb",
        "run m.onnx --random -o weights --format pb",
        "bench m.onnx --trace weights/output_0.pb",
        "validate . --against reference --junit weights/output_0.pb",
        "merge m.onnx --adapters a.safetensors -o weights/output_0.pb",
        "train m.onnx -i x.npy -o weights/output_0.pb",
    ],
)
def test_nor_the_external_data_of_a_model(onnxrun, line):
    Path("weights").mkdir()
    model = onnx.load(dense_model(path="m.onnx"))
    onnx.save(model, "m.onnx", save_as_external_data=True, location="weights/output_0.pb")
    assert_spared(onnxrun, line, "the model's external data")


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize("implied", ["checkpoint", "checkpoint.previous"])
def test_nor_does_a_checkpoint_that_was_not_asked_for(onnxrun, implied):
    shutil.copy("m.onnx", f"new.onnx.{implied}")
    assert_spared(onnxrun, f"train new.onnx.{implied} -i d.csv -o new.onnx")


@pytest.mark.usefixtures("files")
def test_files_behind_the_standard_streams_are_spared_too(onnxrun):
    with Path("d.csv").open() as stream:
        assert_spared(onnxrun, "run m.onnx -i - -o d.csv", stdin=stream)
    with Path("d.csv").open("a") as stream:
        assert_spared(onnxrun, "run m.onnx -i d.csv -o -", stdout=stream)


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize(
    "line",
    [
        "validate zoo --junit report --markdown ./out/../report",
        "validate zoo --junit report --markdown dangling",
        "validate zoo --junit d.csv --markdown hard.csv",
        "validate zoo --junit - --markdown -",
        "validate zoo --junit - --json",
        f"{TRAIN} --log log.json --trace ./log.json",
        "train m.onnx -i d.csv -o new.onnx --trace new.onnx.checkpoint",
    ],
)
def test_two_outputs_must_differ(onnxrun, line):
    Path("dangling").symlink_to("report")
    assert_spared(onnxrun, line, "would both write")


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize(
    "line",
    [
        "run m.onnx -i d.csv -o out",
        "run m.onnx --data out -o out --format pb",
        "run m.onnx -i out/output_0.npy -o out --format csv",
        f"run {BUILTIN} -i photos -o photos/scores.csv",
        "validate zoo --junit zoo/case/report.xml",
        "validate zoo --junit /dev/null --markdown /dev/null",
    ],
)
def test_earlier_results_may_be_replaced(onnxrun, line):
    for _ in range(2):
        succeeded(onnxrun(*line.split()))


# ---- Standard output ----


def piped(onnxrun, line):
    """The bytes on standard output, of a command that must leave no file behind."""
    Path("temporary").mkdir(exist_ok=True)
    before = set(Path().rglob("*"))
    result = onnxrun(*line.split(), encoding=None, errors=None, env={"TMPDIR": "temporary"})
    assert set(Path().rglob("*")) == before
    return succeeded(result)


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize("name", ["-", "/dev/stdout"])
def test_results_go_to_standard_output_as_csv(onnxrun, name):
    assert (
        piped(onnxrun, f"run m.onnx -i d.csv --top 1 -o {name}")
        == b'"y0[0]","y0[1]","y0[2]"\n1,2,3\n'
    )


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize("name", ["npy", "pb", "safetensors", "json", "wav", "flac"])
def test_it_gets_the_bytes_that_a_file_would(onnxrun, name):
    line = f"run m.onnx -i d.csv --sample-rate 8000 --format {name} -o"
    succeeded(onnxrun(*line.split(), f"file.{name}"))
    assert piped(onnxrun, f"{line} -") == Path(f"file.{name}").read_bytes()


def test_outputs_that_make_no_table_go_as_json(onnxrun):
    line = f"run {echo_model(port('a', [1]), port('b', [2]))} -i a=1 -i b=2,3 -o -"
    for flags in ("", "--json"):
        outputs = json.loads(piped(onnxrun, f"{line} {flags}"))["outputs"]
        assert [output["values"] for output in outputs] == [[1], [2, 3]]
    assert_same(
        np.load(io.BytesIO(piped(onnxrun, f"{line} --format npz")))["y1"], np.float32([2, 3])
    )
    assert_refused(onnxrun(*line.split(), "--format", "npy"), "one output")


@pytest.mark.usefixtures("files")
def test_a_folder_gives_a_row_for_each_file(onnxrun):
    assert (
        piped(onnxrun, f"run {BUILTIN} -i photos -o -")
        .splitlines()[1]
        .startswith(b'"photos/cats/a.png",')
    )
    assert np.load(
        io.BytesIO(piped(onnxrun, f"run {BUILTIN} -i photos -o - --format npy"))
    ).shape == (1, 10)


@pytest.mark.usefixtures("files")
def test_reports_and_traces_have_it_to_themselves(onnxrun):
    assert ElementTree.fromstring(piped(onnxrun, "validate zoo --junit -")).get("tests") == "2"
    assert piped(onnxrun, "validate zoo --markdown -").startswith(b"**2 passed")
    assert json.loads(piped(onnxrun, "bench m.onnx --seconds 0 --trace -"))["traceEvents"]


def test_a_merged_model_goes_there(onnxrun, train):
    train("--lora * --save-adapters a.safetensors")
    line = f"merge {LINE[1]} --adapters a.safetensors -o"
    succeeded(onnxrun(*line.split(), "merged.onnx"))
    assert onnx.load_from_string(piped(onnxrun, f"{line} -")) == onnx.load("merged.onnx")


@pytest.mark.usefixtures("task")
@pytest.mark.parametrize("flag", ["-o", "--save-adapters", "--checkpoint", "--log", "--plot"])
def test_what_training_rewrites_needs_a_file(onnxrun, flag):
    assert_spared(onnxrun, f"{TRAIN} {flag} -", "the name of a file")


@pytest.mark.usefixtures("files")
def test_binary_is_kept_from_a_terminal_and_a_full_disk_is_reported(onnxrun):
    line = ["run", "m.onnx", "-i", "d.csv", "-o", "-", "--format", "npy"]
    controller, terminal = pty.openpty()
    assert_refused(onnxrun(*line, stdout=terminal), "terminal")
    os.close(controller)
    os.close(terminal)
    with Path("/dev/full").open("w") as full:
        assert_refused(onnxrun(*line, stdout=full), "No space left")
