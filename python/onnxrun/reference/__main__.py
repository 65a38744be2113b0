"""python -m onnxrun.reference"""

import sys

from onnxrun.reference import PROGRAM

try:
    from onnxrun.reference._command import main
except ModuleNotFoundError as error:
    print(f"{PROGRAM} needs {error.name}: pip install 'onnxrun[reference]'", file=sys.stderr)
    sys.exit(2)

if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
