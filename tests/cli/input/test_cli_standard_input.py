"""`-i -`: standard input, told apart by its contents."""

import gzip
import io
import wave
from pathlib import Path

import numpy as np
import pytest
from cli_support import assert_refused, assert_same, echo_model, idx_bytes, port, report
from onnx import numpy_helper
from PIL import Image
from training_task import LABELS, LINE, X

PIXELS = np.array([[10, 200, 35], [44, 51, 66]], np.uint8)
CSV = b"a,b,c\n10,200,35\n44,51,66\n"


def written(save):
    stream = io.BytesIO()
    save(stream)
    return stream.getvalue()


def piped(onnxrun, contents, *arguments):
    return onnxrun(*arguments, input=contents.decode("latin-1"), encoding="latin-1")


CONTENTS = {
    "npy": written(lambda stream: np.save(stream, PIXELS)),
    "npz": written(lambda stream: np.savez(stream, other=X, x=PIXELS)),
    "pb": numpy_helper.from_array(PIXELS).SerializeToString(),
    "idx": idx_bytes(PIXELS),
    "csv": CSV,
    "gzipped csv": gzip.compress(CSV),
    "UTF-16 csv": CSV.decode().encode("utf-16"),
    "png": written(lambda stream: Image.fromarray(PIXELS).save(stream, "png")),
    "bmp": written(lambda stream: Image.fromarray(PIXELS).save(stream, "bmp")),
    "plain pgm": b"P2\n3 2\n255\n10 200 35\n44 51 66\n",
}


@pytest.mark.parametrize("kind", CONTENTS)
def test_any_kind_of_file_may_be_piped_or_redirected(onnxrun, kind):
    line = ["run", echo_model(port("x", [2, 3], np.uint8)), "-i", "-", "--json", "-o"]
    report(piped(onnxrun, CONTENTS[kind], *line, "piped.npy"))
    Path("data").write_bytes(CONTENTS[kind])
    with Path("data").open("rb") as stream:
        report(onnxrun(*line, "redirected.npy", stdin=stream))
    assert_same(np.load("piped.npy"), PIXELS)
    assert_same(np.load("redirected.npy"), PIXELS)


def test_audio_may_be_piped(onnxrun):
    samples = np.array([1000, -2000, 3000], np.int16)

    def save(stream):
        with wave.open(stream, "wb") as audio:
            audio.setparams((1, 2, 8000, 0, "NONE", ""))
            audio.writeframes(samples.tobytes())

    line = ["run", echo_model(port("x", [1, "time"])), "-i", "-", "--json", "-o", "y.npy"]
    report(piped(onnxrun, written(save), *line))
    assert np.load("y.npy").tolist() == [list(samples / 32768)]


def test_inputs_may_take_parts_of_it(onnxrun):
    model = echo_model(port("x", ["n", 2]), port("z", ["n"]))
    line = ["run", model, "-i", "x=-:c,a", "-i", "z=-:b", "--json", "-o", "y.npz"]
    report(piped(onnxrun, CSV, *line))
    assert [array.tolist() for array in np.load("y.npz").values()] == [
        [[35, 10], [66, 44]],
        [200, 51],
    ]


def test_training_may_read_it(onnxrun, train):
    rows = np.column_stack([X, LABELS])
    header = "a,b,c,d,e,f,kind"
    text = written(lambda stream: np.savetxt(stream, rows, "%.9g", ",", header=header))
    result = report(piped(onnxrun, text, *LINE[:4], "-i", "-", "--target", "kind", "--json"))
    assert result["losses"] == train()["losses"]


def test_it_must_be_neither_empty_nor_too_large(onnxrun):
    line = ["run", echo_model(port("x", [1])), "-i", "-"]
    assert_refused(piped(onnxrun, b"", *line), "standard input is empty")
    assert_refused(piped(onnxrun, b"1\n" * 2**21, *line, "--memory-limit", "2"), "limit of 2 MiB")
