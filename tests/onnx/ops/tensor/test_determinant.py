"""Det, against NumPy."""

import numpy as np
import pytest
from small_models import assert_gives, assert_refused, floats, gradient, model, node, save

SINGULAR = {
    "zero column": [[0, 1, 2], [0, 3, 5], [0, 7, 4]],
    "dependent rows": [[1, 2, 4], [2, 4, 8], [1, 0, 3]],
    "rank one": [[1, 2, 4], [2, 4, 8], [4, 8, 16]],
    "zero": np.zeros((3, 3)),
}


def determinant(x, **options):
    return model([node("Det", "x")], {"x": x}, opset=22, **options)


@pytest.mark.parametrize(
    "x",
    [
        *(floats(*shape) for shape in [(1, 1), (2, 3, 5, 5), (0, 3, 3), (2, 0, 0)]),
        np.float64(floats(40, 40)),
        np.float32([np.eye(5)[np.random.default_rng(i).permutation(5)] for i in range(9)]),
        np.float32([[1e-20, 1, 1], [1, 1, 2], [1, 2, 1]]),
        np.diag(np.float32([1e30, 1e-30, 1e30, 1e-30])),
        np.float32(list(SINGULAR.values())),
    ],
    ids=lambda x: str(x.shape),
)
def test_a_determinant_agrees(onnxrun, tmp_path, x):
    expected = np.linalg.det(np.float64(x)).astype(x.dtype)
    assert_gives(onnxrun, tmp_path, determinant(x), ({"x": x}, [expected]))


@pytest.mark.parametrize("size", [3, 11])
def test_a_nan_anywhere_reaches_the_result(onnxrun, tmp_path, size):
    x = np.where(np.eye(size**2).reshape(-1, size, size), np.float32(np.nan), np.float32(0))
    assert_gives(onnxrun, tmp_path, determinant(x), ({"x": x}, [np.full(len(x), np.nan, x.dtype)]))


def test_one_plan_serves_every_batch_and_size(onnxrun, tmp_path):
    runs = [({"x": x}, [np.linalg.det(x)]) for x in (floats(n, n + 2, n + 2) for n in (2, 5, 1))]
    proto = determinant(floats(2, 3, 3), shapes={"x": ["batch", "n", "n"]})
    assert assert_gives(onnxrun, tmp_path, proto, *runs)["compiles"] == 1


def test_the_decomposition_is_made_again_for_each_size(onnxrun, tmp_path, monkeypatch):
    monkeypatch.setenv("ONNXRUN_ISA", "reference")
    runs = [({"x": x}, [np.linalg.det(x)]) for x in (floats(2, n, n) for n in (3, 5, 1))]
    proto = determinant(floats(2, 3, 3), shapes={"x": [2, "n", "n"]})
    assert assert_gives(onnxrun, tmp_path, proto, *runs)["compiles"] == 3


def cofactor(x, row, column):
    return (-1) ** (row + column) * np.linalg.det(np.delete(np.delete(x, row, 0), column, 1))


@pytest.mark.parametrize("name", SINGULAR)
def test_the_gradient_at_a_singular_matrix_is_its_cofactors(onnxrun, tmp_path, name):
    x = np.float32(SINGULAR[name])
    proto = model([node("Det", "x"), gradient("x", "y", "dx")], {"x": x}, "dx")
    expected = np.float32([[cofactor(x, row, column) for column in range(3)] for row in range(3)])
    assert_gives(onnxrun, tmp_path, proto, ({"x": x}, [expected]))


def test_a_matrix_must_be_square(onnxrun, tmp_path):
    assert_refused(onnxrun, save(tmp_path, determinant(floats(2, 3))), "[2,3] are not square")
