"""The jobs that engines are timed on, and the logic that all engines share."""

import ctypes
import json
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

Feed = dict[str, NDArray[Any]]

CACHE_INPUT = "past_key_values."
CACHE_OUTPUT = "present."
GENERATED_TOKENS = 64
# Those of a Continuation, after the one that the prompt gives.
CONTINUED_TOKENS = 32
# The runs in one call from Python into repeat.c.
REPEATS = 2000
BATCH_SIZE = 16
LEARNING_RATE = 1e-5
LORA_RANK = 8


@dataclass(frozen=True)
class Setup:
    # The path of a model, or the name of an activation.
    subject: str
    threads: int
    feed: Feed = field(default_factory=dict)
    precision: str = "f32"
    is_limited_to_avx2: bool = False
    # The sizes of the named dynamic axes, for an engine that is faster with fixed shapes.
    sizes: dict[str, int] = field(default_factory=dict)
    # The path of repeat.c as a shared library.
    repeater: str = ""
    # The seconds after which constructing Calls may give up, with TimeoutError. 0 is no limit.
    time_limit: float = 0
    # For each run of a Sweep, the inputs that differ from the feed.
    sweep: list[Feed] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    # The engine's own, by name.
    settings: dict[str, int] = field(default_factory=dict)


def task_settings(setup: Setup) -> dict[str, Any]:
    """Those of the training task whose model is the subject, if it has any."""
    path = Path(setup.subject).with_name("settings.json")
    usual = {"batch": BATCH_SIZE, "loss": "cross-entropy"}
    return usual | (json.loads(path.read_text()) if path.exists() else {})


class Job(ABC):
    """Constructing one loads the model. One run is `units` of the work whose time is reported."""

    units = 1

    @abstractmethod
    def __init__(self, setup: Setup) -> None: ...

    def reset(self) -> None:  # noqa: B027 (Most jobs need none.)
        """Comes before each run, and is not timed."""

    @abstractmethod
    def run(self) -> None: ...

    @abstractmethod
    def outputs(self) -> list[NDArray[Any]]:
        """What is checked, once the timing is over."""

    def facts(self) -> dict[str, float]:
        return {}


class Calls(Job):
    """`units` runs through the engine's C API, from a loop in C. Constructing it makes one."""

    units = REPEATS


class PythonCalls(Job):
    """Runs through the engine's Python API, each with its inputs and with new results."""

    def __init__(self, setup: Setup) -> None:
        self.feed = setup.feed
        self.units = max(REPEATS // max(len(array) for array in setup.feed.values()), 1)

    @abstractmethod
    def call(self) -> list[Any]: ...

    def outputs(self) -> list[NDArray[Any]]:
        """A list of dicts becomes a matrix of their values."""
        return [
            np.array([[*row.values()] for row in result]) if isinstance(result, list) else result
            for result in self.call()
        ]


class SessionCalls(PythonCalls):
    """The same through ONNX Runtime's interface."""

    session: Any

    def call(self) -> list[Any]:
        return list(self.session.run(None, self.feed))

    def run(self) -> None:
        run, feed = self.session.run, self.feed
        for _ in range(self.units):
            run(None, feed)


def sample_of(array: NDArray[Any]) -> NDArray[Any]:
    """About a thousand elements, to check a result that is too large to keep."""
    return array.ravel()[:: array.size // 1000 | 1].copy()


class Sweep(Job):
    """Runs with inputs that change, through the engine's Python API."""

    def __init__(self, setup: Setup) -> None:
        self.feeds = [setup.feed | changes for changes in setup.sweep]

    @abstractmethod
    def first_output(self, feed: Feed) -> NDArray[Any]: ...

    def run(self) -> None:
        self.samples = [sample_of(self.first_output(feed)) for feed in self.feeds]

    def outputs(self) -> list[NDArray[Any]]:
        return self.samples


class Merge(Job):
    """Reads a model, merges a new LoRA adapter into each matrix, and saves it beside the first."""

    def __init__(self, setup: Setup) -> None:
        self.source = setup.subject
        self.target = f"{setup.subject}.{type(self).__module__}.onnx"

    def outputs(self) -> list[NDArray[Any]]:
        weights = onnx.load(self.target).graph.initializer
        return [sample_of(onnx.numpy_helper.to_array(weight)) for weight in weights]


class Generation(Job):
    """Greedy decoding after a prompt. The feed has the prompt, an empty cache and `next_id`."""

    units = GENERATED_TOKENS

    def __init__(self, setup: Setup) -> None:
        self.prompt = setup.feed["input_ids"]
        self.next_id = setup.feed["next_id"]
        self.empty_cache = {
            name: array for name, array in setup.feed.items() if name.startswith(CACHE_INPUT)
        }
        # For each input of the cache, the output that feeds it.
        self.sources = {name: name.replace(CACHE_INPUT, CACHE_OUTPUT) for name in self.empty_cache}
        longest = self.prompt.size + GENERATED_TOKENS
        self.mask = np.ones((1, longest), np.int64)
        self.positions = np.arange(longest, dtype=np.int64)[None]
        self.length = 0

    @abstractmethod
    def forget(self) -> None:
        """Empties the cache."""

    @abstractmethod
    def step(self, feed: Feed) -> NDArray[Any]:
        """Updates the KV cache, and returns the logits, which are valid until the next step."""

    def read(self, ids: NDArray[Any]) -> NDArray[Any]:
        start = self.length
        self.length += ids.size
        return self.step(
            {
                "input_ids": ids,
                "attention_mask": self.mask[:, : self.length],
                "position_ids": self.positions[:, start : self.length],
            }
        )

    def begin(self, ids: NDArray[Any]) -> None:
        self.forget()
        self.length = 0
        self.extend(ids)

    def extend(self, ids: NDArray[Any]) -> None:
        self.token = self.read(ids)[:, -1:].argmax(-1)

    def reset(self) -> None:
        self.begin(self.prompt)

    def run(self) -> None:
        for _ in range(GENERATED_TOKENS):
            self.extend(self.token)

    def outputs(self) -> list[NDArray[Any]]:
        """The logits of `next_id`, with half of the prompt decoded a token at a time."""
        half = self.prompt.size // 2
        self.begin(self.prompt[:, :half])
        for index in range(half, self.prompt.size):
            self.extend(self.prompt[:, index : index + 1])
        return [self.read(self.next_id).copy()]


class Continuation(Job):
    """Greedy decoding by the engine's own generator, of a prompt no longer than the feed's `ids`.

    Resetting empties the KV cache, and the outputs are the latest prompt's new tokens.
    """

    def __init__(self, setup: Setup) -> None:
        self.warm_up = setup.feed["ids"][:GENERATED_TOKENS].tolist()
        self.longest = setup.feed["ids"].size + CONTINUED_TOKENS + 2

    @abstractmethod
    def begin(self, ids: list[int]) -> None:
        """Reads the prompt, and chooses the first token."""

    @abstractmethod
    def step(self) -> None: ...

    def run(self) -> None:
        self.begin(self.warm_up)
        self.step()


def repeat_function(setup: Setup, name: str, pointers: int) -> Any:
    function = getattr(ctypes.CDLL(setup.repeater), name)
    function.argtypes = [*[ctypes.c_void_p] * pointers, ctypes.c_int]
    function.restype = ctypes.c_bool
    return function
