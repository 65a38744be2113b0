"""Training on raw text, against what NumPy says each sample gives alone."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
import text_models
from cli_support import assert_refused, report, succeeded
from text_models import CHATML, byte_tokenizer, decoder, encoder, hidden_states, save_json
from training_task import cross_entropy

PAIRS = [("Who?", " Me"), ('A "long", long\nquestion:', " yes"), ("x", "NA"), ("Count 1,", "2,3")]
TRAIN = ["train", "model.onnx", "-o", "tuned.onnx", "--no-shuffle", "--json"]


def save_lines(records, path="data.jsonl"):
    Path(path).write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def save_csv(records, path="data.csv", **options):
    with open(path, "w", newline="", encoding=options.pop("encoding", "utf-8")) as file:
        writer = csv.DictWriter(file, list(records[0]), **options)
        writer.writeheader()
        writer.writerows(records)
    return path


def named(pairs, *names):
    return [dict(zip(names, pair, strict=True)) for pair in pairs]


def first_loss(onnxrun, path, flags=""):
    return report(onnxrun(*TRAIN, "-i", path, "--lr", "0", *flags.split()))["losses"][0]


def loss_of_parts(tokenizer, samples, limit=None):
    """A sample's parts are read and learnt by turns."""
    logits, labels = [], []
    for parts in samples:
        encoded = [tokenizer.encode(part).ids for part in parts]
        tokens = [(token, i % 2) for i, ids in enumerate(encoded) for token in ids][:limit]
        for place, (token, is_learnt) in enumerate(tokens):
            if is_learnt and place > 0:
                logits.append(text_models.next_logits([token for token, _ in tokens[:place]]))
                labels.append(token)
    return cross_entropy(np.array(logits), np.array(labels))


def completed(pairs):
    return [(prompt, completion + "<|endoftext|>") for prompt, completion in pairs]


@pytest.mark.parametrize("form", sorted(set(text_models.FORMS) - {"one-token"}))
def test_only_completions_are_learnt_in_each_form_of_decoder(onnxrun, form):
    decoder(form)
    expected = loss_of_parts(byte_tokenizer(), completed(PAIRS))
    path = save_lines(named(PAIRS, "prompt", "completion"))
    flags = "--accumulate 4" if "row" in form else ""
    assert first_loss(onnxrun, path, flags) == pytest.approx(expected, rel=1e-5)


def test_each_way_of_saving_the_same_texts_gives_the_same_loss(onnxrun):
    decoder()
    expected = loss_of_parts(byte_tokenizer(), completed(PAIRS))
    records = named(PAIRS, "prompt", "completion")
    lines = Path(save_lines(records)).read_text()
    Path("windows.jsonl").write_bytes(("\n" + lines).replace("\n", "\r\n").encode("utf-16"))
    Path("array.json").write_text(json.dumps(records, indent=2))
    others = [{"id": f"row {i}", "a": a, "q": q} for i, (q, a) in enumerate(PAIRS)]
    for path in [
        "windows.jsonl",
        "array.json",
        save_csv(records, quoting=csv.QUOTE_ALL),
        save_csv(named(PAIRS, "Prompt", "Completion"), "a.csv", encoding="utf-8-sig", quoting=1),
        save_csv(records, "data.tsv", delimiter="\t", quoting=csv.QUOTE_ALL),
        save_lines(others, "other.jsonl") + ":q,a",
    ]:
        assert first_loss(onnxrun, path) == pytest.approx(expected, rel=1e-5), path


def test_a_lone_text_is_all_learnt_up_to_the_greatest_length(onnxrun):
    decoder()
    texts = [prompt for prompt, _ in PAIRS]
    expected = loss_of_parts(byte_tokenizer(), completed(("", text) for text in texts), limit=6)
    path = save_lines({"text": text} for text in texts)
    result = onnxrun(*TRAIN, "-i", path, "--max-length", "6")
    assert report(result)["losses"][0] == pytest.approx(expected, rel=1e-5)
    assert "cut 2 texts to 6 tokens" in result.stderr


def test_each_reply_of_a_conversation_is_learnt(onnxrun):
    decoder()
    tokenizer = byte_tokenizer()
    save_json("tokenizer_config.json", {"chat_template": CHATML})
    start = "<|im_start|>system\nBe kind.<|im_end|>"
    ask = "\n<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n".format
    turns = [("user", "Hi"), ("assistant", "Ho"), ("user", "And?"), ("assistant", "No")]
    path = save_lines([{"messages": named(turns, "role", "content")}])
    parts = [start + ask("Hi"), "Ho<|im_end|>", ask("And?"), "No<|im_end|>"]
    assert first_loss(onnxrun, path) == pytest.approx(loss_of_parts(tokenizer, [parts]), rel=1e-5)
    path = save_lines([{"prompt": "Hi", "completion": "Ho"}])
    expected = loss_of_parts(tokenizer, [parts[:2]])
    assert first_loss(onnxrun, path, "--chat") == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("form", ["masked", "grouped"])
def test_generate_shows_what_adapters_have_learnt(onnxrun, form):
    decoder(form)
    byte_tokenizer()
    path = save_lines(named([("Q1:", "cab"), ("Why", "DEF")], "prompt", "completion"))
    flags = ["--lora", "*", "--lora-rank", "16", "--lr", "0.02", "--steps", "300"]
    succeeded(onnxrun("train", "model.onnx", "-i", path, "--save-adapters", "lora.bin", *flags))
    for prompt, completion in [("Q1:", "cab"), ("Why", "DEF")]:
        line = ["generate", "model.onnx", "--adapters", "lora.bin", "--max-tokens", "3"]
        assert completion in succeeded(onnxrun(*line, "-p", prompt))


def test_arrays_of_tokens_need_no_cache(onnxrun):
    decoder("merged")
    tokenizer = byte_tokenizer()
    np.savez("data.npz", input_ids=[tokenizer.encode(text).ids for text in ("abcd", "wxyz")])
    expected = loss_of_parts(tokenizer, [("", "abcd"), ("", "wxyz")])
    assert first_loss(onnxrun, "data.npz", "--loss causal-lm") == pytest.approx(expected, rel=1e-5)


def test_a_csv_file_may_still_have_the_tokens_themselves(onnxrun):
    decoder("bare")
    tokenizer = byte_tokenizer()
    np.savetxt("ids.csv", [tokenizer.encode(text).ids for text in ("abcd", "wxyz")], "%d", ",")
    expected = loss_of_parts(tokenizer, [("", "abcd"), ("", "wxyz")])
    for path in ("ids.csv", "input_ids=ids.csv"):
        assert first_loss(onnxrun, path, "--loss causal-lm") == pytest.approx(expected, rel=1e-5)


def test_a_resumed_run_on_texts_ends_with_the_same_bits_and_refuses_other_texts(onnxrun):
    decoder()
    byte_tokenizer()
    line = [*TRAIN[:4], "-i", save_lines(named(PAIRS, "prompt", "completion")), "--batch", "3"]
    succeeded(onnxrun(*line, "--steps", "5"))
    whole = Path("tuned.onnx").read_bytes()
    succeeded(onnxrun(*line, "--steps", "3", "--resume"))
    succeeded(onnxrun(*line, "--steps", "5", "--resume", "--recompute"))
    assert Path("tuned.onnx").read_bytes() == whole
    save_lines(named(PAIRS[::-1], "prompt", "completion"))
    assert "other data" in onnxrun(*line, "--steps", "6", "--resume").stderr


@pytest.mark.parametrize("save", [save_lines, save_csv])
@pytest.mark.parametrize("shape", [{}, {"rows": 3, "length": 40}])
def test_pairs_are_classified_as_each_is_alone(onnxrun, save, shape):
    encoder(**shape)
    tokenizer = byte_tokenizer(is_bert=True)
    pairs = [(first, second.strip()) for first, second in PAIRS]
    labels = np.array([3, 0, 15, 3])
    rows = [(*pair, int(label)) for pair, label in zip(pairs, labels, strict=True)]
    path = save(named(rows, "sentence1", "sentence2", "label"))
    logits = np.array([hidden_states(tokenizer.encode(*pair))[0] for pair in pairs])
    loss = first_loss(onnxrun, path, "--output pooler_output --accumulate 2")
    assert loss == pytest.approx(cross_entropy(logits, labels), rel=1e-5)


@pytest.mark.parametrize("save", [save_lines, save_csv])
def test_a_new_head_learns_named_classes_from_any_field(onnxrun, save):
    encoder()
    byte_tokenizer(is_bert=True)
    rows = [("aaa bb", "calm"), ("ZZ!", "cross"), ("ab", "calm"), ("!Z!Z", "cross")]
    path = save(named(rows, "review", "mood"))
    flags = "--target mood --classes 2 --features last_hidden_state --steps 40 --lr 0.02"
    result = report(onnxrun(*TRAIN, "-i", path, "--eval-input", path, *flags.split()))
    assert result["classes"] == ["calm", "cross"]
    assert result["epochs"][-1]["held_out"]["f1"] == 1


@pytest.mark.parametrize("pooling", ["mean_tokens", "cls_token", "lasttoken"])
def test_the_contrastive_loss_is_over_the_cosines_of_embeddings(onnxrun, pooling):
    encoder()
    tokenizer = byte_tokenizer(is_bert=True)
    text_models.save_recipe({f"pooling_mode_{pooling}": True})

    def embed(text):
        states = hidden_states(tokenizer.encode(text.strip()))
        vector = {"mean_tokens": states.mean(0), "cls_token": states[0]}.get(pooling, states[-1])
        return vector / np.linalg.norm(vector)

    firsts, seconds = (np.array([embed(pair[side]) for pair in PAIRS]) for side in (0, 1))
    path = save_lines(named(PAIRS, "anchor", "positive"))
    flags = "--loss contrastive --temperature 0.1 --steps 30 --lr 0.02 --batch 4"
    losses = report(onnxrun(*TRAIN, "-i", path, *flags.split()))["losses"]
    assert losses[0] == pytest.approx(cross_entropy(firsts @ seconds.T * 10, np.arange(4)), 1e-4)
    assert losses[-1] < losses[0] / 4


@pytest.mark.parametrize(
    ("content", "flags", "cause"),
    [
        ('{"text": "a"}\n\n{"text": "b",}\n', "", "line 3 is not valid JSON"),
        ('{"text": "a"}\n{"txt": "b"}\n', "", 'line 2: sample 2 has no "text"'),
        ('{"text": "a"}\n{"text": 5}\n', "", "is not text"),
        ('"a"\n', "", "is not an object"),
        ("\n", "", "has no samples"),
        ('{"a": "x", "b": "y", "c": "z"}', "", "has the fields a, b, c"),
        ('{"prompt": "abcd", "completion": "e"}', "--max-length 4", "no sample has a token"),
        ('{"messages": [{"role": "user", "content": "a"}]}', "", "has no reply"),
        ('{"messages": [{"from": "human"}]}', "", 'without a "role"'),
        ('{"text": "a"}', "--loss contrastive", "second text"),
    ],
)
def test_faults_are_named(onnxrun, content, flags, cause):
    decoder()
    byte_tokenizer()
    Path("data.jsonl").write_text(content)
    assert_refused(onnxrun(*TRAIN, "-i", "data.jsonl", *flags.split()), cause)
