"""The release tarball."""

import os
import subprocess

import pytest


@pytest.mark.slow
def test_distcheck_passes_without_python_protoc_or_an_optional_library(build_dir, root, tmp_path):
    for tool in ("python", "python3", "protoc", "protoc-c", "autoconf", "automake"):
        (tmp_path / tool).symlink_to("/bin/false")
    choices = subprocess.check_output([root / "configure", "--help"], text=True)
    choices = choices[choices.index("--without-PACKAGE") :].split()
    without = [word for word in choices if word.startswith("--without-") and word.islower()]
    assert {"--without-libpng", "--without-mpi", "--without-cuda"} < set(without)

    # Unoptimised, and with only some of the unit tests, for speed.
    result = subprocess.run(
        [
            *("make", "-C", build_dir, f"-j{len(os.sched_getaffinity(0))}", "distcheck"),
            f"DISTCHECK_CONFIGURE_FLAGS=CFLAGS=-O0 --enable-werror {' '.join(without)}",
            "TESTS_MATCHING=context.",
        ],
        env=os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stdout[-4000:]
    assert "archives ready for distribution" in result.stdout
