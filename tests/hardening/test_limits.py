"""Exceeding a limit of docs/reference/untrusted-models.md fails fast, in little memory."""

import io
import resource
import struct
import zipfile
import zlib

import numpy as np
import pytest
from onnx import helper, parser
from PIL import Image
from small_models import floats, integers, model, node, save
from test_bad_models import X, chain_of_functions, field, nested_ifs, nested_types, one_node

MEBIBYTE = 1 << 20


@pytest.fixture
def capped(onnxrun, is_sanitized):
    """The program, with 768 MiB of address space and 10 s of processor time."""

    def cap():
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
        # A sanitizer reserves terabytes.
        if not is_sanitized:
            resource.setrlimit(resource.RLIMIT_AS, (768 * MEBIBYTE, 768 * MEBIBYTE))

    return lambda *arguments: onnxrun(*arguments, "--threads", 1, preexec_fn=cap)


@pytest.fixture
def refusal(capped):
    def run(*arguments):
        result = capped("run", *arguments)
        assert result.returncode == 2, result.stderr
        return result.stderr

    return run


def sparse_bomb():
    proto = one_node("Add", "x w")
    values = helper.make_tensor("w", 1, [1], [1])
    places = helper.make_tensor("", 7, [1], [0])
    proto.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [2**40]))
    return proto


def parsed(text):
    return parser.parse_model('<ir_version: 10, opset_import: ["" : 21]>' + text)


MODELS = {
    "subgraphs": (lambda: nested_ifs(33), "the limit is 32"),
    "types": (lambda: nested_types(3000), "nested too deeply"),
    "functions": (lambda: chain_of_functions(65, 1), "the limit is 64"),
    "expansion": (lambda: chain_of_functions(40, 2), "limit of 8388608 nodes"),
    "declared_rank": (lambda: model([node("Relu", "x")], X, shapes={"x": [1] * 13}), "limit of 12"),
    "computed_rank": (
        lambda: one_node("Unsqueeze", "x a", weights={"a": integers(*range(12))}),
        "limit of 12",
    ),
    "elements": (
        lambda: one_node("ConstantOfShape", "s", weights={"s": integers(2**25, 2**24)}),
        "too large a tensor",
    ),
    "attributes": (
        lambda: one_node("Relu", "x", **{f"a{index}": 1 for index in range(257)}),
        "the limit is 256",
    ),
    "sparse": (sparse_bomb, "limit of 2 GiB"),
    "items": (
        lambda: parsed("""g (float[1] x) => (seq(float[]) y) {
            sizes = Constant <value_ints = [2000000]> ()
            wide = Expand (x, sizes)
            y = SplitToSequence (wide) }"""),
        "limit of 1048576",
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_past_a_limit(refusal, tmp_path, name):
    make, cause = MODELS[name]
    assert cause in refusal(save(tmp_path, make()), "--random")


def gzip_bomb():
    packer = zlib.compressobj(wbits=31)
    return (packer.compress(bytes(16 * MEBIBYTE)) + packer.flush()) * 256


def npz_bomb():
    file = io.BytesIO()
    with (
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open("image.npy", "w") as member,
    ):
        np.save(member, np.zeros(300 * MEBIBYTE, np.uint8))
    return file.getvalue()


def png_chunk(body):
    return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))


def png_bomb():
    header = png_chunk(b"IHDR" + struct.pack(">2I5B", 20000, 20000, 8, 0, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + png_chunk(b"IDAT" + zlib.compress(bytes(20001)))


def jpeg2000_of_many_tiles():
    sizes = struct.pack(">2H8IH", 41, 0, 255, 255, 0, 0, 1, 1, 0, 0, 1)
    return b"\xff\x4f\xff\x51" + sizes + b"\7\1\1\xff\x90"


def npy_claiming(shape):
    file = io.BytesIO()
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    return file.getvalue() + bytes(4)


FILES = {
    "bomb.npy.gz": (gzip_bomb, "inflates past the limit of 256 MiB"),
    "bomb.npz": (npz_bomb, "inflates past the limit of 256 MiB"),
    "bomb.png": (png_bomb, "limit of 268435456"),
    "tiles.j2k": (jpeg2000_of_many_tiles, "4096 tiles"),
    "boast.pgm": (lambda: b"P5 20000 20000 255\n", "truncated"),
    "deep.npy": (lambda: npy_claiming((1,) * 13), "limit of 12"),
    "boast.npy": (lambda: npy_claiming((2**40,)), "truncated"),
}


@pytest.mark.parametrize("name", FILES)
def test_an_input_past_a_limit(refusal, tmp_path, name):
    make, cause = FILES[name]
    (tmp_path / name).write_bytes(make())
    assert cause in refusal("builtin:fashion-mnist", "-i", tmp_path / name)


def test_the_memory_limit_refuses_only_what_passes_it(onnxrun, refusal, tmp_path):
    tiled = one_node("Tile", "x r", weights={"r": integers(2**22)}, inputs={"x": floats(4)})
    arguments = (save(tmp_path, tiled), "--random", "--memory-limit")
    assert "under the limit that was set" in refusal(*arguments, 32)
    assert onnxrun("run", *arguments, 256).returncode == 0


def test_text_that_a_png_hides_is_not_inflated(capped, root, tmp_path):
    original = (root / "models/fashion/ankle-boot.png").read_bytes()
    text = png_chunk(b"zTXtnote\0\0" + zlib.compress(b"a" * 7_900_000))
    (tmp_path / "chatty.png").write_bytes(original[:33] + text * 900 + original[33:])
    result = capped("run", "builtin:fashion-mnist", "-i", tmp_path / "chatty.png", "--top", 1)
    assert "Ankle boot" in result.stdout


def test_a_million_jpeg_markers_take_no_time(capped, root, tmp_path):
    file = io.BytesIO()
    Image.open(root / "models/fashion/ankle-boot.png").save(file, "JPEG", quality=100)
    (tmp_path / "marked.jpg").write_bytes(
        b"\xff\xd8" + b"\xff\xe1\0\2" * 10**6 + file.getvalue()[2:]
    )
    result = capped("run", "builtin:fashion-mnist", "-i", tmp_path / "marked.jpg", "--top", 1)
    assert "Ankle boot" in result.stdout


def with_graph_field(proto, extra):
    body = proto.graph.SerializeToString() + extra
    proto.ClearField("graph")
    return proto.SerializeToString() + field(7, body)


def test_what_loading_skips_does_no_harm_when_a_model_is_adapted(capped, tmp_path):
    def adapt(extra):
        proto = one_node("MatMul", "x w", weights={"w": floats(4, 2)}, inputs={"x": floats(1, 4)})
        return capped(
            "train", save(tmp_path, with_graph_field(proto, extra)), "--lora", "w", "--list"
        )

    declared = b""
    for _ in range(20000):
        declared = field(4, field(1, declared))
    assert "w.lora_A" in adapt(field(13, field(1, b"y") + field(2, declared))).stdout
    number_for_doc_string = b"\x50\x01"
    assert "doc_string" in adapt(number_for_doc_string).stderr
