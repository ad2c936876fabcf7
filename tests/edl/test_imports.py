"""Ids across imports. With the SDK, edger8r must number the calls alike."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from callfold.edl import read_edl
from callfold.errors import SourceError
from helpers.support import needs_sdk


def file(calls, *imports):
    """Each import is `file` or `file: names`."""
    parts = (entry.partition(": ") for entry in imports)
    lines = [f'from "{name}.edl" import {names or "*"};' for name, _, names in parts]
    lines += [f"trusted {{ public void {name}(); }};" for name in calls.split()]
    return "enclave {\n" + "\n".join(lines) + "\n};"


ORDERS = {
    "own calls first, then depth first": (
        {"root": file("r", "a", "b"), "a": file("a1", "c"), "b": file("b1"), "c": file("c1")},
        "r a1 c1 b1",
    ),
    "a list keeps the file's order": (
        {"root": file("r", "a: a3, a1"), "a": file("a1 a2 a3")},
        "r a1 a3",
    ),
    "a name is sought past inner lists": (
        {"root": file("r", "a: b2"), "a": file("a1", "b: b1"), "b": file("b1 b2")},
        "r b2",
    ),
    "a diamond": (
        {"root": file("r", "a", "b"), "a": file("a1", "c"), "b": file("b1", "c"), "c": file("c1")},
        "r a1 c1 b1",
    ),
    "a repeat adds the rest in its own place": (
        {"root": file("r", "a: a2", "b", "a"), "a": file("a1 a2"), "b": file("b1")},
        "r a2 b1 a1",
    ),
    "two files with one stem": (
        {"root": file("r", "a", "sub/a"), "a": file("a1 a2"), "sub/a": file("a2 a3")},
        "r a1 a2 a3",
    ),
    "a repeat within a repeat": (
        {"root": file("r", "a: a1", "a: a2", "b"), "b": file("", "a: a1", "a"), "a": file("a1 a2")},
        "r a1 a2",
    ),
}
FAILURES = [
    ({"root": file("r", "gone")}, "root.edl:2:6: cannot find gone.edl"),
    ({"root": file("r", "a: x"), "a": file("a1")}, "root.edl:2:6: a.edl does not declare 'x'"),
    ({"root": file("r", "a"), "a": file("", "root")}, "root.edl -> a.edl -> root.edl"),
    ({"root": file("r", "a"), "a": file("r")}, "a.edl:2:23: 'r' is declared twice"),
    ({"root": file("r", "a: a1", "a", "a"), "a": file("a1 a2")}, "'a2' is declared twice"),
]


@pytest.fixture
def tree(write):
    def write_all(files):
        for name, text in files.items():
            write(f"{name}.edl", text)
        return Path("root.edl")

    return write_all


def names(interface):
    return " ".join(call.name for call in interface.ecalls)


def edger8r(root):
    command = [f"{os.environ['SGX_SDK']}/bin/x64/sgx_edger8r", "--untrusted", root]
    if subprocess.run(command, capture_output=True, check=False).returncode:
        return None
    return " ".join(re.findall(r"sgx_status_t (\w+)\(sgx_enc", Path("root_u.c").read_text()))


@pytest.mark.parametrize("case", ORDERS)
def test_order(tree, case):
    files, expected = ORDERS[case]
    assert names(read_edl(tree(files))) == expected


@pytest.mark.parametrize(("files", "message"), FAILURES)
def test_failure(tree, files, message):
    with pytest.raises(SourceError, match=re.escape(message)):
        read_edl(tree(files))


@needs_sdk
@pytest.mark.parametrize(
    ("files", "expected"), [*ORDERS.values(), *((f, None) for f, _ in FAILURES)]
)
def test_edger8r_agrees(tree, files, expected):
    assert edger8r(tree(files)) == expected


def test_the_search_path_comes_before_the_working_folder(tree):
    root = tree({"root": file("r", "a"), "a": file("near"), "lib/a": file("far")})
    assert names(read_edl(root)) == "r near"
    assert names(read_edl(root, [Path("lib")])) == "r far"


def test_macros_do_not_cross_an_import(tree):
    root = tree({"root": "#define a1 renamed\n" + file("r", "a"), "a": file("a1")})
    assert names(read_edl(root)) == "r a1"


def test_a_ladder_of_diamonds_is_read(tree):
    files = {f"f{n}": file(f"c{n}", f"f{n + 1}", f"f{n + 1}") for n in range(40)}
    assert len(read_edl(tree({"root": file("", "f0"), **files, "f40": file("")})).ecalls) == 40


def test_imports_cannot_nest_without_end(tree):
    files = {f"f{n}": file("", f"f{n + 1}") for n in range(80)}
    with pytest.raises(SourceError, match="imports nest more than"):
        read_edl(tree({"root": file("", "f0"), **files}))


def test_imports_cannot_branch_without_end(tree):
    """Each way down asks for other names, so no two can share their work."""
    files = {"f12": file("")}
    for n in range(12):
        files[f"f{n}"] = file("", f"a{n}", f"b{n}")
        files |= {f"{side}{n}": file(f"{side}{n}", f"f{n + 1}") for side in "ab"}
    wanted = ", ".join(name for name in files if name[0] != "f")
    files["f12"] = file(wanted.replace(",", ""))
    with pytest.raises(SourceError, match="more than 1,000 imports"):
        read_edl(tree({"root": file("", f"f0: {wanted}"), **files}))
