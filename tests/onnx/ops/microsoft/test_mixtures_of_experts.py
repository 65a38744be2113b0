"""MoE and QMoE give what ONNX Runtime gives, or NumPy where its CPU lacks the mode."""

import numpy as np
import pytest
from mixtures import EXPERTS, GPT_OSS, by_numpy, mixture, tokens, weights_for
from small_models import (
    assert_gives,
    assert_refused,
    by_onnxruntime,
    outputs_of,
    save,
    validate,
    write_data_sets,
)

NORMALIZED = {"k": 2, "normalize_routing_weights": 1}
QWEN = NORMALIZED | {"activation_type": "swiglu", "swiglu_fusion": 1, "swiglu_limit": np.inf}
DYNAMIC = {"x": ["batch", "length", 64], "logits": ["tokens", EXPERTS]}
BOTH = pytest.mark.parametrize("operator", ["MoE", "QMoE"])


def make(operator, inputs, parts="", shapes=None, **attributes):
    weights = weights_for(operator, parts, **attributes)
    return mixture(operator, inputs, weights, shapes, **attributes)


def with_onnxruntime_kernels():
    for operator in ("MoE", "QMoE"):
        yield operator, "bias", GPT_OSS
        yield operator, "", QWEN
        for name in ("relu", "gelu", "silu", "identity"):
            yield operator, "bias", NORMALIZED | {"activation_type": name}
    yield "MoE", "", {}
    yield "MoE", "", {"k": EXPERTS}
    for bits in (2, 4, 8):
        for parts in ("bias", "zeros"):
            yield "QMoE", parts, GPT_OSS | {"expert_weight_bits": bits}
    for bits, size in [(2, 16), (4, 16), (4, 32)]:
        for parts in ("", "bias zeros"):
            yield "QMoE", parts, GPT_OSS | {"expert_weight_bits": bits, "block_size": size}


@pytest.mark.parametrize(("operator", "parts", "attributes"), list(with_onnxruntime_kernels()))
def test_a_mixture_agrees_with_onnxruntime(onnxrun, tmp_path, operator, parts, attributes):
    inputs = tokens(2, 5)
    proto = make(operator, inputs, parts, **attributes)
    expected = by_onnxruntime(proto, inputs)
    np.testing.assert_allclose(by_numpy(proto, inputs), expected, 1e-4, 1e-5)
    assert_gives(onnxrun, tmp_path, proto, (inputs, expected))


def without_onnxruntime_kernels():
    for operator in ("MoE", "QMoE"):
        # Mixtral's form.
        yield operator, "fc3", NORMALIZED | {"activation_type": "silu"}
        yield operator, "fc3 bias zeros", GPT_OSS | {"swiglu_fusion": 0}
        yield operator, "bias", GPT_OSS | {"swiglu_fusion": 2, "swiglu_limit_after_activation": 1}
        yield operator, "", {"activation_type": "geglu", "swiglu_fusion": 1}
        yield operator, "", {"activation_type": "relu2", "k": 3}
    yield "QMoE", "zeros", GPT_OSS | {"expert_weight_bits": 8, "block_size": 16}
    yield "QMoE", "zeros", GPT_OSS | {"fc2_expert_weight_bits": 8, "block_size": 64}


@pytest.mark.parametrize(("operator", "parts", "attributes"), list(without_onnxruntime_kernels()))
def test_a_mixture_agrees_with_numpy(onnxrun, tmp_path, operator, parts, attributes):
    inputs = tokens(7)
    proto = make(operator, inputs, parts, **attributes)
    assert_gives(onnxrun, tmp_path, proto, (inputs, by_numpy(proto, inputs)))


def test_the_sparse_mixer_shares_a_choice_among_close_logits(onnxrun, tmp_path):
    inputs = tokens(40)
    inputs["logits"] = inputs["logits"] / 30 + np.float32([[1], [-2]] * 20)
    proto = make("MoE", inputs, "fc3", k=2, use_sparse_mixer=1, activation_type="silu")
    assert_gives(onnxrun, tmp_path, proto, (inputs, by_numpy(proto, inputs)))


@BOTH
def test_equal_logits_choose_as_in_onnxruntime(onnxrun, tmp_path, operator):
    inputs = tokens(9)
    inputs["logits"] = inputs["logits"].round()
    proto = make(operator, inputs, **NORMALIZED)
    assert_gives(onnxrun, tmp_path, proto, (inputs, by_onnxruntime(proto, inputs)))


@pytest.mark.parametrize("normalizes", [0, 1])
def test_other_weights_may_mix_the_chosen_experts(onnxrun, tmp_path, normalizes):
    inputs = tokens(5) | {"router_weights": abs(tokens(5, seed=1)["logits"])}
    inputs["router_weights"][0] = 0
    proto = make("QMoE", inputs, k=2, normalize_routing_weights=normalizes)
    assert_gives(onnxrun, tmp_path, proto, (inputs, by_onnxruntime(proto, inputs)))


def test_older_files_swap_the_sizes_of_the_weights(onnxrun, tmp_path):
    inputs = tokens(5)
    weights = {name: w.reshape(w.mT.shape) for name, w in weights_for("MoE").items()}
    proto = mixture("MoE", inputs, weights, k=2)
    assert_gives(onnxrun, tmp_path, proto, (inputs, by_onnxruntime(proto, inputs)))


def in_float16(arrays):
    return {name: np.float16(x) if x.dtype == np.float32 else x for name, x in arrays.items()}


@BOTH
def test_float16_is_rounded_only_at_the_end(onnxrun, tmp_path, operator):
    inputs = in_float16(tokens(2, 5))
    weights = in_float16(weights_for(operator, "bias", **GPT_OSS))
    proto = mixture(operator, inputs, weights, **GPT_OSS)
    path = save(tmp_path, proto)
    write_data_sets(tmp_path, [(inputs, by_numpy(proto, inputs))])
    report = validate(onnxrun, path, rtol=1e-3)
    assert report["status"] == "pass", report["message"]


def test_float64_takes_the_decomposition(onnxrun, tmp_path):
    inputs = {name: np.float64(x) for name, x in tokens(11).items()}
    weights = {name: np.float64(x) for name, x in weights_for("MoE", **GPT_OSS).items()}
    proto = mixture("MoE", inputs, weights, **GPT_OSS)
    assert_gives(onnxrun, tmp_path, proto, (inputs, by_numpy(proto, inputs)))


def test_int8_activations_stay_close(onnxrun, tmp_path):
    inputs = tokens(9)
    proto = make("QMoE", inputs, "bias", block_size=32, accuracy_level=4, **GPT_OSS)
    y = outputs_of(onnxrun, tmp_path, proto, inputs)["y"]
    np.testing.assert_allclose(y, by_numpy(proto, inputs)[0], atol=0.03)


@BOTH
def test_one_plan_serves_every_length_and_routing(onnxrun, tmp_path, operator):
    feeds = [tokens(2, 3), tokens(1, 1), tokens(1, 1, seed=1), tokens(3, 90), tokens(2, 0)]
    feeds[3]["logits"][:, 2] += 9
    proto = make(operator, feeds[0], "bias", DYNAMIC, **GPT_OSS)
    runs = [(inputs, by_numpy(proto, inputs)) for inputs in feeds]
    stats = assert_gives(onnxrun, tmp_path, proto, *runs)
    assert (stats["compiles"], stats["fallbacks"]) == (1, 0)


@BOTH
def test_an_expert_that_is_not_chosen_is_not_computed(onnxrun, tmp_path, operator):
    inputs = tokens(8)
    inputs["logits"][:, 0] = -np.inf
    weights = weights_for(operator, **GPT_OSS)
    weights["fc1_scales" if operator == "QMoE" else "fc1_weight"][0] = np.nan
    proto = mixture(operator, inputs, weights, **GPT_OSS)
    assert_gives(onnxrun, tmp_path, proto, (inputs, by_numpy(proto, inputs)))
    plan = onnxrun("inspect", tmp_path / "model.onnx", "--plan").stdout
    assert plan.count("expert_matmul") >= 2
    assert "dequantize" not in plan


@pytest.mark.parametrize(
    ("operator", "changes", "attributes", "cause"),
    [
        ("MoE", {}, {"k": 7}, "k is 7, but there are only 6 experts"),
        ("MoE", {}, {"activation_type": "tanh"}, 'activation_type is "tanh"'),
        ("MoE", {}, {"activation_type": "swiglu"}, "0 requires fc3_experts_weights"),
        ("MoE", {}, {"activation_type": "swiglu", "swiglu_fusion": 3}, "must be 0, 1 or 2"),
        ("MoE", {}, {"use_sparse_mixer": 1}, "use_sparse_mixer with k other than 2"),
        ("MoE", {"logits": np.zeros((3, 5), np.float32)}, {}, "router_probs must be [3,6]"),
        ("MoE", {"fc2_bias": np.zeros(64, np.float32)}, {}, "fc2_experts_bias must be [6,64]"),
        ("QMoE", {}, {"expert_weight_bits": 8}, "fc1_experts_weights must be [6,32,64]"),
        ("QMoE", {}, {"expert_weight_bits": 3}, "expert_weight_bits must be 2, 4 or 8"),
        ("QMoE", {}, {"quant_type": "fp4"}, "quant_type other than int is not supported"),
        ("QMoE", {}, {"weights_prepacked": 1}, "weights_prepacked = 1 is not supported"),
        ("QMoE", {"fc1_scales": np.ones((6, 32, 2), np.float32)}, {}, "fc1_scales must be"),
        ("QMoE", {"fc1_zeros": np.ones((6, 32), np.uint8)}, {}, "fc1_zero_points must be [6,16]"),
    ],
)
def test_a_refusal_names_its_cause(onnxrun, tmp_path, operator, changes, attributes, cause):
    proto = mixture(operator, tokens(3) | weights_for(operator) | changes, {}, **attributes)
    assert_refused(onnxrun, save(tmp_path, proto), cause)
