"""Mixtures of experts, the layers of Gated DeltaNet and M-RoPE, in ONNX Runtime's domain."""

import numpy as np
from mixtures import GPT_OSS, PORTS, by_numpy, tokens, weights_for
from small_models import MICROSOFT, floats

from attribute_pairs import FIXED_BY_SHAPES, PRECISION, REFUSED, pairs

SWITCH = (0, 1)
FACTORS = (0.25, 0.75)


def mixtures():
    varied = {
        "k": (1, 2),
        "normalize_routing_weights": SWITCH,
        "use_sparse_mixer": SWITCH,
        "activation_type": ("swiglu", "geglu"),
        "activation_alpha": FACTORS,
        "activation_beta": FACTORS,
        "swiglu_fusion": (1, 2),
        "swiglu_limit": FACTORS,
        "swiglu_limit_after_activation": SWITCH,
    }
    others = GPT_OSS | {"k": 2, "domain": MICROSOFT}
    for operator, ports in PORTS.items():
        arrays = tokens(3) | weights_for(operator, **GPT_OSS)
        yield from pairs(operator, list(map(arrays.get, ports)), varied, others, oracle=by_numpy)


def gated_delta_net():
    x, others = floats(2, 4, 4), {"domain": MICROSOFT}
    varied = {"dilation": (1, 2), "channels_last": SWITCH}
    yield from pairs("CausalConvWithState", [x, floats(4, 1, 3)], varied, others, output_count=2)
    varied = {"activation": ("silu", "sigmoid"), "epsilon": FACTORS}
    yield from pairs("GatedRMSNorm", [x, floats(2), x], varied, others)


def multimodal_rotation():
    inputs = [floats(1, 1, 2, 8), np.arange(6).reshape(3, 1, 2), floats(6, 4), floats(6, 4, seed=1)]
    varied = {
        "interleaved": SWITCH,
        "mrope_layout": SWITCH,
        "mrope_section": ([2, 1, 1], [1, 2, 1]),
    }
    return pairs(
        "MRotaryEmbedding", inputs, varied, {"domain": MICROSOFT, "mrope_section": [2, 1, 1]}
    )


PAIRS = [*mixtures(), *gated_delta_net(), *multimodal_rotation()]
WITHOUT_PAIR = {
    (operator, attribute): reason
    for operator, attributes, reason in (
        ("QMoE", "block_size expert_weight_bits fc1_expert_weight_bits", FIXED_BY_SHAPES),
        ("QMoE", "fc2_expert_weight_bits fc3_expert_weight_bits", FIXED_BY_SHAPES),
        ("QMoE", "accuracy_level", PRECISION),
        ("QMoE", "quant_type weights_prepacked", REFUSED),
        ("MRotaryEmbedding", "num_heads rotary_embedding_dim", FIXED_BY_SHAPES),
        ("MRotaryEmbedding", "is_packed_batching scale", REFUSED),
        ("LinearAttention", "state_window", REFUSED),
        ("CausalConvWithState", "ndim state_window state_length state_channels_last", REFUSED),
        ("CausalConvWithState", "state_update_capacity input_channels", REFUSED),
        ("CausalConvWithState", "input_channel_offset", REFUSED),
    )
    for attribute in attributes.split()
}
