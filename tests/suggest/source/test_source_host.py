"""The functions that serve the OCalls are analysed as the ECalls are."""

import pytest

from helpers.source_trees import derive_from
from helpers.support import callfold, callfold_json

EDL = """trusted { public void enter(void); };
    untrusted { int serve(int k, [in, string] const char *text, [out] int *out); };"""
HEAD = """#include <stdio.h>
#include <unistd.h>
#include "e_u.h"
static int count, (*hook)(void);
void elsewhere(int (*given)(void)) { hook = given; }
"""


def served(folder, body):
    host = f"{HEAD}int serve(int k, const char *text, int *out) {{ {body} return 0; }}"
    enclave = '#include "e_t.h"\nvoid enter(void) {}\n'
    return derive_from(folder, EDL, {"app.c": host, "e.c": enclave}, of_host=True).calls["serve"]


@pytest.mark.parametrize(
    ("body", "facts"),
    [
        ("*out = 2 * k;", {"has_no_effects"}),
        ("*out = getpid();", {"has_no_effects", "varies"}),
        ("*out = count;", {"has_no_effects", "varies"}),
        ("count = k;", {"writes"}),
        ('printf("%s", text);', {"system", "varies"}),
        ("write(k, text, 1);", {"system", "varies", "blocks"}),
        ("enter(k);", {"ocalls", "varies"}),
    ],
)
def test_what_an_ocall_does_in_the_host(body, facts, tmp_path):
    call = served(tmp_path, body)
    known = ("has_no_effects", "varies", "writes", "system", "blocks", "ocalls", "unknown")
    assert {fact for fact in known if getattr(call, fact)} == facts


def test_the_rest_of_the_host_may_set_any_function_pointer(tmp_path):
    assert "any function" in served(tmp_path, "hook();").unknown


def test_the_command_shows_the_ocalls_only_of_a_tree_that_has_the_host(tmp_path):
    served(tmp_path, 'puts("served");')
    arguments = ("edl", tmp_path / "e.edl", "--source", tmp_path)
    assert "acts on the system: app.c:6: it calls puts" in callfold(*arguments).stdout
    (tmp_path / "app.c").unlink()
    assert "effects" not in callfold_json(*arguments)["ocalls"][0]
