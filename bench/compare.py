"""Measures onnxrun beside ONNX Runtime, OpenVINO and PyTorch, and prints Markdown tables.

The exit status is 1 if an engine failed or gave a wrong result, and 2 if set-up failed.
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import environment
import report
from report import PARTS, Outcome, Report

USAGE = """%(prog)s [PART] [MODEL...] [options]    one part, by default latency
       %(prog)s operators [PATTERN...] [options]    such as Add, 'Reduce*', Resize/cubic, vision
       %(prog)s targets [PART...] [options]    several parts, by default all but zoo
       %(prog)s report --json FILE             what was saved, measuring nothing
       %(prog)s parity [TASK...] [options]     fine-tuning's results against PyTorch's
       %(prog)s tuning [options]               long sequences' memory, and a tuned SmolLM2"""


def choose_work(words: list[str], parser: argparse.ArgumentParser) -> dict[str, Sequence[str]]:
    """The parts to measure, each with its models."""
    if not words or words[0] not in (*PARTS, "targets", "report"):
        words = ["latency", *words]
    command, *rest = words
    if command in PARTS:
        return {command: rest or PARTS[command].models}
    if unknown := set(rest) - set(PARTS):
        parser.error(f"no part is named {unknown.pop()}; choose from {', '.join(PARTS)}")
    names = rest or [name for name in PARTS if name != "zoo"]
    return {name: PARTS[name].models for name in names if command == "targets"}


def make_parser() -> argparse.ArgumentParser:
    parts = "".join(f"\n  {name:17} {part.summary}" for name, part in PARTS.items())
    parser = argparse.ArgumentParser(
        prog="bench/run",
        usage=USAGE,
        description=f"{__doc__}\nparts:{parts}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("words", nargs="*", help=argparse.SUPPRESS)
    add("--seconds", type=float, default=1.5, help="for each engine on each model (default: 1.5)")
    add("--rounds", type=int, default=3, help="the minimum, and the cold starts (default: 3)")
    add("--exporter", choices=("dynamo", "torchscript"), default="dynamo", help="(default: dynamo)")
    add("--type", metavar="TYPE,...", help="of the operators' cases (default: all)")
    add("--size", choices=("small", "large"), help="of the operators' cases (default: both)")
    add("--quick", action="store_true", help="one round of the operators, in the main types")
    add("--json", type=Path, metavar="FILE", help="keep the results there, with its other parts")
    add("--chart", type=Path, metavar="FILE", help="draw the ratios as SVG")
    return parser


def load_saved(path: Path | None, parser: argparse.ArgumentParser) -> Report:
    try:
        return report.load(path) if path and path.exists() else {}
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        parser.error(f"--json: {path} is not a saved report: {error}")


def main() -> int:
    parser = make_parser()
    options = environment.parse_options(parser)
    work = choose_work(options.words, parser)
    for path in (options.json, options.chart):
        if path and not path.parent.is_dir():
            parser.error(f"{path.parent} is not a folder")
    measured = load_saved(options.json, parser)
    if not work and not measured:
        parser.error("report needs --json, with a file that was saved earlier")
    if work:
        options.library = environment.find_library(options.onnxrun)
    for name, models in work.items():
        print(name, file=sys.stderr)
        rows = PARTS[name].measure(models, options)
        measured[name] = Outcome(environment.describe(options), rows)
        if options.json:
            report.save(measured, options.json)
    shown = {name: measured[name] for name in work or measured}
    print(report.markdown(shown))
    if options.chart:
        import chart  # Matplotlib takes a second to load.

        ratios = {one.title: one.measured for one in report.targets(measured) if one.is_ratio}
        chart.draw(ratios, options.chart)
    return 1 if report.failures(shown) else 0


if __name__ == "__main__":
    sys.exit(main())
