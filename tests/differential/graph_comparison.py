"""Runs a case in two ways, and says where the results differ by more than rounding explains.

A random graph can magnify rounding without limit: by cancelling, by dividing, or at the step of a
Floor or a Less. So where results are not plainly close, the reference runs again with noise of a
few last places around each node that rounds, and each element is allowed what that moves it by.
"""

import copy
import os
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from graph_case import bodies_of, brief, nodes_within
from onnx import TensorProto, helper, numpy_helper

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BUILD_DIR", ROOT / "build")).resolve()
sys.path.insert(0, str(BUILD / "site-packages"))

import onnxrun  # noqa: E402

ROUNDING = {np.dtype(np.float16): 2e-3, np.dtype(np.float32): 2e-6, np.dtype(np.float64): 1e-13}
CLOSE = 5  # Times the rounding.
NOISY_RUNS = 24
EXACT = """Abs Ceil Compress Concat DepthToSpace Expand Flatten Floor Gather GatherElements Identity
    Neg Pad Reshape Round ScatterElements Sign Slice Split Squeeze Tile TopK Transpose Trilu
    Unsqueeze Where Gradient ArgMax ArgMin Equal Less Greater LessOrEqual GreaterOrEqual
    If Loop Scan"""


def load(case, **options):
    return onnxrun.Model(case.model().SerializeToString(), threads=1, **options)


def results(case, **options):
    """Of each run in turn, on one loaded model."""
    model = load(case, **options)
    return [model.run(inputs) for inputs in case.runs]


def by_reference(case):
    return results(case, isa="reference", optimize=False)


def all_values(case):
    computed = by_reference(case.showing_all())
    return [case.weights | run | made for run, made in zip(case.runs, computed, strict=True)]


def available_isas():
    found = []
    for isa in ("avx512", "avx2", "neon", "plain"):
        try:
            onnxrun.Model(b"", isa=isa)
        except onnxrun.FormatError:
            found.append(isa)
        except onnxrun.Error:
            pass
    return found


def noise_nodes(source, target, size, floor):
    """target = source * a + b, for a random a within `size` of 1, and b within `floor` of 0."""
    a, b, product = (f"{target}_{part}" for part in ("a", "b", "product"))
    return [
        helper.make_node("RandomUniformLike", [source], [a], low=1 - size, high=1 + size),
        helper.make_node("RandomUniformLike", [source], [b], low=-floor, high=floor),
        helper.make_node("Mul", [source, a], [product]),
        helper.make_node("Add", [product, b], [target]),
    ]


def put_noise_in_body(body, types):
    ports = (*body.input, *body.value_info)
    elements = {port.name: port.type.tensor_type.elem_type for port in ports}
    own = {name: helper.tensor_dtype_to_np_dtype(each) for name, each in elements.items() if each}
    nodes = noisy_nodes(body.node, types | own)
    del body.node[:]
    body.node.extend(nodes)


def noisy_nodes(originals, types):
    """On a node's first operand, which shows what cancels inside it, and on its results."""
    nodes = []
    for node in map(copy.deepcopy, originals):
        for body in bodies_of(node):
            put_noise_in_body(body, types)
        if node.op_type in EXACT.split():
            nodes.append(node)
            continue
        operand = node.input[0]
        if (before := ROUNDING.get(types.get(operand))) and node.op_type != "Cast":
            node.input[0] = f"{node.output[0]}_operand"
            nodes += noise_nodes(operand, node.input[0], max(before, 2e-7), 0.0)
        nodes.append(node)
        for index, result in enumerate(list(node.output)):
            if after := ROUNDING.get(types.get(result)):
                node.output[index] = f"{result}_exact"
                nodes += noise_nodes(node.output[index], result, max(after, 2e-7), after / 4)
    return nodes


def with_noise(case):
    types = {name: array.dtype for name, array in all_values(case)[0].items()}
    return replace(case, nodes=noisy_nodes(case.nodes, types))


def in_float32(case):
    def widened(arrays):
        return {name: np.float32(x) if x.dtype == np.float16 else x for name, x in arrays.items()}

    nodes = copy.deepcopy(case.nodes)
    for attribute in (attribute for node in nodes_within(nodes) for attribute in node.attribute):
        for weight in attribute.g.initializer:
            (array,) = widened({weight.name: numpy_helper.to_array(weight)}).values()
            weight.CopyFrom(numpy_helper.from_array(array, weight.name))
        for port in attribute.g.output:
            if port.type.tensor_type.elem_type == TensorProto.FLOAT16:
                port.type.tensor_type.elem_type = TensorProto.FLOAT
        if attribute.name == "to" and attribute.i == TensorProto.FLOAT16:
            attribute.i = TensorProto.FLOAT
    return replace(
        case, nodes=nodes, weights=widened(case.weights), runs=list(map(widened, case.runs))
    )


def variations(case):
    """Results of its one run that are as good as the reference's own.

    A composite works in float32, and so does not overflow where its float16 parts would.
    """
    model = load(with_noise(case), isa="reference", optimize=False)
    for _ in range(NOISY_RUNS):
        yield model.run(case.runs[0])
    yield from by_reference(in_float32(case))


def distance(a, b):
    """Zero between equal infinities and between NaNs, and infinite if only one is NaN."""
    with np.errstate(all="ignore"):
        apart = abs(a.astype(np.float64) - b.astype(np.float64))
        apart = np.where(np.isnan(apart), np.inf, apart)
        return np.where((a == b) | ((a != a) & (b != b)), 0, np.maximum(apart, 1e-300))


def is_far(got, wanted, allowance=0):
    size = np.where(np.isfinite(wanted), abs(wanted.astype(np.float64)), 0)
    return distance(got, wanted) > CLOSE * (
        ROUNDING.get(wanted.dtype, 0) * (size + 0.1) + allowance
    )


def inner_noise(case, name, wanted):
    """No noise can be put inside a backward pass, where terms as large as any result cancel."""
    if not any(node.op_type == "Gradient" and name in node.output for node in case.nodes):
        return 0
    return ROUNDING[wanted.dtype] * float(abs(wanted[np.isfinite(wanted)]).max(initial=1))


def unexplained(case, got, wanted):
    """The outputs that differ by more than any variation does, each with a mask of where."""
    masks = {name: is_far(got[name], x, inner_noise(case, name, x)) for name, x in wanted.items()}
    masks = {name: far for name, far in masks.items() if far.any()}
    for varied in variations(case.showing(masks)) if masks else ():
        masks = {
            name: far & is_far(got[name], wanted[name], distance(varied[name], wanted[name]))
            for name, far in masks.items()
        }
        masks = {name: far for name, far in masks.items() if far.any()}
        if not masks:
            break
    return masks


def run_difference(case, run, got, wanted):
    for name, array in wanted.items():
        if (got[name].dtype, got[name].shape) != (array.dtype, array.shape):
            return f"{name} is {brief(got[name])}, but the reference is {brief(array)}"
    alone = replace(case, runs=[case.runs[run]])
    for name, far in unexplained(alone, got, wanted).items():
        place = tuple(np.argwhere(far)[0].tolist())
        return (
            f"{far.sum()} of {far.size} elements of {name} differ: at {list(place)} it is "
            f"{got[name][place]}, but the reference is {wanted[name][place]}"
        )
    return None


def options_for(target):
    """A target is an instruction set or a GPU."""
    return {"device" if target.startswith("cuda") else "isa": target}


def difference(case, target, wanted=None):
    """The first, as text, between the optimised path and the reference. None if there is none."""
    try:
        wanted = wanted or by_reference(case)
        got = results(case, **options_for(target))
    except onnxrun.Error as error:
        return f"a valid graph failed: {error}"
    for run, pair in enumerate(zip(got, wanted, strict=True)):
        if found := run_difference(case, run, *pair):
            return f"in run {run}, {found}"
    return None


def smaller_cases(case):
    for name in case.showing_all().outputs:
        smaller = case.showing([name])
        if len(smaller.nodes) < len(case.nodes) or len(case.outputs) > 1:
            yield smaller
    for name in case.outputs if len(case.outputs) > 2 else ():
        yield case.showing([other for other in case.outputs if other != name])
    for run in range(len(case.runs)) if len(case.runs) > 1 else ():
        yield replace(case, runs=case.runs[:run] + case.runs[run + 1 :])
    try:
        values = all_values(case)
    except onnxrun.Error:
        return
    for node in reversed(case.nodes):
        if not set(node.output).intersection(case.outputs):
            yield case.without([node], values)
    for name in case.shapes:
        if not all(np.isfinite(run[name]).all() for run in case.runs):
            tame = [np.asarray(np.nan_to_num(run[name], posinf=1, neginf=-1)) for run in case.runs]
            yield replace(case, runs=[a | {name: b} for a, b in zip(case.runs, tame, strict=True)])


def shrunk(case, fails):
    """A case that still fails, from which no output, run, node or special value can be taken."""
    while smaller := next(filter(fails, smaller_cases(case)), None):
        case = smaller
    return case


def report_on(case, targets):
    """The first difference on any of these targets, shrunk, or None."""
    try:
        wanted = by_reference(case)
    except onnxrun.Error:
        wanted = None
    for target in targets:
        if difference(case, target, wanted):
            small = shrunk(case, lambda item, target=target: difference(item, target))
            return f"on {target}, {difference(small, target)}\n{small}"
    return None
