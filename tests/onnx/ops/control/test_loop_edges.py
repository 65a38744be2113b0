"""Loops at their edges: odd bodies, and bodies that never run."""

import numpy as np
import pytest
from small_models import assert_gives, by_onnxruntime, floats, save
from test_loops import feeds, looping, parsed


def collecting(declarations, nodes):
    """A carried sequence makes the loop be stepped through. The nodes set `next`."""
    return parsed(f"""g (int64 count, float[N] x, float[N] w) => (float[] y) {{
        empty = SequenceEmpty ()
        last, all = Loop (count, "", x, empty) <body = b (int64 i, bool going, float[] h,
            seq(float[]) s) => (bool go_on, float[] next, seq(float[]) longer) {declarations} {{
                go_on = Identity (going) {nodes} longer = SequenceInsert (s, next)
            }}>
        y = ConcatFromSequence <axis = 0> (all)
    }}""")


ODD_BODIES = {
    "its own weight beside a sequence": collecting("<float half = {0.5}>", "next = Mul (h, half)"),
    "a loop in a map": looping("""pair = SequenceConstruct (h, w)
        mapped = SequenceMap (pair) <body = m (float[] item) => (float[] done) {
            done = Loop (two, yes, item) <body = c (int64 j, bool on, float[] k)
                => (bool again, float[] after) { again = Less (j, one) after = Add (k, h) }>
        }>
        next = SequenceAt (mapped, one) row = Neg (next)"""),
}


@pytest.mark.parametrize("name", ODD_BODIES)
def test_an_odd_body_gives_what_onnxruntime_does(onnxrun, tmp_path, name):
    proto = ODD_BODIES[name]
    runs = [feeds(3, 3), feeds(2, 5), feeds(3, 3)]
    assert_gives(onnxrun, tmp_path, proto, *((x, by_onnxruntime(proto, x)) for x in runs))


# Each is wrong if `rows` is empty, and then no iteration runs.
NEEDS_A_ROW = {
    "gather": "row = Gather (rows, i)",
    "hoisted": "row = Gather (rows, zero)",
    "hoisted index": "place = Sub (count, one) row = Gather (rows, place)",
    "argmax": "places = ArgMax <keepdims = 0> (rows) row = Cast <to = 1> (places)",
    "reshape": "part = Slice (rows, start, end) row = Reshape (part, width)",
}


@pytest.mark.parametrize("counts", [(0, 3), (3, 0, 2)])
@pytest.mark.parametrize("name", NEEDS_A_ROW)
def test_a_body_that_never_runs_cannot_fail(onnxrun, tmp_path, name, counts):
    proto = parsed(f"""g (int64 count, float[2] x, float[N,2] rows) => (float[2] y, float[M,2] ys)
        <int64 zero = {{0}}, int64 one = {{1}}, int64[1] start = {{0}}, int64[1] end = {{1}},
         int64[1] width = {{2}}> {{
        y, ys = Loop (count, "", x) <body = b (int64 i, bool going, float[2] h)
            => (bool go_on, float[2] next, float[2] row) {{
                go_on = Identity (going) {NEEDS_A_ROW[name]} next = Add (h, row)
            }}>
    }}""")
    runs = [{"count": np.array(n), "x": floats(2), "rows": floats(n, 2)} for n in counts]
    assert_gives(onnxrun, tmp_path, proto, *((x, by_onnxruntime(proto, x)) for x in runs))


def test_what_is_moved_out_of_a_body_does_not_run_without_it(onnxrun, tmp_path):
    proto = parsed("""g (int64 count, int64 place, float[3] x) => (float[3] y) {
        y = Loop (count, "", x) <body = b (int64 i, bool going, float[3] h)
            => (bool go_on, float[3] next) {
                go_on = Identity (going) step = Gather (x, place) next = Add (h, step)
            }>
    }""")
    cases = ((2, 1), (0, 7), (3, 2))
    runs = [{"count": np.array(n), "place": np.array(at), "x": floats(3)} for n, at in cases]
    assert_gives(onnxrun, tmp_path, proto, *((x, by_onnxruntime(proto, x)) for x in runs))


# Sqrt has an infinite derivative at zero, where `side` stays.
UNINVOLVED = {
    "that nothing reads": "gap = Sub (h, h) beside = Sqrt (gap) next = Sin (h)",
    "that no input moves": "beside = Sqrt (side) turned = Sin (h) next = Add (turned, beside)",
}


@pytest.mark.parametrize("name", UNINVOLVED)
def test_a_carried_value_with_no_part_in_a_derivative_does_not_spoil_it(onnxrun, tmp_path, name):
    proto = parsed(f"""g (float[3] x) => (float[3] y)
        <int64 count = {{3}}, int64[1] three = {{3}}> {{
        zeros = ConstantOfShape (three)
        other, y = Loop (count, "", zeros, x) <body = b (int64 i, bool going, float[3] side,
            float[3] h) => (bool go_on, float[3] beside, float[3] next) {{
                go_on = Identity (going) {UNINVOLVED[name]}
            }}>
    }}""")
    result = onnxrun("gradcheck", save(tmp_path, proto), "--mode", "full")
    assert result.returncode == 0, result.stdout + result.stderr
