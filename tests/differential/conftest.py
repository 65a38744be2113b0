import os
import re
from pathlib import Path

# These tests load the library, which ends a process that lacks its sanitizer's runtime.
MAKEFILE = Path(os.environ.get("BUILD_DIR", Path(__file__).parents[2] / "build")) / "Makefile"
if MAKEFILE.exists() and re.search(r"-fsanitize=\S*(address|thread)", MAKEFILE.read_text()):
    collect_ignore_glob = ["test_*.py"]
