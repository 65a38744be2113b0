"""The parts that have been measured: their tables, the summary of targets, and their JSON file."""

import dataclasses
import json
from dataclasses import dataclass
from pathlib import Path

import results
from parts import (
    activations,
    calls,
    float16,
    forest,
    generation,
    inference,
    language,
    operators,
    python,
    scaling,
    start,
    text,
    training,
    zoo,
)
from parts.part import Target
from results import Measurement, Rows

PARTS = inference.PARTS | {
    "decoding": generation.PART,
    "language": language.PART,
    "embedding": text.EMBEDDING,
    "tokenizers": text.TOKENIZING,
    "training": training.PART,
    "start": start.START,
    "mlp": calls.PART,
    "python": python.PART,
    "activations": activations.PART,
    "growth": start.GROWTH,
    "scaling": scaling.PART,
    "float16": float16.INFERENCE,
    "float16-training": float16.TRAINING,
    "forest": forest.PART,
    "operators": operators.PART,
    "zoo": zoo.PART,
}


@dataclass
class Outcome:
    # The machine, versions and options.
    setting: str
    rows: Rows


# By the name of the part.
Report = dict[str, Outcome]


def load(path: Path) -> Report:
    return {
        part: Outcome(
            stored["setting"],
            {
                name: {engine: Measurement(**fields) for engine, fields in row.items()}
                for name, row in stored["rows"].items()
            },
        )
        for part, stored in json.loads(path.read_text()).items()
    }


def save(report: Report, path: Path) -> None:
    path.write_text(json.dumps(report, default=dataclasses.asdict) + "\n")


def in_order(report: Report) -> Report:
    return {name: report[name] for name in PARTS if name in report}


def targets(report: Report) -> list[Target]:
    """A part has its targets only if none of their models was left out."""
    found = []
    for name, outcome in in_order(report).items():
        part = PARTS[name]
        if set(part.models) <= set(outcome.rows):
            covered = {model: outcome.rows[model] for model in part.models}
            found += part.targets(covered or outcome.rows)
    return found + joint_targets(report)


def joint_targets(report: Report) -> list[Target]:
    """Over the benchmark set and the second set together, if both are whole."""
    try:
        rows = {
            model: report[name].rows[model]
            for name in ("latency", "second-set")
            for model in PARTS[name].models
        }
    except KeyError:
        return []
    return [
        Target("Both sets in float32", 0.65, results.geometric_mean(rows)),
        Target("Both sets in float32, worst model", 0.9, results.worst_ratio(rows)),
    ]


def summary_table(found: list[Target]) -> str:
    lines = [
        [
            target.title,
            results.ratio_text(target.limit),
            results.ratio_text(target.measured),
            "yes" if target.is_met else "**no**",
        ]
        for target in found
    ]
    return results.table("The targets.", ["Target", "Must reach", "Measured", "Met"], lines)


def failures(report: Report) -> list[str]:
    return [
        f"- {name}: {failure}"
        for name, outcome in report.items()
        for failure in results.failures(outcome.rows)
    ]


def markdown(report: Report) -> str:
    blocks = []
    setting = None
    for name, outcome in in_order(report).items():
        if outcome.setting != setting:
            setting = outcome.setting
            blocks.append(setting)
        blocks += PARTS[name].tables(outcome.rows)
    if found := targets(report):
        blocks.append(summary_table(found))
    return "\n\n".join([*blocks, "\n".join(failures(report))]).rstrip()
