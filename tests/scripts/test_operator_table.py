"""The documented operator table matches `onnxrun ops`."""

import subprocess
import sys


def test_the_page_is_current(onnxrun, root):
    script = root / "scripts" / "operator_table.py"
    page = subprocess.check_output([sys.executable, script, onnxrun.path], text=True)
    assert page == (root / "docs/reference/operators.md").read_text(), f"regenerate with {script}"
