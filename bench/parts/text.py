"""Embedding many texts beside ONNX Runtime, and tokenizing beside Hugging Face's tokenizers."""

import argparse
import json
import sys
from collections.abc import Sequence
from functools import partial

import environment
import numpy as np
import results
from engines import in_tokenizers
from engines.jobs import Setup
from interleaving import Entry, Outputs, compare_warm
from results import Measurement, Rows

from parts.part import Part, Target, check_names

EMBEDDING_TOLERANCE = 1e-5
TOKENIZERS = ("gpt2", "smollm2", "minilm", "t5-encoder")
TASKS = ("loading", "text", "lines", "no-spaces")


def check_vectors(measurement: Measurement, actual: Outputs, expected: Outputs) -> None:
    # The check is relative to the largest element.
    measurement.check(actual, expected, EMBEDDING_TOLERANCE / np.abs(expected).max())


def measure_embedding(models: Sequence[str], options: argparse.Namespace) -> Rows:
    environment.make_missing("text_benchmarks.py", options.folder, models)
    rows = {}
    for model in models:
        case = options.folder / model
        texts = json.loads((case / "texts.json").read_text())
        setup = Setup(str(case / "model.onnx"), options.threads, texts=texts)
        entries = {name: Entry(name, "Embedding", setup) for name in ("onnxrun", "onnxruntime")}
        check_outputs = partial(check_vectors, expected=[np.load(case / "vectors.npy")])
        rows[model] = compare_warm(entries, check_outputs, options)
    return rows


def embedding_tables(rows: Rows) -> list[str]:
    more = [
        *map(results.error_column, ("onnxrun", "onnxruntime")),
        ("Its tokens to a batch", lambda row: str(row["onnxruntime"].facts.get("batch_tokens"))),
    ]
    return [results.ratio_table("Embedding 1,000 texts, in ms.", rows, more=more)]


def embedding_targets(rows: Rows) -> list[Target]:
    return [Target("Embedding 1,000 texts", 0.65, results.worst_ratio(rows))]


def task_texts() -> dict[str, list[str]]:
    pages = sorted((environment.ROOT / "docs").rglob("*.md"))
    manual = "".join(page.read_text() for page in pages)[:200_000]
    letters = "".join(filter(str.isalpha, manual))
    lines = [line for line in manual.splitlines() if line]
    return dict(
        zip(TASKS, (lines[:10], [manual], lines, [(letters * 10)[:1_000_000]]), strict=True)
    )


def measure_tokenizers(names: Sequence[str], options: argparse.Namespace) -> Rows:
    check_names(names, TOKENIZING.models)
    environment.make_missing("text_benchmarks.py", options.folder, ["tokenizers"])
    rows = {}
    for tokenizer in TOKENIZERS:
        path = str(options.folder / "tokenizers" / f"{tokenizer}.json")
        for task, texts in task_texts().items():
            if not (name := f"{tokenizer}-{task}").startswith(tuple(names)):
                continue
            print(f"  {name}", file=sys.stderr)
            setup = Setup(path, options.threads, texts=texts)
            job = "TokenizerLoading" if task == "loading" else "Tokenizing"
            entries = {engine: Entry(engine, job, setup) for engine in ("onnxrun", "tokenizers")}
            expected = in_tokenizers.Tokenizing(setup).outputs()
            check_outputs = partial(Measurement.check, expected=expected, tolerance=0)
            rows[name] = compare_warm(entries, check_outputs, options)
    return rows


def tokenizer_tables(rows: Rows) -> list[str]:
    return [results.ratio_table("Tokenizers, in ms.", rows)]


EMBEDDING = Part(
    "MiniLM's vectors for 1,000 texts of mixed length",
    ["minilm-texts"],
    measure_embedding,
    embedding_tables,
    embedding_targets,
)
TOKENIZING = Part(
    "Loading a tokenizer, and encoding",
    [f"{tokenizer}-{task}" for tokenizer in TOKENIZERS for task in TASKS],
    measure_tokenizers,
    tokenizer_tables,
    lambda _: [],
)
