"""Two graphs that differ in one attribute never share a node or a plan.

The operators come from the program's own table, and their attributes from every version of their
ONNX schemas, so an attribute with neither a pair nor a reason to have none fails the test.
"""

import importlib
import json
import pkgutil

import attribute_pairs
import numpy as np
import pytest
from attribute_pairs import Pair
from onnx import defs, helper, numpy_helper
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema
from small_models import (
    MICROSOFT,
    TRAINING,
    assert_gives,
    floats,
    graph,
    integers,
    model,
    node,
    save,
)

FAMILIES = [
    importlib.import_module(f"attribute_pairs.{found.name}")
    for found in pkgutil.iter_modules(attribute_pairs.__path__)
]
PAIRS = [pair for family in FAMILIES for pair in family.PAIRS]
WITHOUT_PAIR = {key for family in FAMILIES for key in family.WITHOUT_PAIR}
SQUARE = floats(4, 4) * 2

each_pair = pytest.mark.parametrize("pair", PAIRS, ids=lambda p: f"{p.operator}-{p.attribute}")


@pytest.fixture(scope="module")
def schemas(onnxrun):
    """Every version of each operator in the program's table."""
    rows = json.loads(onnxrun("ops", "--json").stdout)["operators"]
    last_opsets = {(row["domain"], row["name"]): row["last_opset"] for row in rows}
    known = defs.get_all_schemas_with_history()
    standard = {(schema.domain, schema.name) for schema in known}
    known += [
        item for item in get_all_operator_schema() if (item.domain, item.name) not in standard
    ]
    found = [
        schema
        for schema in known
        if schema.since_version <= last_opsets.get((schema.domain, schema.name), 0)
    ]
    assert {(schema.domain, schema.name) for schema in found} == last_opsets.keys()
    return found


def test_every_attribute_has_a_pair_or_a_reason(schemas):
    attributes = {(schema.name, name) for schema in schemas for name in schema.attributes}
    excused = {key for key in attributes if key in WITHOUT_PAIR or (None, key[1]) in WITHOUT_PAIR}
    assert {(pair.operator, pair.attribute) for pair in PAIRS} == attributes - excused


def example_attribute(name, kind):
    examples = {
        "FLOAT": 1.0,
        "FLOATS": [1.0],
        "INT": 1,
        "INTS": [1],
        "STRING": "x",
        "STRINGS": ["x"],
        "TENSOR": numpy_helper.from_array(SQUARE),
        "TYPE_PROTO": helper.make_tensor_type_proto(1, None),
        "GRAPH": graph([], outputs="x"),
        "SPARSE_TENSOR": helper.make_sparse_tensor(
            numpy_helper.from_array(floats(1)), numpy_helper.from_array(integers(0)), [2]
        ),
    }
    return helper.make_attribute(name, examples[kind.name])


def test_the_table_admits_each_version_with_all_of_its_attributes(onnxrun, tmp_path, schemas):
    """Loading checks a node against its row, and needs no sensible values."""
    for opset in range(1, defs.onnx_opset_version() + 1):
        nodes = []
        for schema in (schema for schema in schemas if schema.since_version == opset):
            for count in {schema.min_input, min(schema.max_input, 9)}:
                outputs = [f"y{len(nodes)}_{i}" for i in range(min(schema.max_output, 9))]
                nodes.append(
                    helper.make_node(schema.name, ["x"] * count, outputs, domain=schema.domain)
                )
                nodes[-1].attribute.extend(
                    example_attribute(name, item.type) for name, item in schema.attributes.items()
                )
        path = save(tmp_path, model(nodes, {"x": SQUARE}, "x", opset=opset))
        result = onnxrun("inspect", path, "--json")
        assert result.stdout, result.stderr
        assert "unsupported operator" not in result.stdout + result.stderr


def differ(a, b):
    if a.shape != b.shape or a.dtype != b.dtype:
        return True
    if a.dtype == object:
        return not np.array_equal(a, b)
    return not np.allclose(a, b, rtol=2e-4, atol=2e-5)


@each_pair
def test_the_two_nodes_of_one_graph_stay_apart(onnxrun, tmp_path, pair):
    first, second = (pair.expected(value) for value in pair.values)
    assert any(map(differ, first, second)), "the pair would not show a mix-up"
    nodes = [pair.node(pair.values[0], "a"), pair.node(pair.values[1], "b")]
    outputs = f"{pair.outputs('a')} {pair.outputs('b')}"
    proto = model(nodes, pair.feeds, outputs, opset=pair.opset)
    assert_gives(onnxrun, tmp_path, proto, (pair.feeds, first + second))


def plans_for_second_branch(onnxrun, folder, pair, values):
    """Runs an If over the two nodes both ways, and counts the plans that the second way adds."""
    branches = {
        name: graph([pair.node(value, name)], outputs=pair.outputs(name))
        for name, value in zip(("then_branch", "else_branch"), values, strict=True)
    }
    runs = [
        (pair.feeds | {"choice": np.array(choice)}, pair.expected(value))
        for choice, value in zip((True, False), values, strict=True)
    ]
    outputs = pair.outputs("y")
    proto = model(
        [node("If", "choice", outputs, **branches)], runs[0][0], outputs, opset=pair.opset
    )
    proto.opset_import.extend(helper.make_opsetid(domain, 1) for domain in (MICROSOFT, TRAINING))
    one_way = assert_gives(onnxrun, folder / "one", proto, runs[0])
    both_ways = assert_gives(onnxrun, folder / "both", proto, *runs, runs[0])
    return both_ways["compiles"] - one_way["compiles"]


@each_pair
def test_the_two_graphs_get_a_plan_each(onnxrun, tmp_path, pair):
    assert plans_for_second_branch(onnxrun, tmp_path, pair, pair.values) >= 1


def test_graphs_that_do_not_differ_do_share_a_plan(onnxrun, tmp_path):
    """Without this, the test above would pass with no plan cache at all."""
    pair = Pair("Elu", "alpha", (0.5, 0.5), [SQUARE])
    assert plans_for_second_branch(onnxrun, tmp_path, pair, pair.values) == 0
