"""Measurements and their Markdown tables. An engine with a wrong result gets no ratio."""

import math
import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

PEERS = {
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "pytorch": "PyTorch",
    "llamacpp": "llama.cpp",
    "llamacpp-flash": "llama.cpp, flash attention",
    "genai": "onnxruntime-genai",
    "genai-pruned": "onnxruntime-genai, pruned",
    "tokenizers": "tokenizers",
}

Arrays = list[NDArray[Any]]


def worst_of(actual: Arrays, expected: Arrays, size: Callable[[NDArray[Any]], Any]) -> float:
    """The largest size(difference) / size(expected) of any output; infinite if incomparable."""
    if [array.shape for array in actual] != [array.shape for array in expected]:
        return math.inf
    worst = 0.0
    for one, reference in zip(actual, expected, strict=True):
        difference = float(size(one.astype(np.float64) - reference))
        if math.isnan(difference):
            return math.inf
        worst = max(worst, difference / (float(size(reference)) or 1.0))
    return worst


def relative_error(actual: Arrays, expected: Arrays) -> float:
    """max |difference| / max |expected|"""
    return worst_of(actual, expected, lambda array: np.abs(array).max(initial=0))


def distance(actual: Arrays, expected: Arrays) -> float:
    """The same in the Euclidean norm, which is steadier where every element is rounded coarsely."""
    return worst_of(actual, expected, lambda array: np.linalg.norm(array.astype(np.float64)))


@dataclass
class Measurement:
    """One engine on one model."""

    # Each round's values, by metric. They were measured back to back with the peers'.
    rounds: list[dict[str, float]] = field(default_factory=list)
    # The largest error that a check found.
    error: float = 0.0
    # Why the measurement is invalid, if it is.
    failure: str | None = None
    facts: dict[str, float] = field(default_factory=dict)

    def check(
        self,
        actual: Arrays,
        expected: Arrays | None,
        tolerance: float,
        measure: Callable[[Arrays, Arrays], float] = relative_error,
    ) -> None:
        self.error = max(self.error, measure(actual, expected) if expected else math.inf)
        if not expected:
            self.failure = "there were no outputs to check against"
        elif self.error > tolerance:
            self.failure = f"relative error {self.error:.1e}, over {tolerance:.1e}"

    def values(self, metric: str) -> list[float]:
        return [] if self.failure else [metrics[metric] for metrics in self.rounds]

    def median(self, metric: str = "median_ms") -> float | None:
        values = self.values(metric)
        return statistics.median(values) if values else None


# The measurements of one model, by engine; and those of several, by model.
Row = dict[str, Measurement]
Rows = dict[str, Row]


def ratio(time: float | None, baseline: float | None) -> float | None:
    return time / baseline if time and baseline else None


def round_ratios(row: Row, metric: str, peers: Iterable[str] = PEERS) -> list[float]:
    """onnxrun's value over the best peer's in each round. All rounds use the same peer."""
    ours = row["onnxrun"].values(metric)
    candidates = [
        [one / other for one, other in zip(ours, theirs, strict=True)]
        for peer in peers
        if ours and peer in row and (theirs := row[peer].values(metric)) and min(theirs) > 0
    ]
    return max(candidates, key=statistics.median, default=[])


def peer_ratio(row: Row, metric: str = "median_ms", peers: Iterable[str] = PEERS) -> float | None:
    ratios = round_ratios(row, metric, peers)
    return statistics.median(ratios) if ratios else None


def summarize(
    summary: Callable[[list[float]], float], values: Iterable[float | None]
) -> float | None:
    """None if a value is missing: leaving a failure out would flatter the rest."""
    given = list(values)
    known = [value for value in given if value is not None]
    return summary(known) if known and len(known) == len(given) else None


def geometric_mean(rows: Rows, metric: str = "median_ms") -> float | None:
    return summarize(statistics.geometric_mean, (peer_ratio(row, metric) for row in rows.values()))


def worst_ratio(rows: Rows, metric: str = "median_ms") -> float | None:
    return summarize(max, (peer_ratio(row, metric) for row in rows.values()))


def failures(rows: Rows) -> list[str]:
    return [
        f"{engine} failed on {name}: {measurement.failure}"
        for name, row in rows.items()
        for engine, measurement in row.items()
        if measurement.failure
    ]


def number_text(value: float | None) -> str:
    """At least three significant digits, with no exponent."""
    if value is None:
        return "failed"
    decimals = 2 - math.floor(math.log10(value)) if value > 0 else 0
    return f"{value:.{max(decimals, 0)}f}"


def ratio_text(value: float | None) -> str:
    return "none" if value is None else f"{value:.2f}"


def error_text(measurement: Measurement) -> str:
    return f"{measurement.error:.1e}" if measurement.rounds else "none"


def spread_text(row: Row, metric: str) -> str:
    """The range that holds the middle half of the rounds' ratios: a gauge of the noise."""
    ratios = round_ratios(row, metric)
    return " to ".join(map(ratio_text, np.quantile(ratios, [0.25, 0.75]))) if ratios else "none"


def table(caption: str, header: list[str], lines: list[list[str]]) -> str:
    rule = ["---", *["---:"] * (len(header) - 1)]
    padded = (line + [""] * (len(header) - len(line)) for line in [header, rule, *lines])
    return "\n".join([caption, "", *(f"| {' | '.join(line)} |" for line in padded)])


# A heading, and the function that gives its cell in each row.
Column = tuple[str, Callable[[Row], str]]


def error_column(engine: str) -> Column:
    return f"{PEERS.get(engine, engine)} error", lambda row: error_text(row[engine])


def ratio_table(
    caption: str, rows: Rows, metric: str = "median_ms", more: Sequence[Column] = ()
) -> str:
    engines = list(next(iter(rows.values())))
    lines = [
        [
            name,
            *(number_text(row[engine].median(metric)) for engine in engines),
            ratio_text(peer_ratio(row, metric)),
            spread_text(row, metric),
            *(cell(row) for _, cell in more),
        ]
        for name, row in rows.items()
    ]
    if len(rows) > 1:
        mean = ratio_text(geometric_mean(rows, metric))
        lines.append(["Geometric mean", *[""] * len(engines), mean])
    titles = [PEERS.get(engine, engine) for engine in engines]
    header = ["Model", *titles, "Ratio", "Middle half", *(heading for heading, _ in more)]
    return table(caption, header, lines)
