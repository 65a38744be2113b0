"""Runs that follow on from each other."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any

from onnxrun._library import encode, library
from onnxrun._model import Model, require_model
from onnxrun._profile import Description, PlanStep, describe, read_steps
from onnxrun._runner import Runner


class Context:
    """Runs of a model that follow on from each other. Calls from several threads take turns.

    `carry` maps outputs to the inputs that they become in the next run, as a KV cache needs.
    With `keep_on_device`, a GPU's results are Tensors that stay there.
    """

    def __init__(
        self,
        model: Model,
        *,
        carry: Mapping[str, str] | None = None,
        outputs: Sequence[str] | None = None,
        keep_on_device: bool = False,
    ) -> None:
        self._runner = Runner(require_model(model), model._ports, keeps_inputs=True)
        self._handle = self._runner.handle
        self._model = model
        self._lock = threading.RLock()
        for output, carried_to in (carry or {}).items():
            library.onr_context_carry(self._handle, encode(output), encode(carried_to))
        self._runner.select(outputs)
        library.onr_context_keep_outputs_on_device(self._handle, keep_on_device)

    def run(
        self,
        inputs: Mapping[str, Any],
        *,
        time_limit: float | None = None,
        out: Mapping[str, Any] | None = None,
    ) -> dict[str, Any]:
        """As Model.run(), but inputs stay set for later runs, and are not copied.

        Giving a carried input starts it over. Carried outputs are left out, unless they are named.
        """
        with self._lock:
            results = self._runner.run(inputs, time_limit, out)
        return dict(zip(self._runner.names, results, strict=True))

    def prepare(self, inputs: Mapping[str, Any], *, time_limit: float | None = None) -> None:
        """Sets inputs, and does all that a run would do first: tracing, compiling and packing."""
        with self._lock:
            self._runner.set_inputs(inputs)
            library.onr_context_set_time_limit(self._handle, time_limit or 0)
            library.onr_context_prepare(self._handle)

    def reset(self) -> None:
        """Gives every carried input the value that was last given for it."""
        with self._lock:
            library.onr_context_reset(self._handle)

    def set_cancelled(self, is_cancelled: bool) -> None:
        """While it is set, runs raise CancelledError. Any thread may call it, during a run too."""
        library.onr_context_set_cancelled(self._handle, bool(is_cancelled))

    def describe(self, what: Description = "plan") -> str:
        """The latest run's graph, its steps and memory, or its graph for Graphviz."""
        with self._lock:
            return describe(library.onr_context_describe, self._handle, what)

    def set_profiling(self, is_on: bool) -> None:
        """Starts or stops timing each step. Starting clears the times."""
        with self._lock:
            library.onr_context_set_profiling(self._handle, bool(is_on))

    def simulate_threads(self, threads: int) -> None:
        """Splits later runs' work as for so many threads, but does it on one. 0 ends that."""
        with self._lock:
            library.onr_context_simulate_threads(self._handle, threads)

    def profile(self) -> list[PlanStep]:
        """The steps of the latest run."""
        with self._lock:
            return read_steps(library.onr_context_plan_step, self._handle)
