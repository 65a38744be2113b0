"""Starts the onnxrun command of a repaired wheel, where it must lie beside its libraries.

scripts/wheel puts this outside the package, whose import would load NumPy.
"""

import os
import signal
import sys


def main() -> None:
    # Python ignores these, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(os.path.join(os.path.dirname(__file__), "onnxrun.scripts", "onnxrun"), sys.argv)
