"""Lists the timings of the GPU check, prepares and runs them, and prints what they give."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from functools import cache, partial

import results
import torch
import workloads
from timing import Bench, Timings, Trial

# Of the largest output. Seeded networks amplify rounding more than trained ones do.
TOLERANCES = {"f32": 1e-3, "bf16": 2e-1, "tf32": 3e-2, "f16": 3e-2}
PROFILED_KERNELS = 6

Maker = Callable[[str], workloads.Workload]


@dataclass(frozen=True)
class Entry:
    title: str
    bench: Bench
    trial: Future[Trial]


def list_trials(bench: Bench, work: Maker) -> Iterator[tuple[str, Callable[[], Trial]]]:
    batch = bench.peer.sizes.batch

    def infer(name: str, rows: int) -> Trial:
        return bench.inference(work(name), rows)

    def train(name: str) -> Trial:
        return bench.training(work(name))

    if bench.peer.precision == "f32":
        for name in workloads.OPERATORS:
            yield f"{name}, 1000 x 1000", partial(infer, name, 1000)
    for name in workloads.NETWORKS:
        for rows in (1, batch):
            yield f"{name}, batch {rows}", partial(infer, name, rows)
        yield f"{name}, AdamW step, batch {batch}", partial(train, name)
    yield "llama, a token", lambda: bench.decoding(work("llama"))


def warm_up(trial: Trial) -> Trial:
    trial.warm_up()
    return trial


def prepare(benches: list[Bench], pool: Executor) -> list[Entry]:
    """Exports the models in this thread, while the pool compiles their kernels."""
    first = benches[0]
    work = cache(partial(workloads.make, sizes=first.peer.sizes, folder=first.scratch))
    entries = []
    for bench in benches:
        for title, make in list_trials(bench, work):
            trial: Future[Trial] = Future()
            try:
                trial = pool.submit(warm_up, make())
            except Exception as error:  # PyTorch's exporter raises many kinds.
                trial.set_exception(error)
            entries.append(Entry(f"{bench.peer.precision} {title}", bench, trial))
    return entries


def measure(entry: Entry) -> Timings:
    if time.monotonic() > entry.bench.deadline:
        raise RuntimeError("left out for lack of time; run `check.py timings --precisions ...`")
    got = entry.trial.result().measure()
    if not got.error <= TOLERANCES[entry.bench.peer.precision]:
        raise RuntimeError(f"the results are {got.error:.1e} apart")
    return got


def table_line(title: str, got: Timings) -> list[str]:
    return [
        title,
        results.number_text(got.ours_ms),
        results.number_text(got.replayed_ms) if got.replayed_ms else "",
        results.number_text(got.theirs_ms),
        results.ratio_text(got.ours_ms / got.theirs_ms),
        f"{got.error:.0e}",
        str(got.fallbacks),
    ]


def profile_line(title: str, got: Timings) -> str:
    largest = got.kernels[:PROFILED_KERNELS]
    parts = (f"{each['kernel']} {each['share']:.0%} ({each['steps']})" for each in largest)
    return f"{title}: {', '.join(parts)}"


def run(entries: list[Entry], say: Callable[[str], None]) -> bool:
    peer = entries[0].bench.peer
    place = torch.cuda.get_device_name() if peer.device == "cuda" else "the CPU"
    say(f"PyTorch {torch.__version__} on {place}, {peer.sizes}")
    measured = {}
    for entry in entries:
        try:
            measured[entry.title] = got = measure(entry)
            say(" ".join(table_line(entry.title, got)))
        except Exception as error:
            say(f"{entry.title}: {type(error).__name__}: {error}")
    header = ["Work", "onnxrun, ms", "As graphs", "PyTorch, ms", "Ratio", "Error", "Fallbacks"]
    lines = [table_line(*each) for each in measured.items()]
    print(f"\n{results.table('Median times.', header, lines)}\n")
    print("Share of the time by kernel, with its number of steps:")
    print(*(profile_line(title, got) for title, got in measured.items() if got.kernels), sep="\n")
    return len(measured) == len(entries)
