"""Models whose inputs hold indices or sizes, for the CPU and for CUDA alike.

Each fault comes in the second run, when the plan for valid data is already in the cache.
"""

import numpy as np
from small_models import (
    by_onnxruntime,
    floats,
    integers,
    model,
    node,
    outputs_of,
    save,
    validate,
    write_data_sets,
)

GRID = floats(3, 4)
HUGE = 2**62


def lengths(*numbers):
    return np.array(numbers, np.int32)


# The node, its other inputs, and for the input "i": valid data, faulty data and the cause.
FAULTS = {
    "gather": (node("Gather", "x i"), {}, integers(2), integers(3), "out of range"),
    "gather_below": (node("Gather", "x i"), {}, integers(-3), integers(-(2**63)), "out of range"),
    "gather_past_32_bits": (
        node("Gather", "x i"),
        {},
        integers(1),
        integers(2**32),
        "out of range",
    ),
    "gather_elements": (node("GatherElements", "x i"), {}, integers([2]), integers([3]), "range"),
    "gather_nd": (node("GatherND", "x i"), {}, integers(2, 3), integers(0, 4), "out of range"),
    "scatter_elements": (
        node("ScatterElements", "x i u", reduction="add"),
        {"u": floats(1, 1)},
        integers([2]),
        integers([-4]),
        "out of range",
    ),
    "scatter_nd": (
        node("ScatterND", "x i u"),
        {"u": floats(1, 4)},
        integers([2]),
        integers([HUGE]),
        "out of range",
    ),
    "slice_step": (
        node("Slice", "x z e z i"),
        {"z": integers(0), "e": integers(3)},
        integers(2),
        integers(0),
        "a step is zero",
    ),
    "slice_axis": (
        node("Slice", "x z e i"),
        {"z": integers(0), "e": integers(3)},
        integers(1),
        integers(2),
        "axis 2",
    ),
    "reshape": (node("Reshape", "x i"), {}, integers(2, 6), integers(2, 7), "[2,7]"),
    "reshape_that_wraps": (
        node("Reshape", "x i"),
        {},
        integers(4, 3),
        integers(4, HUGE + 3),
        "overflows",
    ),
    "expand": (node("Expand", "x i"), {}, integers(2, 1, 1), integers(HUGE, 1, 1), "overflows"),
    "tile": (node("Tile", "x i"), {}, integers(2, 1), integers(-2, 1), "negative"),
    "tile_that_wraps": (node("Tile", "x i"), {}, integers(1, 2), integers(1, HUGE), "overflows"),
    "pad": (node("Pad", "x i"), {}, integers(0, 1, 0, 1), integers(0, -3, 0, -3), "(Pad)"),
    "pad_that_wraps": (
        node("Pad", "x i"),
        {},
        integers(0, 1, 0, 1),
        integers(0, 2**63 - 1, 0, 2**63 - 1),
        "overflows",
    ),
    "top_k": (node("TopK", "x i", "y places"), {}, integers(4), integers(5), "(TopK)"),
    "reverse_sequence": (
        node("ReverseSequence", "x i"),
        {},
        integers(1, 2, 3, 3),
        integers(1, 2, 3, 4),
        "(ReverseSequence)",
    ),
    "sequence_lengths": (
        node("RNN", "s w r _ i", hidden_size=2),
        {"s": floats(3, 2, 4), "w": floats(1, 2, 4), "r": floats(1, 2, 2)},
        lengths(3, 2),
        lengths(4, 2),
        "(RNN)",
    ),
    "labels": (
        node("SoftmaxCrossEntropyLoss", "x i"),
        {},
        integers(0, 1, 3),
        integers(0, 1, 4),
        "out of range",
    ),
}


def assert_second_run_is_refused(program, folder, name):
    operator, others, valid, faulty, cause = FAULTS[name]
    inputs = {"x": GRID, **others, "i": valid}
    proto = model([operator], inputs)
    expected = by_onnxruntime(proto, inputs)
    path = save(folder, proto)
    write_data_sets(folder, [(inputs, expected), (inputs | {"i": faulty}, expected)])
    report = validate(program, path)
    assert report["status"] == ("error" if cause == "overflows" else "bad-data"), report
    assert report["stats"]["runs"] == 2, report
    assert cause in report["message"], report


def assert_division_has_no_trap(program, folder, dtype):
    lowest = np.iinfo(dtype).min
    inputs = {"a": np.array([7, 0, lowest], dtype), "b": np.array([0, 0, -1]).astype(dtype)}
    nodes = [node("Div", "a b", "q"), node("Mod", "a b", "m"), node("Mod", "a b", "f", fmod=1)]
    results = outputs_of(program, folder, model(nodes, inputs, "q m f"), inputs)
    assert {name: result.tolist() for name, result in results.items()} == {
        "q": [0, 0, lowest],
        "m": [0, 0, 0],
        "f": [0, 0, 0],
    }
