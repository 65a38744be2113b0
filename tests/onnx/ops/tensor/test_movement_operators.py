"""Slice, Pad and Tile with arguments that come from data, and indices of 32 bits."""

import numpy as np
import pytest
from small_models import (
    assert_gives,
    floats,
    integers,
    model,
    node,
    save,
    validate,
    write_data_sets,
)


def test_steps_from_data_share_their_plans(onnxrun, tmp_path):
    x = floats(3, 40)

    def compiles(folder, steps):
        runs = []
        for step in steps:
            start, end = (1, 99) if step > 0 else (38, -99)
            feed = {"x": x, "start": integers(start), "end": integers(end), "step": integers(step)}
            runs.append((feed, [x[:, start:end:step]]))
        nodes = [node("Slice", "x start end axes step")]
        proto = model(nodes, runs[0][0], weights={"axes": integers(1)})
        folder.mkdir()
        return assert_gives(onnxrun, folder, proto, *runs)["compiles"]

    few = [1, -1, 2, -2]
    many = [*few, *range(3, 20), *range(-19, -2), 50, -50, 2**63 - 1, -(2**63)]
    assert compiles(tmp_path / "many", many) == compiles(tmp_path / "few", few)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_pads_from_data_add_and_crop(onnxrun, tmp_path, mode):
    x = floats(4, 5)
    runs = []
    for top, left, bottom, right in [(1, 2, 3, 0), (0, 0, 0, 0), (9, 1, 0, 13), (-1, 2, 1, -2)]:
        cropped = x[max(-top, 0) : 4 + min(bottom, 0), max(-left, 0) : 5 + min(right, 0)]
        padded = np.pad(cropped, np.maximum([(top, bottom), (left, right)], 0), mode)
        runs.append(({"x": x, "pads": integers(top, left, bottom, right)}, [padded]))
    proto = model([node("Pad", "x pads", mode=mode)], runs[0][0], opset=19)
    assert_gives(onnxrun, tmp_path, proto, *runs)


@pytest.mark.parametrize("rank", [1, 3, 6, 8])
def test_tile_repeats_every_axis_at_any_rank(onnxrun, tmp_path, rank):
    x = floats(*[2] * rank)
    repeats = [[2] * rank, [1, *[2] * (rank - 1)], [*[1] * (rank - 1), 3]]
    runs = [({"x": x, "repeats": integers(*times)}, [np.tile(x, times)]) for times in repeats]
    assert_gives(onnxrun, tmp_path, model([node("Tile", "x repeats")], runs[0][0]), *runs)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize(
    ("operator", "inputs"), [("GatherElements", "x at"), ("ScatterElements", "x at x")]
)
def test_the_first_bad_index_is_reported(onnxrun, tmp_path, operator, inputs, dtype):
    at = np.zeros((90, 700), dtype)
    at[40, 5], at[80, 0] = -701, np.iinfo(dtype).max
    feed = {"x": floats(90, 700), "at": at}
    path = save(tmp_path, model([node(operator, inputs, axis=1)], feed))
    write_data_sets(tmp_path, [(feed, [feed["x"]])])
    assert "the index -701 is out of range for axis 1" in validate(onnxrun, path)["message"]
