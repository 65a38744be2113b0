"""Loop and Scan: results, what is compiled, and derivatives, both as one node and step by step."""

import json

import numpy as np
import pytest
from onnx import parser
from small_models import assert_gives, assert_refused, by_onnxruntime, floats, outputs_of, save


def parsed(text, opset=21):
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "ai.onnx.preview.training" : 1]>'
    return parser.parse_model(header + text)


def looping(body, results="float[N] y, float[M,N] ys", condition='""', constants=""):
    """The body takes i, going and h, and sets next and row, and `go_on` if it may stop early."""
    go_on = "" if "go_on" in body else "go_on = Identity (going)"
    return parsed(f"""g (int64 count, float[N] x, float[N] w) => ({results})
        <bool yes = {{1}}, int64 one = {{1}}, int64 two = {{2}}, int64[1] first = {{0}} {constants}>
        {{
        y, ys = Loop (count, {condition}, x) <body = b (int64 i, bool going, float[] h)
                => (bool go_on, float[] next, float[] row) {{ {body} {go_on} }}>
    }}""")


STEADY = "m = Mul (h, w) next = Sin (m) f = Cast <to = 1> (i) row = Mul (next, f)"

# These are one node.
WHOLE = {
    "steady": looping(STEADY),
    "passing_on": looping("next = Identity (h) row = Identity (w)"),
    "branching": looping("""parity = Mod (i, two) odd = Cast <to = 9> (parity)
        next = If (odd) <then_branch = t () => (float[] a) { a = Mul (h, w) },
                         else_branch = e () => (float[] c) { c = Sin (h) }>
        row = Exp (next)"""),
    "guarding": looping("""size = Size (h) fits = Less (i, size)
        next = If (fits) <then_branch = t () => (float[] a) {
            element = Gather (h, i) zero = Sub (element, element) is_positive = Less (zero, element)
            a = If (is_positive) <then_branch = u () => (float[] p) {
                root = Sqrt (element) p = Mul (w, root)
            }, else_branch = v () => (float[] q) { q = Sub (w, element) }>
        }, else_branch = e () => (float[] c) { c = Identity (h) }>
        row = Identity (next)"""),
    "nested": looping("""next = Loop (two, "", h) <body = c (int64 j, bool on, float[] k)
            => (bool again, float[] after) {
                again = Identity (on) both = Add (i, j) f = Cast <to = 1> (both)
                m = Add (k, h) s = Mul (m, w) t = Add (s, f) after = Cos (t)
            }>
        row = Identity (next)"""),
}

# These need an iteration's values to be traced, change a shape, or stack rows until they stop.
STEPPED = {
    "until_small": looping(
        """m = Mul (h, w) next = Tanh (m) row = Neg (next) size = ReduceL1 <keepdims = 0> (next)
        go_on = Greater (size, limit)""",
        condition="yes",
        constants=", float limit = {0.01}",
    ),
    "reshaping": looping("""parity = Mod (i, two) odd = Cast <to = 9> (parity)
        some = If (odd) <then_branch = t () => (float[] a) { a = Concat <axis = 0> (h, w) },
                         else_branch = e () => (float[] c) { c = Sin (h) }>
        mean = ReduceMean (some) next = Add (w, mean) row = Exp (next)"""),
    "growing": looping(
        "m = Sin (h) total = ReduceMean (m) row = Mul (w, total) next = Concat <axis = 0> (h, row)",
        results="float[L] y, float[M,N] ys",
    ),
    "triangular": looping("""next = Loop (i, "", h) <body = c (int64 j, bool on, float[] k)
            => (bool again, float[] after) { again = Identity (on) m = Mul (k, w) after = Cos (m) }>
        row = Identity (next)"""),
    "slicing": looping("""start = Unsqueeze (i, first) end = Add (start, one)
        doubled = Concat <axis = 0> (w, w, w, w) part = Slice (doubled, start, end)
        m = Mul (h, part) next = Sin (m) row = Identity (next)"""),
}
LOOPS = WHOLE | STEPPED


def choosing(number, x):
    return f"""k{number} = Constant <value_int = {number}> () c{number} = Gather (x, k{number})
        p{number} = Less (c{number}, half) v{number} = If (p{number}) <
            then_branch = t () => (float[] a) {{ a = Mul ({x}, w) }},
            else_branch = e () => (float[] b) {{ b = Sin ({x}) }}>"""


# Only the first of several Ifs is followed, and the rows of a split become a ragged sequence.
BESIDE_LOOPS = {
    "branches": f"{choosing(0, 'x')} {choosing(1, 'v0')} {choosing(2, 'v1')} y = Exp (v2)",
    "ragged": """both = Einsum <equation = "i,j->ij"> (x, w) wide = Sin (both)
        columns = SplitToSequence <axis = 1> (both)
        more = SequenceInsert (columns, wide, one) fewer = SequenceErase (more)
        joined = ConcatFromSequence <axis = 1> (fewer) item = SequenceAt (more, one)
        y = MatMul (item, joined)""",
}
DIFFERENTIATED = LOOPS | {
    name: parsed(f"""g (int64 count, float[N] x, float[N] w) => (float[] y)
        <int64 one = {{1}}, float half = {{0.5}}> {{ {nodes} }}""")
    for name, nodes in BESIDE_LOOPS.items()
}


def feeds(count, size=3):
    """Small weights keep rounding errors from growing with each iteration."""
    return {"count": np.array(count), "x": floats(size), "w": np.tanh(floats(size, seed=1)) / 2}


def runs_of(proto, *cases):
    return [(given, by_onnxruntime(proto, given)) for given in (feeds(*case) for case in cases)]


@pytest.mark.parametrize("name", DIFFERENTIATED)
def test_results_are_those_of_onnxruntime_at_any_count_and_size(onnxrun, tmp_path, name):
    proto = DIFFERENTIATED[name]
    smallest = 2 if name in LOOPS else 3
    cases = (5, 3), (1, 3), (8, 4), (2, smallest), (5, 3)
    assert_gives(onnxrun, tmp_path, proto, *runs_of(proto, *cases))


@pytest.mark.parametrize("name", WHOLE)
def test_one_trace_serves_every_count_and_size(onnxrun, tmp_path, name):
    proto = WHOLE[name]
    stats = assert_gives(onnxrun, tmp_path, proto, *runs_of(proto, (5, 3), (9, 4), (30, 7)))
    assert stats["traces"] == 1


@pytest.mark.parametrize("name", STEPPED)
def test_more_steps_need_no_more_traces_or_plans(onnxrun, tmp_path, name):
    proto = STEPPED[name]
    short = assert_gives(onnxrun, tmp_path / "short", proto, *runs_of(proto, (6, 9)))
    long = assert_gives(onnxrun, tmp_path / "long", proto, *runs_of(proto, (30, 9), (30, 9)))
    assert (long["traces"], long["compiles"]) == (short["traces"], short["compiles"])


@pytest.mark.parametrize("name", LOOPS)
@pytest.mark.parametrize("count", [0, -3])
def test_no_iteration_leaves_the_carried_value_and_an_empty_stack(onnxrun, tmp_path, name, count):
    given = feeds(count)
    found = outputs_of(onnxrun, tmp_path, LOOPS[name], given)
    np.testing.assert_array_equal(found["y"], given["x"])
    assert len(found["ys"]) == 0


@pytest.mark.parametrize("name", DIFFERENTIATED)
def test_both_derivatives_agree_with_finite_differences(onnxrun, tmp_path, name):
    flags = []
    for input_name, array in feeds(4).items():
        np.save(tmp_path / f"{input_name}.npy", array)
        flags += ["-i", f"{input_name}={tmp_path / input_name}.npy"]
    result = onnxrun(
        "gradcheck", save(tmp_path, DIFFERENTIATED[name]), "--mode", "full", "--json", *flags
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert json.loads(result.stdout)["resolved"] > 0


def test_what_a_body_only_passes_on_is_read_from_outside(onnxrun, tmp_path):
    """So a loop that carries a sequence, or the shape of a Reshape, is still one node."""
    proto = parsed("""g (int64 count, float[N] x, float[N] w) => (float[] y, float[] z) {
        items = SequenceConstruct (x, w) sizes = Shape (x) two = Constant <value_int = 2> ()
        y, same, unused = Loop (count, "", x, items, sizes) <body = b (int64 i, bool going,
            float[] h, seq(float[]) s, int64[1] n)
            => (bool go_on, float[] next, seq(float[]) t, int64[1] m) {
                go_on = Identity (going) t = Identity (s) m = Identity (n)
                parity = Mod (i, two) item = SequenceAt (s, parity)
                shaped = Reshape (h, n) next = Add (shaped, item)
            }>
        z = ConcatFromSequence <axis = 0> (same)
    }""")
    stats = assert_gives(onnxrun, tmp_path, proto, *runs_of(proto, (5, 3), (9, 4)))
    assert (stats["traces"], stats["compiles"]) == (1, 1)


@pytest.mark.parametrize("kind", ["float", "float16"])
def test_a_growing_tensor_is_appended_to_in_place(onnxrun, tmp_path, kind):
    """Only the first iteration, which finds out that it grows, makes a new whole."""
    proto = parsed(f"""g ({kind}[1,8] x) => (y) <int64 count = {{40}}> {{
        y = Loop (count, "", x) <body = b (int64 i, bool going, {kind}[] h)
            => (bool go_on, {kind}[] next) {{
                go_on = Identity (going) new = Sin (x) next = Concat <axis = 0> (h, new)
            }}>
    }}""")
    plan = onnxrun("inspect", save(tmp_path, proto), "--plan").stdout
    assert plan.count("concat (concat)") == 1


COUNTING = parsed("""g (int64 count, float[64] x) => (float[64] y) <float step = {0.25}> {
    y = Loop (count, "", x) <body = b (int64 i, bool going, float[64] h)
        => (bool go_on, float[64] next) { go_on = Identity (going) next = Add (h, step) }>
}""")


def stats_within_a_mebibyte(onnxrun, folder, count):
    np.save(folder / "count.npy", np.array(count))
    np.save(folder / "x.npy", np.zeros(64, np.float32))
    inputs = [f"--input={name}={folder / name}.npy" for name in ("count", "x")]
    result = onnxrun(
        "run", save(folder, COUNTING), *inputs, "--memory-limit=1", "--json", "--stats"
    )
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    assert report["outputs"][0]["values"] == [count / 4] * 64
    return report["stats"]


def test_a_long_loop_compiles_its_body_once_and_needs_no_more_memory(onnxrun, tmp_path):
    """To keep anything of a million iterations would take megabytes."""
    stats = stats_within_a_mebibyte(onnxrun, tmp_path, 1_000_000)
    assert stats == stats_within_a_mebibyte(onnxrun, tmp_path, 10)
    assert stats["compiles"] == 1


def test_a_loop_that_a_condition_ends_runs_once_for_its_final_values(onnxrun, tmp_path):
    proto = parsed("""g (float x) => (float y) <bool yes = {1}, float limit = {100}> {
        z = Loop ("", yes, x) <body = b (int64 i, bool going, float h) => (bool go_on, float next)
            { next = Add (h, h) go_on = Less (next, limit) }>
        y = Neg (z)
    }""")
    assert outputs_of(onnxrun, tmp_path, proto, {"x": np.float32(3)})["y"] == -192
    plan = onnxrun("inspect", tmp_path / "model.onnx", "--plan", "-i", tmp_path / "x.npy").stdout
    assert plan.count("loop (loop)") == 1


@pytest.mark.parametrize("growth", ["Identity (h)", "Concat <axis = 0> (h, x)"])
def test_each_iteration_draws_its_own_numbers_and_the_gradient_sees_them(onnxrun, tmp_path, growth):
    proto = parsed(f"""g (float[50] x) => (float[] ys, float[] dx) <int64 count = {{4}}> {{
        y, ys = Loop (count, "", x) <body = b (int64 i, bool going, float[] h)
            => (bool go_on, float[] next, float[] row) {{
                go_on = Identity (going) next = {growth}
                noise = RandomUniformLike (x) row = Mul (noise, x)
            }}>
        dx = ai.onnx.preview.training.Gradient <xs = ["x"], y = "ys"> (x)
    }}""")
    found = outputs_of(onnxrun, tmp_path, proto, {"x": np.ones(50, np.float32)})
    assert len(np.unique(found["ys"])) > 190
    np.testing.assert_allclose(found["dx"], found["ys"].sum(0), rtol=1e-5)


def listing(step, joining):
    return parsed(f"""g (int64 count, float[N] x, float[N] w) => (float[] y, float[] z, int64 n)
        <int64 back = {{-1}}> {{
        empty = SequenceEmpty ()
        last, all = Loop (count, "", x, empty) <body = b (int64 i, bool going, float[] h,
            seq(float[]) s) => (bool go_on, float[] next, seq(float[]) longer) {{
                go_on = Identity (going) {step} longer = SequenceInsert (s, next)
            }}>
        y = ConcatFromSequence <{joining}> (all) z = SequenceAt (all, back) n = SequenceLength (all)
    }}""")


@pytest.mark.parametrize(
    "joining", ["axis = 0", "axis = 0, new_axis = 1", "axis = -1, new_axis = 1"]
)
def test_a_list_that_a_loop_fills_needs_one_trace_for_any_length(onnxrun, tmp_path, joining):
    proto = listing("next = Mul (h, w)", joining)
    stats = assert_gives(onnxrun, tmp_path, proto, *runs_of(proto, (4, 3), (7, 2), (3000, 5)))
    assert (stats["traces"], stats["compiles"]) == (1, 1)


@pytest.mark.parametrize(
    "step",
    [
        "next = Concat <axis = 0> (h, w)",
        "length = SequenceLength (s) f = Cast <to = 1> (length) next = Add (h, f)",
    ],
)
def test_a_list_may_have_items_of_several_shapes_or_be_read_as_it_grows(onnxrun, tmp_path, step):
    proto = listing(step, "axis = 0")
    assert_gives(onnxrun, tmp_path, proto, *runs_of(proto, (4, 3), (7, 2)))


@pytest.mark.parametrize(("split", "axis"), [("<axis = 1>", 0), ("<axis = -1, keepdims = 0>", 1)])
def test_a_loop_over_the_slices_of_a_tensor_needs_one_trace(onnxrun, tmp_path, split, axis):
    proto = parsed(f"""g (float[2,N,M] x) => (float[] y, float[] joined) {{
        slices = SplitToSequence {split} (x) count = SequenceLength (slices)
        y = Loop (count, "") <body = b (int64 i, bool going) => (bool go_on, float[] row) {{
            go_on = Identity (going) one = SequenceAt (slices, i) row = Neg (one)
        }}>
        joined = ConcatFromSequence <axis = {axis}> (slices)
    }}""")
    runs = [{"x": floats(2, *sizes)} for sizes in ((3, 4), (6, 5))]
    stats = assert_gives(onnxrun, tmp_path, proto, *((x, by_onnxruntime(proto, x)) for x in runs))
    assert (stats["traces"], stats["compiles"]) == (1, 1)


def scanning(attributes):
    return parsed(f"""g (float[3] h0, float[] a, float[] c) => (float[3] y, float[] u, float[] v) {{
        y, u, v = Scan (h0, a, c) <num_scan_inputs = 2, {attributes} body =
            b (float[3] h, float[3] p, float[3] q) => (float[3] next, float[3] r, float[3] s) {{
                m = Mul (h, p) next = Add (m, q) r = Neg (next) s = Identity (q)
            }}>
    }}""")


def test_scan_follows_its_axes_and_directions(onnxrun, tmp_path):
    proto = scanning("""scan_input_axes = [0, -1], scan_input_directions = [1, 0],
        scan_output_axes = [1, -2], scan_output_directions = [0, 1],""")
    runs = [{"h0": floats(3), "a": floats(steps, 3), "c": floats(3, steps)} for steps in (5, 7, 4)]
    stats = assert_gives(onnxrun, tmp_path, proto, *((x, by_onnxruntime(proto, x)) for x in runs))
    assert (stats["traces"], stats["compiles"]) == (1, 1)


def test_the_first_scan_had_a_batch_of_sequences_with_lengths(onnxrun, tmp_path):
    text = """g (int64[2] lengths, float[2,3] h0, float[2,4,3] a) => (float[] y, float[] u) {
        y, u = Scan (lengths, h0, a) <num_scan_inputs = 1, directions = [1], body =
            b (float[3] h, float[3] p) => (float[3] next, float[3] r) {
                m = Mul (h, h) next = Add (m, p) r = Neg (next)
            }>
    }"""
    proto = parsed(text, opset=8)
    given = {"lengths": np.array([4, 2]), "h0": floats(2, 3), "a": floats(2, 4, 3)}
    assert_gives(onnxrun, tmp_path, proto, (given, by_onnxruntime(proto, given)))


def with_body(signature, nodes):
    return parsed(f"""g (float[3] x) => (y) <int64 count = {{2}}> {{
        y = Loop (count, "", x) <body = b {signature} {{ {nodes} }}>
    }}""")


FAULTS = {
    "the body has 2 inputs and 2 outputs, but must have 3 and 2": with_body(
        "(int64 i, bool c) => (bool d, float[3] n)", "d = Identity (c) n = Identity (x)"
    ),
    "the body's condition is float32": with_body(
        "(int64 i, bool c, float[3] h) => (d, float[3] n)", "d = Identity (h) n = Identity (h)"
    ),
    "the index 3 is out of range": with_body(
        "(int64 i, bool c, float[3] h) => (bool d, float[3] n)",
        "d = Identity (c) j = Add (i, count) e = Gather (x, j) n = Add (h, e)",
    ),
    "the scan inputs have 4 and 5 steps": parsed("""g (float[4] a, float[5] c) => (y) {
        y = Scan (a, c) <num_scan_inputs = 2, body = b (float p, float q) => (r) { r = Add (p, q) }>
    }"""),
    "num_scan_inputs is 2, but must be from 1 to 1": parsed("""g (float[4] a) => (y) {
        y = Scan (a) <num_scan_inputs = 2, body = b (float p) => (r) { r = Neg (p) }>
    }"""),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_fault_is_named(onnxrun, tmp_path, cause):
    assert_refused(onnxrun, save(tmp_path, FAULTS[cause]), cause)
