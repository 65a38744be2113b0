"""Makes the data of the worked examples in docs/guides/fine-tuning.md, from two Debian packages.

images/  Fashion-MNIST (dataset-fashion-mnist) as PNG files, with a subfolder for each class
topics/  Quotations (fortunes) as MiniLM's tokens, each labelled with the file that it is in
"""

import argparse
import gzip
from pathlib import Path

import numpy as np
from PIL import Image
from tokenizers import Tokenizer
from zoo.members import MEMBERS

FASHION = Path("/usr/share/datasets/fashion-mnist")
GARMENTS = [
    "t-shirt",
    "trouser",
    "pullover",
    "dress",
    "coat",
    "sandal",
    "shirt",
    "sneaker",
    "bag",
    "boot",
]
IMAGE_SETS = {"train": ("train", 3000), "test": ("t10k", 5000)}

FORTUNES = Path("/usr/share/games/fortunes")
TOPICS = [
    "art",
    "computers",
    "definitions",
    "men-women",
    "politics",
    "science",
    "songs-poems",
    "work",
]
TOKENS = 48


def write_images(folder: Path) -> None:
    for part, (prefix, count) in IMAGE_SETS.items():
        pixels = gzip.decompress((FASHION / f"{prefix}-images-idx3-ubyte.gz").read_bytes())
        labels = gzip.decompress((FASHION / f"{prefix}-labels-idx1-ubyte.gz").read_bytes())[8:]
        images = np.frombuffer(pixels, np.uint8, offset=16).reshape(-1, 28, 28)
        for index in range(count):
            path = folder / part / GARMENTS[labels[index]] / f"{index}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(images[index]).save(path)


def write_topics(folder: Path) -> None:
    topic_of = {
        " ".join(quotation.split()): number
        for number, topic in enumerate(TOPICS)
        for quotation in (FORTUNES / topic).read_text(errors="replace").split("\n%\n")
        if quotation.strip()
    }
    tokenizer = Tokenizer.from_file(str(MEMBERS["minilm"].download("tokenizer.json")))
    tokenizer.enable_truncation(TOKENS)
    tokenizer.enable_padding(length=TOKENS)
    encoded = tokenizer.encode_batch(list(topic_of))
    arrays = {
        "input_ids": np.array([text.ids for text in encoded]),
        "attention_mask": np.array([text.attention_mask for text in encoded]),
        "token_type_ids": np.array([text.type_ids for text in encoded]),
        "topic": np.array(list(topic_of.values())),
    }
    is_validation = np.arange(len(encoded)) % 3 == 0
    folder.mkdir(parents=True, exist_ok=True)
    for part, chosen in (("train", ~is_validation), ("test", is_validation)):
        rows = {name: array[chosen] for name, array in arrays.items()}
        np.savez(folder / f"{part}.npz", allow_pickle=False, **rows)
    (folder / "names.txt").write_text("\n".join(TOPICS) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    write_images(folder / "images")
    write_topics(folder / "topics")


if __name__ == "__main__":
    main()
