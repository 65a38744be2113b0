"""The programs of examples/, as the build made them."""

import gzip
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from text_models import byte_tokenizer, decoder, greedy

# From Debian's dataset-fashion-mnist, which scripts/test installs.
FASHION = Path("/usr/share/datasets/fashion-mnist")


@pytest.fixture
def model(root):
    return root / "models/fashion/fashion-mnist.onnx"


@pytest.fixture
def infer(build_dir, model, tmp_path):
    def run(array):
        np.save(tmp_path / "input.npy", array)
        command = [build_dir / "examples/infer", model, tmp_path / "input.npy"]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    return run


def test_infer_prints_what_onnx_runtime_computes(infer, model):
    image = np.random.default_rng(0).random((1, 1, 28, 28), np.float32)
    (expected,) = onnxruntime.InferenceSession(model).run(None, {"image": image})
    result = infer(image)
    heading, _, values = result.stdout.partition(":")
    assert (result.returncode, heading) == (0, "probabilities (10 values)")
    np.testing.assert_allclose(np.array(values.split(), float), expected[0], rtol=1e-4, atol=1e-7)


def test_infer_passes_on_the_librarys_message(infer):
    result = infer(np.zeros(3, np.float32))
    assert result.returncode == 1
    assert '"image"' in result.stderr


def test_compare_traces_a_difference_to_the_first_convolution(build_dir, model, tmp_path):
    np.save(tmp_path / "input.npy", np.random.default_rng(0).random((1, 1, 28, 28), np.float32))

    def compare(tolerance):
        command = [build_dir / "examples/compare", model, tmp_path / "input.npy", tolerance]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        return result.returncode, result.stdout.splitlines()

    status, (error, divergence) = compare("1e-5")
    first = next(node for node in onnx.load(model).graph.node if node.op_type == "Conv")
    assert (status, divergence.partition(": ")[0]) == (1, f"{first.name or first.output[0]} (Conv)")
    assert 0 < float(error.removeprefix("error: ")) < 0.1
    assert compare("0.1") == (0, [error])


def test_a_short_run_of_finetune_learns_and_saves_what_it_tested(build_dir, root, tmp_path):
    def payload(name, header_size):
        content = gzip.decompress((FASHION / f"t10k-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header_size)

    untrained, trained = root / "models/fashion/untrained.onnx", tmp_path / "trained.onnx"
    command = [build_dir / "examples/finetune", untrained, FASHION, trained, "150"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    reported = float(result.stdout.removeprefix("test accuracy: ").removesuffix("%\n"))
    assert reported > 80

    onnx.checker.check_model(trained, full_check=True)
    session = onnxruntime.InferenceSession(trained)
    images = payload("images-idx3", 16).reshape(-1, 100, 1, 28, 28) / np.float32(255)
    predicted = np.concatenate([session.run(None, {"image": part})[0].argmax(1) for part in images])
    assert 100 * np.mean(predicted == payload("labels-idx1", 8)) == pytest.approx(
        reported, abs=0.03
    )


def test_autodiff_prints_the_derivatives_that_calculus_gives(build_dir):
    command = [build_dir / "examples/autodiff"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    printed = dict(line.split(": ") for line in result.stdout.splitlines())
    x, v = np.array([0.5, 1, 2]), np.array([1, -1, 2])
    gradient = np.sin(x) + x * np.cos(x)
    expected = {
        "f": x @ np.sin(x),
        "gradient": gradient,
        "derivative along v": gradient @ v,
        "Hessian times v": (2 * np.cos(x) - x * np.sin(x)) * v,
    }
    for label, values in expected.items():
        np.testing.assert_allclose(np.array(printed[label].split(), float), values, atol=1e-4)
    assert printed["gradient check"] == "passed"


def test_custom_operator_computes_snake_and_passes_the_gradient_check(build_dir):
    output = subprocess.check_output([build_dir / "examples/custom_operator"], text=True)
    printed = dict(line.split(": ") for line in output.splitlines())
    x = np.array([-1, 0.5, 2])
    expected = {"y": x + np.sin(1.5 * x) ** 2 / 1.5, "gradient": 1 + np.sin(3 * x)}
    for label, values in expected.items():
        np.testing.assert_allclose(np.array(printed[label].split(), float), values, atol=1e-4)
    assert printed["gradient check"] == "passed"


def test_generate_prints_the_continuation(build_dir, tmp_path):
    tokenizer = byte_tokenizer(tmp_path / "tokenizer.json")
    command = [build_dir / "examples/generate", decoder(path=tmp_path / "model.onnx"), "Hi", "40"]
    expected = tokenizer.decode(greedy(tokenizer.encode("Hi").ids, 40))
    assert subprocess.check_output(command, text=True) == f"{expected}\n"
