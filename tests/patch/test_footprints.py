"""What a function may do, with all that it calls."""

from callfold.edl import lay_out, read_edl
from callfold.suggest.patch.footprints import Footprints
from callfold.suggest.patch.program import Program
from callfold.suggest.source.tree import SourceTree
from source_trees import write_tree

RECURSIVE = """
typedef unsigned long sgx_enclave_id_t;
int poke(sgx_enclave_id_t eid);
int depth;
void inner(int n);
void outer(int n) { depth++; poke(1); inner(n); }
void inner(int n) { if (n) outer(n - 1); }
"""


def test_a_function_in_a_cycle_has_the_effects_of_the_whole_cycle(tmp_path):
    write_tree(tmp_path, "trusted { public void poke(void); };", {"app.c": RECURSIVE})
    program = Program(SourceTree(tmp_path), lay_out(read_edl(tmp_path / "e.edl")), "e", [])
    footprints = Footprints(program)
    for name in ("outer", "inner"):  # the first sums the second up before it is complete itself
        footprint = footprints.of_function(program.named(name))
        assert list(footprint.ecalls) == ["poke"]
        assert [place.name for place in footprint.writes] == ["`depth`"]
