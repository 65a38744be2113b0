"""Teaches a text encoder to classify, with a new head and LoRA adapters.

    python finetune_text.py minilm.onnx topics tuned.onnx

The folder has train.npz and test.npz, with the model's inputs and a `topic`, and names.txt.
"""

import sys
from pathlib import Path

import onnxrun


def read(path: Path) -> onnxrun.Dataset:
    arrays = dict(onnxrun.Bundle(path))
    topics = arrays.pop("topic")
    return onnxrun.Dataset(arrays, topics)


def main(source: str, folder: str, target: str) -> None:
    model = onnxrun.Model(source).adapt(
        classes=onnxrun.load_text(Path(folder, "names.txt")).splitlines(),
        features="last_hidden_state",
        lora=["*/query/*", "*/value/*"],
    )
    trainer = onnxrun.Trainer(model, learning_rate=2e-3, schedule="linear", warmup_steps=20)
    trainer.fit(read(Path(folder, "train.npz")), epochs=3)
    print(f"test accuracy: {trainer.evaluate(read(Path(folder, 'test.npz'))).accuracy:.2%}")
    trainer.save(target)
    trainer.save_adapters(Path(target).with_suffix(".safetensors"))


if __name__ == "__main__":
    main(*sys.argv[1:])
