"""Text as a model's inputs, embeddings of it, and datasets to train on."""

import contextlib
import dataclasses
import threading
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from onnxrun._dataset import Dataset
from onnxrun._errors import ArgumentError, FileError
from onnxrun._library import (
    Pointer,
    Source,
    callback,
    choose,
    create,
    decode,
    encode,
    enum_name,
    ffi,
    fitted,
    library,
    read_record,
)
from onnxrun._model import Model, require_model
from onnxrun._progress import is_watched
from onnxrun._tokenizer import Tokenizer, as_strings
from onnxrun._values import create_value, take_values

TokenizerSource: TypeAlias = Tokenizer | Source
Pooling: TypeAlias = Literal[
    "mean", "cls", "last", "max", "mean_sqrt_length", "weighted_mean", "output"
]


def find_tokenizer(
    model: Model, given: TokenizerSource | None, *, is_needed: bool
) -> Tokenizer | None:
    """That which is given, or else the model's own."""
    if given is not None:
        return given if isinstance(given, Tokenizer) else Tokenizer(given)
    load, release = library.onr_model_load_tokenizer, library.onr_tokenizer_release
    try:
        return Tokenizer._own(create(load, release, require_model(model)))
    except FileError:
        if is_needed:
            raise
        return None


@dataclasses.dataclass(frozen=True, kw_only=True)
class TextModelFacts:
    tokens: str
    """The input that takes them."""
    can_pad: bool
    max_length: int
    has_recipe: bool
    """Whether the pooling is from files of sentence-transformers."""
    pooling: Pooling
    normalizes: bool
    truncated_count: int
    """Texts that the latest call has cut."""


class TextModel:
    """A model that takes tokens, with its tokenizer. Calls from several threads take turns.

    What is left as None comes from the files beside the model, or in the folder above.
    """

    def __init__(
        self,
        model: Model,
        tokenizer: TokenizerSource | None = None,
        *,
        max_length: int | None = None,
        pooling: Pooling | None = None,
        normalize: bool | None = None,
    ) -> None:
        found: Any = find_tokenizer(model, tokenizer, is_needed=True)
        self._handle = handle = create(
            library.onr_text_model_create,
            library.onr_text_model_release,
            require_model(model),
            found._handle,
        )
        self._model = model
        self._lock = threading.RLock()
        if max_length is not None:
            limit = fitted("max_length", max_length, "int64_t")
            library.onr_text_model_set_max_length(handle, limit)
        if pooling is not None:
            library.onr_text_model_set_pooling(handle, choose("onr_text_pooling", pooling))
        if normalize is not None:
            library.onr_text_model_set_normalizes(handle, bool(normalize))

    @property
    def facts(self) -> TextModelFacts:
        with self._lock:
            facts = library.onr_text_model_get_facts(self._handle)
            tokens = decode(library.onr_port_name(facts.tokens))
            pooling = enum_name("onr_text_pooling", facts.pooling)
            return read_record(TextModelFacts, facts, tokens=tokens, pooling=pooling)

    def make_inputs(
        self, texts: str | Sequence[str], pairs: str | Sequence[str] | None = None
    ) -> dict[str, Any]:
        """The token, mask, type and position inputs for Model.run(), padded on the right."""
        firsts, seconds, _buffers = as_string_pairs(texts, pairs)
        places = ffi.new("onr_tensor *[]", len(self._model.inputs))
        with self._lock:
            library.onr_text_model_make_inputs(
                self._handle, firsts, seconds, len(firsts), places, ffi.NULL
            )
        filled = zip(self._model.inputs, places, strict=True)
        made = {port.name: handle for port, handle in filled if handle}
        return dict(zip(made, take_values(made.values()), strict=True))

    def dataset(
        self,
        texts: Sequence[str],
        seconds: Sequence[str] | None = None,
        *,
        task: Literal["labelled", "completion", "matching"] = "labelled",
        target: Any = None,
        targets: Mapping[str, Any] | None = None,
    ) -> Dataset:
        """Texts to train on, which are padded by batch.

        They are "labelled" by a target, with any second text as a pair; or they are prompts, each
        with the "completion" that loss="causal_lm" learns; or the two are "matching" for
        loss="contrastive".
        """
        data = Dataset({}, target, targets=targets)
        firsts, others, _buffers = as_string_pairs(texts, seconds)
        kind = choose("onr_text_task", task)
        with self._lock:
            library.onr_dataset_set_texts(
                data._handle, self._handle, kind, firsts, others, len(firsts)
            )
        return data

    def chat_dataset(self, chats: Sequence[Sequence[Mapping[str, str]]]) -> Dataset:
        """Conversations of messages with a role and content. The assistant's are learnt."""
        data = Dataset({})
        messages = [
            [ffi.new("char[]", encode(message[key])) for key in ("role", "content")]
            for chat in chats
            for message in chat
        ]
        lengths = ffi.new("size_t[]", [len(chat) for chat in chats])
        with self._lock:
            library.onr_dataset_set_chats(
                data._handle, self._handle, ffi.new("onr_message[]", messages), lengths, len(chats)
            )
        return data

    def embed(
        self,
        texts: str | Sequence[str],
        *,
        batch_size: int | None = None,
        progress_bar: bool | None = None,
    ) -> NDArray[np.float32]:
        """A vector for one text, or a matrix with a row for each.

        By default a long call has a progress bar on a terminal or in a notebook.
        """
        strings, _buffers = as_strings(as_list(texts))
        size = fitted("batch_size", batch_size or 0, "size_t")
        shows_bar = is_watched() if progress_bar is None else progress_bar
        with self._lock, contextlib.ExitStack() as stack:
            report = ffi.NULL
            if shows_bar:
                # It is slow to import.
                from tqdm.auto import tqdm

                delay = 0 if progress_bar else 1
                bar = stack.enter_context(tqdm(total=len(strings), unit="text", delay=delay))

                def after_batch(_argument: Pointer, progress: Pointer) -> bool:
                    bar.update(progress.samples)
                    return True

                report = callback("onr_step_callback", after_batch)
            arguments = self._handle, strings, len(strings), size, report, ffi.NULL
            vectors: NDArray[np.float32] = create_value(library.onr_text_model_embed, *arguments)
        return vectors[0] if isinstance(texts, str) else vectors


def as_list(texts: str | Sequence[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)


def as_string_pairs(
    texts: str | Sequence[str], pairs: str | Sequence[str] | None
) -> tuple[Pointer, Pointer, list[Pointer]]:
    """Two arrays of onr_string, of which the second may be NULL, and the buffers of both."""
    firsts, buffers = as_strings(as_list(texts))
    seconds, pair_buffers = (ffi.NULL, []) if pairs is None else as_strings(as_list(pairs))
    if pairs is not None and len(seconds) != len(firsts):
        raise ArgumentError(f"there are {len(firsts)} texts, but {len(seconds)} pairs")
    return firsts, seconds, buffers + pair_buffers
