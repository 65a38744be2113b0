"""The page of operators says what the program does."""

import subprocess
import sys


def test_the_page_is_current(onnxrun, root):
    script = root / "scripts" / "operator_table.py"
    page = subprocess.check_output([sys.executable, script, onnxrun.path], text=True)
    assert page == (root / "docs" / "operators.md").read_text(), f"make it again with {script}"
