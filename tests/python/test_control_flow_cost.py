"""Loops that change shapes or read their own values, long sequences and many branches: their
results, and that traces, compiles and memory do not grow with the work."""

import contextlib

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose

import onnxrun

CONSTANTS = """<bool yes = {1}, int64 zero = {0}, int64 one = {1}, int64 two = {2},
    int64 three = {3}, int64 back = {-1}, int64[1] first = {0}, int64[1] second = {1},
    float half = {0.5}, int64[3] heads = {2, 1, -1}, int64[3] no_keys = {2, 0, 4}>"""


def looping(carried, body, before="", after="y = Identity (last)", result="float[] y", extra=""):
    """The body takes i, going and h, has `row`, which is x[i], and sets `next`, and `go_on` if it
    may stop early. With `extra` it also sets `out`, which is stacked."""
    kind = "seq(float[])" if carried == "list" else "float[]"
    go_on = "" if "go_on" in body else "go_on = Identity (going)"
    stacked = (", stack", ", float[] out") if extra else ("", "")
    return f"""g (int64 count, float[N,W] x) => ({result}) {CONSTANTS} {{
        top = Slice (x, first, second) {before}
        last{stacked[0]} = Loop (count, yes, {carried}) <body = b (int64 i, bool going, {kind} h)
            => (bool go_on, {kind} next{stacked[1]}) {{
                start = Unsqueeze (i, first) end = Add (start, second) row = Slice (x, start, end)
                {body} {extra} {go_on}
            }}>
        {after}
    }}"""


def branch(condition, output, then, otherwise, kind="float[]"):
    return f"""{output} = If ({condition}) <
        then_branch = t () => ({kind} {output}_t) {{ {then.replace("@", f"{output}_t")} }},
        else_branch = e () => ({kind} {output}_e) {{ {otherwise.replace("@", f"{output}_e")} }}>"""


def if_positive(then, kind):
    test = "total = ReduceSum <keepdims = 0> (row) positive = Greater (total, half)"
    return f"{test} {branch('positive', 'next', then, '@ = Identity (h)', kind)}"


APPEND = "next = Concat <axis = 0> (h, row)"
EMPTY = "list = SequenceEmpty ()"
ONE_ITEM = "list = SequenceConstruct (top)"
JOINED = "y = ConcatFromSequence <axis = 0> (last)"
AS_SEQUENCE = {"after": "y = Identity (last)", "result": "seq(float[]) y"}
# One to three columns of the row.
PART = "m = Mod (start, three) n = Add (m, second) part = Slice (row, first, n, second)"
ATTEND = """new = Reshape (row, heads) next = Concat <axis = 1> (h, new)
    keys = Transpose <perm = [0, 2, 1]> (next) scores = MatMul (new, keys)
    weights = Softmax (scores)"""

LOOPS = {
    "append": looping("top", APPEND),
    "append_columns": looping("top", "next = Concat <axis = 1> (h, row, row)"),
    "prepend": looping("top", "next = Concat <axis = 0> (row, h)"),
    "append_some": looping(
        "top",
        if_positive("@ = Concat <axis = 0> (h, row)", "float[]"),
    ),
    "append_by_data": looping(
        "top",
        """big = Greater (row, half) flat = Squeeze (big, first)
        some = Compress <axis = 1> (row, flat) next = Concat <axis = 1> (h, some)""",
    ),
    "append_then_force": looping(
        "top",
        f"""{APPEND} recent = Gather (next, back) big = Greater (recent, half) where = NonZero (big)
        number = Size (where) f = Cast <to = 1> (number) other = Concat <axis = 0> (h, top)""",
        extra="tail = Gather (other, back) again = Gather (next, back) out = Sum (tail, again, f)",
        after="y = Concat <axis = 0> (last, stack)",
    ),
    "append_in_two_segments": looping(
        "top",
        f"""{APPEND} recent = Gather (next, back) big = Greater (recent, half) where = NonZero (big)
        number = Size (where) f = Cast <to = 1> (number)""",
        extra="again = Gather (next, back) out = Add (again, f)",
        after="y = Concat <axis = 0> (last, stack)",
    ),
    "decoder": looping(
        "cache",
        ATTEND,
        before="cache = ConstantOfShape (no_keys)",
        extra="out = MatMul (weights, next)",
        after="y = Identity (stack)",
    ),
    "slice_by_counter": looping("top", "next = Add (h, row)"),
    "prefix_by_counter": looping(
        "top",
        "prefix = Slice (x, first, end) mean = ReduceMean (prefix, first) next = Add (h, mean)",
    ),
    "until_long": looping(
        "top", f"{APPEND} size = Shape <end = 1> (next) n = Squeeze (size) go_on = Less (n, count)"
    ),
    "until_data_says": looping(
        "top",
        "next = Add (h, half) low = ReduceMin <keepdims = 0> (next) go_on = Less (low, limit)",
        before="f = Cast <to = 1> (count) limit = Mul (f, half)",
        extra="out = Neg (next)",
        after="y = Identity (stack)",
    ),
    "nested": looping(
        "top",
        """times = Mod (i, three)
        rows = Loop (times, yes, row) <body = c (int64 j, bool on, float[] k)
            => (bool again, float[] longer) {
                again = Identity (on) f = Cast <to = 1> (j) more = Add (row, f)
                longer = Concat <axis = 0> (k, more)
            }>
        next = Concat <axis = 0> (h, rows)""",
    ),
    "list_joined": looping("list", "next = SequenceInsert (h, row)", EMPTY, JOINED),
    "list_given_back": looping("list", "next = SequenceInsert (h, row)", ONE_ITEM, **AS_SEQUENCE),
    "list_read_as_it_grows": looping(
        "list",
        "old = SequenceAt (h, i) new = Add (old, row) next = SequenceInsert (h, new)",
        ONE_ITEM,
        JOINED,
    ),
    "list_of_some": looping(
        "list",
        if_positive("@ = SequenceInsert (h, row)", "seq(float[])"),
        EMPTY,
        **AS_SEQUENCE,
    ),
    "queue": looping(
        "list",
        "longer = SequenceInsert (h, row, zero) next = SequenceErase (longer)",
        "list = SequenceConstruct (top, top, top)",
        JOINED,
    ),
    "ragged_given_back": looping(
        "list", f"{PART} next = SequenceInsert (h, part)", EMPTY, **AS_SEQUENCE
    ),
    "ragged_joined": looping(
        "list",
        f"""{PART} negated = Neg (part) tall = Concat <axis = 0> (part, negated)
        next = SequenceInsert (h, tall)""",
        EMPTY,
        "y = ConcatFromSequence <axis = -1> (last)",
    ),
    "ragged_edited": looping(
        "list",
        f"""{PART} old = SequenceAt (h, back) both = SequenceInsert (h, old, zero)
        more = SequenceInsert (both, part, one) next = SequenceErase (more, two)""",
        ONE_ITEM,
        "y = ConcatFromSequence <axis = 1> (last)",
    ),
    "items_by_counter": looping(
        "top",
        "item = SequenceAt (items, i) next = Concat <axis = 0> (h, item)",
        "items = SplitToSequence (x)",
    ),
    "mapped": f"""g (int64 count, float[N,W] x) => (seq(float[]) y) {CONSTANTS} {{
        items = SplitToSequence (x, two) top = Slice (x, first, second)
        y = SequenceMap (items, top) <body = b (float[N,W] p, float[1,W] q) => (float[N,W] r) {{
            r = Mul (p, q)
        }}>
    }}""",
}


def feeds(count, width=8):
    x = np.random.default_rng(count).normal(size=(count, width)).astype(np.float32)
    return {"count": np.array(count), "x": x}


def assert_agrees(source, model, *all_inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    peer = onnxruntime.InferenceSession(source, options)
    for inputs in all_inputs:
        (expected,), found = peer.run(None, inputs), model.run(inputs)["y"]
        pairs = zip(found, expected, strict=True) if type(expected) is list else [(found, expected)]
        for ours, theirs in pairs:
            assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4, strict=True)


def work_so_far(model):
    return model.counters["traces"], model.counters["compiles"]


@contextlib.contextmanager
def memory_within(size):
    onnxrun.set_memory_limit(onnxrun.memory_in_use() + size)
    try:
        yield
    finally:
        onnxrun.set_memory_limit(None)


@pytest.mark.parametrize("name", LOOPS)
def test_a_few_traces_serve_every_count(model_bytes, name):
    source = model_bytes(LOOPS[name])
    model = onnxrun.Model(source, threads=1)
    assert_agrees(source, model, *map(feeds, (40, 2, 4, 6, 8, 10, 64, 150)))
    traces, compiles = work_so_far(model)
    assert traces < 40
    assert_agrees(source, model, *map(feeds, (22, 120, 300)))
    assert work_so_far(model) == (traces, compiles)


@pytest.mark.parametrize("name", ["append", "append_columns", "append_then_force", "list_joined"])
def test_memory_is_a_small_multiple_of_the_result(model_bytes, name):
    inputs = feeds(2000, 256)
    model = onnxrun.Model(model_bytes(LOOPS[name]), threads=1)
    with memory_within(16 * inputs["x"].nbytes):
        assert model.run(inputs)["y"].size >= inputs["x"].size


@pytest.mark.parametrize("name", ["append", "decoder", "slice_by_counter", "list_joined"])
def test_once_its_buffers_have_grown_a_loop_allocates_nothing(model_bytes, name):
    def allocations(count):
        context = onnxrun.Context(onnxrun.Model(model_bytes(LOOPS[name]), threads=1))
        for _ in range(8):
            before = onnxrun.allocation_count()
            context.run(feeds(count))
        return onnxrun.allocation_count() - before

    assert allocations(500) == allocations(3000) == allocations(1)


def test_items_that_are_held_outlast_later_runs(model_bytes):
    context = onnxrun.Context(onnxrun.Model(model_bytes(LOOPS["list_given_back"]), threads=1))
    held = context.run(feeds(5))["y"][3]
    for count in (6, 4, 7):
        context.run(feeds(count))
    assert_allclose(held, feeds(5)["x"][2:3])


def test_the_items_of_a_given_sequence_are_picked_without_a_trace_for_each(model_bytes):
    source = model_bytes(f"""g (seq(float[]) items) => (float[] y) {CONSTANTS} {{
        count = SequenceLength (items)
        y = Loop (count, yes) <body = b (int64 i, bool going) => (bool go_on, float[] out) {{
            go_on = Identity (going) item = SequenceAt (items, i) out = ReduceSum (item)
        }}>
    }}""")
    for sizes in ([3] * 100, [1 + i % 7 for i in range(100)]):
        model = onnxrun.Model(source, threads=1)
        items = [np.full(size, i, np.float32) for i, size in enumerate(sizes)]
        assert_agrees(source, model, {"items": items})
        assert model.counters["traces"] < 6


def step(number, then):
    x = f"v{number}"
    then = then.replace("$", x).replace("#", str(number))
    return f"""k{number} = Constant <value_int = {number}> () c{number} = Gather (flags, k{number})
        {branch(f"c{number}", f"v{number + 1}", then, f"@ = Cos ({x})")}"""


def branches(count, then):
    """In `then`, $ is the operand, @ the result and # the number of the If."""
    steps = " ".join(step(number, then) for number in range(count))
    return f"""g (bool[{count}] flags, float[N] v0) => (float[] y) {CONSTANTS} {{
        {steps} y = Identity (v{count})
    }}"""


BRANCHES = {
    "small": ("@ = Add ($, half)", 16),
    "large": ("@ = Add ($, half)", 1 << 16),
    "of_other_shapes": ("m# = ReduceMean ($) @ = Concat <axis = 0> ($, m#)", 16),
    "that_force": (
        "b# = Less ($, half) s# = Compress ($, b#) m# = ReduceSum (s#) @ = Max ($, m#)",
        16,
    ),
}


@pytest.mark.parametrize("name", BRANCHES)
def test_independent_branches_are_traced_once_each_and_share_their_memory(model_bytes, name):
    then, size = BRANCHES[name]
    source = model_bytes(branches(20, then))
    model = onnxrun.Model(source, threads=1)
    random = np.random.default_rng(0)
    x = random.random(size, np.float32)
    runs = [{"flags": random.random(20) < 0.5, "v0": x} for _ in range(60)]
    assert_agrees(source, model, *runs[:40])
    work = work_so_far(model)
    assert_agrees(source, model, *runs[40:])
    assert work_so_far(model) == work
    with memory_within(5 * x.nbytes + (1 << 20)):
        onnxrun.Context(model).run(runs[0])


def test_a_fault_in_a_late_iteration_names_its_node_and_spoils_no_later_run(model_bytes):
    source = model_bytes(
        looping("top", f"{APPEND} wrong = Gather (x, i)", extra="out = Neg (wrong)")
    )
    model = onnxrun.Model(source, threads=1)
    assert_agrees(source, model, feeds(9))
    with pytest.raises(onnxrun.Error, match=r"Gather.*index 9 is out of range"):
        model.run(feeds(9) | {"count": np.array(12)})
    assert_agrees(source, model, feeds(20))
