"""Training from folders of pictures, from CSV files, and from arrays larger than memory."""

import csv
from pathlib import Path

import numpy as np
import pytest
from cli_support import assert_refused, port, report, save_model, save_npy, succeeded
from onnx import helper
from PIL import Image
from training_task import LABELS, LINE, X, classifier, cross_entropy, saved_weights, stored_labels

pytestmark = pytest.mark.usefixtures("task")

START = [*LINE[:4], "--json"]
RANDOM = np.random.default_rng(2)

# ---- Pictures ----

CLASSES = ["size 2", "size 10", "über"]


def picture_model(shape, dtype=np.float32, classes=3):
    nodes = [
        helper.make_node("Cast", ["x"], ["real"], to=1),
        helper.make_node("Flatten", ["real"], ["flat"]),
        helper.make_node("MatMul", ["flat", "w"], ["y"]),
    ]
    weights = {"w": RANDOM.standard_normal((np.prod(shape[1:]), classes), np.float32) / 100}
    save_model(nodes, [port("x", shape, dtype)], [port("y", [shape[0], classes])], weights=weights)


def save_picture(path, pixels):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels.astype(np.uint8)).save(path)


def class_folders(folder="pictures", names=CLASSES):
    """In each class another channel is the brightest."""
    for name in names:
        for index in range(4):
            pixels = RANDOM.integers(100, size=(20 + 3 * index, 26, 3))
            pixels[..., CLASSES.index(name)] += 150
            save_picture(f"{folder}/{name}/{index}.{['png', 'JPG'][index % 2]}", pixels)
    Path(folder, "README.txt").write_text("Not a picture")
    Path(folder, names[0], ".DS_Store").write_text("Nor this")


@pytest.mark.parametrize(
    ("shape", "dtype", "flags"),
    [
        (["n", 3, 14, 14], "f4", "--preset imagenet"),
        (["n", 3, 8, 10], "f4", "--filter bicubic --mean 0.5 --std 0.25"),
        (["n", 8, 10, 3], "u1", "--resize 12"),
        (["n", 3, 8, 8], "f4", "--crop 8"),
        ([5, 1, 8, 8], "f4", "--resize 12x9 --crop 8"),
        (["n", 8, 10], "f4", ""),
        (["n", 64], "f4", ""),
    ],
)
def test_training_sees_the_pictures_that_run_does(onnxrun, shape, dtype, flags):
    picture_model(shape, dtype)
    class_folders()
    succeeded(onnxrun("run", "model.onnx", "-i", "pictures", *flags.split(), "-o", "logits.npy"))
    logits = np.load("logits.npy")
    result = report(onnxrun(*START, "-i", "pictures", "--lr", "0", "--batch", "5", *flags.split()))
    assert result["classes"] == stored_labels() == CLASSES
    expected = cross_entropy(logits.reshape(12, 3).astype("f8"), np.arange(12) // 4)
    assert result["epochs"][0]["loss"] == pytest.approx(expected, rel=1e-5)


def test_a_model_learns_class_folders_and_then_names_them(onnxrun):
    picture_model(["n", 3, 8, 8], classes=10)
    class_folders()
    class_folders("held", CLASSES[1:])
    line = [*START, "-i", "pictures", "--eval-input", "held", "--epochs", "30", "--lr", "0.01"]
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
        save_picture(f"pictures/{index}.png", 10 * np.arange(6)[:, None] + np.arange(6))
    line = [*START, "-i", "pictures", "--eval-input", "pictures", "--loss", "output", "--lr", "0"]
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
        ("pictures/loose.png", "", "pictures/loose.png is in no class's subfolder"),
        ("pictures/empty/notes.txt", "", "pictures/empty has no pictures"),
        ("pictures/über/9.png", "--batch 2", "pictures/über/9.png"),
        ("held/size 3/0.png", "--eval-input held", '"size 3" is not among the 3 classes'),
        ("other", "--random-crop", "--random-crop needs"),
        ("other", "--crop 6", "--crop must be the model's own size"),
        ("other", "--resize 4", "cannot crop 8x8"),
        ("other", "--loss mse", "which --loss mse cannot take"),
    ],
)
def test_trouble_with_a_folder_is_named(onnxrun, path, flags, cause):
    picture_model(["n", 3, 8, 8])
    class_folders()
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("Not a picture")
    assert_refused(onnxrun(*START, "-i", "pictures", *flags.split()), cause)


# ---- CSV ----

NAMES = np.array(["ant", "bee", "cat, wild"])


def save_sheet(path, answers, rows=X, *, place=2, mark=".", above=(), **dialect):
    with Path(path).open("w", newline="", encoding=dialect.pop("encoding", "utf-8")) as stream:
        writer = csv.writer(stream, **dialect)
        writer.writerows(above)
        for row, answer in zip([list("abcdef"), *rows], ["Kind", *answers], strict=True):
            cells = [str(cell).replace(".", mark) for cell in row]
            writer.writerow([*cells[:place], answer, *cells[place:]])
    return path


@pytest.mark.parametrize("answers", [LABELS, NAMES[LABELS]], ids=["numbers", "names"])
@pytest.mark.parametrize(
    "form",
    [
        {},
        {"place": 0, "quoting": csv.QUOTE_ALL},
        {"place": 6, "delimiter": ";", "mark": ",", "encoding": "utf-8-sig"},
        {"delimiter": "\t", "encoding": "utf-16", "above": [["Field notes"], []]},
    ],
)
def test_a_sheet_with_a_label_column_trains_as_arrays_do(onnxrun, train, answers, form):
    expected = train("--epochs 2 --eval-input x.npy --eval-target y.npy")
    sheet = save_sheet("DATA.CSV", answers, **form)
    held = save_sheet("held.csv", answers, place=1)
    result = report(
        onnxrun(*START, "-i", sheet, "--target", "kind", "--epochs", "2", "--eval-input", held)
    )
    assert (result["losses"], result["epochs"]) == (expected["losses"], expected["epochs"])
    assert stored_labels() == (None if answers is LABELS else list(NAMES))


def test_columns_may_be_chosen_and_the_batch_size_fixed(onnxrun, train):
    classifier(batch=8)
    sheet = save_sheet("data.csv", LABELS)
    result = report(onnxrun(*START, "-i", f"{sheet}:1-2,c,d,e,f", "--target", f"{sheet}:3"))
    assert result["losses"] == train()["losses"]


def test_a_labels_file_decides_the_numbers_of_names(onnxrun, train):
    Path("names.txt").write_text("\n".join(NAMES[::-1]))
    sheet = save_sheet("data.csv", NAMES[2 - LABELS])
    result = report(onnxrun(*START, "-i", sheet, "--target", "Kind", "--labels", "names.txt"))
    assert stored_labels() == list(NAMES[::-1])
    assert result["losses"] == train()["losses"]


@pytest.mark.parametrize(
    ("loss", "cells"),
    [("mse", X[:, 0]), ("binary-cross-entropy", np.where(X[:, 0] > 0, "yes", "no"))],
)
def test_a_column_can_be_the_answer_for_one_output(onnxrun, train, loss, cells):
    save_npy("y.npy", X[:, :1] if loss == "mse" else (X[:, :1] > 0).astype("f4"))
    flags = f"--classes 1 --loss {loss}"
    result = report(
        onnxrun(*START, "-i", save_sheet("data.csv", cells), "--target", "Kind", *flags.split())
    )
    assert result["losses"] == train(flags)["losses"]


@pytest.mark.parametrize(
    ("answers", "last", "cause"),
    [
        (LABELS, "n/a", 'line 41, column "Kind": "n/a" is not a number'),
        (LABELS, "", "the cell is empty"),
        (LABELS, "1.5", "--loss mse"),
        (NAMES[LABELS], "", "sample 40 has no class"),
        (NAMES[LABELS], "Bee", "4 classes (Bee, ant, bee, cat, wild)"),
    ],
)
def test_a_bad_label_in_a_sheet_is_named(onnxrun, answers, last, cause):
    sheet = save_sheet("data.csv", [*answers[:-1], last])
    assert_refused(onnxrun(*START, "-i", sheet, "--target", "Kind"), cause)
    assert_refused(onnxrun(*START, "-i", sheet, "--target", "Kidn"), 'did you mean "Kind"')


# ---- Large arrays ----


def test_an_array_larger_than_memory_is_mapped(onnxrun):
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
    assert result["peak_mb"] < 400
    assert saved_weights()["w"].any()


def test_held_out_columns_in_another_order_are_refused_unless_they_are_listed(onnxrun):
    rows = np.column_stack([X, LABELS])
    np.savetxt("data.csv", rows, "%g", ",", header="a,b,c,d,e,f,kind", comments="")
    np.savetxt("held.csv", rows[:, ::-1], "%g", ",", header="kind,f,e,d,c,b,a", comments="")
    line = [*START, "-i", "data.csv", "--target", "kind", "--eval-input"]
    assert_refused(onnxrun(*line, "held.csv"), 'has "f" where the training data has "a"')
    listed = report(onnxrun(*line, "held.csv:a,b,c,d,e,f"))
    same = report(onnxrun(*line, "data.csv"))
    assert listed["epochs"][0]["held_out"] == same["epochs"][0]["held_out"]
