"""Quantized weights stay quantized in a plan, and give what their dequantized values give."""

import ml_dtypes
import numpy as np
import pytest
from small_models import MICROSOFT, by_onnxruntime, floats, model, node, outputs_of, save

RANDOM = np.random.default_rng(0)
DEPTH, COLUMNS = 80, 21


def whole(dtype, *shape):
    limits = ml_dtypes.iinfo(dtype)
    return RANDOM.integers(limits.min, limits.max, shape, endpoint=True).astype(dtype)


def plan_of(onnxrun, folder, proto):
    result = onnxrun("inspect", save(folder, proto), "--plan")
    assert result.returncode == 0, result.stderr
    return result.stdout


def dequantized(dtype, shape, axis, block_size, has_zero_points, scale_type=np.float32):
    """The node that makes "d", its weights, and the result. No axis is per tensor."""
    sizes = [] if axis is None else [shape[axis]]
    if block_size:
        sizes = [-(-size // block_size) if i == axis else size for i, size in enumerate(shape)]
    weights = {"w": whole(dtype, *shape), "s": RANDOM.uniform(0.01, 0.02, sizes).astype(scale_type)}
    weights |= {"z": whole(dtype, *sizes)} if has_zero_points else {}

    def spread(parameter):
        if block_size:
            return parameter.astype("f8").repeat(block_size, axis).take(range(shape[axis]), axis)
        return parameter.astype("f8").reshape((-1, 1) if axis == 0 else (1, -1))

    zeros = spread(weights["z"]) if has_zero_points else 0
    made = node("DequantizeLinear", " ".join(weights), "d", axis=axis, block_size=block_size)
    return made, weights, (weights["w"].astype("f8") - zeros) * spread(weights["s"])


@pytest.mark.parametrize("is_gemm", [False, True])
@pytest.mark.parametrize(
    ("dtype", "granularity", "has_zero_points"),
    [
        (ml_dtypes.int4, 32, False),
        (ml_dtypes.int4, "column", True),
        (ml_dtypes.uint4, 16, True),
        (ml_dtypes.uint4, 7, False),
        (ml_dtypes.uint4, 1000, True),
        (np.int8, "column", False),
        (np.int8, 16, True),
        (np.uint8, "tensor", True),
        (np.uint8, "column", False),
    ],
)
def test_a_dequantized_weight_is_multiplied_as_codes(
    onnxrun, tmp_path, dtype, granularity, has_zero_points, is_gemm
):
    axis = {"tensor": None, "column": int(not is_gemm)}.get(granularity, int(is_gemm))
    block_size = 0 if isinstance(granularity, str) else granularity
    shape = (COLUMNS, DEPTH) if is_gemm else (DEPTH, COLUMNS)
    made, weights, weight = dequantized(dtype, shape, axis, block_size, has_zero_points)
    x = floats(3, DEPTH) if is_gemm else floats(2, 3, DEPTH)
    product = node("Gemm", "x d", transB=1) if is_gemm else node("MatMul", "x d")
    proto = model([made, product], {"x": x}, weights=weights, opset=21)
    assert "block_matmul" in plan_of(onnxrun, tmp_path, proto)
    y = outputs_of(onnxrun, tmp_path, proto, {"x": x})["y"]
    np.testing.assert_allclose(y, x @ (weight.T if is_gemm else weight), rtol=1e-5, atol=2e-5)


def test_so_is_one_in_a_float16_model(onnxrun, tmp_path):
    made, weights, weight = dequantized(ml_dtypes.int4, (DEPTH, COLUMNS), 0, 16, True, np.float16)
    x = floats(2, 3, DEPTH).astype(np.float16)
    proto = model([made, node("MatMul", "x d")], {"x": x}, weights=weights, opset=21)
    assert "block_matmul" in plan_of(onnxrun, tmp_path, proto)
    y = outputs_of(onnxrun, tmp_path, proto, {"x": x})["y"]
    np.testing.assert_allclose(y, x @ weight, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(("axis", "block_size"), [(0, 0), (1, 16)])
def test_scales_along_the_other_axis_are_not_mistaken_for_those(
    onnxrun, tmp_path, axis, block_size
):
    made, weights, weight = dequantized(np.int8, (32, 32), axis, block_size, True)
    x = floats(3, 32)
    proto = model([made, node("MatMul", "x d")], {"x": x}, weights=weights, opset=21)
    y = outputs_of(onnxrun, tmp_path, proto, {"x": x})["y"]
    np.testing.assert_allclose(y, x @ weight, rtol=1e-5, atol=2e-5)


@pytest.mark.parametrize("kind", [0, 1])
@pytest.mark.parametrize(
    ("depth", "block_size", "is_transposed", "stays_quantized"),
    [
        (128, 64, 1, True),
        (40, 64, 1, True),
        (8, 256, 1, True),
        (30, 16, 1, False),
        (32, 16, 0, False),
    ],
)
def test_bitsandbytes_blocks_may_run_on_across_rows(
    onnxrun, tmp_path, kind, depth, block_size, is_transposed, stays_quantized
):
    count = depth * COLUMNS
    weights = {"w": whole(np.uint8, count // 2), "s": abs(floats(-(-count // block_size)))}
    sizes = {"K": depth, "N": COLUMNS, "block_size": block_size, "quant_type": kind}

    def model_for(x, **options):
        made = node("MatMulBnb4", "x w s", domain=MICROSOFT, **sizes, **options)
        return model([made], {"x": x}, weights=weights)

    identity = np.eye(depth, dtype=np.float32)
    (weight,) = by_onnxruntime(model_for(identity), {"x": identity})
    x = floats(3, depth if is_transposed else COLUMNS)
    proto = model_for(x, transB=is_transposed)
    assert ("block_matmul" in plan_of(onnxrun, tmp_path, proto)) == stays_quantized
    y = outputs_of(onnxrun, tmp_path, proto, {"x": x})["y"]
    np.testing.assert_allclose(y, x @ (weight if is_transposed else weight.T), rtol=1e-5, atol=1e-5)
