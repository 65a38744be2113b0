"""What pip gives a user, from a Git repository and from the wheel that scripts/wheel makes."""

import hashlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tarfile
import wave
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from small_models import model, node, save, write_data_sets

pytestmark = pytest.mark.slow

# What manylinux leaves to the system, of those that the wheel uses. NumPy needs them all as well.
PLATFORM = {"libc", "libm", "libmvec", "libdl", "libpthread", "libgcc_s", "libstdc++", "libz"}
IMAGES = ("boot.png", "boot.jpg", "boot.jp2", "boot.tiff", "boot.webp")
ANKLE_BOOT = 9

PYTHON_USES = f"""
import numpy as np, onnxrun

classifier = onnxrun.Model("fashion-mnist.onnx")
for name in {IMAGES}:
    image = onnxrun.load_image(name, channels=1).reshape(1, 1, 28, 28).astype("float32") / 255
    assert classifier.run(dict(image=image))["probabilities"].argmax() == {ANKLE_BOOT}, name

audio, rate = onnxrun.load_audio("tone.wav")
onnxrun.save_audio("tone.flac", onnxrun.resample_audio(audio, rate, 2 * rate), 2 * rate)
assert onnxrun.load_audio("tone.flac")[0].size == 2 * audio.size

assert onnxrun.Bundle("arrays.npz")["x"].tolist() == [[1, 2, 3]]

matches = onnxrun.Model("case/model.onnx").run(dict(x=np.array(["aab", "c"])))["y"]
assert matches.tolist() == [True, False]
"""


def output_of(*command, cwd=None, **variables):
    """Runs a tool with pip's settings, but with nothing that leads to this build."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if name not in ("PYTHONPATH", "BUILD_DIR") and not name.startswith("ONNXRUN_")
    }
    result = subprocess.run(
        command, cwd=cwd, env=kept | variables, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, (result.stdout + result.stderr)[-4000:]
    return result.stdout


@dataclass
class Environment:
    """A new virtual environment with onnxrun in it."""

    prefix: Path
    work: Path

    def install(self, requirement, **variables):
        output_of(sys.executable, "-m", "venv", self.prefix)
        output_of(self.prefix / "bin/pip", "install", "--no-compile", requirement, **variables)
        return self

    def run(self, program, *arguments, **variables):
        """With no variable but those given."""
        command = [self.prefix / "bin" / program, *arguments]
        result = subprocess.run(
            command, cwd=self.work, env=variables, capture_output=True, text=True, check=False
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result

    def use_the_package(self, **variables):
        return [self.run("python", "-c", PYTHON_USES, **variables)]

    def use_the_command(self, **variables):
        uses = {f"run builtin:fashion-mnist -i {name} --top 1": "Ankle boot" for name in IMAGES}
        uses["run shape/model.onnx -i tone.wav --sample-rate 16000 -o -"] = "1600"
        uses["run shape/model.onnx -i arrays.npz -o -"] = "3"
        uses["validate hub --json"] = '"checksum": true'
        results = [self.run("onnxrun", *line.split(), **variables) for line in uses]
        for result, expected in zip(results, uses.values(), strict=True):
            assert expected in result.stdout
        return results

    def loaded_by_onnxrun(self, *results):
        """The libraries that the wheel's files asked for, by the log of LD_DEBUG=files."""
        log = "".join(result.stderr for result in results)
        requests = re.findall(r"file=(\S+) \[\d+\];  (?:needed|dynamically loaded) by (.*)", log)
        ours = re.compile(r"/site-packages/onnxrun|/bin/onnxrun ")
        return {name for name, owner in requests if ours.search(owner)}


def write_hub(folder):
    """An archive of a case with a regular expression, and a manifest with its checksum."""
    strings = {"x": np.array(["aab", "c"], object)}
    (folder / "case").mkdir()
    save(folder / "case", model([node("RegexFullMatch", "x", pattern="a+b")], strings, opset=20))
    write_data_sets(folder / "case", [(strings, [np.array([True, False])])])
    (folder / "hub").mkdir()
    with tarfile.open(folder / "hub/case.tar.xz", "w:xz") as archive:
        archive.add(folder / "case", "case")
    packed = (folder / "hub/case.tar.xz").read_bytes()
    facts = {
        "model_with_data_path": "case.tar.xz",
        "model_with_data_sha": hashlib.sha256(packed).hexdigest(),
        "model_with_data_bytes": len(packed),
    }
    entries = [{"model_path": "case.onnx", "metadata": facts}]
    (folder / "hub/ONNX_HUB_MANIFEST.json").write_text(json.dumps(entries))


@pytest.fixture(scope="module")
def work(root, tmp_path_factory):
    """A folder with a file for each optional library."""
    folder = tmp_path_factory.mktemp("work")
    shutil.copy(root / "models/fashion/fashion-mnist.onnx", folder)
    for name in IMAGES:
        Image.open(root / "models/fashion/ankle-boot.png").save(folder / name)
    with wave.open(str(folder / "tone.wav"), "wb") as audio:
        audio.setparams((1, 2, 8000, 0, "NONE", ""))
        audio.writeframes((np.sin(np.arange(800) / 4) * 9000).astype("<i2").tobytes())
    row = {"x": np.array([[1, 2, 3]], np.float32)}
    np.savez_compressed(folder / "arrays.npz", **row)
    (folder / "shape").mkdir()
    save(folder / "shape", model([node("Shape", "x")], row, shapes={"x": [1, "samples"]}))
    write_hub(folder)
    return folder


@pytest.fixture(scope="module")
def wheel(root, build_dir, is_sanitized, tmp_path_factory):
    """Made from the build under test, so nothing is compiled again."""
    if is_sanitized:
        pytest.skip("a library with sanitizers cannot be loaded into Python")
    folder = tmp_path_factory.mktemp("wheel")
    printed = output_of(root / "scripts/wheel", folder, BUILD_DIR=str(build_dir))
    return Path(printed.strip())


@pytest.fixture(scope="module")
def sdist(root, build_dir, wheel, tmp_path_factory):
    """Unpacked. The tool that makes it came with the wheel's."""
    folder = tmp_path_factory.mktemp("sdist")
    output_of(build_dir / "wheel-venv/bin/pyproject-build", "--sdist", "--outdir", folder, root)
    (archive,) = folder.iterdir()
    output_of("tar", "xf", archive, cwd=folder)
    return folder / archive.name.removesuffix(".tar.gz")


@pytest.fixture(scope="module")
def from_wheel(wheel, work, tmp_path_factory):
    return Environment(tmp_path_factory.mktemp("with a space"), work).install(wheel)


@pytest.fixture(scope="module")
def from_git(sdist, work, tmp_path_factory):
    """The one compilation, unoptimised for speed. Its repository holds what the sdist does."""
    author = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
    for step in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "Add all"]):
        output_of("git", *step, cwd=sdist, GIT_CONFIG_GLOBAL=os.devnull)
    return Environment(tmp_path_factory.mktemp("venv"), work).install(
        f"git+{sdist.as_uri()}", CFLAGS="-O0", ONNXRUN_CONFIGURE_FLAGS="--without-cuda"
    )


@pytest.mark.parametrize("way", ["from_wheel", "from_git"])
def test_the_package_and_the_command_read_every_kind_of_file(request, way):
    environment = request.getfixturevalue(way)
    environment.use_the_package()
    environment.use_the_command()
    assert (environment.prefix / "share/man/man1/onnxrun.1").exists()
    assert (environment.prefix / "share/bash-completion/completions/onnxrun").exists()


def test_the_wheel_uses_all_its_libraries_and_no_others(from_wheel, wheel):
    results = from_wheel.use_the_package(LD_DEBUG="files")
    results += from_wheel.use_the_command(LD_DEBUG="files")
    loaded = from_wheel.loaded_by_onnxrun(*results)
    paths = [Path(name) for name in zipfile.ZipFile(wheel).namelist()]
    bundled = {path.name for path in paths if path.parent.name == "onnxrun.libs"}
    outside = loaded - {path.name for path in paths}
    assert bundled <= loaded
    assert {name.partition(".")[0] for name in outside} <= PLATFORM


def test_optional_libraries_wait_until_they_are_needed(from_wheel):
    for command in (("python", "-c", "import onnxrun"), ("onnxrun", "--version")):
        loaded = from_wheel.loaded_by_onnxrun(from_wheel.run(*command, LD_DEBUG="files"))
        bundled = {name.partition("-")[0] for name in loaded if "-" in name}
        assert bundled == {"libjansson", "libjpeg", "libpng16", "libprotobuf", "libutf8proc"}


def test_the_launcher_lets_a_closed_pipe_end_the_command(from_wheel, onnxrun):
    reader, writer = os.pipe()
    os.close(reader)
    command = [from_wheel.prefix / "bin/onnxrun", "--help"]
    statuses = {
        subprocess.call(command, stdout=writer),
        onnxrun("--help", stdout=writer).returncode,
    }
    os.close(writer)
    assert statuses == {-signal.SIGPIPE}


def test_the_wheel_is_small_and_has_the_notices_of_its_libraries(wheel):
    assert "-cp311-abi3-manylinux_" in wheel.name
    assert wheel.stat().st_size < 15_000_000
    notices = {
        Path(name).name for name in zipfile.ZipFile(wheel).namelist() if "/licenses/" in name
    }
    assert {"libsndfile1.txt", "LGPL-2.1"} <= notices


def test_the_release_tarball_has_all_that_pip_builds_from(root, build_dir, tmp_path):
    folder = tmp_path / "release"
    output_of("make", "-C", build_dir, "distdir", f"distdir={os.path.relpath(folder, build_dir)}")
    patterns = ("pyproject.toml", "README.md", "requirements*", "python/**/*.*", "examples/*.py")
    wanted = [path.relative_to(root) for pattern in patterns for path in root.glob(pattern)]
    assert [path for path in wanted if path.suffix != ".pyc" and not (folder / path).exists()] == []
