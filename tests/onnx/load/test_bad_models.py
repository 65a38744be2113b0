"""A file that is not a model we can run gets exit status 2, and a message that names the cause."""

import json
import pickle
import struct
from pathlib import Path

import numpy as np
import pytest
from onnx import AttributeProto, TensorProto, helper
from small_models import (
    TRAINING,
    assert_refused,
    call,
    floats,
    function,
    gradient,
    graph,
    integers,
    model,
    node,
    save,
)

DAMAGED = Path(__file__).parents[1] / "cases" / "damaged"
X = {"x": floats(4)}

STORED = {
    "conv_channel_mismatch": ["(Conv)", "3 channels", "[2,5,3,3]"],
    "dims_product_overflows": ['"w"', "overflows"],
    "empty_file": ["is empty"],
    "external_data_missing": ["weights.bin", "No such file"],
    "external_data_parent_path": ["../outside_weights.bin", "outside the model's folder"],
    "git_lfs_pointer": ["Git LFS pointer", "git lfs pull"],
    "graph_cycle": ["has a cycle"],
    "missing_required_attribute": ["(Concat)", '"axis" is missing'],
    "opset_far_in_future": ["opset 9999 is newer"],
    "pytorch_checkpoint": ["PyTorch checkpoint"],
    "raw_data_too_short": ['"w"', "raw_data is too short"],
    "self_recursive_function": ['"Again" is recursive'],
    "truncated_download": ["is truncated"],
    "undefined_input_name": ['"nowhere" is undefined'],
    "unknown_op": ["unsupported operator: NoSuchOp"],
}


@pytest.mark.parametrize("name", sorted(path.parent.name for path in DAMAGED.glob("*/model.onnx")))
def test_stored_case_names_its_cause(onnxrun, name):
    assert_refused(onnxrun, DAMAGED / name / "model.onnx", *STORED[name])


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, contents):
    return varint(number << 3 | 2) + varint(len(contents)) + contents


def with_graph(contents):
    """A model around the bytes of a graph."""
    return b"\x08\x09" + field(7, contents) + field(8, b"\x10\x12")


def nested_ifs(depth):
    """As bytes, since Python's protobuf has a limit on depth of its own."""
    body = graph([node("Neg", "x")]).SerializeToString()
    for _ in range(depth):
        branch = field(5, field(1, b"then_branch") + field(6, body))
        body = field(1, node("If", "c").SerializeToString() + branch)
    return with_graph(body)


def nested_types(depth):
    declared = b""
    for _ in range(depth):
        declared = field(4, field(1, declared))
    return with_graph(field(11, field(1, b"x") + field(2, declared)))


def one_node(*arguments, opset=18, weights=None, inputs=X, **attributes):
    return model([node(*arguments, **attributes)], inputs, weights=weights, opset=opset)


def with_weight(**fields):
    return one_node("Add", "x w", weights={"w": TensorProto(name="w", **fields)})


def changed(proto, change):
    change(proto)
    return proto


def relu(change):
    return changed(one_node("Relu", "x"), change)


def chain_of_functions(length, calls_each):
    def body(index):
        names = ["x", *(f"t{k}" for k in range(calls_each - 1)), "y"]
        return [call(f"F{index + 1}", names[k], names[k + 1]) for k in range(calls_each)]

    functions = [function(f"F{index}", body(index)) for index in range(length)]
    return model(
        [call("F0")], X, functions=[*functions, function(f"F{length}", [node("Neg", "x")])]
    )


def branching(then_branch, else_branch):
    choice = node("If", "c", then_branch=then_branch, else_branch=else_branch)
    return model([choice], X, weights={"c": np.array(True)})


def referring_to(name, kind):
    leaky = node("LeakyRelu", "x")
    leaky.attribute.append(AttributeProto(name="alpha", type=kind, ref_attr_name=name))
    return leaky


SAFETENSORS_HEADER = json.dumps({"w": {"dtype": "F32", "shape": [0], "data_offsets": [0, 0]}})
NEGATE = graph([node("Neg", "x", "n")], outputs="n")

# The model, and what its message must say.
MADE = {
    "html": (b"\n<!DOCTYPE html>\n<html><body>404</body></html>", "HTML"),
    "json": (b'{"error": "Entry not found"}', "JSON text"),
    "text": (b"Invalid username or password.", "plain text"),
    "pickle": (pickle.dumps({"weights": [1.0]}), "Python pickle"),
    "safetensors": (
        struct.pack("<Q", len(SAFETENSORS_HEADER)) + SAFETENSORS_HEADER.encode(),
        "safetensors",
    ),
    "gguf": (b"GGUF\x03\0\0\0" + bytes(32), "GGUF"),
    "zeros": (bytes(4096), "no protobuf field begins at byte 0"),
    "tensor_for_model": (TensorProto(dims=[1], data_type=1).SerializeToString(), "not ONNX"),
    "no_graph": (b"\x08\x09", "no graph"),
    "field_overruns_its_message": (with_graph(b"\x0a\x7f"), "overruns"),
    "graph_twice": (with_graph(b"") + field(7, b""), "graph appears twice"),
    "nul_in_name": (one_node("Relu", "x", name="a\0b"), "NodeProto.name holds a NUL"),
    "ifs_3000_deep": (nested_ifs(3000), "subgraphs are nested too deeply"),
    "types_3000_deep": (nested_types(3000), "nested too deeply"),
    "functions_3000_deep": (chain_of_functions(3000, 1), "nested too deeply"),
    "functions_that_double": (chain_of_functions(50, 2), "expand past the limit"),
    "mutual_recursion": (
        model([call("A")], X, functions=[function("A", [call("B")]), function("B", [call("A")])]),
        "is recursive",
    ),
    "function_twice": (
        model([call("A")], X, functions=[function("A", [node("Neg", "x")])] * 2),
        "duplicate function",
    ),
    "call_with_too_many_inputs": (
        model([call("A", "x x")], X, functions=[function("A", [node("Neg", "x")])]),
        "it has 2 inputs",
    ),
    "call_with_unknown_attribute": (
        model([call("A", gain=2.0)], X, functions=[function("A", [node("Neg", "x")])]),
        'unknown attribute "gain"',
    ),
    "call_without_a_needed_input": (
        model([call("A")], X, functions=[function("A", [node("Add", "x z")], "x z")]),
        "input 1 is required",
    ),
    "reference_of_wrong_type": (
        model(
            [call("A", gain="much")],
            X,
            functions=[
                function("A", [referring_to("gain", AttributeProto.FLOAT)], attributes=["gain"])
            ],
        ),
        '"alpha" must be a float, but is a string',
    ),
    "reference_outside_function": (
        model([referring_to("gain", AttributeProto.FLOAT)], X),
        "outside any function",
    ),
    "no_opset": (relu(lambda m: m.ClearField("opset_import")), "imports no opset"),
    "opset_zero": (one_node("Relu", "x", opset=0), "opset 0 does not exist"),
    "ir_from_the_future": (relu(lambda m: setattr(m, "ir_version", 99)), "IR version 99"),
    "operator_too_new_for_opset": (one_node("Gelu", "x"), "Gelu (which opset 18 does not have)"),
    "no_outputs": (model([node("Relu", "x")], X, outputs=""), "no outputs"),
    "undefined_output": (model([node("Relu", "x")], X, outputs="z"), '"z" is undefined'),
    "output_defined_twice": (
        model([node("Relu", "x"), node("Neg", "x")], X),
        'duplicate name: "y"',
    ),
    "output_hides_input": (model([node("Relu", "x", "x")], X, "x"), 'duplicate name: "x"'),
    "node_reads_itself": (one_node("Relu", "y"), "has a cycle"),
    "cycle_through_subgraph": (
        branching(graph([node("Neg", "y", "n")], outputs="n"), NEGATE),
        "has a cycle",
    ),
    "name_of_sibling_subgraph": (
        branching(graph([node("Neg", "n", "m")], outputs="m"), NEGATE),
        '"n" is undefined',
    ),
    "branch_with_extra_output": (
        branching(graph([node("Neg", "x", "m")], outputs="m x"), NEGATE),
        "then_branch has 0 inputs and 2 outputs",
    ),
    "too_few_inputs": (one_node("Add", "x"), "it has 1 input, but takes 2"),
    "too_many_outputs": (one_node("Relu", "x", "y z"), "it has 2 outputs, but takes 1"),
    "required_input_left_out": (one_node("Add", "_ x"), "input 0 is required"),
    "unknown_attribute": (one_node("Elu", "x", aplha=1.0), 'unknown attribute "aplha"'),
    "attribute_of_other_opset": (one_node("Clip", "x", min=0.0), 'unknown attribute "min"'),
    "attribute_of_wrong_type": (
        one_node("Elu", "x", alpha=1),
        "must be a float, but is an integer",
    ),
    "attribute_twice": (
        changed(
            one_node("Elu", "x", alpha=1.0),
            lambda m: m.graph.node[0].attribute.append(helper.make_attribute("alpha", 2.0)),
        ),
        '"alpha" is given twice',
    ),
    "unknown_mode": (one_node("Gelu", "x", approximate="fast", opset=20), "not one of none, tanh"),
    "axis_out_of_range": (one_node("Softmax", "x", axis=3), "axis 3"),
    "wrong_element_type": (one_node("Sigmoid", "x", inputs={"x": integers(1)}), "must be floating"),
    "zero_stride": (
        one_node("MaxPool", "x", inputs={"x": floats(1, 1, 4)}, kernel_shape=[2], strides=[0]),
        "strides has the entry 0",
    ),
    "zero_step": (
        one_node("Slice", "x z z z z", weights={"z": integers(0)}),
        "a step is zero",
    ),
    "negative_reshape": (
        one_node("Reshape", "x s", weights={"s": integers(-2, -2)}),
        "negative size -2",
    ),
    "negative_constant_shape": (
        one_node("ConstantOfShape", "s", weights={"s": integers(-3)}),
        "negative size -3",
    ),
    "negative_weight_size": (with_weight(data_type=1, dims=[-4]), "negative size -4"),
    "input_size_overflows": (model([node("Relu", "x")], X, shapes={"x": [2**40] * 2}), "overflows"),
    "raw_data_too_long": (with_weight(data_type=1, dims=[4], raw_data=bytes(20)), "too long"),
    "float_data_too_short": (with_weight(data_type=1, dims=[4], float_data=[1]), "too short"),
    "no_data_for_huge_weight": (with_weight(data_type=7, dims=[2**40]), "has 0 elements"),
    "data_of_another_type": (
        with_weight(data_type=6, dims=[1], float_data=[1]),
        "declared as int32, but holds float32",
    ),
    "no_such_element_type": (with_weight(data_type=99, dims=[4]), "99 is not an element type"),
    "string_weight": (with_weight(data_type=8, string_data=[b"a"]), "float32 and string"),
    "cast_to_complex": (one_node("Cast", "x", to=TensorProto.COMPLEX64), "is not supported"),
    "sparse_input": (
        relu(lambda m: m.graph.input.append(helper.make_sparse_tensor_value_info("s", 1, [1]))),
        'input "s": sparse and opaque values are not supported',
    ),
    "dropout_of_everything": (
        one_node("Dropout", "x r t", weights={"r": np.array(1, np.float32), "t": np.array(True)}),
        "below 1, but is 1",
    ),
    "random_integers": (one_node("RandomNormalLike", "x", dtype=7), "floating-point type"),
    "scatter_of_too_few_updates": (
        one_node("ScatterND", "x i u", weights={"i": integers([0], [1]), "u": floats(1)}),
        "the updates are [1], but the indices call for [2]",
    ),
    "labels_of_another_length": (
        one_node("SoftmaxCrossEntropyLoss", "s t", weights={"s": floats(3, 2), "t": integers(0)}),
        "the labels [1] do not suit the input [3,2]",
    ),
    "transposed_convolution_cropped_away": (
        one_node("ConvTranspose", "w w", weights={"w": floats(1, 1, 2)}, pads=[2, 2]),
        "the pads are larger than the result",
    ),
    "optimizer_without_its_moments": (
        one_node("Adam", "x x x x", domain=TRAINING),
        "n tensors need 2 + 4n and 3n",
    ),
    "gradient_of_an_unknown_tensor": (model([gradient("x", "z", "y")], X), 'y names "z"'),
    "gradient_of_itself": (model([gradient("x", "y", "y")], X), "this node's own outputs"),
    "gradient_with_too_many_inputs": (model([gradient("x", "x", "y", at="x x")], X), "2 inputs"),
    "gradient_by_integers": (
        model([gradient("i", "x", "y")], X, weights={"i": integers(1)}),
        "input 0 is int64, which has no gradient",
    ),
}


@pytest.mark.parametrize("name", MADE)
def test_made_case_names_its_cause(onnxrun, tmp_path, name):
    proto, cause = MADE[name]
    assert_refused(onnxrun, save(tmp_path, proto), cause)


def test_all_unsupported_operators_are_named_at_once(onnxrun, tmp_path):
    inner = graph([node("InBranch", "x", "n")], outputs="n")
    nodes = [
        node("First", "x", "a"),
        node("First", "a", "b"),
        node("Foreign", "b", "c", domain="com.example"),
        node("If", "c", "d", then_branch=inner, else_branch=NEGATE),
        call("A", "d"),
    ]
    proto = model(nodes, X, functions=[function("A", [node("InFunction", "x")])])
    message = assert_refused(
        onnxrun, save(tmp_path, proto), "First, InBranch, InFunction, com.example.Foreign"
    )
    assert message.count("First") == 1


def test_a_list_too_long_for_a_message_says_how_many_are_left(onnxrun, tmp_path):
    nodes = [node(f"Unknown{index:04}", "x", f"y{index}") for index in range(2000)]
    message = assert_refused(onnxrun, save(tmp_path, model(nodes, X, "y0")), "Unknown0000")
    assert f"and {2000 - message.count('Unknown')} more" in message


def test_a_model_cut_at_any_byte_is_refused(onnxrun, tmp_path):
    whole = one_node("Add", "x w", weights={"w": floats(4)}).SerializeToString()
    for length in range(1, len(whole)):
        assert_refused(onnxrun, save(tmp_path, whole[:length]), "truncated")
