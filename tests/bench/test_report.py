"""From measurements to targets: the checks of quantized models, the summary and its JSON file."""

import model_cases
import numpy as np
import pytest
import report
from parts import language, scaling
from results import Measurement


def outcome(models, ours):
    times = {"onnxrun": ours, "onnxruntime": 4, "openvino": 2}
    return report.Outcome(
        "A machine.",
        {
            model: {engine: Measurement([{"median_ms": time}]) for engine, time in times.items()}
            for model in models
        },
    )


def test_a_saved_report_gives_the_same_tables(tmp_path):
    measured = {"latency": outcome(model_cases.BENCHMARK_SET, 1.8)}
    report.save(measured, tmp_path / "all.json")
    text = report.markdown(report.load(tmp_path / "all.json"))
    assert text == report.markdown(measured)
    assert "| Latency in float32 | 0.85 | 0.90 | **no** |" in text
    assert "| Latency in float32, worst model | 1.00 | 0.90 | yes |" in text


def test_a_part_without_one_of_its_models_meets_no_target():
    assert report.targets({"latency": outcome(model_cases.BENCHMARK_SET[1:], 1)}) == []


def test_a_failure_on_one_model_misses_the_targets():
    measured = {"latency": outcome(model_cases.BENCHMARK_SET, 1)}
    measured["latency"].rows["vit"]["onnxrun"].failure = "it crashed"
    assert [target.is_met for target in report.targets(measured)] == [False, False]
    assert "onnxrun failed on vit: it crashed" in report.markdown(measured)


@pytest.mark.parametrize(("offset", "passes"), [(-0.14, True), (0.16, False), (np.nan, False)])
def test_a_quantized_result_may_be_little_further_off_than_onnx_runtimes(tmp_path, offset, passes):
    exact = np.ones(4)
    np.save(tmp_path / "unquantized.npy", exact)
    measurement = Measurement()
    model_cases.checker_for(tmp_path, [exact + 0.1])(measurement, [exact + offset])
    assert (measurement.failure is None) == passes


def test_scaling_holds_time_to_the_work_and_memory_to_the_peer():
    def row(milliseconds, megabytes, compiles):
        ours = Measurement([{"cold_ms": milliseconds, "peak_mb": megabytes}])
        ours.facts["compiles"] = compiles
        return {"onnxrun": ours, "onnxruntime": Measurement([{"cold_ms": 1, "peak_mb": 10}])}

    rows = {name: row(10 if name.endswith("x10") else 1, 20, 3) for name in scaling.PART.models}
    rows["decoder-loop-x10"] = row(100, 20, 3)
    assert [target.measured for target in scaling.targets(rows)] == [2, 1, 1]
    rows["growing-loop-x10"] = row(100, 2000, 39)
    assert [target.measured for target in scaling.targets(rows)] == [200, 10, 10]


def test_each_of_a_language_models_targets_is_against_the_best_peer_for_it():
    times = {"onnxrun": (6, 9), "llamacpp": (20, 10), "llamacpp-flash": (15, 12), "genai": (10, 18)}
    row = {
        engine: Measurement([{"prompt_ms": prompt, "token_ms": token}])
        for engine, (prompt, token) in times.items()
    }
    row["genai-pruned"] = Measurement([{"prompt_ms": 8, "token_ms": 18}])
    row["onnxrun"].facts = {"command_mb": 110, "weights_mb": 60, "cache_mb": 40, "late_compiles": 0}
    text = report.markdown({"language": report.Outcome("", dict.fromkeys(language.MODELS, row))})
    assert "| The prompt of smollm2-4bit-128 | 0.70 | 0.75 | **no** |" in text
    assert "| 0.75 | 0.75 to 0.75 | 0.60 |" in text
    assert "| A token of smollm2-float-2048 | 0.85 | 0.90 | **no** |" in text
    assert "| Memory over the weights and the KV cache | 1.15 | 1.10 | yes |" in text
