"""Decoding with a KV cache: the time for each generated token."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import model_cases
import results
from engines.jobs import GENERATED_TOKENS, Setup
from interleaving import Entry, compare_warm
from results import Row, Rows

from parts.inference import ENGINES
from parts.part import Part, Target

# A turn is a whole generation, so few would fit in the usual time.
FEWEST_ROUNDS = 7
FED_BACK = "onnxrun, fed back"


def measure_case(case: Path, options: argparse.Namespace) -> Row:
    """Data set 1 is the prompt, and data set 0 the token after it."""
    feed = model_cases.stored(case, "input", 1) | {
        "next_id": model_cases.stored(case, "input")["input_ids"]
    }
    setup = Setup(str(case / "model.onnx"), options.threads, feed)
    entries = {engine: Entry(engine, "Generation", setup) for engine in ENGINES}
    entries[FED_BACK] = Entry("onnxrun", "FedBackGeneration", setup)
    check_outputs = model_cases.checker_for(case, model_cases.stored_outputs(case)[:1])
    return compare_warm(entries, check_outputs, options, FEWEST_ROUNDS)


def measure(models: Sequence[str], options: argparse.Namespace) -> Rows:
    return {
        case.name: measure_case(case, options) for case in model_cases.each_case(models, options)
    }


def late_compiles(row: Row) -> float | None:
    ways = ("onnxrun", FED_BACK)
    return results.summarize(sum, (row[way].facts.get("late_compiles") for way in ways))


def fed_back_ratio(row: Row) -> float | None:
    return results.peer_ratio(row | {"onnxrun": row[FED_BACK]})


def tables(rows: Rows) -> list[str]:
    caption = f"Decoding: ms for each of {GENERATED_TOKENS} tokens after a prompt of 64."
    more = [
        ("Ratio, fed back", lambda row: results.ratio_text(fed_back_ratio(row))),
        *map(results.error_column, ENGINES),
        ("Compiles after the second token", lambda row: str(late_compiles(row))),
    ]
    return [results.ratio_table(caption, rows, more=more)]


def targets(rows: Rows) -> list[Target]:
    compiles = results.summarize(sum, map(late_compiles, rows.values()))
    return [
        *(Target(f"A token of {name}", 1.0, results.peer_ratio(rows[name])) for name in rows),
        Target("Compiles after the second token", 0, compiles, is_ratio=False),
    ]


MODELS = ("distilgpt2-cached", "distilgpt2-cached-4bit")
PART = Part("Time for each token with a KV cache", MODELS, measure, tables, targets)
