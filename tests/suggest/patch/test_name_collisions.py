"""The names that a patch brings in stay clear of the program's own."""

import subprocess

import pytest

from callfold.hotcall import INCLUDE_DIR
from helpers.folding_case import TRACED, UNTRACED, Case, lines

EDL = """trusted {
    public int put(int value, int element); public int value(int put); public int graph(int work);
};"""
ENCLAVE = """
    static unsigned total;
    int put(int given, int element) { return total += given + element; }
    int value(int times) { return total * times; }
    int graph(int work) { return total ^ work; }
"""
OWN_HOTCALL = """
    #ifndef HOTCALL_H
    #define HOTCALL_H
    struct hotcall { int spins; };
    #endif
"""
OWN_RULES = "#ifndef E_RULES_H\n#define E_RULES_H\nenum { RULE = 5 };\n#endif\n"
APP = """
    #include "hotcall.h"
    #include "e_rules.h"

    #ifdef HOTCALL
    #error "this build has no hot calls of its own"
    #endif

    static const struct hotcall e_gate = {RULE};
    struct work_ahead { int rounds; };
    static int work_ahead_2_graph = 2;

    static void work(int untraced)
    {
        struct work_ahead ahead = {100 + 20 * untraced};
        for (int i = 0; i < ahead.rounds; i++) {
            int sum, product, mixed;
            check(put(eid, &sum, 1, 0));
            check(value(eid, &product, work_ahead_2_graph));
            check(graph(eid, &mixed, 0));
            printf("%d\\n", sum + product + mixed + e_gate.spins);
        }
    }
"""


@pytest.mark.parametrize("app_name", ["app.c", "app.cpp"])
def test_a_program_keeps_its_headers_macros_and_names(tmp_path, app_name):
    files = {"hotcall.h": OWN_HOTCALL, "e_rules.h": OWN_RULES}
    case = Case(tmp_path, edl=EDL, enclave=ENCLAVE, app=APP, files=files, app_name=app_name)
    case.expect(TRACED, lines(4 * n + 5 for n in range(1, 101)))
    case.expect(UNTRACED, lines(4 * n + 5 for n in range(1, 121)))
    assert case.tally(case.patched_command, UNTRACED) == [360, 1]
    assert (case.src / "e_rules.h").read_text() == OWN_RULES
    assert "HOTCALL_RULES(" in (case.src / "e_hotcall_rules.h").read_text()


@pytest.mark.parametrize("is_ours_first", [True, False])
def test_the_programs_hotcall_h_wins_in_any_order_of_folders(tmp_path, is_ours_first):
    (tmp_path / "hotcall.h").write_text("int own_header;\n")
    folders = [f"-I{INCLUDE_DIR}", f"-I{tmp_path}"]
    command = ["cc", "-E", "-P", "-Wpedantic", "-Werror", "-xc", "-"]
    command += folders if is_ours_first else reversed(folders)
    printed = subprocess.check_output(command, input='#include "hotcall.h"\n', text=True)
    assert printed.strip() == "int own_header;"
