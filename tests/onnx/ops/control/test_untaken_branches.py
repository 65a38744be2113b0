"""Work that a model guards against neither fails a run nor spoils a derivative."""

import json

import numpy as np
import pytest
from small_models import assert_gives, by_onnxruntime, floats, save
from test_loops import parsed

# Each sets `extra`, from nothing that changes between iterations, and fails if `place` is 7.
HAZARDS = {
    "gather": "extra = Gather (table, place)",
    "gather and more": "row = Gather (table, place) extra = Sin (row)",
    "gather from a constant": "extra = Gather (fixed, place)",
    "scatter": """places = Reshape (place, square) rows = Unsqueeze (x, first)
        changed = ScatterND (table, places, rows)
        extra = ReduceSum <keepdims = 0> (changed, first)""",
    "labels": """labels = Expand (place, three)
        extra = SoftmaxCrossEntropyLoss (table, labels)""",
    "host call": """shifted = Sub (one, place) size = Cast <to = 1> (shifted) root = Sqrt (size)
        words = Cast <to = 8> (root) whole = Cast <to = 7> (words) extra = Cast <to = 1> (whole)""",
    "item of a sequence": "item = SequenceAt (tables, one) extra = Gather (item, place)",
    "position in a sequence": "item = SequenceAt (tables, place) extra = Gather (item, one)",
    "division": "gap = Sub (place, seven) ratio = Div (seven, gap) extra = Cast <to = 1> (ratio)",
    "shape": """sizes = Add (first, place) whole = Reshape (place, sizes)
        extra = Cast <to = 1> (whole)""",
    "inner loop": """extra, rows = Loop (two, "", x) <body = c (int64 j, bool on, float[2] k)
        => (bool again, float[2] after, float[2] row) {
            again = Identity (on) row = Gather (table, place) after = Add (k, row)
        }>""",
    "inner branch": """is_early = Less (i, two)
        extra = If (is_early) <then_branch = u () => (float[] p) { p = Gather (table, place) },
                               else_branch = v () => (float[] q) { q = Gather (fixed, place) }>""",
}

# These fail whenever they run.
FAULTS = {
    "constants": "extra = Gather (fixed, seven)",
    "a constant index": "extra = Gather (table, seven)",
    "sizes": "sizes = Shape (table) size = Gather (sizes, seven) extra = Cast <to = 1> (size)",
    "a size as an index": "size = Size (table) extra = Gather (fixed, size)",
    "text": 'word = Constant <value_string = "none"> () extra = Cast <to = 1> (word)',
    "a reshape": "extra = Reshape (table, three)",
    "a loop of constants": """start = Gather (fixed, one)
        extra = Loop (seven, "", start) <body = c (int64 j, bool on, float[2] k)
        => (bool again, float[2] after) {
            again = Identity (on) row = Gather (fixed, j) after = Add (k, row)
        }>""",
}


def branch(work):
    return f"""is_taken = Equal (i, place)
        next = If (is_taken) <then_branch = t () => (float[] a) {{ {work} a = Add (h, extra) }},
                              else_branch = e () => (float[] b) {{ b = Add (h, h) }}>"""


def loop(body, count="count", condition='""'):
    return f"""y = Loop ({count}, {condition}, x) <body = b (int64 i, bool going, float[2] h)
        => (bool go_on, float[2] next) {{ go_on = Identity (going) {body} }}>"""


# Each does the work only if `place` is below 3.
GUARDS = {
    "a branch in a loop": lambda work: loop(branch(work)),
    "a branch in a scan": lambda work: (
        f"""y = Scan (x, steps) <num_scan_inputs = 1,
        body = b (float[2] h, int64 i) => (float[2] next) {{ {branch(work)} }}>"""
    ),
    "a count of zero": lambda work: (
        "left = Sub (count, place) none = Sub (one, one) times = Max (left, none) "
        + loop(f"{work} next = Add (h, extra)", count="times")
    ),
    "a false condition": lambda work: (
        "begins = Less (place, count) " + loop(f"{work} next = Add (h, extra)", condition="begins")
    ),
    "an inner count of zero": lambda work: loop(f"""is_taken = Equal (i, place)
        times = Cast <to = 7> (is_taken)
        next = Loop (times, "", h) <body = d (int64 n, bool more, float[2] m)
            => (bool still, float[2] sum) {{ still = Identity (more) {work} sum = Add (m, extra) }}>
        """),
}


def model_of(nodes, results="float[2] y"):
    return parsed(f"""g (float[2] x, float[N,2] table, int64 place) => ({results})
        <int64 one = {{1}}, int64 two = {{2}}, int64 count = {{3}}, int64 seven = {{7}},
         int64[1] first = {{0}}, int64[1] three = {{3}}, int64[2] square = {{1, 1}},
         int64[3] steps = {{0, 1, 2}}, float[3,2] fixed = {{1, 2, 3, 4, 5, 6}}> {{
        negated = Neg (table) tables = SequenceConstruct (table, negated) {nodes}
    }}""")


def feeds(place):
    return {"x": floats(2), "table": floats(3, 2), "place": np.array(place)}


def assert_agrees(onnxrun, folder, proto, *places):
    runs = [(given, by_onnxruntime(proto, given)) for given in map(feeds, places)]
    return assert_gives(onnxrun, folder, proto, *runs)


@pytest.mark.parametrize("guard", GUARDS)
@pytest.mark.parametrize("name", HAZARDS)
def test_guarded_work_runs_only_when_it_is_reached(onnxrun, tmp_path, name, guard):
    assert_agrees(onnxrun, tmp_path, model_of(GUARDS[guard](HAZARDS[name])), 7, 1, 7)


@pytest.mark.parametrize("guard", GUARDS)
@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_fails_only_the_run_that_reaches_it(onnxrun, tmp_path, name, guard):
    path = save(tmp_path, model_of(GUARDS[guard](FAULTS[name])))
    for place, status in ((7, 0), (1, 2)):
        np.savez(tmp_path / "inputs.npz", **feeds(place))
        result = onnxrun("run", path, "-i", tmp_path / "inputs.npz")
        assert result.returncode == status, result.stderr


@pytest.mark.parametrize("name", ["gather", "scatter", "item of a sequence", "inner loop"])
def test_a_loop_with_such_a_branch_is_still_traced_once(onnxrun, tmp_path, name):
    proto = model_of(loop(branch(HAZARDS[name])))
    assert assert_agrees(onnxrun, tmp_path, proto, 7, 1, 0, 2)["traces"] == 1


@pytest.mark.parametrize("variable", ["table", "fixed"])
def test_an_untaken_branch_adds_nothing_to_a_gradient(onnxrun, tmp_path, variable):
    """The derivative of the root is infinite, or NaN, in every row but the last."""
    work = f"""low = Gather ({variable}, one) gaps = Sub ({variable}, low) roots = Sqrt (gaps)
        extra = Gather (roots, place)"""
    others = [name for name in ("x", "place", "table") if name != variable]
    proto = model_of(
        f"""{loop(branch(work))} by_it = ai.onnx.preview.training.Gradient
            <xs = ["{variable}"], zs = {json.dumps(others)}, y = "y">
            ({variable}, {", ".join(others)})""",
        results="float[3,2] by_it",
    )
    assert_gives(onnxrun, tmp_path, proto, (feeds(7), [np.zeros((3, 2), np.float32)]))
