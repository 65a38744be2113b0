"""What `make install` gives a user."""

import os
import re
import shlex
import subprocess

import pytest

# It defines names that the library also has inside, and needs most of the library to link.
CLIENT = r"""
#include <onnxrun.h>
#include <stdio.h>

int fail, arena_allocate;

int main(void)
{
    onr_model *model;
    if (onr_model_load("absent.onnx", NULL, &model) == ONR_OK) {
        return 1;
    }
    puts(onr_last_error());
    return 0;
}
"""


def output_of(*command, cwd=None, **variables):
    return subprocess.check_output(command, cwd=cwd, env=os.environ | variables, text=True)


@pytest.fixture(scope="module")
def prefix(build_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    output_of("make", "-C", build_dir, "install", f"prefix={folder}")
    return folder


@pytest.mark.parametrize(
    ("library", "option"), [("libonnxrun.so", "--dynamic"), ("libonnxrun.a", "--extern-only")]
)
def test_library_exposes_exactly_what_the_header_declares(prefix, library, option):
    header = output_of("cc", "-E", "-P", prefix / "include/onnxrun.h")
    header = re.sub(r"typedef [^;{]*;", "", header)
    declared = set(re.findall(r"\b(onr_\w+)\s*\((?!\s*\*)", header))
    listing = output_of("nm", option, "--defined-only", "--format=posix", prefix / "lib" / library)
    exposed = {line.split()[0] for line in listing.splitlines() if not line.endswith(":")}
    assert declared
    assert exposed == declared


def test_program_has_the_library_linked_in(prefix, onnxrun):
    for path in (onnxrun.path, prefix / "bin/onnxrun"):
        libraries = output_of("readelf", "--dynamic", path)
        assert "libc.so" in libraries
        assert "libonnxrun" not in libraries


def test_the_program_runs_and_the_examples_build_as_c_and_cpp(prefix, build_dir):
    checked = output_of("make", "-s", "-C", build_dir, "installcheck", f"prefix={prefix}")
    assert checked.count("gradient check: passed") == 4


def test_names_inside_the_archive_do_not_clash_with_a_programs(prefix, tmp_path):
    query = ["pkg-config", f"--define-variable=prefix={prefix}", "--cflags", "--libs", "--static"]
    flags = output_of(*query, "onnxrun", PKG_CONFIG_PATH=str(prefix / "lib/pkgconfig"))
    flags = flags.replace("-lonnxrun", "-l:libonnxrun.a")
    (tmp_path / "client.c").write_text(CLIENT)
    output_of(*shlex.split(f"cc -std=c11 client.c -o client {flags}"), cwd=tmp_path)
    assert "absent.onnx" in output_of("./client", cwd=tmp_path)


def test_the_stripped_library_is_under_five_megabytes(prefix, tmp_path):
    output_of("strip", "-o", tmp_path / "stripped", prefix / "lib/libonnxrun.so")
    assert (tmp_path / "stripped").stat().st_size < 5_000_000
