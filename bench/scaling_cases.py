"""Models whose cost could grow faster than their work, each made at any multiple of its size."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from string import ascii_lowercase

import numpy as np
import onnx
from engines.jobs import Feed
from operators.case import FLOAT, Variant, case, draw, given, indices, make_model, w, x
from operators.vision import boxes

# The runs before a loop's longest have these counts, which a plan must not depend on.
SHORT_COUNTS = range(1, 9)

CONCATENATING = """y0 = Loop(a, "", b) <body = step (int64 i, bool go, rows) => (bool on, more) {
    on = Identity(go) f = Cast<to=1>(i) row = Add(b, f) more = Concat<axis=0>(rows, row) }>"""
DECODING = """y0, keys, values = Loop(a, "", b, b, b)
    <body = step (int64 i, bool go, h, ks, vs) => (bool on, next, more_ks, more_vs) {
    on = Identity(go) q = MatMul(h, c) k = MatMul(h, d) v = MatMul(h, e)
    more_ks = Concat<axis=0>(ks, k) more_vs = Concat<axis=0>(vs, v)
    columns = Transpose(more_ks) s = MatMul(q, columns) p = Softmax(s) o = MatMul(p, more_vs)
    sum = Add(o, b) next = Tanh(sum) }>"""
INSERTING = """empty = SequenceEmpty()
    all = Loop(a, "", empty) <body = step (int64 i, bool go, rows) => (bool on, more) {
    on = Identity(go) f = Cast<to=1>(i) row = Add(b, f) more = SequenceInsert(rows, row) }>
    y0 = ConcatFromSequence<axis=0>(all)"""
SLICING = """y0 = Loop(a, "") <body = step (int64 i, bool go) => (bool on, sum) {
    on = Identity(go) end = Add(i, d) first = Slice(b, c, end) sum = ReduceSum(first, c) }>"""
BRANCH = """c{n} = Gather(b, i{n}) {result} = If(c{n})
    <then_branch = yes{n} () => (t{n}) {{ t{n} = Sin({operand}) }},
     else_branch = no{n} () => (e{n}) {{ e{n} = Add({operand}, a) }}>"""
BRANCHES = 20


@dataclass(frozen=True)
class Workload:
    model: onnx.ModelProto
    feed: Feed = field(default_factory=dict)
    # The inputs that change, for each run.
    sweep: list[Feed] = field(default_factory=list)
    job: str = "Sweep"
    peer: str = "onnxruntime"


def swept(variant: Variant, sweep: list[Feed]) -> Workload:
    return Workload(*make_model(variant, FLOAT), sweep)


def loop(nodes: str, count: int, *operands: object) -> Workload:
    variant = case("Loop", "", given(count, "int64"), *operands, nodes=nodes)
    return swept(variant, [{"a": np.array(each)} for each in (*SHORT_COUNTS, count)])


def growing_loop(times: int) -> Workload:
    return loop(CONCATENATING, 2000 * times, x(1, 256))


def decoder(times: int) -> Workload:
    return loop(DECODING, 500 * times, x(1, 256), *[w(256, 256, span=(-0.05, 0.05))] * 3)


def sequence_insert(times: int) -> Workload:
    return loop(INSERTING, 2000 * times, x(1, 256))


def slice_by_counter(times: int) -> Workload:
    return loop(SLICING, 1000 * times, x(1000 * times, 64, span=(0, 1)), [0], [1])


def roi_align(times: int) -> Workload:
    count = 1000 * times
    operands = x(1, 256, 100, 150), given(boxes(count, 100)), indices(count, below=1)
    bins = {"output_height": 7, "output_width": 7, "sampling_ratio": 2}
    return swept(case("RoiAlign", "", *operands, **bins), [{}])


def resize_by_scales(times: int) -> Workload:
    variant = case("Resize", "", x(1, 3, 64, 64), None, given([1] * 4), mode="linear")
    scales = draw((100 * times, 2), (0.5, 2), FLOAT, 0)
    return swept(variant, [{"c": np.array([1, 1, *pair], np.float32)} for pair in scales])


def resize_by_roi(times: int) -> Workload:
    operands = x(1, 3, 64, 64), given([0, 0, 1, 1]), None, [48, 48]
    cropping = {"coordinate_transformation_mode": "tf_crop_and_resize", "axes": [2, 3]}
    variant = case("Resize", "", *operands, mode="linear", **cropping)
    return swept(variant, [{"b": box} for box in boxes(100 * times, 0.99)])


def slice_by_step(times: int) -> Workload:
    variant = case("Slice", "", x(4096, 16), [0], [4096], [0], given([1], "int64"))
    return swept(variant, [{"e": np.array([step + 1])} for step in range(100 * times)])


def independent_ifs(times: int) -> Workload:
    names = ["a", *(f"x{number}" for number in range(1, BRANCHES)), "y0"]
    nodes = " ".join(
        f"i{n} = Constant<value_int={n}>() "
        + BRANCH.format(n=n, operand=names[n], result=names[n + 1])
        for n in range(BRANCHES)
    )
    variant = case("If", "", x(16, 64), x(BRANCHES, type="bool"), nodes=nodes)
    return swept(variant, [{"b": row} for row in draw((200 * times, BRANCHES), None, "bool", 0)])


def lora_merge(times: int) -> Workload:
    weights = [w(4096, 4096)] * times
    names = ["a", *(f"x{number}" for number in range(1, times)), "y0"]
    nodes = " ".join(
        f"{names[n + 1]} = MatMul({names[n]}, {ascii_lowercase[n + 1]})" for n in range(times)
    )
    model, _ = make_model(case("MatMul", "", x(1, 4096), *weights, nodes=nodes), FLOAT)
    return Workload(model, job="Merge", peer="numpy")


# How to make each, and the power of the size that its arithmetic grows with.
FAMILIES: dict[str, tuple[Callable[[int], Workload], int]] = {
    "growing-loop": (growing_loop, 1),
    "decoder-loop": (decoder, 2),
    "sequence-insert": (sequence_insert, 1),
    "slice-by-counter": (slice_by_counter, 2),
    "roi-align": (roi_align, 1),
    "resize-scales": (resize_by_scales, 1),
    "resize-roi": (resize_by_roi, 1),
    "slice-step": (slice_by_step, 1),
    "twenty-ifs": (independent_ifs, 1),
    "lora-merge": (lora_merge, 1),
}
MULTIPLE = 10
WORKLOADS = {
    f"{family}-x{times}": partial(make, times)
    for family, (make, _) in FAMILIES.items()
    for times in (1, MULTIPLE)
}
