"""Writes the fuzzers' first inputs, from the files that the other tests use: seeds.py FOLDER CASES.

CASES is the folder that tests/conformance/write_cases.py filled.
"""

import io
import json
import shutil
import struct
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from PIL import Image

TESTS = Path(__file__).resolve().parent.parent
LARGEST_SEED = 16 << 10
REAL_TYPES = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16, TensorProto.BFLOAT16)


def with_defaults(case):
    """The case's model, with its stored inputs as defaults, which a fuzzer can then change.

    A first input of reals stays one, or the whole model would be folded to a constant.
    """
    model = onnx.load(case / "model.onnx")
    stored = {weight.name for weight in model.graph.initializer}
    ports = [port for port in model.graph.input if port.name not in stored]
    for index, port in enumerate(ports):
        path = case / "test_data_set_0" / f"input_{index}.pb"
        is_kept = index == 0 and port.type.tensor_type.elem_type in REAL_TYPES
        if port.type.HasField("tensor_type") and path.exists() and not is_kept:
            tensor = onnx.load_tensor(path)
            tensor.name = port.name
            model.graph.initializer.append(tensor)
    for port in model.graph.output:
        port.ClearField("type")
    return model


def models(cases):
    for path in sorted([*cases.glob("*/*/model.onnx"), *TESTS.glob("onnx/cases/*/*/model.onnx")]):
        if path.stat().st_size > LARGEST_SEED:
            continue
        is_whole = "damaged" not in path.parts and not list(path.parent.glob("*.bin"))
        content = with_defaults(path.parent).SerializeToString() if is_whole else path.read_bytes()
        yield path.parent.name, content


def saved(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def arrays():
    grid = np.arange(24).reshape(2, 3, 4)
    for kind in ("<f4", ">f8", "<i2", "u1", "?", "<c8", "<U3", "S3"):
        yield f"c{kind[-2:]}", saved(lambda file, kind=kind: np.save(file, grid.astype(kind)))
    yield "fortran", saved(lambda file: np.save(file, np.asfortranarray(grid)))
    yield "version3", saved(lambda file: np.lib.format.write_array(file, grid, (3, 0)))


def idx_files():
    for code, width in {8: 1, 9: 1, 11: 2, 12: 4, 13: 4, 14: 8}.items():
        yield code, struct.pack(">HBB2I", 0, code, 2, 2, 3) + bytes(range(6 * width))


def audio_files():
    for code, bits in ((1, 8), (1, 16), (1, 24), (1, 32), (3, 32), (3, 64), (6, 8), (7, 8)):
        for is_extended in (False, True):
            tag = 0xFFFE if is_extended else code
            form = struct.pack("<2H2I2H", tag, 2, 8000, 2000 * bits, bits // 4, bits)
            if is_extended:
                form += struct.pack("<2HIH", 22, bits, 3, code)
                form += bytes.fromhex("000000001000800000aa00389b71")
            chunks = {b"fmt ": form, b"LIST": b"INFO", b"data": bytes(range(96))}
            body = b"".join(name + struct.pack("<I", len(x)) + x for name, x in chunks.items())
            header = b"RIFF" + struct.pack("<I", 4 + len(body)) + b"WAVE"
            yield f"{code}-{bits}-{is_extended}", header + body
    samples = bytes(range(96))
    form = struct.pack("<4sI2H2I2H", b"fmt ", 16, 1, 1, 8000, 16000, 2, 16)
    yield "streamed", b"RIFF\0\0\0\0WAVE" + form + b"data\0\0\0\0" + samples
    sizes = struct.pack("<4sI3QI", b"ds64", 28, 168, 96, 48, 0)
    yield "rf64", b"RF64\xff\xff\xff\xffWAVE" + sizes + form + b"data\xff\xff\xff\xff" + samples
    yield "au", struct.pack(">4s5I", b".snd", 24, 96, 3, 8000, 1) + samples


def tables():
    text = 'Title\n\n,a,"b ""x""",c\n0,1.5,2e3,true\n1,-4,"5",NaN\n'
    yield "comma", text.encode()
    yield "semicolon", b"\xef\xbb\xbfsep=;\r\na;b\r\n1,5;2\r\n;\r\n3,25;1.000,5\r\n"
    yield "wide", text.replace(",", "\t").encode("utf-16")
    yield "space", b"1 2  3\n4 5 6\n"


def images():
    image = Image.open(TESTS.parent / "models/fashion/ankle-boot.png").resize((5, 4))
    turned = Image.Exif()
    turned[0x0112] = 6
    modes = {"BMP": "1 P RGB RGBA", "PPM": "1 L RGB", "PNG": "P I;16 RGBA", "JPEG": "L CMYK RGB"}
    for kind, names in modes.items():
        for mode in names.split():
            file = io.BytesIO()
            image.convert(mode).save(file, kind, exif=turned)
            yield f"{kind}-{mode}", file.getvalue()


def tensors(cases):
    for pattern in ("*sequence_insert*", "*optional_get*", "*string_concat*", "*cast_*INT4*"):
        for index, path in enumerate(sorted(cases.glob(f"node/{pattern}/*/*.pb"))):
            yield f"{pattern.strip('*').replace('*', '')}{index}", path.read_bytes()
    yield "plain", numpy_helper.from_array(np.eye(3)).SerializeToString()


def released():
    for pattern in ("*.checkpoint", "*.safetensors"):
        for path in sorted(TESTS.glob(f"models/released/*/{pattern}")):
            yield f"{path.parent.name}-{path.name}", path.read_bytes()


def tokenizers():
    """Each is a file, a NUL, and the text to encode."""
    text = "\0 Hello <mask>  world's ﬁ cafe\u0316\u0301 你好 <right> word 123\r\n"
    pattern = {"Regex": r"(?i:\b[^\W\d&&[^\p{Han}]]{,3}+)|[[:punct:]\u00e9-\x{ff}]\h*?"}
    replace = {"type": "Replace", "pattern": pattern, "content": "_"}
    normalizers = [{"type": name} for name in ("Nmt", "Strip", "NFKD", "StripAccents")]
    splits = [{"type": name} for name in ("Digits", "Punctuation", "FixedLength", "ByteLevel")]
    strip = {"type": "Strip", "content": "e", "start": 1, "stop": 1}
    others = {
        "normalizer": {"type": "Sequence", "normalizers": [*normalizers, replace]},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": splits},
        "decoder": {"type": "Sequence", "decoders": [{"type": "CTC"}, {"type": "Fuse"}, strip]},
        "truncation": {"max_length": 12, "strategy": "LongestFirst", "direction": "Left"},
        "padding": {"strategy": {"Fixed": 9}, "pad_to_multiple_of": 4},
    }
    # With little else to change, a fuzzer reaches the pattern's translator far more often.
    yield (
        "pattern",
        (json.dumps({"model": {"vocab": {}, "merges": []}, "normalizer": replace}) + text).encode(),
    )
    for path in sorted(TESTS.glob("models/tokenizers/*.json")):
        yield path.stem, path.read_bytes() + text.encode()
        changed = json.dumps(json.loads(path.read_bytes()) | others)
        yield f"{path.stem}-changed", (changed + text).encode()


def write_seeds(folder, cases):
    sources = {
        "model": models(cases),
        "npy": arrays(),
        "safetensors": released(),
        "idx": idx_files(),
        "csv": tables(),
        "wav": audio_files(),
        "checkpoint": released(),
        "tensor": tensors(cases),
        "image": images(),
        "tokenizer": tokenizers(),
    }
    shutil.rmtree(folder, ignore_errors=True)
    for target, seeds in sources.items():
        (folder / target).mkdir(parents=True)
        for name, content in seeds:
            if len(content) <= LARGEST_SEED:
                (folder / target / str(name)).write_bytes(content)


if __name__ == "__main__":
    write_seeds(*map(Path, sys.argv[1:]))
