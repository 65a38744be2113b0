"""Training changes the tensors that the source model's would. models/weight_choices.py makes the
exports, and stores PyTorch's losses."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from cli_support import outputs_of, port, report, save_model, succeeded
from onnx.helper import make_node
from training_task import saved_weights

STORED = Path(__file__).resolve().parents[2] / "models" / "weight_choices"
LOSSES = json.loads((STORED / "pytorch.json").read_text())
TOKENS = STORED / "tokens.npy"
RECIPE = ["-i", TOKENS, "--loss", "causal-lm", "--optimizer", "sgd", "--lr", "0.1", "--json"]


def train(onnxrun, model, flags, output="tuned.onnx"):
    return report(onnxrun("train", model, "-o", output, *RECIPE, *flags.split()))["losses"]


@pytest.mark.parametrize("name", LOSSES)
def test_an_export_trains_as_its_source_does_and_again_when_it_is_saved(onnxrun, name):
    losses = train(onnxrun, STORED / f"{name}.onnx", "--steps 3")
    onnx.checker.check_model("tuned.onnx", full_check=True)
    (ours,) = outputs_of(onnxrun, "tuned.onnx", "-i", TOKENS)
    (theirs,) = onnxruntime.InferenceSession("tuned.onnx").run(None, {"tokens": np.load(TOKENS)})
    np.testing.assert_allclose(ours, theirs, atol=1e-4)
    losses += train(onnxrun, "tuned.onnx", "--steps 3")
    np.testing.assert_allclose(losses, LOSSES[name], rtol=2e-5)


@pytest.mark.parametrize("name", LOSSES)
def test_it_resumes_on_the_model_that_it_was_saved_over(onnxrun, name):
    shutil.copy(STORED / f"{name}.onnx", "tuned.onnx")
    losses = []
    for steps in (2, 4, 6):
        losses += train(onnxrun, "tuned.onnx", f"--steps {steps} --resume")
    np.testing.assert_allclose(losses, LOSSES[name], rtol=2e-5)


@pytest.mark.parametrize("exporter", ["torchscript", "dynamo"])
def test_adapters_keep_the_norms_that_were_merged_apart(onnxrun, exporter):
    base = STORED / f"tied_{exporter}.onnx"
    train(onnxrun, base, "--steps 3 --lora *repeated* --train * --save-adapters new.safetensors")
    saved = saved_weights()
    assert not np.allclose(saved["norms.0.weight"], saved["norms.2.weight"])
    (merged,) = outputs_of(onnxrun, "tuned.onnx", "-i", TOKENS)
    (adapted,) = outputs_of(onnxrun, base, "--adapters", "new.safetensors", "-i", TOKENS)
    np.testing.assert_allclose(adapted, merged, atol=1e-4)


TABLE = np.random.default_rng(0).standard_normal((20, 8), np.float32)
LOOK_UP = make_node("Gather", ["table", "tokens"], ["hidden"])


def save_language_model(nodes, **weights):
    ports = [port("tokens", ["n", "length"], np.int64)], [port("logits", ["n", "length", 20])]
    save_model([LOOK_UP, *nodes], *ports, weights={"table": TABLE, **weights})


@pytest.mark.parametrize("is_transposed", [True, False])
@pytest.mark.parametrize(
    ("flags", "trains"),
    [("", True), ("--train head", True), ("--train table", True), ("--freeze head", False)],
)
def test_either_copy_of_a_tied_matrix_stands_for_both(onnxrun, is_transposed, flags, trains):
    turn = make_node("Identity" if is_transposed else "Transpose", ["head"], ["turned"])
    nodes = [turn, make_node("MatMul", ["hidden", "turned"], ["product"])]
    nodes.append(make_node("Add", ["product", "bias"], ["logits"]))
    head = TABLE.T if is_transposed else TABLE
    save_language_model(nodes, head=head, bias=np.zeros(20, np.float32))
    train(onnxrun, "model.onnx", f"--steps 2 {flags}")
    saved = saved_weights()
    np.testing.assert_array_equal(
        saved["head"].T if is_transposed else saved["head"], saved["table"]
    )
    assert np.array_equal(saved["table"], TABLE) != trains
    listing = succeeded(onnxrun("train", "model.onnx", "--list"))
    assert "head, tied to table" in listing
    assert "training 180 of 180 parameters" in listing


def save_two_norms(first, second):
    nodes = [
        make_node("LayerNormalization", ["hidden", "scale"], ["normal"], name=first),
        make_node("Add", ["normal", "positions"], ["placed"]),
        make_node("LayerNormalization", ["placed", "scale"], ["again"], name=second),
        make_node("MatMul", ["again", "head"], ["logits"]),
    ]
    save_language_model(nodes, scale=np.ones(8, "f4"), positions=TABLE[:6], head=TABLE.T + 1)


def doubtful_names(onnxrun, *flags):
    listed = report(onnxrun("train", "model.onnx", "--list", "--json", *flags))["parameters"]
    return {item["name"] for item in listed if item["doubtful"] and item["trained"]}


def test_what_a_file_cannot_tell_is_said_at_the_start(onnxrun):
    save_two_norms("", "")
    assert doubtful_names(onnxrun) == {"table", "scale", "positions"}
    assert doubtful_names(onnxrun, "--train", "scale", "--train", "pos*") == {"positions"}
    result = onnxrun("train", "model.onnx", "-o", "tuned.onnx", *RECIPE, "--freeze", "table")
    succeeded(result)
    assert "2 doubtful tensors will train" in result.stderr
    assert '"scale", "positions"' in result.stderr


def test_the_scopes_of_any_exporter_tell_fresh_norms_apart(onnxrun):
    save_two_norms("model/norm/mul", "model/norm_1/mul")
    train(onnxrun, "model.onnx", "--steps 2")
    saved = saved_weights()
    assert not np.allclose(saved["scale"], saved["scale.1"])
