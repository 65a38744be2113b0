"""`validate` on what model zoos hold: archives, old layouts, settings and checksums."""

import gzip
import hashlib
import io
import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from cli_support import (
    ONES,
    assert_refused,
    dense_model,
    echo_model,
    port,
    report,
    save_case,
    save_pb,
    statuses,
    verdict,
)
from onnx import helper, numpy_helper

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 26454\n"


def pack(folder, path="case.tar.gz", name=None, more=(), **options):
    """Moves the folder into an archive. `more` are further members, with their bytes."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, f"w:{path.rpartition('.tar')[2].lstrip('.')}", **options) as archive:
        archive.add(folder, name)
        for member, contents in more:
            header = tarfile.TarInfo(member)
            header.size = len(contents)
            archive.addfile(header, io.BytesIO(contents))
    shutil.rmtree(folder)
    return path


@pytest.mark.parametrize("extension", ["tar.gz", "tar", "tar.bz2", "tar.xz"])
@pytest.mark.parametrize("name", [".", "./mnist", "/abs/deep/er", "../up", "Größe" + "g" * 120])
def test_an_archive_is_read_in_place(onnxrun, extension, name):
    good = pack(save_case("case"), f"good.{extension}", name)
    bad = pack(save_case("case", expected=2 * ONES), f"bad.{extension}", name)
    assert statuses(onnxrun, good, bad, env={"LC_ALL": "C"}) == ["pass", "mismatch"]
    assert sorted(path.name for path in Path().iterdir()) == [bad, good]


@pytest.mark.parametrize("name", ["case", "modèle"])
def test_a_zip_archive_too(onnxrun, name):
    shutil.make_archive("zipped", "zip", ".", save_case(name))
    assert verdict(onnxrun, "zipped.zip") == ("pass", None)


@pytest.mark.parametrize("form", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT])
def test_macos_folders_and_pax_headers_are_no_cases(onnxrun, form):
    litter = ["case/._model.onnx", "case/test_data_set_0/._input_0.pb", "._case"]
    litter += ["__MACOSX/case/model.onnx", "case/PaxHeaders.17/model.onnx"]
    more = [(name, b"\0\5\26\7 Mac OS X") for name in litter]
    path = pack(save_case("case"), more=more, format=form, pax_headers={"comment": "abc"})
    assert verdict(onnxrun, path) == ("pass", None)


def test_several_models_under_any_names(onnxrun):
    shutil.copy(f"{save_case('zoo/a')}/model.onnx", "zoo/a/net-int8.ONNX")
    Path(save_case("zoo/b"), "model.onnx").rename("zoo/b/bert squad-12.onnx")
    pack("zoo", "top/all.tar.gz")
    found = report(onnxrun("validate", "top", "--json"))
    names = ["a", "a/net-int8.ONNX", "b/bert squad-12.onnx"]
    assert [case["name"] for case in found["cases"]] == [f"all.tar.gz/zoo/{name}" for name in names]


def test_links_stay_inside_an_archive_and_a_later_member_wins(onnxrun):
    data = Path(save_case("case"), "test_data_set_0")
    (data / "output_0.pb").unlink()
    (data / "output_0.pb").hardlink_to(data / "input_0.pb")
    Path("case/test_data_set_1").mkdir()
    for name in ("input_0.pb", "output_0.pb"):
        Path("case/test_data_set_1", name).symlink_to(f"../test_data_set_0/{name}")
    assert verdict(onnxrun, pack("case")) == ("pass", None)

    outside = Path(save_case("outside"), "model.onnx").resolve()
    Path(save_case("case"), "model.onnx").unlink()
    Path("case/model.onnx").symlink_to(outside)
    assert "not in the archive" in verdict(onnxrun, pack("case"))[1]

    later = ("case/test_data_set_0/output_0.pb", numpy_helper.from_array(ONES).SerializeToString())
    assert verdict(onnxrun, pack(save_case("case", expected=-ONES), more=[later]))[0] == "pass"


def test_external_data_comes_from_the_archive(onnxrun):
    model = onnx.load(dense_model(path="case/model.onnx"))
    weight = numpy_helper.to_array(model.graph.initializer[0]).copy()
    onnx.save(model, "case/model.onnx", save_as_external_data=True, location="w.bin")
    save_pb("case/test_data_set_0/input_0.pb", np.eye(64, dtype=np.float32))
    save_pb("case/test_data_set_0/output_0.pb", weight)
    shutil.copytree("case", "lacking", ignore=lambda *_: ["w.bin"])
    assert verdict(onnxrun, pack("case")) == ("pass", None)
    assert '"w.bin"' in verdict(onnxrun, pack("lacking"))[1]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda whole: whole[: len(whole) // 2], "truncated"),
        (lambda whole: whole[:-4], "truncated"),
        (lambda whole: whole[:-8] + bytes(4) + whole[-4:], "checksum"),
        (lambda whole: gzip.compress(b"not a tar" * 99), "damaged"),
        (lambda whole: gzip.compress(bytes(1024)), "holds no ONNX model"),
        (lambda whole: POINTER.encode(), "git lfs pull"),
    ],
)
def test_a_damaged_archive_is_bad_data(onnxrun, damage, cause):
    path = Path(pack(save_case("case")))
    path.write_bytes(damage(path.read_bytes()))
    status, message = verdict(onnxrun, path)
    assert (status, cause in message) == ("bad-data", True), message


@pytest.mark.parametrize("name", ["model.onnx", "test_data_set_0/input_0.pb"])
def test_an_lfs_pointer_inside_a_case_is_named(onnxrun, name):
    Path(save_case("case"), name).write_text(POINTER)
    assert "git lfs pull" in verdict(onnxrun, "case")[1]


def test_twelve_unnamed_inputs_go_in_numeric_order(onnxrun):
    echo_model(*(port(f"x{number}", [number + 1]) for number in range(12)), path="case/model.onnx")
    for number in range(12):
        for role in ("input", "output"):
            save_pb(f"case/test_data_set_0/{role}_{number}.pb", np.ones(number + 1, np.float32))
    assert verdict(onnxrun, pack("case")) == ("pass", None)


def test_old_npz_data(onnxrun):
    echo_model(port("a", [2, 3]), port("b", [2, 3]), path="case/model.onnx")
    np.savez("case/test_data_0.npz", inputs=[ONES, 2 * ONES], outputs=[ONES, 2 * ONES])
    assert verdict(onnxrun, "case") == ("pass", None)
    np.savez("case/test_data_1.npz", inputs=[ONES, 2 * ONES], outputs=[ONES, ONES])
    assert verdict(onnxrun, pack("case"))[1].startswith('test_data_1.npz: output "y1"')
    echo_model(port("a", [2, 3]))
    np.savez("test_data_0.npz", inputs=np.array([ONES, None], object), outputs=[ONES])
    assert "pickle" in verdict(onnxrun, "model.onnx")[1].lower()


@pytest.mark.parametrize("opset", [1, 3, 4, 6])
def test_a_model_of_the_first_opsets(onnxrun, opset):
    """As Caffe2 exported them: weights listed as inputs, and attributes that later went."""
    old = {"consumed_inputs": [0]} if opset < 6 else {}
    norm = {"consumed_inputs": [0, 0, 0, 1, 1]} if opset < 6 else {}
    flatten = (["c"], {"shape": [1, 2]}) if opset < 5 else (["c", "sizes"], {})
    nodes = [
        helper.make_node(
            "BatchNormalization", ["x", *"sbmv"], ["n"], is_test=1, epsilon=0.0, **norm
        ),
        helper.make_node("Mul", ["n", "s"], ["scaled"], broadcast=1, axis=1),
        helper.make_node("Relu", ["scaled"], ["r"], **old),
        helper.make_node("Dropout", ["r"], ["d", "mask"], is_test=1),
        helper.make_node("AveragePool", ["d"], ["c"], kernel_shape=[2, 2]),
        helper.make_node("Reshape", flatten[0], ["flat"], **flatten[1]),
        helper.make_node("Gemm", ["flat", "w", "b"], ["y"], broadcast=1, transB=1),
    ]
    values = {"s": [2, 3], "b": [1, -1], "m": [0, 1], "v": [4, 1], "w": [[1, 0], [1, 1]]}
    weights = {name: np.array(value, np.float32) for name, value in values.items()}
    weights["sizes"] = np.array([1, 2])
    inputs = [port(name, array.shape, array.dtype) for name, array in weights.items()]
    stored = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    graph = helper.make_graph(
        nodes, "old", [*inputs, port("x", [1, 2, 2, 2])], [port("y", [1, 2])], stored
    )
    model = helper.make_model(graph, ir_version=3, opset_imports=[helper.make_opsetid("", opset)])
    onnx.save(model, "model.onnx")
    save_pb("test_data_set_0/input_0.pb", np.full((1, 2, 2, 2), 2, np.float32))
    save_pb("test_data_set_0/output_0.pb", np.array([[7, 11]], np.float32))
    assert verdict(onnxrun, ".") == ("pass", None)


def test_a_bare_model_beside_its_archive_is_not_a_case_of_its_own(onnxrun):
    pack(save_case("case"), "zoo/mnist-8.tar.gz")
    Path("zoo/mnist-8.onnx").write_text(POINTER)
    assert verdict(onnxrun, "zoo") == ("pass", None)


@pytest.mark.parametrize(
    ("config", "status"),
    [
        ("per_sample_tolerance\t0.1\npost_processing\ttrue\n", "pass"),
        ("\ufeff# loose\r\n\r\nrelative_per_sample_tolerance: 1e-1\r\n", "pass"),
        ("per_sample_tolerance = 0.01\nrelative_per_sample_tolerance\t0\n", "mismatch"),
        ("per_sample_tolerance\t0,1\n", "bad-data"),
        ("per_sample_tolerence\t0.1\n", "bad-data"),
    ],
)
def test_config_txt_comes_before_data_json(onnxrun, config, status):
    Path(save_case("case", 1.05 * ONES), "config.txt").write_bytes(config.encode())
    Path("case/data.json").write_text(json.dumps({"atol": 1 if status == "mismatch" else 0}))
    path = pack("case")
    assert verdict(onnxrun, path)[0] == status
    assert verdict(onnxrun, path, "-a", "0", "-t", "0")[0] != "pass"


@pytest.fixture
def hub():
    """A checkout of the ONNX Model Zoo with one model."""
    bare = Path("hub/vision/mnist-8.onnx")
    bare.parent.mkdir(parents=True)
    shutil.copy(f"{save_case('case')}/model.onnx", bare)
    archive = Path(pack("case", "hub/vision/mnist-8.tar.gz"))
    facts = {"model_with_data_path": "vision/mnist-8.tar.gz"}
    for key, path in (("model", bare), ("model_with_data", archive)):
        facts[f"{key}_sha"] = hashlib.sha256(path.read_bytes()).hexdigest()
        facts[f"{key}_bytes"] = path.stat().st_size
    entries = [{"model": "other"}, {"model_path": "vision/mnist-8.onnx", "metadata": facts}]
    Path("hub/ONNX_HUB_MANIFEST.json").write_text(json.dumps(entries))
    return bare, archive


def test_the_manifest_above_a_file_or_the_one_that_is_given(onnxrun, hub):
    def has_checksum(*arguments):
        return report(onnxrun("validate", *arguments, "--json"))["cases"][0]["checksum"]

    copy = shutil.copy(hub[1], ".")
    assert has_checksum("hub/vision")
    assert not has_checksum(copy)
    assert has_checksum(copy, "--manifest", "hub/ONNX_HUB_MANIFEST.json")
    assert_refused(onnxrun("validate", copy, "--manifest", "absent.json"), "absent.json")


@pytest.mark.parametrize("which", [0, 1])
@pytest.mark.parametrize(("ending", "cause"), [(b"\1", "SHA-256"), (b"\0\0", "bytes, but")])
def test_a_file_that_differs_from_the_manifest_is_bad_data(onnxrun, hub, which, ending, cause):
    hub[which].write_bytes(hub[which].read_bytes()[:-1] + ending)
    status, message = verdict(onnxrun, "hub")
    assert (status, cause in message, hub[which].name in message) == ("bad-data", True, True)
