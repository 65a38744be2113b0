"""Links and paths in the docs, and references to the docs in the source, all lead somewhere."""

import os
import re
from pathlib import Path

import pytest

SOURCE_SUFFIXES = {".c", ".h", ".cu", ".def", ".py", ".sh", ".toml", ".am", ".ac", ".inc", ".1", ""}
CODE_BLOCK = re.compile(r"^```.*?^```", re.M | re.S)


@pytest.fixture(scope="module")
def files(root):
    """The source tree, without build folders and hidden ones. A tarball has no Git to list it."""
    found = []
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = [name for name in subfolders if is_source_folder(Path(folder, name))]
        found += [Path(folder, name) for name in names]
    return found


@pytest.fixture(scope="module")
def pages(files):
    found = {path: path.read_text() for path in files if path.suffix == ".md"}
    assert found
    return found


def is_source_folder(path):
    is_generated = any((path / mark).exists() for mark in ("config.status", "pyvenv.cfg"))
    is_hidden = path.name.startswith(".") and path.name != ".ci"
    return not (is_generated or is_hidden or path.name in ("build", "autom4te.cache"))


def anchors(text):
    """The anchors that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.*)", CODE_BLOCK.sub("", text), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def resolves(page, link):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors(target.read_text()))


def test_every_relative_link_resolves(root, pages):
    broken = [
        f"{page.relative_to(root)}: {link}"
        for page, text in pages.items()
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", CODE_BLOCK.sub("", text))
        if not resolves(page, link)
    ]
    assert broken == []


def test_every_page_is_linked_from_the_readme(root, pages):
    readme = pages[root / "README.md"]
    names = [page.relative_to(root) for page in pages if page.is_relative_to(root / "docs")]
    assert [name for name in names if f"]({name}" not in readme] == []


def test_every_page_that_the_source_mentions_exists(root, files):
    missing = [
        f"{path.relative_to(root)}: {name}"
        for path in files
        if path.suffix in SOURCE_SUFFIXES
        for name in re.findall(r"\bdocs/[\w/-]+\.md", path.read_text(errors="replace"))
        if not (root / name).exists()
    ]
    assert missing == []


def test_every_source_path_that_the_docs_name_exists(root, pages):
    """A source path is one that starts with a top-level folder. It may be a shell pattern."""
    folders = [path.name for path in root.iterdir() if path.is_dir() and is_source_folder(path)]
    pattern = re.compile(rf"(?<![\w/.$-])(?:{'|'.join(map(re.escape, folders))})/[\w./*-]*")
    missing = [
        f"{page.relative_to(root)}: {name}"
        for page, text in pages.items()
        for name in {match.rstrip(".") for match in pattern.findall(text)}
        # A word in capitals is a placeholder, as in tests/FOLDER/.
        if not re.search(r"/[A-Z]+(/|$)", name)
        and not any(any(base.glob(name)) for base in (root, page.parent))
    ]
    assert missing == []


def test_the_diagram_names_each_folder_of_the_library(root):
    diagram = (root / "docs/architecture.md").read_text().split("```")[1]
    drawn, top = set(), None
    for line in diagram.splitlines():
        names = re.findall(r"(\w+)/(?= |$)", line[:30])
        if line.startswith("     "):
            drawn |= {f"{top}/{name}" for name in names}
        elif names and not line.startswith("8"):
            (top,) = names
            drawn.add(top)
    programs = {"bench", "cli", "examples", "python", "tests"}
    tops = {path.parent.name for path in root.glob("*/Makefile.inc")} - programs
    below = {f"{top}/{path.parent.name}" for top in tops for path in root.glob(f"{top}/*/*.[ch]")}
    assert drawn == tops | below
