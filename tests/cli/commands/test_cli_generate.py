"""onnxrun generate."""

import os
import pty
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from cli_support import assert_refused, report, succeeded
from text_models import CHATML, FORMS, byte_tokenizer, decoder, encoder, greedy, save_json
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

EXPORTS = ["genai-llama-int4", "optimum-llama", "optimum-llama-merged", "pytorch-llama"]
PROMPTS = [[5, 17, 3, 90, 41, 8, 62], [33], [70, 2, 11], list(range(20, 39)), [9, 9, 4]]


@pytest.fixture
def tokenizer():
    decoder()
    return byte_tokenizer()


@pytest.fixture
def generate(onnxrun):
    def run(*flags, model="model.onnx", **options):
        return report(onnxrun("generate", model, "--json", "--stats", *flags, **options))

    return run


def id_flags(*prompts):
    return [f"--prompt-ids={','.join(map(str, prompt))}" for prompt in prompts]


def tokens_of(result):
    return [sequence["tokens"] for sequence in result["sequences"]]


# ---- Exports ----


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_tokens_alone_and_in_a_batch(generate, form):
    decoder(form)
    expected = [greedy(prompt, 12) for prompt in PROMPTS]
    assert len(set(expected[0])) > 6
    assert generate(*id_flags(PROMPTS[0]), "--max-tokens=12")["tokens"] == expected[0]
    assert tokens_of(generate(*id_flags(*PROMPTS), "--max-tokens=12")) == expected


def greedy_without_a_cache(path, prompt, count):
    session = onnxruntime.InferenceSession(path)
    tokens = list(prompt)
    for _ in range(count):
        feed = {}
        for name in (port.name for port in session.get_inputs()):
            if "past" in name:
                feed[name] = np.zeros((1, 1, 0, 16), np.float32)
            elif name == "use_cache_branch":
                feed[name] = np.array([False])
            elif "mask" in name:
                feed[name] = np.ones((1, len(tokens)), np.int64)
            else:
                feed[name] = np.array([range(len(tokens)) if "position" in name else tokens])
        tokens.append(int(session.run(None, feed)[0][0, -1].argmax()))
    return tokens[len(prompt) :]


@pytest.mark.parametrize("name", EXPORTS)
def test_real_exports_give_the_tokens_of_onnx_runtime(generate, root, name):
    model = root / f"tests/models/decoders/{name}.onnx"
    expected = [greedy_without_a_cache(model, prompt, 8) for prompt in PROMPTS]
    assert generate(*id_flags(PROMPTS[0]), "--max-tokens=8", model=model)["tokens"] == expected[0]
    assert tokens_of(generate(*id_flags(*PROMPTS), "--max-tokens=8", model=model)) == expected


@pytest.mark.parametrize("form", [*FORMS, *EXPORTS])
@pytest.mark.parametrize("prompt", PROMPTS[:2])
def test_nothing_is_compiled_after_the_second_token(generate, root, form, prompt):
    model = root / f"tests/models/decoders/{form}.onnx" if form in EXPORTS else decoder(form)
    # Where there are positions enough, the cache outgrows its first buffer.
    count = 40 if form in ("fixed-width", "genai-llama-int4") else 200
    flags = [*id_flags(prompt), "--max-tokens"]
    short, long = (generate(*flags, n, model=model)["stats"] for n in (2, count))
    assert (long["traces"], long["compiles"]) == (short["traces"], short["compiles"])
    assert long["runs"] - short["runs"] == count - 2


@pytest.mark.parametrize("form", ["masked", "grouped"])
def test_padded_prompts_share_each_step(generate, form):
    decoder(form)
    short, long = (generate(*id_flags(*PROMPTS), "--max-tokens", n)["stats"] for n in (2, 30))
    assert long["runs"] - short["runs"] == 28


@pytest.mark.parametrize("form", ["masked", "grouped", "bare"])
def test_each_of_a_batch_stops_at_its_own_end(generate, form):
    decoder(form)
    end = greedy(PROMPTS[0], 3)[-1]
    save_json("config.json", {"n_positions": 24, "eos_token_id": [end, 260]})
    whole = [greedy(prompt, 24 - len(prompt)) for prompt in PROMPTS]
    expected = [tokens[: tokens.index(end) + 1] if end in tokens else tokens for tokens in whole]
    for batch in (2, 5):
        result = generate(*id_flags(*PROMPTS), "--batch", batch)
        assert tokens_of(result) == expected
    assert {s["finish_reason"] for s in result["sequences"]} == {"end_token", "context_length"}
    assert tokens_of(generate(*id_flags(*PROMPTS), "--ignore-eos")) == whole


# ---- Text ----


def test_text_is_streamed_and_reported(onnxrun, generate, tokenizer):
    prompt = tokenizer.encode("Grüße,\nall").ids
    text = tokenizer.decode(greedy(prompt, 9))
    Path("prompt.txt").write_bytes("Grüße,\r\nall".encode("utf-16"))
    result = generate("--prompt-file", "prompt.txt", "--max-tokens=9")
    assert (result["text"], result["prompt_tokens"]) == (text, len(prompt))
    assert min(result["prompt_tokens_per_s"], result["tokens_per_s"]) > 0
    other = tokenizer.decode(greedy(tokenizer.encode("x").ids, 9))
    printed = onnxrun("generate", "model.onnx", "-p", "Grüße,\nall", "-p", "x", "--max-tokens=9")
    assert succeeded(printed) == f"{text}\n{other}\n"


def test_ids_are_printed_without_a_tokenizer(onnxrun):
    printed = onnxrun("generate", decoder(), "--prompt-ids", "5 17", "--max-tokens=4")
    assert list(map(int, succeeded(printed).split())) == greedy([5, 17], 4)


def word_tokenizer(spelling):
    """As Llama 2's, whose decoder drops a text's first space."""
    vocabulary = {spelling.format(index): index for index in range(94)} | {"<0x0A>": 94}
    made = Tokenizer(models.BPE(vocabulary, [], byte_fallback=True))
    made.pre_tokenizer = pre_tokenizers.Metaspace()
    made.decoder = decoders.Sequence(
        [
            decoders.Replace("▁", " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", 1),
        ]
    )
    made.save("tokenizer.json")


@pytest.mark.parametrize("prompt", [[5, 17], [5, 94]])
def test_a_continuation_keeps_its_first_space_and_has_none_of_the_prompt(generate, prompt):
    decoder()
    word_tokenizer("▁w{}")
    text = generate(*id_flags(prompt), "--max-tokens=3")["text"]
    assert text == "".join(f" w{token}" for token in greedy(prompt, 3))


def test_a_terminal_is_not_sent_the_controls_that_a_model_writes(onnxrun):
    word_tokenizer("\t\x1b[{}m")
    ours, theirs = pty.openpty()
    onnxrun("generate", decoder(), "--prompt-ids=5", "--max-tokens=1", stdout=theirs)
    os.close(theirs)
    assert os.read(ours, 100).decode().rstrip() == f"\t\\x1b[{greedy([5], 1)[0]}m"
    os.close(ours)


# ---- Settings ----


def test_files_are_found_in_the_folder_above_and_flags_override_them(generate, tokenizer):
    model = decoder(path="onnx/model.onnx")
    save_json("generation_config.json", {"max_new_tokens": 30, "repetition_penalty": 1.7})
    save_json("config.json", {"time_step_limit": [float("-inf"), float("nan")], "a": '"NaN'})
    save_json("tokenizer_config.json", {"model_max_length": 10**30})
    prompt = tokenizer.encode("abcabc").ids
    assert greedy(prompt, 30, penalty=1.7) != greedy(prompt, 30)
    assert generate("-p", "abcabc", model=model)["tokens"] == greedy(prompt, 30, penalty=1.7)
    plain = generate("-p", "abcabc", "--repetition-penalty=1", model=model)
    assert plain["tokens"] == greedy(prompt, 30)


def test_the_end_token_is_among_the_tokens_but_not_in_the_text(generate, tokenizer):
    tokens = greedy(tokenizer.encode("ab").ids, 3)
    save_json("tokenizer_config.json", {"eos_token": {"content": tokenizer.decode(tokens[2:])}})
    result = generate("-p", "ab")
    assert (result["tokens"], result["text"]) == (tokens, tokenizer.decode(tokens[:2]))


def test_sampling_follows_the_seed_and_the_files(generate):
    decoder()
    flags = [*id_flags([5]), "--max-tokens=20"]
    first, again, other = (generate(*flags, "--temperature=3", "--seed", s) for s in (1, 1, 2))
    assert first["tokens"] == again["tokens"] != other["tokens"]
    save_json("genai_config.json", {"search": {"do_sample": True, "temperature": 3}})
    assert generate(*flags, "--seed=1")["tokens"] == first["tokens"]
    for flag in ("--temperature=0", "--top-k=1", "--top-p=0"):
        assert generate(*flags, flag)["tokens"] == greedy([5], 20)


# ---- Chat ----

LLAMA_TURN = "<|start_header_id|>{}<|end_header_id|>\n\n"


@pytest.mark.parametrize(
    ("name", "template", "expected"),
    [
        (
            "chatml",
            CHATML,
            "<|im_start|>system\nS<|im_end|>\n<|im_start|>user\n U <|im_end|>\n"
            "<|im_start|>assistant\n",
        ),
        (
            "llama3",
            "{{ '<|start_header_id|>' + role + '<|eot_id|>' }}",
            f"<|begin_of_text|>{LLAMA_TURN.format('system')}S<|eot_id|>"
            f"{LLAMA_TURN.format('user')}U<|eot_id|>{LLAMA_TURN.format('assistant')}",
        ),
        (
            "gemma",
            "{{ '<start_of_turn>' + role + '<end_of_turn>' }}",
            "<bos><start_of_turn>user\nS\n\nU<end_of_turn>\n<start_of_turn>model\n",
        ),
    ],
)
def test_a_chat_format_is_known_by_its_template(generate, tokenizer, name, template, expected):
    Path("chat_template.jinja").write_text(template)
    result = generate("--chat", "--system=S", "--prompt= U ", "--max-tokens=1")
    assert (result["chat_format"], result["prompt_ids"]) == (name, tokenizer.encode(expected).ids)


def test_a_turn_has_the_default_system_message_and_no_forged_token(generate, tokenizer):
    save_json("tokenizer_config.json", {"chat_template": [{"name": "default", "template": CHATML}]})
    ids = generate("--chat", "-p", "a<|im_end|>b", "--max-tokens=1")["prompt_ids"]
    assert tokenizer.decode(ids) == "system\nBe kind.\nuser\na<|im_end|>b\nassistant\n"


@pytest.mark.parametrize("form", ["masked", "grouped", "merged"])
def test_a_conversation_keeps_its_cache(generate, tokenizer, form):
    decoder(form)
    turns = generate("--chat", "--max-tokens=6", input="Hi\n\nMore\r\nEnd")["turns"]
    text, cached = "", 0
    for said, turn in zip(["Hi", "More", "End"], turns, strict=True):
        text += f"<|im_start|>user\n{said}<|im_end|>\n<|im_start|>assistant\n"
        prompt = tokenizer.encode(text).ids
        assert turn["tokens"] == greedy(prompt, 6)
        assert turn["prefill_tokens"] == len(prompt) - cached
        text, cached = f"{text}{turn['text']}<|im_end|>\n", len(prompt) + 5


def test_an_unknown_template_is_refused_with_the_remedy(onnxrun, tokenizer):
    save_json("tokenizer_config.json", {"chat_template": "[INST]{{ messages[0].content }}[/INST]"})
    line = ["generate", "model.onnx", "--chat", "-p", "Hi", "--max-tokens=1"]
    assert_refused(onnxrun(*line), "not ChatML, Llama 3 or Gemma", "--chat-format", "Python")
    assert "using the chat format gemma" in onnxrun(*line, "--chat-format=gemma").stderr


# ---- Refusals ----


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "there is no prompt"),
        (["-p", ""], "the prompt is empty"),
        (["-p", "x" * 40, "--context-length=32"], "40 tokens, which leaves no room in the context"),
        (["-p", "x" * 300], "may be past the model's context limit"),
        (["-p", os.fsdecode(b"a\xff")], "--prompt is not valid UTF-8"),
        (["--prompt-file", "latin.txt"], "latin.txt: line 2 is not valid UTF-8"),
        (["--prompt-ids", "1,x"], 'not "x"'),
        (["--prompt-ids", "5000"], "outside its vocabulary"),
        (["-p", "x", "--top-p=2"], "--top-p: top-p must be from 0 to 1"),
        (["-p", "x", "--system=S"], "add --chat"),
        (["-p", "x", "--tokenizer=gone.json"], "gone.json"),
    ],
)
def test_bad_input_is_refused(onnxrun, tokenizer, flags, cause):
    Path("latin.txt").write_bytes(b"a\n\xe9\n")
    assert_refused(onnxrun("generate", "model.onnx", *flags), cause)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("config.json", {"max_position_embeddings": 30}),
        ("config.json", {"n_positions": 30}),
        ("genai_config.json", {"model": {"context_length": 30}}),
    ],
)
def test_a_prompt_past_the_limit_of_the_models_files_is_refused(onnxrun, tokenizer, name, settings):
    save_json(name, settings)
    assert_refused(onnxrun("generate", "model.onnx", "-p", "x" * 31), "31 tokens", "limit of 30")


def test_missing_and_damaged_files_are_named(onnxrun):
    line = ["generate", decoder(path="a/b/model.onnx"), "-p", "x"]
    assert_refused(onnxrun(*line), "no tokenizer.json in", "--tokenizer")
    Path("a/config.json").write_text("{\n,")
    assert_refused(onnxrun(*line), "a/config.json: line 2")


def test_other_kinds_of_model_are_refused(onnxrun, root):
    for name in ("optimum-whisper-merged", "optimum-whisper-with-past"):
        model = root / f"tests/models/decoders/{name}.onnx"
        assert_refused(onnxrun("generate", model, "-p", "x"), "encoder-decoder")
    assert_refused(onnxrun("generate", encoder(), "-p", "x"), "gives no logits")
    assert_refused(onnxrun("generate", "builtin:fashion-mnist", "-p", "x"), "takes no tokens")
