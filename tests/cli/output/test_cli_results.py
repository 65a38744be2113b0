"""The files that `run` writes, safetensors both ways, and folders of images."""

import csv
import json
import struct
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
import safetensors.numpy
from cli_support import (
    assert_refused,
    assert_same,
    difference_model,
    echo_model,
    outputs_of,
    port,
    report,
    save_model,
    succeeded,
)
from onnx import helper
from PIL import Image

ARRAYS = {
    "flags": np.array([True, False, True]),
    "halves": np.array([[0.1], [2], [3]], np.float16),
    "floats": np.array([[0.1, np.nan], [1e-30, -np.inf], [16777216, 1 / 3]], np.float32),
    "ids": np.array([2**62 + 1, -1, 0]),
}


def renaming_model(names, shape=(1,), dtype=np.float32):
    nodes = [helper.make_node("Identity", ["x"], [name]) for name in names]
    ports = [port(name, list(shape), dtype) for name in ["x", *names]]
    return save_model(nodes, ports[:1], ports[1:])


def rows_of(path):
    with open(path, newline="") as file:
        return list(csv.reader(file))


@pytest.fixture
def echo():
    safetensors.numpy.save_file(ARRAYS, "in.safetensors", {"made by": "a test"})
    model = echo_model(*(port(name, array.shape, array.dtype) for name, array in ARRAYS.items()))
    return ["run", model, "-i", "in.safetensors"]


@pytest.mark.parametrize(
    ("target", "load"), [("npz", np.load), ("safetensors", safetensors.numpy.load_file)]
)
def test_a_bundle_holds_every_output(onnxrun, echo, target, load):
    succeeded(onnxrun(*echo, "-o", f"one.{target}"))
    listed = report(onnxrun(*echo, "-o", "out", "--format", target, "--json"))["outputs"]
    assert {entry["file"] for entry in listed} == {f"out/outputs.{target}"}
    for found in map(load, (f"one.{target}", f"out/outputs.{target}")):
        assert len(found) == len(ARRAYS)
        for index, array in enumerate(ARRAYS.values()):
            assert_same(found[f"y{index}"], array)


def test_csv_loses_no_digit_and_can_be_read_again(onnxrun, echo):
    succeeded(onnxrun(*echo, "-o", "all.csv"))
    assert rows_of("all.csv") == [
        ["y0", "y1", "y2[0]", "y2[1]", "y3"],
        ["1", "0.1", "0.1", "NaN", str(2**62 + 1)],
        ["0", "2", "1e-30", "-INF", "-1"],
        ["1", "3", "16777216", "0.33333334", "0"],
    ]
    succeeded(onnxrun(*echo, "-o", "each", "--format", "csv"))
    again = [f"--input={name}=each/output_{index}.csv" for index, name in enumerate(ARRAYS)]
    for found, array in zip(outputs_of(onnxrun, echo[1], *again), ARRAYS.values(), strict=True):
        assert_same(found, array)


def test_json_holds_every_value(onnxrun):
    np.save("x.npy", np.arange(3000, dtype=np.float32))
    succeeded(onnxrun("run", renaming_model(["y"], [3000]), "-i", "x.npy", "-o", "out.json"))
    (entry,) = json.loads(Path("out.json").read_text())["outputs"]
    assert (entry["name"], entry["shape"], entry["values"]) == ("y", [3000], list(range(3000)))


def test_a_classifiers_maps_become_columns(onnxrun):
    node = helper.make_node(
        "ZipMap", ["x"], ["p"], domain="ai.onnx.ml", classlabels_strings=["a", "b"]
    )
    model = save_model([node], [port("x", ["n", 2])], [onnx.ValueInfoProto(name="p")])
    succeeded(onnxrun("run", model, "-i", "x=0.25,0.75;1,0", "-o", "out.csv"))
    assert rows_of("out.csv") == [["p[a]", "p[b]"], ["0.25", "0.75"], ["1", "0"]]


def test_a_spreadsheet_runs_none_of_a_models_text(onnxrun):
    model = renaming_model(['=HYPERLINK("x")'], ["n"], np.str_)
    texts = ["+1", "-1", "@a", " =a", "\t=a", 'a,"b"\nc', "\033[2J"]
    succeeded(onnxrun("run", model, *(f"--string={text}" for text in texts), "-o", "out.csv"))
    assert [cell for (cell,) in rows_of("out.csv")] == [
        *('\'=HYPERLINK("x")', "'+1", "'-1", "'@a", "' =a"),
        *("\\x09=a", 'a,"b"\nc', "\\x1b[2J"),
    ]


def test_no_name_becomes_a_path_outside(onnxrun):
    model = renaming_model(["../../evil", "/etc/x", "a\\b", "fine/name:0"])
    succeeded(onnxrun("run", model, "-i", "x=1", "-o", "out", "--format", "npz"))
    names = zipfile.ZipFile("out/outputs.npz").namelist()
    assert names == ["%2E%2E/%2E%2E/evil.npy", "%2Fetc/x.npy", "a%5Cb.npy", "fine/name:0.npy"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("-o out.npy", "can hold one output, and there are 4"),
        ("-o out.csv --format npz", "contradicts"),
        ("-o absent/out.csv", "No such file"),
        ("--output y00", 'did you mean "y0"?'),
        ("--batch 2", "folder of files"),
    ],
)
def test_a_target_that_cannot_work_is_refused(onnxrun, echo, flags, cause):
    assert_refused(onnxrun(*echo, *flags.split()), cause)
    assert not list(Path().glob("out*"))


def test_a_mistyped_tensor_gets_a_suggestion_in_every_command(onnxrun):
    model = difference_model()
    for command in ("run", "bench", "inspect", "gradcheck"):
        assert_refused(onnxrun(command, model, "--output", "diference"), 'mean "difference"?')
    assert_refused(onnxrun("run", model, "--output", "subtract"), 'whose output is "difference"')


def save_safetensors(header, data):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    Path("in.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)


def test_an_unaligned_safetensors_array_is_read_by_name(onnxrun):
    header = {
        "__metadata__": {"note": "a\0b"},
        "byte": {"dtype": "U8", "shape": [], "data_offsets": [0, 1]},
        "weight": {"dtype": "F32", "shape": [1], "data_offsets": [1, 5]},
    }
    save_safetensors(header, b"\1" + struct.pack("<f", 1.5))
    model = renaming_model(["y"])
    assert outputs_of(onnxrun, model, "-i", "in.safetensors:weight")[0].tolist() == [1.5]
    assert_refused(onnxrun("run", model, "-i", "in.safetensors:wieght"), 'mean "weight"?')


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"data_offsets": [4, 8]}, "past the end"),
        ({"data_offsets": [-4, 0]}, "do not agree"),
        ({"data_offsets": [0]}, "two data_offsets"),
        ({"shape": [2]}, "do not agree"),
        ({"shape": [2**62, 2**62]}, "too large"),
        ({"shape": [-1]}, "negative"),
        ({"shape": [1] * 13}, "at most 12"),
        ({"dtype": "F128"}, "not supported"),
        (b'{"x": ', "header is damaged"),
    ],
)
def test_damaged_safetensors(onnxrun, change, cause):
    valid = {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}
    save_safetensors(change if isinstance(change, bytes) else {"x": valid | change}, bytes(4))
    assert_refused(onnxrun("run", renaming_model(["y"]), "-i", "in.safetensors"), cause)


# ---- Folders of images ----

IMAGES = ["a/2.png", "a/10.PNG", "b.png", "c/d/e.png", "f.png"]


def save_images(sides=(4,) * 5):
    """The nth has its nth pixel lit."""
    for index, (name, side) in enumerate(zip(IMAGES, sides, strict=True)):
        path = Path("photos", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(255 * np.eye(side * side, dtype=np.uint8)[index].reshape(side, -1)).save(
            path
        )
    Path("photos/notes.txt").write_text("no image")
    Path("photos/._b.png").write_text("nor this")
    Path("photos/c/loop").symlink_to("..")
    return [f"photos/{name}" for name in IMAGES]


def flattening_model(batch, side=4):
    node = helper.make_node("Flatten", ["x"], ["y"])
    return save_model([node], [port("x", [batch, 1, side, side])], [port("y", [batch, None])])


@pytest.mark.parametrize(
    ("batch", "flags", "runs"), [("n", [], 1), ("n", ["--batch", 2], 3), (1, [], 5), (3, [], 2)]
)
def test_a_folder_runs_in_batches(onnxrun, batch, flags, runs):
    files = save_images()
    arguments = [flattening_model(batch), "-i", "photos", "-o", "out", "--top", 1, *flags]
    found = report(onnxrun("run", *arguments, "--json", "--stats"))
    assert found["stats"]["runs"] == runs
    best = [(each["file"], each["outputs"][0]["top"][0][0]["class"]) for each in found["pictures"]]
    assert best == [(file, index) for index, file in enumerate(files)]
    assert_same(np.load("out/output_0.npy"), np.eye(5, 16, dtype=np.float32))
    assert Path("out/files.txt").read_text().splitlines() == files


def test_a_folder_prints_a_line_an_image_and_its_progress(onnxrun):
    files = save_images()
    result = onnxrun("run", flattening_model("n"), "-i", "photos", "--top", 1)
    assert succeeded(result).splitlines() == [
        f"{f}: class {i} (100.0%)" for i, f in enumerate(files)
    ]
    assert "image 5/5" in result.stderr


def test_a_bad_image_fails_the_run_but_loses_no_other(onnxrun):
    files = save_images()
    Path(files.pop(2)).write_bytes(b"\x89PNG broken")
    result = onnxrun("run", flattening_model("n"), "-i", "photos", "-o", "out.csv")
    assert_refused(result, "1 of the 5 images")
    assert "photos/b.png" in result.stderr
    rows = rows_of("out.csv")[1:]
    assert [(row[0], row.index("1") - 1) for row in rows] == list(
        zip(files, [0, 1, 3, 4], strict=True)
    )


def test_images_of_other_sizes_start_another_batch(onnxrun):
    save_images([3, 3, 4, 4, 3])
    found = report(
        onnxrun("run", flattening_model("n", "side"), "-i", "photos", "--json", "--stats")
    )
    assert [each["outputs"][0]["shape"][1] for each in found["pictures"]] == [9, 9, 16, 16, 9]
    assert found["stats"]["runs"] == 3


def test_an_output_with_no_batch_axis_is_computed_for_each_image(onnxrun):
    save_images()
    node = helper.make_node("ReduceSum", ["x"], ["y"], keepdims=0)
    arguments = [
        "run",
        save_model([node], [port("x", ["n", 1, 4, 4])], [port("y", [])]),
        "-i",
        "photos",
    ]
    succeeded(onnxrun(*arguments, "-o", "sums.npy"))
    assert np.load("sums.npy").tolist() == [1] * 5
    assert_refused(onnxrun(*arguments, "--batch", 2), "no axis for a batch of 2")
