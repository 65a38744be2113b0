"""Compares the optimised path with the reference kernels on seeded random graphs.

Each difference is printed with its seed, and `--first SEED --count 1` repeats it.
"""

import argparse
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import onnxruntime_comparison
from graph_comparison import available_isas, report_on
from graph_generator import generate


def examine(seed, targets, with_onnxruntime):
    """Returns counts by kind, and reports."""
    case = generate(seed)
    counts = Counter({"graphs": 1, "nodes": len(case.nodes), "runs": len(case.runs)})
    if report := report_on(case, targets):
        return counts + Counter(["graphs that differ"]), [report]
    reports = {}
    for verdict, report in onnxruntime_comparison.verdicts(case) if with_onnxruntime else ():
        counts[f"runs of a node: {verdict}"] += 1
        reports[verdict] = report
    return counts, [report for report in reports.values() if report]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--isa", action="append", help="by default, each that this CPU has")
    parser.add_argument("--device", help="a GPU, such as cuda, in place of the instruction sets")
    parser.add_argument("--onnxruntime", action="store_true", help="compare each node with it too")
    arguments = parser.parse_args()
    targets = [arguments.device] if arguments.device else arguments.isa or available_isas()
    totals, has_failed = Counter(), False
    # In another process, so that a crash costs only its own seed.
    worker = ProcessPoolExecutor(1)
    for seed in range(arguments.first, arguments.first + arguments.count):
        try:
            counts, reports = worker.submit(examine, seed, targets, arguments.onnxruntime).result()
        except BrokenProcessPool:
            counts, reports = Counter(["crashes"]), ["the process crashed"]
            worker = ProcessPoolExecutor(1)
        totals += counts
        has_failed |= bool(reports)
        for report in reports:
            print(f"seed {seed}: {report}\n", flush=True)
    worker.shutdown()
    print(f"on {', '.join(targets)}")
    for kind, count in sorted(totals.items()):
        print(f"{count:8} {kind}")
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
