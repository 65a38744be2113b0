"""Class weights, several losses, F1 and standardized columns, against NumPy and scikit-learn."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import onnxruntime
import pytest
from cli_support import assert_refused, port, report, save_model, save_npy, succeeded
from onnx.helper import make_node
from sklearn import metrics, utils
from text_models import softmax

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((40, 4), np.float32)
LABELS = RANDOM.choice(3, 40, p=[0.7, 0.2, 0.1])
SIZES = RANDOM.standard_normal(40, np.float32)
W = RANDOM.standard_normal((4, 3), np.float32)
V = RANDOM.standard_normal((4, 1), np.float32)
LINE = "train model.onnx -o tuned.onnx --json --no-shuffle --batch 40 --optimizer sgd --lr 1"


@pytest.fixture(autouse=True)
def two_heads(in_empty_folder):
    save_model(
        [make_node("MatMul", ["x", "w"], ["logits"]), make_node("MatMul", ["x", "v"], ["size"])],
        [port("x", ["n", 4])],
        [port("logits", ["n", 3]), port("size", ["n", 1])],
        weights={"w": W, "v": V},
    )
    save_npy("x.npy", X)
    save_npy("y.npy", LABELS)


def train(onnxrun, flags):
    result = report(onnxrun(*LINE.split(), *flags.split()))
    saved = onnx.load("tuned.onnx").graph.initializer
    return result, {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in saved}


def save_table(x, path="table.csv", names=("a<b", "b&c", "third")):
    rows = [[*row, names[label], size] for row, label, size in zip(x, LABELS, SIZES, strict=True)]
    lines = [",".join(map(str, row)) for row in [["p", "q", "r", "s", "kind", "size"], *rows]]
    Path(path).write_text("\n".join(lines))


def weighted_loss(weights):
    """With its gradient."""
    shares = softmax(X @ W)
    each = weights[LABELS] / weights[LABELS].sum()
    loss = -(each * np.log(shares[np.arange(40), LABELS])).sum()
    return loss, X.T @ (each[:, None] * (shares - np.eye(3)[LABELS]))


@pytest.mark.parametrize("batching", ["", "--batch 7 --accumulate 6"])
@pytest.mark.parametrize("given", ["1,0,4.5", "balanced"])
def test_class_weights_weigh_the_mean_over_a_whole_step(onnxrun, given, batching):
    balanced = utils.compute_class_weight("balanced", classes=np.arange(3), y=LABELS)
    loss, gradient = weighted_loss(balanced if given == "balanced" else np.array([1, 0, 4.5]))
    result, saved = train(onnxrun, f"-i x.npy --target y.npy --class-weights {given} {batching}")
    assert result["losses"] == pytest.approx([loss], rel=1e-5)
    np.testing.assert_allclose(saved["w"], W - gradient, atol=1e-5)


def test_a_binary_loss_has_a_weight_for_false_and_one_for_true(onnxrun):
    truth = LABELS[:, None] > 0
    save_npy("y.npy", truth)
    flags = "--loss binary-cross-entropy --output size --class-weights 1,3 --lr 0"
    result, _ = train(
        onnxrun, f"-i x.npy --target y.npy --eval-input x.npy --eval-target y.npy {flags}"
    )
    terms = np.where(truth, 3 * np.logaddexp(0, -X @ V), np.logaddexp(0, X @ V))
    assert result["losses"] == pytest.approx([terms.mean()], rel=1e-5)
    assert result["epochs"][0]["held_out"]["f1"] == pytest.approx(
        metrics.f1_score(truth, X @ V > 0)
    )


def test_losses_add_up_by_their_weights_and_their_columns_are_no_inputs(onnxrun):
    save_table(X)
    flags = "-i table.csv --target kind --add-loss 0.5,mse,size=size --eval-input table.csv"
    result, saved = train(onnxrun, flags)
    loss, gradient = weighted_loss(np.ones(3))
    errors = X @ V - SIZES[:, None]
    assert result["losses"] == pytest.approx([loss + 0.5 * (errors**2).mean()], rel=1e-5)
    np.testing.assert_allclose(saved["w"], W - gradient, atol=1e-5)
    np.testing.assert_allclose(saved["v"], V - X.T @ errors / 40, atol=1e-5)


def test_f1_and_the_plotted_matrix_are_those_of_scikit_learn(onnxrun):
    save_table(X)
    flags = "-i table.csv:p,q,r,s --target table.csv:kind --lr 0 --batch 7 --plot plot.svg"
    result, _ = train(onnxrun, f"{flags} --eval-input table.csv:p,q,r,s")
    predicted = (X @ W).argmax(1)
    expected = metrics.f1_score(LABELS, predicted, average="macro")
    assert result["epochs"][0]["held_out"]["f1"] == pytest.approx(expected)
    texts = [element.text for element in ElementTree.parse("plot.svg").getroot()[-1]]
    counts = metrics.confusion_matrix(LABELS, predicted)
    assert [int(text) for text in texts if text and text.isdigit()] == list(counts[counts > 0])
    assert texts.count("a<b") == texts.count("b&c") == 2


def test_a_standardized_model_takes_raw_values_in_any_runtime(onnxrun):
    raw = (X * [1000, 0.01, 1, 0] + [5000, 0, -3, 7]).astype(np.float32)
    standard = (raw - raw.mean(0, float)) / np.where(raw.std(0) > 0, raw.std(0, float), 1)
    save_npy("x.npy", raw)
    flags = "-i x.npy --target y.npy --standardize"
    _, saved = train(onnxrun, f"{flags} --steps 3")
    assert saved.keys() == {"w", "v"}
    onnx.checker.check_model("tuned.onnx", full_check=True)
    logits, _ = onnxruntime.InferenceSession("tuned.onnx").run(None, {"x": raw})
    np.testing.assert_allclose(logits, standard @ saved["w"], atol=1e-4)
    again = onnxrun("train", "tuned.onnx", "-o", "twice.onnx", *flags.split())
    assert_refused(again, "already")

    train(onnxrun, f"{flags} --lora w --save-adapters lora.safetensors")
    for name, model in [("a", "tuned.onnx"), ("b", "model.onnx --adapters lora.safetensors")]:
        succeeded(onnxrun("run", *model.split(), "-i", "x.npy", "-o", name))
    np.testing.assert_allclose(np.load("a/output_0.npy"), np.load("b/output_0.npy"), atol=1e-5)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--class-weights 1,2", "2 class weights for 3 classes"),
        ("--class-weights 1,-2,1", "class 1 must be 0 or more"),
        ("--class-weights heavy", "a number for each class"),
        ("--class-weights balanced --loss mse", "a loss that has classes"),
        ("--add-loss mse,size=y.npy", "WEIGHT,LOSS,OUTPUT=TARGET"),
        ("--add-loss 1,mse,nothing=y.npy", 'no tensor "nothing"'),
        ("--add-loss 1,cross-entropy,size=y.npy", "loss 2: sample"),
        ("--add-loss 1,mse,size=x.npy --log x.npy", "x.npy"),
        ("--loss contrastive", "pairs of texts"),
        ("--temperature 1", "--loss contrastive"),
        ("--chat", "flags for text"),
    ],
)
def test_faults_are_named(onnxrun, flags, cause):
    result = onnxrun(*LINE.split(), "-i", "x.npy", "--target", "y.npy", *flags.split())
    assert_refused(result, cause)
