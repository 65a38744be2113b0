"""Runs ONNX's own backend tests through onnxrun.backend, at their own tolerances.

It prints a line for each test that does not pass, and then the counts. A skip is not a pass.
"""

import argparse
import os
import re
import sys
import tempfile
import unittest
import warnings

from onnx.backend.test import BackendTest

from onnxrun import backend


def name_of(test: unittest.TestCase) -> str:
    return test.id().rpartition(".")[2]


def fault_of(test: unittest.TestCase) -> str | None:
    try:
        getattr(test, name_of(test))()
    except Exception as error:
        return " ".join(f"{type(error).__name__}: {error}".split())[:200]
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only the tests whose names match")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    arguments = parser.parse_args()

    # The generators of the cases overflow and divide by zero on purpose.
    with warnings.catch_warnings(action="ignore"):
        suite = BackendTest(backend).test_suite
    tests = [test for test in suite if name_of(test).endswith(f"_{arguments.device}")]
    tests = [test for test in tests if re.search(arguments.pattern, name_of(test))]
    if not tests:
        parser.error(f"no test matches {arguments.pattern}")

    failed = 0
    # The runner writes the inputs of whole networks to files, by default in the home folder.
    with tempfile.TemporaryDirectory() as folder:
        os.environ["ONNX_MODELS"] = folder
        for test in sorted(tests, key=name_of):
            if fault := fault_of(test):
                print(f"{name_of(test)}: {fault}", flush=True)
                failed += 1
    print(f"{len(tests) - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
