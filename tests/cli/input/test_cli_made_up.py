"""The sizes and elements of made-up inputs, for real decoders and for graphs of each other kind."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from cli_support import assert_refused, report, save_npy, succeeded, verdict
from onnx import numpy_helper, parser

DECODERS = Path(__file__).resolve().parents[2] / "models" / "decoders"
LLAMAS = ["genai-llama-int4", "optimum-llama", "pytorch-llama"]
WHISPERS = ["optimum-whisper-merged", "optimum-whisper-with-past"]


def model_of(graph, **shapes):
    """From ONNX's text syntax, with float32 weights of these shapes."""
    header = '<ir_version: 10, opset_import: ["" : 21, "ai.onnx.ml" : 3, "com.microsoft" : 1]>'
    model = parser.parse_model(header + graph)
    for name, shape in shapes.items():
        weight = shape if isinstance(shape, np.ndarray) else np.ones(shape, np.float32)
        model.graph.initializer.append(numpy_helper.from_array(weight, name))
    onnx.save(model, "model.onnx")
    return "model.onnx"


@pytest.fixture
def made_up(onnxrun):
    """The inputs, by name, with which the model has run."""

    def run(model, *flags):
        shutil.rmtree("case", ignore_errors=True)
        succeeded(onnxrun("run", model, "--random", "--save-case", "case", *flags))
        files = sorted(Path("case/test_data_set_0").glob("input_*.pb"))
        return {each.name: numpy_helper.to_array(each) for each in map(onnx.load_tensor, files)}

    return run


def shapes_of(inputs):
    return [array.shape for array in inputs.values()]


# ---- Decoders ----


@pytest.mark.parametrize("name", LLAMAS + WHISPERS)
def test_plain_commands_work_on_a_decoder(onnxrun, name):
    model = DECODERS / f"{name}.onnx"
    timed = onnxrun("bench", model, "--seconds", "0", "--json", "--stats")
    assert next(iter(report(timed)["input_shapes"].values())) == [1, 7]
    assert "assuming" in timed.stderr
    assert report(onnxrun("inspect", model, "--json"))["flops"] > 0
    assert verdict(onnxrun, model, "--against", "reference") == ("pass", None)


@pytest.mark.parametrize(
    ("name", "flags", "is_widened"),
    [(LLAMAS[0], [], True), (LLAMAS[0], ["--rtol", "1e-3"], False), (LLAMAS[1], [], False)],
)
def test_only_int8_activations_widen_the_tolerance(onnxrun, name, flags, is_widened):
    result = onnxrun("validate", DECODERS / f"{name}.onnx", "--against", "reference", *flags)
    assert ("rtol is 0.1" in result.stderr) == is_widened


@pytest.mark.parametrize("name", LLAMAS)
@pytest.mark.parametrize("given", [None, (1, 1), (1, 30)])
def test_a_decoders_inputs_agree_with_each_other(made_up, name, given):
    flags = ["-i", save_npy("ids.npy", np.ones(given, np.int64))] if given else []
    ids, mask, *rest = made_up(DECODERS / f"{name}.onnx", *flags).values()
    batch, length = ids.shape
    past = rest[-1].shape[2]
    assert past > 1
    assert rest[-1].shape == rest[-2].shape == (batch, 1, past, 16)
    np.testing.assert_array_equal(mask, np.ones((batch, past + length)))
    for positions in rest[:-2]:
        np.testing.assert_array_equal(positions, [range(past, past + length)] * batch)
    assert given or (length > 1 and length != past and 48 < ids.max() < 96)


@pytest.mark.parametrize(
    ("flags", "length", "past"),
    [
        ("total_sequence_length=40", 7, 33),
        ("total_sequence_length=40 past_sequence_length=10", 30, 10),
        ("total_sequence_length=7", 7, 0),
        ("total_sequence_length=3", 1, 2),
        ("past_sequence_length=0", 7, 0),
        ("sequence_length=3", 3, 9),
    ],
)
def test_a_sum_is_solved_for_whichever_term_is_free(made_up, flags, length, past):
    line = [f"--dim={flag}" for flag in flags.split()]
    ids, mask, keys, _ = shapes_of(made_up(DECODERS / "genai-llama-int4.onnx", *line))
    assert (ids[1], mask[1], keys[2]) == (length, past + length, past)


@pytest.mark.parametrize("past", [0, 5])
def test_a_merged_decoder_takes_the_branch_that_suits_its_past(made_up, past):
    model = DECODERS / "optimum-whisper-merged.onnx"
    inputs = made_up(model, "--dim", f"past_decoder_sequence_length={past}")
    assert inputs["use_cache_branch"].tolist() == [past > 0]


def test_a_mask_of_one_more_than_the_past_means_one_token(made_up):
    model = onnx.load(DECODERS / "optimum-llama.onnx")
    model.graph.input[1].type.tensor_type.shape.dim[1].dim_param = "past_sequence_length + 1"
    onnx.save(model, "old.onnx")
    assert shapes_of(made_up("old.onnx"))[:2] == [(2, 1), (2, 10)]
    assert shapes_of(made_up("old.onnx", "--dim", "sequence_length=4"))[:2] == [(2, 4), (2, 13)]


@pytest.mark.parametrize("name", LLAMAS)
def test_a_decoder_needs_no_names_for_its_axes(made_up, name):
    model = onnx.load(DECODERS / f"{name}.onnx")
    for port in model.graph.input:
        for axis in port.type.tensor_type.shape.dim:
            axis.Clear()
    onnx.save(model, "bare.onnx")
    ids, mask, *_, past = shapes_of(made_up("bare.onnx"))
    assert (mask, past) == ((ids[0], ids[1] + past[2]), (ids[0], 1, past[2], 16))


# ---- Sizes ----


@pytest.mark.parametrize(
    ("formula", "size"),
    [("a*b", 63), ("2*(a + b) - 1", 31), ("b // 2", 4), ("floor(a/2 - 1/2) + 1", 4), ("-a + b", 2)],
)
def test_the_name_of_an_axis_may_be_a_formula(made_up, formula, size):
    graph = f'g (float[1,a] x, float[1,b] y, float[1,"{formula}"] z) => (r) {{ r = Neg (z) }}'
    assert shapes_of(made_up(model_of(graph))) == [(1, 7), (1, 9), (1, size)]


@pytest.mark.parametrize("name", ["a / 0", "a + unknown", "a +", "(" * 500 + "a+1", "a - b"])
def test_a_formula_with_no_value_is_only_a_name(made_up, name):
    graph = f'g (float[1,a] x, float[1,b] y, float[1,"{name}"] z) => (r) {{ r = Neg (z) }}'
    assert shapes_of(made_up(model_of(graph)))[2] == (1, 11)


SIZED = {
    "a width": ("float[n,k] x", "y = MatMul (x, w)", (1025, 2), [(2, 1025)]),
    "a large width": ("float[n,k] x", "y = MatMul (x, w)", (30522, 1), [(2, 30522)]),
    "an equal pair": ("float[n,a] x, float[m,b] z", "y = Add (x, z)", 1, [(2, 7), (2, 7)]),
    "an image": ("float[n,c,h,v] x", "y = Conv (x, w)", (2, 3, 5, 5), [(2, 3, 224, 256)]),
    "a latent image": ("float[n,c,h,v] x", "y = Conv (x, w)", (2, 4, 3, 3), [(2, 4, 16, 24)]),
    "channels last": ("uint8[?,?,?,3] x", "y = Identity (x)", 1, [(2, 224, 256, 3)]),
    "a long window": ("float[n,1,t] x", "y = Conv (x, w)", (1, 1, 400), [(2, 1, 448)]),
    "audio": ("float[n,t] audio", "y = Neg (audio)", 1, [(2, 16000)]),
    "a fixed batch": (
        "float[batch,6] x",
        "s = Constant <value_ints = [1, 2, 3]> () y = Reshape (x, s)",
        1,
        [(1, 6)],
    ),
    "a multiple": (
        "float[1,t] x",
        "s = Constant <value_ints = [-1, 5]> () y = Reshape (x, s)",
        1,
        [(1, 320)],
    ),
    "a count of patches": (
        "float[1,3,h,v] x",
        """p = AveragePool <kernel_shape = [32, 32], strides = [32, 32]> (x)
           s = Constant <value_ints = [1, 3, -1]> () f = Reshape (p, s) y = Add (f, w)""",
        144,
        [(1, 3, 384, 384)],
    ),
    "a skip connection": (
        "float[1,3,h,v] x",
        """p = MaxPool <kernel_shape = [64, 64], strides = [64, 64]> (x)
           s = Constant <value_floats = [1.0, 1.0, 64.0, 64.0]> () u = Resize (p, "", s)
           y = Concat <axis = 1> (x, u)""",
        1,
        [(1, 3, 192, 256)],
    ),
    "a short table of positions": (
        "float[1,t] x",
        """s = Shape <start = 1> (x) n = Squeeze (s) a = Constant <value_int = 0> ()
           b = Constant <value_int = 1> () r = Range (a, n, b) y = Gather (w, r)""",
        4,
        [(1, 4)],
    ),
}


@pytest.mark.parametrize("kind", SIZED)
def test_the_graph_decides_sizes(made_up, kind):
    inputs, nodes, weight, expected = SIZED[kind]
    assert shapes_of(made_up(model_of(f"g ({inputs}) => (y) {{ {nodes} }}", w=weight))) == expected


def test_a_batch_of_one_gives_way_to_the_graph(onnxrun):
    model = model_of("g (float[n,2] x) => (y) { y = MatMul (w, x) }", w=(2, 5))
    assert report(onnxrun("inspect", model, "--json"))["input_shapes"] == {"x": [5, 2]}


def test_where_no_sizes_suit_the_run_names_the_node(onnxrun):
    graph = "g (float[1,k] x) => (y) { a = MatMul (x, w) b = MatMul (x, v) y = Add (a, b) }"
    result = onnxrun("run", model_of(graph, w=(3, 1), v=(4, 1)), "--random")
    assert_refused(result, 'node "b" (MatMul)')
    assert "assuming k=3" in result.stderr


# ---- Elements ----

INDICES = {
    "a table": ("y = Gather (w, x)", 50),
    "the smaller table": ("a = Gather (w, x) b = Gather (v, x) y = Add (a, b)", 20),
    "an offset": ("k = Constant <value_int = 30> () i = Add (x, k) y = Gather (w, i)", 20),
    "a stride": ("k = Constant <value_int = 5> () i = Mul (x, k) y = Gather (w, i)", 10),
    "a quantized table": (
        "s = Constant <value_float = 0.5> () d = DequantizeLinear (q, s) y = Gather (d, x)",
        64,
    ),
    "a table in blocks": (
        "y = com.microsoft.GatherBlockQuantized <block_size = 16, bits = 8> (q, x, scales)",
        64,
    ),
    "one-hot": (
        "d = Constant <value_int = 12> () p = Constant <value_floats = [0.0, 1.0]> ()"
        "y = OneHot (x, d, p)",
        12,
    ),
    "no table": ("y = Neg (x)", 2),
}


@pytest.mark.parametrize("kind", INDICES)
def test_indices_span_what_they_index(made_up, kind):
    nodes, count = INDICES[kind]
    graph = f"g (int64[1,2000] x) => (y) {{ {nodes} }}"
    model = model_of(graph, w=(50, 2), v=(20, 2), q=np.ones((64, 16), np.uint8), scales=(64, 1))
    assert set(made_up(model)["x"].flat) == set(range(count))


def test_tokens_may_come_as_floats(made_up):
    graph = "g (float[1,500] x) => (y) { i = Cast <to = 7> (x) y = Gather (w, i) }"
    assert set(made_up(model_of(graph, w=(9, 2)))["x"].flat) == set(range(9))


def test_the_last_row_is_padded_alike_in_masks_and_lengths(made_up):
    graph = "g (float[n,t,4] x, int64[n,t] mask, int32[n] x_lens) => (y) { y = Neg (x) }"
    inputs = made_up(model_of(graph), "--dim", "t=8")
    assert inputs["mask"].tolist() == [[1] * 8, [1] * 6 + [0] * 2]
    assert inputs["x_lens"].tolist() == [8, 6]


def test_a_mask_that_hides_where_it_is_true_is_mostly_false(made_up):
    graph = """g (float[n,8] x, bool[n,8] padding_mask) => (y) <float low = {-1e9}> {
        y = Where (padding_mask, low, x) }"""
    assert made_up(model_of(graph))["padding_mask"].sum(1).tolist() == [0, 2]


def test_settings_are_sensible(made_up):
    graph = """g (float[n,t] x, int64 sr, float[3] scales, int64 mode, int64[1] k,
        int64[n,2] im_size) => (y) <int64 wanted = {44}> {
        is_wanted = Equal (mode, wanted) top, places = TopK (x, k)
        y = Where (is_wanted, top, top) }"""
    inputs = made_up(model_of(graph))
    assert (inputs["sr"], inputs["mode"], inputs["k"], inputs["x"].shape[1]) == (
        16000,
        44,
        1,
        16000,
    )
    assert ((inputs["scales"] >= 0.5) & (inputs["scales"] <= 1)).all()
    assert inputs["im_size"].tolist() == [[224, 256]] * 2


def test_each_column_gets_its_own_categories(made_up):
    graph = """g (string[n,1] colour, string[n,1] size, int64[n] code) => (a, b, c)
        <int64 first = {0}, int64 second = {1}> {
        both = Concat <axis = 1> (colour, size)
        left = Gather <axis = 1> (both, first) right = Gather <axis = 1> (both, second)
        a = ai.onnx.ml.OneHotEncoder <cats_strings = ["red", "blue"], zeros = 0> (left)
        b = ai.onnx.ml.OneHotEncoder <cats_strings = ["S", "M", "L"], zeros = 0> (right)
        c = ai.onnx.ml.OneHotEncoder <cats_int64s = [200, 404], zeros = 0> (code) }"""
    inputs = made_up(model_of(graph), "--dim", "n=50")
    assert [set(column.flat) for column in inputs.values()] == [
        *({"red", "blue"}, {"S", "M", "L"}, {200, 404})
    ]


def outputs_on_made_up(onnxrun, graph):
    outputs = report(onnxrun("run", model_of(graph), "--random", "--json"))["outputs"]
    return [(output["shape"], output["values"]) for output in outputs]


def test_text_is_made_of_the_models_words(onnxrun):
    graph = """g (string[1] text) => (counts) {
        words, count = StringSplit (text)
        counts = TfIdfVectorizer <mode = "TF", min_gram_length = 1, max_gram_length = 1,
            max_skip_count = 0, ngram_counts = [0], ngram_indexes = [0, 1],
            pool_strings = ["cat", "dog"]> (words) }"""
    ((_, counts),) = outputs_on_made_up(onnxrun, graph)
    assert sum(counts) == 6


def test_a_map_has_the_keys_that_the_model_knows(onnxrun):
    graph = """g (map(string, float) row) => (y) {
        y = ai.onnx.ml.DictVectorizer <string_vocabulary = ["age", "height"]> (row) }"""
    ((shape, values),) = outputs_on_made_up(onnxrun, graph)
    assert shape == [1, 2] and all(values)


def test_the_items_of_a_sequence_get_sizes_too(onnxrun):
    graph = """g (seq(float[2,k]) items) => (y) <float[5] w = {1, 1, 1, 1, 1}> {
        all = ConcatFromSequence <axis = 0> (items) y = MatMul (all, w) }"""
    assert outputs_on_made_up(onnxrun, graph)[0][0] == [6]
