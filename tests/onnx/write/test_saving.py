"""Saving changes the weights and nothing else, however they are stored, and harms no file."""

import gzip
import resource
import signal

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from small_models import call, floats, function, graph, integers, model, node, port, save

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


@pytest.mark.parametrize("size_limit", [100, 10_000], ids=["for_the_data", "for_the_model"])
@pytest.mark.parametrize("action", [signal.SIG_IGN, signal.SIG_DFL], ids=["fails", "is_killed"])
def test_running_out_of_space_leaves_nothing_new_but_a_checkpoint(
    onnxrun, external, action, size_limit
):
    proto = onnx.load(external, load_external_data=False)
    proto.doc_string = "Long. " * 10_000
    save(external.parent, proto)
    before = contents(external.parent)

    def limit_files():
        signal.signal(signal.SIGXFSZ, action)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (size_limit, size_limit))

    result = onnxrun(*training(external, external), preexec_fn=limit_files)
    if action == signal.SIG_IGN or result.returncode != -signal.SIGXFSZ:
        assert result.returncode == 2
        assert "File too large" in result.stderr
    if size_limit > 100:
        (external.parent / "model.onnx.checkpoint").unlink()
    assert contents(external.parent) == before


def data_files(model_path):
    return sorted(file.name for file in model_path.parent.glob(f"{model_path.name}.*"))


def test_keeping_the_best_model_keeps_one_copy_of_its_data(onnxrun, external):
    before = contents(external.parent)
    target = external.with_name("tuned.onnx")
    samples = external.with_name("x.npy")
    line = training(external, target)[:-2]
    result = onnxrun(*line, "--epochs", "5", "--eval-input", samples, "--keep-best")
    assert result.returncode == 0, result.stderr
    assert_adds(target, W - 5)
    assert len(data_files(target)) == 1
    assert contents(external.parent).items() >= before.items()


def test_saving_in_place_removes_only_the_data_that_a_save_would_have_named(onnxrun, external):
    stranger = external.with_name("model.onnx.2.data")
    stranger.write_bytes(b"of no model here")
    for steps in (1, 2, 3):
        train(onnxrun, external, external)
        assert_adds(external, W - steps)
    assert data_files(external) == [stranger.name, "model.onnx.4.data"]
    assert external.with_name("indices").exists()


@pytest.mark.parametrize("name", ["best.onnx", "best", "best.onnx.gz"])
def test_a_copy_of_a_saved_model_keeps_its_data(onnxrun, external, name):
    target = external.with_name("tuned.onnx")
    train(onnxrun, external, target)
    saved = target.read_bytes()
    external.with_name(name).write_bytes(gzip.compress(saved) if name.endswith("gz") else saved)
    for _ in range(2):
        train(onnxrun, target, target)
    assert data_files(target) == ["tuned.onnx.2.data", "tuned.onnx.data"]
    target.write_bytes(saved)
    assert_adds(target, W - 1)


def test_a_model_without_external_data_removes_that_of_the_one_it_replaces(onnxrun, external):
    target = external.with_name("tuned.onnx")
    train(onnxrun, external, target)
    train(onnxrun, save(external.parent / "plain", adding(weights={"w": W})), target)
    assert data_files(target) == []
    assert_adds(target, W - 1)


# ---- What an adapted model keeps ----


def described():
    """Two layers, with something said of each part."""
    nodes = [
        node("MatMul", "x body", "hidden"),
        call("Twice", "hidden", "features"),
        node("MatMul", "features last", "logits"),
        node("Identity", "logits"),
    ]
    twice = function("Twice", [node("Identity", "x", "same"), node("Add", "x same")])
    twice.value_info.append(port("same", floats(1, 8)))
    weights = {"body": floats(WIDTH, 8), "last": floats(8, 64)}
    proto = model(nodes, {"x": X}, weights=weights, functions=[twice])
    proto.graph.output[0].CopyFrom(port("y", floats(1, 64)))
    widths = {"hidden": 8, "features": 8, "logits": 64}
    body = proto.graph
    body.value_info.extend(port(name, floats(1, width)) for name, width in widths.items())
    for part in (proto, body, *proto.functions, *body.node, *body.initializer, *body.value_info):
        part.doc_string = "Kept."
        part.metadata_props.add(key="origin", value="exporter")
        part.MergeFromString(UNKNOWN_FIELD)
    return proto


def adapt(onnxrun, folder, proto, *flags):
    path = save(folder, proto)
    train(onnxrun, path, path, *flags)
    return onnx.load(path)


def test_lora_changes_nothing_but_the_weight(onnxrun, tmp_path):
    proto = described()
    saved = adapt(onnxrun, tmp_path, proto, "--lora", "body")
    assert saved.graph.initializer[0] != proto.graph.initializer[0]
    saved.graph.initializer[0].raw_data = proto.graph.initializer[0].raw_data
    assert saved == proto


def test_a_new_head_drops_only_what_was_said_of_the_old_one(onnxrun, tmp_path):
    proto = described()
    saved = adapt(onnxrun, tmp_path, proto, "--classes", "3", "--freeze", "body")
    onnx.checker.check_model(saved, full_check=True)
    assert saved.graph.value_info[:] == proto.graph.value_info[:2]
    assert saved.graph.node[:2] == proto.graph.node[:2]
    assert saved.graph.initializer[0] == proto.graph.initializer[0]
    assert saved.functions == proto.functions


def test_value_info_that_nests_without_end_is_left_out(onnxrun, tmp_path):
    def field(number, size):
        groups = [size >> shift & 0x7F for shift in range(0, 28, 7)]
        return bytes([number << 3 | 2, *(group | 0x80 for group in groups), 0])

    # A graph's value_info, its type, and then sequences of types; each opening takes 6 bytes.
    numbers = [13, 2, *[4, 1] * 50_000]
    hint = b"".join(field(n, 6 * (len(numbers) - 1 - i)) for i, n in enumerate(numbers))
    proto = described()
    kept, body = proto.graph.value_info[:], proto.graph.SerializeToString() + hint
    shell = onnx.ModelProto.FromString(proto.SerializeToString())
    shell.ClearField("graph")
    contents = shell.SerializeToString() + field(7, len(body)) + body
    assert adapt(onnxrun, tmp_path, contents, "--lora", "body").graph.value_info[:] == kept
