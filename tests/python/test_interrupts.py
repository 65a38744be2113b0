"""Ctrl-C in the middle of work that would otherwise never end."""

import pytest

ENDLESS = """g (float[n,1] x) => (float[n,1] y) <bool always = {1}, float[1,1] w = {1}> {
    start = MatMul (x, w)
    y = Loop ("", always, start) <body = body (int64 i, bool go, v) => (bool on, u) {
        on = Identity (go) u = Sin (v)
    }>
}"""

PROGRAM = """
import os, signal, sys, threading, numpy, onnxrun
signal.signal(signal.SIGINT, {handler})
model = onnxrun.Model(sys.argv[1])
inputs = dict(x=numpy.ones((2, 1), "float32"))
graph = onnxrun.Graph()
threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
try:
    {work}
except BaseException as error:
    print(type(error).__name__)
print(model.run(inputs, ["start"])["start"].sum())
"""


@pytest.fixture
def interrupt(python, model_bytes, tmp_path):
    def run(work, handler="signal.default_int_handler"):
        (tmp_path / "net.onnx").write_bytes(model_bytes(ENDLESS))
        result = python(PROGRAM.format(work=work, handler=handler), tmp_path / "net.onnx")
        assert result.stderr == ""
        return result.stdout.split()

    return run


@pytest.mark.parametrize(
    "work",
    [
        "model.run(inputs)",
        "onnxrun.Context(model).run(inputs)",
        "graph.call(model, inputs).numpy()",
        "onnxrun.Trainer(model, loss='output').evaluate(onnxrun.Dataset(inputs))",
    ],
)
def test_it_raises_keyboard_interrupt_and_the_model_still_works(interrupt, work):
    assert interrupt(work) == ["KeyboardInterrupt", "2.0"]


def test_a_programs_own_handler_waits_for_the_run(interrupt):
    shown = interrupt("model.run(inputs, time_limit=1)", "lambda *_: print('handled')")
    assert shown == ["handled", "CancelledError", "2.0"]
