"""Runs the README's commands and its C, as they are written there."""

import re
import subprocess

import numpy as np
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


def test_the_commands_run(root, build_dir, tmp_path):
    commands = re.findall(r"^    (.*)", (root / "README.md").read_text(), re.M)
    # That one is what runs this test.
    (own,) = (command for command in commands if command.startswith("scripts/test"))
    commands.remove(own)
    for name in ("models", "scripts", "tests"):
        (tmp_path / name).symlink_to(root / name)
    (tmp_path / "build").mkdir()
    (tmp_path / "build" / "onnxrun").symlink_to(build_dir / "onnxrun")
    result = subprocess.run(
        ["bash", "-e", "-c", "\n".join(commands)],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stderr
    assert "Ankle boot" in result.stdout
    assert (tmp_path / "build" / "tuned.onnx").exists()


def test_the_c_runs(root, build_dir, tmp_path):
    (sample,) = re.findall(r"```c\n(.*?)```", (root / "README.md").read_text(), re.S)
    (tmp_path / "sample.c").write_text(PROGRAM.replace("SAMPLE", sample))
    image = np.zeros((1, 3, 224, 224), np.float32)
    save(tmp_path, model([node("GlobalAveragePool", "image")], {"image": image}))
    libraries = build_dir / ".libs"
    flags = [f"-I{root}/include", f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lonnxrun"]
    subprocess.run(["cc", "-Wall", "-Werror", "sample.c", *flags], cwd=tmp_path, check=True)
    assert subprocess.check_output("./a.out", cwd=tmp_path, text=True) == "1 0"
