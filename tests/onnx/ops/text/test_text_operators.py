"""The operators on strings, beyond the official cases."""

import numpy as np
import onnx
import pytest
from classical_models import lone, strings
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator
from small_models import MICROSOFT, assert_gives, by_onnxruntime, integers, model, node, save

LINES = strings("one, two  three", "", " naïve café,olé ", "x", "日本語 の,,文", "a\0b c")
WORDS = strings("Straße", "ÉCOLE", "école", "\u0131i", "Ⱥⱥ", "the", "THE", "")
TOKENS = {"domain": MICROSOFT, "mark": 0, "mincharnum": 1, "pad_value": "#"}
GRAMS = {
    "mode": "TF",
    "min_gram_length": 1,
    "max_gram_length": 3,
    "max_skip_count": 2,
    "ngram_counts": [0, 2, 6],
    "ngram_indexes": [5, 0, 3, 2, 1, 7],
    "pool_int64s": [0, 1, 0, 1, 2, 2, 0, 1, 2, 1, 1, 1],
}
NUMBERS = np.random.default_rng(0).integers(0, 4, (5, 30))


def one_node(operator, x, **attributes):
    outputs = "y n" if operator == "StringSplit" else "y"
    return lone(operator, x, outputs=outputs, **{"domain": ""} | attributes)


def case(operator, x, **attributes):
    return pytest.param(one_node(operator, x, **attributes), x, id=operator)


def as_in_onnxruntime():
    subjects = strings("ab", "ab\n", "a\nb", "", "é", "aé", "A1_", "αβγ", "a\0b", "a" * 5000)
    patterns = [
        "a|ab",
        "ab$",
        "a.b",
        "(?s)a.b",
        "",
        ".",
        r"\w+",
        r"\pL+",
        r"\p{Greek}*",
        "(?i)a.*?",
    ]
    for pattern in [*patterns, "[[:alpha:]]{2}", r"\Qa\E\x{e9}", "(?P<name>a|b)+", "a\0b"]:
        yield case("RegexFullMatch", subjects, pattern=pattern)
    # Backtracking alone would take longer than the age of the universe.
    yield case("RegexFullMatch", strings("a" * 99, "a" * 99 + "c"), pattern="(a|aa)*b|a*c")
    for mark in (0, 1):
        tokens = TOKENS | {"mark": mark}
        yield case("Tokenizer", LINES.reshape(2, 3), **tokens, tokenexp=r"\pL|\pL+")
        yield case("Tokenizer", LINES, **tokens | {"mincharnum": 3}, tokenexp="[a-z]+")
        yield case("Tokenizer", LINES, **tokens | {"mincharnum": 2}, separators=[",", " +"])
        yield case("Tokenizer", LINES, **tokens, separators=[""])
        yield case("Tokenizer", LINES, **tokens, tokenexp=".")
        yield case("Tokenizer", LINES, **tokens, tokenexp="z")
    for mode in ("TF", "IDF", "TFIDF"):
        yield case("TfIdfVectorizer", NUMBERS, **GRAMS | {"mode": mode})
    yield case("TfIdfVectorizer", np.int32(NUMBERS[0]), **GRAMS | {"min_gram_length": 3})
    yield case("TfIdfVectorizer", NUMBERS[:, :0], **GRAMS)


@pytest.mark.parametrize(("proto", "x"), list(as_in_onnxruntime()))
def test_it_gives_what_onnxruntime_gives(onnxrun, tmp_path, proto, x):
    assert_gives(onnxrun, tmp_path, proto, ({"x": x}, by_onnxruntime(proto, {"x": x})))


@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"maxsplit": 0},
        {"maxsplit": 2},
        {"delimiter": ","},
        {"delimiter": ",", "maxsplit": 1},
        {"delimiter": "a long delimiter"},
        {"delimiter": "é,", "maxsplit": 1},
        {"delimiter": "\0"},
    ],
)
def test_splitting_is_pythons(onnxrun, tmp_path, attributes):
    x = np.append(
        LINES, ["\ta\r\nb", "  ", "12345678", "1234567 9\x08\x0e!,a long delimiter, "]
    ).reshape(2, 5)
    delimiter = attributes.get("delimiter")
    rows = [
        (line if delimiter else line.strip()).split(delimiter, attributes.get("maxsplit", -1))
        for line in x.ravel()
    ]
    counts = integers(*map(len, rows))
    pieces = strings(*(row + [""] * (counts.max() - len(row)) for row in rows))
    expected = [pieces.reshape(2, 5, -1), counts.reshape(2, 5)]
    assert_gives(onnxrun, tmp_path, one_node("StringSplit", x, **attributes), ({"x": x}, expected))


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"case_change_action": "LOWER"}, "straße école école \u0131i ⱥⱥ the the "),
        ({"case_change_action": "UPPER"}, "STRAßE ÉCOLE ÉCOLE II ȺȺ THE THE "),
        ({"stopwords": ["École", "The"]}, "Straße \u0131i Ⱥⱥ "),
        (
            {"stopwords": ["école", "the", ""], "is_case_sensitive": 1},
            "Straße ÉCOLE \u0131i Ⱥⱥ THE",
        ),
    ],
)
def test_case_follows_unicode(onnxrun, tmp_path, attributes, expected):
    proto = one_node("StringNormalizer", WORDS, **attributes)
    assert_gives(onnxrun, tmp_path, proto, ({"x": WORDS}, [strings(*expected.split(" "))]))


def test_weights_belong_to_the_pools_ngrams_and_not_to_columns(onnxrun, tmp_path):
    weights = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]
    (counts,) = by_onnxruntime(one_node("TfIdfVectorizer", NUMBERS, **GRAMS), {"x": NUMBERS})
    counts[:, GRAMS["ngram_indexes"]] *= weights
    proto = one_node("TfIdfVectorizer", NUMBERS, **GRAMS | {"mode": "TFIDF", "weights": weights})
    assert_gives(onnxrun, tmp_path, proto, ({"x": NUMBERS}, [counts]))


def test_other_text_needs_no_other_plan(onnxrun, tmp_path):
    nodes = [
        node("StringNormalizer", "x", "kept", stopwords=["x"], is_case_sensitive=1),
        node("StringSplit", "kept", "pieces n"),
        node("StringConcat", "pieces mark"),
    ]
    proto = model(
        nodes, {"x": LINES}, weights={"mark": strings("!")}, shapes={"x": ["n"]}, opset=20
    )
    feeds = [
        {"x": strings(*lines)}
        for lines in (("a b", "x", "c d e"), ("f g", "h i"), ("j k l m", "n"))
    ]
    runs = [(x, ReferenceEvaluator(proto).run(None, x)) for x in feeds]
    first = assert_gives(onnxrun, tmp_path / "first", proto, runs[0])
    assert assert_gives(onnxrun, tmp_path / "all", proto, *runs)["traces"] == first["traces"]


def faults():
    def fault(cause, operator, x=LINES, **attributes):
        return pytest.param(one_node(operator, x, **attributes), x, cause, id=cause)

    yield fault("missing closing parenthesis", "RegexFullMatch", pattern="(a")
    yield fault("back-references", "RegexFullMatch", pattern=r"(a)\1")
    yield fault("too hard", "RegexFullMatch", strings("a" * 60), pattern=r"(?:a|aa)*\K[bc]")
    yield fault("must hold strings, not int64", "StringSplit", NUMBERS)
    yield fault("one row", "StringNormalizer", LINES.reshape(2, 3))
    for broken in (b"\xc3", b"\x80", b"\xc0\xaf", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\xf8888"):
        x = strings(b"a", broken)
        yield fault("string 1 is not valid UTF-8", "Tokenizer", x, **TOKENS, tokenexp=".")
    yield fault("not valid UTF-8", "StringNormalizer", strings(b"\xff"), case_change_action="LOWER")
    yield fault("separators or tokenexp", "Tokenizer", **TOKENS)
    yield fault("looked up among int64", "TfIdfVectorizer", **GRAMS)
    for cause, change in {
        "whole 2-grams": {"ngram_counts": [0, 2, 5]},
        "whole 1-grams": {"ngram_counts": [0, 99]},
        "ngram_indexes has 1": {"ngram_indexes": [0]},
        "the index -1": {"ngram_indexes": [-1] * 6},
        "weights is [1]": {"weights": [1.0]},
        "min_gram_length": {"min_gram_length": 4},
    }.items():
        yield fault(cause, "TfIdfVectorizer", NUMBERS, **GRAMS | change)


@pytest.mark.parametrize(("proto", "x", "cause"), list(faults()))
def test_a_fault_is_named(onnxrun, tmp_path, proto, x, cause):
    kind = TensorProto.STRING if x.dtype == object else TensorProto.INT64
    onnx.save_tensor(helper.make_tensor("x", kind, x.shape, x.ravel()), tmp_path / "x.pb")
    result = onnxrun("run", save(tmp_path, proto), "-i", tmp_path / "x.pb", timeout=20)
    assert result.returncode == 2
    assert cause in result.stderr.replace(str(tmp_path), "")
