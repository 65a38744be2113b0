"""The cost of calls from Python, through the package's own interface and through onnxrun.ort."""

import argparse
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import results
from engines import in_onnxruntime
from engines.jobs import Setup
from interleaving import Entry, compare_warm
from model_cases import TOLERANCE
from results import Measurement, Rows

from parts.part import Part, Target

FEATURES = 20


def one_addition() -> onnx.ModelProto:
    graph = f"g (float[n,{FEATURES}] X) => (float[n,{FEATURES}] y) {{ y = Add (X, X) }}"
    return onnx.parser.parse_model('<ir_version: 10, opset_import: ["" : 21]>' + graph)


def pipeline() -> onnx.ModelProto:
    """As skl2onnx exports it by default, with a dict of probabilities for each row."""
    from skl2onnx import to_onnx
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    x = np.random.default_rng(1).standard_normal((300, FEATURES), np.float32)
    fitted = make_pipeline(StandardScaler(), LogisticRegression()).fit(x, x[:, :3].argmax(1))
    model: onnx.ModelProto = to_onnx(fitted, x[:1], target_opset={"": 21, "ai.onnx.ml": 3})
    return model


# The model, its rows, and the target.
CASES: dict[str, tuple[Callable[[], onnx.ModelProto], int, float]] = {
    "tiny-call": (one_addition, 1, 1.0),
    "pipeline-one-row": (pipeline, 1, 0.8),
    "pipeline-100000-rows": (pipeline, 100_000, 1.0),
}
# What follows a case's name in its row, and onnxrun's job there.
INTERFACES = {"": "PythonCalls", " through onnxrun.ort": "SessionCalls"}


def measure(names: Sequence[str], options: argparse.Namespace) -> Rows:
    rows = {}
    with tempfile.TemporaryDirectory() as scratch:
        for name in (name for name in CASES if name in names):
            make_model, count, _ = CASES[name]
            path = Path(scratch, f"{name}.onnx")
            onnx.save(make_model(), path)
            samples = np.random.default_rng(0).standard_normal((count, FEATURES), np.float32)
            setup = Setup(str(path), options.threads, {"X": samples})
            expected = in_onnxruntime.SessionCalls(setup).outputs()
            check_outputs = partial(Measurement.check, expected=expected, tolerance=TOLERANCE)
            for suffix, job in INTERFACES.items():
                entries = {
                    "onnxrun": Entry("onnxrun", job, setup),
                    "onnxruntime": Entry("onnxruntime", "SessionCalls", setup),
                }
                rows[name + suffix] = compare_warm(entries, check_outputs, options)
    return rows


def tables(rows: Rows) -> list[str]:
    errors = [results.error_column("onnxrun")]
    return [results.ratio_table("A call from Python, in ms.", rows, more=errors)]


def targets(rows: Rows) -> list[Target]:
    return [
        Target(f"From Python, {name.replace('-', ' ')}", limit, results.peer_ratio(rows[name]))
        for name, (_, _, limit) in CASES.items()
    ]


PART = Part("Tiny calls and ZipMap from Python", [*CASES], measure, tables, targets)
