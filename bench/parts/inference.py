"""The latency of whole models beside ONNX Runtime and OpenVINO, in each of its variants."""

import argparse
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import model_cases
import numpy as np
import results
from engines.jobs import Setup
from interleaving import Checker, Entry, WorkerGroup, compare_warm
from results import Measurement, Row, Rows

from parts.part import Part, Target

ENGINES = ("onnxrun", "onnxruntime", "openvino")
BATCH = 16
# A larger distance from the float32 result is a bug, not rounding.
DISTANCE_LIMITS = {"bf16": 0.5, "i16": 0.1}


@dataclass(frozen=True)
class Variant:
    title: str
    limit: float = 1.0
    engines: Sequence[str] = ENGINES
    threads: int | None = None
    is_batched: bool = False
    is_limited_to_avx2: bool = False
    precision: str = "f32"

    def case_name(self, model: str, options: argparse.Namespace) -> str:
        """The CNNs are exported for one batch size. The other models have a dynamic one."""
        if self.is_batched and model in model_cases.CNNS:
            return f"{model}-batch{BATCH}"
        return model_cases.case_name(model, options)

    def prepare(self, case: Path, options: argparse.Namespace) -> tuple[Setup, Checker]:
        feed = model_cases.stored(case, "input")
        expected = model_cases.stored_outputs(case)
        if self.is_batched:
            feed = {name: np.repeat(x, BATCH // len(x), 0) for name, x in feed.items()}
            expected = [np.repeat(x, BATCH // len(x), 0) for x in expected]
        check_outputs = model_cases.checker_for(case, expected)
        if limit := DISTANCE_LIMITS.get(self.precision):
            check_outputs = partial(
                Measurement.check, expected=expected, tolerance=limit, measure=results.distance
            )
        setup = Setup(
            str(case / "model.onnx"),
            self.threads or options.threads,
            feed,
            self.precision,
            self.is_limited_to_avx2,
            model_cases.named_sizes(case, feed),
        )
        return setup, check_outputs

    def measure_case(self, case: Path, options: argparse.Namespace) -> Row:
        setup, check_outputs = self.prepare(case, options)
        entries = {engine: Entry(engine, "Inference", setup) for engine in self.engines}
        return compare_warm(entries, check_outputs, options)

    def measure(self, models: Sequence[str], options: argparse.Namespace) -> Rows:
        folders = model_cases.each_case(
            [self.case_name(model, options) for model in models], options
        )
        return {
            model: self.measure_case(case, options)
            for model, case in zip(models, folders, strict=True)
        }

    def tables(self, rows: Rows) -> list[str]:
        errors = [results.error_column(engine) for engine in ("onnxrun", "openvino")]
        return [results.ratio_table(f"{self.title}: ms for a run.", rows, more=errors)]

    def targets(self, rows: Rows) -> list[Target]:
        return [Target(self.title, self.limit, results.geometric_mean(rows))]

    def part(self, models: Sequence[str] = model_cases.BENCHMARK_SET) -> Part:
        return Part(self.title, models, self.measure, self.tables, self.targets)


class Plain(Variant):
    def targets(self, rows: Rows) -> list[Target]:
        worst = Target(f"{self.title}, worst model", 1.0, results.worst_ratio(rows))
        return [*super().targets(rows), worst]


class Bfloat16(Variant):
    def targets(self, rows: Rows) -> list[Target]:
        ratios = [
            results.ratio(row["onnxrun"].error, row["openvino"].error)
            if results.peer_ratio(row)
            else None
            for row in rows.values()
        ]
        mean = results.summarize(statistics.geometric_mean, ratios)
        return [
            *super().targets(rows),
            Target(f"{self.title}, error", 1.0, mean),
            Target(f"{self.title}, error of the worst model", 1.0, results.summarize(max, ratios)),
        ]


def error_over_bfloat16(row: Row) -> float | None:
    own = row["onnxrun"]
    baseline = own.facts.get("bf16_error")
    return own.error / baseline if baseline and not own.failure else None


class Int16(Variant):
    """The peers have no such precision, and run in float32."""

    def measure_case(self, case: Path, options: argparse.Namespace) -> Row:
        setup, check_outputs = self.prepare(case, options)
        exact = replace(setup, precision="f32")
        entries = {
            engine: Entry(engine, "Inference", setup if engine == "onnxrun" else exact)
            for engine in self.engines
        }
        row = compare_warm(entries, check_outputs, options)
        # The plain kernels round to bfloat16 on any processor.
        emulated = replace(setup, precision="bf16", settings={"is_plain": True})
        baseline = {"onnxrun": Measurement()}
        with WorkerGroup(options) as group:
            group.open({"onnxrun": Entry("onnxrun", "Inference", emulated)}, baseline)
            for actual in group.finish(baseline).values():
                check_outputs(baseline["onnxrun"], actual)
                row["onnxrun"].facts["bf16_error"] = baseline["onnxrun"].error
        return row

    def tables(self, rows: Rows) -> list[str]:
        share = ("Over bfloat16's", lambda row: results.ratio_text(error_over_bfloat16(row)))
        caption = f"{self.title}, beside the peers' float32: ms for a run."
        return [results.ratio_table(caption, rows, more=[results.error_column("onnxrun"), share])]

    def targets(self, rows: Rows) -> list[Target]:
        errors = results.summarize(max, map(error_over_bfloat16, rows.values()))
        return [
            *super().targets(rows),
            Target(f"{self.title}, worst model", 0.75, results.worst_ratio(rows)),
            Target(f"{self.title}, error of the worst model over bfloat16's", 0.25, errors),
        ]


def apart(row: Row) -> str:
    distance = row["onnxrun"].facts.get("from_onnxruntime")
    return "none" if distance is None else f"{distance:.1e}"


def distance_columns(engines: Sequence[str]) -> list[results.Column]:
    return [*map(results.error_column, engines), ("onnxrun from ONNX Runtime", apart)]


class Quantized(Variant):
    def tables(self, rows: Rows) -> list[str]:
        caption = f"{self.title}: ms for a run. An error is the distance from the float model."
        return [results.ratio_table(caption, rows, more=distance_columns(self.engines))]


# ONNX Runtime has no bfloat16 on x86, and cannot be limited to an instruction set.
OPENVINO_ALONE = ("onnxrun", "openvino")
PARTS = {
    "latency": Plain("Latency in float32", limit=0.85).part(),
    "second-set": Plain("The second set in float32", limit=0.85).part(model_cases.SECOND_SET),
    "one-thread": Variant("One thread", threads=1).part(),
    "batch": Variant(f"Batch {BATCH}", is_batched=True).part(),
    "avx2": Variant("Limited to AVX2", engines=OPENVINO_ALONE, is_limited_to_avx2=True).part(),
    "bf16": Bfloat16("bfloat16", engines=OPENVINO_ALONE, precision="bf16").part(
        model_cases.BOTH_SETS
    ),
    "i16": Int16("i16", limit=0.5, precision="i16").part(model_cases.BOTH_SETS),
    "int8": Quantized("int8").part(("resnet50-int8", "mobilenetv2-int8", "minilm-int8")),
}
