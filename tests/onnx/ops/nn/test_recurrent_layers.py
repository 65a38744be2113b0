"""RNN, GRU and LSTM with every input, beside ONNX Runtime."""

import numpy as np
import pytest
from small_models import (
    MICROSOFT,
    assert_gives,
    assert_refused,
    by_onnxruntime,
    floats,
    model,
    node,
    outputs_of,
    save,
)

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
FEATURES = 5


def layer(operator, hidden, direction, given, **attributes):
    """`given` names the inputs after the bias, with "_" for one that is left out."""
    ways = 2 if direction == "bidirectional" else 1
    rows = GATES[operator] * hidden
    weights = {
        "w": floats(ways, rows, FEATURES) / 2,
        "r": floats(ways, rows, hidden, seed=1) / np.float32(np.sqrt(hidden)),
        "b": floats(ways, 2 * rows),
        "p": floats(ways, 3 * hidden),
    }

    def feeds(steps, batch):
        arrays = {
            "x": floats(steps, batch, FEATURES),
            "lengths": np.int32([(steps + index) % (steps + 1) for index in range(batch)]),
            "h": floats(ways, batch, hidden),
            "c": floats(ways, batch, hidden, seed=1),
        }
        return {name: array for name, array in arrays.items() if name in ["x", *given.split()]}

    outputs = "y y_h y_c" if operator == "LSTM" else "y y_h"
    attributes |= {"direction": direction, "hidden_size": hidden}
    state = [ways, "batch", hidden]
    shapes = {"x": ["steps", "batch", FEATURES], "lengths": ["batch"], "h": state, "c": state}
    nodes = [node(operator, f"x w r b {given}", outputs, **attributes)]
    return model(nodes, feeds(1, 1), outputs, weights, shapes, opset=14), feeds


LAYERS = [
    ("RNN", "", {}),
    ("RNN", "lengths h", {"clip": 0.7}),
    ("GRU", "_ h", {}),
    ("GRU", "", {"linear_before_reset": 1}),
    ("GRU", "lengths h", {"linear_before_reset": 1}),
    ("GRU", "lengths h", {"clip": 0.7}),
    ("LSTM", "", {}),
    ("LSTM", "lengths h c", {}),
    ("LSTM", "lengths h c p", {"clip": 0.7}),
    ("LSTM", "_ h c p", {"input_forget": 1}),
]


@pytest.mark.parametrize("hidden", [3, 70])
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(("operator", "given", "attributes"), LAYERS, ids=str)
def test_one_plan_matches_onnxruntime_at_each_size(
    onnxrun, tmp_path, operator, given, attributes, direction, hidden
):
    proto, feeds = layer(operator, hidden, direction, given, **attributes)
    runs = [feeds(*sizes) for sizes in ((4, 3), (7, 2), (3, 15))]
    stats = assert_gives(onnxrun, tmp_path, proto, *((x, by_onnxruntime(proto, x)) for x in runs))
    assert (stats["traces"], stats["compiles"]) == (1, 1)


@pytest.mark.parametrize("operator", GATES)
def test_results_are_the_same_bits_on_any_number_of_threads(onnxrun, tmp_path, operator):
    proto, feeds = layer(operator, 130, "bidirectional", "")
    for sizes in ((6, 1), (5, 17)):
        one, *others = (
            outputs_of(onnxrun, tmp_path, proto, feeds(*sizes), "--threads", count)["y"]
            for count in (1, 2, 5)
        )
        for other in others:
            np.testing.assert_array_equal(other, one)


@pytest.mark.parametrize(
    ("names", "alphas", "betas"),
    [
        (["HardSigmoid", "LeakyRelu", "Softsign"], [0.3, 0.2], [0.4]),
        (["Softplus", "ScaledTanh", "Affine"], [0.7, 0.5], [1.5, 0.1]),
        (["Relu", "Elu", "ThresholdedRelu"], [0.6, 0.05], [0.0]),
    ],
)
def test_activations_take_their_scalars_in_turn(onnxrun, tmp_path, names, alphas, betas):
    attributes = {"activations": names, "activation_alpha": alphas, "activation_beta": betas}
    proto, feeds = layer("LSTM", 4, "forward", "", **attributes)
    assert_gives(onnxrun, tmp_path, proto, (feeds(3, 2), by_onnxruntime(proto, feeds(3, 2))))


def test_no_steps_give_the_initial_state(onnxrun, tmp_path):
    proto, feeds = layer("LSTM", 4, "bidirectional", "_ h c")
    given = feeds(0, 2)
    expected = [np.zeros((0, 2, 2, 4), np.float32), given["h"], given["c"]]
    assert_gives(onnxrun, tmp_path, proto, (given, expected))


@pytest.mark.parametrize("hidden", [4, 65], ids=["one node", "a loop"])
@pytest.mark.parametrize("per_channel", [False, True])
def test_the_quantized_lstm_matches_onnxruntime(onnxrun, tmp_path, per_channel, hidden):
    """With one sequence: ONNX Runtime quantizes a batch's states in as many parts as it likes."""
    rng = np.random.default_rng(0)
    scales = (2, 4 * hidden) if per_channel else (2,)
    weights = {
        "w": rng.integers(-60, 60, (2, FEATURES, 4 * hidden), np.int8),
        "r": rng.integers(-60, 60, (2, hidden, 4 * hidden), np.int8),
        "b": floats(2, 8 * hidden),
        "s": rng.uniform(0.005, 0.02, scales).astype(np.float32),
        "z": np.zeros(scales, np.int8),
    }
    attributes = {"domain": MICROSOFT, "hidden_size": hidden, "direction": "bidirectional"}
    lstm = node("DynamicQuantizeLSTM", "x w r b _ _ _ _ s z s z", "y y_h y_c", **attributes)
    given = {"x": floats(6, 1, FEATURES)}
    proto = model([lstm], given, "y y_h y_c", weights)
    assert_gives(onnxrun, tmp_path, proto, (given, by_onnxruntime(proto, given)))


def test_a_length_past_the_steps_fails_the_run(onnxrun, tmp_path):
    proto, feeds = layer("GRU", 3, "forward", "lengths")
    np.savez(tmp_path / "inputs.npz", **feeds(4, 2) | {"lengths": np.int32([2, 5])})
    result = onnxrun("run", save(tmp_path, proto), "-i", tmp_path / "inputs.npz")
    assert result.returncode == 2
    assert "5 is out of range" in result.stderr


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({"hidden_size": 2}, "R must be [1,8,2], but is [1,12,3]"),
        ({"direction": "bidirectional"}, "R must be [2,12,3]"),
        ({"activations": ["Tanh"]}, "activations has 1 entries, but must have 3"),
        ({"activations": ["Tanh", "Tanh", "Wave"]}, '"Wave" is not an activation'),
    ],
)
def test_a_fault_is_named(onnxrun, tmp_path, attributes, cause):
    weights = {"w": floats(1, 12, FEATURES), "r": floats(1, 12, 3)}
    lstm = node("LSTM", "x w r", **attributes)
    assert_refused(
        onnxrun, save(tmp_path, model([lstm], {"x": floats(2, 1, 5)}, "y", weights)), cause
    )
