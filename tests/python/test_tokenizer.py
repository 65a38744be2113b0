"""onnxrun.Tokenizer against Hugging Face's `tokenizers`."""

import base64
import functools
import gzip
import itertools
import json
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tiny_tokenizers
import tokenizers
from tiny_tokenizers import CHARSMAP, FAMILIES, LINES, LLAMA3_WORDS, awkward_texts

import onnxrun

each_family = pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)


@functools.cache
def file_of(family):
    return family(LINES, 900)


def load(file):
    return onnxrun.Tokenizer(json.dumps(file).encode())


def load_both(file):
    return load(file), tokenizers.Tokenizer.from_str(json.dumps(file))


def columns(encodings):
    return [(list(e.ids), list(e.type_ids), list(e.attention_mask)) for e in encodings]


def check_ids(file, texts=None):
    ours, theirs = load_both(file)
    for text in texts or awkward_texts():
        assert ours.encode(text).ids.tolist() == theirs.encode(text).ids, ascii(text)


def check_decoding(file):
    ours, theirs = load_both(file)
    chance = random.Random(0)
    rows = [theirs.encode(text).ids for text in LINES]
    rows += [chance.choices(range(ours.vocabulary_size + 2), k=7) for _ in range(150)]
    for row, skips in itertools.product(rows, (True, False)):
        expected = theirs.decode(row, skip_special_tokens=skips)
        assert ours.decode(row, skips) == expected, row
        assert "".join(ours.decode_stream(row, skips)) == expected, row


# ---- Whole tokenizers ----


@each_family
@pytest.mark.parametrize("adds", [True, False])
def test_texts_and_pairs_get_the_same_ids(family, adds):
    ours, theirs = load_both(file_of(family))
    texts = awkward_texts()
    assert columns(ours.encode_batch(texts, add_special_tokens=adds)) == columns(
        theirs.encode(text, add_special_tokens=adds) for text in texts
    )
    assert columns(ours.encode_batch(texts, texts[::-1], add_special_tokens=adds)) == columns(
        theirs.encode(*pair, add_special_tokens=adds)
        for pair in zip(texts, texts[::-1], strict=True)
    )


@each_family
def test_special_tokens_can_be_taken_as_text(family):
    ours, theirs = load_both(file_of(family))
    theirs.encode_special_tokens = True
    plain = ours.encode(LINES[-1], match_special_tokens=False).ids.tolist()
    assert plain == theirs.encode(LINES[-1]).ids != ours.encode(LINES[-1]).ids.tolist()


@each_family
def test_any_ids_decode_to_the_same_text(family):
    check_decoding(file_of(family))


@each_family
def test_the_vocabulary_is_the_same(family):
    ours, theirs = load_both(file_of(family))
    vocabulary = theirs.get_vocab()
    assert ours.vocabulary_size == max(vocabulary.values()) + 1
    assert {token: ours.token_to_id(token) for token in vocabulary} == vocabulary
    added = {number: token.content for number, token in theirs.get_added_tokens_decoder().items()}
    for token, number in vocabulary.items():
        assert ours.id_to_token(number) == added.get(number, token)
    assert ours.token_to_id("no such token") is ours.id_to_token(-1) is None
    assert [ours.is_special(vocabulary[token]) for token in ("<s>", "<left>")] == [True, False]


@each_family
@pytest.mark.parametrize("unit", ["a", "long", "\u0301\u0316", " ", "世界"])
def test_a_megabyte_without_a_break_is_encoded(family, unit):
    """Quadratic work would not end."""
    ours, theirs = load_both(file_of(family))
    assert ours.encode(unit * 2000).ids.tolist() == theirs.encode(unit * 2000).ids
    assert len(ours.encode(unit * (2**20 // len(unit.encode())))) >= len(ours.encode(unit * 2000))


@pytest.mark.parametrize("length", [5, 30, 3000])
def test_merges_in_any_order_are_applied_by_rank(length):
    chance = random.Random(length)
    tokens = ["".join(t) for size in range(1, 6) for t in itertools.product("ab", repeat=size)]
    merges = [[token[:cut], token[cut:]] for token in tokens for cut in range(1, len(token))]
    model = component("BPE", vocab={token: number for number, token in enumerate(tokens)})
    for _ in range(10):
        texts = ["".join(chance.choices("aab", k=length)) for _ in range(5)]
        check_ids({"model": model | {"merges": chance.sample(merges, 100)}}, texts)


@pytest.mark.parametrize("fuses", [True, False])
@pytest.mark.parametrize("unknown", ["<unk>", None])
def test_bpe_without_some_of_its_bytes(fuses, unknown):
    file = file_of(tiny_tokenizers.llama2)
    vocab = {t + "?" * t.startswith("<0xD"): n for t, n in file["model"]["vocab"].items()}
    model = file["model"] | {"vocab": vocab, "fuse_unk": fuses, "unk_token": unknown}
    check_ids(file | {"model": model})


def test_a_stream_gives_each_character_once_it_is_whole():
    tokenizer = load(revealing(decoder={"type": "ByteLevel"}, normalizer={"type": "ByteLevel"}))
    ids = tokenizer.encode("a你👍").ids
    assert list(tokenizer.decode_stream(ids)) == ["a", "你", "👍"]
    assert list(tokenizer.decode_stream(ids[:-1])) == ["a", "你", "\ufffd"]
    llama = load(file_of(tiny_tokenizers.llama2))
    assert list(llama.decode_stream(map(llama.token_to_id, "▁a▁e"))) == ["a", " ", "e"]


def test_threads_share_a_tokenizer():
    tokenizer = load(file_of(tiny_tokenizers.llama3))
    texts = awkward_texts() * 4
    with ThreadPoolExecutor(4) as pool:
        assert columns(pool.map(tokenizer.encode, texts)) == columns(tokenizer.encode_batch(texts))


# ---- Each component ----


def revealing(**components):
    """A tokenizer whose ids show each character and the end of each word."""
    characters = [chr(code) for code in range(0x144)]
    tokens = [f"<0x{byte:02X}>" for byte in range(256)] + characters + [c + "$" for c in characters]
    model = {"type": "BPE", "merges": [], "byte_fallback": True}
    model["vocab"] = {token: number for number, token in enumerate(tokens)}
    model["end_of_word_suffix"] = "$" if "pre_tokenizer" in components else None
    return {"model": model} | components


def component(kind, **fields):
    return {"type": kind} | fields


def replace(kind, pattern, content):
    return component("Replace", pattern={kind: pattern}, content=content)


def metaspace(scheme, splits=True):
    return component("Metaspace", replacement="▁", prepend_scheme=scheme, split=splits)


def split(kind, pattern, behavior="Isolated", inverts=False):
    return component("Split", pattern={kind: pattern}, behavior=behavior, invert=inverts)


def name_of(part):
    return "-".join(ascii(value)[:30] for value in part.values())


BEHAVIORS = ["Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"]
BERT_FLAGS = ["clean_text", "handle_chinese_chars", "strip_accents", "lowercase"]
NORMALIZERS = [
    *map(
        component, ["NFC", "NFD", "NFKC", "NFKD", "Lowercase", "StripAccents", "Nmt", "ByteLevel"]
    ),
    *(component("BertNormalizer", **{f: f == on for f in BERT_FLAGS}) for on in BERT_FLAGS),
    component("Strip", strip_left=True, strip_right=False),
    component("Strip", strip_left=False, strip_right=True),
    component("Prepend", prepend="▁"),
    component("Precompiled", precompiled_charsmap=base64.b64encode(CHARSMAP).decode()),
    replace("String", "..", "…"),
    replace("String", " ", ""),
    replace("Regex", r"\s+", " "),
    replace("Regex", "a*", "-"),
]
PRE_TOKENIZERS = [
    *map(component, ["BertPreTokenizer", "Whitespace", "WhitespaceSplit"]),
    *(
        component("ByteLevel", add_prefix_space=adds, use_regex=splits, trim_offsets=True)
        for adds, splits in itertools.product((True, False), repeat=2)
    ),
    *(metaspace(s, splits) for s in ("always", "first", "never") for splits in (True, False)),
    component("Metaspace", replacement="_", add_prefix_space=True),
    *(component("Digits", individual_digits=apart) for apart in (True, False)),
    *(component("Punctuation", behavior=behavior) for behavior in BEHAVIORS),
    *(
        split(*pattern, behavior, inverts)
        for pattern in (("String", " "), ("Regex", "[.a]*"))
        for behavior in BEHAVIORS
        for inverts in (True, False)
    ),
    component("CharDelimiterSplit", delimiter="a"),
    component("FixedLength", length=3),
    component("Sequence", pretokenizers=[component("WhitespaceSplit"), metaspace("first")]),
]
# Where Oniguruma and PCRE2 differ.
EXPRESSIONS = r"""
    \s+ \S+ [^\S\n]+ \w+ \W+ [\w-]+ [^\W\d]+ \b \B. \h+ \d+ \v ^. .$ (?m:\r.) a{,2} \p{N}{1,3}+
    a{2}?. \p{L}++ \p{Han}+ \p{Katakana}+ \p{^L}+ \P{Letter}+ [[:space:][:digit:]]+ [[:punct:]]+
    \p{Punct}+ [[:graph:]]+ [^(\s|[.,!?…。،])]+ [\p{L}&&[^\p{Han}a-e]]+ [a[^\p{L}]]+ \u00e9 \{|}
    [^[^a-z]&&[^0-9]]+ [\u4e00-\u9fa5\x{3040}-\x{30ff}]+ [!-/:-~]+ [\p{P}\$\+<=>\^~\|]+ []a-]+
    [[:print:]]+ (?<=a)a|(?<!\s)\s
"""
STRIP = component("Strip", content="a", start=2, stop=0)
DECODERS = [
    [],
    [component("WordPiece", prefix="a", cleanup=False)],
    [component("CTC", pad_token="a", word_delimiter_token="e", cleanup=True)],
    [metaspace("never")],
    [STRIP],
    [component("Fuse"), STRIP],
    [component("Fuse"), metaspace("always")],
    [component("Fuse"), replace("Regex", "▁+|>.", "_"), component("BPEDecoder", suffix="e")],
    [component("ByteFallback"), component("Fuse"), replace("String", "\ufffd\ufffd", "?")],
]


@pytest.mark.parametrize("normalizer", NORMALIZERS, ids=name_of)
def test_a_normalizer(normalizer):
    check_ids(revealing(normalizer=normalizer))
    check_ids(revealing(normalizer=normalizer, pre_tokenizer=metaspace("first")))


@pytest.mark.parametrize("pre_tokenizer", PRE_TOKENIZERS, ids=name_of)
def test_a_pre_tokenizer(pre_tokenizer):
    check_ids(revealing(pre_tokenizer=pre_tokenizer))


@pytest.mark.parametrize("expression", [LLAMA3_WORDS, *EXPRESSIONS.split()], ids=ascii)
def test_a_regular_expression(expression):
    check_ids(revealing(pre_tokenizer=split("Regex", expression)))


@pytest.mark.parametrize("steps", DECODERS, ids=lambda steps: "-".join(s["type"] for s in steps))
def test_a_decoder(steps):
    decoder = component("Sequence", decoders=steps)
    check_decoding(file_of(tiny_tokenizers.llama2) | {"decoder": decoder})


def test_a_decoder_strips_the_end_of_the_whole_text():
    steps = [component("Fuse"), STRIP | {"stop": 1}]
    tokenizer = load(revealing(decoder=component("Sequence", decoders=steps)))
    assert "".join(tokenizer.decode_stream(tokenizer.encode("aaabaa").ids)) == "aba"


# ---- Truncation and padding ----


@pytest.mark.parametrize("direction", ["left", "right"])
@pytest.mark.parametrize("strategy", ["longest_first", "only_first", "only_second"])
def test_the_files_truncation(strategy, direction):
    _, theirs = load_both(file_of(tiny_tokenizers.bert))
    for limit in (3, 8, 9):
        theirs.enable_truncation(limit, strategy=strategy, direction=direction)
        ours = onnxrun.Tokenizer(theirs.to_str().encode())
        for sizes in itertools.product(range(8), repeat=2):
            pair = [" ".join("abcdefgh"[:size]) for size in sizes]
            try:
                expected = theirs.encode(*pair)
            except Exception:
                with pytest.raises(onnxrun.InputError, match="cuts only the"):
                    ours.encode(*pair)
            else:
                encoding = ours.encode(*pair)
                assert columns([encoding]) == columns([expected])
                assert encoding.truncated == sum(sizes) + 3 - len(encoding)


@pytest.mark.parametrize(
    "padding",
    [{}, {"length": 20}, {"pad_to_multiple_of": 8, "direction": "left", "pad_type_id": 5}],
)
def test_the_files_padding(padding):
    _, theirs = load_both(file_of(tiny_tokenizers.bert))
    theirs.enable_padding(pad_id=7, **padding)
    ours = onnxrun.Tokenizer(theirs.to_str().encode())
    texts = awkward_texts()[:12]
    assert columns(ours.encode_batch(texts)) == columns(theirs.encode_batch(texts))
    assert ours.encode("", padding="none").ids.tolist() == [1, 2]


def test_a_call_gives_matrices():
    tokenizer = load(file_of(tiny_tokenizers.bert))
    a, pad = tokenizer.token_to_id("a"), tokenizer.token_to_id("<pad>")
    batch = tokenizer(["a", "a a a a"], max_length=4, padding="left")
    assert batch["input_ids"].tolist() == [[pad, 1, a, 2], [1, a, a, 2]]
    assert batch["attention_mask"].tolist() == [[0, 1, 1, 1], [1, 1, 1, 1]]
    assert batch["input_ids"].dtype == np.int64
    assert tokenizer("a", "a")["token_type_ids"].tolist() == [[0, 0, 0, 1, 1]]
    assert tokenizer("", add_special_tokens=False)["input_ids"].shape == (1, 0)
    assert tokenizer.encode_batch([]) == []


# ---- Files and errors ----


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_file_as_it_may_be_saved(tmp_path, encoding, pack):
    file = file_of(tiny_tokenizers.word_level)
    text = json.dumps(file, ensure_ascii=False, indent=2).replace("\n", "\r\n")
    assert "\ufeff" in text
    (tmp_path / "tokenizer.json").write_bytes(pack(text.encode(encoding)))
    saved = onnxrun.Tokenizer(tmp_path / "tokenizer.json")
    assert columns(saved.encode_batch(LINES)) == columns(load(file).encode_batch(LINES))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"normalizer": component("Sequence", normalizers=[component("New")])}, 'normalizer "New"'),
        ({"pre_tokenizer": component("UnicodeScripts")}, 'pre_tokenizer "UnicodeScripts"'),
        ({"post_processor": component("New")}, 'post_processor "New"'),
        ({"decoder": component("New")}, 'decoder "New"'),
        ({"model": component("New")}, 'model: the type "New"'),
        ({"pre_tokenizer": split("String", " ", "New")}, '"Split": the behavior "New"'),
        ({"pre_tokenizer": split("Regex", r"\p{New}")}, r'pattern "\\p{New}": unknown property'),
    ],
)
def test_what_is_not_known_is_refused_by_name(change, message):
    with pytest.raises(onnxrun.UnsupportedError, match=message):
        load(revealing() | change)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a tokenizer.json"),
        (b"[PAD]\n[UNK]\n", "not a tokenizer.json"),
        (b'{"a": 0}', 'no "model"'),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b'{"model": {"vocab": {"a": 0, "b', "truncated"),
        (b'{"model": {"vocab": {"a": 0}}', "not valid JSON"),
        (b'{"model": {"vocab": {"\xff": 0}}}', "offset 22 is 0xff"),
        (b'{"model": {"vocab": {"a": 0, "b": -1}}}', 'item 2 of "vocab": its id'),
        (b'{"model": {"vocab": {"a": 0}, "merges": ["a a"]}}', '"aa" is not in the vocabulary'),
        (b'{"model": {"vocab": [["a", 0]], "unk_id": 1}}', '"unk_id" is not in'),
        (b'{"model": {"vocab": {}}, "normalizer": {"type": "Prepend"}}', '"prepend" must be a'),
    ],
)
def test_a_damaged_file_is_refused(content, message):
    with pytest.raises(onnxrun.FormatError, match=message):
        onnxrun.Tokenizer(content)


def test_a_pattern_that_would_backtrack_for_ever_is_stopped():
    tokenizer = load(revealing(pre_tokenizer=split("Regex", r"(a|aa)+\d")))
    with pytest.raises(onnxrun.UnsupportedError, match="too hard to match"):
        tokenizer.encode("a" * 200)


def test_bad_text_and_arguments_are_refused():
    tokenizer = load(file_of(tiny_tokenizers.bert))
    with pytest.raises(onnxrun.InputError, match=r"index 1: the pair's second.* offset 3 is 0xe9"):
        tokenizer.encode_batch(["a", "b"], ["c", b"caf\xe9"])
    with pytest.raises(onnxrun.InputError, match="offset 1"):
        tokenizer.encode("a\ud800")
    with pytest.raises(onnxrun.ArgumentError, match="2 special tokens do not fit"):
        tokenizer.encode("a", max_length=1)
    with pytest.raises(onnxrun.ArgumentError, match="2 texts but 1 pairs"):
        tokenizer.encode_batch(["a", "b"], ["c"])
    with pytest.raises(TypeError, match="not one text"):
        tokenizer.encode_batch("ab")
    with pytest.raises(TypeError, match="row of integers"):
        tokenizer.decode([[1]])
    single = component("TemplateProcessing", single=[{"Sequence": {"id": "A"}}])
    with pytest.raises(onnxrun.InputError, match="no template for a pair"):
        load(revealing(post_processor=single)).encode("a", "b")
    with pytest.raises(onnxrun.InputError, match="no unknown token"):
        load({"model": {"vocab": {"a": 0}}}).encode("b")
