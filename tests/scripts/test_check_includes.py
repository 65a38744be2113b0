"""The lint rule on which folder may include which."""

import subprocess
import sys

import pytest


@pytest.fixture
def check(root, tmp_path):
    """Runs the rule on a tree with one file, whose second line is the include."""

    def run(name, header):
        path = tmp_path / name
        path.parent.mkdir(parents=True)
        path.write_text(f"#include <stdio.h>\n#include {header}\n")
        command = [sys.executable, root / "scripts/check_includes.py", tmp_path]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    return run


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("base/arena.c", '"onnxrun.h"'),
        ("kernels/simd/gemm.c", '"kernels/gemm/driver.h"'),
        ("kernels/gemm/driver.c", '"graph/node.h"'),
        ("engine/model.c", '"onnx/load/model.h"'),
        ("onnx/decode.c", "<protobuf-c/protobuf-c.h>"),
        ("cli/main.c", '"cli/options.h"'),
        ("examples/classify.c", "<onnxrun.h>"),
        ("tests/base/test_arena.c", '"api/model.h"'),
    ],
)
def test_allows(check, name, header):
    result = check(name, header)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


@pytest.mark.parametrize(
    ("name", "header", "reason"),
    [
        ("base/arena.h", '"graph/node.h"', "graph/ is not below base/"),
        ("base/arena.c", "<graph/node.h>", "graph/ is not below base/"),
        ("formats/tensor/npy.c", '"graph/node.h"', "graph/ is not below formats/"),
        ("onnx/ops/math.c", '"kernels/gemm/driver.h"', "kernels/ is not below onnx/"),
        ("engine/model.c", '"cli/options.h"', "cli/ is not below api/"),
        ("include/onnxrun.h", '"base/arena.h"', "base/ is not below include/"),
        ("cli/main.c", '"base/arena.h"', "cli/ may use only onnxrun.h"),
        ("examples/classify.c", '"api/model.h"', "examples/ may use only onnxrun.h"),
        ("engine/model.c", "<protobuf-c/protobuf-c.h>", "only onnx/ may see protobuf"),
        ("base/arena.c", '"tests/harness.h"', "only tests may include tests/"),
        ("base/arena.c", '"base/../graph/node.h"', "write the path from the root"),
        ("base/arena.c", '"arena.h"', "write the path from the root"),
    ],
)
def test_refuses(check, name, header, reason):
    result = check(name, header)
    assert result.returncode == 1
    assert result.stdout == f"{name}:2: includes {header[1:-1]}: {reason}\n"
