"""Texts, several losses, class weights and standardizing, through the Python package."""

import numpy as np
import pytest
from PIL import Image
from text_models import byte_tokenizer, decoder, encoder

import onnxrun

HEADS = """g (float[n,2] x) => (float[n,2] logits, float[n,2] twice)
    <float[2,2] w = {1, 0, 0, 1}> { logits = MatMul (x, w) twice = Add (logits, logits) }"""
X = np.float32([[1, 0], [0, 2], [3, 0], [0, 4]])


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_completions_and_chats_are_learnt():
    byte_tokenizer()
    model = onnxrun.Model(decoder(), threads=1)
    texts = onnxrun.TextModel(model)
    chat = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Ho"}]
    for data in (
        texts.dataset(["a", "bcd"], ["xy", "z"], task="completion"),
        texts.chat_dataset([chat]),
    ):
        trainer = onnxrun.Trainer(model, learning_rate=0.05)
        with pytest.raises(onnxrun.InputError, match="causal language model"):
            trainer.fit(data)
        trainer.configure(loss="causal_lm")
        trainer.fit(data, 60)
        assert trainer.evaluate(data).accuracy > 0.5


def test_texts_are_labelled_matched_and_split():
    byte_tokenizer(is_bert=True)
    model = onnxrun.Model(encoder(), threads=1)
    texts = onnxrun.TextModel(model)
    words = ["one", "two", "three", "four"]
    data = texts.dataset(words, target=[0, 1, 2, 3])
    trainer = onnxrun.Trainer(model, output="pooler_output")
    whole = trainer.evaluate(data).loss
    parts = [trainer.evaluate(part).loss for part in (data.split_off(0.5), data)]
    assert np.mean(parts) == pytest.approx(whole)
    matching = texts.dataset(words, words, task="matching")
    assert onnxrun.Trainer(model, loss="contrastive").evaluate(matching).accuracy == 1
    with pytest.raises(onnxrun.InputError, match="4 samples but the target has 1"):
        trainer.evaluate(texts.dataset(words, target=[0]))


def test_further_losses_class_weights_and_the_confusion_matrix(model_bytes):
    trainer = onnxrun.Trainer(onnxrun.Model(model_bytes(HEADS)), class_weights=[0, 1])
    data = onnxrun.Dataset({"x": X}, [0, 1, 1, 1], targets={"same": X})
    alone = trainer.evaluate(data)
    assert alone.loss == pytest.approx(np.logaddexp(0, [-2, 3, -4]).mean())
    assert alone.f1 == pytest.approx((2 / 3 + 4 / 5) / 2)
    assert trainer.confusion().tolist() == [[1, 0], [1, 2]]
    trainer.add_loss("l1", "twice", "same", weight=2)
    assert trainer.evaluate(data).loss == pytest.approx(alone.loss + 2 * X.mean())
    with pytest.raises(onnxrun.InputError, match='no target "same"'):
        trainer.evaluate(onnxrun.Dataset({"x": X}, [0, 1, 1, 1]))


def test_a_model_standardizes_its_own_input(model_bytes):
    model = onnxrun.Model(model_bytes(HEADS)).adapt(standardize=onnxrun.Dataset({"x": X}))
    np.testing.assert_allclose(model.run({"x": X})["logits"], (X - X.mean(0)) / X.std(0), atol=1e-6)


def test_a_mask_gives_its_palettes_indices():
    numbers = np.uint8([[0, 1, 2], [3, 2, 1]])
    image = Image.fromarray(numbers)
    image.putpalette(range(12))
    image.save("mask.png")
    np.testing.assert_array_equal(onnxrun.load_mask("mask.png"), numbers, strict=True)
