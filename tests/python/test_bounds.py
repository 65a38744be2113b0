"""Limits on time and memory, with models that would never end without them."""

import threading

import numpy as np
import pytest

import onnxrun

X = {"x": np.ones(1, np.float32)}


def looping(step):
    return f"""g (float[1] x) => (float[N] y) {{
        always = Constant <value = bool {{1}}> ()
        y = Loop ("", always, x) <body = b (int64 i, bool going, float[] h)
            => (bool go_on, float[] next) {{ go_on = Identity (going) {step} }}>
    }}"""


ENDLESS = {
    "one_node": looping("next = Cos (h)"),
    "stepped_through": looping("next = Compress (h, going_on) going_on = Cast <to = 9> (h)"),
    "folded": """g (float[1] x) => (float[1] y) {
        one = Constant <value = float[1] {1}> ()
        sizes = Constant <value_ints = [8388608, 8388608]> ()
        wide = Expand (one, sizes)
        total = ReduceSum <keepdims = 0> (wide)
        y = Add (x, total)
    }""",
}


@pytest.mark.parametrize("name", ENDLESS)
def test_a_time_limit_ends_a_run_and_the_next(model_bytes, name):
    model = onnxrun.Model(model_bytes(ENDLESS[name]))
    for _ in range(2):
        with pytest.raises(onnxrun.CancelledError, match=r"time limit of 0\.05 s"):
            model.run(X, time_limit=0.05)


def test_another_thread_cancels_a_context(model_bytes):
    context = onnxrun.Context(onnxrun.Model(model_bytes(ENDLESS["one_node"])))
    threading.Timer(0.05, context.set_cancelled, [True]).start()
    with pytest.raises(onnxrun.CancelledError, match="was cancelled"):
        context.run(X)


def test_a_memory_limit_holds_until_it_is_lifted(model_bytes):
    model = onnxrun.Model(
        model_bytes("g (float[1] x, int64[1] n) => (float[N] y) {y = Tile (x, n)}")
    )
    inputs = X | {"n": np.array([1 << 24])}
    onnxrun.set_memory_limit(32 << 20)
    try:
        with pytest.raises(onnxrun.OutOfMemoryError, match="limit"):
            model.run(inputs)
    finally:
        onnxrun.set_memory_limit(None)
    assert model.run(inputs)["y"].sum() == 1 << 24
