"""Exports PyTorch architectures with random weights, and compares onnxrun with PyTorch on each."""

import argparse
import fnmatch
import multiprocessing
import os
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from compare import compare

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BUILD_DIR", ROOT / "build")).resolve()
EXPORTS = BUILD / "architectures"
HEADING = (
    f"{'architecture':22} {'exporter':11} {'verdict':10} {'error':>7} {'of ORT':>7} "
    f"{'traces':>10} {'compiles':>10} {'time':>5}"
)


def in_child(function, *arguments):
    """Calls a function in a fork, so that a crash or an exporter's patches end with it."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def silently(function, *arguments):
    """The exporters print whole graphs when they fail."""
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), sys.stdout.fileno())
        os.dup2(nowhere.fileno(), sys.stderr.fileno())
    function(*arguments)


def rows(name, exporter_module, again):
    """Yields the exporter, the verdict and the details of each export of an architecture."""
    folder = EXPORTS / name
    if exporter_module and (again or not (folder / "complete").exists()):
        try:
            in_child(silently, exporter_module.export, name, folder)
        except Exception as error:
            yield "", "FAIL", f"the case cannot be made: {error!r}"
            return
    for record in sorted(folder.glob("*/export.json")):
        try:
            yield record.parent.name, *in_child(compare, record.parent)
        except Exception as error:
            yield record.parent.name, "FAIL", repr(error)


def select(names, patterns):
    chosen = [name for pattern in patterns for name in fnmatch.filter(names, pattern)]
    return list(dict.fromkeys(chosen))


def main():
    parser = argparse.ArgumentParser(prog="tests/architectures/run", description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="names, with * and ?")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--again", action="store_true", help="export even what is stored")
    source.add_argument("--stored", action="store_true", help="export nothing; needs no PyTorch")
    options = parser.parse_args()

    os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_OFFLINE="1")
    if options.stored:
        export = None
        names = sorted(path.name for path in EXPORTS.glob("*"))
    else:
        import export

        export.prepare()
        names = list(export.ARCHITECTURES)
    names = select(names, options.patterns)
    if not names:
        parser.error("no architecture has such a name")

    print(HEADING, flush=True)
    verdicts = Counter()
    passed = set()
    for name in names:
        for exporter, verdict, details in rows(name, export, options.again):
            print(f"{name:22} {exporter:11} {verdict:10} {details}".rstrip(), flush=True)
            verdicts[verdict] += 1
            if verdict == "pass":
                passed.add(name)
    print(", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()))
    print(f"{len(passed)} of {len(names)} architectures have an export that passes")
    return 1 if verdicts["FAIL"] else 0


if __name__ == "__main__":
    sys.exit(main())
