"""Each room imports only what it may."""

import ast
import re
import runpy

import pytest

from support import ROOT

MAY_USE = {
    "edl": set(),
    "store": {"edl"},
    "tracer": {"edl", "store"},
    "analyzer": {"edl", "store"},
    "suggest": {"edl", "store", "analyzer"},
    "hotcall": {"edl", "store"},
    "toolchain": {"edl", "hotcall"},
}
FOLDERS = {
    package.removeprefix("callfold."): ROOT / folder
    for package, folder in runpy.run_path(str(ROOT / "setup.py"))["PACKAGES"].items()
    if "." in package
}


def imports(room):
    for source in FOLDERS[room].rglob("*.py"):
        for node in ast.walk(ast.parse(source.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{source} has a relative import"
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


def rooms_used(room):
    ours = (name.split(".")[1] for name in imports(room) if name.startswith("callfold."))
    return (set(ours) & set(FOLDERS)) - {room}


@pytest.mark.parametrize("room", MAY_USE)
def test_a_room_uses_only_what_it_may(room):
    assert rooms_used(room) <= MAY_USE[room]


def test_the_switch_joins_only_by_entry_point():
    assert [room for room in FOLDERS if "ovs" in rooms_used(room)] == []


@pytest.mark.parametrize("room", ["analyzer", "suggest"])
def test_analysis_is_pure_and_knows_no_program(room):
    assert not {name.split(".")[0] for name in imports(room)} & {"subprocess", "click", "rich"}
    for source in FOLDERS[room].rglob("*.py"):
        assert not re.search(r"\bprint\(|ofproto|ovsrcu|\bft_", source.read_text()), source
