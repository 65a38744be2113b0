"""Weights that are held in 16 bits, and embedding tables that are held once."""

import os

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from small_models import MICROSOFT, floats, integers, model, node, save

import onnxrun

ROUNDINGS = {
    "float32": lambda x: x,
    "float16": lambda x: np.float32(np.float16(x)),
    "bfloat16": lambda x: (x.view(np.uint32) & 0xFFFF0000).view(np.float32),
}
WORDS, WIDTH = 2101, 288


def run(folder, proto, inputs):
    """Returns the outputs, and the bytes that the model holds."""
    before = onnxrun.memory_in_use()
    loaded = onnxrun.Model(save(folder, proto))
    outputs = {name: array.copy() for name, array in loaded.run(inputs).items()}
    return outputs, onnxrun.memory_in_use() - before


@pytest.mark.parametrize("rounding", ["float16", "bfloat16"])
@pytest.mark.parametrize(
    ("operator", "x_shape", "weight_shape"),
    [
        ("Gemm", (1, 900), (1100, 900)),
        ("Gemm", (100, 900), (1100, 900)),
        ("Conv", (1, 200, 7, 7), (5000, 200, 1, 1)),
        ("Conv", (1, 300, 6, 6), (400, 300, 3, 3)),
    ],
)
def test_a_weight_that_fits_16_bits_takes_half_the_memory_and_gives_the_same_bits(
    tmp_path, operator, x_shape, weight_shape, rounding
):
    inputs = {"x": floats(*x_shape)}
    exact = ROUNDINGS[rounding](floats(*weight_shape))
    exact.flat[:3] = -0.0, 2.0**-24, -(2.0**-20)
    spoiled = exact.copy()
    spoiled.flat[-1] = 0.1
    nodes = [node(operator, "x w b", **({"transB": 1} if operator == "Gemm" else {}))]
    (narrow, narrow_bytes), (wide, wide_bytes) = (
        run(tmp_path, model(nodes, inputs, weights={"w": w, "b": floats(len(w))}), inputs)
        for w in (exact, spoiled)
    )
    assert narrow["y"][:, :-1].tobytes() == wide["y"][:, :-1].tobytes()
    assert not np.array_equal(narrow["y"][:, -1], wide["y"][:, -1])
    assert wide_bytes - narrow_bytes > 0.4 * exact.nbytes


def tied_model(table, is_transposed, ids):
    """The table is stored as the Gather reads it, or as the matmul does."""
    embedding, head = ("other", "w") if is_transposed else ("w", "other")
    nodes = [
        node("Transpose", "w", "other"),
        node("Gather", f"{embedding} ids", "rows"),
        node("MatMul", f"rows {head}"),
    ]
    weights = {"w": np.ascontiguousarray(table.T) if is_transposed else table}
    return model(nodes, {"ids": ids}, "rows y", weights)


def assert_rows_need_no_file(folder, proto, ids, expected):
    """A table that was read from the file, and so held twice, would now fail."""
    path = save(folder, proto)
    loaded = onnxrun.Model(path)
    loaded.run({"ids": np.zeros_like(ids)})
    os.truncate(path, 0)
    assert_array_equal(loaded.run({"ids": ids})["rows"], expected, strict=True)
    return loaded


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("stored", [*ROUNDINGS, "spoiled", "half"])
def test_a_tied_table_is_read_from_the_matmuls_panels(tmp_path, stored, is_transposed):
    table = ROUNDINGS.get(stored, ROUNDINGS["bfloat16"])(floats(WORDS, WIDTH))
    table[-1, -1] += 0.1 * (stored == "spoiled")
    table = np.float16(table) if stored == "half" else table
    ids = np.arange(-WORDS, WORDS - 2, 7).reshape(-1, 4)
    ids[0, 1] = WORDS - 1
    proto = tied_model(table, is_transposed, ids)
    loaded = assert_rows_need_no_file(tmp_path, proto, ids, table[ids])
    for index in (WORDS, -WORDS - 1):
        ids[-1, -1] = index
        with pytest.raises(onnxrun.InputError, match=f"the index {index} is out of range"):
            loaded.run({"ids": ids})


def test_a_tied_table_may_be_gathered_by_columns(tmp_path):
    table, ids = floats(WIDTH, WORDS), integers([5, -1, 70], [64, 0, 2090])
    inputs = {"ids": ids}
    nodes = [
        node("Gather", "w ids", "rows", axis=1),
        node("Einsum", "rows w", equation="kab,kn->abn"),
    ]
    assert_rows_need_no_file(
        tmp_path, model(nodes, inputs, "rows y", {"w": table}), ids, table[:, ids]
    )


@pytest.mark.parametrize(
    "nodes",
    [
        [node("Gather", "w ids", "rows"), node("MatMul", "rows w")],
        [
            node("Gather", "w ids", "rows"),
            node("Slice", "w one end zero", "rest"),
            node("Gemm", "rows rest", transB=1),
        ],
    ],
    ids=["other axis", "other rows"],
)
def test_a_table_whose_rows_are_not_the_matmuls_columns_is_read_as_it_is(tmp_path, nodes):
    table, inputs = floats(600, 600), {"ids": integers(0, 599, 77)}
    weights = {"w": table, "zero": integers(0), "one": integers(1), "end": integers(600)}
    outputs, _ = run(tmp_path, model(nodes, inputs, "rows y", weights), inputs)
    assert_array_equal(outputs["rows"], table[inputs["ids"]])


@pytest.mark.parametrize("rounding", ["float32", "bfloat16"])
def test_a_tied_4_bit_table_is_read_from_the_matmuls_codes_and_scales(tmp_path, rounding):
    words, blocks, size = 30001, 9, 16
    codes = np.random.default_rng(0).integers(0, 256, (words, blocks, size // 2), np.uint8)
    scales = ROUNDINGS[rounding](floats(words, blocks))
    ids = integers([0, 63, 64, 12345, words - 1])
    common = {"domain": MICROSOFT, "bits": 4, "block_size": size}
    nodes = [
        node("Reshape", "codes shape", "table"),
        node("GatherBlockQuantized", "table ids scales", "rows", quantize_axis=1, **common),
        node("MatMulNBits", "rows codes scales", K=blocks * size, N=words, **common),
    ]
    weights = {"codes": codes, "scales": scales, "shape": integers(words, -1)}
    steps = np.float32(np.stack([codes[ids] & 15, codes[ids] >> 4], -1)) - 8
    expected = (steps * scales[ids][..., None, None]).reshape(1, -1, blocks * size)
    assert_rows_need_no_file(tmp_path, model(nodes, {"ids": ids}, "rows y", weights), ids, expected)
