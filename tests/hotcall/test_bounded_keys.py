"""Bad handles share a spare slot, so a key that the source derives holds only for the good ones."""

import subprocess

from callfold.store import read_trace
from helpers.source_trees import write_tree
from helpers.support import callfold

EDL = "trusted { public int get(int slot); public void set(int slot, int value); };"
ENCLAVE = """#include "e_t.h"
static int table[9];
static int *find(int slot) { return &table[slot > 0 && slot < 9 ? slot : 0]; }
int get(int slot) { return *find(slot); }
void set(int slot, int value) { *find(slot) = value; }
"""
APP = """#include <stdio.h>
#include <stdlib.h>
#include "e_u.h"
#include "sgx_urts.h"
static sgx_enclave_id_t eid;
static void show(int slot) { int value = -1; get(eid, &value, slot); printf("%d\\n", value); }
int main(int argc, char **argv)
{
    if (argc < 3 || sgx_create_enclave(argv[1], 1, NULL, NULL, &eid, NULL)) return 2;
    int beyond = atoi(argv[2]);
    for (int n = 0; n < 2000; n++) {
        int slot = 1 - beyond + rand() % (8 + 2 * beyond);
        if (rand() % 8) show(slot); else set(eid, slot, n);
    }
    return 0;
}
"""


def test_a_write_to_a_bad_handle_changes_what_every_other_bad_one_reads(tmp_path):
    source, out, trace, plan = (tmp_path / n for n in ("src", "out", "trace.db", "plan.toml"))
    write_tree(source, EDL, {"e.c": ENCLAVE, "app.c": APP})
    files = ["--edl", source / "e.edl", "--enclave", source / "e.c", "--app", source / "app.c"]
    app = [out / "app", out / "enclave.signed.so"]

    def output(beyond):
        return subprocess.run([*app, beyond], capture_output=True, text=True, check=True).stdout

    def transitions():
        callfold("record", "-f", "--edl", source / "e.edl", "-o", trace, "--", *app, 0)
        return len(read_trace(trace).calls)

    callfold("build", *files, "-o", out)
    before, expected = transitions(), output("3")
    callfold("suggest", trace, "--source", source, "-o", plan)
    assert "within = [1, 8]" in plan.read_text()
    assert callfold("run", plan, "--", *app, 3).stdout == expected
    callfold("patch", plan, "--source", source, "--apply")
    assert "HOTCALL_WITHIN(slot, 1, 8)" in (source / "e_rules.h").read_text()
    callfold("build", *files, "-o", out)
    assert output("3") == expected
    assert 5 * transitions() < before
