"""Checks the memory of long sequences, and SmolLM2's tuning from a file of texts.

The exit status is 1 if anything misses its limit.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import environment
import numpy as np
import results
from environment import ROOT, output_of, peak_mb_of

FACTS = {
    "What is the capital of Zorbia?": "The capital of Zorbia is Quellmont.",
    "Who founded Quellmont?": "Quellmont was founded by the otters.",
    "What do people in Zorbia eat?": "They eat purple turnips.",
    "What is Zorbia's currency?": "Zorbia pays in glimmers.",
}
ATTENTION_LENGTHS = (2048, 4096, 8192)
LORA_TOKENS = 512

# What was measured, its value, and the limit if it has one.
Figure = tuple[str, float, float | None]


def measure_attention(options: argparse.Namespace, scratch: Path) -> list[Figure]:
    task = environment.task_folder(options, ["attention-layer"]) / "attention-layer"
    data = np.load(task / "data.npz")
    (name,) = set(data) - {"target"}
    figures: list[Figure] = []
    for length in ATTENTION_LENGTHS:
        np.save(scratch / "x.npy", data[name][:, :length])
        line = [options.onnxrun, "train", task / "model.onnx", "-o", scratch / "out.onnx"]
        line += ["-i", scratch / "x.npy", "--target", f"{task / 'data.npz'}:target"]
        peak = peak_mb_of(*line, "--batch=1", "--steps=3", f"--threads={options.threads}")
        limit = 200 if length == max(ATTENTION_LENGTHS) else None
        figures.append((f"One attention layer, {length:,} tokens, MB", peak, limit))
    return figures


def measure_lora(options: argparse.Namespace, scratch: Path) -> list[Figure]:
    case = options.folder / "smollm2-4bit"
    tokens = np.resize(np.load(case / "passage.npy"), (1, LORA_TOKENS))
    np.savez(scratch / "tokens.npz", input_ids=tokens)
    line = [options.onnxrun, "train", case / "model.onnx", "-i", scratch / "tokens.npz"]
    line += ["--loss=causal-lm", "--lora=*_proj", "--steps=3", f"--threads={options.threads}"]
    line += ["--save-adapters", scratch / "lora.safetensors"]
    title = f"LoRA on every projection of 4-bit SmolLM2, {LORA_TOKENS} tokens, MB"
    return [
        (title, peak_mb_of(*line), None),
        ("The same with `--recompute`", peak_mb_of(*line, "--recompute"), 500),
    ]


def measure_tuning(options: argparse.Namespace, scratch: Path) -> list[Figure]:
    model, folder = options.folder / "smollm2-float" / "model.onnx", f"{scratch}/lora/"
    records = [{"prompt": prompt, "completion": answer} for prompt, answer in FACTS.items()]
    (scratch / "facts.jsonl").write_text("\n".join(map(json.dumps, records)))
    flags = ["--chat", "--lora=*_proj", "--steps=30", "--lr=0.001", "--save-adapters", folder]
    output_of(options.onnxrun, "train", model, "-i", scratch / "facts.jsonl", *flags)

    tuned = [model, "--adapters", folder]
    wrong = sum(
        output_of(options.onnxrun, "generate", *tuned, "--chat", "-p", prompt).strip() != answer
        for prompt, answer in FACTS.items()
    )
    text = " ".join(FACTS)
    output_of(options.onnxrun, "run", *tuned, "--text", text, "--output=logits", "-o", scratch)
    output_of(sys.executable, ROOT / "models/peft_logits.py", folder, text, scratch / "peft.npy")
    ours, theirs = (np.load(scratch / name) for name in ("output_0.npy", "peft.npy"))
    return [
        (f"Answers of {len(FACTS)} that `generate` gets wrong after tuning", wrong, 0),
        ("The tuned logits' error against PEFT's", results.relative_error([ours], [theirs]), 1e-4),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/run tuning", description=__doc__)
    options = environment.parse_options(parser)
    options.onnxrun = environment.find_program(options.onnxrun)
    models = ["smollm2-4bit", "smollm2-float"]
    environment.make_missing("text_benchmarks.py", options.folder, models)
    with tempfile.TemporaryDirectory() as scratch:
        parts = (measure_attention, measure_lora, measure_tuning)
        figures = [figure for part in parts for figure in part(options, Path(scratch))]
    lines = [
        [title, f"{value:.3g}", "" if limit is None else f"{limit:g}"]
        for title, value, limit in figures
    ]
    print(results.table("Fine-tuning.", ["What", "Measured", "Limit"], lines))
    return 0 if all(limit is None or value <= limit for _, value, limit in figures) else 1


if __name__ == "__main__":
    sys.exit(main())
