"""What `run` prints and writes."""

import os
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from cli_support import (
    BUILTIN,
    assert_refused,
    assert_same,
    difference_model,
    echo_model,
    outputs_of,
    port,
    report,
    save_npy,
    save_pb,
    succeeded,
    unsupported_model,
)

LABELS = ["tabby cat", "crème brûlée", "犬"]
TEXT = "".join(f"{label}\n" for label in LABELS)
SCORES = np.array([[2, 1, 3]], np.float32)


def echo(array, **options):
    """The command line that has `array` as its one output."""
    model = echo_model(port("x", array.shape, array.dtype), **options)
    return ["run", model, "-i", save_pb("x.pb", array)]


def ranked(result, key):
    return [[place[key] for place in row] for row in report(result)["outputs"][0]["top"]]


def test_the_builtin_model_names_its_image(onnxrun, root):
    line = ["run", BUILTIN, "-i", root / "models/fashion/ankle-boot.png", "--top", "3"]
    lines = succeeded(onnxrun(*line)).splitlines()
    assert len(lines) == 5
    assert "Ankle boot" in lines[2]
    line[1] = root / "models/fashion/fashion-mnist.onnx"
    assert succeeded(onnxrun(*line)).splitlines() == lines


@pytest.mark.parametrize(
    ("array", "text"),
    [
        (np.float32(1.5), "float32 []\n  [1.5]"),
        (np.zeros((0, 2), np.float16), "float16 [0,2]\n  []"),
        (np.array([True, False]), "bool [2]  min false  max true  mean 0.5\n  [true, false]"),
        (
            np.arange(5000, dtype=np.int16),
            "int16 [5000]  min 0  max 4999  mean 2499.5\n  [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, ...]",
        ),
        (
            np.array([np.nan, 1, -2]),
            "float64 [3]  min -2  max 1  mean -0.5  (1 NaN)\n  [nan, 1, -2]",
        ),
        (np.array([2**64 - 1], np.uint64), "uint64 [1]\n  [18446744073709551615]"),
    ],
)
def test_the_summary(onnxrun, array, text):
    assert succeeded(onnxrun(*echo(array))) == f"y0: {text}\n"


def test_json_spells_out_what_its_numbers_cannot_hold(onnxrun):
    array = np.array([[np.nan, np.inf], [-np.inf, 0.5]], np.float32)
    assert report(onnxrun(*echo(array), "--json"))["outputs"] == [
        {
            "name": "y0",
            "type": "float32",
            "shape": [2, 2],
            "min": "-inf",
            "max": "inf",
            "mean": "nan",
            "nan_count": 1,
            "values": ["nan", "inf", "-inf", 0.5],
        }
    ]


def test_json_keeps_large_integers_exact(onnxrun):
    values = [2**63 - 1, -(2**53) - 1]
    assert report(onnxrun(*echo(np.array(values)), "--json"))["outputs"][0]["values"] == values


def test_outputs_are_written_in_graph_order_to_a_new_folder(onnxrun):
    model = echo_model(port("a", [1]), port("b", [2]))
    result = onnxrun("run", model, "--random", "-o", "deep/er/", "--quiet")
    assert succeeded(result) == ""
    assert sorted(os.listdir("deep/er")) == ["output_0.npy", "output_1.npy"]
    assert np.load("deep/er/output_1.npy").shape == (2,)
    assert "output_1.npy is left from" in onnxrun(*echo(SCORES), "-o", "deep/er").stderr


@pytest.mark.parametrize("dtype", [np.float32, np.bool_, ml_dtypes.bfloat16])
def test_pb_outputs_carry_their_names(onnxrun, dtype):
    array = SCORES.astype(dtype)
    succeeded(onnxrun(*echo(array), "-o", "out", "--format", "pb"))
    tensor = onnx.load_tensor("out/output_0.pb")
    assert tensor.name == "y0"
    assert_same(onnx.numpy_helper.to_array(tensor), array)


def test_bfloat16_has_no_npy_form(onnxrun):
    assert_refused(onnxrun(*echo(SCORES.astype(ml_dtypes.bfloat16)), "-o", "out"), "--format pb")
    assert not Path("out").exists()


def test_an_unwritable_place_is_named(onnxrun):
    assert_refused(onnxrun(*echo(SCORES), "-o", "x.pb/out"), "cannot make the folder x.pb")
    Path("out/output_0.npy").mkdir(parents=True)
    assert_refused(onnxrun(*echo(SCORES), "-o", "out"), "cannot write out/output_0.npy")


def test_any_tensor_can_be_fetched(onnxrun):
    line = [difference_model(), "-i", save_npy("a.npy", SCORES), "-i", save_npy("b.npy", SCORES**2)]
    y, difference = outputs_of(onnxrun, *line, "--output", "y", "--output", "difference")
    assert_same(difference, SCORES - SCORES**2)
    assert_same(y, np.zeros_like(SCORES))
    assert_refused(onnxrun("run", *line, "--output", "sum"), "model.onnx", '"sum"')


def test_unsupported_operators_are_all_named_before_inputs_are_asked_for(onnxrun):
    assert_refused(onnxrun("run", unsupported_model()), "model.onnx", "Swirl", "Twirl")


def test_top_ranks_each_row_with_ties_in_order_and_nan_last(onnxrun):
    scores = np.array([[1, 3, 3, 2], [np.nan, -np.inf, 0, 5]], np.float32).reshape(2, 4, 1, 1)
    line = [*echo(scores), "--json", "--top"]
    assert ranked(onnxrun(*line, "2"), "class") == [[1, 2], [3, 2]]
    assert ranked(onnxrun(*line, "99"), "class") == [[1, 2, 3, 0], [3, 2, 1, 0]]


def test_logits_and_their_softmax_give_the_same_probabilities(onnxrun):
    softmax = np.exp(SCORES) / np.exp(SCORES).sum()
    for scores in (SCORES + 1000, softmax):
        actual = ranked(onnxrun(*echo(scores), "--top", "3", "--json"), "probability")
        np.testing.assert_allclose(actual, softmax[:, [2, 0, 1]], rtol=1e-6)


def test_the_ranking_is_a_table(onnxrun):
    Path("labels.txt").write_text("cat\ncrème\ndog\n", "utf-8")
    assert succeeded(onnxrun(*echo(SCORES), "--labels", "labels.txt")).splitlines()[1:] == [
        "  class  label  score  softmax",
        "      2  dog        3    66.5%",
        "      0  cat        2    24.5%",
        "      1  crème      1     9.0%",
    ]


@pytest.mark.parametrize(
    "contents",
    [
        TEXT.encode(),
        TEXT.rstrip().encode(),
        f"{TEXT}\n \n\x1a".encode(),
        *(TEXT.replace("\n", ending).encode() for ending in ("\r\n", "\r", "\r\r\n", " \t\n")),
        *(
            f"\ufeff{TEXT}".encode(encoding)
            for encoding in ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
        ),
    ],
    ids=lambda contents: f"{contents[:4].hex()}-{contents[-4:].hex()}",
)
def test_labels_are_read_however_they_were_saved(onnxrun, contents):
    Path("labels.txt").write_bytes(contents)
    result = onnxrun(*echo(SCORES), "--labels", "labels.txt", "--json")
    assert ranked(result, "label") == [[LABELS[2], LABELS[0], LABELS[1]]]


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "no labels"),
        (b"a\nb\n", 'has 2 labels, but output "y0" is float32 [1,3], with 3 classes'),
        (b"name\na\nb\nc\n", '"name", a heading?'),
        (b"a\n\nb\nc\n", "line 2 is blank"),
        (b"a,b,c", "one on each line"),
        ("a\ncrème\nc\n".encode("cp1252"), "line 2 is not UTF-8"),
        (TEXT.encode("utf-16-le"), "UTF-16 with no byte order mark"),
        (TEXT.encode("utf-16")[:-1], "not valid"),
        (None, "No such file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_labels_that_could_be_misread_are_refused(onnxrun, contents, cause):
    if contents is not None:
        Path("labels.txt").write_bytes(contents)
    assert_refused(onnxrun(*echo(SCORES), "--labels", "labels.txt"), "labels.txt", cause)


def test_the_models_own_labels_are_used_where_they_fit(onnxrun):
    metadata = {"labels": "x\ny\nz"}
    line = [*echo(SCORES, metadata=metadata), "--json"]
    assert ranked(onnxrun(*line), "label") == [["z", "x", "y"]]
    Path("labels.txt").write_text("a\nb\nc\n")
    assert ranked(onnxrun(*line, "--labels", "labels.txt"), "label") == [["c", "a", "b"]]
    line = [*echo(SCORES[:, :2], metadata=metadata), "--json", "--top", "1"]
    assert ranked(onnxrun(*line), "label") == [[None]]
