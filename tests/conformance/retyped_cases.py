"""Small cases of each ai.onnx operator, which can be given another type for one type parameter."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import onnx
from onnx import TensorProto, defs, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

OPSET = defs.onnx_opset_version()
DTYPES = {
    name.lower(): helper.tensor_dtype_to_np_dtype(kind)
    for name, kind in TensorProto.DataType.items()
    if kind
}
kind_of = helper.np_dtype_to_tensor_dtype

# They do not give for a number in one type what they give for it in another.
CONVERSIONS = {"BitCast", "Cast", "CastLike", "DequantizeLinear", "QuantizeLinear"}

# The attribute that chooses a type which no input has.
TYPE_ATTRIBUTES = ("to", "dtype", "output_datatype", "output_dtype", "stash_type", "value")


def is_common_float(dtype):
    return dtype.name in ("float16", "bfloat16", "float32", "float64")


def is_common_integer(dtype):
    return dtype.type.__module__ == "numpy" and dtype.kind in "iu"


def written_as(numbers, dtype):
    """Zero is the empty string, and strings have the order of small numbers."""
    if numbers.dtype == dtype or (dtype.kind == "O" and numbers.dtype.kind == "U"):
        return numbers.astype(dtype)
    if dtype.kind == "O":
        return np.vectorize(lambda n: f"{n:g}" if n else "", [object])(numbers)
    if dtype.kind == "c" and numbers.dtype.kind != "c":
        return np.asarray(numbers * np.where(numbers == 2, 1j, 1 - 0.5j), dtype)
    is_compact = not (is_common_integer(dtype) or dtype.kind in "Ocb" or dtype == np.float64)
    return np.asarray(numbers.astype(np.float32) if is_compact else numbers).astype(dtype)


def numbers_for(original, dtype):
    """Values that the type holds: the original ones if it can, or else small whole numbers."""
    if original.dtype == dtype:
        return original
    if is_common_float(dtype) and is_common_float(original.dtype):
        return original.astype(np.float32).astype(dtype).astype(original.dtype)
    is_real = dtype.kind not in "Oc" and original.dtype.kind not in "Oc"
    if is_real and np.array_equal(written_as(original, dtype).astype(float), original):
        return original
    choices = {"bool": [1, 0, 0], "int2": [1, 0, 0], "float8_e8m0fnu": [1, 2, 4]}
    numbers = np.resize(np.float32(choices.get(dtype.name, [1, 3, 2])), original.shape)
    keeps_zeros = dtype.name != "float8_e8m0fnu"
    return np.where(keeps_zeros & (original == 0), np.float32(0), numbers)


@dataclass(frozen=True)
class Case:
    """The operator is that of the node at `place`. `typed` lists the inputs of each parameter.

    `formula` gives the output from the inputs, where ONNX's evaluator cannot.
    """

    nodes: list
    inputs: dict
    typed: dict = field(default_factory=dict)
    place: int = 0
    formula: Callable | None = None

    @property
    def node(self):
        return self.nodes[self.place]

    @property
    def schema(self):
        return defs.get_schema(self.node.op_type)

    def listed_types(self, parameter):
        (rule,) = (r for r in self.schema.type_constraints if r.type_param_str == parameter)
        return {re.findall(r"\((\w+)\)", text)[0] for text in rule.allowed_type_strs}

    def model(self):
        inputs = [
            helper.make_tensor_value_info(name, kind_of(x.dtype), x.shape)
            for name, x in self.inputs.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(n) for n in self.nodes[-1].output if n]
        graph = helper.make_graph(self.nodes, "g", inputs, outputs)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)])

    @property
    def opset(self):
        return self.schema.since_version if len(self.nodes) == 1 else OPSET

    def evaluate(self):
        if self.formula:
            return [np.asarray(self.formula(**self.inputs))]
        if self.node.op_type == "Resize" and self.inputs[self.node.input[0]].dtype.kind == "c":
            return [self.evaluate_by_parts()]
        return [np.asarray(y) for y in ReferenceEvaluator(self.model()).run(None, self.inputs)]

    def evaluate_by_parts(self):
        """The evaluator drops imaginary parts. What fills the outside of a crop is real."""
        name = self.node.input[0]
        x = self.inputs[name]
        real, imaginary, filler = (
            replace(self, inputs=self.inputs | {name: part}).evaluate()[0]
            for part in (x.real, x.imag, np.zeros_like(x.real))
        )
        return real + 1j * (imaginary - filler)

    def with_type_attribute(self, dtype):
        name = next(name for name in TYPE_ATTRIBUTES if name in self.schema.attributes)
        setting = kind_of(dtype)
        if name == "value":
            setting = numpy_helper.from_array(written_as(np.float32([1]), dtype))
        kept = [item for item in self.node.attribute if item.name != name]
        node = helper.make_node(self.node.op_type, self.node.input, self.node.output)
        node.attribute.extend([*kept, helper.make_attribute(name, setting)])
        return replace(self, nodes=[node, *self.nodes[1:]])

    def depends_on_type(self, dtype):
        """Whether the result is other than the one in the original type, converted."""
        operator = self.node.op_type
        if dtype.kind == "O":
            return any(item.s == b"add" for item in self.node.attribute)
        if is_common_integer(dtype):
            return operator != "GridSample"
        is_mask = operator == "Attention" and dtype.kind == "b"
        return operator in CONVERSIONS or dtype.kind == "c" or is_mask

    def retyped(self, parameter, dtype):
        """The new case, and one with the same values in types that ONNX's evaluator handles."""
        names = self.typed[parameter]
        # BitCast needs two types of one width.
        is_bit_cast = self.node.op_type == "BitCast"
        case = self.with_type_attribute(dtype) if is_bit_cast or not names else self
        if "value" in self.schema.attributes and not names:
            return case, case
        names = self.node.input if is_bit_cast else names
        numbers = {name: numbers_for(self.inputs[name], dtype) for name in names}
        arrays = {name: written_as(x, dtype) for name, x in numbers.items()}
        case = replace(case, inputs=self.inputs | arrays)
        stand_in = replace(self, inputs=self.inputs | numbers)
        return case, case if self.depends_on_type(dtype) else stand_in

    def output_types(self):
        """None where it is not known. An input of the same parameter outranks ONNX's inference."""
        inferred = onnx.shape_inference.infer_shapes(self.model()).graph.output
        kinds = (port.type.tensor_type.elem_type for port in inferred)
        types = [helper.tensor_dtype_to_np_dtype(kind) if kind else None for kind in kinds]
        if len(self.nodes) == 1:
            formals = (
                f for f, name in zip(self.schema.outputs, self.node.output, strict=False) if name
            )
            for index, formal in enumerate(formals):
                for name in self.typed.get(formal.type_str, []):
                    types[index] = self.inputs[name].dtype
        return types


def single(node, inputs, formula=None):
    """A parameter with no inputs is one that an attribute chooses."""
    schema = defs.get_schema(node.op_type)
    typed = {}
    for rule in schema.type_constraints:
        parameter = rule.type_param_str
        formal = [item.type_str for item in schema.inputs]
        names = [
            name
            for index, name in enumerate(node.input)
            if name and formal[min(index, len(formal) - 1)] == parameter
        ]
        is_chosen = parameter not in formal and set(TYPE_ATTRIBUTES) & set(schema.attributes)
        if names or is_chosen:
            typed[parameter] = names
    return Case([node], inputs, typed, formula=formula)


def read_official_case(folder):
    """None unless it is one ai.onnx node on tensors, in the operator's latest form."""
    proto = onnx.load(folder / "model.onnx")
    graph = proto.graph
    node = graph.node[0]
    if len(graph.node) > 1 or node.domain or any(item.HasField("g") for item in node.attribute):
        return None
    if not all(port.type.HasField("tensor_type") for port in [*graph.input, *graph.output]):
        return None
    schema = defs.get_schema(node.op_type)
    if proto.opset_import[0].version < schema.since_version or schema.deprecated:
        return None
    paths = (folder / f"test_data_set_0/input_{i}.pb" for i in range(len(graph.input)))
    arrays = (numpy_helper.to_array(onnx.load_tensor(path)) for path in paths)
    return single(node, {port.name: x for port, x in zip(graph.input, arrays, strict=True)})


def node(operator, inputs, outputs="y", **attributes):
    return helper.make_node(operator, inputs.split(), outputs.split(), **attributes)


def body(inputs, outputs):
    """Its outputs are copies of these values."""
    copies = [node("Identity", name, f"copy_{i}") for i, name in enumerate(outputs.split())]
    ports = helper.make_empty_tensor_value_info
    return helper.make_graph(
        copies, "body", [ports(n) for n in inputs.split()], [ports(n.output[0]) for n in copies]
    )


def container_cases():
    x = np.arange(6, dtype=np.float32).reshape(3, 2)
    given = {"x": x, "one": np.array(1), "yes": np.array(True)}
    pair = node("SequenceConstruct", "x x", "s")
    joined = node("ConcatFromSequence", "t", axis=0)
    wrapped = node("Optional", "x", "o")
    graphs = [
        ("T", 0, [pair, node("SequenceAt", "s one")]),
        ("T", 1, [pair, node("SequenceAt", "s one")]),
        ("S", 1, [pair, node("ConcatFromSequence", "s", axis=1)]),
        ("S", 1, [pair, node("SequenceLength", "s")]),
        ("S", 1, [pair, node("SequenceErase", "s one", "t"), joined]),
        ("T", 1, [pair, node("SequenceInsert", "s x one", "t"), joined]),
        ("S", 1, [pair, node("SequenceMap", "s", "t", body=body("a", "a")), joined]),
        ("T", 0, [node("SplitToSequence", "x", "t"), joined]),
        ("O", 1, [wrapped, node("OptionalHasElement", "o")]),
        ("V", 0, [node("If", "yes", then_branch=body("", "x"), else_branch=body("", "x"))]),
        ("V", 0, [node("Loop", "one yes x", body=body("i go a", "go a"))]),
        ("V", 0, [node("Scan", "x", body=body("a", "a"), num_scan_inputs=1)]),
    ]
    for parameter, place, nodes in graphs:
        positions = {"I": ["one"]} if place and "one" in nodes[place].input else {}
        yield Case(nodes, given, {parameter: ["x"]} | positions, place)
    for place in (0, 1):
        nodes = [wrapped, node("OptionalGetElement", "o")]
        yield Case(nodes, {"x": x}, {"V": ["x"]}, place, formula=lambda x: x)
    yield Case([node("SplitToSequence", "x one", "t"), joined], given, {"I": ["one"]})
    yield Case([node("SequenceEmpty", "", "s"), node("SequenceLength", "s")], {}, {"S": []})


def made_up_cases():
    """For operators with no official case, or none whose values suit every type."""
    x = np.float32([[1, 2], [4, 1]])
    image = {"x": x[None, None]}
    one, half = np.array(1, np.float32), np.array(0.5, np.float32)
    zero = np.array(0, np.uint8)
    yield from container_cases()
    yield single(node("Cast", "x", to=TensorProto.FLOAT), {"x": x})
    yield single(node("CastLike", "x like"), {"x": x, "like": one})
    yield single(node("DFT", "x length"), {"x": x[..., None], "length": np.array(2)})
    yield single(node("GlobalLpPool", "x", p=1), image, lambda x: x.sum((2, 3), keepdims=True))
    pooling = node("MaxRoiPool", "x box", pooled_shape=[2, 2])
    yield single(pooling, image | {"box": np.float32([[0, 0, 0, 1, 1]])}, lambda x, box: x)

    scaling = {"scale": one, "zero": zero}
    yield single(node("QuantizeLinear", "x scale zero"), {"x": x} | scaling)
    restoring = node("DequantizeLinear", "x scale", output_dtype=TensorProto.FLOAT)
    yield single(restoring, {"x": x.astype(np.uint8), "scale": half})
    factors = {"a": np.uint8([[1, 2]]), "b": np.uint8([[2], [1]])}
    factors |= {"scale": one, "a0": zero, "b0": zero, "y0": zero}
    product = node("QLinearMatMul", "a scale a0 b scale b0 scale y0")
    yield single(product, factors, lambda a, b, **_: a.astype(float) @ b.astype(float))

    # These leave nothing to chance.
    dropping = {"x": x, "ratio": half, "training": np.array(True)}
    yield single(node("Dropout", "x ratio training", seed=1), dropping)
    yield single(node("Bernoulli", "x"), {"x": np.float32([0, 1, 1])}, lambda x: x)
    yield single(node("Multinomial", "x"), {"x": np.float32([[0, 100]])}, lambda x: [[1]])
    yield single(node("RandomNormal", "", mean=2.0, scale=0.0, shape=[3]), {})
    yield single(node("RandomUniform", "", low=2.0, high=2.0, shape=[3]), {})
    yield single(node("RandomNormalLike", "x", mean=2.0, scale=0.0, dtype=1), {"x": x})
    yield single(node("RandomUniformLike", "x", low=2.0, high=2.0, dtype=1), {"x": x})
