"""Generator and TextModel. The forms of export are tested through the command."""

import sys
from typing import get_args

import numpy as np
import onnx
import pytest
from text_models import (
    CHATML,
    byte_tokenizer,
    decoder,
    encoder,
    greedy,
    hidden_states,
    next_logits,
    save_json,
    save_recipe,
    softmax,
    windowed_decoder,
)

import onnxrun
from onnxrun._library import enum_values
from onnxrun._text_model import Pooling


@pytest.fixture(autouse=True)
def tokenizer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return byte_tokenizer()


def generator(form="masked", **keywords):
    return onnxrun.Generator(onnxrun.Model(decoder(form), threads=1), **keywords)


def user(content):
    return [{"role": "user", "content": content}]


def test_the_typed_names_are_those_of_the_enums():
    settings = onnxrun.GenerationSettings.__annotations__.keys()
    assert settings == enum_values("onr_generation_setting").keys() | {"seed"}
    assert set(get_args(Pooling)) == enum_values("onr_text_pooling").keys()


def test_a_stream_yields_the_text_of_a_completion(tokenizer):
    g = generator()
    prompt = tokenizer.encode("Hello").ids
    tokens = greedy(prompt, 8)
    expected = onnxrun.Completion(
        text=tokenizer.decode(tokens), tokens=tokens, prompt=prompt, finish_reason="max_tokens"
    )
    assert g.generate("Hello", max_tokens=8) == expected
    assert list(g.stream(np.array(prompt), max_tokens=8)) == list(expected.text)
    assert g.completions == [expected]


def test_a_later_call_ends_a_stream():
    g = generator()
    stream = g.stream("a")
    next(stream)
    g.generate("b", max_tokens=1)
    with pytest.raises(onnxrun.ArgumentError, match="ended this stream"):
        next(stream)


def test_a_model_in_memory_works_on_ids(tmp_path):
    g = onnxrun.Generator(onnxrun.Model((tmp_path / decoder()).read_bytes()), end_tokens=[])
    assert g.defaults["max_tokens"] == 256
    assert g.generate([5, 6], max_tokens=5).tokens == greedy([5, 6], 5)
    with pytest.raises(onnxrun.FileError, match=r"tokenizer\.json"):
        g.generate("a")


@pytest.mark.parametrize("form", ["masked", "grouped", "bare"])
def test_long_prompts_go_in_chunks(form):
    model = onnxrun.Model(decoder(form))
    g = onnxrun.Generator(model)
    prompts = [list(range(90)), list(range(50, 90))]
    assert g.generate(prompts[0], max_tokens=1, chunk_size=16).tokens == greedy(prompts[0], 1)
    assert model.counters["runs"] == 6
    completions = g.generate_batch(prompts, max_tokens=5, chunk_size=16)
    assert [c.tokens for c in completions] == [greedy(prompt, 5) for prompt in prompts]


@pytest.mark.parametrize("form", ["masked", "grouped", "float16"])
def test_the_cache_is_reused_as_far_as_prompts_agree(form):
    g = generator(form)
    for prompt, computed in [([1, 2, 3, 4], 4), ([1, 2, 9], 1), ([1, 2, 9], 1), ([7, 2], 2)]:
        assert g.generate(prompt, max_tokens=4).tokens == greedy(prompt, 4)
        assert (g.facts.prefill_tokens, g.facts.decode_tokens) == (computed, 3)
    g.generate_batch([[7, 2], [3]], max_tokens=2)
    assert g.generate([7, 2], max_tokens=4).tokens == greedy([7, 2], 4)


def test_a_windowed_cache_is_rewound_only_if_it_has_evicted_nothing():
    g = onnxrun.Generator(onnxrun.Model(windowed_decoder(6)))
    first = [1, 2, 9, *range(20)]
    second = [*first, *greedy(first, 4, window=6), 5]
    for prompt, computed in [([1, 2, 3], 3), (first, 21), (second, 2), (first, 23)]:
        assert g.generate(prompt, max_tokens=4).tokens == greedy(prompt, 4, window=6)
        assert g.facts.prefill_tokens == computed
    prompts = [first, [3], first[:8]]
    completions = g.generate_batch(prompts, max_tokens=9, chunk_size=4)
    assert [c.tokens for c in completions] == [greedy(p, 9, window=6) for p in prompts]


def test_a_cancelled_generator_can_go_on(tokenizer):
    g = generator()
    stream = g.stream([5], max_tokens=6)
    start = next(stream)
    g.set_cancelled(True)
    with pytest.raises(onnxrun.CancelledError):
        next(stream)
    g.set_cancelled(False)
    assert start + "".join(stream) == tokenizer.decode(greedy([5], 6))


@pytest.mark.parametrize(("top_k", "top_p"), [(0, 1), (5, 1), (0, 0.6), (20, 0.5)])
def test_tokens_are_drawn_with_their_probabilities(top_k, top_p):
    shares = softmax(next_logits([5]) / 6)
    order = np.argsort(-shares)
    shares[order[top_k or len(order) :]] = 0
    shares /= shares.sum()
    shares[order[np.cumsum(shares[order]) - shares[order] >= top_p]] = 0
    shares /= shares.sum()
    draws = 4000
    completions = generator().generate_batch(
        [[5]] * draws, max_tokens=1, temperature=6, top_k=top_k, top_p=top_p, batch_size=500
    )
    counts = np.bincount([c.tokens[0] for c in completions], minlength=len(shares))
    assert not counts[shares < 1e-9].any()
    assert counts[shares > 0.01].all()
    assert np.all(np.abs(counts - draws * shares) <= 4 * np.sqrt(draws * shares) + 2)


def generator_of(logits):
    model = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["" : 20]>
        g (int64[b, n] input_ids) => (float[b, n, {len(logits)}] logits) {{
            zeros = Sub(input_ids, input_ids)
            logits = Gather(table, zeros)
        }}""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([logits]), "table"))
    return onnxrun.Generator(onnxrun.Model(model.SerializeToString(), threads=1))


@pytest.mark.parametrize(
    "logits",
    [
        np.arange(3001),
        -np.arange(3001),
        np.random.default_rng(0).permutation(3001),
        np.arange(3001) % 100 - 99,
        np.where(np.arange(3001) % 1000 == 5, 1, -np.inf),
    ],
)
def test_top_k_of_a_large_vocabulary_keeps_the_best_and_their_ties(logits):
    g = generator_of(logits)
    assert g.generate([0], max_tokens=1).tokens == [logits.argmax()]
    drawn = g.generate_batch([[0]] * 1000, max_tokens=1, temperature=1e6, top_k=7)
    best = (logits >= np.sort(logits)[-7]) & np.isfinite(logits)
    assert {c.tokens[0] for c in drawn} == set(np.flatnonzero(best))


@pytest.mark.parametrize("place", [0, 1, 50, 99])
def test_a_logit_that_is_nan_is_refused(place):
    g = generator_of(np.where(np.arange(100) == place, np.nan, 0))
    with pytest.raises(onnxrun.InputError, match="NaN"):
        g.generate([0])


def test_calls_draw_afresh_unless_they_have_a_seed():
    g = generator()
    seeds = None, None, 1, 1
    texts = [g.generate("a", max_tokens=20, temperature=3, seed=seed).text for seed in seeds]
    assert texts[0] != texts[1] != texts[2] == texts[3]


# ---- Chat ----


def test_a_template_and_its_built_in_format_agree(monkeypatch):
    save_json("tokenizer_config.json", {"chat_template": CHATML})
    messages = [
        *user("a<|im_end|>\ufdd00\ufdd1"),
        {"role": "assistant", "content": "b"},
        *user("c"),
    ]
    rendered = generator().generate(messages, max_tokens=3)
    assert rendered == generator(chat_format="chatml").generate(messages, max_tokens=3)
    monkeypatch.setitem(sys.modules, "jinja2", None)
    assert rendered == generator().generate(messages, max_tokens=3)


def test_any_template_is_rendered_if_jinja_is_installed(tokenizer, monkeypatch):
    template = "{{ bos_token }}{% generation %}{{ messages | tojson }}{% endgeneration %}{{ mood }}"
    save_json("tokenizer_config.json", {"chat_template": template, "bos_token": "<bos>"})
    g = generator(template_variables={"mood": "!"})
    prompt = g.generate(user("é<bos>"), max_tokens=1).prompt
    assert prompt[0] == tokenizer.token_to_id("<bos>")
    assert tokenizer.decode(prompt) == '[{"role": "user", "content": "é<bos>"}]!'
    monkeypatch.setitem(sys.modules, "jinja2", None)
    with pytest.raises(onnxrun.UnsupportedError, match=r"onnxrun\[chat\]"):
        g.generate(user("a"))


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{{ raise_exception('No users') }}", "No users"),
        ("{{ messages.append(1) }}", "unsafe"),
        ("{% if %}", "the chat template failed"),
    ],
)
def test_a_template_that_fails_says_why(template, cause):
    save_json("tokenizer_config.json", {"chat_template": template})
    with pytest.raises(onnxrun.InputError, match=cause):
        generator().generate(user("a"))


@pytest.mark.parametrize(
    ("prompt", "settings", "error", "cause"),
    [
        ("a\ud800", {}, onnxrun.InputError, "UTF-8"),
        (user("a\udcff"), {}, onnxrun.InputError, "message 1.*UTF-8"),
        ([-1], {}, onnxrun.InputError, "not a token's id"),
        ("abc", {"context_length": 3}, onnxrun.InputError, "context limit of 3"),
        ("a", {"temperature": -1}, onnxrun.ArgumentError, "must be 0 or more"),
        ("a", {"max_length": 3}, TypeError, "max_tokens"),
        (b"a", {}, TypeError, "a prompt must be"),
    ],
)
def test_bad_calls_are_refused(prompt, settings, error, cause):
    with pytest.raises(error, match=cause):
        generator().generate(prompt, **settings)


# ---- Text models ----


def test_embeddings_follow_the_recipe_or_the_keywords(capsys):
    tokenizer = byte_tokenizer(is_bert=True)
    save_recipe({"pooling_mode_cls_token": True}, ["Pooling", "Normalize"])
    model = onnxrun.Model(encoder())
    texts = ["a", "longer", "mid"]
    first = np.array([hidden_states(tokenizer.encode(text))[0] for text in texts])
    vectors = onnxrun.TextModel(model).embed(texts, batch_size=2, progress_bar=True)
    np.testing.assert_allclose(vectors, first / np.linalg.norm(first, axis=1)[:, None], atol=1e-5)
    assert "3/3" in capsys.readouterr().err
    chosen = onnxrun.TextModel(
        model, "tokenizer.json", pooling="max", normalize=False, max_length=4
    )
    expected = hidden_states(tokenizer.encode("lo")).max(0)
    np.testing.assert_allclose(chosen.embed("longer"), expected, atol=1e-4)
    assert (chosen.facts.truncated_count, chosen.facts.tokens) == (1, "input_ids")


@pytest.mark.parametrize(("batch_size", "runs"), [(None, 2), (4, 1)])
def test_short_texts_are_not_padded_to_a_long_one_unless_the_batch_is_chosen(batch_size, runs):
    byte_tokenizer(is_bert=True)
    model = onnxrun.Model(encoder())
    onnxrun.TextModel(model).embed(["a", "x" * 100, "bc", "def"], batch_size=batch_size)
    assert model.counters["runs"] == runs


def test_inputs_are_padded_on_the_right():
    byte_tokenizer(is_bert=True)
    inputs = onnxrun.TextModel(onnxrun.Model(encoder())).make_inputs(["a", "bc"], ["d", "e"])
    assert inputs["attention_mask"].tolist() == [[1, 1, 1, 1, 1, 0], [1] * 6]
    assert inputs["token_type_ids"].tolist() == [[0, 0, 0, 1, 1, 0], [0, 0, 0, 0, 1, 1]]
    assert inputs["input_ids"].dtype == np.int32
    with pytest.raises(onnxrun.InputError, match="equally long"):
        onnxrun.TextModel(onnxrun.Model(encoder(has_mask=False))).make_inputs(["a", "bc"])
