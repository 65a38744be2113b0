"""Each operator in each common type, small and large, beside ONNX Runtime."""

import argparse
import statistics
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import environment
import results
from interleaving import WorkerGroup
from operators import catalog
from operators.catalog import Case
from operators.timing import STAND_IN, CaseTimer
from results import Row, Rows

from parts.part import Part, Target

MEAN_LIMIT = 0.7
WORST_LIMIT = 1.5
# All the cases that are slower than the peer are listed, and at least this many.
FEWEST_LISTED = 40


def fail(message: str) -> None:
    print(f"operators: {message}", file=sys.stderr)
    sys.exit(2)


def choose(patterns: Sequence[str], options: argparse.Namespace) -> list[Case]:
    if missing := catalog.without_a_case(environment.operator_names(options.library)):
        fail(f"bench/operators has no case for {', '.join(missing)}")
    cases = catalog.all_cases()
    for pattern in patterns:
        if not any(case.matches(pattern) for case in cases):
            fail(f"no case matches {pattern}")
    types = options.type.split(",") if options.type else catalog.MAIN_TYPES if options.quick else ()
    return [
        case
        for case in cases
        if (not patterns or any(map(case.matches, patterns)))
        and (not types or case.type in types)
        and options.size in (None, case.size)
    ]


def measure(patterns: Sequence[str], options: argparse.Namespace) -> Rows:
    rows = {}
    cases = choose(patterns, options)
    with tempfile.TemporaryDirectory() as scratch, WorkerGroup(options) as group:
        timer = CaseTimer(group, Path(scratch), environment.compile_repeater(Path(scratch)))
        for case in cases:
            if row := timer.measure(case, 1 if options.quick else options.rounds):
                rows[case.name] = row
    return rows


def ratios_to(peer: str, rows: Rows) -> dict[str, float]:
    """The worst first."""
    ratios = {name: results.peer_ratio(row, peers=[peer]) for name, row in rows.items()}
    known = {name: ratio for name, ratio in ratios.items() if ratio}
    return dict(sorted(known.items(), key=lambda item: -item[1]))


def microseconds(row: Row, engine: str) -> str:
    milliseconds = row[engine].median()
    return results.number_text(milliseconds and 1000 * milliseconds)


def was_cancelled(row: Row) -> bool:
    return bool(row["onnxrun"].facts.get("was_cancelled"))


def worst_table(caption: str, rows: Rows, peer: str, listed_above: float) -> str:
    lines = [
        [
            name,
            microseconds(rows[name], "onnxrun"),
            microseconds(rows[name], peer),
            ("over " if was_cancelled(rows[name]) else "") + results.ratio_text(ratio),
        ]
        for place, (name, ratio) in enumerate(ratios_to(peer, rows).items())
        if place < FEWEST_LISTED or ratio > listed_above
    ]
    header = ["Case", "onnxrun", "ONNX Runtime", "Ratio"]
    return results.table(caption, header, lines) if lines else ""


def summary_table(rows: Rows) -> str:
    ratios = ratios_to("onnxruntime", rows)
    groups: dict[str, list[float]] = {name: [] for name in (*catalog.FAMILIES, *catalog.SIZES)}
    for case in catalog.all_cases():
        if case.name in ratios:
            for group in (case.family, case.size, case.type):
                groups.setdefault(group, []).append(ratios[case.name])
    lines = [
        [
            group,
            str(len(values)),
            results.ratio_text(statistics.geometric_mean(values)),
            results.ratio_text(max(values)),
            *(str(sum(value > limit for value in values)) for limit in (1, WORST_LIMIT)),
        ]
        for group, values in (groups | {"All": list(ratios.values())}).items()
        if values
    ]
    header = ["Cases", "Count", "Geometric mean", "Worst", "Above 1", f"Above {WORST_LIMIT}"]
    return results.table("The ratios to ONNX Runtime, by family, size and type.", header, lines)


def tables(rows: Rows) -> list[str]:
    alone = [[name, microseconds(row, "onnxrun")] for name, row in rows.items() if len(row) == 1]
    lacking = (
        "Where ONNX Runtime has no kernel, beside its time in float32 or for equivalent nodes."
    )
    blocks = [
        worst_table("The slowest operators, in µs.", rows, "onnxruntime", 1),
        worst_table(lacking, rows, STAND_IN, 2),
        results.table("With no peer, in µs.", ["Case", "onnxrun"], alone) if alone else "",
        summary_table(rows),
    ]
    return list(filter(None, blocks))


def targets(rows: Rows) -> list[Target]:
    if any(case.name not in rows and not case.needs_peer for case in catalog.all_cases()):
        return []
    compared = {name: row for name, row in rows.items() if "onnxruntime" in row}
    return [
        Target("Operators, geometric mean", MEAN_LIMIT, results.geometric_mean(compared)),
        Target("Operators, the worst", WORST_LIMIT, results.worst_ratio(compared)),
    ]


PART = Part("Each operator in each type, or those that match", [], measure, tables, targets)
