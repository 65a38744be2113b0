"""Draws onnxrun's ratios to the best peer as an SVG bar chart."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

AHEAD = "#2b7bba"
BEHIND = "#d95f02"
# Text stays text, and the same ratios give the same file.
STYLE = {"svg.fonttype": "none", "svg.hashsalt": "onnxrun", "font.size": 9}


def draw(ratios: dict[str, float | None], path: Path) -> None:
    """`ratios` are by title, with None where an engine failed."""
    places = range(len(ratios))
    lengths = [ratio or 0 for ratio in ratios.values()]
    labels = ["failed" if ratio is None else f"{ratio:.2f}" for ratio in ratios.values()]
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(8, 0.7 + 0.25 * len(ratios)), layout="constrained")
        axes = figure.add_subplot()
        axes.barh(places, lengths, color=[AHEAD if length <= 1 else BEHIND for length in lengths])
        axes.axvline(1, color="grey", linewidth=0.6, linestyle=":")
        axes.set_yticks(places, list(ratios))
        axes.set_ylim(len(ratios) - 0.4, -0.6)
        axes.secondary_yaxis("right").set_yticks(places, labels)
        axes.set_xlabel("onnxrun divided by the best other engine (lower is better)")
        figure.savefig(path, format="svg", metadata={"Date": None})
