"""What a function may do, with all that it calls."""

import pytest

from callfold.edl import lay_out, read_edl
from callfold.suggest.patch.analyze.footprints import Footprints
from callfold.suggest.patch.analyze.walk_state import WalkState
from callfold.suggest.patch.analyze.walker import Walker
from callfold.suggest.patch.parse.host_program import HostProgram
from callfold.suggest.source.tree import SourceTree
from helpers.source_trees import write_tree

PROXY = "typedef unsigned long sgx_enclave_id_t; int poke(sgx_enclave_id_t eid);"
RECURSIVE = """
int depth;
void inner(int n);
void outer(int n) { depth++; poke(1); inner(n); }
void inner(int n) { if (n) outer(n - 1); }
"""


def program_of(folder, files):
    files = {name: PROXY + text for name, text in files.items()}
    write_tree(folder, "trusted { public void poke(void); };", files)
    return HostProgram(SourceTree(folder), lay_out(read_edl(folder / "e.edl")), "e", [])


@pytest.mark.parametrize(
    "files",
    [
        {"a.c": "void f(void) { char name[poke(1)]; }"},
        {"a.cpp": "struct Audit { ~Audit() { poke(1); } }; void f() { Audit audit{}; }"},
        {
            "a.c": "__attribute__((weak)) void hook(void) {} void f(void) { hook(); }",
            "b.c": "void hook(void) { poke(1); }",
        },
    ],
)
def test_an_ecall_that_no_statement_shows_is_not_taken_for_nothing(tmp_path, files):
    program = program_of(tmp_path, files)
    assert not Footprints(program).of_function(program.named("f")).is_pure


def test_a_name_keeps_its_namespace(tmp_path):
    text = "namespace wire { int base; } int base; int f() { return wire::base - base; }"
    program = program_of(tmp_path, {"a.cpp": text})
    function = program.named("f")
    walker = Walker(Footprints(program), WalkState(function, set(), set()), (), is_loop=False)
    assert str(walker.value(function.body.children[0].children[0])) == "wire::base - base"


def test_a_function_in_a_cycle_has_the_effects_of_the_whole_cycle(tmp_path):
    program = program_of(tmp_path, {"app.c": RECURSIVE})
    footprints = Footprints(program)
    for name in ("outer", "inner"):  # the first sums the second up before it is complete itself
        footprint = footprints.of_function(program.named(name))
        assert list(footprint.ecalls) == ["poke"]
        assert [region.name for region in footprint.writes] == ["`depth`"]
