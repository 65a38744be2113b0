"""Harmless laxness of real exporters, and withdrawn operators, run as they do in ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnx import AttributeProto, numpy_helper, parser
from small_models import (
    assert_gives,
    assert_refused,
    by_onnxruntime,
    floats,
    gradient,
    integers,
    model,
    node,
    save,
)

X = floats(2, 3)
IMAGE = floats(1, 2, 4, 5)
WEIGHT = floats(2, 2, 2, 3)


def parsed(text, opsets='"" : 18'):
    return parser.parse_model(f"<ir_version: 8, opset_import: [{opsets}]> g {text}")


def lone(operator, *arrays, opset=18, outputs="y", **attributes):
    """Every array is an input. None leaves one out, and an empty list is one of integers."""
    inputs = {f"x{i}": x for i, x in enumerate(arrays) if x is not None}
    names = " ".join("_" if x is None else f"x{i}" for i, x in enumerate(arrays))
    item = node(operator, names, outputs, **{k: v for k, v in attributes.items() if v != []})
    for name in (name for name, given in attributes.items() if given == []):
        kind = AttributeProto.STRINGS if name == "activations" else AttributeProto.INTS
        item.attribute.add(name=name, type=kind)
    proto = model([item], inputs, outputs, opset=opset)
    for port in proto.graph.input:
        port.type.tensor_type.ClearField("shape")
    return pytest.param(proto, inputs, id=operator)


def empty_arguments():
    blank = {"auto_pad": "", "pads": [], "strides": [], "dilations": []}
    yield lone("Conv", IMAGE, WEIGHT, **blank)
    yield lone("ConvTranspose", IMAGE, WEIGHT, **blank, output_padding=[], output_shape=[])
    yield lone("ConvInteger", np.uint8(abs(IMAGE) * 9), np.uint8(abs(WEIGHT) * 9), **blank)
    for pool in ("MaxPool", "AveragePool", "LpPool"):
        yield lone(pool, IMAGE, opset=19, kernel_shape=[2, 2], **blank)
    yield lone("Resize", X, None, np.float32([1, 2]), axes=[])
    yield lone("Squeeze", IMAGE, integers())
    yield lone("Split", IMAGE, integers(), opset=13, axis=1, outputs="y z")
    yield lone("ScatterND", X, integers(1)[None], floats(1, 3), reduction="")
    layer = floats(2, 1, 3), floats(1, 6, 3), floats(1, 6, 2)
    yield lone("GRU", *layer, hidden_size=2, activations=[])


def repeated_axes():
    yield lone("ReduceMax", IMAGE, integers(1, -3, 2))
    yield lone("ReduceMean", IMAGE, opset=13, axes=[2, 2], keepdims=0)
    yield lone("Squeeze", IMAGE, integers(0, 0))


def empty_parts():
    for shape, axis in [((0, 1), 0), ((0, 0), 0), ((3, 0), 1), ((0, 3, 1), 0)]:
        yield lone("Concat", floats(*shape), X, floats(*shape), X, axis=axis)
    yield lone("Concat", floats(0, 4), floats(0, 1), axis=0)


def short_pools():
    """An input that is shorter than the window by less than a stride still has one."""
    for pool in ("MaxPool", "AveragePool", "LpPool"):
        for kernel, stride in [(5, 1), (6, 2), (7, 2), (5, 2), (6, 3)]:
            yield lone(pool, IMAGE, opset=19, kernel_shape=[kernel, 2], strides=[stride, 2])
    yield lone("MaxPool", IMAGE, kernel_shape=[5, 2], outputs="y places")
    yield lone("MaxPool", IMAGE, kernel_shape=[5, 2], strides=[2, 2], outputs="y places")
    yield lone("MaxPool", IMAGE, kernel_shape=[6, 2], strides=[2, 2], ceil_mode=1)


def withdrawn_operators():
    pair = {"alpha": 1.5, "beta": -0.75}
    for operator in ("Affine", "ScaledTanh", "ParametricSoftplus"):
        yield lone(operator, X * 50, opset=7, **pair)
    yield lone("Scale", X, opset=9, scale=2.5)
    yield lone("ImageScaler", IMAGE, opset=8, scale=0.5, bias=[1.0, -2.0])
    yield lone("Crop", IMAGE, opset=7, border=[1, 0, 2, 1])
    yield lone("Crop", IMAGE, opset=7, border=[1, 2, 0, 0], scale=[1, 3])
    yield lone("DynamicSlice", IMAGE, integers(1, -4), integers(99, -1), integers(2, 3), opset=9)
    yield lone("DynamicSlice", X, np.int32([1]), np.int32([2]), opset=9)
    yield lone("ThresholdedRelu", X, opset=7, alpha=0.2)
    yield lone("MeanVarianceNormalization", floats(2, 3, 2, 2), opset=7)
    flags = {"across_channels": 1, "normalize_variance": 0}
    yield lone("MeanVarianceNormalization", floats(2, 3, 2, 2), opset=8, **flags)


def lax_files():
    def case(name, text, *opsets):
        return pytest.param(parsed(text, *opsets), {"x": X}, id=name)

    ports = "(float[2,3] x) => (float[2,3] y)"
    one, two = "k = Constant <value = float {1}> ()", "k = Constant <value = float {2}> ()"
    add = "y = Add (x, k)"
    yield case("last_initializer", f"{ports} <float k = {{1}}, float k = {{2}}> {{ {add} }}")
    yield case("last_constant", f"{ports} {{ {one} {two} {add} }}")
    yield case("constant_over_initializer", f"{ports} <float k = {{1}}> {{ {two} {add} }}")
    twice = "(float[2,3] x, float k, float k) => (float[2,3] y) <float k = {1}, float k = {1}>"
    yield case("default_twice", f"{twice} {{ {add} }}")
    softmax = f"{ports} {{ y = Softmax <axis = 0> (x) }}"
    yield case("last_import", softmax, '"" : 0, "" : 13, "ai.onnx" : 11')
    yield case("no_import", softmax, '"ai.onnx.ml" : 1')
    binarize = f"{ports} {{ y = ai.onnx.ml.Binarizer (x) }}"
    yield case("unused_import", binarize, '"" : 0, "ai.onnx.ml" : 1')
    yield case("negative_sizes", "(float[-2,-3] x) => (float[-6,3] y) { y = Neg (x) }")
    yield case("endless_size", f"(float[2,3] x) => (float[2,{2**63 - 1}] y) {{ y = Neg (x) }}")
    yield case("tool_note", f"{ports} {{ y = Elu <__layer = 3, alpha = 0.5> (x) }}")


@pytest.mark.parametrize(
    ("proto", "inputs"),
    [
        *empty_arguments(),
        *repeated_axes(),
        *empty_parts(),
        *short_pools(),
        *withdrawn_operators(),
        *lax_files(),
    ],
)
def test_it_gives_what_onnxruntime_gives(onnxrun, tmp_path, proto, inputs):
    assert_gives(onnxrun, tmp_path, proto, (inputs, by_onnxruntime(proto, inputs)))


def test_a_scalar_input_takes_any_shape(onnxrun, tmp_path):
    proto = parsed("(float x) => (float y) { y = Neg (x) }")
    feeds = [{"x": np.full(shape, 2, np.float32)} for shape in [(), (1,), (3,), (1, 1), (2, 0), ()]]
    assert_gives(onnxrun, tmp_path, proto, *((feed, by_onnxruntime(proto, feed)) for feed in feeds))


def test_parts_that_fit_share_a_plan_whether_or_not_they_are_empty(onnxrun, tmp_path):
    proto = parsed("(float[m,3] a, float[n,3] b) => (float[] y) { y = Concat <axis = 0> (a, b) }")
    feeds = [{"a": floats(rows, 3), "b": X} for rows in (4, 0, 5)]
    runs = [(feed, [np.concatenate(list(feed.values()))]) for feed in feeds]
    assert assert_gives(onnxrun, tmp_path, proto, *runs)["compiles"] == 1


def test_each_mix_of_empty_parts_gets_its_own_shape(onnxrun, tmp_path):
    proto = parsed("(float[m,p] a, float[n,q] b) => (float[] y) { y = Concat <axis = 0> (a, b) }")
    shapes = [((0, 1), (2, 3)), ((0, 1), (0, 3)), ((2, 4), (0, 3)), ((0, 1), (2, 3))]
    feeds = [{"a": floats(*a), "b": floats(*b)} for a, b in shapes]
    for name, order in [("forward", feeds), ("backward", feeds[1:])]:
        runs = [(feed, by_onnxruntime(proto, feed)) for feed in order]
        assert_gives(onnxrun, tmp_path / name, proto, *runs)


@pytest.mark.parametrize("pool", ["MaxPool", "AveragePool"])
def test_a_pool_with_no_window_has_a_zero_gradient(onnxrun, tmp_path, pool):
    nodes = [
        node(pool, "x", "pooled", kernel_shape=[5, 2]),
        node("ReduceSum", "pooled", "sum"),
        gradient("x", "sum", "y"),
    ]
    inputs = {"x": IMAGE}
    assert_gives(onnxrun, tmp_path, model(nodes, inputs), (inputs, [np.zeros_like(IMAGE)]))


def test_a_repeated_weight_is_trained_and_saved_as_one(onnxrun, tmp_path):
    proto = model([node("MatMul", "x w")], {"x": X}, weights={"w": floats(3, 2)})
    proto.graph.initializer.append(proto.graph.initializer[0])
    proto.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("y", 1, [2, 2]))
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "y.npy", X[:, :2])
    trained = tmp_path / "trained.onnx"
    data = "-i", tmp_path / "x.npy", "--target", tmp_path / "y.npy"
    result = onnxrun("train", save(tmp_path, proto), *data, "--loss", "mse", "-o", trained)
    assert result.returncode == 0, result.stderr
    saved = onnx.load(trained)
    weight = numpy_helper.to_array(saved.graph.initializer[-1])
    assert not np.array_equal(weight, floats(3, 2))
    assert_gives(onnxrun, tmp_path / "again", saved, ({"x": X}, [X @ weight]))


def refusal(cause, *arguments, **options):
    proto, inputs = lone(*arguments, **options).values
    shaped = model(proto.graph.node, inputs, opset=proto.opset_import[0].version)
    return pytest.param(shaped, cause, id=cause)


@pytest.mark.parametrize(
    ("proto", "cause"),
    [
        refusal('unknown attribute "_alpha"', "Elu", X, _alpha=0.5),
        refusal('unknown attribute "stride"', "Conv", IMAGE, WEIGHT, stride=[]),
        refusal("kernel_shape is empty", "MaxPool", IMAGE, kernel_shape=[]),
        refusal("the window spans 6", "MaxPool", IMAGE, kernel_shape=[6, 1]),
        refusal("the window spans 5", "Conv", IMAGE, floats(1, 2, 5, 1)),
        refusal("cannot join", "Concat", X, floats(3, 0), axis=0),
        refusal("named twice", "Transpose", X, perm=[0, 0]),
        refusal("does not lie within axis 2", "Crop", IMAGE, opset=7, border=[0, 3, 0, 2]),
        refusal("there are 2 channels", "ImageScaler", IMAGE, opset=7, bias=[1.0]),
    ],
)
def test_what_has_no_clear_meaning_is_still_refused(onnxrun, tmp_path, proto, cause):
    assert_refused(onnxrun, save(tmp_path, proto), cause)


def test_the_mean_of_nothing_is_zero_as_an_empty_bag_of_embeddings_needs(onnxrun, tmp_path):
    proto = parsed(
        "(float[n,3] x) => (float[1,3] y)"
        "{ a = Constant <value_ints = [0]> () y = ReduceMean (x, a) }"
    )
    means = [({"x": X}, [X.mean(0, keepdims=True)]), ({"x": X[:0]}, [np.zeros((1, 3), "f4")])]
    assert_gives(onnxrun, tmp_path, proto, *means)
