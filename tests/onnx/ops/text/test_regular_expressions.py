"""Random patterns against ONNX Runtime, which has RE2, and unusual ones against Python."""

import itertools
import re

import numpy as np
import pytest
from classical_models import strings
from small_models import MICROSOFT, assert_gives, by_onnxruntime, model, node

ATOMS = [*"abAé.", r"\w", r"\W", r"\n", r"\x61", r"\pL", "[^a]", "[]b-é]", "[[:upper:] ]", r"\."]
ASSERTIONS = ["^", "$", r"\A", r"\z", r"\b"]
REPEATS = ["", "", "", "*", "+", "?", "*?", "{2}", "{0,2}", "{2,}", "{0}"]
GROUPS = ["(", "(?:", "(?i:", "(?s:", "(?m:", "((?i)", "(?-i:"]
SHORT = ["".join(text) for size in range(4) for text in itertools.product("abAÉ \n", repeat=size)]


def pattern(random, depth=2):
    def item():
        kind = random.random()
        if kind < 0.12:
            return random.choice(ASSERTIONS)
        if depth and kind < 0.4:
            return f"{random.choice(GROUPS)}{pattern(random, depth - 1)}){random.choice(REPEATS)}"
        return random.choice(ATOMS) + random.choice(REPEATS)

    return "|".join(
        "".join(item() for _ in range(random.integers(4))) for _ in range(random.integers(1, 4))
    )


def each_of(operator, x, settings):
    names = [f"y{i}" for i in range(len(settings))]
    nodes = [node(operator, "x", y, **own) for y, own in zip(names, settings, strict=True)]
    return model(nodes, {"x": x}, " ".join(names), opset=20)


def test_random_patterns_match_what_they_do_in_onnxruntime(onnxrun, tmp_path):
    random = np.random.default_rng(0)
    x = strings(*SHORT, *("".join(random.choice(SHORT, 3)) for _ in range(100)))
    proto = each_of("RegexFullMatch", x, [{"pattern": pattern(random)} for _ in range(150)])
    assert_gives(onnxrun, tmp_path, proto, ({"x": x}, by_onnxruntime(proto, {"x": x})))


def test_random_patterns_match_long_text_as_they_do_in_onnxruntime(onnxrun, tmp_path):
    """A prefix is tried first, and each pattern is moved to where that ends."""
    random = np.random.default_rng(1)
    x = strings(*("b" * 30 + text + "\t" + "é" * 60 for text in SHORT))
    patterns = [f"b{{30}}(?:{pattern(random)})\té*" for _ in range(150)]
    proto = each_of("RegexFullMatch", x, [{"pattern": text} for text in patterns])
    assert_gives(onnxrun, tmp_path, proto, ({"x": x}, by_onnxruntime(proto, {"x": x})))


@pytest.mark.parametrize("text", ["(?s).*", "(?:a|[^x])*", "(?x)[^x]* # A comment", r"[^x]*\Q"])
def test_text_that_is_not_utf8_matches_nothing(onnxrun, tmp_path, text):
    broken = (b"\xc3", b"\x80", b"\xc0\xaf", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\xff")
    sides = list(itertools.product((b"", "aé".encode(), ("a" + "日" * 900).encode()), repeat=2))
    x = strings(*(left + part + right for part in (b"", *broken) for left, right in sides))
    proto = each_of("RegexFullMatch", x, [{"pattern": text}])
    assert_gives(onnxrun, tmp_path, proto, ({"x": x}, [np.arange(x.size) < len(sides)]))


def test_tokens_are_the_longest_of_the_leftmost_matches(onnxrun, tmp_path):
    x = strings("ab abab é日本 a_b x", "", "bbb\nab\naab", "é" * 9 + "ab")
    settings = {"domain": MICROSOFT, "mark": 0, "mincharnum": 1, "pad_value": "#"}
    patterns = ["a|ab|abab", r"\b\w\w+\b", "(?m)^a+b$", "[^ab ]+", "é{2,4}", "(ab)+ ?", r"b\B"]
    patterns += ["a?(ab)?b", "[ab]+?", "a*[ab]{1,2}b?", r"\w*a\b|b"]
    proto = each_of("Tokenizer", x, [settings | {"tokenexp": text} for text in patterns])
    assert_gives(onnxrun, tmp_path, proto, ({"x": x}, by_onnxruntime(proto, {"x": x})))


def drawn(alphabet, size, count):
    random = np.random.default_rng(0)
    return ["".join(random.choice(list(alphabet), size)) for _ in range(count)]


def with_doubles(count):
    letters = [chr(0x4E00 + i) for i in range(count)]
    texts = [*(2 * letter for letter in letters), *map("".join, itertools.pairwise(letters))]
    return "|".join(f"{letter}{{2}}" for letter in letters), texts


UNUSUAL = {
    "a late choice": ("[ab]*a[ab]{11}", drawn("ab", 400, 40)),
    "many alternatives": with_doubles(300),
    "nested counts": ("(a{90}){90}b?", ["a" * 8100, "a" * 8099]),
    "more than the JIT's stack": ("(a|b)*", ["ab" * 4000, "ab" * 4000 + "c"]),
    "a lookahead": ("(?!ab)[ab]+", ["ab", "ba", "aab"]),
    "a brace that repeats nothing": ("a{b}", ["a{b}", "a"]),
}


@pytest.mark.parametrize("name", UNUSUAL)
def test_an_unusual_pattern_matches(onnxrun, tmp_path, name):
    text, subjects = UNUSUAL[name]
    x = strings(*subjects)
    expected = np.array([bool(re.fullmatch(text, subject)) for subject in subjects])
    proto = each_of("RegexFullMatch", x, [{"pattern": text}])
    assert_gives(onnxrun, tmp_path, proto, ({"x": x}, [expected]))
