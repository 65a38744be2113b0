"""What run() and its relatives take, give and raise."""

import collections
import pickle
import queue
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

X = np.float32([1, 2])
Y, Z = [-1, -2], [1, 4]
ENDLESS = """g(float x, bool goes_on) => (float y) {
    y = Loop("", goes_on, x) <body = body(int64 i, bool a, float u) => (bool b, float v) {
        b = Identity(a)
        v = Sin(u)
    }>
}"""


def values(results):
    assert type(results) is list
    return [result.tolist() for result in results]


@pytest.mark.parametrize(
    ("names", "expected"),
    [(None, [Y, Z]), ([], [Y, Z]), (["z", "y"], [Z, Y]), (("y", "y"), [Y, Y]), ({"z"}, [Z])],
)
def test_outputs_come_as_they_are_named(session, names, expected):
    assert values(session.run(output_names=names, input_feed={"x": X})) == expected


def test_results_are_the_callers_to_keep_and_change(session):
    (first,) = session.run(["y"], {"x": X})
    first += 1
    session.run(["y"], {"x": 5 * X})
    assert first.tolist() == [0, -1]


@pytest.mark.parametrize(
    ("kind", "given", "expected"),
    [
        ("float", [1, 2], np.float32([1, 2])),
        ("float", [], np.float32([])),
        ("float", np.float32([1, 0, 2, 0])[::2], np.float32([1, 2])),
        ("int64", [1.5, True], np.int64([1, 1])),
        ("int64", np.longlong([3]), np.int64([3])),
        ("string", np.array(["é", "bc"]), np.array(["é", "bc"], object)),
        ("string", [1, "a"], np.array(["1", "a"], object)),
        ("string", np.array([np.nan, None, "a"], object), np.array(["nan", "None", "a"], object)),
    ],
)
def test_inputs_are_converted(load, kind, given, expected):
    session = load(f"g({kind}[N] x) => ({kind}[N] y) {{ y = Identity(x) }}")
    np.testing.assert_array_equal(session.run(None, {"x": given})[0], expected, strict=True)


def test_a_feed_is_any_mapping_and_none_is_left_out(ort, session):
    feed = collections.UserDict(x=ort.OrtValue.ortvalue_from_numpy(X), unused=None)
    assert values(session.run(None, feed)) == [Y, Z]


def test_an_override_lasts_for_one_run(load):
    session = load(
        "g(float[2] x, float[2] w) => (float[2] y) <float[2] w = {5, 6}> {y = Add(x, w)}"
    )
    assert [item.name for item in session.get_inputs()] == ["x"]
    assert [item.name for item in session.get_overridable_initializers()] == ["w"]
    assert values(session.run(None, {"x": X, "w": X})) == [[2, 4]]
    assert values(session.run(None, {"x": X})) == [[6, 8]]


def test_containers_are_lists_dicts_and_none(load):
    session = load("""
        g(float[N, 2] x, seq(float[M]) s, optional(float[2]) o)
        => (seq(map(int64, float)) rows, seq(float[M]) t, bool has) {
            rows = ai.onnx.ml.ZipMap<classlabels_int64s = [4, 7]>(x)
            t = Identity(s)
            has = OptionalHasElement(o)
        }""")
    feed = {"x": X[None], "s": [X, X[:1]]}
    rows, sequence, has = session.run(None, feed)
    assert (rows, values(sequence), has) == ([{4: 1, 7: 2}], [[1, 2], [1]], False)
    assert not session.run(["has"], feed | {"o": None})[0]
    assert session.run(["has"], feed | {"o": X})[0]


@pytest.mark.parametrize(
    ("names", "feed"),
    [
        (["x"], {"x": X}),
        (["unknown"], {"x": X}),
        (None, {"x": X, "unknown": X}),
        (None, {"x": X.astype(np.float64)}),
        (None, {"x": X[None]}),
    ],
)
def test_a_wrong_call_is_an_invalid_argument(session, errors, names, feed):
    with pytest.raises(
        errors.InvalidArgument, match=r"\[ONNXRuntimeError\] : 2 : INVALID_ARG"
    ) as info:
        session.run(names, feed)
    assert type(pickle.loads(pickle.dumps(info.value))) is errors.InvalidArgument
    assert values(session.run(None, {"x": X})) == [Y, Z]


def test_a_missing_input_is_a_value_error(session):
    with pytest.raises(ValueError, match=r"Required inputs \(\['x'\]\) are missing"):
        session.run(None, {"other": X})


@pytest.mark.parametrize(("operator", "name"), [("Gather", "InvalidArgument"), ("Reshape", "Fail")])
def test_a_failing_node_is_caught_by_the_usual_class(load, errors, operator, name):
    session = load(f"g(float[N] x, int64[1] i) => (float[M] y) {{ y = {operator}(x, i) }}")
    with pytest.raises(getattr(errors, name)):
        session.run(None, {"x": X, "i": np.int64([7])})


def test_threads_share_a_session_and_its_run_options(ort, session):
    options = ort.RunOptions()

    def run(size):
        return session.run(["y"], {"x": np.full(size, size, np.float32)}, options)[0].sum()

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(run, range(40))) == [-size * size for size in range(40)]


def test_another_thread_terminates_a_run(ort, load, errors):
    session, options = load(ENDLESS), ort.RunOptions()
    feed = {"x": np.array(1, np.float32), "goes_on": np.array(False)}
    threading.Timer(0.05, setattr, [options, "terminate", True]).start()
    with pytest.raises(errors.Fail, match="terminate flag"):
        session.run(None, feed | {"goes_on": np.array(True)}, options)
    assert values(session.run(None, feed)) == [1]
    with pytest.raises(errors.Fail, match="terminate flag"):
        session.run(None, feed, options)
    options.terminate = False
    assert values(session.run(None, feed, options)) == [1]


def test_an_asynchronous_run_reports_results_or_an_error(ort, two_outputs):
    options, reports = ort.SessionOptions(), queue.Queue()
    options.intra_op_num_threads = 2
    session = ort.InferenceSession(two_outputs, options)

    def report(x):
        feed = {"x": x}
        session.run_async(["z"], feed, lambda *arguments: reports.put(arguments), "mine")
        return reports.get(timeout=60)

    results, data, error = report(X)
    assert (values(results), data, error) == ([Z], "mine", "")
    results, data, error = report(X[None])
    assert (results, data) == ([], "mine") and "x" in error
