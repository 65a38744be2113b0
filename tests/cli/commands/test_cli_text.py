"""onnxrun tokenize, embed and run --text."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from cli_support import assert_refused, outputs_of, report, succeeded
from text_models import (
    byte_tokenizer,
    decoder,
    encoder,
    hidden_states,
    next_logits,
    save_json,
    save_recipe,
)

LINES = ["A short one", "", "Grüße, 世界", "x", "The longest of all these lines", "y"]


@pytest.fixture
def tokenizer():
    Path("lines.txt").write_text("".join(f"{line}\n" for line in LINES), encoding="utf-8-sig")
    encoder()
    return byte_tokenizer(is_bert=True)


@pytest.fixture
def states(tokenizer):
    return [hidden_states(tokenizer.encode(line)) for line in LINES]


@pytest.fixture
def embed(onnxrun):
    def run(*flags, model="model.onnx"):
        succeeded(onnxrun("embed", model, "--text-file=lines.txt", "-o", "out.npy", *flags))
        return np.load("out.npy")

    return run


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-4)


# ---- tokenize ----


@pytest.mark.parametrize("operand", ["tokenizer.json", ".", "model.onnx"])
def test_each_line_is_tokenized_whole_and_unpadded(onnxrun, tokenizer, operand):
    result = report(onnxrun("tokenize", operand, "--text-file=lines.txt", "--json"))
    assert result["ids"] == [tokenizer.encode(line).ids for line in LINES]
    assert result["tokens"] == [tokenizer.encode(line).tokens for line in LINES]


def test_tokenize_takes_pairs_limits_and_standard_input(onnxrun, tokenizer):
    def ids(*flags, **options):
        return list(map(int, succeeded(onnxrun("tokenize", ".", *flags, **options)).split()))

    assert ids("--text=ab", "--text-pair=c") == tokenizer.encode("ab", "c").ids
    assert ids("--text=abc", "--max-length=3") == tokenizer.encode("a").ids
    assert ids("--text-file=-", "--no-special", input="ab") == tokenizer.encode("ab").ids[1:-1]


@pytest.mark.parametrize("line", ["tokenize .", "embed model.onnx", "run model.onnx"])
def test_bad_text_is_refused(onnxrun, tokenizer, line):
    Path("latin.txt").write_bytes(b"a\nb\n\xe9")
    Path("empty.txt").touch()
    assert_refused(onnxrun(*line.split(), "--text-file=latin.txt"), "line 3 is not valid UTF-8")
    assert_refused(onnxrun(*line.split(), "--text-file=empty.txt"), "empty.txt is empty")
    Path("tokenizer.json").unlink()
    assert_refused(onnxrun(*line.split(), "--text=a"), "tokenizer.json")


# ---- embed ----

POOLINGS = {
    "mean": ("mean_tokens", lambda x: x.mean(0)),
    "cls": ("cls_token", lambda x: x[0]),
    "last": ("lasttoken", lambda x: x[-1]),
    "max": ("max_tokens", lambda x: x.max(0)),
    "mean-sqrt-length": ("mean_sqrt_len_tokens", lambda x: x.sum(0) / len(x) ** 0.5),
    "weighted-mean": ("weightedmean_tokens", lambda x: np.average(x, 0, np.arange(len(x)) + 1)),
}


@pytest.mark.parametrize("name", POOLINGS)
def test_pooling_is_as_the_flag_or_the_files_say(embed, states, name):
    key, pool = POOLINGS[name]
    expected = np.array([pool(x) for x in states])
    assert_close(embed("--pool", name), expected)
    save_recipe({f"pooling_mode_{key}": True}, ["Pooling", "Normalize"])
    model = encoder("onnx/model.onnx")
    assert_close(embed(model=model), expected / np.linalg.norm(expected, axis=1, keepdims=True))
    assert_close(embed("--no-normalize", model=model), expected)


@pytest.mark.parametrize(
    "form", [{}, {"rows": 1}, {"rows": 4}, {"length": 40}, {"has_mask": False}]
)
def test_vectors_keep_their_order_in_any_batches(embed, states, form):
    encoder(**form)
    assert_close(embed("--batch=4"), [x.mean(0) for x in states])


def test_a_text_is_prepared_as_sentence_transformers_does(onnxrun, tokenizer):
    save_recipe({"pooling_mode": "cls"})
    save_json("sentence_bert_config.json", {"max_seq_length": 9, "do_lower_case": True})
    prompts = {"default_prompt_name": "query", "prompts": {"query": "Q:"}}
    save_json("config_sentence_transformers.json", prompts)
    result = onnxrun("embed", "model.onnx", "--text= Ä\t", "--text=ABCDEFGH", "--json")
    expected = [hidden_states(tokenizer.encode(text))[0] for text in ("q:ä", "q:abcde")]
    assert_close(report(result)["embeddings"], expected)
    assert "cut 1 text to 9 tokens" in result.stderr


def test_a_line_with_no_tokens_gets_zeros(embed, tokenizer):
    byte_tokenizer()
    assert [bool(vector.any()) for vector in embed("--normalize")] == list(map(bool, LINES))


def test_a_module_outside_the_model_is_refused_unless_the_model_pools(onnxrun, embed, states):
    save_recipe({"pooling_mode_mean_tokens": True}, ["Pooling", "Dense"])
    assert_refused(onnxrun("embed", "model.onnx", "--text=a"), "has a Dense module")
    model = onnx.load("model.onnx")
    model.graph.output[1].name = model.graph.node[-1].output[0] = "sentence_embedding"
    onnx.save(model, "model.onnx")
    assert_close(embed(), [x[0] for x in states])


def test_embed_does_not_write_over_its_text(onnxrun, tokenizer):
    shutil.copy("lines.txt", "lines.csv")
    result = onnxrun("embed", "model.onnx", "--text-file=lines.csv", "-o", "lines.csv")
    assert_refused(result, "would write over")


# ---- run --text ----


def test_a_text_and_its_pair_fill_the_inputs(onnxrun, tokenizer):
    hidden, _ = outputs_of(onnxrun, "model.onnx", "--text=Who?", "--text-pair=Me.", "--save-case=c")
    assert_close(hidden, [hidden_states(tokenizer.encode("Who?", "Me."))])
    succeeded(onnxrun("validate", "c"))


@pytest.mark.parametrize("form", ["masked", "grouped", "merged"])
def test_a_decoder_gets_positions_and_an_empty_cache(onnxrun, tokenizer, form):
    (logits,) = outputs_of(onnxrun, decoder(form), "--text=abc", "--output=logits")
    assert_close(logits[0, -1], next_logits(tokenizer.encode("abc").ids))


@pytest.mark.parametrize(("form", "runs"), [({}, 2), ({"rows": 4}, 2), ({"has_mask": False}, 6)])
def test_lines_run_in_batches_and_lose_their_padding(onnxrun, states, form, runs):
    line = ["run", encoder(**form), "--text-file=lines.txt", "--batch=4"]
    result = report(onnxrun(*line, "--json", "--stats"))
    assert [entry["text"] for entry in result["texts"]] == LINES
    assert result["stats"]["runs"] == runs
    for entry, expected in zip(result["texts"], states, strict=True):
        assert entry["outputs"][0]["shape"] == [1, *expected.shape]
        assert_close(entry["outputs"][0]["values"], expected.ravel())
    succeeded(onnxrun(*line, "--output=pooler_output", "-o", "out.npy"))
    assert_close(np.load("out.npy"), [x[0] for x in states])


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--text=a -i input_ids=1,2", "given twice"),
        ("--text-file=lines.txt --save-case=c", "goes with one --text"),
        ("--random --max-length=3", "are for --text"),
    ],
)
def test_flags_that_contradict_text_are_refused(onnxrun, tokenizer, flags, cause):
    assert_refused(onnxrun("run", "model.onnx", *flags.split()), cause)
