"""Strings, complex numbers, the types of 8 bits and fewer, and sparse tensors."""

import json

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from small_models import (
    assert_gives,
    assert_refused,
    integers,
    model,
    node,
    outputs_of,
    save,
    validate,
    write_data_sets,
)

OPSET = 28
COMPACT = list(range(TensorProto.FLOAT8E4M3FN, TensorProto.FLOAT6E3M2 + 1))
COMPLEX = [TensorProto.COMPLEX64, TensorProto.COMPLEX128]
UNCOMMON = [TensorProto.STRING, *COMPLEX, *COMPACT]
FLOAT8 = COMPACT[:4]
dtype_of = helper.tensor_dtype_to_np_dtype


def each(types):
    return pytest.mark.parametrize("kind", types, ids=TensorProto.DataType.Name)


def strings(*texts):
    return np.array(texts, object)


def every_code(kind):
    info = ml_dtypes.finfo if "float" in dtype_of(kind).name else ml_dtypes.iinfo
    return np.arange(2 ** info(dtype_of(kind)).bits, dtype=np.uint8).view(dtype_of(kind))


def sample(kind, *shape):
    """Neighbouring elements differ."""
    numbers = np.arange(np.prod(shape)).reshape(shape) + 1
    if kind == TensorProto.STRING:
        return np.vectorize(lambda n: "é\0" * (n % 3) + str(n), [object])(numbers)
    if kind in COMPLEX:
        return (numbers - 0.5j * numbers).astype(dtype_of(kind))
    codes = every_code(kind)
    return codes[numbers % len(codes)]


def assert_exactly(onnxrun, folder, nodes, inputs, outputs, weights=None):
    """`outputs` maps names to arrays."""
    path = save(folder, model(nodes, inputs, " ".join(outputs), weights, opset=OPSET))
    write_data_sets(folder, [(inputs, list(outputs.values()))])
    report = validate(onnxrun, path, rtol=0, atol=0)
    assert report["status"] == "pass", report["message"]


@each(UNCOMMON)
def test_every_type_can_be_moved(onnxrun, tmp_path, kind):
    x = sample(kind, 3, 5)
    keep = np.arange(5) % 2 == 0
    nodes = [
        node("Transpose", "x", "turned"),
        node("Concat", "x x", "joined", axis=1),
        node("Gather", "x rows", "gathered"),
        node("Where", "keep x filler", "chosen"),
        node("Pad", "x pads filler", "padded"),
        node("Expand", "filler sizes", "spread"),
        node("ScatterND", "x places gathered", "scattered"),
    ]
    filler = x[0, 1, ...]
    weights = {"rows": integers(2, 0), "places": integers(0, 2)[:, None], "filler": filler}
    weights |= {"pads": integers(1, 0, 0, 0), "sizes": integers(2, 5)}
    spread = np.broadcast_to(filler, (2, 5))
    chosen = x.copy()
    chosen[:, ~keep] = filler
    outputs = {"turned": x.T, "joined": np.concatenate([x, x], 1), "gathered": x[[2, 0]]}
    outputs |= {"chosen": chosen, "padded": np.concatenate([spread[:1], x]), "spread": spread}
    outputs |= {"scattered": x[::-1]}
    assert_exactly(onnxrun, tmp_path, nodes, {"x": x, "keep": keep}, outputs, weights)


@each(UNCOMMON)
def test_typed_lists_are_read_and_files_are_written(onnxrun, tmp_path, kind):
    x = sample(kind, 7)
    listed = helper.make_tensor("w", kind, x.shape, x.astype(object) if kind in COMPLEX else x)
    path = save(tmp_path, model([node("Identity", "w")], weights={"w": listed}, opset=OPSET))
    result = onnxrun("run", path, "-o", tmp_path, "--format", "pb")
    assert result.returncode == 0, result.stderr
    written = numpy_helper.to_array(onnx.load_tensor(tmp_path / "output_0.pb"))
    np.testing.assert_array_equal(written, numpy_helper.to_array(listed), strict=True)


@each([TensorProto.STRING, TensorProto.COMPLEX64, TensorProto.INT4, TensorProto.FLOAT8E5M2])
@pytest.mark.parametrize(
    "refused",
    [
        *(node(operator, "w w") for operator in ("Add", "Less", "MatMul")),
        node("ReduceMax", "w"),
        node("Reshape", "places w"),
    ],
    ids=lambda item: item.op_type,
)
def test_arithmetic_is_refused(onnxrun, tmp_path, kind, refused):
    weights = {"w": sample(kind, 2), "places": integers(1, 0)}
    path = save(tmp_path, model([refused], weights=weights, opset=OPSET))
    assert_refused(onnxrun, path, refused.op_type, "num", ", not ")


@pytest.mark.parametrize(
    ("tensor", "cause"),
    [
        ({"data_type": TensorProto.INT4, "raw_data": b"123"}, "too long"),
        ({"data_type": TensorProto.FLOAT6E2M3, "raw_data": b"12"}, "too short"),
        ({"data_type": TensorProto.UINT2, "int32_data": [1, 2, 3]}, "its shape needs 1"),
        ({"data_type": TensorProto.COMPLEX64, "float_data": [1, 2, 3]}, "too short"),
        ({"data_type": TensorProto.STRING, "string_data": [b"a"]}, "its shape needs 3"),
        ({"data_type": TensorProto.STRING, "raw_data": bytes(48)}, "must be in string_data"),
    ],
)
def test_data_of_the_wrong_size_is_refused(onnxrun, tmp_path, tensor, cause):
    weights = {"w": TensorProto(name="w", dims=[3], **tensor)}
    assert_refused(onnxrun, save(tmp_path, model([node("Identity", "w")], weights=weights)), cause)


@each([kind for kind in COMPACT if kind != TensorProto.FLOAT8E8M0])
@pytest.mark.filterwarnings("ignore:invalid value", "ignore:overflow")
def test_casts_agree_with_ml_dtypes_at_every_code_and_tie(onnxrun, tmp_path, kind):
    codes = every_code(kind)
    values = codes.astype(np.float32)
    ties = (values[1:] + values[:-1]) / 2
    near = [np.nextafter(ties, np.float32(toward)) for toward in (-np.inf, np.inf)]
    x = np.concatenate([values, ties, *near, values * 1.07, np.float32([np.inf, -np.inf, 1e30])])
    nodes = [
        node("Cast", "codes", "wide", to=TensorProto.FLOAT),
        node("Cast", "x", "plain", to=kind, saturate=0),
        node("Cast", "x", "held", to=kind),
    ]
    plain = x.astype(codes.dtype)
    held = numpy_helper.saturate_cast(x, codes.dtype) if kind in FLOAT8 else plain
    outputs = {"wide": values, "plain": plain, "held": held}
    assert_exactly(onnxrun, tmp_path, nodes, {"codes": codes, "x": x}, outputs)


@pytest.mark.parametrize(
    ("mode", "saturate", "expected"),
    [
        ("up", 1, [1, 2, 2, 2, 2.0**-127, 2.0**127, 2.0**127, np.nan]),
        ("down", 1, [1, 1, 1, 1, 2.0**-127, 2.0**127, 2.0**127, np.nan]),
        ("nearest", 1, [1, 1, 2, 2, 2.0**-127, 2.0**127, 2.0**127, np.nan]),
        ("nearest", 0, [1, 1, 2, 2, np.nan, np.nan, np.nan, np.nan]),
    ],
)
def test_powers_of_two_round_as_asked(onnxrun, tmp_path, mode, saturate, expected):
    x = np.float32([1, 1.4, 1.5, 1.9, 0, 2e38, np.inf, np.nan])
    cast = node("Cast", "x", to=TensorProto.FLOAT8E8M0, round_mode=mode, saturate=saturate)
    y = np.array(expected).astype(ml_dtypes.float8_e8m0fnu)
    assert_exactly(onnxrun, tmp_path, [cast], {"x": x}, {"y": y})


def test_float8_can_be_tested_scaled_and_multiplied(onnxrun, tmp_path):
    dtype = ml_dtypes.float8_e5m2
    inputs = {"odd": np.array([1, np.inf, np.nan], dtype), "a": np.array([[1, 2], [3, -4]], dtype)}
    weights = {"one": np.float32(1), "half": np.float32(0.5), "zero": np.zeros((), dtype)}
    weights |= {"four": np.array(4, ml_dtypes.float8_e8m0fnu)}
    nodes = [
        node("IsNaN", "odd", "nans"),
        node("IsInf", "odd", "infinities"),
        node("DequantizeLinear", "a four", "scaled"),
        node("QuantizeLinear", "scaled four zero", "again"),
        node("QLinearMatMul", "a half zero a one zero one zero", "product"),
    ]
    a = inputs["a"].astype(np.float32)
    outputs = {"nans": np.bool_([0, 0, 1]), "infinities": np.bool_([0, 1, 0]), "scaled": a * 4}
    outputs |= {"again": inputs["a"], "product": (a @ a / 2).astype(dtype)}
    assert_exactly(onnxrun, tmp_path, nodes, inputs, outputs, weights)


def test_a_bit_cast_keeps_every_bit_and_needs_one_width(onnxrun, tmp_path):
    inputs = {"x": np.arange(2**16, dtype=np.uint16), "pair": np.complex64([1 + 2j])}
    inputs |= {"nibbles": every_code(TensorProto.UINT4)}
    nodes = [
        node("BitCast", "x", "halves", to=TensorProto.FLOAT16),
        node("BitCast", "halves", "y", to=TensorProto.INT16),
        node("BitCast", "pair", "word", to=TensorProto.INT64),
        node("BitCast", "nibbles", "small", to=TensorProto.FLOAT4E2M1),
    ]
    outputs = {"y": inputs["x"].view(np.int16), "word": inputs["pair"].view(np.int64)}
    outputs |= {"small": every_code(TensorProto.FLOAT4E2M1)}
    assert_exactly(onnxrun, tmp_path, nodes, inputs, outputs)
    widening = model([node("BitCast", "nibbles", to=TensorProto.UINT8)], inputs, opset=OPSET)
    assert_refused(onnxrun, save(tmp_path, widening), "uint4", "one width")


@pytest.mark.parametrize(
    ("numbers", "texts"),
    [
        (np.float32([0.1, 100, -1e-7, 3e38, np.nan]), ["0.1", "100", "-1e-07", "3e+38", "NaN"]),
        (np.float64([1 / 3, np.inf, -np.inf]), ["0.3333333333333333", "INF", "-INF"]),
        (np.int64([-(2**63), 2**53 + 1]), ["-9223372036854775808", "9007199254740993"]),
        (np.uint64([2**64 - 1]), ["18446744073709551615"]),
        (np.bool_([0, 1]), ["0", "1"]),
        (np.array([448, 0.875], ml_dtypes.float8_e4m3fn), ["448", "0.875"]),
        (np.float32([]), []),
    ],
)
def test_numbers_become_strings_and_come_back(onnxrun, tmp_path, numbers, texts):
    nodes = [node("Cast", "x", "text", to=TensorProto.STRING), node("CastLike", "text x")]
    assert_exactly(
        onnxrun, tmp_path, nodes, {"x": numbers}, {"text": strings(*texts), "y": numbers}
    )


def test_string_constants_stay_apart(onnxrun, tmp_path):
    outputs = {"a": strings("a", "bc"), "b": strings("ab", "c"), "c": strings("ab", "c\0")}
    nodes = [node("Constant", "", name, value_strings=list(x)) for name, x in outputs.items()]
    for name in ("d", "e"):
        nodes.append(node("Constant", "", name, value_string=name))
        outputs[name] = np.array(name, object)
    assert_exactly(onnxrun, tmp_path, nodes, {}, outputs)


def test_text_that_is_no_number_is_refused(onnxrun, tmp_path):
    proto = model([node("Cast", "w", to=TensorProto.FLOAT)], weights={"w": strings("1", "2 cats")})
    assert_refused(onnxrun, save(tmp_path, proto), '"2 cats" is not a number')


def test_strings_are_compared_at_new_sizes_without_a_recompile(onnxrun, tmp_path):
    known = strings("", "a", "a\0b")
    columns = [strings(*texts)[:, None] for texts in (("a", "b"), ("a\0b", "", "a\0c"), ())]
    proto = model(
        [node("Equal", "x known")], {"x": columns[0]}, "y", {"known": known}, {"x": ["n", 1]}
    )
    stats = assert_gives(onnxrun, tmp_path, proto, *(({"x": x}, [x == known]) for x in columns))
    assert stats["compiles"] == 1


@pytest.mark.parametrize(
    "array",
    [
        np.array([["", "zwölf", "a\0b"], ["😀", "猫", "x"]], order="F"),
        np.array(["big", "énd"], ">U4"),
        np.array([b"\xff\xfe", b"raw"]),
        np.array([[1 + 2j, 3j], [4, 5]], ">c8", order="F"),
        np.complex128([1 - 2j]),
    ],
)
def test_npy_files_hold_strings_and_complex_numbers(onnxrun, tmp_path, array):
    declared = strings("") if array.dtype.kind in "SU" else array.astype(array.dtype.name)
    proto = model([node("Identity", "x")], {"x": declared}, shapes={"x": list(array.shape)})
    np.testing.assert_array_equal(outputs_of(onnxrun, tmp_path, proto, {"x": array})["y"], array)


def test_strings_are_given_and_shown_on_the_command_line(onnxrun, tmp_path):
    inputs = {"a": strings(""), "b": strings("")}
    shapes = {"a": ["n", 1], "b": ["m", 1]}
    path = save(tmp_path, model([node("Concat", "a b", axis=0)], inputs, shapes=shapes))
    given = ("--string", "x=1", "--string", "b=\x1bé", "--string", "a=")
    assert 'y: string [3,1]\n  ["x=1", "", "\\x1bé"]' in onnxrun("run", path, *given).stdout
    (output,) = json.loads(onnxrun("run", path, *given, "--json", "--top", "1").stdout)["outputs"]
    assert (output["values"], output["min"]) == (["x=1", "", "\x1bé"], None)


@pytest.mark.parametrize(
    ("x", "stored", "message"),
    [
        (strings("a", "b\0c"), strings("a", "b\0d"), 'got "b\\x00c", expected "b\\x00d"'),
        (np.complex64([1 + 2j]), np.complex64([1 - 2j]), "got 1+2i, expected 1-2i"),
        (np.array([-1], ml_dtypes.int4), np.array([7], ml_dtypes.int4), "got -1, expected 7"),
    ],
)
def test_validate_sees_a_difference(onnxrun, tmp_path, x, stored, message):
    path = save(tmp_path, model([node("Identity", "x")], {"x": x}))
    write_data_sets(tmp_path, [({"x": x}, [stored])])
    assert message in validate(onnxrun, path)["message"]


@pytest.mark.parametrize(
    ("stored", "flags", "status"), [(130, (), 0), (131, (), 1), (129, ("--rtol", "1e-3"), 1)]
)
def test_validate_allows_bfloat16_two_steps_by_default(onnxrun, tmp_path, stored, flags, status):
    inputs = {"x": np.array([128], ml_dtypes.bfloat16)}
    path = save(tmp_path, model([node("Identity", "x")], inputs))
    write_data_sets(tmp_path, [(inputs, [np.array([stored], ml_dtypes.bfloat16)])])
    assert onnxrun("validate", path, *flags).returncode == status


def with_sparse_weight(values, indices, shape):
    proto = model([node("Identity", "w")])
    parts = numpy_helper.from_array(values, "w"), numpy_helper.from_array(np.array(indices))
    proto.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, shape))
    return proto


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
@pytest.mark.parametrize(
    "dense", [np.float32([0, 7, 0, 0, 0, 8]), strings("", "a", "", "", "", "b")]
)
def test_a_sparse_initializer_is_made_dense(onnxrun, tmp_path, dense, indices):
    proto = with_sparse_weight(dense[[1, 5]], indices, [2, 3])
    assert_gives(onnxrun, tmp_path, proto, ({}, [dense.reshape(2, 3)]))


@pytest.mark.parametrize(
    ("indices", "shape", "cause"),
    [
        ([1, 6], [2, 3], "index 6 is out of range"),
        ([[0, 1], [0, 3]], [2, 3], "index 3 is out of range"),
        ([-1, 2], [2, 3], "index -1 is out of range"),
        ([2, 2], [2, 3], "must ascend"),
        ([1, 2, 3], [2, 3], "needs N values"),
        ([[1], [2]], [2, 3], "needs N values"),
        ([1, 2], [2**20, 2**20], "limit of 2 GiB"),
        ([1, 2], [2**40, 2**40], "overflows"),
    ],
)
def test_a_bad_sparse_initializer_is_refused(onnxrun, tmp_path, indices, shape, cause):
    proto = with_sparse_weight(np.float32([7, 8]), indices, shape)
    assert_refused(onnxrun, save(tmp_path, proto), '"w"', cause)
