"""Usage: write_declarations.py HEADER MODULE

Writes the module through which cffi knows all that onnxrun.h declares.
"""

import re
import sys
from pathlib import Path

import cffi

# cffi has no preprocessor, but it does take a #define of a number.
FOR_THE_COMPILER = re.compile(
    r"^#ifdef __cplusplus$.*?^#endif$|^#(?!define \w+ \d)[^\n]*", re.MULTILINE | re.DOTALL
)


def main(header: str, module: str) -> None:
    builder = cffi.FFI()
    builder.cdef(FOR_THE_COMPILER.sub("", Path(header).read_text()))
    builder.set_source("onnxrun._declarations", None, compiler_verbose=False)
    # cffi leaves a file alone if it would not change, and make would then ask for it forever.
    Path(module).unlink(missing_ok=True)
    builder.emit_python_code(module)


if __name__ == "__main__":
    main(*sys.argv[1:])
