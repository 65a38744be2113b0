"""Runs the commands in the README and the guides, and the README's C, exactly as written."""

import re
import subprocess

import numpy as np
import pytest
from small_models import model, node, save

PROGRAM = """
#include <onnxrun.h>
#include <stdio.h>

static float pixels[3 * 224 * 224] = {224 * 224};

int main(void)
{
    onr_model *model;
    onr_context *context;
    onr_tensor *image;
    SAMPLE
    printf("%g %g", logits[0], logits[1]);
}
"""


def run_in_checkout(script, root, build_dir, folder):
    """Runs shell commands in a folder that looks like a built checkout, and returns the output."""
    for name in ("models", "scripts", "tests"):
        (folder / name).symlink_to(root / name)
    (folder / "build").mkdir()
    (folder / "build" / "onnxrun").symlink_to(build_dir / "onnxrun")
    result = subprocess.run(
        ["bash", "-e", "-c", script], cwd=folder, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_the_commands_run(root, build_dir, tmp_path):
    # scripts/test is what runs this test.
    commands = re.findall(r"^    (?!scripts/test)(.*)", (root / "README.md").read_text(), re.M)
    assert "Ankle boot" in run_in_checkout("\n".join(commands), root, build_dir, tmp_path)
    assert (tmp_path / "build" / "tuned.onnx").exists()


@pytest.mark.parametrize(
    ("guide", "expected"),
    [("inference", "Ankle boot"), ("fine-tuning", "merged.onnx"), ("model-zoo", "1 passed")],
)
def test_the_guides_commands_run(root, build_dir, tmp_path, guide, expected):
    # The guides indent, instead of fencing, the commands that download models or are meant to fail.
    page = (root / "docs" / "guides" / f"{guide}.md").read_text()
    script = "".join(re.findall(r"```sh\n(.*?)```", page, re.S))
    assert expected in run_in_checkout(script, root, build_dir, tmp_path)


def test_the_c_runs(root, build_dir, tmp_path):
    (sample,) = re.findall(r"```c\n(.*?)```", (root / "README.md").read_text(), re.S)
    (tmp_path / "sample.c").write_text(PROGRAM.replace("SAMPLE", sample))
    image = np.zeros((1, 3, 224, 224), np.float32)
    save(tmp_path, model([node("GlobalAveragePool", "image")], {"image": image}))
    libraries = build_dir / ".libs"
    flags = [f"-I{root}/include", f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lonnxrun"]
    subprocess.run(["cc", "-Wall", "-Werror", "sample.c", *flags], cwd=tmp_path, check=True)
    assert subprocess.check_output("./a.out", cwd=tmp_path, text=True) == "1 0"
