"""Makes MoE and QMoE nodes, and computes them in NumPy, for the modes that ONNX Runtime lacks."""

import numpy as np
from onnx import helper, numpy_helper
from small_models import MICROSOFT, model, node

LAYERS = ("fc1", "fc2", "fc3")
PORTS = {
    "MoE": ["x", "logits", *(f"{fc}_{part}" for fc in LAYERS for part in ("weight", "bias"))],
    "QMoE": [
        "x",
        "logits",
        *(f"{fc}_{part}" for fc in LAYERS for part in ("weight", "scales", "bias")),
        *(f"{fc}_zeros" for fc in LAYERS),
        "router_weights",
    ],
}
EXPERTS, HIDDEN, INNER = 6, 64, 32
GPT_OSS = {
    "k": 4,
    "normalize_routing_weights": 1,
    "activation_type": "swiglu",
    "swiglu_fusion": 1,
    "activation_alpha": 1.702,
    "activation_beta": 1.0,
    "swiglu_limit": 1.5,
}


def bits_of(layer, attributes):
    return attributes.get(f"{layer}_expert_weight_bits", attributes.get("expert_weight_bits", 4))


def quantized_layer(random, rows, depth, bits, block_size):
    def packed(*shape):
        return random.integers(0, 256, (*shape[:-1], -(-shape[-1] * bits // 8)), np.uint8)

    blocks = (EXPERTS, rows, -(-depth // block_size)) if block_size else (EXPERTS, rows)
    scales = random.uniform(1, 3, blocks) / 2**bits / depth**0.5
    return {"weight": packed(EXPERTS, rows, depth), "scales": scales, "zeros": packed(*blocks)}


def weights_for(operator, parts="", **attributes):
    """`parts` names the optional ones: bias, zeros and fc3."""
    random = np.random.default_rng(0)
    fused = 2 if attributes.get("swiglu_fusion") else 1
    sizes = {"fc1": (fused * INNER, HIDDEN), "fc2": (HIDDEN, INNER)}
    sizes |= {"fc3": (INNER, HIDDEN)} if "fc3" in parts else {}
    weights = {}
    for layer, (rows, depth) in sizes.items():
        if operator == "QMoE":
            bits = bits_of(layer, attributes)
            made = quantized_layer(random, rows, depth, bits, attributes.get("block_size"))
        else:
            made = {"weight": random.normal(size=(EXPERTS, rows, depth)) / depth**0.5}
        made["bias"] = random.normal(size=(EXPERTS, rows))
        weights |= {
            f"{layer}_{part}": x if x.dtype == np.uint8 else np.float32(x)
            for part, x in made.items()
            if part in f"weight scales {parts}"
        }
    return weights


def tokens(*shape, seed=0):
    random = np.random.default_rng([seed, *shape])
    return {
        "x": np.float32(random.normal(size=(*shape, HIDDEN))),
        "logits": np.float32(random.normal(size=(np.prod(shape), EXPERTS))),
    }


def mixture(operator, inputs, weights, shapes=None, **attributes):
    names = " ".join(name if name in inputs | weights else "_" for name in PORTS[operator])
    nodes = [node(operator, names, domain=MICROSOFT, **attributes)]
    return model(nodes, inputs, weights=weights, shapes=shapes)


def unpacked(codes, bits):
    parts = [codes >> shift & (2**bits - 1) for shift in range(0, 8, bits)]
    return np.float64(np.stack(parts, -1).reshape(*codes.shape[:-1], -1))


def dense_weight(arrays, layer, attributes):
    if f"{layer}_scales" not in arrays:
        return np.float64(arrays[f"{layer}_weight"])
    bits = bits_of(layer, attributes)
    codes, scales = unpacked(arrays[f"{layer}_weight"], bits), arrays[f"{layer}_scales"]
    zeros = np.full(scales.shape, 2 ** (bits - 1))
    if f"{layer}_zeros" in arrays:
        zeros = unpacked(arrays[f"{layer}_zeros"], bits)[..., : scales.shape[-1]]
    blocks = np.arange(codes.shape[2]) // attributes.get("block_size", codes.shape[2])
    return (codes - np.atleast_3d(zeros)[..., blocks]) * np.atleast_3d(scales)[..., blocks]


def sparse_mixer(logits, chosen):
    for place, expert in enumerate(chosen):
        own = logits[expert]
        is_rival = own - logits <= 0.02 * np.maximum(abs(logits), own)
        is_rival[chosen[:place]] = False
        yield 1 / np.exp(logits[is_rival] - own).sum()


def route(logits, given, attributes):
    chosen = np.argsort(logits, kind="stable")[::-1][: attributes.get("k", 1)]
    if attributes.get("use_sparse_mixer"):
        return chosen, list(sparse_mixer(logits, chosen))
    shares = (np.exp(logits) / np.exp(logits).sum() if given is None else given)[chosen]
    return chosen, shares / (shares.sum() if attributes.get("normalize_routing_weights") else 1)


def swish(x, alpha=1):
    return x / (1 + np.exp(-alpha * x))


def gelu(x):
    return x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))


ACTIVATIONS = {
    b"relu": lambda x: np.maximum(x, 0),
    b"relu2": lambda x: np.maximum(x, 0) ** 2,
    b"identity": lambda x: x,
    b"silu": swish,
    b"gelu": gelu,
    b"geglu": gelu,
}


def activate(x, linear, attributes):
    if fusion := attributes.get("swiglu_fusion"):
        x, linear = (x[::2], x[1::2]) if fusion == 1 else np.split(x, 2)
    if (kind := attributes.get("activation_type", b"relu")) != b"swiglu":
        return ACTIVATIONS[kind](x) * linear
    limit, alpha = attributes.get("swiglu_limit", np.inf), attributes.get("activation_alpha", 1)
    if attributes.get("swiglu_limit_after_activation"):
        gate = np.minimum(swish(x, alpha), limit)
    else:
        gate = swish(np.minimum(x, limit), alpha)
    return gate * (np.clip(linear, -limit, limit) + attributes.get("activation_beta", 0))


def by_numpy(proto, inputs):
    (made,) = proto.graph.node
    attributes = {item.name: helper.get_attribute_value(item) for item in made.attribute}
    given = inputs | {item.name: numpy_helper.to_array(item) for item in proto.graph.initializer}
    ports = zip(PORTS[made.op_type], made.input, strict=False)
    arrays = {port: given[name] for port, name in ports if name}
    weights = {
        fc: dense_weight(arrays, fc, attributes) for fc in LAYERS if f"{fc}_weight" in arrays
    }

    def layer(name, expert, x):
        bias = arrays[f"{name}_bias"][expert] if f"{name}_bias" in arrays else 0
        return weights[name][expert] @ x + bias

    rows = np.float64(arrays["x"]).reshape(-1, HIDDEN)
    y = np.zeros_like(rows)
    for token, x in enumerate(rows):
        shares = arrays["router_weights"][token] if "router_weights" in arrays else None
        routes = route(np.float64(arrays["logits"][token]), shares, attributes)
        for expert, share in zip(*routes, strict=True):
            linear = layer("fc3", expert, x) if "fc3" in weights else 1
            hidden = activate(layer("fc1", expert, x), linear, attributes)
            y[token] += share * layer("fc2", expert, hidden)
    return [y.reshape(arrays["x"].shape).astype(arrays["x"].dtype)]
