"""onnxrun with its defaults. Like the peers' jobs, these set their inputs once."""

import itertools
import re
from ctypes import byref, c_char_p, c_int64, c_size_t, c_void_p, string_at
from typing import Any

import numpy as np
from numpy.typing import NDArray

import onnxrun
from engines import jobs
from engines.jobs import Feed, Job, Setup
from onnxrun._library import Handle, library, listed, raise_for_status
from onnxrun._tensors import DTYPES, BorrowedTensor, to_array
from onnxrun._values import borrow

# The first opset with Swish, which is SiLU.
OPSET = 24
DESCRIBE_PLAN = 1
# A sweep whose cost has become quadratic fails before it takes the machine down.
SWEEP_BYTES = 3 << 30
SWEEP_SECONDS = 60
OPERATORS = {
    "Shrink": (b"Shrink", b"lambd=0.5 bias=0.5"),
    "HardSigmoid": (b"HardSigmoid", b"alpha=0.16666667"),
    "Selu": (b"Selu", None),
    "SiLU": (b"Swish", None),
}


def load(setup: Setup) -> onnxrun.Model:
    isa = "avx2" if setup.is_limited_to_avx2 else None
    return onnxrun.Model(setup.subject, threads=setup.threads, precision=setup.precision, isa=isa)


def arrays_in(tensor: int) -> list[NDArray[Any]]:
    """A tensor, a sequence's items, or a map's keys and values."""
    if library.onr_tensor_type(tensor) in DTYPES:
        return [to_array(tensor)]
    items = listed(library.onr_container_item, tensor)
    return [array for item in items for array in arrays_in(item)]


class Inference(Job):
    def __init__(self, setup: Setup) -> None:
        self.model = load(setup)
        self.context = Handle(library.onr_context_release)
        library.onr_context_create(self.model._handle, byref(self.context))
        self.tensors: dict[str, Handle] = {}
        self.set_inputs(setup.feed)

    def set_inputs(self, feed: Feed) -> None:
        for name, value in feed.items():
            self.tensors[name] = borrow(name, self.model._input_ports.get(name), value)
            library.onr_context_set_input(self.context, name.encode(), self.tensors[name])

    def run(self) -> None:
        library.onr_context_run(self.context)

    def outputs(self) -> list[NDArray[Any]]:
        outputs = listed(library.onr_context_output, self.context)
        return [array for output in outputs for array in arrays_in(output)]

    def facts(self) -> dict[str, float]:
        text = Handle(library.onr_text_release)
        raise_for_status(library.onr_context_describe(self.context, DESCRIBE_PLAN, byref(text)))
        sizes = re.findall(rb"(\d+) bytes of (?:arena|scratch)", string_at(text))
        return {"working_mb": sum(map(int, sizes)) / 2**20}


class Calls(Inference, jobs.Calls):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.repeat = jobs.repeat_function(setup, "repeat_onnxrun", 2)
        library.onr_context_set_time_limit(self.context, setup.time_limit)
        try:
            library.onr_context_run(self.context)
        except onnxrun.CancelledError as error:
            raise TimeoutError from error
        library.onr_context_set_time_limit(self.context, 0)

    def run(self) -> None:
        if not self.repeat(library.onr_context_run, self.context, self.units):
            raise RuntimeError(library.onr_last_error().decode())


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
        changes = Handle(library.onr_adaptation_release)
        adapted = Handle(library.onr_model_release)
        raise_for_status(library.onr_adaptation_create(byref(changes)))
        raise_for_status(library.onr_adaptation_add_lora(changes, b"*"))
        raise_for_status(library.onr_model_adapt(self.base._handle, changes, byref(adapted)))
        raise_for_status(library.onr_model_save(adapted, self.target.encode()))


class Generation(jobs.Generation):
    """The context carries the cache from run to run."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.engine = Inference(Setup(setup.subject, setup.threads))
        self.link_cache()
        self.steps = 0
        self.early_compiles = 0

    def link_cache(self) -> None:
        for name, source in self.sources.items():
            library.onr_context_carry(self.engine.context, source.encode(), name.encode())

    def keep_cache(self) -> None:
        pass

    def forget(self) -> None:
        self.engine.set_inputs(self.empty_cache)

    def step(self, feed: Feed) -> NDArray[Any]:
        self.engine.set_inputs(feed)
        self.engine.run()
        self.keep_cache()
        # The prefill step gives the first token.
        self.steps += 1
        if self.steps == 2:
            self.early_compiles = self.engine.model.counters["compiles"]
        return to_array(library.onr_context_output(self.engine.context, 0))

    def facts(self) -> dict[str, float]:
        return {"late_compiles": self.engine.model.counters["compiles"] - self.early_compiles}


class FedBackGeneration(Generation):
    """Each step's outputs are set as the next one's inputs, as with the peers."""

    def link_cache(self) -> None:
        names = [port.name for port in self.engine.model.outputs]
        self.places = {name.encode(): names.index(source) for name, source in self.sources.items()}

    def keep_cache(self) -> None:
        for name, place in self.places.items():
            tensor = library.onr_context_output(self.engine.context, place)
            library.onr_context_set_input(self.engine.context, name, tensor)


class Training(Job):
    def __init__(self, setup: Setup) -> None:
        self.trainer = onnxrun.Trainer(
            load(setup), optimizer="adamw", learning_rate=jobs.LEARNING_RATE, dropout=False
        )
        inputs = dict(setup.feed)
        target = inputs.pop("target")
        parts = (slice(at, at + jobs.BATCH_SIZE) for at in range(0, len(target), jobs.BATCH_SIZE))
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


def pointers(*items: int) -> Any:
    return (c_void_p * len(items))(*items)


def declare_lazy_functions() -> None:
    """Declares the lazy tensor API, which the Python package does not wrap."""
    library.onr_graph_create.argtypes = [c_void_p, c_int64, c_void_p]
    library.onr_graph_release.argtypes = [c_void_p]
    library.onr_lazy_variable.argtypes = [c_void_p, c_char_p, c_void_p]
    library.onr_lazy_variable.restype = c_void_p
    library.onr_lazy_apply.argtypes = [c_void_p, c_char_p, c_void_p, c_size_t, c_char_p]
    library.onr_lazy_apply.restype = c_void_p
    library.onr_lazy_gradients.argtypes = [c_void_p, c_void_p, c_void_p, c_size_t, c_void_p]
    library.onr_lazy_evaluate.argtypes = [c_void_p, c_size_t, c_void_p]


class Forward(Job):
    """An activation as a lazy expression. Each run gives new tensors, as PyTorch's does."""

    def __init__(self, setup: Setup) -> None:
        declare_lazy_functions()
        options = Handle(library.onr_options_release)
        library.onr_options_create(byref(options))
        library.onr_options_set_threads(options, setup.threads)
        self.graph = Handle(library.onr_graph_release)
        raise_for_status(library.onr_graph_create(options, OPSET, byref(self.graph)))
        self.tensors = {name: BorrowedTensor(name, array) for name, array in setup.feed.items()}
        self.x = self.variable("x")
        self.y = self.apply(self.x, *OPERATORS[setup.subject])
        self.wanted = pointers(*self.expressions())
        self.results = (c_void_p * len(self.wanted))()

    def variable(self, name: str) -> int:
        return int(library.onr_lazy_variable(self.graph, name.encode(), self.tensors[name]))

    def apply(self, x: int, operator: bytes, attributes: bytes | None) -> int:
        return int(library.onr_lazy_apply(self.graph, operator, pointers(x), 1, attributes))

    def gradient(self, y: int, cotangent: int | None) -> int:
        gradients = pointers(0)
        library.onr_lazy_gradients(y, cotangent, pointers(self.x), 1, gradients)
        return int(gradients[0])

    def expressions(self) -> list[int]:
        return [self.y]

    def run(self) -> None:
        for tensor in self.results:
            library.onr_tensor_release(tensor)
        raise_for_status(library.onr_lazy_evaluate(self.wanted, len(self.wanted), self.results))

    def outputs(self) -> list[NDArray[Any]]:
        return [to_array(tensor or 0) for tensor in self.results]


class Backward(Forward):
    def expressions(self) -> list[int]:
        return [self.gradient(self.y, self.variable("cotangent"))]


class RoundTrip(Forward):
    def expressions(self) -> list[int]:
        total = self.apply(self.y, b"ReduceSum", b"keepdims=0")
        return [total, self.gradient(total, None)]
