"""The members of the zoo that are small and need no PyTorch. The first run downloads 90 MB."""

import json
import os
import subprocess
import sys
import tomllib

SMALL = ["minilm-quantized-cut", "piper", "sklearn-wine"]


def test_small_members_pass(root, build_dir):
    variables = {"PYTHONPATH": str(root / "models"), "BUILD_DIR": str(build_dir)}
    command = [sys.executable, "-m", "zoo", *SMALL, "--json"]
    result = subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert [case["name"] for case in json.loads(result.stdout)["cases"]] == SMALL


def test_the_page_lists_every_member(root):
    members = tomllib.loads((root / "models/zoo/manifest.toml").read_text())
    page = (root / "docs/conformance.md").read_text()
    assert [name for name in members if f"| `{name}` |" not in page] == []
