"""Renders a model's own chat template as Transformers does, in Jinja2's sandbox."""

import datetime
import functools
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn

from onnxrun._errors import InputError

# These noncharacters bracket the number of a special token that a message spelled out.
OPEN, CLOSE = "\ufdd0", "\ufdd1"


def has_jinja() -> bool:
    try:
        import jinja2  # noqa: F401
    except ImportError:
        return False
    return True


def refuse(message: str) -> NoReturn:
    raise InputError(f"the chat template refuses the conversation: {message}")


def to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    """Jinja's own filter escapes HTML."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


@functools.lru_cache(maxsize=8)
def compile_template(source: str) -> Any:
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = to_json
    environment.globals["raise_exception"] = refuse
    environment.globals["strftime_now"] = lambda form: datetime.datetime.now().strftime(form)
    # These tags only mark the assistant's text for training.
    return environment.from_string(re.sub(r"({%-?\s*)(end)?generation\b", as_block, source))


def as_block(tag: re.Match[str]) -> str:
    return tag[1] + ("endif" if tag[2] else "if true")


def hide(value: Any, pattern: re.Pattern[str], hidden: list[str]) -> Any:
    """A copy in whose strings each match is moved to `hidden`."""

    def replace(match: re.Match[str]) -> str:
        hidden.append(match[0])
        return f"{OPEN}{len(hidden) - 1}{CLOSE}"

    if isinstance(value, str):
        return pattern.sub(replace, value)
    if isinstance(value, Mapping):
        return {hide(k, pattern, hidden): hide(v, pattern, hidden) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [hide(item, pattern, hidden) for item in value]
    return value


def render(
    source: str,
    messages: Sequence[Mapping[str, Any]],
    special_tokens: Iterable[str],
    variables: Mapping[str, Any],
) -> list[str]:
    """The prompt in parts. Those of odd index are special tokens that must stay text."""
    from jinja2 import TemplateError

    pattern = re.compile("|".join(map(re.escape, [OPEN, *special_tokens])))
    hidden: list[str] = []
    given = {"add_generation_prompt": True, **variables}
    try:
        text = compile_template(source).render(given, messages=hide(messages, pattern, hidden))
    except TemplateError as error:
        raise InputError(f"the chat template failed: {error}") from error
    parts = re.split(f"{OPEN}([0-9]+){CLOSE}", text)
    parts[1::2] = [hidden[int(number)] for number in parts[1::2]]
    return parts
