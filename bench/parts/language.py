"""A language model's prompt and tokens beside llama.cpp and onnxruntime-genai, and its memory."""

import argparse
import functools
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import environment
import numpy as np
import results
from engines import in_onnxruntime
from engines.jobs import CACHE_INPUT, CONTINUED_TOKENS, Setup
from interleaving import Entry, WorkerGroup
from numpy.typing import NDArray
from results import Measurement, Row, Rows

from parts.part import Part, Target, check_names

LENGTHS = (128, 2048)
REFERENCE = "smollm2-float"
# How far below the float32 model's best logit that of an engine's token may be, on average.
SHORTFALLS = {"smollm2-4bit": 1.0, REFERENCE: 0.01}
# Each label's engine and settings. bench/README.md says how these were chosen.
ENGINES: dict[str, tuple[str, dict[str, int]]] = {
    "onnxrun": ("onnxrun", {}),
    "llamacpp": ("llamacpp", {"flash_attn_type": 0, "n_ubatch": 128}),
    "llamacpp-flash": ("llamacpp", {"flash_attn_type": 1, "n_ubatch": 512}),
    "genai": ("genai", {"is_pruned": False}),
    "genai-pruned": ("genai", {"is_pruned": True}),
}


def cache_shape(case: Path, length: int) -> tuple[int, ...]:
    """Of all layers' keys and values."""
    decoder = json.loads((case / "genai_config.json").read_text())["model"]["decoder"]
    heads, width = decoder["num_key_value_heads"], decoder["head_size"]
    return 2 * decoder["num_hidden_layers"], 1, heads, length, width


@functools.cache
def shortfall(case: Path, tokens: tuple[int, ...]) -> float:
    """Engines part ways at a near tie, so each token is judged after the engine's earlier ones."""
    session = in_onnxruntime.open_session(Setup(str(case / "model.onnx"), threads=0))
    ids = np.array([tokens[:-1]])
    names = [each.name for each in session.get_inputs() if each.name.startswith(CACHE_INPUT)]
    cache = dict(zip(names, np.zeros(cache_shape(case, 0), np.float32), strict=True))
    feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), **cache}
    count = 1 + CONTINUED_TOKENS
    logits = session.run(["logits"], feed)[0][0, -count:]
    return float(np.mean(logits.max(1) - logits[range(count), tokens[-count:]]))


def check_tokens(measurement: Measurement, case: Path, tokens: list[int]) -> None:
    measurement.error = shortfall(case.with_name(REFERENCE), tuple(tokens))
    if not measurement.error <= SHORTFALLS[case.name]:
        measurement.failure = f"its tokens' logits are {measurement.error:.2g} below the best"


def measure_memory(case: Path, prompt: list[int], options: argparse.Namespace) -> dict[str, float]:
    program = options.library.parents[1] / "onnxrun"
    command = [program, "generate", case / "model.onnx", "--ignore-eos"]
    command += [f"--threads={options.threads}", f"--max-tokens={CONTINUED_TOKENS}"]
    command += [f"--prompt-ids={','.join(map(str, prompt))}"]
    return {
        "command_mb": environment.peak_mb_of(*command),
        "weights_mb": (case / "model.onnx.data").stat().st_size / 2**20,
        "cache_mb": 4 * int(np.prod(cache_shape(case, len(prompt) + CONTINUED_TOKENS))) / 2**20,
    }


def measure_length(group: WorkerGroup, earlier: Row, case: Path, prompt: list[int]) -> Row:
    row = {label: Measurement() if label in group.workers else earlier[label] for label in earlier}
    # A short prompt's turns are brief, and so noisier.
    for number in range(group.options.rounds * (3 if len(prompt) == min(LENGTHS) else 1)):
        for label, times in group.ask_each(row, number, "time_continuation", prompt):
            row[label].rounds.append(times)
    for label, (generated,) in group.finish(row).items():
        check_tokens(row[label], case, [*prompt, *generated.tolist()])
    return row


def measure_case(case: Path, lengths: Sequence[int], options: argparse.Namespace) -> Rows:
    print(f"  {case.name}", file=sys.stderr)
    ids: NDArray[Any] = np.resize(np.load(case / "passage.npy"), max(LENGTHS))
    entries = {
        label: Entry(
            engine,
            "Continuation",
            Setup(str(case), options.threads, {"ids": ids}, settings=settings),
        )
        for label, (engine, settings) in ENGINES.items()
    }
    row = {label: Measurement() for label in entries}
    rows = {}
    with WorkerGroup(options) as group:
        group.open(entries, row)
        for length in lengths:
            prompt = ids[:length].tolist()
            row = rows[f"{case.name}-{length}"] = measure_length(group, row, case, prompt)
            try:
                row["onnxrun"].facts |= measure_memory(case, prompt, options)
            except environment.EngineError as error:
                row["onnxrun"].failure = f"the command failed: {error}"
    return rows


def measure(names: Sequence[str], options: argparse.Namespace) -> Rows:
    check_names(names, MODELS)
    environment.install("requirements-llama.txt", CMAKE_ARGS="-DLLAVA_BUILD=OFF")
    rows: Rows = {}
    for model in SHORTFALLS:
        if lengths := [each for each in LENGTHS if f"{model}-{each}".startswith(tuple(names))]:
            environment.make_missing("text_benchmarks.py", options.folder, {REFERENCE, model})
            rows |= measure_case(options.folder / model, lengths, options)
    return rows


def memory_ratio(row: Row) -> float | None:
    facts = row["onnxrun"].facts
    if "command_mb" not in facts:
        return None
    return facts["command_mb"] / (facts["weights_mb"] + facts["cache_mb"])


def memory_table(rows: Rows) -> str:
    keys = ("command_mb", "weights_mb", "cache_mb")
    lines = [
        [
            name,
            *(results.number_text(row["onnxrun"].facts.get(key)) for key in keys),
            results.ratio_text(memory_ratio(row)),
        ]
        for name, row in rows.items()
    ]
    header = ["Model", "Peak", "The weights' file", "KV cache", "Peak over their sum"]
    return results.table("The memory of `onnxrun generate`, in MB.", header, lines)


def tables(rows: Rows) -> list[str]:
    errors = [results.error_column(label) for label in ENGINES]
    unpruned = [label for label in ENGINES if label not in ("onnxrun", "genai-pruned")]
    ratio = (
        "Without the pruned",
        lambda row: results.ratio_text(results.peer_ratio(row, "prompt_ms", unpruned)),
    )
    return [
        results.ratio_table(
            "A prompt of that length and its first token, in ms.", rows, "prompt_ms", [ratio]
        ),
        results.ratio_table(
            f"Each of the next {CONTINUED_TOKENS} tokens, in ms.", rows, "token_ms", errors
        ),
        memory_table(rows),
    ]


def targets(rows: Rows) -> list[Target]:
    found = [
        Target(f"{title} of {name}", limit, results.peer_ratio(row, metric))
        for title, metric, limit in (
            ("The prompt", "prompt_ms", 0.7),
            ("A token", "token_ms", 0.85),
        )
        for name, row in rows.items()
    ]
    long = [row for name, row in rows.items() if name.endswith(str(max(LENGTHS)))]
    memory = results.summarize(max, map(memory_ratio, long))
    compiles = results.summarize(
        sum, (row["onnxrun"].facts.get("late_compiles") for row in rows.values())
    )
    return [
        *found,
        Target("Memory over the weights and the KV cache", 1.15, memory, is_ratio=False),
        Target("Compiles after SmolLM2's second token", 0, compiles, is_ratio=False),
    ]


MODELS = [f"{model}-{length}" for model in SHORTFALLS for length in LENGTHS]
PART = Part("SmolLM2's prompt and tokens, and its memory", MODELS, measure, tables, targets)
