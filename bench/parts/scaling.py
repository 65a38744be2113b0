"""Whether cost grows with the work: time, memory and compiles at a size and at ten times that."""

import argparse
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import onnx
import results
from engines.jobs import Setup
from interleaving import Entry, WorkerGroup
from results import Measurement, Row, Rows
from scaling_cases import FAMILIES, MULTIPLE, WORKLOADS, Workload

from parts.part import Part, Target
from parts.start import LINEAR_ENOUGH

TOLERANCE = 1e-3
MEMORY_LIMIT = 3.0


def measure_workload(workload: Workload, path: Path, options: argparse.Namespace) -> Row:
    """Each round has a new process. The peer, which may be quadratic, is only in the first."""
    onnx.save(workload.model, path)
    setup = Setup(str(path), options.threads, workload.feed, sweep=workload.sweep)
    entries = {engine: Entry(engine, workload.job, setup) for engine in ("onnxrun", workload.peer)}
    row = {engine: Measurement() for engine in entries}
    expected = None
    for number in range(options.rounds):
        present = {"onnxrun": row["onnxrun"]} if number else row
        with WorkerGroup(options) as group:
            for engine, milliseconds in group.open(entries, present).items():
                row[engine].rounds.append({"cold_ms": milliseconds})
            outputs = group.finish(present)
        expected = expected or outputs.get(workload.peer)
        if "onnxrun" in outputs:
            row["onnxrun"].check(outputs["onnxrun"], expected, TOLERANCE)
    return row


def measure(names: Sequence[str], options: argparse.Namespace) -> Rows:
    """A family's name stands for both of its sizes."""
    if unknown := set(names) - {*WORKLOADS, *FAMILIES}:
        print(f"no case is named {unknown.pop()}; see {', '.join(WORKLOADS)}", file=sys.stderr)
        sys.exit(2)
    rows = {}
    for name, make in WORKLOADS.items():
        if name in names or name.rpartition("-")[0] in names:
            print(f"  {name}", file=sys.stderr)
            with tempfile.TemporaryDirectory() as scratch:
                rows[name] = measure_workload(make(), Path(scratch, "model.onnx"), options)
    return rows


def compiles(row: Row) -> float | None:
    ours = row["onnxrun"]
    return None if ours.failure else ours.facts.get("compiles", 0)


def tables(rows: Rows) -> list[str]:
    lines = [
        [
            name,
            *(
                results.number_text(measurement.median(metric))
                for metric in ("cold_ms", "peak_mb")
                for measurement in row.values()
            ),
            "failed" if compiles(row) is None else f"{compiles(row):.0f}",
        ]
        for name, row in rows.items()
    ]
    header = ["Case", "onnxrun, ms", "Peer, ms", "onnxrun, MB", "Peer, MB", "Compiles"]
    return [results.table("Loading and all the runs: time and peak memory.", header, lines)]


def targets(rows: Rows) -> list[Target]:
    memory, time, new_compiles = [], [], []
    for family, (_, power) in FAMILIES.items():
        small, large = rows[f"{family}-x1"], rows[f"{family}-x{MULTIPLE}"]
        memory.append(results.ratio(*(engine.median("peak_mb") for engine in large.values())))
        growth = results.ratio(*(row["onnxrun"].median("cold_ms") for row in (large, small)))
        time.append(results.ratio(growth, MULTIPLE**power))
        # One is added to each, since merging compiles nothing.
        counts = (compiles(row) for row in (large, small))
        new_compiles.append(results.ratio(*(None if n is None else n + 1 for n in counts)))
    title = f"At {MULTIPLE} times the size, the worst"
    found = [
        (f"{title} peak memory over the peer's", MEMORY_LIMIT, memory),
        (f"{title} growth of time over that of the work", LINEAR_ENOUGH, time),
        (f"{title} growth of compiles", LINEAR_ENOUGH, new_compiles),
    ]
    return [
        Target(heading, limit, results.summarize(max, values), is_ratio=False)
        for heading, limit, values in found
    ]


SUMMARY = "Loops, sizes from data and LoRA merging, at a size and at ten times that"
PART = Part(SUMMARY, list(WORKLOADS), measure, tables, targets)
