"""Tensor files, how they find their inputs, and made-up inputs."""

import gzip
import io
from pathlib import Path

import numpy as np
import pytest
from cli_support import (
    assert_refused,
    assert_same,
    difference_model,
    echo_model,
    outputs_of,
    port,
    save_npy,
    save_pb,
    succeeded,
)

TYPES = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"]
A = np.array([[5, 7, 9]], np.float32)
B = np.array([[1, 2, 3]], np.float32)


def npy_bytes(array, **options):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, **options)
    return stream.getvalue()


def npz_bytes():
    stream = io.BytesIO()
    np.savez(stream, a=A)
    return stream.getvalue()


@pytest.mark.parametrize("dtype", TYPES)
def test_each_type_is_read_in_each_form(onnxrun, dtype):
    array = np.arange(24).reshape(2, 3, 4).astype(dtype)
    swapped = array.astype(array.dtype.newbyteorder())
    forms = {
        "plain.npy": npy_bytes(array),
        "second.npy": npy_bytes(array, version=(2, 0)),
        "third.npy": npy_bytes(array, version=(3, 0)),
        "swapped.npy": npy_bytes(swapped),
        "fortran.npy": npy_bytes(np.asfortranarray(swapped)),
        "packed.npy.gz": gzip.compress(npy_bytes(array)),
        "proto.pb": Path(save_pb("proto.pb", array)).read_bytes(),
        "misnamed.pb": npy_bytes(array),
    }
    for name, contents in forms.items():
        Path(name).write_bytes(contents)
    model = echo_model(*(port(name, array.shape, dtype) for name in forms))
    outputs = outputs_of(onnxrun, model, *(f"--input={name}" for name in forms))
    assert len(outputs) == len(forms)
    for output in outputs:
        assert_same(output, array)


@pytest.mark.parametrize("shape", [(), (1,), (0,), (2, 0, 3)])
def test_scalars_and_empty_tensors_pass_through(onnxrun, shape):
    array = np.full(shape, 3, np.float32)
    model = echo_model(port("x", shape))
    assert_same(outputs_of(onnxrun, model, "-i", save_npy("x.npy", array))[0], array)


def test_a_tensor_may_come_down_a_pipe(onnxrun):
    line = ["run", echo_model(port("x", [1, 3])), "-i", "/dev/stdin"]
    result = onnxrun(*line, input=npy_bytes(A).decode("latin-1"), encoding="latin-1")
    assert "[5, 7, 9]" in succeeded(result)


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (npy_bytes(np.array([{}], object)), "pickled"),
        (npy_bytes(np.zeros(2, [("a", "f4")])), "structured"),
        (npy_bytes(np.array(["text"])), "string"),
        (npy_bytes(np.zeros(2, np.complex64)), "complex"),
        (npy_bytes(A)[:-1], "truncated"),
        (gzip.compress(npy_bytes(A))[:-9], "truncated"),
        (npz_bytes()[:-30], ".npz archive is truncated"),
        (b"", "empty"),
        (b"5,7,9\n", "text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_tensor_file_is_named_with_its_fault(onnxrun, contents, cause):
    Path("x.npy").write_bytes(contents)
    assert_refused(onnxrun("run", echo_model(port("x", [1, 3])), "-i", "x.npy"), "x.npy: ", cause)


@pytest.fixture
def operands():
    difference_model()
    save_npy("a.npy", A)
    save_npy("b.npy", B)
    save_npy("rate=1.npy", B)
    save_pb("b.pb", B, "b")
    save_pb("stranger.pb", A, "stranger")
    save_pb("ordered/input_9.pb", A)
    save_pb("ordered/input_10.pb", B)
    save_pb("named/input_0.pb", B, "b")
    save_pb("named/input_1.pb", A, "a")
    save_pb("case/test_data_set_0/input_0.pb", A)
    save_pb("case/test_data_set_0/input_1.pb", A)


@pytest.mark.parametrize(
    "line",
    [
        "-i a.npy -i b.npy",
        "-i b=b.npy -i a=a.npy",
        "-i b.npy -i a=a.npy",
        "-i b.pb -i a.npy",
        "-i stranger.pb -i b.npy",
        "-i a.npy -i rate=1.npy",
        "-i b=rate=1.npy -i a.npy",
        "--data ordered",
        "--data named",
        "--data case/test_data_set_0 -i b=b.npy",
        "--data ordered --dim batch=1",
    ],
)
def test_files_find_their_inputs(onnxrun, operands, line):
    assert_same(outputs_of(onnxrun, "model.onnx", *line.split())[0], A - B)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", 'missing inputs "a" (float32 [batch,3]), "b" (float32 [batch,3])'),
        ("-i a.npy", 'missing input "b"'),
        ("-i c=a.npy", 'no input "c"; the model has 2 inputs: "a" (float32 [batch,3]), "b"'),
        ("-i A=a.npy", 'did you mean "a"?'),
        ("-i a=", "needs a file"),
        ("-i a=absent.npy", "absent.npy: No such file"),
        ("-i named", "named is a folder with no images"),
        ("-i b=a.npy -i b.pb", 'input "b" is given twice: by a.npy and by b.pb'),
        ("-i a.npy -i b.npy -i a.npy", "one input too many"),
        ("--data absent", "absent: No such file"),
        ("--data case", "did you mean case/test_data_set_0?"),
        ("--random --dim bacth=2", 'did you mean "batch"?'),
        ("--random --dim batch", "NAME=N"),
        ("--random --dim batch=-1", "0 or more"),
        ("--random --dim batch=9000000000000000000", "too large"),
        ("--data ordered --dim batch=2", "sets batch to 2, but in ordered/input_9.pb it is 1"),
        ("--data ordered --preset imagenet", "no input is an image"),
    ],
)
def test_inputs_that_do_not_add_up_are_explained(onnxrun, operands, line, cause):
    assert_refused(onnxrun("run", "model.onnx", *line.split()), cause)


def test_an_input_with_a_default_is_optional(onnxrun):
    model = difference_model(weights={"b": B})
    save_pb("data/input_0.pb", A, "a")
    assert_same(outputs_of(onnxrun, model, "--data", "data", "--random")[0], A - B)
    save_pb("data/input_1.pb", 2 * B, "b")
    assert_same(outputs_of(onnxrun, model, "--data", "data")[0], A - 2 * B)


@pytest.mark.parametrize(
    ("given", "expected", "note"),
    [
        (A.astype(np.float64), A, "converted from float64 to float32"),
        (A.astype(np.int32), A.astype(np.int64), "converted from int32 to int64"),
        (A[0], A, "added a batch axis"),
    ],
)
def test_safe_conversions_are_made_and_noted(onnxrun, given, expected, note):
    line = [echo_model(port("x", ["batch", 3], expected.dtype)), "-i", save_npy("x.npy", given)]
    assert_same(outputs_of(onnxrun, *line)[0], expected)
    assert note in onnxrun("run", *line).stderr
    assert not onnxrun("run", *line, "--quiet").stderr


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        (A.astype(np.uint8), "float32"),
        (A, "int64"),
        (A.astype(np.int64), "int32"),
        (A.T, "float32"),
        (A[0, :2], "float32"),
        (A[None], "float32"),
    ],
)
def test_other_mismatches_say_what_was_expected(onnxrun, given, wanted):
    model = echo_model(port("x", [1, 3], wanted))
    result = onnxrun("run", model, "-i", save_npy("given.npy", given))
    assert_refused(result, "given.npy", '"x"', wanted if given.shape == (1, 3) else "[1,3]")


def test_random_values_suit_their_inputs_and_follow_the_seed(onnxrun):
    model = echo_model(
        port("pixels", [1000]),
        port("other_pixels", [1000], np.float16),
        port("input_ids", [1000], np.int64),
        port("attention_mask", [1000], np.int64),
    )
    pixels, others, ids, mask = outputs_of(onnxrun, model, "--random")
    assert -1 <= pixels.min() < -0.9 and 0.9 < pixels.max() <= 1
    assert abs(np.corrcoef(pixels, others)[0, 1]) < 0.2
    assert set(ids) == {0, 1}
    assert set(mask) == {1}
    assert_same(outputs_of(onnxrun, model, "--random", "--seed", "0")[0], pixels)
    assert not np.array_equal(outputs_of(onnxrun, model, "--random", "--seed", "1")[0], pixels)


def test_random_sizes_come_from_flags_then_files_then_are_guessed(onnxrun):
    model = echo_model(port("given", ["batch"]), port("x", ["batch", "length", None, "rest"]))
    given = save_npy("given.npy", np.zeros(5, np.float32))
    line = [model, "-i", given, "--random", "--dim", "length=3", "--dim", "x:2=2"]
    assert outputs_of(onnxrun, *line)[1].shape == (5, 3, 2, 256)
    assert "assuming rest=256;" in onnxrun("run", *line).stderr


def test_an_input_of_unknown_rank_cannot_be_made_up(onnxrun):
    assert_refused(onnxrun("run", echo_model(port("x", None)), "--random"), "no shape", "given")
