"""What was measured, and the Markdown tables made of it. A wrong answer earns no ratio."""

import math
import statistics
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

TITLES = {"onnxrun": "onnxrun", "onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"}
PEERS = ("onnxruntime", "openvino")
METRICS = ("median_ms", "cold_ms", "peak_mb")


@dataclass
class Measurement:
    """One engine on one model."""

    # The METRICS of each round.
    rounds: list[dict[str, float]] = field(default_factory=list)
    # The worst relative error against ONNX Runtime.
    error: float = 0.0
    # Why the figures do not count, if they do not.
    failure: str | None = None

    def check(
        self, actual: list[NDArray[Any]], expected: list[NDArray[Any]] | None, tolerance: float
    ) -> None:
        self.error = max(self.error, relative_error(actual, expected) if expected else math.inf)
        if not expected:
            self.failure = "ONNX Runtime gave no outputs to check against"
        elif self.error > tolerance:
            self.failure = f"relative error {self.error:.1e}, over {tolerance:.0e}"

    def median(self, metric: str = "median_ms") -> float | None:
        if self.failure or not self.rounds:
            return None
        return statistics.median(figures[metric] for figures in self.rounds)


# The measurements of one model, by engine.
Row = dict[str, Measurement]


def relative_error(actual: list[NDArray[Any]], expected: list[NDArray[Any]]) -> float:
    """The worst output's max |difference| / max |expected|; infinite if they cannot be compared."""
    if [array.shape for array in actual] != [array.shape for array in expected]:
        return math.inf
    worst = 0.0
    for one, reference in zip(actual, expected, strict=True):
        difference = float(np.abs(one.astype(np.float64) - reference).max(initial=0))
        if math.isnan(difference):
            return math.inf
        worst = max(worst, difference / (float(np.abs(reference).max(initial=0)) or 1.0))
    return worst


def ratio(time: float | None, yardstick: float | None) -> float | None:
    return time / yardstick if time and yardstick else None


def peer_ratio(row: Row) -> float | None:
    """onnxrun's time over the faster peer's."""
    times = [time for peer in PEERS if (time := row[peer].median())]
    return ratio(row["onnxrun"].median(), min(times, default=None))


def geometric_mean(rows: dict[str, Row]) -> float | None:
    """None if a model lacks its ratio: leaving a failure out would flatter the rest."""
    ratios = [value for row in rows.values() if (value := peer_ratio(row))]
    return statistics.geometric_mean(ratios) if rows and len(ratios) == len(rows) else None


def figure(value: float | None) -> str:
    """At least three significant digits, with no exponent."""
    if value is None:
        return "failed"
    decimals = 2 - math.floor(math.log10(value)) if value > 0 else 0
    return f"{value:.{max(decimals, 0)}f}"


def ratio_text(value: float | None) -> str:
    return "none" if value is None else f"{value:.2f}"


def error_text(measurement: Measurement) -> str:
    return f"{measurement.error:.0e}" if measurement.rounds else "none"


def spread_text(row: Row) -> str:
    """How far apart the rounds were, for the least steady engine: a gauge of the noise."""
    spreads = []
    for measurement in row.values():
        if median := measurement.median():
            times = [figures["median_ms"] for figures in measurement.rounds]
            spreads.append((max(times) - min(times)) / median)
    return f"{max(spreads, default=0):.0%}"


def cells(row: Row, metric: str = "median_ms") -> list[str]:
    return [figure(row[engine].median(metric)) for engine in TITLES]


def table(caption: str, header: list[str], lines: list[list[str]]) -> str:
    rule = ["---", *["---:"] * (len(header) - 1)]
    padded = (line + [""] * (len(header) - len(line)) for line in [header, rule, *lines])
    return "\n".join([caption, "", *(f"| {' | '.join(line)} |" for line in padded)])


def latency_table(rows: dict[str, Row], averaged: dict[str, Row]) -> str:
    lines = [
        [
            name,
            *cells(row),
            ratio_text(peer_ratio(row)),
            spread_text(row),
            error_text(row["onnxrun"]),
            error_text(row["openvino"]),
        ]
        for name, row in rows.items()
    ]
    if len(averaged) > 1:
        title = f"Geometric mean of the {len(averaged)} exports"
        lines.append([title, *[""] * len(TITLES), ratio_text(geometric_mean(averaged))])
    return table(
        "Latency in ms. The ratio is onnxrun's time over the faster peer's, and errors are "
        "relative to ONNX Runtime's outputs.",
        ["Model", *TITLES.values(), "Ratio", "Spread", "onnxrun error", "OpenVINO error"],
        lines,
    )


def start_table(rows: dict[str, Row]) -> str:
    return table(
        "Cold start (from opening the file to the first result) and peak memory.",
        ["Model", *(f"{title}, {unit}" for unit in ("ms", "MB") for title in TITLES.values())],
        [[name, *cells(row, "cold_ms"), *cells(row, "peak_mb")] for name, row in rows.items()],
    )


def activation_table(rows: dict[str, Row]) -> str:
    copies = [rows["identity"][engine].median() for engine in ("onnxrun", "memcpy")]
    lines = [
        [
            name,
            *cells(row),
            *(ratio_text(ratio(row["onnxrun"].median(), copy)) for copy in copies),
            spread_text(row),
            error_text(row["onnxrun"]),
        ]
        for name, row in rows.items()
    ]
    return table(
        f"One operator on 1000 x 1000 floats, in ms. A memcpy on one thread: {figure(copies[1])}.",
        ["Model", *TITLES.values(), "onnxrun / identity", "onnxrun / memcpy", "Spread", "Error"],
        lines,
    )
