"""Training from folders of images, from CSV files, and from arrays larger than memory."""

import csv
import unicodedata
from pathlib import Path

import numpy as np
import onnx
import pytest
from cli_support import assert_refused, port, report, save_model, save_npy, succeeded
from onnx import helper
from PIL import Image
from training_task import LABELS, LINE, X, classifier, cross_entropy, saved_weights, stored_labels

pytestmark = pytest.mark.usefixtures("task")

START = [*LINE[:4], "--json"]
RANDOM = np.random.default_rng(2)

# ---- Images ----

CLASSES = ["size 2", "size 10", "über"]


def image_model(shape, dtype=np.float32, classes=3):
    nodes = [
        helper.make_node("Cast", ["x"], ["floats"], to=1),
        helper.make_node("Flatten", ["floats"], ["flat"]),
        helper.make_node("MatMul", ["flat", "w"], ["y"]),
    ]
    weights = {"w": RANDOM.standard_normal((np.prod(shape[1:]), classes), np.float32) / 100}
    save_model(nodes, [port("x", shape, dtype)], [port("y", [shape[0], classes])], weights=weights)


def save_image(path, pixels):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels.astype(np.uint8)).save(path)


def class_folders(folder="images", names=CLASSES):
    """In each class another channel is the brightest."""
    for name in names:
        for index in range(4):
            pixels = RANDOM.integers(100, size=(20 + 3 * index, 26, 3))
            pixels[..., CLASSES.index(name)] += 150
            save_image(f"{folder}/{name}/{index}.{['png', 'JPG'][index % 2]}", pixels)
    Path(folder, "README.txt").write_text("Not an image")
    Path(folder, names[0], ".DS_Store").write_text("Nor this")


@pytest.mark.parametrize(
    ("shape", "dtype", "flags"),
    [
        (["n", 3, 14, 14], "f4", "--preset imagenet"),
        (["n", 3, 8, 10], "f4", "--filter bicubic --mean 0.5 --std 0.25"),
        (["n", 8, 10, 3], "u1", "--resize 12"),
        (["n", 3, 8, 8], "f4", "--crop 8"),
        ([5, 1, 8, 8], "f4", "--resize 12x9 --crop 8"),
        (["n", 3, 8, 8], "f4", "--resize 5x4"),
        (["n", 3, 8, 8], "f2", "--crop 6"),
        (["n", 8, 10], "f4", ""),
        (["n", 64], "f4", ""),
    ],
)
def test_training_sees_the_images_that_run_does(onnxrun, shape, dtype, flags):
    image_model(shape, dtype)
    class_folders()
    succeeded(onnxrun("run", "model.onnx", "-i", "images", *flags.split(), "-o", "logits.npy"))
    logits = np.load("logits.npy")
    result = report(onnxrun(*START, "-i", "images", "--lr", "0", "--batch", "5", *flags.split()))
    assert result["classes"] == stored_labels() == CLASSES
    expected = cross_entropy(logits.reshape(12, 3).astype("f8"), np.arange(12) // 4)
    assert result["epochs"][0]["loss"] == pytest.approx(expected, rel=1e-5)
    for again in ([], flags.split()):
        succeeded(onnxrun("run", "tuned.onnx", "-i", "images", *again, "-o", "again.npy"))
        np.testing.assert_array_equal(np.load("again.npy"), logits)


def test_a_model_learns_class_folders_and_then_names_them(onnxrun):
    image_model(["n", 3, 8, 8], classes=10)
    class_folders()
    class_folders("held", CLASSES[1:])
    line = [*START, "-i", "images", "--eval-input", "held", "--epochs", "30", "--lr", "0.01"]
    assert_refused(
        onnxrun(*line), "has 10 outputs", "3 classes (size 2, size 10, über)", "add --classes 3"
    )
    assert_refused(onnxrun(*line, "--classes", "4"), "--classes is 4")
    assert report(onnxrun(*line, "--classes", "3"))["epochs"][-1]["held_out"]["accuracy"] == 1
    ranking = succeeded(onnxrun("run", "tuned.onnx", "-i", "held/über/0.png", "--top", "1"))
    assert "über" in ranking
    again = report(onnxrun("train", "tuned.onnx", "-o", "again.onnx", "-i", "held", "--json"))
    assert (again["classes"], again["epochs"][0]["accuracy"]) == (CLASSES, 1)


def test_crops_and_flips_are_random_in_training_alone_and_resume_exactly(onnxrun):
    """The loss is the first pixel of the crop, whose value tells where it was."""
    weights = {"w": np.eye(16, 1, dtype="f4") * 255}
    nodes = [
        helper.make_node("Flatten", ["x"], ["flat"]),
        helper.make_node("MatMul", ["flat", "w"], ["y"]),
    ]
    save_model(nodes, [port("x", ["n", 1, 4, 4])], [port("y", ["n", 1])], weights=weights)
    for index in range(3):
        save_image(f"images/{index}.png", 10 * np.arange(6)[:, None] + np.arange(6))
    line = [*START, "-i", "images", "--eval-input", "images", "--loss", "output", "--lr", "0"]
    line += ["--train", "w", "--crop", "4", "--batch", "1", "--steps"]

    def corners(*flags):
        result = report(onnxrun(*line, *flags))
        assert {round(epoch["held_out"]["loss"]) for epoch in result["epochs"]} == {11}
        return [round(loss) for loss in result["losses"]]

    assert set(corners("30", "--random-flip")) == {11, 14}
    assert set(corners("150", "--random-crop")) == {0, 1, 2, 10, 11, 12, 20, 21, 22}
    both = ["--random-crop", "--random-flip", "--checkpoint", "run"]
    assert corners("20", *both) == corners("7", *both) + corners("20", *both, "--resume")


@pytest.mark.parametrize(
    ("path", "flags", "cause"),
    [
        ("images/loose.png", "", "images/loose.png is in no class's subfolder"),
        ("images/empty/notes.txt", "", "images/empty has no images"),
        ("images/über/9.png", "--batch 2", "images/über/9.png"),
        ("held/size 3/0.png", "--eval-input held", '"size 3" is not among the 3 classes'),
        ("other", "--random-crop", "--random-crop needs"),
        ("other", "--resize 4", "cannot crop 8x8"),
        ("other", "--loss mse", "which --loss mse cannot take"),
    ],
)
def test_trouble_with_a_folder_is_named(onnxrun, path, flags, cause):
    image_model(["n", 3, 8, 8])
    class_folders()
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("Not an image")
    assert_refused(onnxrun(*START, "-i", "images", *flags.split()), cause)


# ---- CSV ----

NAMES = np.array(["ant", "bee", "cat, wild"])


def save_labelled_csv(path, targets, rows=X, *, place=2, mark=".", above=(), **dialect):
    with Path(path).open("w", newline="", encoding=dialect.pop("encoding", "utf-8")) as stream:
        writer = csv.writer(stream, **dialect)
        writer.writerows(above)
        for row, target in zip([list("abcdef"), *rows], ["Kind", *targets], strict=True):
            cells = [str(cell).replace(".", mark) for cell in row]
            writer.writerow([*cells[:place], target, *cells[place:]])
    return path


@pytest.mark.parametrize("targets", [LABELS, NAMES[LABELS]], ids=["numbers", "names"])
@pytest.mark.parametrize(
    "form",
    [
        {},
        {"place": 0, "quoting": csv.QUOTE_ALL},
        {"place": 6, "delimiter": ";", "mark": ",", "encoding": "utf-8-sig"},
        {"delimiter": "\t", "encoding": "utf-16", "above": [["Field notes"], []]},
    ],
)
def test_a_csv_file_with_a_label_column_trains_as_arrays_do(onnxrun, train, targets, form):
    expected = train("--epochs 2 --eval-input x.npy --eval-target y.npy")
    csv_file = save_labelled_csv("DATA.CSV", targets, **form)
    held = save_labelled_csv("held.csv", targets, place=1)
    result = report(
        onnxrun(*START, "-i", csv_file, "--target", "kind", "--epochs", "2", "--eval-input", held)
    )
    assert (result["losses"], result["epochs"]) == (expected["losses"], expected["epochs"])
    assert stored_labels() == (None if targets is LABELS else list(NAMES))


def test_columns_may_be_chosen_and_the_batch_size_fixed(onnxrun, train):
    classifier(batch=8)
    csv_file = save_labelled_csv("data.csv", LABELS)
    result = report(onnxrun(*START, "-i", f"{csv_file}:1-2,c,d,e,f", "--target", f"{csv_file}:3"))
    assert result["losses"] == train()["losses"]


def test_a_labels_file_decides_the_numbers_of_names(onnxrun, train):
    Path("names.txt").write_text("\n".join(NAMES[::-1]))
    csv_file = save_labelled_csv("data.csv", NAMES[2 - LABELS])
    result = report(onnxrun(*START, "-i", csv_file, "--target", "Kind", "--labels", "names.txt"))
    assert stored_labels() == list(NAMES[::-1])
    assert result["losses"] == train()["losses"]


@pytest.mark.parametrize(
    ("loss", "cells"),
    [("mse", X[:, 0]), ("binary-cross-entropy", np.where(X[:, 0] > 0, "yes", "no"))],
)
def test_a_column_can_be_the_target_for_one_output(onnxrun, train, loss, cells):
    save_npy("y.npy", X[:, :1] if loss == "mse" else (X[:, :1] > 0).astype("f4"))
    flags = f"--classes 1 --loss {loss}"
    result = report(
        onnxrun(
            *START, "-i", save_labelled_csv("data.csv", cells), "--target", "Kind", *flags.split()
        )
    )
    assert result["losses"] == train(flags)["losses"]


@pytest.mark.parametrize(
    ("targets", "last", "cause"),
    [
        (LABELS, "n/a", 'line 41, column "Kind": "n/a" is not a number'),
        (NAMES[LABELS], "NA", "line 41: sample 40 has no class"),
        (LABELS, "", "the cell is empty"),
        (LABELS, "1.5", "--loss mse"),
        (NAMES[LABELS], "", "sample 40 has no class"),
        (NAMES[LABELS], "Bee", "4 classes (Bee, ant, bee, cat, wild)"),
    ],
)
def test_a_bad_label_in_a_csv_file_is_named(onnxrun, targets, last, cause):
    csv_file = save_labelled_csv("data.csv", [*targets[:-1], last])
    assert_refused(onnxrun(*START, "-i", csv_file, "--target", "Kind"), cause)
    assert_refused(onnxrun(*START, "-i", csv_file, "--target", "Kidn"), 'did you mean "Kind"')


# ---- Large arrays ----


def test_an_array_larger_than_memory_is_mapped(onnxrun, is_sanitized):
    """The file is sparse, so its 16 GiB take no room on the disk."""
    rows, width = 2**17, 2**15
    node = helper.make_node("MatMul", ["x", "w"], ["y"])
    save_model(
        [node],
        [port("x", ["n", width])],
        [port("y", ["n", 2])],
        weights={"w": np.zeros((width, 2), "f4")},
    )
    np.lib.format.open_memmap("x.npy", "w+", np.float32, (rows, width))[0] = 1
    save_npy("y.npy", np.zeros(rows, np.int8))
    result = report(onnxrun(*LINE, "--steps", "3", "--no-shuffle", "--json"))
    Path("x.npy").unlink()
    assert is_sanitized or result["peak_mb"] < 400
    assert saved_weights()["w"].any()


def test_validation_columns_are_matched_by_name(onnxrun):
    rows = np.column_stack([X, LABELS])
    np.savetxt("data.csv", rows, "%g", ",", header="a,b,c,d,e,f,kind", comments="")
    np.savetxt("held.csv", rows[:, ::-1], "%g", ",", header="kind,f,e,d,c,b,a", comments="")
    line = [*START, "-i", "data.csv", "--target", "kind", "--eval-input"]
    assert_refused(onnxrun(*line, "held.csv:f,e,d,c,b,kind"), "training took a, b, c, d, e, f")
    matched = report(onnxrun(*line, "held.csv"))
    same = report(onnxrun(*line, "data.csv"))
    assert matched["epochs"][0]["held_out"] == same["epochs"][0]["held_out"]


# ---- Missing values, totals and spellings ----


def test_training_names_the_row_of_a_missing_value(onnxrun):
    rows = X.astype(object)
    rows[6, 1] = ""
    csv_file = save_labelled_csv("data.csv", LABELS, rows)
    line = [*START, "-i", csv_file, "--target", "Kind"]
    assert_refused(onnxrun(*line), 'line 8, column "b": the value is missing')
    save_labelled_csv("data.csv", ["NA", *X[1:, 0]])
    line += ["--classes", "1", "--loss", "mse"]
    assert_refused(onnxrun(*line), 'line 2, column "Kind": the value is missing')


def test_training_names_the_sample_of_an_array_that_has_a_nan(onnxrun):
    save_npy("x.npy", np.where(np.arange(40)[:, None] == 17, np.nan, X))
    assert_refused(onnxrun(*LINE, "--json"), 'sample 17 has a NaN or an infinity in input "x"')


@pytest.mark.parametrize("label", ["", "Total", LABELS.sum()])
def test_a_row_of_totals_is_not_trained_on(onnxrun, train, label):
    csv_file = save_labelled_csv("data.csv", [*LABELS, label], [*X, X.sum(0)])
    line = [*START, "-i", csv_file, "--target", "Kind"]
    assert_refused(onnxrun(*line), "line 42", "is a row of totals")
    assert report(onnxrun(*line, "--csv", "totals"))["losses"] == train()["losses"]


COMPOSED = np.array(["caf\u00e9", "th\u00e9", "\ud55c"])
DECOMPOSED = np.array([unicodedata.normalize("NFD", name) for name in COMPOSED])


def test_names_that_differ_in_composition_are_one_class(onnxrun, train):
    mixed = np.where(np.arange(len(LABELS)) % 2, COMPOSED[LABELS], DECOMPOSED[LABELS])
    line = [*START, "-i", save_labelled_csv("data.csv", mixed), "--target", "Kind"]
    Path("names.txt").write_text("\n".join(DECOMPOSED), encoding="utf-8")
    expected = (list(COMPOSED), train()["losses"])
    for flags in ([], ["--labels", "names.txt"]):
        result = report(onnxrun(*line, *flags))
        assert (result["classes"], result["losses"]) == expected
    model = onnx.load("model.onnx")
    helper.set_model_props(model, {"labels": "\n".join(DECOMPOSED[::-1])})
    onnx.save(model, "model.onnx")
    assert report(onnxrun(*line))["classes"] == list(COMPOSED[::-1])


def test_folders_that_differ_in_composition_are_one_class(onnxrun):
    image_model(["n", 3, 8, 8])
    class_folders()
    class_folders("held")
    Path("held/über").rename(unicodedata.normalize("NFD", "held/über"))
    assert report(onnxrun(*START, "-i", "images", "--eval-input", "held"))["classes"] == CLASSES


def test_a_language_model_takes_the_labels_beside_its_tokens(onnxrun):
    table = RANDOM.standard_normal((5, 5), np.float32)
    node = helper.make_node("Gather", ["w", "input_ids"], ["y"])
    ports = [port("input_ids", ["n", 4], np.int64)], [port("y", ["n", 4, 5])]
    save_model([node], *ports, weights={"w": table})
    tokens = RANDOM.integers(5, size=(6, 4))
    np.savez("data.npz", input_ids=tokens, labels=np.where(np.arange(4) == 3, tokens, -100))
    np.savez("held.npz", input_ids=tokens, labels=np.where(np.arange(4) == 1, tokens, -100))
    line = [*START, "-i", "data.npz", "--eval-input", "held.npz", "--loss", "causal-lm"]
    (epoch,) = report(onnxrun(*line, "--lr", "0"))["epochs"]
    assert epoch["loss"] == pytest.approx(cross_entropy(table[tokens[:, 2]], tokens[:, 3]))
    expected = cross_entropy(table[tokens[:, 0]], tokens[:, 1])
    assert epoch["held_out"]["loss"] == pytest.approx(expected)
