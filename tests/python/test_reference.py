"""`python -m onnxrun.reference`, and what `validate` makes of its cases."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from cli_support import dense_model, statuses, verdict
from onnx import numpy_helper, parser

from onnxrun.reference._command import main

DECODERS = Path(__file__).resolve().parents[1] / "models" / "decoders"
PASSED = ("pass", None)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write(capsys):
    """Gives the exit status and all that was printed."""

    def run(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return status, "".join(capsys.readouterr())

    return run


def save_graph(path, graph):
    header = '<ir_version: 10, opset_import: ["" : 21, "ai.onnx.ml" : 3, "example" : 1]>'
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    onnx.save(parser.parse_model(header + graph), path)
    return path


def chain(last="Tanh"):
    return f"g (float[n,4] x) => (float[n,4] y) {{ a = Exp (x) b = {last} (a) y = Neg (b) }}"


def stored(path):
    return numpy_helper.to_array(onnx.load_tensor(str(path)))


def files_below(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_each_common_form_of_decoder_agrees_with_onnx_runtime(onnxrun, write):
    status, text = write(DECODERS, "--intermediates")
    assert status == 0 and "[6/6]" in text and "6 written, 0 failed" in text
    assert statuses(onnxrun, "cases") == ["pass"] * 6
    merged = Path("cases/decoders/optimum-whisper-merged")
    assert [stored(merged / f"test_data_set_{n}/input_6.pb").item() for n in (0, 1)] == [
        True,
        False,
    ]


def test_inner_tensors_name_the_first_diverging_node(onnxrun, write):
    assert write(save_graph("net.onnx", chain()), "--intermediates")[0] == 0
    save_graph("net.onnx", chain("Sigmoid"))
    status, message = verdict(onnxrun, "cases")
    assert status == "mismatch"
    assert 'first divergence at node "b" (Sigmoid)' in message


def test_a_cache_is_only_read_and_its_external_data_is_not_copied(onnxrun, write):
    snapshot = Path("hub/models--some--net/snapshots/1f/onnx")
    blobs = Path("hub/models--some--net/blobs")
    snapshot.mkdir(parents=True)
    blobs.mkdir()
    model = onnx.load(dense_model())
    onnx.save(model, "model.onnx", save_as_external_data=True, location="weights")
    for blob, name in enumerate(["model.onnx", "weights"]):
        Path(name).rename(blobs / str(blob))
        (snapshot / name).symlink_to(f"../../../blobs/{blob}")
    before = files_below("hub")
    assert write("hub")[0] == 0
    assert write("hub", "-o", snapshot / "cases")[0] == 2
    assert files_below("hub") == before
    assert sorted(os.listdir("cases/some--net/onnx")) == [
        *("data.json", "model.onnx", "reference.json", "test_data_set_0")
    ]
    assert verdict(onnxrun, "cases") == PASSED


def test_random_operators_and_dynamic_quantization_are_cut(onnxrun, write):
    graph = """g (float[n,4] x) => (float[n,4] y, uint8[n,4] q) <float[4] w = {1, 2, 3, 4}> {
        noise = RandomNormalLike (x) scaled = Mul (noise, w) y = Add (scaled, x)
        q, scale, zero = DynamicQuantizeLinear (scaled) }"""
    model = onnx.load(save_graph("source/net.onnx", graph))
    model.graph.initializer[0].CopyFrom(numpy_helper.from_array(np.float32([1, 2, 3, 4]), "w"))
    onnx.save(model, "source/net.onnx", save_as_external_data=True, size_threshold=0)
    status, text = write("source/net.onnx")
    assert status == 0 and "cut at its random operators and dynamic quantization" in text
    shutil.rmtree("source")
    edited = onnx.load("cases/net/model.onnx").graph
    assert [port.name for port in edited.input] == ["x", "given scaled", "noise"]
    assert [port.name for port in edited.output] == ["y", "q", "scaled"]
    assert verdict(onnxrun, "cases") == PASSED


def test_strings_and_containers_are_stored_as_declared(onnxrun, write):
    graph = """g (optional(float[2]) maybe, map(string, float) row, seq(float[2]) items,
        string[2] s) => (bool has, seq(map(int64, float)) scores, seq(float[2]) same,
        string[2] doubled) {
        has = OptionalHasElement (maybe)
        x = ai.onnx.ml.DictVectorizer <string_vocabulary = ["a", "b"]> (row)
        scores = ai.onnx.ml.ZipMap <classlabels_int64s = [3, 4]> (x)
        same = Identity (items) doubled = StringConcat (s, s) }"""
    assert write(save_graph("net.onnx", graph), "--intermediates")[0] == 0
    assert verdict(onnxrun, "cases") == PASSED


def test_a_model_that_gets_no_case_is_reported_and_the_rest_go_on(onnxrun, write):
    save_graph("zoo/custom.onnx", chain("example.Swirl"))
    save_graph("zoo/good.onnx", chain())
    save_graph("zoo/nan.onnx", "g (float[4] x) => (float[4] y) { z = Sub (x, x) y = Div (z, z) }")
    Path("zoo/pointer.onnx").write_text("version https://git-lfs.github.com/spec/v1\n")
    save_graph(
        "zoo/random.onnx",
        """g (float[99] x) => (float[99] y) <float ratio = {0.5}, bool trains = {1}> {
            y = Dropout (x, ratio, trains) }""",
    )
    status, text = write("zoo")
    assert status == 1
    for cause in ("ONNX Runtime: ", "all NaN", "Git LFS", "is random", "1 written, 4 failed"):
        assert cause in text
    assert (os.listdir("cases"), os.listdir("cases/zoo")) == (["zoo"], ["good"])
    assert verdict(onnxrun, "cases") == PASSED


def test_a_second_run_replaces_only_its_own_files(write):
    model = save_graph("net.onnx", chain())
    data = Path("cases/net/test_data_set_0")
    assert write(model, "--intermediates")[0] == 0
    first = stored(data / "input_0.pb")
    (data / "notes.txt").write_text("mine")
    Path("cases/net/data.json").write_text('{"rtol": 0.5}')
    assert write(model, "--seed", 1, "--dim", "n=5")[0] == 0
    second = stored(data / "input_0.pb")
    assert (first.shape, second.shape) == ((2, 4), (5, 4)) and first[0, 0] != second[0, 0]
    assert sorted(os.listdir(data)) == ["input_0.pb", "notes.txt", "output_0.pb"]
    assert json.loads(Path("cases/net/data.json").read_text()) == {"rtol": 0.5}

    (data / "output_0.pb").write_text("mine too")
    before = files_below("cases")
    assert "would be lost" in write(model)[1]
    assert "is the case of" in write(save_graph("other/net.onnx", chain()))[1]
    assert files_below("cases") == before


def test_a_users_own_case_is_never_replaced(write):
    save_graph("zoo/net/model.onnx", chain())
    before = files_below("zoo")
    status, text = write("zoo", "-o", ".")
    assert status == 1 and "would be lost" in text
    assert files_below("zoo") == before


def test_models_of_one_name_get_a_case_each_and_cases_are_not_models(write):
    models = [save_graph(f"{folder}/net.onnx", chain()) for folder in "ab"]
    assert write(*models)[0] == 0
    assert sorted(os.listdir("cases")) == ["net", "net-2"]
    assert "2 written" in write(".")[1]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("absent.onnx", "does not exist"),
        ("empty", "no .onnx files"),
        ("net.onnx --dim m=3", "dimensions are: n"),
        ("net.onnx --dim n", "NAME=N"),
        ("net.onnx --seed -1", "--seed"),
        ("net.onnx -o net.onnx", "cannot make the folder"),
    ],
)
def test_bad_usage_is_refused(write, line, cause):
    save_graph("net.onnx", chain())
    Path("empty").mkdir()
    status, text = write(*line.split())
    assert status == 2 and cause in text
    assert not Path("cases").exists()


def test_a_missing_extra_is_named(python):
    result = python("""
        import runpy, sys
        sys.modules["onnxruntime"] = None
        runpy.run_module("onnxrun.reference", run_name="__main__")
    """)
    assert result.returncode == 2
    assert "pip install 'onnxrun[reference]'" in result.stderr
