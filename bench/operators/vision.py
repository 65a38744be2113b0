"""Convolution, pooling, resampling and detection."""

import functools
import io
from collections.abc import Iterator

import numpy as np

from operators.case import (
    FLOAT,
    FLOATS,
    Array,
    Operand,
    Pick,
    Variant,
    case,
    draw,
    fixed,
    given,
    indices,
    w,
    x,
)

PIXELS = "float32 float16 uint8"
BYTE = (0, 100)


def convolutions(pick: Pick) -> Iterator[Variant]:
    channels, side = pick((4, 4), (64, 28))
    image = x(1, channels, side, side)
    filters = w(channels, channels, 3, 3), w(channels)
    same = {"pads": [1] * 4}
    conv = functools.partial(case, "Conv", types=FLOATS)
    yield case("Conv", "3x3", image, *filters, **same)
    yield conv("1x1", image, w(4 * channels, channels, 1, 1))
    yield conv("strided", image, *filters, strides=[2, 2], **same)
    yield conv("dilated", image, *filters, dilations=[2, 2], pads=[2] * 4)
    yield conv("grouped", image, w(channels, channels // 4, 3, 3), group=4, **same)
    yield conv("dynamic-weights", image, x(channels, channels, 3, 3), **same)
    photo = x(1, 3, *pick((16, 16), (224, 224)))
    yield conv("stem", photo, w(channels // 2, 3, 7, 7), strides=[2, 2], pads=[3] * 4)
    yield conv("patches", photo, w(3 * channels, 3, 16, 16), strides=[16, 16])
    yield conv("to-rgb", x(1, channels, 4 * side, 4 * side), w(3, channels, 3, 3), **same)
    deep = 4 * channels
    for size in (3, 7):
        depthwise = x(1, deep, side, side), w(deep, 1, size, size)
        yield conv(f"depthwise-{size}", *depthwise, group=deep, pads=[size // 2] * 4)
    audio = x(1, channels, side * side)
    yield conv("1d", audio, w(channels, channels, 5), pads=[2, 2])
    yield conv("1d-depthwise", audio, w(channels, 1, 31), group=channels, pads=[15, 15])
    yield conv("1d-waveform", x(1, 1, pick(40, 16000)), w(channels, 1, 10), strides=[5])
    volume = x(1, channels // 4, 8, side, side)
    yield conv("3d", volume, w(channels // 4, channels // 4, 3, 3, 3), pads=[1] * 6)
    yield case("com.microsoft.FusedConv", "relu", image, *filters, activation="Relu", types=FLOAT)
    first = """i = Transpose<perm=[0,3,1,2]>(a) f = Transpose<perm=[0,3,1,2]>(b) o = Conv(i, f)
        y0 = Transpose<perm=[0,2,3,1]>(o)"""
    last = x(1, side, side, channels), w(channels, 3, 3, channels)
    yield case("com.microsoft.NhwcConv", "3x3", *last, stand_in=first)
    doubled = {"strides": [2, 2]}
    transposed = functools.partial(case, "ConvTranspose", types=FLOATS)
    yield case("ConvTranspose", "4x4", image, w(channels, channels // 2, 4, 4), **doubled, **same)
    yield transposed("2x2", image, w(channels, channels, 2, 2), **doubled)
    yield transposed("depthwise", image, w(channels, 1, 4, 4), group=channels, **doubled, **same)
    yield transposed("1d", audio, w(channels, channels // 2, 16), strides=[8], pads=[4, 4])
    yield transposed("3d", volume, w(channels // 4, channels // 4, 2, 2, 2), strides=[2] * 3)
    offsets, mask = x(1, 18, side, side), x(1, 9, side, side, span=(0, 1))
    yield case("DeformConv", "masked", image, filters[0], offsets, filters[1], mask, **same)
    columns = x(1, channels * 9, side * side), [side, side], [3, 3]
    yield case("Col2Im", "3x3", *columns, types="float32 float16 float64", **same)


def unusual_convolutions(pick: Pick) -> Iterator[Variant]:
    """Layers of real networks with few channels, few pixels or long kernels."""
    channels, side = pick((4, 4), (128, 32))
    image, large = x(1, channels, side, side), 8 * side
    conv = functools.partial(case, "Conv", types=FLOAT)
    yield conv("1x7", image, w(channels, channels, 1, 7), pads=[0, 3, 0, 3])
    yield conv("squeeze", x(1, 8 * channels, 1, 1), w(2 * channels, 8 * channels, 1, 1))
    yield conv("7x7-image", x(1, 4 * channels, 7, 7), w(channels, 4 * channels, 3, 3), pads=[1] * 4)
    yield conv("groups-of-4", image, w(channels, 4, 3, 3), group=channels // 4, pads=[1] * 4)
    yield conv("multiplier", image, w(2 * channels, 1, 3, 3), group=channels, pads=[1] * 4)
    halved = {"strides": [2, 2], "auto_pad": "SAME_UPPER"}
    yield conv("depthwise-strided", image, w(channels, 1, 5, 5), group=channels, **halved)
    yield conv("blur", x(1, 3, large, large), w(3, 1, 11, 11), group=3)
    yield conv("one-channel", x(1, 1, large, large), w(1, 1, 3, 3), pads=[1] * 4)
    yield conv("digits", x(side, 1, 28, 28), w(8, 1, 5, 5))
    yield conv("spatial-attention", x(1, 2, 2 * side, 2 * side), w(1, 2, 7, 7), pads=[3] * 4)
    yield conv("1d-dilated", x(1, 32, side * large), w(32, 32, 7), dilations=[5], pads=[15, 15])
    yield conv("1d-filterbank", x(1, 1, side * 500), w(2 * channels, 1, 400), strides=[160])
    yield conv("3d-depthwise", x(1, 24, 8, side, side), w(24, 1, 3, 3, 3), group=24, pads=[1] * 6)
    transposed = functools.partial(case, "ConvTranspose", types=FLOAT)
    padded = {"strides": [2, 2], "pads": [1] * 4, "output_padding": [1, 1]}
    yield transposed("3x3", image, w(channels, channels // 2, 3, 3), **padded)
    yield transposed("to-mask", x(1, 16, 4 * side, 4 * side), w(16, 1, 2, 2), strides=[2, 2])
    yield transposed("overlap-add", x(1, channels, large), w(channels, 1, 512), strides=[128])


def pooling(pick: Pick) -> Iterator[Variant]:
    channels, side = pick((2, 4), (64, 56))
    image = x(1, channels, side, side)
    halved = {"kernel_shape": [2, 2], "strides": [2, 2]}
    overlapping = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}
    for name in ("MaxPool", "AveragePool", "LpPool"):
        pool = functools.partial(case, name, types=FLOATS)
        yield case(name, "3x3", image, **overlapping)
        yield pool("2x2", image, **halved)
        yield pool("5x5-same", x(1, channels, 20, 20), kernel_shape=[5, 5], pads=[2] * 4)
        yield pool("1d", x(1, channels, side * side), kernel_shape=[3], strides=[2])
        yield pool("3d", x(1, 8, 8, side, side), kernel_shape=[2] * 3, strides=[2] * 3)
    yield case("MaxPool", "indices", image, outputs=2, **halved)
    yield case("MaxPool", "dilated", image, kernel_shape=[2, 2], dilations=[2, 2], types=PIXELS)
    yield case("AveragePool", "ceil", image, ceil_mode=1, count_include_pad=1, **overlapping)
    for name in ("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"):
        yield case(name, "large-planes", image)
        yield case(name, "7x7", x(1, pick(2, 2048), 7, 7), types=FLOATS)
    shape = (1, channels, side // 2, side // 2)
    corners = np.arange(channels * side * side).reshape(1, channels, side, side)[..., ::2, ::2]
    yield case("MaxUnpool", "2x2", x(*shape), given(corners, "int64"), **halved)
    peaks = x(1, 1, 8 * side, 8 * side)
    yield case("MaxPool", "peaks", peaks, kernel_shape=[9, 9], pads=[4] * 4, types=FLOATS)
    pyramid = {"kernel_shape": [side // 2] * 2, "strides": [side // 2] * 2, "types": FLOATS}
    yield case("AveragePool", "pyramid", image, **pyramid)
    yield case("AveragePool", "trend", x(8, 7, 8 * side), kernel_shape=[25], types=FLOATS)
    yield case("LRN", "5", image, size=5)
    bias = [0.5] * channels
    yield case("ImageScaler", "plain", image, scale=2.0, bias=bias, opset=9, types=FLOAT)


def resampling(pick: Pick) -> Iterator[Variant]:
    channels, side = pick((2, 4), (64, 40))
    image = x(1, channels, side, side, span=BYTE)
    height, width = pick((6, 8), (480, 640))
    photo = x(1, 3, height, width, span=BYTE)
    target = pick(4, 224)
    twice = fixed([1, 1, 2, 2], FLOAT)
    # Integers may be rounded either way.
    resize = functools.partial(case, "Resize", types=PIXELS, tolerance=0.02)
    for mode in ("nearest", "linear", "cubic"):
        types = {
            "nearest": f"{PIXELS} int8 int32 int64 float64 bool",
            "linear": f"{PIXELS} int8 int32",
            "cubic": FLOATS,
        }[mode]
        yield resize(f"{mode}-twice", image, None, twice, mode=mode, types=types)
        shrunk = photo, None, None, [1, 3, target, target]
        yield resize(
            f"{mode}-photo", *shrunk, mode=mode, types=FLOATS if mode == "cubic" else PIXELS
        )
    yield resize("antialias", *shrunk, mode="linear", antialias=1)
    yield resize("cubic-antialias", *shrunk, mode="cubic", antialias=1, types=FLOAT)
    corners = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    yield resize("align-corners", image, None, twice, **corners)
    yield resize("dynamic-scales", image, None, given([1, 1, 1.5, 1.5], FLOAT), mode="linear")
    last = x(1, height, width, 3, span=BYTE), None, None, [1, target, target, 3]
    yield resize("linear-nhwc", *last, mode="linear")
    yield resize("nearest-nhwc", *last)
    volume = x(1, 4, 8, side, side), None, fixed([1, 1, 2, 2, 2], FLOAT)
    yield resize("trilinear", *volume, mode="linear", types=FLOAT)
    audio = x(1, channels, side * side), None, fixed([1, 1, 4], FLOAT)
    yield resize("nearest-1d", *audio, types=FLOAT)
    yield resize("linear-1d", *audio, mode="linear", types=FLOAT)
    logits = x(1, 21, side, side, span=BYTE), None, None, [1, 21, 8 * side, 8 * side]
    yield resize("linear-eightfold", *logits, mode="linear", types=FLOAT)
    yield resize("nearest-odd", image, None, None, [1, channels, side + 3, 2 * side - 1])
    yield resize("nearest-halved", photo, None, fixed([1, 1, 0.5, 0.5], FLOAT))
    pooled = x(1, 4 * channels, 1, 1, span=BYTE), None, None, [1, 4 * channels, side, side]
    yield resize("from-one-pixel", *pooled, mode="linear", types=FLOAT)
    yield case("Upsample", "nearest", image, twice, opset=9, types=PIXELS)
    yield case("Upsample", "linear", image, twice, mode="linear", opset=9, types=FLOAT)
    grid = x(1, side, side, 2, span=(-1.1, 1.1))
    yield case("GridSample", "linear", image, grid, types="float32 float16 float64")
    for mode, padding in (("nearest", "border"), ("cubic", "reflection")):
        yield case("GridSample", mode, image, grid, mode=mode, padding_mode=padding, types=FLOAT)
    yield case("GridSample", "photo", photo, x(1, target, target, 2, span=(-1, 1)), types=FLOAT)
    yield case("GridSample", "3d", volume[0], x(1, 8, side, side, 3, span=(-1, 1)), types=FLOAT)
    points = x(8, 32, side, side), x(8, pick(2, 300), 4, 2, span=(-1, 1))
    yield case("GridSample", "deformable-attention", *points, types=FLOATS)
    yield case("com.microsoft.GridSample", "linear", image, grid, types=FLOAT)
    yield case("AffineGrid", "2d", x(2, 2, 3), [2, 3, target, target])
    yield case("AffineGrid", "3d", x(1, 3, 4), [1, 1, 8, side, side], types=FLOAT)


def boxes(count: int, side: float) -> Array:
    corners = draw((count, 2), (0, 0.7 * side), FLOAT, 0)
    return np.hstack([corners, corners + draw((count, 2), (0.05 * side, 0.3 * side), FLOAT, 1)])


def encoded_image(side: int, format: str) -> Operand:
    def encode() -> Array:
        from PIL import Image

        ramp = np.add.outer(np.arange(side), np.arange(side))[..., None] * [1, 2, 3] // 8
        file = io.BytesIO()
        Image.fromarray(ramp.astype(np.uint8)).save(file, format)
        return np.frombuffer(file.getvalue(), np.uint8)

    return given(encode)


def detection(pick: Pick) -> Iterator[Variant]:
    channels, side, count = pick((2, 8, 2), (64, 50, 50))
    image = x(1, channels, side, side)
    regions = image, given(boxes(count, side)), indices(count, below=1)
    bins = {"output_height": 7, "output_width": 7}
    yield case("RoiAlign", "average", *regions, sampling_ratio=2, tolerance=1e-3, **bins)
    yield case("RoiAlign", "adaptive", *regions, types=FLOAT, **bins)
    yield case("RoiAlign", "max", *regions, sampling_ratio=2, mode="max", types=FLOAT, **bins)
    numbered = given(np.pad(boxes(count, side), ((0, 0), (1, 0))))
    yield case("MaxRoiPool", "7x7", image, numbered, pooled_shape=[7, 7])
    count = pick(6, 2000)
    for label, classes, threshold in (("one-class", 1, 0.0), ("classes", pick(2, 80), 0.98)):
        scored = given(boxes(count, 640)[None]), x(1, classes, count, span=(0, 1))
        limits = [200], fixed([0.5]), fixed([pick(0.0, threshold)])
        yield case("NonMaxSuppression", label, *scored, *limits)
    for format in ("png", "jpeg"):
        yield case("ImageDecoder", format, encoded_image(pick(8, 512), format), tolerance=0.05)


def cases(pick: Pick) -> Iterator[Variant]:
    for table in (convolutions, unusual_convolutions, pooling, resampling, detection):
        yield from table(pick)
