"""Finding models, and putting their cases in place without losing any file."""

import argparse
import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import onnxruntime

from onnxrun.reference._case import SETTINGS, Request
from onnxrun.reference._runtime import CaseError

# Lists the files of a case that were written here, which alone may be replaced.
RECORD = "reference.json"


def stamp(path: Path) -> list[int] | None:
    return [path.lstat().st_size, path.lstat().st_mtime_ns] if os.path.lexists(path) else None


def replaceable_files(folder: Path, source: Path) -> set[str]:
    """Those that an earlier run wrote for this model, and that nobody has changed."""
    if not os.path.lexists(folder / RECORD):
        return set()
    try:
        record = json.loads((folder / RECORD).read_text())
        earlier, stamps = record["model"], dict(record["files"])
    except (ValueError, TypeError, KeyError):
        raise CaseError(f"{folder / RECORD} is in the way; choose another -o") from None
    if earlier != str(source):
        raise CaseError(f"{folder} is the case of {earlier}; choose another -o")
    present = (str(path.relative_to(folder)) for path in folder.rglob("*"))
    return {name for name in present if name in stamps and stamps[name] == stamp(folder / name)}


def check_free(folder: Path, names: Sequence[str], replaceable: set[str]) -> None:
    for name in names:
        if name not in replaceable and os.path.lexists(folder / name):
            raise CaseError(f"{folder / name} would be lost; move it, or choose another -o")


def install(draft: Path, folder: Path, source: Path, request: Request) -> None:
    replaceable = replaceable_files(folder, source)
    names = [str(path.relative_to(draft)) for path in draft.rglob("*") if not path.is_dir()]
    if SETTINGS not in replaceable and os.path.lexists(folder / SETTINGS):
        names.remove(SETTINGS)
    check_free(folder, names, replaceable)
    for name in replaceable:
        (folder / name).unlink()
    for data_set in folder.glob("test_data_set_*"):
        if data_set.is_dir() and not any(data_set.iterdir()):
            data_set.rmdir()
    record = {
        "model": str(source),
        "onnxruntime": onnxruntime.__version__,
        "seed": request.seed,
        "files": {name: stamp(draft / name) for name in sorted(names)},
    }
    (draft / RECORD).write_text(json.dumps(record, indent=1) + "\n")
    # The record goes first, so that an interrupted case can be replaced.
    for name in (RECORD, *names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (draft / name).replace(folder / name)


def models_below(folder: Path) -> Iterator[Path]:
    for place, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        if RECORD not in files or "test_data_set_0" not in folders:
            visible = sorted(name for name in files if not name.startswith("."))
            yield from (Path(place, name) for name in visible if name.lower().endswith(".onnx"))


def case_name(model: Path, top: Path) -> Path:
    """Its path from the argument `top` on, or in a Hugging Face cache from its repository on."""
    cached = re.search(r"/models--([^/]+)/snapshots/[^/]+/(.+)", str(model))
    name = Path(*cached.groups()) if cached else model.relative_to(top.parent)
    if model.stem == "model" and len(list(model.parent.glob("*.onnx"))) == 1:
        return name.parent if name.parent.name else Path(model.parent.name or "model")
    return name.with_suffix("")


def find_cases(paths: Sequence[Path], parser: argparse.ArgumentParser) -> dict[Path, Path]:
    """Each model's absolute path, and the name of its case."""
    cases: dict[Path, Path] = {}
    for path in paths:
        # Links stay as they are, since a model's external data is beside its link.
        top = Path(os.path.abspath(path))
        models = list(models_below(top)) if top.is_dir() else [top]
        if not top.exists() or not models:
            parser.error(f"{path} {'has no .onnx files' if top.exists() else 'does not exist'}")
        for model in models:
            name = first = case_name(model, top)
            number = 1
            while name in cases.values():
                number += 1
                name = Path(f"{first}-{number}")
            cases.setdefault(model, name)
    return cases
