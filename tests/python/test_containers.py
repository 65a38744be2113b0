"""Sequences, maps and optionals as lists, dicts and None, and as files for the program."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper, parser
from skl2onnx import to_onnx
from sklearn.linear_model import LogisticRegression

import onnxrun as package

A, B = np.float32([1, 2]), np.float32([3, 4, 5])


def parsed(text):
    header = '<ir_version: 10, opset_import: ["" : 21, "ai.onnx.ml" : 3]>'
    return parser.parse_model(header + text).SerializeToString()


ROTATE = parsed("""g (seq(float[N]) s) => (seq(float[N]) t, int64 count) <int64 zero = {0}> {
    last = SequenceAt (s, zero) twice = Add (last, last) rest = SequenceErase (s, zero)
    t = SequenceInsert (rest, twice) count = SequenceLength (s)
}""")


def test_a_sequence_is_traced_for_each_length_but_not_for_its_items_sizes():
    model = package.Model(ROTATE)
    first = model.run({"s": [A, B]})
    second = model.run({"s": [B, A]})
    np.testing.assert_equal(first, {"t": [B, 2 * A], "count": 2})
    np.testing.assert_equal(second, {"t": [A, 2 * B], "count": 2})
    assert model.counters["traces"] == 1
    np.testing.assert_equal(model.run({"s": (A,)}), {"t": [2 * A], "count": 1})


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ([], "position 0 is out of range for a sequence of 0"),
        (A, r"expected sequence of float32\[N\] but got float32\[2\]"),
        ([np.int64([1])], "item 0: .* wrong type"),
        ([A, np.int64([1])], "cannot hold both float32 and int64"),
    ],
)
def test_a_wrong_sequence_is_refused(given, words):
    with pytest.raises(package.Error, match=words):
        package.Model(ROTATE).run({"s": given})


def test_an_operator_on_tensors_refuses_a_sequence():
    model = package.Model(parsed("g (seq(float[N]) s) => (y) { y = Shape (s) }"))
    with pytest.raises(package.FormatError, match="input 0 must be a tensor, not a sequence"):
        model.run({"s": [A]})


def test_an_optional_may_be_none_or_left_out():
    model = package.Model(
        parsed("""g (optional(float[2]) o) => (bool has, optional(float[2]) same) {
            has = OptionalHasElement (o) same = Identity (o)
        }""")
    )
    np.testing.assert_equal(model.run({"o": A}), {"has": True, "same": A})
    assert model.run({"o": None}) == model.run({}) == {"has": False, "same": None}


def by_onnxruntime(source, inputs):
    return onnxruntime.InferenceSession(source).run(None, inputs)


def mapping(declared, node, result):
    return parsed(f"g (map({declared}) m) => ({result}[1,N] y) {{ y = ai.onnx.ml.{node} (m) }}")


SPARSE = 'map_form = "SPARSE", max_map = 5'
WORDS = 'string_vocabulary = ["b", "a", "b", "c"]'


@pytest.mark.parametrize(
    ("node", "keys", "given"),
    [
        (f"DictVectorizer <{WORDS}>", "string", {"a": 1.0, "b": 2.0, "z": 3.0}),
        ("CastMap", "int64", {9: 1.5, 2: 2.5, 4: 0.5}),
        (f"CastMap <{SPARSE}>", "int64", {9: 1.5, 2: 2.5, 4: 0.5}),
    ],
)
def test_a_map_of_floats_becomes_the_row_that_onnxruntime_gives(node, keys, given):
    source = mapping(f"{keys}, float", node, "float")
    (expected,) = by_onnxruntime(source, {"m": given})
    found = package.Model(source).run({"m": given})["y"]
    np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize(
    ("node", "declared", "given", "row"),
    [
        (f"DictVectorizer <{WORDS}>", "string, int64", {"c": 7}, [0, 0, 0, 7]),
        (f"DictVectorizer <{WORDS}>", "string, int64", {}, [0, 0, 0, 0]),
        ("DictVectorizer <int64_vocabulary = [4, 2]>", "int64, string", {2: "x"}, ["", "x"]),
        ('CastMap <cast_to = "TO_INT64">', "int64, string", {1: "12", 0: "-3"}, [-3, 12]),
        ('CastMap <cast_to = "TO_STRING">', "int64, float", {1: 2.5, 0: 0.5}, ["0.5", "2.5"]),
    ],
)
def test_a_map_of_other_values_becomes_a_row(node, declared, given, row):
    """ONNX Runtime's Python package cannot feed these."""
    source = mapping(declared, node, "string" if isinstance(row[0], str) else "int64")
    assert package.Model(source).run({"m": given})["y"].tolist() == [row]


@pytest.fixture(scope="module", params=[(7, 8, 9), ("ant", "bee", "cow")], ids=["int", "str"])
def classifier(request):
    """As skl2onnx exports one by default, with a ZipMap. Also some samples."""
    x = np.random.default_rng(0).normal(size=(30, 4)).astype(np.float32)
    fitted = LogisticRegression().fit(x, np.array(request.param * 10))
    return to_onnx(fitted, x[:1], target_opset={"": 21, "ai.onnx.ml": 3}).SerializeToString(), x


def test_one_trace_gives_a_map_for_each_of_any_number_of_rows(classifier):
    source, x = classifier
    model = package.Model(source)
    results = [model.run({"X": x[:count]})["output_probability"] for count in (5, 30, 2)]
    expected = by_onnxruntime(source, {"X": x})[1]
    for maps in results:
        assert maps == [pytest.approx(row, rel=1e-5) for row in expected[: len(maps)]]
    assert [len(maps) for maps in results] == [5, 30, 2]
    assert model.counters["traces"] == 1


def test_a_context_fills_its_maps_again_with_each_runs_rows(classifier):
    source, x = classifier
    context = package.Context(package.Model(source))
    for rows in (x[:5], x[10:], x[7:9], x[3:13]):
        expected = [pytest.approx(row, rel=1e-5) for row in by_onnxruntime(source, {"X": rows})[1]]
        assert context.run({"X": rows})["output_probability"] == expected


def test_the_program_saves_maps_as_onnx_reads_them_and_validates_them(
    onnxrun, tmp_path, classifier
):
    source, x = classifier
    data = tmp_path / "test_data_set_0"
    data.mkdir()
    (tmp_path / "model.onnx").write_bytes(source)
    onnx.save_tensor(numpy_helper.from_array(x[:2]), data / "input_0.pb")
    arguments = ("run", tmp_path / "model.onnx", "--data", data)
    assert "add --format pb" in onnxrun(*arguments, "-o", data).stderr
    shown = onnxrun(*arguments, "-o", data, "--format", "pb").stdout
    assert "output_probability: sequence of 2 items\n  0: map of 3 keys\n    {" in shown

    saved = onnx.SequenceProto.FromString((data / "output_1.pb").read_bytes())
    maps = [numpy_helper.to_dict(item) for item in saved.map_values]
    expected = by_onnxruntime(source, {"X": x[:2]})[1]
    np.testing.assert_allclose(
        [[*m.values()] for m in maps], [[*m.values()] for m in expected], 1e-5
    )
    assert [getattr(key, "decode", lambda k=key: k)() for key in maps[0]] == list(expected[0])
    assert onnxrun("validate", tmp_path).returncode == 0

    saved.map_values[1].values.tensor_values[2].raw_data = np.float32(5).tobytes()
    (data / "output_1.pb").write_bytes(saved.SerializeToString())
    assert "item 1: values: 1 of 3 elements differ" in onnxrun("validate", tmp_path).stdout


def test_the_program_reads_a_sequence_and_reports_its_items(onnxrun, tmp_path):
    (tmp_path / "model.onnx").write_bytes(ROTATE)
    (tmp_path / "s.pb").write_bytes(numpy_helper.from_list([A, B]).SerializeToString())
    result = onnxrun("run", tmp_path / "model.onnx", "-i", tmp_path / "s.pb", "--json")
    items = json.loads(result.stdout)["outputs"][0]["items"]
    assert [item["values"] for item in items] == [[3, 4, 5], [2, 4]]


@pytest.mark.parametrize("has_offset", [False, True])
def test_gradients_are_checked_beside_a_sequence_and_an_optional(onnxrun, tmp_path, has_offset):
    (tmp_path / "model.onnx").write_bytes(
        parsed("""g (seq(float[N]) s, float[2] x, optional(float[2]) offset) => (float[2] y)
        <int64 zero = {0}> {
            item = SequenceAt (s, zero) product = Mul (item, x) has = OptionalHasElement (offset)
            y = If (has) <
                then_branch = t () => (float[2] a) {
                    element = OptionalGetElement (offset) a = Mul (product, element)
                },
                else_branch = e () => (float[2] c) { c = Sin (product) }>
        }""")
    )
    (tmp_path / "s.pb").write_bytes(numpy_helper.from_list([A, B]).SerializeToString())
    np.save(tmp_path / "a.npy", A)
    inputs = ["-i", "s=s.pb", "-i", "x=a.npy"] + ["-i", "offset=a.npy"] * has_offset
    result = onnxrun("gradcheck", "model.onnx", *inputs, "--json", cwd=tmp_path)
    assert result.returncode == 0, result.stdout + result.stderr
    assert json.loads(result.stdout)["resolved"] > 0
