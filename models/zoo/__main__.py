"""Fetches or exports each model of the zoo that is missing, and validates them all.

Flags that are not listed here go to `onnxrun validate`, as do --device=cuda and --junit=FILE.
"""

import argparse
import dataclasses
import importlib
import json
import os
import subprocess
import sys
import traceback
from pathlib import Path

from stored_cases import new_case

from zoo.members import MEMBERS, Member
from zoo.text_checks import check_texts

BUILD = Path(os.environ.get("BUILD_DIR", Path(__file__).resolve().parents[2] / "build"))


def origin_of(member: Member) -> dict[str, str]:
    """All of the manifest that a case depends on."""
    fields = dataclasses.asdict(member)
    keys = ("recipe", "repository", "revision", "file", "sha256")
    return {key: fields[key] for key in keys} | (
        {"exporter": member.exporter} if member.exporter else {}
    )


def is_current(member: Member, case: Path) -> bool:
    record = case / "data.json"
    return record.exists() and json.loads(record.read_text()).get("origin") == origin_of(member)


def make(member: Member, case: Path) -> None:
    if member.file:
        member.fetch()
    module, function = member.recipe.split(".")
    recipe = getattr(importlib.import_module(f"zoo.{module}"), function)
    with new_case(case) as staging:
        outcome = recipe(member, staging)
    print(f"{member.name}: {outcome}", file=sys.stderr, flush=True)


def prepare(member: Member, case: Path, is_forced: bool) -> bool:
    try:
        if is_forced or not is_current(member, case):
            make(member, case)
    except Exception:  # Downloads and exporters raise many kinds, and the others should go on.
        traceback.print_exc()
        print(f"{member.name}: could not be made", file=sys.stderr)
        return False
    record = {"rtol": member.rtol, "atol": member.atol, "origin": origin_of(member)}
    (case / "data.json").write_text(json.dumps(record, indent=1))
    return True


def parse_options() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(
        prog="models/zoo/run", description=__doc__, epilog=f"Models: {', '.join(MEMBERS)}"
    )
    add = parser.add_argument
    add("names", nargs="*", metavar="MODEL", help="before any flag (default: all)")
    add("--folder", type=Path, default=BUILD / "zoo", help="of the cases (default: build/zoo)")
    add("--force", action="store_true", help="make existing cases again")
    add("--no-validate", action="store_true", help="only make them")
    options, flags = parser.parse_known_args()
    # A flag's value may have been taken for a model.
    first_flag = next((i for i, word in enumerate(sys.argv) if word.startswith("-")), len(sys.argv))
    if options.names != sys.argv[1:first_flag]:
        parser.error("name the models first, and write the flags of validate as --flag=VALUE")
    if unknown := set(options.names) - set(MEMBERS):
        parser.error(f"no model is named {unknown.pop()}; choose from {', '.join(MEMBERS)}")
    return options, flags


def main() -> int:
    options, flags = parse_options()
    cases = {name: options.folder / name for name in options.names or MEMBERS}
    made = [case for name, case in cases.items() if prepare(MEMBERS[name], case, options.force)]
    status = 0
    if made and not options.no_validate:
        matches = [check_texts(BUILD / "onnxrun", case) for case in made]
        command: list[str | Path] = [BUILD / "onnxrun", "validate", *made, *flags]
        status = subprocess.run(command, check=False).returncode or int(not all(matches))
    return status if len(made) == len(cases) else 2


if __name__ == "__main__":
    sys.exit(main())
