"""interface.txt lists what has been released. Lines may be added to it, and never changed."""

import re
from pathlib import Path

from interface import HEADER, interface

RELEASED = set((Path(__file__).parent / "interface.txt").read_text().splitlines())


def test_nothing_that_was_released_has_changed(onnxrun):
    assert sorted(RELEASED - set(interface(onnxrun.path))) == []


def test_all_that_is_new_has_been_listed(onnxrun):
    assert sorted(set(interface(onnxrun.path)) - RELEASED) == []


def test_the_header_has_the_version_of_the_library(onnxrun):
    major, minor, patch = map(int, onnxrun("--version").stdout.split()[1].split("."))
    (number,) = re.findall(r"#define ONR_VERSION_NUMBER (\d+)", HEADER.read_text())
    assert int(number) == major * 10000 + minor * 100 + patch
