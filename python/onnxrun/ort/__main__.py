"""usage: python -m onnxrun.ort (SCRIPT | -m MODULE) [ARGUMENT...]

Runs a Python program in which `import onnxruntime` gives onnxrun.ort."""

import os
import runpy
import sys

import onnxrun.ort


def main() -> None:
    sys.modules["onnxruntime"] = onnxrun.ort
    match sys.argv[1:]:
        case ["-h" | "--help", *_]:
            print(__doc__)
        case ["-m", module, *arguments]:
            sys.argv[1:] = arguments
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case [script, *_] if os.path.exists(script):
            del sys.argv[0]
            if not sys.flags.safe_path:
                sys.path[0] = os.path.dirname(os.path.realpath(script))
            runpy.run_path(script, run_name="__main__")
        case arguments:
            if arguments and not arguments[0].startswith("-"):
                print(f"onnxrun.ort: there is no file {arguments[0]}", file=sys.stderr)
            print(__doc__, file=sys.stderr)
            sys.exit(2)


if __name__ == "__main__":
    main()
