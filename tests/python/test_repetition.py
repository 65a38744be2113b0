"""Models that repeat: fine-tuning them, their second derivatives, and runs after a failure."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from onnx import helper, numpy_helper, parser

import onnxrun

RANDOM = np.random.default_rng(0)
X, TARGET = RANDOM.normal(size=(6, 4, 3)), RANDOM.normal(size=(6, 3)) / 4


def parsed(text):
    header = '<ir_version: 10, opset_import: ["" : 21, "ai.onnx.preview.training" : 1, "own" : 1]>'
    return parser.parse_model(header + text)


def loaded(text):
    return onnxrun.Model(parsed(text).SerializeToString(), threads=1)


def layer(operator, gates, attributes=""):
    nodes = f"""all, h = {operator} <hidden_size = 3, layout = 1 {attributes}> (x, w, r, b)
        y = Squeeze (h, second)"""
    return nodes, {"w": (1, 3 * gates, 3), "r": (1, 3 * gates, 3), "b": (1, 6 * gates)}


def cell_in_loop(condition):
    """It reads the sequence through its counter."""
    nodes = f"""h0 = Gather <axis = 1> (x, zero)
        y = Loop (four, yes, h0) <body = b (int64 i, bool going, double[] h)
            => (bool go_on, double[] next) {{
                item = Gather <axis = 1> (x, i) {CELL} {condition}
            }}>"""
    return nodes, CELL_WEIGHTS


CELL = "m = MatMul (h, r) s = Add (m, b) t = Add (s, item) next = Tanh (t)"
CELL_WEIGHTS = {"r": (3, 3), "b": (3,)}
SCAN = f"""h0 = Gather <axis = 1> (x, zero)
    y = Scan (h0, x) <num_scan_inputs = 1, scan_input_axes = [1],
        body = b (double[] h, double[] item) => (double[] next) {{ {CELL} }}>"""
NETWORKS = {
    "RNN": layer("RNN", 1),
    "GRU": layer("GRU", 3),
    "GRU that resets last": layer("GRU", 3, ", linear_before_reset = 1"),
    "LSTM": layer("LSTM", 4, ', direction = "reverse"'),
    "Scan": (SCAN, CELL_WEIGHTS),
    "Scan with its own weights": (SCAN, CELL_WEIGHTS),
    "counted Loop": cell_in_loop("go_on = Identity (going)"),
    "conditional Loop": cell_in_loop("go_on = Less (i, two)"),
    "stepped Loop": cell_in_loop("""early = Less (i, two) go_on = If (early) <
        then_branch = t () => (bool a) { a = Identity (yes) },
        else_branch = e () => (bool c) { c = Not (yes) }>"""),
}


def network(name, weights, more="", outputs="double[batch,3] y"):
    proto = parsed(f"""g (double[batch,4,3] x) => ({outputs}) <int64[1] second = {{1}},
        int64 zero = {{0}}, int64 two = {{2}}, int64 four = {{4}}, bool yes = {{1}}>
        {{ {NETWORKS[name][0]} {more} }}""")
    holder = proto.graph
    if "own weights" in name:
        holder = helper.get_node_attr_value(proto.graph.node[1], "body")
    holder.initializer.extend(numpy_helper.from_array(x, key) for key, x in weights.items())
    return onnxrun.Model(proto.SerializeToString(), threads=1)


def initial_weights(name):
    random = np.random.default_rng(1)
    return {key: random.normal(size=shape) / 2 for key, shape in NETWORKS[name][1].items()}


@pytest.mark.parametrize("name", NETWORKS)
def test_fine_tuning_finds_the_weights_and_follows_the_gradient_of_the_loss(name, tmp_path):
    def loss_of(model):
        return np.mean((model.run({"x": X})["y"] - TARGET) ** 2)

    rate, nudge, weights = 0.2, 1e-6, initial_weights(name)
    model, data = network(name, weights), onnxrun.Dataset({"x": X}, TARGET)
    trainer = onnxrun.Trainer(model, loss="mse", optimizer="sgd", learning_rate=rate)
    for _ in range(2):
        trainer.step(data)
        found = {key: item.value for key, item in trainer.parameters().items() if item.is_trained}
        assert found.keys() == weights.keys()
        for key, before in weights.items():
            way = RANDOM.normal(size=before.shape)
            high, low = (
                loss_of(network(name, weights | {key: before + step * way}))
                for step in (nudge, -nudge)
            )
            derivative = np.sum((before - found[key]) * way) / rate
            assert derivative == pytest.approx((high - low) / (2 * nudge), rel=1e-4)
        weights = found
    for _ in range(30):
        trainer.step(data)
    trainer.save(tmp_path / "tuned.onnx")
    assert loss_of(onnxrun.Model(tmp_path / "tuned.onnx")) < 0.8 * loss_of(model)


@pytest.mark.parametrize("name", NETWORKS)
def test_second_derivatives_are_finite_differences_of_the_first(name):
    more = """first = ai.onnx.preview.training.Gradient <xs = ["x"], y = "y"> (x)
        square = Mul (first, first)
        again = ai.onnx.preview.training.Gradient <xs = ["x"], y = "square"> (x)"""
    model = network(name, initial_weights(name), more, "double[] square, double[] again")
    way, nudge = RANDOM.normal(size=X.shape), 1e-6
    high, low = (model.run({"x": X + step * way})["square"].sum() for step in (nudge, -nudge))
    assert_allclose(np.sum(model.run({"x": X})["again"] * way), (high - low) / (2 * nudge), 1e-5)


@pytest.mark.parametrize("growth", ["Identity (log)", "Concat <axis = 0> (log, x)"])
@pytest.mark.parametrize("condition", ["Identity (going)", "Less (i, count)"])
@pytest.mark.parametrize("counts", [(5, 2, 5, 3), (3, 5, 3, 0, 1)])
def test_a_failure_in_one_iteration_does_not_spoil_later_runs(growth, condition, counts):
    model = loaded(f"""g (int64 count, float[3] x) => (float y, float[] all, float[] ys)
        <float start = {{0}}, bool yes = {{1}}> {{
        y, all, ys = Loop (count, yes, start, x) <body = b (int64 i, bool going, float h,
            float[] log) => (bool go_on, float next, float[] longer, float row) {{
                go_on = {condition} row = Gather (x, i) next = Add (h, row) longer = {growth}
            }}>
    }}""")
    x = np.float32([1, 2, 4])
    for count in counts:
        if count > len(x):
            with pytest.raises(onnxrun.InputError, match="the index 3 is out of range"):
                model.run({"count": np.array(count), "x": x})
        else:
            found = model.run({"count": np.array(count), "x": x})
            assert (found["y"], found["ys"].tolist()) == (x[:count].sum(), x[:count].tolist())


def test_strings_are_carried_and_stacked():
    model = loaded("""g (int64 count, string[2] x) => (string[2] y, string[M,2] ys) {
        y, ys = Loop (count, "", x) <body = b (int64 i, bool going, string[2] h)
            => (bool go_on, string[2] next, string[2] row) {
                go_on = Identity (going) row = Identity (h)
                digit = Cast <to = 8> (i) next = StringConcat (h, digit)
            }>
    }""")
    for count in (3, 0, 2, 3):
        found = model.run({"count": np.array(count), "x": np.array(["a", "b"])})
        rows = [[start + "012"[:n] for start in "ab"] for n in range(count + 1)]
        assert (found["ys"].tolist(), found["y"].tolist()) == (rows[:-1], rows[-1])


def test_a_function_with_a_loop_is_called_in_a_loop():
    model = loaded("""g (int64 count, float[N] x) => (float[N] y) {
        y = Loop (count, "", x) <body = b (int64 i, bool going, float[] h)
            => (bool go_on, float[] next) {
                go_on = Identity (going) once = own.Double (count, h) next = own.Double (i, once)
            }>
    }
    <domain: "own", opset_import: ["" : 21]> Double (times, a) => (z) {
        z = Loop (times, "", a) <body = c (int64 j, bool on, float[] k)
            => (bool again, float[] after) <float two = {2}> {
                again = Identity (on) after = Mul (k, two)
            }>
    }""")
    for count, size in ((3, 2), (0, 2), (2, 5), (3, 0)):
        found = model.run({"count": np.array(count), "x": np.ones(size, np.float32)})["y"]
        assert found.tolist() == [2 ** (count * count + sum(range(count)))] * size


def test_a_fault_in_the_first_item_of_a_map_is_named():
    model = loaded("""g (seq(float[N]) s, float[2] w) => (seq(float[N]) t) {
        t = SequenceMap (s) <body = b (float[N] item) => (float[N] sum) { sum = Add (item, w) }>
    }""")
    with pytest.raises(onnxrun.InputError, match="sum"):
        model.run({"s": [np.ones(3, np.float32)] * 2, "w": np.ones(2, np.float32)})
