"""Runs packages that were written for ONNX Runtime on it and on onnxrun.ort, and compares them.

Cold is the time from the first import to the first result, and warm is the best later call's. Each
ratio is onnxrun's time over ONNX Runtime's. The models come from Hugging Face, about 480 MB.
"""

import argparse
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import package_trials
from package_trials import SENTENCES, TRIALS

ENGINES = ("onnxruntime", "onnxrun")
MINILM = "Xenova/all-MiniLM-L6-v2"
TOKENIZER = ("config", "tokenizer", "tokenizer_config", "special_tokens_map")
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
DOWNLOADS = {
    "onnx/model.onnx": (MINILM, "onnx/model.onnx"),
    "onnx/vocab.txt": (MINILM, "vocab.txt"),
    **{f"onnx/{name}.json": (MINILM, f"{name}.json") for name in TOKENIZER},
    "piper.onnx": ("rhasspy/piper-voices", VOICE),
    "piper.onnx.json": ("rhasspy/piper-voices", f"{VOICE}.json"),
    "kokoro.onnx": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
}


def draw_text(lines, size, path):
    from PIL import Image, ImageDraw

    image = Image.new("RGB", size, "white")
    ImageDraw.Draw(image).multiline_text(
        (12, 10), "\n".join(lines), "black", font_size=24, spacing=24
    )
    image.save(path)


def write_inputs(folder):
    from huggingface_hub import hf_hub_download
    from scipy.signal import resample_poly

    (folder / "onnx").mkdir(parents=True, exist_ok=True)
    for name, place in DOWNLOADS.items():
        (folder / name).unlink(missing_ok=True)
        (folder / name).symlink_to(hf_hub_download(*place))
    draw_text(SENTENCES, (1000, 240), folder / "page.png")
    draw_text(["harbour42"], (150, 50), folder / "word.png")
    style = np.random.default_rng(0).normal(0, 0.1, (510, 1, 256))
    np.savez(folder / "voices.npz", made_up=style.astype(np.float32))
    pause = np.zeros(22_050, np.float32)
    speech = np.concatenate([np.append(x, pause) for x in package_trials.piper_tts(folder)()])
    np.save(folder / "speech.npy", resample_poly(speech, 320, 441).astype(np.float32))


def run_trial(name, engine, folder, repeats):
    command = [sys.executable, package_trials.__file__, name, engine, folder, str(repeats)]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    if process.returncode != 0:
        raise RuntimeError(f"{name} failed on {engine}:\n{process.stderr}")
    return pickle.loads((folder / f"{engine}.pickle").read_bytes())


def difference(actual, expected):
    if isinstance(expected, list):
        is_alike = len(actual) == len(expected) > 0
        return np.max(list(map(difference, actual, expected))) if is_alike else np.inf
    if isinstance(expected, str):
        return 0 if actual == expected else np.inf
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        return np.inf
    return np.abs(actual - expected).max() / np.abs(expected).max()


def compare(name, folder, options):
    """Prints a row, and returns whether the results agree. The engines take turns."""
    rounds = [
        [run_trial(name, engine, folder, options.repeats) for engine in ENGINES]
        for _ in range(options.rounds)
    ]
    (expected, *_), (actual, *_) = rounds[0]
    error = difference(actual, expected)
    agrees = error <= TRIALS[name][1]
    row = f"{name:16}{'same' if agrees else 'DIFFERENT':10}{error:10.1e}"
    for theirs, ours in np.min([[times for _, *times in pair] for pair in rounds], axis=0).T:
        row += f"{ours * 1000:12.1f}{theirs * 1000:9.1f}{ours / theirs:7.2f}"
    print(row, flush=True)
    return agrees


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", nargs="*", help=f"by default all: {', '.join(TRIALS)}")
    parser.add_argument("--folder", type=Path, required=True, help="for the inputs and results")
    parser.add_argument("--rounds", type=int, default=3, help="processes for each engine")
    parser.add_argument("--repeats", type=int, default=5, help="warm calls in each process")
    options = parser.parse_args()
    if unknown := set(options.packages) - set(TRIALS):
        parser.error(f"there is no trial of {', '.join(unknown)}")
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    folder = options.folder.resolve()
    if not (folder / "speech.npy").exists():
        write_inputs(folder)

    times = "".join(f"{f'{kind}, ms':>12}{'ORT':>9}{'ratio':>7}" for kind in ("cold", "warm"))
    print(f"{'package':16}{'results':10}{'difference':>10}{times}")
    status = 0
    for name in options.packages or TRIALS:
        try:
            status |= not compare(name, folder, options)
        except RuntimeError as error:
            print(error, flush=True)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
