"""Outputs that a context carries to the inputs of its next run."""

import numpy as np
import onnx.parser
import pytest

import onnxrun

GROWING = """
growing (float[2,length,3] past, float[2,count,3] x, int64 pick) => (total, picked, present) {
    present = Concat <axis = 1> (past, x)
    total = ReduceSum <keepdims = 0> (present)
    picked = Gather <axis = 1> (present, pick)
}"""
# The condition ends a segment, with the cache among the values that it hands on.
BRANCHING = """
branching (float[2,length,3] past, float[2,count,3] x, int64 pick) => (total, picked, present) {
    sum = ReduceSum <keepdims = 0> (past)
    is_negative = Less (sum, sum)
    present = Concat <axis = 1> (past, x)
    total = If (is_negative) <
        then_branch = never () => (a) { a = Identity (sum) },
        else_branch = always () => (b) { b = ReduceSum <keepdims = 0> (present) }>
    picked = Gather <axis = 1> (present, pick)
}"""
COUNTING = """
counting (float[2] count, float[n] step) => (doubled, next) {
    next = Add (count, step)
    doubled = Add (next, next)
    longer = Concat <axis = 0> (count, step)
}"""
EMPTY = np.zeros((2, 0, 3), np.float32)
LAST = np.array(-1)


def load(text, **options):
    proto = onnx.parser.parse_model('<ir_version: 10, opset_import: ["" : 20]>' + text)
    return onnxrun.Model(proto.SerializeToString(), **options)


def pieces(*counts):
    random = np.random.default_rng(0)
    return [random.integers(0, 9, (2, count, 3)).astype(np.float32) for count in counts]


@pytest.mark.parametrize("outputs", [None, ["total", "present"]])
@pytest.mark.parametrize(
    ("text", "options"),
    [
        (GROWING, {}),
        (GROWING, {"isa": "reference"}),
        (GROWING, {"optimize": False}),
        (BRANCHING, {}),
    ],
    ids=["tuned", "reference", "unoptimised", "branching"],
)
def test_a_cache_holds_all_that_was_appended(text, options, outputs):
    context = onnxrun.Context(load(text, **options), carry={"present": "past"}, outputs=outputs)
    expected = np.ones((2, 1, 3), np.float32)
    context.run({"past": EMPTY, "x": expected, "pick": LAST})
    for x in pieces(5, *[1] * 70, 0, 300, 1, 40, 40, 40, 40, 40, 2):
        expected = np.concatenate([expected, x], axis=1)
        results = context.run({"x": x})
        assert list(results) == (outputs or ["total", "picked"])
        assert results["total"] == expected.sum()
        if outputs:
            np.testing.assert_array_equal(results["present"], expected)
        else:
            np.testing.assert_array_equal(results["picked"], expected[:, -1])


def test_nothing_is_compiled_after_the_second_run():
    model = load(GROWING)
    context = onnxrun.Context(model, carry={"present": "past"})
    for _ in range(2):
        for index, x in enumerate(pieces(7, *[1] * 300)):
            context.run({"x": x, "pick": LAST} | ({} if index else {"past": EMPTY}))
    assert (model.counters["traces"], model.counters["compiles"]) == (2, 2)


def test_a_reset_starts_over_and_a_failed_run_carries_nothing():
    context = onnxrun.Context(load(GROWING), carry={"present": "past"})
    start, x = pieces(2, 1)
    inputs = {"x": x, "pick": LAST}
    context.run(inputs | {"past": start})
    for _ in range(2):
        context.reset()
        for count in (1, 2, 3):
            with pytest.raises(onnxrun.InputError, match="out of range"):
                context.run({"x": x + 1, "pick": np.array(99)})
            assert context.run(inputs)["total"] == start.sum() + count * x.sum()


def test_a_state_of_a_fixed_size_is_carried_and_its_first_value_is_not_written():
    context = onnxrun.Context(load(COUNTING), carry={"next": "count"})
    start = np.float32([0, 10])
    results = [context.run({"count": start, "step": np.float32([1])})]
    results += [context.run({}) for _ in range(3)]
    assert [result["doubled"].tolist() for result in results] == [
        [2, 22],
        [4, 24],
        [6, 26],
        [8, 28],
    ]
    assert start.tolist() == [0, 10]


def test_what_cannot_be_carried_is_named():
    model = load(COUNTING)
    with pytest.raises(onnxrun.ArgumentError, match='no tensor "nest"'):
        onnxrun.Context(model, carry={"nest": "count"})
    with pytest.raises(onnxrun.InputError, match='no input "cont"'):
        onnxrun.Context(model, carry={"next": "cont"})
    context = onnxrun.Context(model, carry={"longer": "count"})
    with pytest.raises(onnxrun.InputError, match=r'"longer" cannot be carried: .* wrong shape'):
        context.run({"count": np.float32([0, 0]), "step": np.float32([1])})
