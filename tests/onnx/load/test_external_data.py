"""Weights in files beside the model, and the files that a model may not name."""

import os

import numpy as np
import pytest
from onnx import TensorProto
from small_models import assert_gives, assert_refused, floats, integers, model, node, save

X = floats(4)
W = floats(4, seed=1)


def external(name, dims, **entries):
    tensor = TensorProto(
        name=name, data_type=TensorProto.FLOAT, dims=dims, data_location=TensorProto.EXTERNAL
    )
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def adding(**entries):
    return model([node("Add", "x w")], {"x": X}, weights={"w": external("w", [4], **entries)})


@pytest.fixture
def folder(tmp_path):
    """The model's folder, with good weights inside it and beside it."""
    inside = tmp_path / "model"
    (inside / "deep").mkdir(parents=True)
    (tmp_path / "model-secrets").mkdir()
    for place in (inside, inside / "deep", tmp_path, tmp_path / "model-secrets"):
        (place / "w.bin").write_bytes(W.tobytes())
    return inside


@pytest.mark.parametrize("location", ["w.bin", "./w.bin", "deep/w.bin", "link", "w..bin"])
def test_a_file_inside_the_folder_is_read(onnxrun, folder, location):
    (folder / "link").symlink_to("deep/w.bin")
    (folder / "w..bin").write_bytes(W.tobytes())
    assert_gives(onnxrun, folder, adding(location=location), ({"x": X}, [X + W]))


def test_tensors_share_a_file_at_unaligned_offsets(onnxrun, folder):
    (folder / "w.bin").write_bytes(b"?" + W.tobytes() + b"??" + X.tobytes())
    weights = {
        "a": external("a", [4], location="w.bin", offset=1, length=16),
        "b": external("b", [4], location="./w.bin", offset=19),
    }
    proto = model([node("Mul", "x a", "t"), node("Sub", "t b")], {"x": X}, weights=weights)
    assert_gives(onnxrun, folder, proto, ({"x": X}, [X * W - X]))


def test_a_constant_node_may_be_external(onnxrun, folder):
    nodes = [node("Constant", "", "w", value=external("", [4], location="w.bin"))]
    proto = model([*nodes, node("Add", "x w")], {"x": X})
    assert_gives(onnxrun, folder, proto, ({"x": X}, [X + W]))


def test_a_weight_of_5_gib_is_read_where_it_lies(onnxrun, folder):
    rows, width = 5 << 20, 256
    row = floats(width)
    with (folder / "w.bin").open("wb") as sparse:
        sparse.seek((rows - 1) * row.nbytes)
        sparse.write(row.tobytes() + W.tobytes())
    weights = {
        "table": external("table", [rows, width], location="w.bin", length=rows * row.nbytes),
        "w": external("w", [4], location="w.bin", offset=rows * row.nbytes),
    }
    inputs = {"i": integers(rows - 1, rows // 2), "x": X}
    nodes = [node("Gather", "table i"), node("Add", "x w", "z")]
    expected = [np.stack([row, np.zeros_like(row)]), X + W]
    assert_gives(onnxrun, folder, model(nodes, inputs, "y z", weights), (inputs, expected))


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({}, "has no location"),
        ({"location": "../w.bin"}, 'goes through ".."'),
        ({"location": "deep/../../w.bin"}, 'goes through ".."'),
        ({"location": "deep"}, "not a regular file"),
        ({"location": "w.bin", "offset": 4}, "is too short"),
        ({"location": "w.bin", "offset": 2**64 - 8}, "is too short"),
        ({"location": "w.bin", "offset": 2**64}, "not a count of bytes"),
        ({"location": "w.bin", "offset": -4}, "not a count of bytes"),
        ({"location": "w.bin", "length": 12}, "length is too short"),
    ],
    ids=str,
)
def test_a_bad_entry_is_refused(onnxrun, folder, entries, cause):
    assert_refused(onnxrun, save(folder, adding(**entries)), '"w"', cause)


def test_an_absolute_path_is_refused_even_inside_the_folder(onnxrun, folder):
    assert_refused(onnxrun, save(folder, adding(location=folder / "w.bin")), "is absolute")


@pytest.mark.parametrize(
    ("location", "target"),
    [("link", "../w.bin"), ("link/w.bin", ".."), ("link", "../model-secrets/w.bin")],
)
def test_a_link_that_leads_outside_is_refused(onnxrun, folder, location, target):
    (folder / "link").symlink_to(target)
    assert_refused(onnxrun, save(folder, adding(location=location)), "outside", "symbolic link")


def test_a_named_pipe_is_refused_without_waiting_for_a_writer(onnxrun, folder):
    os.mkfifo(folder / "pipe")
    assert_refused(onnxrun, save(folder, adding(location="pipe")), "not a regular file")


def snapshot_with_data_in(cache, repository):
    """Lays out a Hugging Face cache, whose snapshot holds only links."""
    snapshot = cache / "models--owner--net" / "snapshots" / "0a1b" / "onnx"
    snapshot.mkdir(parents=True)
    blob = save(cache / "models--owner--net" / "blobs", b"").rename(
        cache / "models--owner--net" / "blobs" / "11aa"
    )
    (snapshot / "model.onnx").symlink_to(f"../../../blobs/{blob.name}")
    (cache / repository / "blobs").mkdir(parents=True, exist_ok=True)
    (cache / repository / "blobs" / "22bb").write_bytes(W.tobytes())
    (snapshot / "model.onnx_data").symlink_to(f"../../../../{repository}/blobs/22bb")
    return snapshot


def test_a_hugging_face_snapshot_reaches_its_own_blobs(onnxrun, tmp_path):
    snapshot = snapshot_with_data_in(tmp_path, "models--owner--net")
    assert_gives(onnxrun, snapshot, adding(location="model.onnx_data"), ({"x": X}, [X + W]))
    assert (snapshot / "model.onnx").is_symlink()


def test_a_hugging_face_snapshot_does_not_reach_another_model(onnxrun, tmp_path):
    snapshot = snapshot_with_data_in(tmp_path, "models--owner--private")
    assert_refused(onnxrun, save(snapshot, adding(location="model.onnx_data")), "symbolic link")


XET_HASH = "5e" + "0123456789abcdef" * 3 + "0123456789abcd"


def snapshot_after_xet(cache, stored):
    """The repository's blob is itself a link, to this path from the cache."""
    snapshot = snapshot_with_data_in(cache, "models--owner--net")
    blob = cache / "models--owner--net" / "blobs" / "22bb"
    (cache / stored).parent.mkdir(parents=True)
    blob.rename(cache / stored)
    blob.symlink_to(f"../../{stored}")
    return snapshot


def test_a_hugging_face_snapshot_reaches_the_shared_blobs(onnxrun, tmp_path):
    snapshot = snapshot_after_xet(tmp_path, f"blobs/5e/{XET_HASH}")
    assert_gives(onnxrun, snapshot, adding(location="model.onnx_data"), ({"x": X}, [X + W]))


@pytest.mark.parametrize(
    "stored",
    [f"../blobs/5e/{XET_HASH}", f"blobs-old/5e/{XET_HASH}", f"blobs/5e/{XET_HASH}.refs", "a/token"],
)
def test_a_hugging_face_blob_leads_nowhere_else(onnxrun, tmp_path, stored):
    snapshot = snapshot_after_xet(tmp_path / "hub", stored)
    assert_refused(onnxrun, save(snapshot, adding(location="model.onnx_data")), "symbolic link")
