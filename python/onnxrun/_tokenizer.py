"""Text to token ids and back, by a tokenizer.json."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from onnxrun._errors import ArgumentError
from onnxrun._library import Pointer, Source, choose, create, ffi, fitted, library, loader

Text: TypeAlias = str | bytes
Padding: TypeAlias = Literal["none", "right", "left"]


@dataclass(frozen=True, eq=False)
class Encoding:
    """The tokens of a text or a pair. `truncated` counts those that were cut off."""

    ids: NDArray[np.int64]
    type_ids: NDArray[np.int64]
    attention_mask: NDArray[np.int64]
    truncated: int

    def __len__(self) -> int:
        return len(self.ids)


class EncoderSettings(NamedTuple):
    add_special_tokens: bool
    match_special_tokens: bool
    max_length: int | None
    padding: Padding | None


def utf8_of(text: Text) -> bytes:
    """A lone surrogate is let through, so that the library's error says where it is."""
    if not isinstance(text, Text):
        raise TypeError(f"a text must be a str or bytes, not {type(text).__name__}")
    return text.encode(errors="surrogatepass") if isinstance(text, str) else text


def as_strings(texts: Iterable[Text]) -> tuple[Pointer, list[Pointer]]:
    """An array of onr_string, and the buffers that must outlive it."""
    if isinstance(texts, Text):
        raise TypeError("a batch must be a sequence of texts, not one text")
    buffers = [ffi.from_buffer(utf8_of(text)) for text in texts]
    return ffi.new("onr_string[]", [(buffer, len(buffer)) for buffer in buffers]), buffers


def as_ids(ids: ArrayLike) -> Pointer:
    array = np.asarray(ids)
    if array.ndim > 1 or (array.size > 0 and array.dtype.kind not in "iu"):
        raise TypeError(f"ids must be a row of integers, not {array.dtype} {list(array.shape)}")
    return ffi.from_buffer("int64_t[]", np.ascontiguousarray(array, np.int64))


def text_of(start: Pointer, size: int) -> str:
    return str(ffi.unpack(start, size), "utf-8")


def columns_of(first: Pointer, count: int) -> list[NDArray[np.int64]]:
    """Copies the ids, the type ids and the mask of a batch, from those of its first result."""
    starts = first.ids, first.type_ids, first.attention_mask
    return [np.frombuffer(bytearray(ffi.buffer(start, 8 * count)), np.int64) for start in starts]


class Tokenizer:
    """A tokenizer.json of Hugging Face's `tokenizers`, from a path or the file's bytes.

    Threads may share one. Where `max_length` or `padding` is None, the file's setting holds. A
    `max_length` of 0 is no limit, and padding is to the longest text of the batch.
    """

    def __init__(self, source: Source) -> None:
        load = loader(source, library.onr_tokenizer_load, library.onr_tokenizer_load_memory)
        self._open(create(load, library.onr_tokenizer_release))

    def _open(self, handle: Pointer) -> None:
        self._handle = handle
        self._local = threading.local()

    @classmethod
    def _own(cls, handle: Pointer) -> Self:
        made = cls.__new__(cls)
        made._open(handle)
        return made

    @property
    def vocabulary_size(self) -> int:
        """One more than the largest id, with the added tokens."""
        return int(library.onr_tokenizer_vocabulary_size(self._handle))

    def token_to_id(self, token: str) -> int | None:
        spelled = utf8_of(token)
        found = int(library.onr_tokenizer_id(self._handle, spelled, len(spelled)))
        return found if found >= 0 else None

    def id_to_token(self, token_id: int) -> str | None:
        token = library.onr_tokenizer_token(self._handle, fitted("the id", token_id, "int64_t"))
        return text_of(token.bytes, token.size) if token else None

    def is_special(self, token_id: int) -> bool:
        token_id = fitted("the id", token_id, "int64_t")
        return bool(library.onr_tokenizer_is_special(self._handle, token_id))

    def encode(
        self,
        text: Text,
        pair: Text | None = None,
        *,
        add_special_tokens: bool = True,
        match_special_tokens: bool = True,
        max_length: int | None = None,
        padding: Padding | None = None,
    ) -> Encoding:
        """With `match_special_tokens` false, a "[SEP]" in the text is only text."""
        settings = EncoderSettings(add_special_tokens, match_special_tokens, max_length, padding)
        (result,) = self._encode([text], None if pair is None else [pair], settings)
        ids, type_ids, mask = columns_of(result, result.length)
        return Encoding(ids, type_ids, mask, result.truncated)

    def encode_batch(
        self,
        texts: Sequence[Text],
        pairs: Sequence[Text] | None = None,
        *,
        add_special_tokens: bool = True,
        match_special_tokens: bool = True,
        max_length: int | None = None,
        padding: Padding | None = None,
    ) -> list[Encoding]:
        """Encodes each text, with the one at its index in `pairs`."""
        settings = EncoderSettings(add_special_tokens, match_special_tokens, max_length, padding)
        results = self._encode(texts, pairs, settings)
        if not results:
            return []
        ids, type_ids, mask = columns_of(results[0], sum(result.length for result in results))
        encodings = []
        row = slice(0, 0)
        for result in results:
            row = slice(row.stop, row.stop + result.length)
            encodings.append(Encoding(ids[row], type_ids[row], mask[row], result.truncated))
        return encodings

    def __call__(
        self,
        texts: Text | Sequence[Text],
        pairs: Text | Sequence[Text] | None = None,
        *,
        add_special_tokens: bool = True,
        match_special_tokens: bool = True,
        max_length: int | None = None,
        padding: Literal["right", "left"] = "right",
    ) -> dict[str, NDArray[np.int64]]:
        """The matrices "input_ids", "token_type_ids" and "attention_mask" of a padded batch."""
        if padding not in ("right", "left"):
            raise ArgumentError(f'a batch is padded on the "right" or the "left", not {padding!r}')
        results = self._encode(
            [texts] if isinstance(texts, Text) else texts,
            [pairs] if isinstance(pairs, Text) else pairs,
            EncoderSettings(add_special_tokens, match_special_tokens, max_length, padding),
        )
        if not results:
            raise ArgumentError("there are no texts")
        shape = len(results), results[0].length
        columns = columns_of(results[0], shape[0] * shape[1])
        names = "input_ids", "token_type_ids", "attention_mask"
        return {name: column.reshape(shape) for name, column in zip(names, columns, strict=True)}

    def decode(self, ids: ArrayLike, skip_special_tokens: bool = True) -> str:
        """An id that no token has is skipped, and bytes that make no character become U+FFFD."""
        row = as_ids(ids)
        text = ffi.new("char **")
        size = ffi.new("size_t *")
        keep = not skip_special_tokens
        library.onr_tokenizer_decode(self._handle, row, len(row), keep, text, size)
        return text_of(ffi.gc(text[0], library.onr_text_release), size[0])

    def decode_stream(
        self, ids: Iterable[ArrayLike], skip_special_tokens: bool = True
    ) -> Iterator[str]:
        """Yields text as ids arrive, singly or in rows. Joined, it is what `decode` gives."""
        keep = not skip_special_tokens
        decoder = create(
            library.onr_decoder_create, library.onr_decoder_release, self._handle, keep
        )
        piece = ffi.new("onr_string *")
        for row in map(as_ids, ids):
            library.onr_decoder_push(decoder, row, len(row), piece)
            if piece.size > 0:
                yield text_of(piece.bytes, piece.size)
        library.onr_decoder_finish(decoder, piece)
        if piece.size > 0:
            yield text_of(piece.bytes, piece.size)

    def _encoder(self, settings: EncoderSettings) -> Pointer:
        """Each thread keeps its latest, for the sake of the words that it has cached."""
        if getattr(self._local, "settings", None) != settings:
            encoder = create(library.onr_encoder_create, library.onr_encoder_release, self._handle)
            library.onr_encoder_set_add_special(encoder, settings.add_special_tokens)
            library.onr_encoder_set_match_special(encoder, settings.match_special_tokens)
            if settings.max_length is not None:
                max_length = fitted("max_length", settings.max_length, "size_t")
                library.onr_encoder_set_truncation(encoder, max_length)
            if settings.padding is not None:
                side = choose("onr_padding", settings.padding)
                library.onr_encoder_set_padding(encoder, side, 0, -1)
            self._local.encoder, self._local.settings = encoder, settings
        return self._local.encoder

    def _encode(
        self, texts: Sequence[Text], pairs: Sequence[Text] | None, settings: EncoderSettings
    ) -> list[Pointer]:
        """The results are valid until this thread encodes again."""
        firsts, buffers = as_strings(texts)
        seconds, pair_buffers = (ffi.NULL, buffers) if pairs is None else as_strings(pairs)
        if len(pair_buffers) != len(buffers):
            raise ArgumentError(f"there are {len(buffers)} texts but {len(pair_buffers)} pairs")
        encoder = self._encoder(settings)
        library.onr_encoder_encode(encoder, firsts, seconds, len(buffers))
        return [library.onr_encoder_result(encoder, index) for index in range(len(buffers))]
