"""Grows a graph node by node, so that it is valid at the sizes of each of several runs.

ONNX's own schemas and shape inference judge each node, so the engine has no say in what it is
tested on. A size is a tuple with an entry for each run.
"""

import functools
import math
import random
from dataclasses import dataclass

import numpy as np
from graph_case import Case, declared_shape, names_read
from onnx import checker, defs, helper, numpy_helper, shape_inference

RUNS = 4
MOST_ELEMENTS = 12000
# Mostly small, and otherwise on either side of a vector's or a tile's width.
SIZES = (1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 6, 7, 8, 9, 15, 16, 17, 24, 32, 33, 49, 64, 67)
OPSETS = (7, 9, 10, 11, 12, 13, 13, 14, 16, 17, 17, 18, 18, 19, 20, 20, 21, 22, 23, 23, 24)
FLOATS = (np.float32, np.float16, np.float64)
TYPES = (*FLOATS, np.int64, np.int32, np.int16, np.int8, np.uint8, np.uint32, np.bool_)
SPECIALS = (np.nan, np.inf, -np.inf, 0.0, -0.0)
EXTREMES = (100, -100, 20, -20, 3000, -3000, 1e-4, -1e-7)
# Past the blocks in which kernels take a sum or a row of keys.
LONG_SIZES = (129, 260, 515, 1030)
AT_LEAST_1, AT_LEAST_2, IMAGES = range(1, 7), range(2, 7), (3, 4, 4, 4, 5)

# Functions that add nodes to a Builder, each as many times over as it should be chosen.
RECIPES = []


class UnsuitableError(Exception):
    """A recipe does not fit the values or the opset at hand."""


def require(condition):
    if not condition:
        raise UnsuitableError


def recipe(weight):
    def register(function):
        RECIPES.extend([function] * weight)
        return function

    return register


def fixed(size):
    return size if isinstance(size, tuple) else (size,) * RUNS


def at_run(shape, run):
    return [fixed(size)[run] for size in shape]


def is_small(shape):
    """An empty tensor counts as it would with its zeros reduced away."""
    return all(
        math.prod(max(size, 1) for size in at_run(shape, run)) <= MOST_ELEMENTS
        for run in range(RUNS)
    )


@dataclass(frozen=True)
class Value:
    name: str
    dtype: np.dtype
    shape: tuple

    @property
    def rank(self):
        return len(self.shape)

    def static(self, axis):
        """The size of an axis that must be the same in every run, and not zero."""
        sizes = set(self.shape[axis])
        require(len(sizes) == 1 and 0 not in sizes)
        return sizes.pop()

    def type_at(self, run):
        return type_proto(self.dtype, tuple(at_run(self.shape, run)))


@functools.lru_cache(maxsize=4096)
def type_proto(dtype, shape):
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(dtype), shape)


@functools.cache
def schema_of(operator, opset):
    require(defs.has(operator, opset) and not defs.get_schema(operator, opset).deprecated)
    return defs.get_schema(operator, opset)


class Builder:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.opset = self.pick(OPSETS)
        self.usual_type = self.pick(FLOATS) if self.chance(0.3) else np.float32
        self.specials = self.pick(((), (), (), SPECIALS, SPECIALS, EXTREMES))
        choices = SIZES[:16] + (0, 0, 0) * self.chance(0.3)
        count = self.pick((0, 1, 2, 2, 3))
        self.symbols = [tuple(self.random.choices(choices, k=RUNS)) for _ in range(count)]
        self.nodes, self.values, self.weights, self.inputs = [], [], {}, {}
        self.name_count = 0
        self.depth = 0  # Of the subgraph that is growing.

    def pick(self, choices):
        require(choices)
        return self.random.choice(choices)

    def chance(self, probability=0.5):
        return self.random.random() < probability

    def word(self, words):
        return self.pick(words.split())

    def maybe(self, item):
        return item if self.chance() else None

    def between(self, lowest, highest):
        require(lowest <= highest)
        return self.random.randint(lowest, highest)

    def size(self):
        is_dynamic = self.symbols and self.chance(0.4)
        sizes = LONG_SIZES if self.chance(0.04) else SIZES
        return self.pick(self.symbols) if is_dynamic else fixed(self.pick(sizes))

    def axis(self, x):
        """It may count from the end, where the opset allows that."""
        return self.between(-x.rank if self.opset >= 11 else 0, x.rank - 1)

    def axes(self, x):
        return self.random.sample(range(x.rank), self.between(1, x.rank))

    def name(self, prefix):
        self.name_count += 1
        return f"{prefix}{self.name_count}"

    def elements(self, dtype, shape):
        """Coarse ones now and then, so that there are ties and zeros."""
        normal = self.numbers.normal(size=shape)
        if dtype.kind == "f":
            return np.asarray(np.round(normal * 2) / 2 if self.chance(0.2) else normal, dtype)
        if dtype.kind == "b":
            return np.asarray(normal > 0)
        return np.asarray((abs(normal) if dtype.kind == "u" else normal) * 5).astype(dtype)

    def constant(self, elements, dtype=np.int64):
        array, name = np.asarray(elements, dtype), self.name("w")
        self.weights[name] = array
        return Value(name, array.dtype, tuple(map(fixed, array.shape)))

    def input(self, shape, dtype):
        require(is_small(shape))
        dtype, name = np.dtype(dtype), self.name("x")
        self.inputs[name] = [self.elements(dtype, at_run(shape, run)) for run in range(RUNS)]
        for array in self.inputs[name]:
            if self.specials and dtype.kind == "f" and array.size and self.chance():
                places = self.numbers.integers(array.size, size=3)
                array.flat[places] = self.random.choices(self.specials, k=3)
        return Value(name, dtype, tuple(map(fixed, shape)))

    def operand(self, shape, dtype, scale=1):
        """Mostly a weight, if the shape allows one."""
        require(is_small(shape))
        if any(len(set(fixed(size))) > 1 for size in shape) or self.chance(0.25):
            return self.input(shape, dtype)
        dtype = np.dtype(dtype)
        elements = self.elements(dtype, at_run(shape, 0))
        return self.constant(elements * scale if dtype.kind == "f" else elements, dtype)

    def value(self, ranks=range(7), kinds="fiub"):
        """Mostly one of the latest, so that chains form, and otherwise shared or new."""
        suitable = [x for x in self.values if x.rank in ranks and x.dtype.kind in kinds]
        if suitable and self.chance(0.9):
            return suitable[-1] if self.chance(0.65) else self.pick(suitable)
        is_usual = "f" in kinds and self.chance(0.85)
        types = [item for item in TYPES if np.dtype(item).kind in kinds]
        rank = self.pick([rank for rank in ranks if rank < 5] or ranks)
        shape = [self.size() for _ in range(rank)]
        self.values.append(self.input(shape, self.usual_type if is_usual else self.pick(types)))
        return self.values[-1]

    def partner(self, x, dtype=None):
        """A value that broadcasts to the shape of x."""
        dtype = dtype or x.dtype
        alike = [y for y in self.values if y.dtype == dtype and y.shape == x.shape]
        if alike and self.chance(0.4):
            return self.pick(alike)
        if self.chance(0.2):
            return self.constant(self.pick((0, 1, 1, 2, 3)), dtype)
        tail = x.shape[self.between(0, x.rank) :]
        return self.operand([1 if self.chance(0.3) else size for size in tail], dtype)

    def inferred(self, node, inputs, run):
        types = {x.name: x.type_at(run) for x in inputs if x}
        known = {
            name: numpy_helper.from_array(self.weights[name], name)
            for name in types
            if name in self.weights and self.weights[name].size <= 16
        }
        try:
            schema = schema_of(node.op_type, self.opset)
            return shape_inference.infer_node_outputs(schema, node, types, known)
        except (checker.ValidationError, shape_inference.InferenceError):
            raise UnsuitableError from None

    def result(self, name, types_by_run, shape):
        require(all(name in types for types in types_by_run))
        tensors = [types[name].tensor_type for types in types_by_run]
        if shape is None:
            require(all(item.HasField("shape") for item in tensors))
            require(all(size.HasField("dim_value") for item in tensors for size in item.shape.dim))
            shapes = [[size.dim_value for size in item.shape.dim] for item in tensors]
            require(len(set(map(len, shapes))) == 1)
            shape = list(zip(*shapes, strict=True))
        require(is_small(shape) and len(shape) <= 6 and all(min(fixed(n)) >= 0 for n in shape))
        dtype = helper.tensor_dtype_to_np_dtype(tensors[0].elem_type)
        return Value(name, dtype, tuple(map(fixed, shape)))

    def add(self, operator, *inputs, results=1, result_shape=None, **arguments):
        """Each keyword becomes an attribute or an input, as the opset has it. None is left out.

        `result_shape` is for where inference cannot tell. Returns the first result.
        """
        schema = schema_of(operator, self.opset)
        inputs, attributes = list(inputs), {}
        places = {item.name: index for index, item in enumerate(schema.inputs)}
        for name, given in arguments.items():
            if given is not None and name in places:
                inputs += [None] * (places[name] + 1 - len(inputs))
                inputs[places[name]] = self.constant(given, getattr(given, "dtype", np.int64))
            elif given is not None:
                attributes[name] = given.tolist() if hasattr(given, "dtype") else given
        names = [self.name("v") for _ in range(results)]
        node = helper.make_node(
            operator, [x.name if x else "" for x in inputs], names, **attributes
        )
        types = [self.inferred(node, inputs, run) for run in range(RUNS if self.symbols else 1)]
        types *= RUNS // len(types)
        made = [self.result(name, types, result_shape) for name in names]
        self.nodes.append(node)
        self.values += made
        return made[0]

    def case(self):
        """Its outputs are what nothing reads, and a few values that something does."""
        read = {name for node in self.nodes for name in names_read(node)}
        made = [name for node in self.nodes for name in node.output]
        outputs = [name for name in made if name not in read or self.chance(0.06)]
        shapes = {name: declared_shape(arrays) for name, arrays in self.inputs.items()}
        for name, shape in shapes.items():
            if self.chance(0.2):
                shapes[name] = [None if isinstance(size, str) else size for size in shape]
        runs = [{name: each[run] for name, each in self.inputs.items()} for run in range(RUNS)]
        runs = runs if self.symbols else runs[:2]
        return Case(self.opset, self.nodes, self.weights, shapes, runs, outputs).showing(outputs)
