"""Generating text with a language model."""

import dataclasses
import functools
import math
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict, Unpack

from numpy.typing import NDArray

from onnxrun import _chat_template
from onnxrun._errors import ArgumentError, UnsupportedError
from onnxrun._library import (
    Pointer,
    create,
    encode_all,
    encode_optional,
    enum_name,
    enum_values,
    ffi,
    fitted,
    library,
    listed,
    read_record,
)
from onnxrun._model import Model, require_model
from onnxrun._options import check_keywords
from onnxrun._text_model import TokenizerSource, find_tokenizer
from onnxrun._tokenizer import Tokenizer, as_ids, as_strings, text_of, utf8_of

Message: TypeAlias = Mapping[str, Any]
# A text, token ids, or a conversation of {"role": ..., "content": ...}.
Prompt: TypeAlias = str | Sequence[int] | NDArray[Any] | Sequence[Message]


class GenerationSettings(TypedDict, total=False):
    """One that is left out, or is None, is as the model's files say."""

    max_tokens: int | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    repetition_penalty: float | None
    ignore_eos: bool | None
    context_length: int | None
    batch_size: int | None
    chunk_size: int | None
    seed: int | None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Completion:
    """What was generated for one prompt."""

    text: str
    tokens: list[int]
    """The new ones, with any end token."""
    prompt: list[int]
    finish_reason: Literal["none", "end_token", "max_tokens", "context_length"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class GeneratorFacts:
    """The counts and times are of the latest call, without compiling or what was in the cache."""

    has_cache: bool
    chat_format: str | None
    chat_template: str | None
    bos_token: str | None
    eos_token: str | None
    prefill_tokens: int
    prefill_seconds: float
    decode_tokens: int
    decode_seconds: float


def read_string(string: Pointer) -> str:
    return text_of(string.bytes, string.size)


def read_completion(sequence: Pointer) -> Completion:
    return Completion(
        text=read_string(sequence.text),
        tokens=ffi.unpack(sequence.tokens, sequence.token_count),
        prompt=ffi.unpack(sequence.prompt, sequence.prompt_count),
        finish_reason=enum_name("onr_finish_reason", sequence.finish_reason),
    )


class Generator:
    """Continues prompts with a decoder-only language model. Calls from several threads take turns.

    `tokenizer` is by default the model's own tokenizer.json. Without one it works on ids alone.
    A conversation is written by the model's own chat template if Jinja2 is installed, with any
    `template_variables`, and otherwise, or if `chat_format` is given, in a built-in format.
    A call reuses the KV cache of the one before for as far as their tokens agree.
    """

    def __init__(
        self,
        model: Model,
        tokenizer: TokenizerSource | None = None,
        *,
        end_tokens: Sequence[int] | None = None,
        chat_format: Literal["chatml", "llama3", "gemma"] | None = None,
        template_variables: Mapping[str, Any] | None = None,
    ) -> None:
        self._tokenizer = find_tokenizer(model, tokenizer, is_needed=False)
        self._model = model
        self._handle = create(
            library.onr_generator_create,
            library.onr_generator_release,
            require_model(model),
            ffi.NULL if self._tokenizer is None else self._tokenizer._handle,
        )
        self._lock = threading.RLock()
        self._calls = 0
        self._uses_template = chat_format is None
        self._template_variables = dict(template_variables or {})
        library.onr_generator_set_chat_format(self._handle, encode_optional(chat_format))
        if end_tokens is not None:
            ids = as_ids(end_tokens)
            library.onr_generator_set_end_tokens(self._handle, ids, len(ids))
        self._defaults = {
            name: library.onr_generator_get(self._handle, setting)
            for name, setting in enum_values("onr_generation_setting").items()
        }

    @property
    def tokenizer(self) -> Tokenizer | None:
        return self._tokenizer

    @property
    def defaults(self) -> dict[str, float]:
        """The settings that the model's files give. A limit may be infinite."""
        return dict(self._defaults)

    @property
    def facts(self) -> GeneratorFacts:
        with self._lock:
            return read_record(GeneratorFacts, library.onr_generator_get_facts(self._handle))

    @property
    def completions(self) -> list[Completion]:
        """Of the latest call, or as far as a stream has come."""
        with self._lock:
            return list(map(read_completion, listed(library.onr_generator_sequence, self._handle)))

    def generate(self, prompt: Prompt, **settings: Unpack[GenerationSettings]) -> Completion:
        """Continues a text or token ids, or replies to a list of messages."""
        return self.generate_batch([prompt], **settings)[0]

    def generate_batch(
        self, prompts: Sequence[Prompt], **settings: Unpack[GenerationSettings]
    ) -> list[Completion]:
        """The same for several prompts at once."""
        if isinstance(prompts, str):
            raise TypeError("prompts must be a sequence of prompts; for one, use generate()")
        with self._lock:
            self._start(prompts, settings)
            while not library.onr_generator_is_finished(self._handle):
                library.onr_generator_step(self._handle)
            return self.completions

    def stream(self, prompt: Prompt, **settings: Unpack[GenerationSettings]) -> Iterator[str]:
        """As generate(), but yields the text as it comes. A later call ends the stream."""
        self._require_tokenizer()
        with self._lock:
            self._start([prompt], settings)
            return filter(None, iter(self._stepper(self._calls), None))

    def set_cancelled(self, is_cancelled: bool) -> None:
        """While it is set, calls raise CancelledError. Any thread may call it, during one too."""
        library.onr_generator_set_cancelled(self._handle, bool(is_cancelled))

    def _stepper(self, call: int) -> Callable[[], str | None]:
        def step() -> str | None:
            with self._lock:
                if call != self._calls:
                    raise ArgumentError("a later call of the generator has ended this stream")
                if library.onr_generator_is_finished(self._handle):
                    return None
                library.onr_generator_step(self._handle)
                return read_string(library.onr_generator_sequence(self._handle, 0).piece)

        return step

    def _start(self, prompts: Sequence[Prompt], settings: GenerationSettings) -> None:
        check_keywords("setting", settings, GenerationSettings)
        self._calls += 1
        library.onr_generator_clear(self._handle)
        for name, setting in enum_values("onr_generation_setting").items():
            number: Any = settings.get(name)
            library.onr_generator_set(self._handle, setting, math.nan if number is None else number)
        if (seed := settings.get("seed")) is not None:
            library.onr_generator_set_seed(self._handle, fitted("seed", seed, "uint64_t"))
        for prompt in prompts:
            self._add(prompt)

    def _add(self, prompt: Any) -> None:
        if isinstance(prompt, str):
            self._require_tokenizer()
            text = utf8_of(prompt)
            library.onr_generator_add_text(self._handle, text, len(text))
        elif isinstance(prompt, bytes | Mapping):
            raise TypeError("a prompt must be a str, or a sequence of token ids or of messages")
        elif len(prompt) > 0 and isinstance(prompt[0], Mapping):
            self._add_chat(prompt)
        else:
            ids = as_ids(prompt)
            library.onr_generator_add_tokens(self._handle, ids, len(ids))

    def _add_chat(self, messages: Sequence[Message]) -> None:
        self._require_tokenizer()
        facts = self.facts
        template = facts.chat_template if self._uses_template else None
        if template and _chat_template.has_jinja():
            tokens = {"bos_token": facts.bos_token or "", "eos_token": facts.eos_token or ""}
            variables = tokens | self._template_variables
            parts = _chat_template.render(template, messages, self._special_tokens, variables)
            strings, _buffers = as_strings(parts)
            library.onr_generator_add_formatted_chat(self._handle, strings, len(parts))
        elif template and (self._template_variables or not facts.chat_format):
            raise UnsupportedError(
                "the model's chat template needs Jinja2: pip install 'onnxrun[chat]'"
            )
        else:
            turns = [encode_all([message["role"], message["content"]]) for message in messages]
            library.onr_generator_add_chat(self._handle, turns, len(turns))

    def _require_tokenizer(self) -> Tokenizer:
        if self._tokenizer is None:
            # This raises the error that says where the file was looked for.
            find_tokenizer(self._model, None, is_needed=True)
            raise ArgumentError("the generator was made without a tokenizer")
        return self._tokenizer

    @functools.cached_property
    def _special_tokens(self) -> list[str]:
        handle = self._require_tokenizer()._handle
        ids = range(library.onr_tokenizer_vocabulary_size(handle))
        special = filter(functools.partial(library.onr_tokenizer_is_special, handle), ids)
        return [read_string(library.onr_tokenizer_token(handle, token)) for token in special]
