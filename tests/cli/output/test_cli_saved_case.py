"""`run --save-case`."""

import gzip
import os
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from cli_support import (
    BUILTIN,
    ONES,
    assert_refused,
    assert_same,
    dense_model,
    difference_model,
    port,
    report,
    save_model,
    save_npy,
    succeeded,
    verdict,
)
from onnx import helper, numpy_helper, parser

PASSED = ("pass", None)


@pytest.fixture
def save(onnxrun):
    return lambda model, *flags, **options: onnxrun(
        "run", model, "--random", "--save-case", "case", *flags, **options
    )


def files_below(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def stored(name):
    tensor = onnx.load_tensor(f"case/test_data_set_0/{name}.pb")
    return tensor.name, numpy_helper.to_array(tensor)


def external_model(location, path="source/net.onnx"):
    model = onnx.load(dense_model(path=path))
    (Path(path).parent / location).parent.mkdir(exist_ok=True)
    onnx.save(model, path, save_as_external_data=True, location=location, size_threshold=0)
    return path


def test_a_case_holds_the_run_and_needs_nothing_else(onnxrun, save):
    model = difference_model(path="net.onnx")
    found = report(save(model, "-i", f"b={save_npy('b.npy', -ONES)}", "--json"))
    assert found["data_set"] == "case/test_data_set_0"
    (first, a), (second, b), (third, y) = map(stored, ["input_0", "input_1", "output_0"])
    assert (first, second, third) == ("a", "b", "y")
    assert_same(b, -ONES)
    assert_same(y, a + 1)
    assert Path("case/model.onnx").read_bytes() == Path(model).read_bytes()
    Path(model).unlink()
    assert verdict(onnxrun, "case") == PASSED


@pytest.mark.parametrize("form", ["builtin", "gzip", "beside", "below", "cache", "link"])
def test_any_form_of_model_is_copied(onnxrun, save, form):
    model = external_model("weights/all.bin" if form == "below" else "all.bin")
    if form == "builtin":
        model = BUILTIN
    elif form == "gzip":
        Path(model).write_bytes(gzip.compress(Path(model).read_bytes()))
    elif form == "link":
        model = "link.onnx"
        Path(model).symlink_to("source/net.onnx")
    elif form == "cache":
        snapshot = Path("source/models--a--b/snapshots/1")
        snapshot.mkdir(parents=True)
        (snapshot / "../../blobs").mkdir()
        for blob, name in enumerate(["net.onnx", "all.bin"]):
            Path("source", name).rename(snapshot / f"../../blobs/{blob}")
            (snapshot / name).symlink_to(f"../../blobs/{blob}")
        model = snapshot / "net.onnx"
    succeeded(save(model))
    succeeded(save(model, "--seed", "1"))
    shutil.rmtree("source")
    assert verdict(onnxrun, "case") == PASSED
    assert verdict(onnxrun, "case", "--isa", "plain") == PASSED


def test_a_second_run_adds_a_data_set_and_changes_nothing(save):
    Path("case").mkdir()
    Path("case/data.json").write_text('{"atol": 1}')
    succeeded(save(dense_model()))
    before = files_below("case")
    assert before["data.json"] == b'{"atol": 1}'
    succeeded(save("case/model.onnx", "--seed", "1"))
    after = files_below("case")
    assert after.items() > before.items()
    assert after.keys() - before.keys() == {f"test_data_set_1/{x}put_0.pb" for x in ("in", "out")}
    assert after["test_data_set_1/input_0.pb"] != after["test_data_set_0/input_0.pb"]


def test_a_model_is_not_copied_into_its_own_folder(onnxrun, save):
    succeeded(save(dense_model(path="case/net.onnx")))
    assert sorted(os.listdir("case")) == ["net.onnx", "test_data_set_0"]
    assert verdict(onnxrun, "case") == PASSED


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("case/model.onnx", "another model"),
        ("case/other.onnx", "another model"),
        ("case/all.bin", "in the way"),
        ("case/test_data_set_0/input_0.pb", "unknown model"),
    ],
)
def test_a_folder_with_other_things_is_left_alone(save, name, cause):
    Path(name).parent.mkdir(parents=True)
    Path(name).write_text("mine")
    assert_refused(save(external_model("all.bin")), "--save-case", cause)
    assert list(files_below("case").values()) == [b"mine"]


def test_a_model_with_other_weights_is_another(save):
    model = external_model("all.bin")
    succeeded(save(model))
    Path("source/all.bin").write_bytes(bytes(64 * 32 * 4))
    assert_refused(save(model), "another model")


def test_what_cannot_be_a_case_is_refused(onnxrun, save):
    model = dense_model()
    assert_refused(onnxrun("run", model, "--random", "--save-case", model), "not a folder")
    assert_refused(onnxrun("run", model, "--random", "--save-case", "-"), "name of a folder")
    with subprocess.Popen(["cat", model], stdout=subprocess.PIPE) as piped:
        assert_refused(save("/dev/stdin", stdin=piped.stdout), "cannot be copied")
    assert not Path("case").exists()


def test_a_failed_write_leaves_no_part_of_a_data_set(save):
    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20000, 20000))

    assert_refused(save(dense_model(), "--dim", "batch=1000", preexec_fn=limit), "too large")
    assert sorted(os.listdir("case")) == ["data.json", "model.onnx"]


def test_chosen_tensors_are_stored_as_intermediates(onnxrun, save):
    succeeded(save(difference_model(), "--output", "difference"))
    assert [stored(name)[0] for name in ("output_0", "intermediate_0")] == ["y", "difference"]
    assert verdict(onnxrun, "case") == PASSED


def test_a_case_with_random_operators_passes(onnxrun, save):
    node = helper.make_node("RandomNormalLike", ["x"], ["y"])
    model = save_model([node], [port("x", [4])], [port("y", [4])])
    for seed in (0, 0, 5):
        succeeded(save(model, "--seed", seed))
    assert verdict(onnxrun, "case") == PASSED


@pytest.mark.parametrize("flags", [[], ["-i", "maybe=x.npy"]])
def test_containers_strings_and_defaults_are_stored(onnxrun, save, flags):
    graph = """<ir_version: 10, opset_import: ["" : 21]>
        g (optional(float[2,3]) maybe, seq(float[2]) items, string[2] words, float[1] bias = {3})
        => (bool has, seq(float[2]) same, string[2] doubled, float[1] negated) {
        has = OptionalHasElement (maybe) same = Identity (items)
        doubled = StringConcat (words, words) negated = Neg (bias) }"""
    onnx.save(parser.parse_model(graph), "model.onnx")
    save_npy("x.npy", ONES)
    succeeded(save("model.onnx", *flags))
    assert_same(stored("output_0")[1], np.array(bool(flags)))
    assert verdict(onnxrun, "case") == PASSED


@pytest.mark.parametrize(
    ("scaled", "status"), [("true", "pass"), ("false", "mismatch"), (1, "bad-data")]
)
def test_a_scaled_tolerance_allows_for_elements_near_zero(onnxrun, save, scaled, status):
    a = save_npy("a.npy", np.float32([[0, 1, 1]]))
    succeeded(save(difference_model(), "-i", a, "-i", save_npy("b.npy", 0 * ONES[:1])))
    nearly = numpy_helper.from_array(np.float32([[1e-5, 1, 1]]))
    onnx.save_tensor(nearly, "case/test_data_set_0/output_0.pb")
    Path("case/data.json").write_text(f'{{"scaled": {scaled}}}')
    assert verdict(onnxrun, "case")[0] == status
