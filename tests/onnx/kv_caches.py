"""One attention layer with a KV cache, in each spelling, and a check that decodes with it."""

from dataclasses import dataclass, field

import numpy as np
from onnx import numpy_helper
from small_models import MICROSOFT, by_onnxruntime, floats, integers, model, node

import onnxrun

BATCH, HEADS, SIZE = 2, 4, 8
PROMPT, CAPACITY = 70, 200
STEPS = (PROMPT, 1, 1, 3, *[1] * 70, 9, 1)


@dataclass
class Spelling:
    nodes: list
    groups: int = HEADS
    capacity: int = 0  # Of a cache that does not grow.
    lengths: str = ""  # The inputs that it has, of those in new_inputs().
    caches: tuple = ("keys", "values")
    weights: dict = field(default_factory=dict)
    dtype: type = np.float32
    batch: int = BATCH
    is_in_place: bool = True


def microsoft(*arguments, **attributes):
    return node(*arguments, domain=MICROSOFT, num_heads=HEADS, **attributes)


def grouped(capacity=0, dtype=np.float32, **attributes):
    """ONNX Runtime takes several tokens after a past for one sequence only."""
    inputs, outputs = "q k v keys values last total", "y new_keys new_values"
    layer = microsoft("GroupQueryAttention", inputs, outputs, kv_num_heads=2, **attributes)
    is_in_place = "sliding_window_cache" not in attributes
    return Spelling(
        [layer], 2, capacity, "last total", dtype=dtype, batch=1, is_in_place=is_in_place
    )


def by_heads(name, heads):
    shape = numpy_helper.from_array(integers(0, 0, heads, SIZE))
    return [
        node("Constant", "", f"{name}_shape", value=shape),
        node("Reshape", f"{name} {name}_shape", f"{name}_apart"),
        node("Transpose", f"{name}_apart", f"{name}_heads", perm=[0, 2, 1, 3]),
    ]


def scattered():
    nodes = [*by_heads("q", HEADS), *by_heads("k", 2), *by_heads("v", 2)]
    nodes += [
        node("TensorScatter", "keys k_heads starts", "new_keys"),
        node("TensorScatter", "values v_heads starts", "new_values"),
        node("Attention", "q_heads new_keys new_values _ _ _ counts", is_causal=1),
    ]
    return Spelling(nodes, 2, CAPACITY, "starts counts")


def repeated(dtype):
    nodes = [*by_heads("q", HEADS), *by_heads("k", 2), *by_heads("v", 2)]
    for cache, new in (("keys", "k"), ("values", "v")):
        nodes += [
            node("Concat", f"{cache} {new}_heads", f"new_{cache}", axis=2),
            node("Unsqueeze", f"new_{cache} axis", f"{new}_groups"),
            node("Expand", f"{new}_groups twice", f"{new}_twice"),
            node("Reshape", f"{new}_twice merged", f"{new}_all"),
        ]
    nodes += [
        node("Transpose", "k_all", "turned", perm=[0, 1, 3, 2]),
        node("MatMul", "q_heads turned", "scores"),
        node("Softmax", "scores", "weights"),
        node("MatMul", "weights v_all"),
    ]
    weights = {"axis": integers(2), "twice": integers(1, 1, 2, 1, 1)}
    weights["merged"] = integers(BATCH, HEADS, -1, SIZE)
    return Spelling(nodes, 2, weights=weights, dtype=dtype)


def standard():
    inputs, outputs = "q k v _ keys values", "y new_keys new_values"
    layer = node("Attention", inputs, outputs, q_num_heads=HEADS, kv_num_heads=2, is_causal=1)
    return Spelling([layer], 2)


def multi_head():
    inputs = "q k v _ _ _ keys values"
    return Spelling(
        [microsoft("MultiHeadAttention", inputs, "y new_keys new_values", unidirectional=1)]
    )


def projecting():
    width = HEADS * SIZE
    layer = microsoft("Attention", "q weight bias _ both", "y new_both", unidirectional=1)
    weights = {"weight": floats(width, 3 * width) / 6, "bias": floats(3 * width)}
    return Spelling([layer], caches=("both",), weights=weights)


SPELLINGS = {
    "grouped": grouped(),
    "grouped-float16": grouped(dtype=np.float16),
    "grouped-window": grouped(local_window_size=5, softcap=2.0, smooth_softmax=1),
    "grouped-fixed": grouped(CAPACITY),
    "grouped-evicting": grouped(9, local_window_size=5, sliding_window_cache=1),
    "standard": standard(),
    "scattered": scattered(),
    "multi-head": multi_head(),
    "projecting": projecting(),
    "repeated": repeated(np.float32),
    "repeated-float16": repeated(np.float16),
}


def new_inputs(spelling, past, count):
    batch, total = spelling.batch, past + count
    widths = {"q": HEADS, "k": spelling.groups, "v": spelling.groups}
    feed = {
        name: (floats(batch, count, heads * SIZE, seed=3 * past + i) / 2).astype(spelling.dtype)
        for i, (name, heads) in enumerate(widths.items())
    }
    lengths = {
        "last": np.int32([total - 1] * batch),
        "total": np.int32([total]),
        "starts": integers(*[past] * batch),
        "counts": integers(*[total] * batch),
    }
    return feed | {name: lengths[name] for name in spelling.lengths.split()}


def first_caches(spelling):
    shape = (spelling.batch, spelling.groups, spelling.capacity, SIZE)
    shape = (2, *shape) if len(spelling.caches) == 1 else shape
    return {name: np.zeros(shape, spelling.dtype) for name in spelling.caches}


def build(spelling):
    tokens, caches = new_inputs(spelling, 0, 1), first_caches(spelling)
    shapes = {name: [spelling.batch, "count", tokens[name].shape[2]] for name in "qkv"}
    if not spelling.capacity:
        shapes |= {name: [*x.shape[:-2], "past", SIZE] for name, x in caches.items()}
    outputs = " ".join(["y", *(f"new_{name}" for name in caches)])
    return model(
        spelling.nodes, tokens | caches, outputs, spelling.weights, opset=24, shapes=shapes
    )


def check_decoding(name, device="cpu", steps=STEPS):
    """Compares each step with ONNX Runtime's, and the last one's traffic with the cache's size."""
    spelling = SPELLINGS[name]
    proto, caches = build(spelling), first_caches(spelling)
    loaded = onnxrun.Model(proto.SerializeToString(), device=device)
    context = onnxrun.Context(loaded, carry={f"new_{cache}": cache for cache in caches})
    tolerance = 1e-5 if spelling.dtype == np.float32 else 4e-3
    past = 0
    for count in steps:
        feed = new_inputs(spelling, past, count)
        copies = loaded.counters["copies"]
        result = context.run(feed if past else feed | caches)["y"]
        expected, *presents = by_onnxruntime(proto, feed | caches)
        np.testing.assert_allclose(result, expected, atol=tolerance, rtol=tolerance)
        caches, past = dict(zip(caches, presents, strict=True)), past + count
    assert loaded.counters["copies"] - copies <= len(feed) + 2
    if spelling.is_in_place:
        others = [step for step in context.profile() if step.kernel not in ("attention", "matmul")]
        assert max(step.bytes for step in others) < presents[0].nbytes / 4, others
