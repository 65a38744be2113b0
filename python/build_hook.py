"""Hatchling's hook: has Autotools build the compiled files, and adds them to the wheel."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# autoreconf writes into the first three, and a script finds the root by its own real path.
COPIED_FOLDERS = {"autom4te.cache", "build-aux", "m4", "scripts"}


def mirror(root: Path, copy: Path) -> None:
    """Makes a source tree that can be written to, mostly of links. Make relies on the times."""
    for entry in root.iterdir():
        if entry.is_file():
            shutil.copy2(entry, copy)
        elif entry.name in COPIED_FOLDERS:
            shutil.copytree(entry, copy / entry.name)
        else:
            (copy / entry.name).symlink_to(entry)
    subprocess.run(["chmod", "-R", "u+w", copy], check=True)


def build(source: Path, folder: Path, **defaults: str) -> None:
    command = ["bash", str(source / "scripts/build-for-pip"), sys.executable]
    variables = defaults | os.environ | {"BUILD_DIR": str(folder)}
    # The script has said why, and a traceback would bury that.
    if status := subprocess.run(command, env=variables, check=False).returncode:
        sys.exit(status)


class AutotoolsHook(BuildHookInterface):
    def dependencies(self) -> list[str]:
        """The onnx release that has the message definitions. A release tarball needs none."""
        if Path(self.root, "onnx/onnx-ml.pb-c.c").exists():
            return []
        lines = Path(self.root, "requirements.txt").read_text().splitlines()
        return [line for line in lines if line.startswith("onnx==")]

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        self.scratch = tempfile.TemporaryDirectory(prefix="onnxrun-")
        chosen = "build" if version == "editable" else os.environ.get("ONNXRUN_BUILD_DIR")
        if chosen:
            folder = root / chosen
            build(root, folder)
        else:
            source = Path(self.scratch.name)
            mirror(root, source)
            folder = Path(tempfile.mkdtemp(dir=source))
            build(source, folder, CFLAGS="-g0")

        platform = sysconfig.get_platform().replace("-", "_")
        build_data["tag"] = f"cp311-abi3-{platform}"
        build_data["pure_python"] = False
        build_data["shared_scripts"][str(folder / "wheel/scripts/onnxrun")] = "onnxrun"
        if version != "editable":
            build_data["force_include"][str(folder / "wheel/onnxrun")] = "onnxrun"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
