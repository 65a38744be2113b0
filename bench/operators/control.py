"""Control flow, sequences and optionals. Each model's results are tensors."""

import functools
from collections.abc import Iterator

from operators.case import FLOAT, Pick, Variant, case, fixed, given, w, x

IF = """y0 = If(b) <then_branch = first () => (t) { t = Add(a, a) },
    else_branch = second () => (e) { e = Mul(a, a) }>"""
LOOP = """y0 = Loop(b, c, a) <body = step (int64 i, bool go, s) => (bool on, next) {
    on = Identity(go) next = Max(s, d) }>"""
WHILE = """y0, y1 = Loop("", c, a, d) <body = step (int64 i, bool go, s, n) => (bool on, next, m) {
    next = Add(s, a) m = Add(n, e) on = Less(m, b) }>"""
STACKING = """y0 = Loop(b, c) <body = step (int64 i, bool go) => (bool on, row) {
    on = Identity(go) r = Gather(a, i) row = Add(r, r) }>"""
SCAN = """y0, y1 = Scan(a, b) <num_scan_inputs = 1, body = step (s, row) => (next, out) {
    next = Add(s, row) out = Identity(next) }>"""
CELL = """y0, y1 = Scan(a, b) <num_scan_inputs = 1, body = step (s, row) => (next, out) {
    p = MatMul(s, c) q = Add(p, row) next = Tanh(q) out = Identity(next) }>"""
DOUBLING = "step ($NAME[rows, columns] i) => ($NAME[rows, columns] o) { o = Add(i, i) }"
PAIR = "s = SequenceConstruct(a, b)"
JOINED = "y0 = ConcatFromSequence<axis=0>(t)"
SEQUENCES = {
    "SequenceConstruct": f"t = SequenceConstruct(a, b) {JOINED}",
    "ConcatFromSequence": f"{PAIR} y0 = ConcatFromSequence<axis=-1, new_axis=1>(s)",
    "SequenceAt": f"{PAIR} y0 = SequenceAt(s, c)",
    "SequenceEmpty": f"s = SequenceEmpty<dtype=$T>() t = SequenceInsert(s, a) {JOINED}",
    "SequenceErase": f"{PAIR} t = SequenceErase(s, c) {JOINED}",
    "SequenceInsert": f"{PAIR} t = SequenceInsert(s, a, c) {JOINED}",
    "SequenceLength": "s = SplitToSequence(a) y0 = SequenceLength(s)",
    "SequenceMap": f"{PAIR} t = SequenceMap(s) <body = {DOUBLING}> {JOINED}",
    "SplitToSequence": f"t = SplitToSequence<keepdims=0>(a) {JOINED}",
    "Optional": "o = Optional(a) y0 = OptionalGetElement(o)",
    "OptionalGetElement": "y0 = OptionalGetElement(a)",
    "OptionalHasElement": "o = Optional(a) y0 = OptionalHasElement(o)",
}


def cases(pick: Pick) -> Iterator[Variant]:
    shape = steps, width = pick((3, 8), (256, 768))
    typed = functools.partial(case, types="float32 float16 int64")
    count, true = given(steps, "int64"), fixed(True, "bool")
    yield typed("If", "plain", x(*shape), given(True, "bool"), nodes=IF)
    yield typed("Loop", "counted", x(width), count, true, x(width), nodes=LOOP)
    until = x(width), count, true, 0, 1
    yield case("Loop", "while", *until, nodes=WHILE, outputs=2, types="float32 int64")
    yield typed("Loop", "stacking", x(*shape), count, true, nodes=STACKING)
    yield typed("Scan", "sum", x(width), x(*shape), nodes=SCAN, outputs=2, tolerance=0.01)
    size = pick(4, 128)
    cell = x(1, size), x(steps, 1, size), w(size, size, span=(-0.1, 0.1))
    yield case("Scan", "cell", *cell, nodes=CELL, outputs=2, types=FLOAT)
    for name, nodes in SEQUENCES.items():
        operands = x(*shape), x(*shape), given(1, "int64")
        yield typed(name, "plain", *operands, nodes=nodes, hides_sizes=True)
