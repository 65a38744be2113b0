"""Saving changes the weights and nothing else, however they are stored, and harms no file."""

import resource
import signal
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from small_models import floats, graph, integers, model, node, port, save

# One step on the mean of x + w takes 1 from each element of w, since the rate is the width.
WIDTH = 512
X = floats(1, WIDTH)
W = np.float32(np.arange(WIDTH) % 7)
UNKNOWN_FIELD = b"\xc2\x3e\x05later"


def adding(nodes=(), weights=None):
    proto = model([*nodes, node("Add", "x w")], {"x": X}, weights=weights)
    proto.graph.output[0].CopyFrom(port("y", X))
    proto.doc_string = proto.graph.doc_string = proto.graph.node[-1].doc_string = "Kept."
    proto.metadata_props.add(key="licence", value="none")
    for message in (proto, proto.graph, *proto.graph.node, *proto.graph.initializer):
        message.MergeFromString(UNKNOWN_FIELD)
    return proto


def training(source, target, *flags):
    np.save(source.with_name("x.npy"), X)
    line = ["train", source, "-i", source.with_name("x.npy"), "-o", target, "--loss", "output"]
    return [*line, "--optimizer", "sgd", "--lr", str(WIDTH), "--steps", "1", *flags]


def train(onnxrun, source, target, *flags):
    result = onnxrun(*training(source, target, *flags))
    assert result.returncode == 0, result.stderr


def assert_adds(path, w):
    onnx.checker.check_model(path)
    (y,) = onnxruntime.InferenceSession(path).run(None, {"x": X})
    np.testing.assert_array_equal(y, X + w)


def listed(w):
    return helper.make_tensor("w", TensorProto.FLOAT, w.shape, w)


def constant(**attributes):
    return adding([node("Constant", "", "w", **attributes)])


def converted(w):
    return adding([node("Cast", "v", "w", to=TensorProto.FLOAT)], {"v": w})


def in_a_branch(w):
    branches = {
        f"{name}_branch": graph([node("Identity", "v", "b")], outputs="b", weights={"v": v})
        for name, v in (("then", w), ("else", W))
    }
    return adding([node("If", "on", "w", **branches)], {"on": np.array(True)})


def as_a_default(w):
    proto = adding(weights={"w": w})
    proto.graph.input.append(port("w", w))
    return proto


STORES = {
    "raw_data": lambda w: adding(weights={"w": w}),
    "float_data": lambda w: adding(weights={"w": listed(w)}),
    "double_data": lambda w: converted(helper.make_tensor("v", TensorProto.DOUBLE, w.shape, w)),
    "constant_node": lambda w: constant(value=numpy_helper.from_array(w)),
    "value_floats": lambda w: constant(value_floats=w.tolist()),
    "branch": in_a_branch,
    "default_input": as_a_default,
}


@pytest.mark.parametrize("name", STORES)
def test_only_the_weight_changes(onnxrun, tmp_path, name):
    path = save(tmp_path, STORES[name](W))
    train(onnxrun, path, path)
    assert onnx.load(path).SerializeToString() == STORES[name](W - 1).SerializeToString()
    assert_adds(path, W - 1)


def test_a_single_float_in_an_attribute_changes(onnxrun, tmp_path):
    path = save(tmp_path, constant(value_float=0.0))
    train(onnxrun, path, path, "--train", "w")
    assert onnx.load(path) == constant(value_float=-float(WIDTH))


def test_half_floats_that_were_listed_as_integers_change(onnxrun, tmp_path):
    path = save(tmp_path, converted(helper.make_tensor("v", TensorProto.FLOAT16, W.shape, W)))
    train(onnxrun, path, path)
    assert_adds(path, W - 1)


@pytest.fixture
def external(tmp_path):
    """A model whose weight and indices lie in two files, one of them named as ours would be."""
    weights = {"v": W[::-1].copy(), "i": integers(*range(WIDTH))[::-1].copy()}
    proto = adding([node("Gather", "v i", "w")], weights)
    folder = tmp_path / "old"
    folder.mkdir()
    for tensor, name in zip(proto.graph.initializer, ("model.onnx.data", "indices"), strict=True):
        (folder / name).write_bytes(b"?" + tensor.raw_data)
        onnx.external_data_helper.set_external_data(tensor, name, 1, len(tensor.raw_data), "0")
        tensor.ClearField("raw_data")
    return save(folder, proto)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.suffix != ".npy"}


def test_external_data_goes_along_to_another_folder(onnxrun, tmp_path, external):
    target = tmp_path / "new" / "tuned.onnx"
    target.parent.mkdir()
    train(onnxrun, external, target)
    assert contents(target.parent).keys() == {"tuned.onnx", "tuned.onnx.data"}
    assert target.stat().st_size < W.nbytes
    assert b"checksum" not in target.read_bytes()
    assert_adds(target, W - 1)


def test_packed_external_data_stays_packed(onnxrun, tmp_path):
    steps = W.astype(helper.tensor_dtype_to_np_dtype(TensorProto.INT4))
    nodes = [node("Cast", "steps", "fixed", to=TensorProto.FLOAT), node("Add", "fixed v", "w")]
    proto = adding(nodes, {"steps": steps, "v": W})
    proto.opset_import[0].version = 21
    source, target = tmp_path / "model.onnx", tmp_path / "tuned.onnx"
    onnx.save(proto, source, save_as_external_data=True, location="w.bin", size_threshold=0)
    train(onnxrun, source, target)
    assert_adds(target, 2 * W - 1)


def test_saving_in_place_spares_the_data_that_another_model_names(onnxrun, external):
    backup = external.with_name("backup.onnx")
    backup.write_bytes(external.read_bytes())
    for steps in (1, 2):
        train(onnxrun, external, external)
        assert_adds(external, W - steps)
    assert_adds(backup, W)


@pytest.mark.parametrize("room", [100, 10_000], ids=["for_the_data", "for_the_model"])
def test_running_out_of_room_leaves_the_folder_as_it_was(onnxrun, external, room):
    proto = onnx.load(external, load_external_data=False)
    proto.doc_string = "Long. " * 10_000
    save(external.parent, proto)
    before = contents(external.parent)

    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    line = [onnxrun.path, *training(external, external)]
    result = subprocess.run(
        line, capture_output=True, text=True, preexec_fn=limit_files, check=False
    )
    assert result.returncode == 2
    assert "File too large" in result.stderr
    assert contents(external.parent) == before
