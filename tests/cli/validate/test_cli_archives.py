"""Arrays in .npz archives and in IDX files."""

import gzip
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest
from cli_support import (
    assert_refused,
    assert_same,
    difference_model,
    echo_model,
    idx_bytes,
    outputs_of,
    port,
    save_npy,
)

A = np.array([[5, 7, 9]], np.float32)
B = np.array([[1, 2, 3]], np.float32)


@pytest.mark.parametrize("dtype", ["u1", "i1", "i2", "i4", "f4", "f8"])
def test_idx_of_each_type_is_read_gzipped_or_not(onnxrun, dtype):
    array = (np.arange(600).reshape(2, 300) - 7).astype(dtype)
    Path("plain").write_bytes(idx_bytes(array))
    Path("packed.gz").write_bytes(gzip.compress(idx_bytes(array)))
    model = echo_model(port("a", [2, 300], dtype), port("b", [2, 300], dtype))
    first, second = outputs_of(onnxrun, model, "-i", "plain", "-i", "packed.gz")
    assert_same(first, array)
    assert_same(second, array)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize(
    "line",
    [
        "-i all.npz",
        "-i all.npz:b -i all.npz:a",
        "-i b=all.npz:b -i all.npz:a:copy",
        "-i b=only.npz -i all.npz:a",
        "-i all.npz:a -i only.npz",
        "-i part.npz -i a.npy",
        "-i all.npz:a -i odd:x=1.npz:b",
    ],
)
def test_arrays_find_their_inputs(onnxrun, save, line):
    save("all.npz", b=B, unused=np.zeros(7, np.uint8), a=A, **{"a:copy": A})
    save("only.npz", B)
    save("part.npz", b=B, other=A)
    save("odd:x=1.npz", b=B, other=A)
    save_npy("a.npy", A)
    assert_same(outputs_of(onnxrun, difference_model(), *line.split())[0], A - B)


def test_a_zip64_archive_is_read(onnxrun, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 0)
    np.savez_compressed("all.npz", a=A, b=B)
    assert b"PK\6\6" in Path("all.npz").read_bytes()
    assert_same(outputs_of(onnxrun, difference_model(), "-i", "all.npz")[0], A - B)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("-i all.npz:c", 'all.npz: the archive has no array "c"; it has "a", "b"'),
        ("-i a=all.npz", 'one must be named: "a", "b"; write all.npz:NAME'),
        ("-i other.npz", 'one must be named: "x", "y"'),
        ("-i all.npz -i a=a.npy", '"a" is given twice: by all.npz:a and by a.npy'),
        ("-i a.npy:a", "a.npy: the file is not a .npz archive"),
        ("-i absent.npz:a", "absent.npz: No such file"),
        ("-i empty.npz", "holds no .npy arrays"),
        ("-i objects.npz", 'array "a": the array holds pickled'),
    ],
)
def test_a_wrong_choice_of_array_is_explained(onnxrun, line, cause):
    np.savez("all.npz", a=A, b=B)
    np.savez("other.npz", x=A, y=B)
    np.savez("empty.npz")
    np.savez("objects.npz", a=np.array([{}], object))
    save_npy("a.npy", A)
    assert_refused(onnxrun("run", difference_model(), *line.split()), cause)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_changed_byte_is_noticed(onnxrun, save):
    save("x.npz", x=np.random.default_rng(0).random(999, np.float32))
    contents = bytearray(Path("x.npz").read_bytes())
    contents[2000] ^= 1
    Path("x.npz").write_bytes(contents)
    result = onnxrun("run", echo_model(port("x", [999])), "-i", "x.npz")
    assert_refused(result, 'x.npz: array "x": the .npz archive is damaged')


@pytest.mark.parametrize(
    ("method", "claim", "cause"),
    [
        (zipfile.ZIP_DEFLATED, 1 << 30, "past the limit of 256 MiB"),
        (zipfile.ZIP_DEFLATED, 1 << 20, "damaged"),
        (zipfile.ZIP_DEFLATED, 130, "not of the size"),
        (zipfile.ZIP_STORED, 1 << 30, "past the end of the file"),
        (zipfile.ZIP_BZIP2, 140, "compressed by method 12"),
    ],
)
def test_a_bomb_or_a_false_size_is_refused(onnxrun, method, claim, cause):
    with zipfile.ZipFile("x.npz", "w", method) as archive:
        archive.write(save_npy("x.npy", A))
    contents = bytearray(Path("x.npz").read_bytes())
    for offset in (22, contents.index(b"PK\1\2") + 24):
        struct.pack_into("<I", contents, offset, claim)
    Path("x.npz").write_bytes(contents)
    assert_refused(onnxrun("run", echo_model(port("x", [1, 3])), "-i", "x.npz"), cause)
