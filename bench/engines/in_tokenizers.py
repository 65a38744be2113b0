"""Hugging Face's tokenizers, without offsets, and with a batch spread over the threads."""

import os
from typing import Any

import numpy as np
import tokenizers
from numpy.typing import NDArray

from engines.jobs import Job, Setup


def load(path: str, threads: int) -> Any:
    os.environ["RAYON_NUM_THREADS"] = str(threads)
    tokenizer = tokenizers.Tokenizer.from_file(path)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


class Tokenizing(Job):
    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.tokenizer = load(setup.subject, setup.threads)

    def run(self) -> None:
        self.tokenizer.encode_batch_fast(self.setup.texts)

    def outputs(self) -> list[NDArray[Any]]:
        return [np.array(each.ids) for each in self.tokenizer.encode_batch_fast(self.setup.texts)]


class TokenizerLoading(Tokenizing):
    def reset(self) -> None:
        del self.tokenizer

    def run(self) -> None:
        self.tokenizer = load(self.setup.subject, self.setup.threads)
