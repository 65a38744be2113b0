"""Makes what `bench/run language`, `embedding` and `tokenizers` need, from the zoo's sources."""

import argparse
import json
import math
import random
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import decoder_exports
import numpy as np
import transformers
from stored_cases import new_case
from texts import PASSAGE, SENTENCES
from zoo.members import MEMBERS

TEXT_COUNT = 1000
FEWEST_WORDS, MOST_WORDS = 3, 200
TOKENIZERS = ("gpt2", "smollm2", "minilm", "t5-encoder")


def write_smollm2(precision: str, gguf_type: str, folder: Path) -> None:
    """The builder's default export, and each peer's fastest form of the same weights."""
    import gguf_files  # Only `bench/run language` installs its package.

    member = MEMBERS["smollm2"]
    source = member.download_folder()
    decoder_exports.with_genai(source, folder, precision)
    (folder / "pruned").mkdir()
    decoder_exports.with_genai(source, folder / "pruned", precision, "prune_lm_head=true")
    gguf_files.write(
        member.load(transformers.AutoModelForCausalLM), gguf_type, folder / "model.gguf"
    )
    np.save(folder / "passage.npy", member.load(transformers.AutoTokenizer).encode(f" {PASSAGE}"))


def mixed_texts() -> list[str]:
    """Runs of words whose counts are log-uniform: many queries and titles, and some paragraphs."""
    generator = random.Random(0)
    words = " ".join([PASSAGE, *SENTENCES] * 4).split()
    texts = []
    for _ in range(TEXT_COUNT):
        count = round(FEWEST_WORDS * math.pow(MOST_WORDS / FEWEST_WORDS, generator.random()))
        start = generator.randrange(len(words) - count)
        texts.append(" ".join(words[start : start + count]))
    return texts


def write_minilm_texts(folder: Path) -> None:
    """The published ONNX file, with the settings and the vectors of sentence-transformers."""
    from sentence_transformers import SentenceTransformer

    member = MEMBERS["minilm-embeddings"]
    member.copy_settings(folder)
    shutil.copyfile(MEMBERS["minilm"].fetch(), folder / "model.onnx")
    texts = mixed_texts()
    (folder / "texts.json").write_text(json.dumps(texts))
    model = SentenceTransformer(str(member.download_folder()), device="cpu")
    np.save(folder / "vectors.npy", model.encode(texts))


def write_tokenizers(folder: Path) -> None:
    for name in TOKENIZERS:
        shutil.copyfile(MEMBERS[name].download("tokenizer.json"), folder / f"{name}.json")


WRITERS: dict[str, Callable[[Path], None]] = {
    "smollm2-4bit": partial(write_smollm2, "int4", "Q4_0"),
    "smollm2-float": partial(write_smollm2, "fp32", "F16"),
    "minilm-texts": write_minilm_texts,
    "tokenizers": write_tokenizers,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=WRITERS)
    parser.add_argument("--folder", type=Path, required=True, help="where to write them")
    options = parser.parse_args()
    for name in options.names:
        with new_case(options.folder / name) as staging:
            WRITERS[name](staging)


if __name__ == "__main__":
    main()
