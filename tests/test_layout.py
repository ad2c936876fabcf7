"""The tree is as ARCHITECTURE.md describes it, and a name stands for one thing."""

import ast
import re
import runpy
from collections import defaultdict

import pytest

from helpers.support import ROOT

MAY_IMPORT = {
    "edl": set(),
    "store": {"edl"},
    "predict": {"edl", "store"},
    "tracer": {"edl", "store"},
    "analyzer": {"edl", "store", "predict"},
    "suggest": {"edl", "store", "predict", "analyzer"},
    "hotcall": {"edl", "store", "predict"},
    "toolchain": {"edl", "hotcall"},
}
FOLDERS = {
    package.removeprefix("callfold."): ROOT / folder
    for package, folder in runpy.run_path(str(ROOT / "setup.py"))["TOP_FOLDERS"].items()
}
SOURCES = [source for folder in FOLDERS.values() for source in folder.rglob("*.py")]


def imports(part):
    for source in FOLDERS[part].rglob("*.py"):
        for node in ast.walk(ast.parse(source.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{source} has a relative import"
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


def parts_imported(part):
    ours = (name.split(".")[1] for name in imports(part) if name.startswith("callfold."))
    return (set(ours) & set(FOLDERS)) - {part}


def repeated(named):
    """Of pairs of a name and a source file, the names that several files have."""
    files = defaultdict(list)
    for name, source in named:
        if not name.startswith("_"):
            files[name].append(str(source.relative_to(ROOT)))
    return {name: sources for name, sources in files.items() if len(sources) > 1}


@pytest.mark.parametrize("part", MAY_IMPORT)
def test_a_part_imports_only_what_it_may(part):
    assert parts_imported(part) <= MAY_IMPORT[part]


def test_the_switch_joins_only_by_entry_point():
    assert [part for part in FOLDERS if "ovs" in parts_imported(part)] == []


@pytest.mark.parametrize("part", ["analyzer", "suggest"])
def test_analysis_is_pure_and_knows_no_program(part):
    assert not {name.split(".")[0] for name in imports(part)} & {"subprocess", "click", "rich"}
    for source in FOLDERS[part].rglob("*.py"):
        assert not re.search(r"\bprint\(|ofproto|ovsrcu|\bft_", source.read_text()), source


def test_no_two_modules_share_a_name():
    assert repeated((source.name, source) for source in SOURCES) == {}


def test_no_two_classes_share_a_name():
    bodies = ((source, ast.parse(source.read_text()).body) for source in SOURCES)
    classes = [(n.name, s) for s, body in bodies for n in body if isinstance(n, ast.ClassDef)]
    assert repeated(classes) == {}


@pytest.mark.parametrize("page", ["ARCHITECTURE.md", "CONTRIBUTING.md"])
def test_the_files_and_folders_that_a_guide_names_exist(page):
    named = re.findall(r"`([a-z][\w.-]*/[a-z_/.-]*)`", (ROOT / page).read_text())
    folders = [ROOT, *(path for top in FOLDERS.values() for path in (top, *top.glob("*/")))]
    assert [name for name in named if not any((f / name).exists() for f in folders)] == []
