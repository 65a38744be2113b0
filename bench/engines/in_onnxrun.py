"""onnxrun with its defaults. Like the peers' jobs, these set their inputs once."""

import itertools
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import onnxrun
from engines import jobs
from engines.jobs import Feed, Job, Setup
from onnxrun import ort
from onnxrun._library import address_of, library

# A sweep whose cost has become quadratic fails before it takes the machine down.
SWEEP_BYTES = 3 << 30
SWEEP_SECONDS = 60
OPERATORS: dict[str, tuple[str, dict[str, float]]] = {
    "Shrink": ("Shrink", {"lambd": 0.5, "bias": 0.5}),
    "HardSigmoid": ("HardSigmoid", {"alpha": 1 / 6}),
    "Selu": ("Selu", {}),
    "SiLU": ("Swish", {}),
}


def load(setup: Setup) -> onnxrun.Model:
    isa = "avx2" if setup.is_limited_to_avx2 else None
    if setup.settings.get("is_plain"):
        isa = "plain"
    return onnxrun.Model(setup.subject, threads=setup.threads, precision=setup.precision, isa=isa)


def arrays_in(result: Any) -> list[NDArray[Any]]:
    """A tensor, a sequence's items, or a map's keys and values."""
    if isinstance(result, dict):
        return [np.array(list(result)), np.array(list(result.values()))]
    if isinstance(result, list):
        return [array for item in result for array in arrays_in(item)]
    return [] if result is None else [result]


class Inference(Job):
    """The time is that of the C function, since the results are not turned into Python's."""

    def __init__(self, setup: Setup) -> None:
        self.context = onnxrun.Context(load(setup))
        self.context._runner.set_inputs(setup.feed)

    def run(self) -> None:
        library.onr_context_run(self.context._handle)

    def outputs(self) -> list[NDArray[Any]]:
        return arrays_in(list(self.context.run({}).values()))

    def facts(self) -> dict[str, float]:
        sizes = re.findall(r"(\d+) bytes of (?:arena|scratch)", self.context.describe())
        return {"working_mb": sum(map(int, sizes)) / 2**20}


class Calls(Inference, jobs.Calls):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.repeat = jobs.repeat_function(setup, "repeat_onnxrun", 2)
        self.arguments = [
            address_of(pointer)
            for pointer in (library.unchecked.onr_context_run, self.context._handle)
        ]
        try:
            self.context.run({}, time_limit=setup.time_limit)
        except onnxrun.CancelledError as error:
            raise TimeoutError from error
        library.onr_context_set_time_limit(self.context._handle, 0)

    def run(self) -> None:
        if not self.repeat(*self.arguments, self.units):
            super().run()


class PythonCalls(jobs.PythonCalls):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.model = load(setup)

    def call(self) -> list[Any]:
        return list(self.model.run(self.feed).values())

    def run(self) -> None:
        run, feed = self.model.run, self.feed
        for _ in range(self.units):
            run(feed)


class SessionCalls(jobs.SessionCalls):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        options = ort.SessionOptions()
        options.intra_op_num_threads = setup.threads
        self.session = ort.InferenceSession(setup.subject, options)


class Sweep(jobs.Sweep):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        onnxrun.set_memory_limit(SWEEP_BYTES)
        self.model = load(setup)

    def first_output(self, feed: Feed) -> NDArray[Any]:
        return np.asarray(next(iter(self.model.run(feed, time_limit=SWEEP_SECONDS).values())))

    def facts(self) -> dict[str, float]:
        return {"compiles": self.model.counters["compiles"]}


class Merge(jobs.Merge):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.base = load(setup)

    def run(self) -> None:
        self.base.adapt(lora="*").save(self.target)


class Generation(jobs.Generation):
    """The context carries the cache from run to run."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.model = load(Setup(setup.subject, setup.threads))
        self.context = onnxrun.Context(self.model, carry=self.carried())
        self.cache: Feed = {}
        self.steps = 0
        self.early_compiles = 0

    def carried(self) -> dict[str, str]:
        return {source: name for name, source in self.sources.items()}

    def forget(self) -> None:
        self.cache = self.empty_cache

    def step(self, feed: Feed) -> NDArray[Any]:
        results = self.context.run({**self.cache, **feed})
        self.cache = {
            name: results[source] for name, source in self.sources.items() if source in results
        }
        # The prefill step gives the first token.
        self.steps += 1
        if self.steps == 2:
            self.early_compiles = self.model.counters["compiles"]
        return np.asarray(next(iter(results.values())))

    def facts(self) -> dict[str, float]:
        return {"late_compiles": self.model.counters["compiles"] - self.early_compiles}


class FedBackGeneration(Generation):
    """Each step's outputs are set as the next one's inputs, as with the peers."""

    def carried(self) -> dict[str, str]:
        return {}


class Continuation(jobs.Continuation):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.model = onnxrun.Model(f"{setup.subject}/model.onnx", threads=setup.threads)
        self.generator = onnxrun.Generator(self.model)
        self.early_compiles = 0

    def reset(self) -> None:
        # The cache is kept for as far as two prompts agree, and none starts with this.
        self.generator.generate([0], max_tokens=1)

    def begin(self, ids: list[int]) -> None:
        self.generator._start([ids], {"temperature": 0, "ignore_eos": True})
        self.step()

    def step(self) -> None:
        library.onr_generator_step(self.generator._handle)

    def run(self) -> None:
        super().run()
        self.early_compiles = self.model.counters["compiles"]

    def outputs(self) -> list[NDArray[Any]]:
        return [np.array(self.generator.completions[0].tokens)]

    def facts(self) -> dict[str, float]:
        return {"late_compiles": self.model.counters["compiles"] - self.early_compiles}


class Embedding(Job):
    def __init__(self, setup: Setup) -> None:
        self.texts = setup.texts
        self.model = onnxrun.TextModel(load(setup))

    def run(self) -> None:
        self.vectors = self.model.embed(self.texts)

    def outputs(self) -> list[NDArray[Any]]:
        return [self.vectors]


class Tokenizing(Job):
    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.tokenizer = onnxrun.Tokenizer(setup.subject)

    def reset(self) -> None:
        # A new encoder remembers no words.
        self.tokenizer._local.settings = None

    def run(self) -> None:
        self.encode()

    def encode(self) -> list[onnxrun.Encoding]:
        return self.tokenizer.encode_batch(self.setup.texts, max_length=0, padding="none")

    def outputs(self) -> list[NDArray[Any]]:
        return [each.ids for each in self.encode()]


class TokenizerLoading(Tokenizing):
    def reset(self) -> None:
        del self.tokenizer

    def run(self) -> None:
        self.tokenizer = onnxrun.Tokenizer(self.setup.subject)


class Training(Job):
    def __init__(self, setup: Setup) -> None:
        task = jobs.task_settings(setup)
        adapters = Path(setup.subject).with_name("adapters")
        self.trainer = onnxrun.Trainer(
            load(setup).load_adapters(adapters) if adapters.exists() else load(setup),
            loss=task["loss"].replace("-", "_"),
            optimizer="adamw",
            learning_rate=jobs.LEARNING_RATE,
            dropout=False,
        )
        inputs = dict(setup.feed)
        target = inputs.pop("target")
        parts = (slice(at, at + task["batch"]) for at in range(0, len(target), task["batch"]))
        self.batches = itertools.cycle(
            onnxrun.Dataset({name: array[part] for name, array in inputs.items()}, target[part])
            for part in parts
        )
        self.losses: list[float] = []

    def run(self) -> None:
        self.losses.append(self.trainer.step(next(self.batches)).loss)

    def outputs(self) -> list[NDArray[Any]]:
        return [np.array(self.losses)]

    def facts(self) -> dict[str, float]:
        parameters = self.trainer.parameters().values()
        return {"trained_parameters": sum(one.value.size for one in parameters if one.is_trained)}


class Forward(Job):
    """An activation as a lazy expression. Each run gives new tensors, as PyTorch's does."""

    def __init__(self, setup: Setup) -> None:
        self.graph = onnxrun.Graph(threads=setup.threads)
        self.variables = {name: self.graph.variable(array) for name, array in setup.feed.items()}
        self.x = self.variables["x"]
        operator, attributes = OPERATORS[setup.subject]
        self.y = self.x.apply(operator, **attributes)
        self.wanted = self.expressions()
        self.results: list[NDArray[Any]] = []

    def expressions(self) -> list[onnxrun.Lazy]:
        return [self.y]

    def run(self) -> None:
        self.results.clear()
        self.results = self.graph.evaluate(*self.wanted)

    def outputs(self) -> list[NDArray[Any]]:
        return self.results


class Backward(Forward):
    def expressions(self) -> list[onnxrun.Lazy]:
        return [self.y.gradient(self.x, self.variables["cotangent"])]


class RoundTrip(Forward):
    def expressions(self) -> list[onnxrun.Lazy]:
        total = self.y.sum()
        return [total, total.gradient(self.x)]
