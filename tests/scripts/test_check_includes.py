"""The lint rule on which folder may include which."""

import subprocess
import sys

import pytest


@pytest.fixture
def check(root, tmp_path):
    """Runs the rule on a tree with one file, whose second line is the include."""

    def run(name, header):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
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
        ("base/os/pages.c", "<sys/mman.h>"),
        ("diagnose/divergence.c", '"engine/model.h"'),
        ("cli/main.c", '"cli/options.h"'),
        ("cli/scratch.c", '"base/arena.h"'),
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
        ("engine/model.c", '"cli/options.h"', "cli/ is not below engine/"),
        ("include/onnxrun.h", '"base/arena.h"', "base/ is not below include/"),
        ("engine/model.c", '"train/trainer.h"', "train/ is not below engine/"),
        ("diagnose/comparison.c", '"train/step/loss.h"', "train/ is not below diagnose/"),
        ("train/trainer.c", '"api/arguments.h"', "api/ is not below train/"),
        ("base/pool.c", "<sched.h>", "only base/os/ may call the operating system"),
        ("onnx/write/save.c", "<sys/stat.h>", "only base/os/ may call the operating system"),
        ("cli/main.c", '"base/table.h"', "cli/ may use only onnxrun.h"),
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


def test_protobuf_may_not_show_through_other_headers(check, tmp_path):
    (tmp_path / "onnx").mkdir()
    (tmp_path / "onnx/editor.h").write_text('#include "onnx/wire.h"\n')
    (tmp_path / "onnx/wire.h").write_text('#include "onnx/onnx-ml.pb-c.h"\n')
    assert "only onnx/ may see protobuf" in check("train/head.c", '"onnx/editor.h"').stdout
