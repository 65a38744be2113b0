"""Which labels a step's loss is a mean over."""

import numpy as np
import pytest
from cli_support import port, report, save_model
from onnx.helper import make_node
from training_task import LINE, cross_entropy, saved_weights

RANDOM = np.random.default_rng(0)
TABLE = RANDOM.standard_normal((7, 7), np.float32)
IDS = RANDOM.integers(1, 7, (8, 300))
LENGTHS = np.array([300, 257, 256, 2, 1, 0, 40, 3])
KEPT = np.arange(300) < LENGTHS[:, None]


def train_language_model(onnxrun, arrays, flags=""):
    inputs = [port(name, ["n", "length"], array.dtype) for name, array in arrays.items()]
    save_model(
        [make_node("Gather", ["table", inputs[0].name], ["logits"])],
        inputs,
        [port("logits", ["n", "length", 7])],
        weights={"table": TABLE},
    )
    np.savez("data.npz", **arrays)
    line = [*LINE[:4], "-i", "data.npz", "--loss", "causal-lm", "--target", inputs[0].name]
    return report(onnxrun(*line, "--optimizer", "sgd", "--lr", "1", "--json", *flags.split()))


def loss_of(ids, kept):
    return cross_entropy(TABLE[ids[:, :-1][kept[:, 1:]]], ids[:, 1:][kept[:, 1:]])


@pytest.mark.parametrize("dtype", [np.int64, np.bool_, np.float32])
@pytest.mark.parametrize("kept", [KEPT, KEPT[:, ::-1]], ids=["right", "left"])
def test_a_causal_loss_does_not_learn_the_padding(onnxrun, kept, dtype):
    arrays = {"input_ids": IDS * kept, "attention_mask": kept.astype(dtype)}
    result = train_language_model(onnxrun, arrays, "--lr 0 --eval-input data.npz")
    assert result["losses"][0] == pytest.approx(loss_of(IDS * kept, kept))
    assert result["epochs"][0]["held_out"]["loss"] == pytest.approx(loss_of(IDS * kept, kept))


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("has_probabilities", [False, True])
def test_the_classes_are_the_last_layers_features(onnxrun, is_transposed, has_probabilities):
    """With as many positions as classes, the shapes fit either way."""
    nodes = [
        make_node("MatMul", ["x", "w"], ["product"]),
        make_node("Add", ["b", "product"], ["z"]),
    ]
    nodes.append(
        make_node("Transpose", ["z"], ["y"], perm=[0, 2, 1] if is_transposed else [0, 1, 2])
    )
    weights = {"w": TABLE, "b": TABLE[0]}
    save_model(nodes, [port("x", ["n", 7, 7])], [port("y", ["n", 7, 7])], weights=weights)
    x, labels = np.float32(IDS[:, :49].reshape(8, 7, 7) / 7), IDS[:, :7]
    one_hot = np.eye(7, dtype="f4")[labels]
    np.save("x.npy", x)
    np.save("y.npy", (one_hot.mT if is_transposed else one_hot) if has_probabilities else labels)
    (loss,) = report(onnxrun(*LINE, "--json"))["losses"]
    expected = cross_entropy((x @ TABLE + TABLE[0]).reshape(-1, 7), labels.ravel())
    assert loss == pytest.approx(expected, rel=1e-5)


def test_an_encoders_mask_says_nothing_of_the_decoders_tokens(onnxrun):
    arrays = {"decoder_input_ids": IDS, "attention_mask": KEPT[::-1].astype(np.int64)}
    (loss,) = train_language_model(onnxrun, arrays)["losses"]
    assert loss == pytest.approx(loss_of(IDS, IDS > 0))
    (loss,) = train_language_model(onnxrun, arrays | {"decoder_attention_mask": KEPT})["losses"]
    assert loss == pytest.approx(loss_of(IDS, KEPT))


@pytest.mark.parametrize("flags", ["--batch 4 --accumulate 2", "--batch 1 --accumulate 8"])
def test_accumulating_padded_batches_gives_the_step_of_one(onnxrun, flags):
    arrays = {"input_ids": IDS, "attention_mask": KEPT}
    whole = train_language_model(onnxrun, arrays, "--batch 8")["losses"]
    expected = saved_weights()["table"]
    assert train_language_model(onnxrun, arrays, flags)["losses"] == pytest.approx(whole)
    np.testing.assert_allclose(saved_weights()["table"], expected, atol=1e-6)
