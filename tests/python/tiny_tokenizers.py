"""Small tokenizers of each family, trained by `tokenizers`, and awkward text to try them on.

Run as a script, it writes the smaller ones that tests/models/tokenizers/ keeps for the C tests.
"""

# ruff: noqa: RUF001
import functools
import json
import os
import random
import struct
import sys
from pathlib import Path

from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

# Once it has started threads, each fork of this process would print a warning.
os.environ["TOKENIZERS_PARALLELISM"] = "false"

LINES = [
    "Hello, world! It's 3.14159, isn't it? We'll see: they've DON'T I'M 1234567 ... do not",
    "  two  spaces\tand a tab\r\nthen\n\n\nlines \n ending in spaces   ",
    "naïve café, cafe\u0301, Ångström \u212b, İstanbul, STRASSE ß ǅ ſ's, ΟΔΥΣΣΕΥΣ, x² ½ Ⅷ Ⓐ",
    "Съешь же ещё этих булок; Ταχίστη αλώπηξ",
    "你好，世界。日本語のテキスト、ｶﾀｶﾅﾊﾟ １２３ＡＢ ㈱ 𠀋𪚲",
    "한국어 \u1112\u1161\u11ab \uac00\u11a7 \u1100\u1161",
    "مَرْحَبًا بالعالم ١٢٣ ﷺ שָׁלוֹם",
    "नमस्ते दुनिया क़ि १२३ สวัสดีน้ำ தமிழ்",
    "👩\u200d👩\u200d👧 👍🏽 🇯🇵🇫🇷 ❤\ufe0f ©\ufe0f 1\ufe0f\u20e3",
    "a\u0323\u0307 a\u0307\u0323 q\u0301\u0316\u0301 \u0344 ﬁ ﬃ \u0301",
    "nul\0 \x01\x0b\x0c\x1c\x7f\x85\xa0\xad\u180e\u200b\u2028\u3000\ufeff\ufffd\ue000\U0010ffff",
    'def f(x_1):\n    return {"a": [x_1 ** 2, `$y`]}  # http://a.b/c?d=e&f \\n',
    "▁ ▁▁x ## ##ing Ġ </w> <0x41> | aaaaaaa ....... " + "long" * 30,
    "<s> </s><unk> [CLS][SEP] <mask> a<mask>b  <left>  <right>  x word sword word_ Shout SHOUT <s",
]

SPECIALS = ["<unk>", "<s>", "</s>", "<pad>"]
LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


@functools.cache
def awkward_texts(count=150):
    """The lines, and random splices of them."""
    chance = random.Random(0)
    source = " ".join(LINES)

    def splice():
        starts = chance.choices(range(len(source)), k=chance.randint(1, 8))
        return "".join(source[start : start + chance.choice([1, 1, 2, 5, 12])] for start in starts)

    return ["", " ", "  ", "\n", "a", *LINES, *(splice() for _ in range(count))]


def charsmap(replacements):
    """SentencePiece's precompiled map: a double-array trie, and then the replacements."""
    units, bases, texts = {0: 0}, set(), b""

    def place(position, endings):
        nonlocal texts
        labels = {key[0] if key else 0 for key in endings}
        free = (b for b in range(1, 1 << 20) if not any(b ^ label in units for label in labels))
        base = next(b for b in free if b not in bases)
        bases.add(base)
        units[position] |= (position ^ base) << 10 | (b"" in endings) << 8
        units.update({base ^ label: label for label in labels})
        if b"" in endings:
            units[base] = 1 << 31 | len(texts)
            texts += endings[b""].encode() + b"\0"
        for label in sorted(labels - {0}):
            place(base ^ label, {k[1:]: v for k, v in endings.items() if k[:1] == bytes([label])})

    place(0, {key.encode(): text for key, text in replacements.items()})
    trie = b"".join(struct.pack("<I", units.get(i, 1 << 31)) for i in range((max(units) | 255) + 1))
    return struct.pack("<I", len(trie)) + trie + texts


CHARSMAP = charsmap(
    {"ﬁ": "fi", "e\u0301": "é", "\xa0": " ", "\x01": "", "\r": " ", "²": "2", "Ａ": "A", "ｶ": "カ"}
)


def trained(model, trainer, lines, **components):
    tokenizer = Tokenizer(model)
    for name, component in components.items():
        setattr(tokenizer, name, component)
    tokenizer.train_from_iterator(lines * 2, trainer)
    tokenizer.add_special_tokens([AddedToken("<mask>", lstrip=True, normalized=False)])
    tokenizer.add_tokens(
        [
            AddedToken("<left>", lstrip=True, normalized=False),
            AddedToken("<right>", rstrip=True, normalized=False),
            AddedToken("word", single_word=True),
            AddedToken("Shout", normalized=True),
            AddedToken("<s", normalized=False),
            AddedToken("世界。", normalized=False),
        ]
    )
    return json.loads(tokenizer.to_str())


def template():
    return processors.TemplateProcessing(
        single="<s> $A", pair="<s> $A </s>:1 $B:1 </s>:2", special_tokens=[("<s>", 1), ("</s>", 2)]
    )


def bpe_trainer(size, **options):
    options = {"special_tokens": SPECIALS} | options
    return trainers.BpeTrainer(vocab_size=size, show_progress=False, **options)


def gpt2(lines, size):
    file = trained(
        models.BPE(),
        bpe_trainer(size),
        lines,
        pre_tokenizer=pre_tokenizers.ByteLevel(add_prefix_space=True),
        post_processor=processors.RobertaProcessing(("</s>", 2), ("<s>", 1)),
        decoder=decoders.ByteLevel(),
    )
    # As older files have it.
    file["model"]["merges"] = [" ".join(pair) for pair in file["model"]["merges"]]
    del file["model"]["type"]
    return file


def llama3(lines, size):
    words = pre_tokenizers.Split(Regex(LLAMA3_WORDS), "isolated")
    spelling = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    file = trained(
        models.BPE(ignore_merges=True),
        bpe_trainer(size),
        lines,
        normalizer=normalizers.NFC(),
        pre_tokenizer=pre_tokenizers.Sequence([words, spelling]),
        post_processor=processors.Sequence([processors.ByteLevel(), template()]),
        decoder=decoders.ByteLevel(),
    )
    # So that some words are tokens that no merge makes.
    del file["model"]["merges"][::3]
    return file


def byte_tokens(size):
    return [f"<0x{byte:02X}>" for byte in (range(256) if size > 256 else "é你".encode())]


def without_added_bytes(file):
    file["added_tokens"] = [t for t in file["added_tokens"] if not t["content"].startswith("<0x")]
    return file


def llama2(lines, size):
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    file = trained(
        models.BPE(unk_token="<unk>", fuse_unk=True, byte_fallback=True),
        bpe_trainer(size, special_tokens=SPECIALS + byte_tokens(size), limit_alphabet=size // 8),
        lines,
        normalizer=normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]),
        post_processor=template(),
        decoder=decoders.Sequence([*steps, decoders.Strip(" ", 1, 0)]),
    )
    return without_added_bytes(file)


def affixed(lines, size):
    affixes = {"continuing_subword_prefix": "##", "end_of_word_suffix": "</w>"}
    return trained(
        models.BPE(unk_token="<unk>", **affixes),
        bpe_trainer(size, **affixes),
        lines[::2],
        normalizer=normalizers.Sequence([normalizers.NFKC(), normalizers.Lowercase()]),
        pre_tokenizer=pre_tokenizers.Whitespace(),
        decoder=decoders.BPEDecoder(),
    )


def bert(lines, size):
    return trained(
        models.WordPiece(unk_token="<unk>"),
        trainers.WordPieceTrainer(vocab_size=size, special_tokens=SPECIALS, show_progress=False),
        lines[:-3],
        normalizer=normalizers.BertNormalizer(),
        pre_tokenizer=pre_tokenizers.BertPreTokenizer(),
        post_processor=processors.BertProcessing(("</s>", 2), ("<s>", 1)),
        decoder=decoders.WordPiece(),
    )


def t5(lines, size):
    steps = [normalizers.Precompiled(CHARSMAP), normalizers.Replace(Regex(" {2,}"), " ")]
    return trained(
        models.Unigram(),
        trainers.UnigramTrainer(
            vocab_size=size, special_tokens=SPECIALS, unk_token="<unk>", show_progress=False
        ),
        lines[::2],
        normalizer=normalizers.Sequence(steps),
        pre_tokenizer=pre_tokenizers.Metaspace(),
        post_processor=template(),
        decoder=decoders.Metaspace(),
    )


def unigram_with_bytes(lines, size):
    file = t5(lines, size)
    file["model"]["vocab"] += [[token, 0.0] for token in byte_tokens(size)]
    file["model"]["byte_fallback"] = True
    file["pre_tokenizer"] |= {"prepend_scheme": "first", "split": False}
    file["decoder"] = {"type": "Sequence", "decoders": [{"type": "ByteFallback"}, file["decoder"]]}
    return file


def word_level(lines, size):
    return trained(
        models.WordLevel(unk_token="<unk>"),
        trainers.WordLevelTrainer(vocab_size=size, special_tokens=SPECIALS, show_progress=False),
        lines,
        pre_tokenizer=pre_tokenizers.WhitespaceSplit(),
    )


FAMILIES = [gpt2, llama3, llama2, affixed, bert, t5, unigram_with_bytes, word_level]

if __name__ == "__main__":
    for family in (llama3, llama2, affixed, bert, unigram_with_bytes):
        file = family(["hello world, hello café", "", "the world's 12 words", "", "", ""], 48)
        text = json.dumps(file, ensure_ascii=False, separators=(",", ":"))
        Path(sys.argv[1], f"{family.__name__}.json").write_text(text + "\n")
