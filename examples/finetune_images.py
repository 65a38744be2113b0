"""Fine-tunes an ImageNet classifier on folders of images, with a subfolder for each class.

python finetune_images.py resnet18.onnx images/train images/test tuned.onnx
"""

import sys
from pathlib import Path

import onnxrun


def main(source: str, training: str, test: str, target: str) -> None:
    classes = sorted(path.name for path in Path(training).iterdir() if path.is_dir())
    model = onnxrun.Model(source).adapt(classes=classes)
    # Evaluation leaves out the random parts.
    recipe = onnxrun.ImageRecipe.imagenet(crops_at_random=True, flips_at_random=True)

    def read(folder: str) -> onnxrun.Dataset:
        paths = sorted(Path(folder).glob("*/[!.]*"))
        labels = [classes.index(path.parent.name) for path in paths]
        return onnxrun.Dataset({model.inputs[0].name: onnxrun.ImageFiles(paths, recipe)}, labels)

    trainer = onnxrun.Trainer(model, learning_rate=3e-5, schedule="linear", warmup_steps=20)
    trainer.configure_for("head.*", learning_rate=3e-3)
    trainer.fit(read(training), epochs=2)
    print(f"test accuracy: {trainer.evaluate(read(test)).accuracy:.2%}")
    trainer.save(target)


if __name__ == "__main__":
    main(*sys.argv[1:])
