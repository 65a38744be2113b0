"""Runs `onnxrun generate` and `embed` on the cases that hold their source library's results."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

GENERATIONS = "generations.json"
EMBEDDINGS = "embeddings.npz"
EMBEDDING_TOLERANCE = 1e-5


def generate(program: Path, case: Path, expected: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """All of the prompts in one batch."""
    most = max(len(each["tokens"]) for each in expected)
    command: list[str | Path] = [program, "generate", case / "model.onnx", "--json", "--quiet"]
    command += ["--temperature=0", f"--max-tokens={most}", *["--chat"] * expected[0]["is_chat"]]
    command += [f"--prompt={each['text']}" for each in expected]
    result = json.loads(subprocess.check_output(command, stdin=subprocess.DEVNULL))
    return list(result.get("sequences", [result]))


def check_generations(program: Path, case: Path) -> str:
    """Each prompt alone, and then together those that are no chat."""
    stored = json.loads((case / GENERATIONS).read_text())
    for batch in (*([each] for each in stored), [each for each in stored if not each["is_chat"]]):
        for expected, actual in zip(batch, generate(program, case, batch), strict=True):
            for key in ("prompt_ids", "tokens"):
                if actual[key] != expected[key]:
                    raise ValueError(
                        f"in a batch of {len(batch)}, {expected['text'][:40]!r} has the {key} "
                        f"{actual[key]}, and in Transformers {expected[key]}"
                    )
    return f"{sum(len(each['tokens']) for each in stored)} greedy tokens match Transformers'"


def check_embeddings(program: Path, case: Path) -> str:
    stored = np.load(case / EMBEDDINGS)
    with tempfile.TemporaryDirectory() as work:
        lines, vectors = Path(work, "lines.txt"), Path(work, "vectors.npy")
        lines.write_text("".join(f"{text}\n" for text in stored["texts"]), "utf-8")
        flags: list[str | Path] = ["--text-file", lines, "--save", vectors, "--quiet"]
        subprocess.run([program, "embed", case / "model.onnx", *flags], check=True)
        error = np.abs(np.load(vectors) - stored["vectors"]).max()
    outcome = f"its embeddings are {error:.0e} away from sentence-transformers'"
    if not error <= EMBEDDING_TOLERANCE:
        raise ValueError(outcome)
    return outcome


def check_texts(program: Path, case: Path) -> bool:
    for name, check in ((GENERATIONS, check_generations), (EMBEDDINGS, check_embeddings)):
        try:
            if (case / name).exists():
                print(f"{case.name}: {check(program, case)}", file=sys.stderr)
        except (ValueError, subprocess.CalledProcessError) as error:
            print(f"{case.name}: FAILED: {error}", file=sys.stderr)
            return False
    return True
