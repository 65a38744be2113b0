"""Recipes for branches, loops, sequences and recurrent layers. A body is grown as any graph is."""

import contextlib

import numpy as np
from graph_builder import AT_LEAST_1, RECIPES, RUNS, UnsuitableError, Value, fixed, recipe, require
from graph_builder import is_small as has_few_elements
from onnx import helper, numpy_helper

DEEPEST = 3
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
ACTIVATION_COUNTS = {"RNN": 1, "GRU": 2, "LSTM": 3}

# ---- Bodies ----


def fresh(b, dtype, shape=()):
    return Value(b.name("v"), np.dtype(dtype), tuple(shape))


def is_static(shape):
    return all(len(set(size)) == 1 for size in shape)


def declared(x):
    """A shape of None stands for a sequence."""
    element = helper.np_dtype_to_tensor_dtype(x.dtype)
    if x.shape is None:
        return helper.make_tensor_sequence_value_info(x.name, element, None)
    sizes = [size[0] if is_static([size]) else None for size in x.shape]
    return helper.make_tensor_value_info(x.name, element, sizes)


def unchecked(b, operator, inputs, results, **attributes):
    """For a node whose results shape inference cannot tell."""
    require(all(x.shape is None or (has_few_elements(x.shape) and x.rank < 7) for x in results))
    names = [x.name if x else "" for x in inputs]
    b.nodes.append(helper.make_node(operator, names, [x.name for x in results], **attributes))
    return results[0]


def subgraph(b, inputs, fill):
    """fill() adds the nodes and returns the outputs. Half of all bodies hold their own weights."""
    require(b.opset >= 11 and b.depth < DEEPEST)
    outer_nodes, outer_values, outer_weights = b.nodes, b.values, set(b.weights)
    b.nodes, b.values, b.depth = [], list(b.values), b.depth + 1
    try:
        outputs = [
            unchecked(b, "Identity", [y], [Value(b.name("v"), y.dtype, y.shape)]) for y in fill()
        ]
        own = [name for name in b.weights if name not in outer_weights] if b.chance() else []
        weights = [numpy_helper.from_array(b.weights.pop(name), name) for name in own]
        made = {name for node in b.nodes for name in node.output}
        ports = [list(map(declared, values)) for values in (inputs, outputs)]
        known = [declared(x) for x in b.values if x.name in made]
        return helper.make_graph(b.nodes, "body", *ports, weights, value_info=known)
    finally:
        b.nodes, b.values, b.depth = outer_nodes, outer_values, b.depth - 1


def grow(b, *starts):
    b.values += starts
    for _ in range(b.between(0, 4)):
        with contextlib.suppress(UnsuitableError):
            b.pick(RECIPES if b.chance(0.85) else (branch, loop, scan))(b)


def alike(b, x):
    """A value of the type and shape of x: one that exists, or one that depends on the latest."""
    others = [y for y in b.values if (y.dtype, y.shape) == (x.dtype, x.shape)]
    if others and (x.dtype.kind != "f" or b.chance()):
        return others[-1] if b.chance(0.6) else b.pick(others)
    require(x.dtype.kind == "f")
    total = b.add("ReduceSum", b.value(kinds="f"), keepdims=0)
    total = b.add("Cast", total, to=helper.np_dtype_to_tensor_dtype(x.dtype))
    return b.add("Sin", b.add("Add", x, b.add("Tanh", total)))


def number_for_each_run(b, numbers):
    """An int64 scalar."""
    if is_static([numbers]) and b.chance():
        return b.constant(numbers[0])
    x = b.input([], np.int64)
    b.inputs[x.name] = [np.array(number, np.int64) for number in numbers]
    return x


def few(b):
    numbers = b.random.choices((0, 1, 2, 2, 3, 3, 4, 5), k=RUNS)
    return tuple(numbers) if b.symbols and b.chance(0.7) else fixed(numbers[0])


def some_states(b, fewest):
    """They may be constants, and the same value more than once."""
    states = [b.value() for _ in range(b.between(fewest, 3))]
    return [b.operand(x.shape, x.dtype) if b.chance(0.2) else x for x in states]


def like(b, values):
    return [fresh(b, x.dtype, x.shape) for x in values]


def usable(stacks):
    """With no iteration, only a declared size of a row is certain."""
    return [x for x in stacks if min(x.shape[0]) > 0 or is_static(x.shape[1:])]


# ---- Branches and loops ----


@recipe(2)
def branch(b):
    examples = some_states(b, 1)

    def fill():
        grow(b, *examples)
        return [alike(b, x) for x in examples]

    counters = [x for x in b.values if x.dtype == np.int64 and x.rank == 0]
    condition = b.add("Less", counters[-1], b.constant(2)) if counters else b.input([], bool)
    bodies = {name: subgraph(b, [], fill) for name in ("then_branch", "else_branch")}
    results = like(b, examples)
    unchecked(b, "If", [condition], results, **bodies)
    b.values += results


@recipe(6)
def loop(b):
    """It ends by its count, by its condition, or by whichever comes first."""
    states, most, last, rows = some_states(b, 0), few(b), few(b), []
    is_counted, is_conditional = b.pick(((True, False), (True, False), (True, True), (False, True)))
    counter, going, carried = fresh(b, np.int64), fresh(b, bool), like(b, states)

    def fill():
        grow(b, counter, *carried)
        rows.extend(b.value() for _ in range(b.between(0 if states else 1, 2)))
        goes_on = b.add("Less", counter, number_for_each_run(b, last)) if is_conditional else going
        return [goes_on, *(alike(b, x) for x in carried), *rows]

    body = subgraph(b, [counter, going, *carried], fill)
    limits = [most] * is_counted + [[number + 1 for number in last]] * is_conditional
    count = tuple(map(min, zip(*limits, strict=True)))
    controls = [number_for_each_run(b, most) if is_counted else None, b.constant(True, bool)]
    finals, stacks = like(b, states), [fresh(b, y.dtype, (count, *y.shape)) for y in rows]
    unchecked(b, "Loop", controls + states, finals + stacks, body=body)
    b.values += finals + usable(stacks)


@recipe(2)
def growing_loop(b):
    """It appends to a tensor, or to a sequence that is joined at the end."""
    x, count = b.value(AT_LEAST_1, "f"), few(b)
    axis = b.between(0, x.rank - 1)
    shape = list(x.shape)
    shape[axis] = tuple(size * (1 + n) for size, n in zip(x.shape[axis], count, strict=True))
    uses_sequence = b.opset >= 14 and b.chance()
    # No two runs agree on the size, so it is not declared.
    unknown = (*x.shape[:axis], tuple(range(RUNS)), *x.shape[axis + 1 :])

    def so_far():
        return Value(b.name("v"), x.dtype, None if uses_sequence else unknown)

    counter, going, state, before = fresh(b, np.int64), fresh(b, bool), *like(b, [x]), so_far()

    def fill():
        grow(b, counter, state)
        after = alike(b, state)
        if uses_sequence:
            return [going, after, unchecked(b, "SequenceInsert", [before, after], [so_far()])]
        return [going, after, unchecked(b, "Concat", [before, after], [so_far()], axis=axis)]

    def run():
        body = subgraph(b, [counter, going, state, before], fill)
        first = unchecked(b, "SequenceConstruct", [x], [so_far()]) if uses_sequence else x
        whole, joined = so_far(), fresh(b, x.dtype, shape)
        inputs = [number_for_each_run(b, count), None, x, first]
        unchecked(b, "Loop", inputs, [*like(b, [x]), whole], body=body)
        join = "ConcatFromSequence" if uses_sequence else "Concat"
        return unchecked(b, join, [whole], [joined], axis=axis)

    enclose(b, run)


def enclose(b, run):
    """In a branch that is always taken, so that only a tensor is ever a node's result."""
    results = []
    body = subgraph(b, [], lambda: results.append(run()) or results)
    (y,) = like(b, results)
    unchecked(b, "If", [b.constant(True, bool)], [y], then_branch=body, else_branch=body)
    b.values.append(y)


@recipe(3)
def scan(b):
    states, x, rows = some_states(b, 0), b.value(AT_LEAST_1), []
    axis = b.between(0, x.rank - 1)
    require(max(x.shape[axis]) < 10)
    scanned = [x, alike(b, x)][: b.between(1, 2)]
    carried = like(b, states)
    elements = [fresh(b, x.dtype, x.shape[:axis] + x.shape[axis + 1 :]) for _ in scanned]

    def fill():
        grow(b, *carried, *elements)
        rows.extend(b.value() for _ in range(b.between(0 if states else 1, 2)))
        return [*(alike(b, state) for state in carried), *rows]

    attributes = {
        "body": subgraph(b, carried + elements, fill),
        "num_scan_inputs": len(scanned),
        "scan_input_axes": [axis] * len(scanned),
        "scan_input_directions": [b.between(0, 1) for _ in scanned],
        "scan_output_directions": [b.between(0, 1) for _ in rows] or None,
    }
    finals, stacks = like(b, states), [fresh(b, y.dtype, (x.shape[axis], *y.shape)) for y in rows]
    unchecked(b, "Scan", states + scanned, finals + stacks, **attributes)
    b.values += finals + usable(stacks)


# ---- Sequences ----


@recipe(2)
def through_a_sequence(b):
    x = b.value(AT_LEAST_1)
    axis = b.between(0, x.rank - 1)
    require(b.opset >= 17 and min(x.shape[axis]) > 0 and max(x.shape[axis]) < 7)
    item = fresh(b, x.dtype, x.shape[:axis] + x.shape[axis + 1 :])

    def sequence(operator, *inputs, **attributes):
        return unchecked(b, operator, inputs, [Value(b.name("v"), x.dtype, None)], **attributes)

    def run():
        items = sequence("SplitToSequence", x, axis=axis, keepdims=0)
        body = subgraph(b, [item], lambda: grow(b, item) or [alike(b, item)])
        items = sequence("SequenceMap", items, body=body)
        place = number_for_each_run(b, tuple(b.between(-n, n - 1) for n in x.shape[axis]))
        moved = unchecked(b, "SequenceAt", [items, place], like(b, [item]))
        items = sequence("SequenceInsert", sequence("SequenceErase", items, place), moved)
        return unchecked(b, "ConcatFromSequence", [items], like(b, [x]), axis=axis, new_axis=1)

    enclose(b, run)


# ---- Recurrent layers ----


@recipe(4)
def recurrent(b):
    x, operator = b.value((3,), "f"), b.word("RNN GRU LSTM")
    steps, batch = x.shape[:2]
    require(max(steps) < 20)
    direction, hidden = b.word("forward reverse bidirectional"), b.pick((1, 2, 3, 8, 17, 33))
    ways, rows = 1 + (direction == "bidirectional"), GATES[operator] * hidden
    lengths = b.input([batch], np.int32)
    b.inputs[lengths.name] = [
        b.numbers.integers(most + 1, size=count, dtype=np.int32)
        for most, count in zip(steps, batch, strict=True)
    ]

    def weight(*shape):
        return b.operand([ways, *shape], x.dtype, 0.3)

    inputs = [x, weight(rows, x.shape[2]), weight(rows, hidden), b.maybe(weight(2 * rows))]
    inputs += [b.maybe(lengths), b.maybe(weight(batch, hidden))]
    attributes = {"direction": direction, "hidden_size": hidden}
    is_usual = b.chance(0.6)
    if operator == "LSTM":
        inputs += [b.maybe(weight(batch, hidden)), None if is_usual else weight(3 * hidden)]
    if operator == "GRU":
        attributes["linear_before_reset"] = int(is_usual)
    if not is_usual and b.chance():
        count = ways * ACTIVATION_COUNTS[operator]
        attributes["activations"] = [b.word("Tanh Sigmoid Softsign") for _ in range(count)]
    state = [fixed(ways), batch, fixed(hidden)]
    shapes = [[steps, *state], *[state] * (2 if operator == "LSTM" else 1)]
    results = [fresh(b, x.dtype, shape) for shape in shapes]
    unchecked(b, operator, inputs, results, **attributes)
    b.values += results


# ---- Sizes that depend on the data ----


@recipe(1)
def nonzero(b):
    require(b.symbols and b.opset >= 9)
    x = b.input(b.value(AT_LEAST_1).shape, b.pick((bool, np.int32, np.float32)))
    count = tuple(map(np.count_nonzero, b.inputs[x.name]))
    b.add("NonZero", x, result_shape=[x.rank, tuple(map(int, count))])


@recipe(1)
def unique(b):
    require(b.symbols)
    x = b.input([b.size()], np.int64)
    count = tuple(len(np.unique(array)) for array in b.inputs[x.name])
    b.add("Unique", x, sorted=b.between(0, 1), result_shape=[count])
