"""Draws the targets that are ratios as an SVG bar chart."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from parts.part import Target

MET = "#2b7bba"
MISSED = "#d95f02"
# Text stays text, and the same figures give the same file.
STYLE = {"svg.fonttype": "none", "svg.hashsalt": "onnxrun", "font.size": 9}


def draw(targets: list[Target], path: Path) -> None:
    shown = [target for target in targets if target.is_ratio]
    places = range(len(shown))
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(8, 1 + 0.25 * len(shown)), layout="constrained")
        axes = figure.add_subplot()
        axes.barh(
            places,
            [target.measured or 0 for target in shown],
            color=[MET if target.is_met else MISSED for target in shown],
        )
        limits = [target.limit for target in shown]
        axes.scatter(limits, places, s=130, marker="|", color="black", label="Must reach", zorder=3)
        axes.axvline(1, color="grey", linewidth=0.6, linestyle=":")
        axes.set_yticks(places, [target.title for target in shown])
        axes.set_ylim(len(shown) - 0.4, -0.6)
        figures = ["failed" if one.measured is None else f"{one.measured:.2f}" for one in shown]
        axes.secondary_yaxis("right").set_yticks(places, figures)
        axes.set_xlabel("onnxrun over the better peer (shorter is better)")
        figure.legend(loc="outside upper right", frameon=False)
        figure.savefig(path, format="svg", metadata={"Date": None})
