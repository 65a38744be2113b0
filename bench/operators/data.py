"""Reductions, ordering, indexing, movement and losses."""

import functools
from collections.abc import Callable, Iterator

import numpy as np

from operators.case import FLOAT, FLOATS, WIDTHS, Array, Pick, Variant, case, given, indices, w, x

SPANS = {"ReduceLogSum": (1, 3), "ReduceProd": (0.999, 1.001), "ReduceLogSumExp": (0, 1)}
REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"
NUMBERS = "float32 float16 int64"
# The number of strings that take about as long as a large tensor of numbers is far smaller, so the
# first variant of each movement, which is timed on strings too, is of a middling size.
MIDDLING = (64, 1024)


def distinct(count: int, below: int, rows: int = 1) -> Callable[[], Array]:
    """Rows of indices without repeats, so that a scatter's result is defined."""
    return lambda: np.random.default_rng(0).random((rows, below)).argsort()[:, :count]


def reductions(pick: Pick) -> Iterator[Variant]:
    shape = rows, columns = pick((2, 8), (512, 768))
    image = pick((2, 2, 3, 3), (4, 128, 28, 28))
    narrow = (rows * columns // 4, 4)
    for name in (f"Reduce{kind}" for kind in REDUCTIONS.split()):
        yield case(name, "last", x(*shape, span=SPANS.get(name)), [-1])
        yield case(name, "first", x(*shape, span=SPANS.get(name)), [0])
    for name in ("ReduceSum", "ReduceMax", "ReduceMean"):
        yield case(name, "all", x(*shape, span=(-1, 2)), keepdims=0, types="float32 int64")
        yield case(name, "middle", x(*image), [1], types=NUMBERS)
        yield case(name, "spatial", x(*image), [2, 3], types=NUMBERS)
        yield case(name, "outer-and-inner", x(*image), [0, 2, 3], types=NUMBERS)
        yield case(name, "last-of-4", x(*narrow), [1], types=NUMBERS)
        yield case(name, "first-over-4", x(*narrow), [0], types="float32 int64")
    for name in ("ArgMax", "ArgMin"):
        yield case(name, "last", x(*shape), axis=-1)
        yield case(name, "channel", x(*pick((1, 3, 2, 2), (1, 21, 128, 128))), axis=1)
    yield case("ArgMax", "last-index", x(*shape), axis=-1, select_last_index=1, types=NUMBERS)
    yield case("ArgMax", "vocabulary", x(1, pick(16, 150000)), axis=-1, types=FLOATS)
    yield case("ArgMax", "last-of-4", x(*narrow), axis=-1, types=NUMBERS)
    yield case("Hardmax", "last", x(*shape))
    yield case("Hardmax", "first", x(*shape), axis=0, types=FLOAT)
    # In float16 the rounding of each partial result would show.
    yield case("CumSum", "last", x(*shape), 1, tolerance=0.01)
    yield case("CumSum", "first", x(*shape), 0, tolerance=0.01)
    yield case("CumSum", "reverse", x(*shape), 1, reverse=1, exclusive=1, types="float32 int64")
    yield case("CumSum", "vector", x(rows * columns), 0, types="float32 int64")
    for axis, label in ((1, "last"), (0, "first")):
        yield case("CumProd", label, x(*shape, span=SPANS["ReduceProd"]), axis)


def ordering(pick: Pick) -> Iterator[Variant]:
    shape = pick((2, 8), (128, 1000))
    wide = (0, 100)
    top = {"outputs": 2, "types": NUMBERS}
    yield case("TopK", "5", x(*shape, span=wide), [5], outputs=2)
    yield case("TopK", "1", x(*shape), [1], **top)
    yield case("TopK", "vocabulary", x(1, pick(64, 150000), span=(0, 30000)), [50], **top)
    yield case("TopK", "detections", x(1, pick(16, 24000), span=(0, 30000)), [pick(8, 1000)], **top)
    yield case("TopK", "sort", x(*pick((2, 8), (16, 1000)), span=wide), [shape[1]], **top)
    yield case("TopK", "experts", x(pick(2, 4096), 8), [2], **top)
    yield case("TopK", "2-of-40", x(pick(2, 400), 40, span=wide), [2], **top)
    yield case("TopK", "first-smallest", x(*shape), [2], axis=0, largest=0, **top)
    yield case("TopK", "dynamic", x(*shape), given([5], "int64"), **top)
    count = pick(8, 20000)
    yield case("Unique", "sorted", x(count, span=wide), outputs=4)
    yield case("Unique", "unsorted", x(count, span=(0, 5000)), sorted=0, outputs=4, types="int64")
    yield case("Unique", "rows", x(count // 4, 3, span=(0, 9)), axis=0, outputs=4, types="int64")
    yield case("NonZero", "matrix", x(*shape, span=(0, 2)))
    yield case("NonZero", "sparse", given(lambda: np.arange(20 * count) % 97 == 0), types="bool")
    yield case("Compress", "flat", x(*shape), x(shape[0] * shape[1], type="bool"))
    yield case("Compress", "rows", x(*shape), x(shape[0], type="bool"), axis=0, types=WIDTHS)
    yield case("Compress", "columns", x(*shape), x(shape[1], type="bool"), axis=1, types=WIDTHS)


def gathers(pick: Pick) -> Iterator[Variant]:
    shape = rows, columns = pick((4, 8), (512, 768))
    few = few_rows, few_columns = pick((4, 8), MIDDLING)
    moved = {"types": WIDTHS}
    yield case("Gather", "lookup", x(256), indices(*few, below=256))
    table = w(pick(8, 4000), columns)
    yield case("Gather", "embedding", table, indices(1, rows, below=pick(8, 4000)), **moved)
    yield case(
        "Gather", "columns", x(*shape), indices(columns // 2, below=columns), axis=1, **moved
    )
    yield case("Gather", "one-of-4", x(rows * columns // 4, 4), 2, axis=1, **moved)
    yield case("GatherElements", "last", x(*few), indices(*few, below=few_columns), axis=1)
    yield case("GatherElements", "first", x(*shape), indices(*shape, below=rows), **moved)
    points = indices(pick(3, 50000), 2, below=rows)
    yield case("GatherND", "rows", x(*few), indices(few_rows, 1, below=few_rows))
    yield case("GatherND", "points", x(*shape), points, **moved)
    batched = x(4, rows, 64), indices(4, rows, 1, below=rows)
    yield case("GatherND", "batched", *batched, batch_dims=1, **moved)
    yield case("com.microsoft.GatherND", "points", x(*shape), points)
    depth = pick(4, 100)
    labels = indices(pick(3, 4000), below=depth)
    yield case("OneHot", "last", labels, depth, given([0, 1]), types="float32 float16 int32 int64")
    yield case("OneHot", "first", labels, depth, given([0, 1]), axis=0, types="float32 int64")


def scatters(pick: Pick) -> Iterator[Variant]:
    shape = rows, columns = pick((4, 8), (512, 768))
    few = few_rows, few_columns = pick((4, 8), MIDDLING)
    half = few_columns // 2
    along_rows = x(*few), given(distinct(half, few_columns, few_rows), "int64"), x(few_rows, half)
    yield case("ScatterElements", "last", *along_rows, axis=1)
    yield case("Scatter", "last", *along_rows, axis=1, opset=10, types=WIDTHS)
    numbers = {"types": "float32 float64 int64"}
    for reduction in ("add", "max"):
        edges = x(*few), indices(*few, below=few_rows), x(*few)
        yield case("ScatterElements", f"first-{reduction}", *edges, reduction=reduction, **numbers)
    chosen = given(lambda: distinct(few_rows // 2, few_rows)().T, "int64")
    yield case("ScatterND", "rows", x(*few), chosen, x(few_rows // 2, few_columns))
    count = pick(3, 50000)
    places = distinct(count, rows * columns)
    cells = given(lambda: np.stack(np.divmod(places()[0], columns), 1), "int64")
    yield case("ScatterND", "points", x(*shape), cells, x(count), types=WIDTHS)
    # On several threads, ONNX Runtime loses updates to a row that is named twice.
    shuffled = given(lambda: np.random.default_rng(0).permutation(rows)[:, None], "int64")
    yield case("ScatterND", "rows-add", x(*shape), shuffled, x(*shape), reduction="add", **numbers)
    cache = x(1, 4, pick(4, 1024), 64), x(1, 4, 1, 64), given([2], "int64")
    yield case("TensorScatter", "token", *cache, types=WIDTHS)


def views(pick: Pick) -> Iterator[Variant]:
    few = rows, columns = pick((4, 8), MIDDLING)
    yield case("Identity", "plain", x(*few))
    yield case("Reshape", "constant", x(*few), [columns, -1])
    yield case("Reshape", "dynamic", x(*few), given([columns, rows], "int64"), types=FLOAT)
    yield case("Flatten", "plain", x(2, *few), axis=2, types=WIDTHS)
    yield case("Squeeze", "plain", x(1, *few), [0], types=WIDTHS)
    yield case("Unsqueeze", "plain", x(*few), [1], types=WIDTHS)
    yield case("com.microsoft.ExpandDims", "plain", x(*few), given(0, "int32"))
    yield case("Shape", "plain", x(*few), hides_sizes=True, types=FLOAT)
    yield case("Size", "plain", x(*few), hides_sizes=True, types=FLOAT)


def movement(pick: Pick) -> Iterator[Variant]:
    shape = rows, columns = pick((4, 8), (512, 768))
    few = few_rows, few_columns = pick((4, 8), MIDDLING)
    image = _, channels, side, _ = pick((1, 4, 4, 4), (1, 128, 56, 56))
    photo = pick((1, 4, 4, 3), (1, 384, 384, 3))
    moved = functools.partial(case, types=WIDTHS)
    yield case("Transpose", "matrix", x(*few))
    yield moved("Transpose", "heads", x(1, rows, 12, pick(2, 64)), perm=[0, 2, 1, 3])
    yield moved("Transpose", "keys", x(1, rows, 12, pick(2, 64)), perm=[0, 2, 3, 1])
    yield moved("Transpose", "to-nhwc", x(*image), perm=[0, 2, 3, 1])
    yield moved("Transpose", "rgb-to-nchw", x(*photo), perm=[0, 3, 1, 2])
    yield moved("Transpose", "rgb-to-nhwc", x(1, 3, *photo[1:3]), perm=[0, 2, 3, 1])
    windows = pick((1, 2, 2, 2, 2, 2), (1, 8, 7, 8, 7, 96))
    yield moved("Transpose", "windows", x(*windows), perm=[0, 1, 3, 2, 4, 5])
    yield case("Concat", "last", x(*few), x(*few), axis=1)
    yield moved("Concat", "channels", *[x(*image)] * 3, axis=1)
    yield moved("Concat", "columns-of-1", *[x(rows * columns // 16, 1)] * 4, axis=1)
    yield case("Split", "last", x(*few), axis=1, num_outputs=2, outputs=2)
    yield moved("Split", "channels", x(*image), [1, channels - 1], axis=1, outputs=2)
    yield moved("Split", "columns-of-1", x(rows * 48, 4), axis=1, num_outputs=4, outputs=4)
    yield case("Slice", "last", x(*few), [1], [few_columns // 2], [1])
    yield moved("Slice", "every-other", x(*image), [0, 0], [side, side], [2, 3], [2, 2])
    yield moved("Slice", "reversed", x(*shape), [-1], [-columns - 1], [1], [-1])
    yield moved("Slice", "rgb-to-bgr", x(*photo), [-1], [-4], [3], [-1])
    bounds = given([1], "int64"), given([rows - 1], "int64")
    yield moved("Slice", "dynamic", x(*shape), *bounds)
    yield moved("DynamicSlice", "rows", x(*shape), *bounds, opset=9)
    yield case("Expand", "rows", x(1, few_columns), few)
    yield moved("Expand", "columns", x(rows, 1), shape)
    yield moved("Expand", "heads", x(2, 1, rows, 64), [2, 4, rows, 64])
    yield case("Tile", "both", x(few_rows // 2, few_columns // 2), [2, 2])
    yield moved("Tile", "last-of-1", x(rows * columns // 4, 1), [1, 4])
    yield case("Pad", "constant", x(*few), [1, 1, 1, 1])
    for mode in ("constant", "reflect", "edge", "wrap"):
        yield moved("Pad", f"image-{mode}", x(*image), [0, 0, 1, 1] * 2, mode=mode)
    yield moved("Pad", "dynamic", x(*shape), given([0, 1, 2, 3], "int64"))
    yield case("com.microsoft.Pad", "constant", x(*shape), [1, 1, 1, 1], types=FLOAT)
    yield case("Trilu", "upper", x(*pick((4, 4), (256, 256))))
    yield moved("Trilu", "lower-batch", x(*image), given(1, "int64"), upper=0)
    yield case("com.microsoft.Trilu", "upper", x(*shape), types="float32 int64")
    lengths = x(4, span=(1, few_rows), type="int64")
    yield case("ReverseSequence", "time-first", x(few_rows, 4, few_columns // 4), lengths)
    yield moved("CenterCropPad", "crop", x(*photo[1:]), [side, side], axes=[0, 1])
    yield case("Crop", "border", x(*image), border=[1, 1, 1, 1], opset=9, types=FLOAT)
    for mode in ("DCR", "CRD"):
        yield moved("DepthToSpace", mode, x(*image), blocksize=2, mode=mode)
    yield moved("SpaceToDepth", "plain", x(*image), blocksize=2)


def layouts(pick: Pick) -> Iterator[Variant]:
    """As detectors, transformers and graph networks rearrange and index their tensors."""
    anchors, length, width = pick((4, 4, 8), (8400, 197, 768))
    side = pick(2, 40)
    used = functools.partial(case, types="float32 float16")
    yield used("Transpose", "predictions", x(1, 84, anchors), perm=[0, 2, 1])
    yield used("Transpose", "anchors", x(1, 3, 85, side, side), perm=[0, 1, 3, 4, 2])
    yield used("Transpose", "shuffle", x(1, 2, 116, side, side), perm=[0, 2, 1, 3, 4])
    yield used("Transpose", "pixel-shuffle", x(1, 16, 2, 2, side, side), perm=[0, 1, 4, 2, 5, 3])
    yield used("Transpose", "many-3x3", x(4 * anchors, 3, 3), perm=[0, 2, 1])
    yield case("Transpose", "power-of-2", x(*pick((2, 2), (1024, 1024))), types=WIDTHS)
    yield used("Concat", "cache", x(1, 8, 4 * length, 64), x(1, 8, 1, 64), axis=2)
    yield used("Concat", "halves", *[x(1, 12, length, 32)] * 2, axis=-1)
    yield used("Concat", "twenty", *[x(length, 16)] * 20, axis=1)
    yield used("Split", "qkv", x(1, length, 3 * width), axis=2, num_outputs=3, outputs=3)
    yield used("Slice", "two-of-85", x(1, 3 * anchors, 85), [2], [4], [2])
    yield used("Slice", "even", x(1, 12, length, 64), [0], [64], [3], [2])
    yield used("Tile", "batch", x(1, length, width), [4, 1, 1])
    yield used("Expand", "pixels", x(1, 64, side, 1, side, 1), [1, 64, side, 2, side, 2])
    yield used("Pad", "nhwc", x(1, 4 * side, 4 * side, 3), [0, 1, 1, 0] * 2, mode="reflect")
    yield used("Pad", "channels", x(1, side, side, 96), [0, 0, 0, 0, 0, 0, 0, 32])
    yield used("Trilu", "mask", x(*pick((3, 3), (1024, 1024))), 1)
    yield used("Trilu", "many-4x4", x(anchors, 4, 4))
    yield used("DepthToSpace", "to-rgb", x(1, 48, 3 * side, 3 * side), blocksize=4, mode="CRD")
    yield used("SpaceToDepth", "rgb", x(1, 3, 16 * side, 16 * side), blocksize=2)
    yield used("Gather", "bias-table", w(732, 12), w(length * length, span=(0, 732), type="int64"))
    yield used("Gather", "boxes", x(anchors, 4), x(anchors, span=(-anchors, anchors), type="int32"))
    yield used("Gather", "beams", x(12, 4, length, 64), indices(4, below=4), axis=1)
    relative = x(12, length, 64), indices(12, length, length, below=64)
    yield used("GatherElements", "relative", *relative, axis=2)
    queries = x(1, anchors, 256), indices(1, pick(2, 300), 256, below=anchors)
    yield used("GatherElements", "queries", *queries, axis=1)
    corners = x(anchors, 2, 2), indices(anchors, 2, 2, below=2)
    yield used("GatherElements", "many-2x2", *corners, axis=2)
    cells = given(lambda: np.argwhere(np.ones((1, 3, side, side, 2))), "int64")
    assigned = x(1, 3, side, side, 85), cells, x(6 * side * side)
    yield used("ScatterND", "slice-assignment", *assigned)
    counted = x(256), indices(10 * anchors, below=256), x(10 * anchors)
    yield case("ScatterElements", "histogram", *counted, reduction="add", types="float32 int64")
    yield used("ReduceMax", "classes", x(1, anchors, 80), [2])
    yield used("ReduceMean", "tokens", x(8, length, width // 2), [1])
    yield used("ReduceMean", "7x7", x(1, anchors // 4, 7, 7), [2, 3])
    yield used("ReduceL2", "last-of-3", x(10 * anchors, 3), [1])
    yield used("ReduceSum", "middle-of-4", x(anchors, 4, 8), [1])
    yield used("ArgMax", "classes", x(1, anchors, 80), axis=2)
    yield used("TopK", "neighbors", x(length, 1024), [20], largest=0, outputs=2)
    rising = given(lambda: np.arange(10 * anchors))
    yield case("TopK", "rising", rising, [pick(2, 100)], outputs=2, types=FLOAT)
    yield used("CumSum", "last-of-8", x(4 * anchors, 8), 1, tolerance=0.01)
    yield case("NonZero", "image", x(1, 3, 8 * side, 8 * side), types="bool")


def losses(pick: Pick) -> Iterator[Variant]:
    rows, classes = pick((2, 8), (256, 1000))
    side = pick(2, 128)
    for name in ("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"):
        yield case(name, "mean", x(rows, classes, span=(-3, 0)), indices(rows, below=classes))
        pixels = x(1, 21, side, side), indices(1, side, side, below=21), w(21, span=(1, 2))
        yield case(name, "pixels", *pixels, reduction="none", ignore_index=0, types=FLOAT)


def cases(pick: Pick) -> Iterator[Variant]:
    for table in (reductions, ordering, gathers, scatters, views, movement, layouts, losses):
        yield from table(pick)
