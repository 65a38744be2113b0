"""Valid models in every form that the loader and the tracer must follow."""

import gzip
import resource

import ml_dtypes
import numpy as np
import pytest
from onnx import AttributeProto, helper
from small_models import (
    assert_gives,
    call,
    floats,
    function,
    graph,
    integers,
    model,
    node,
    save,
    write_data_sets,
)

X = floats(4)
INPUTS = {"x": X}
TYPES = [np.float32, np.float64, np.float16, ml_dtypes.bfloat16, np.bool_]
TYPES += [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]


def test_a_gzipped_model_runs(onnxrun, tmp_path):
    proto = model([node("Add", "x w")], INPUTS, weights={"w": X})
    assert_gives(onnxrun, tmp_path, gzip.compress(proto.SerializeToString()), (INPUTS, [X + X]))


@pytest.mark.parametrize("dtype", TYPES, ids=lambda dtype: dtype.__name__)
def test_typed_data_fields_hold_the_same_as_raw_data(onnxrun, tmp_path, dtype):
    if np.issubdtype(dtype, np.integer):
        array = np.array([np.iinfo(dtype).min, 1, np.iinfo(dtype).max], dtype)
    else:
        array = np.array([-1.5, 0, 3], dtype)
    element_type = helper.np_dtype_to_tensor_dtype(array.dtype)
    weight = helper.make_tensor("w", element_type, [3], array)
    assert not weight.raw_data
    proto = model([node("Identity", "w")], weights={"w": weight})
    assert_gives(onnxrun, tmp_path, proto, ({}, [array]))


def test_any_byte_but_zero_is_a_true_bool(onnxrun, tmp_path):
    weight = helper.make_tensor("w", 9, [3], b"\x00\x01\xff", raw=True)
    proto = model([node("Cast", "w", to=7)], weights={"w": weight})
    assert_gives(onnxrun, tmp_path, proto, ({}, [integers(0, 1, 1)]))


def test_the_first_ir_versions_had_no_opsets_and_no_attribute_types(onnxrun, tmp_path):
    proto = model([node("LeakyRelu", "x", alpha=0.5)], INPUTS)
    proto.ir_version = 1
    proto.ClearField("opset_import")
    proto.graph.node[0].attribute[0].ClearField("type")
    assert_gives(onnxrun, tmp_path, proto, (INPUTS, [np.where(X < 0, X / 2, X)]))


def test_the_default_domain_may_be_spelled_out(onnxrun, tmp_path):
    proto = model([node("Neg", "x", domain="ai.onnx")], INPUTS, shapes={"x": [-1]})
    proto.opset_import[0].domain = "ai.onnx"
    assert_gives(onnxrun, tmp_path, proto, (INPUTS, [-X]))


def test_100000_nodes_in_reverse_order_are_sorted(onnxrun, tmp_path):
    count = 100_000
    nodes = [node("Neg" if i % 2 else "Abs", f"t{i}", f"t{i + 1}") for i in range(count)]
    proto = model(nodes[::-1], {"t0": X}, f"t{count}")
    assert_gives(onnxrun, tmp_path, proto, ({"t0": X}, [-abs(X)]))


def test_nodes_that_no_output_needs_are_not_traced(onnxrun, tmp_path):
    nodes = [node("Reshape", "x s", "impossible"), node("Neg", "x")]
    proto = model(nodes, INPUTS, weights={"s": integers(5)})
    assert_gives(onnxrun, tmp_path, proto, (INPUTS, [-X]))


def test_a_subgraph_may_read_a_node_that_comes_after_it(onnxrun, tmp_path):
    late = graph([], outputs="late")
    own = graph([node("Mul", "x late", "m")], outputs="m", weights={"late": np.float32(3)})
    inputs = {"x": X, "c": np.array(True)}
    nodes = [node("If", "c", then_branch=late, else_branch=own), node("Neg", "x", "late")]
    other = inputs | {"c": np.array(False)}
    assert_gives(onnxrun, tmp_path, model(nodes, inputs), (inputs, [-X]), (other, [3 * X]))


def with_reference(owner, name, kind, reference):
    owner.attribute.append(AttributeProto(name=name, type=kind, ref_attr_name=reference))
    return owner


def test_attributes_pass_through_calls_and_fall_back_on_defaults(onnxrun, tmp_path):
    def leaky():
        return with_reference(node("LeakyRelu", "x"), "alpha", AttributeProto.FLOAT, "slope")

    functions = [
        function("Plain", [leaky()], attributes=["slope"]),
        function("Half", [leaky()], attribute_protos=[helper.make_attribute("slope", 0.5)]),
        function(
            "Outer",
            [with_reference(call("Half"), "slope", AttributeProto.FLOAT, "gain")],
            attributes=["gain"],
        ),
    ]
    nodes = [
        call("Plain", "x", "a"),
        call("Half", "x", "b"),
        call("Outer", "x", "c", gain=2.0),
        call("Outer", "x", "d"),
    ]
    expected = [np.where(X < 0, X * np.float32(slope), X) for slope in (0.01, 0.5, 2, 0.5)]
    proto = model(nodes, INPUTS, "a b c d", functions=functions)
    assert_gives(onnxrun, tmp_path, proto, (INPUTS, expected))


def test_a_reference_reaches_a_constant_inside_a_branch(onnxrun, tmp_path):
    constant = with_reference(
        node("Constant", "", "k"), "value_floats", AttributeProto.FLOATS, "by"
    )
    branch = graph([constant, node("Add", "x k", "s")], outputs="s")
    body = [node("If", "c", then_branch=branch, else_branch=graph([], outputs="x"))]
    inputs = {"x": X, "c": np.array(True)}
    proto = model(
        [call("Shift", "x c", by=X.tolist())],
        inputs,
        functions=[function("Shift", body, "x c", attributes=["by"])],
    )
    assert_gives(onnxrun, tmp_path, proto, (inputs, [X + X]))


def test_a_call_may_leave_out_inputs_and_outputs(onnxrun, tmp_path):
    body = [node("Clip", "x low high", "clipped"), node("Neg", "x", "negated")]
    both = function("Both", body, "x low high", "negated clipped")
    nodes = [call("Both", "x _ zero", "_ a"), call("Both", "x zero", "_ b"), call("Both", "x", "c")]
    proto = model(nodes, INPUTS, "a b c", {"zero": np.float32(0)}, functions=[both])
    assert_gives(onnxrun, tmp_path, proto, (INPUTS, [np.minimum(X, 0), np.maximum(X, 0), -X]))


def test_overloads_of_a_function_are_told_apart(onnxrun, tmp_path):
    functions = [function("F", [node(name, "x")], overload=name) for name in ("Neg", "Abs")]
    nodes = [call("F", "x", "a", overload="Neg"), call("F", "x", "b", overload="Abs")]
    proto = model(nodes, INPUTS, "a b", functions=functions)
    assert_gives(onnxrun, tmp_path, proto, (INPUTS, [-X, abs(X)]))


def test_the_deepest_nesting_allowed_fits_a_small_stack(onnxrun, tmp_path):
    inner = graph([call("F0", "x", "v0")], outputs="v0")
    for level in range(1, 32):
        other = graph([], outputs="x")
        choice = node("If", "c", f"v{level}", then_branch=inner, else_branch=other)
        inner = graph([choice], outputs=f"v{level}")
    functions = [function(f"F{i}", [call(f"F{i + 1}")]) for i in range(32)]
    functions.append(function("F32", [node("Neg", "x")]))
    inputs = {"x": X, "c": np.array(True)}
    path = save(tmp_path, model(inner.node, inputs, "v31", functions=functions))
    write_data_sets(tmp_path, [(inputs, [-X])])

    def limit_stack():
        resource.setrlimit(resource.RLIMIT_STACK, (192 << 10, 192 << 10))

    result = onnxrun("validate", path, preexec_fn=limit_stack)
    assert result.returncode == 0, result.stdout + result.stderr
