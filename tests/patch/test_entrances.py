"""Every ECall, and every end of the enclave, is led through the gate."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from callfold.errors import CallfoldError
from callfold.suggest.patch import Source, make_patch
from callfold.ui.patch import RUNTIME

PROXIES, RULES = '#include "patching_u.h"', '#include "patching_rules.h"\n'
CALLER = "void call(void) { digest(1, 0); }\n"


@pytest.fixture
def patch_with(bank, plan, tmp_path):
    """The text of a file that is added to the bank, once that is patched."""

    def patched(text, name="other.c"):
        tree = shutil.copytree(bank.tree, tmp_path / "tree")
        (tree / name).write_text(text)
        patch = make_patch(plan, Source(tree, RUNTIME), [plan.defers[0].id])
        return patch.files[Path(name)].decode()

    return patched


@pytest.mark.parametrize(
    "line", [f"{PROXIES} /* over\n two lines */\n", f"\ufeff{PROXIES}\n", f"{PROXIES} // it's\n"]
)
def test_the_rules_follow_the_whole_directive(patch_with, line):
    assert patch_with(line + CALLER) == line + RULES + CALLER


def test_the_rules_follow_a_last_line_that_has_no_end(patch_with):
    assert patch_with(PROXIES, "other.h") == f"{PROXIES}\n{RULES}"


def test_each_branch_of_a_condition_gets_the_rules(patch_with):
    text = f'#ifdef OLD\n#include "sgx/patching_u.h"\n#else\n{PROXIES}\n#endif\n{CALLER}'
    assert patch_with(text).count(RULES) == 2


def test_a_file_whose_calls_would_miss_the_gate_is_refused(patch_with):
    with pytest.raises(CallfoldError, match=r"other\.c .* would miss the gate"):
        patch_with(f'#define GLUE "patching_u.h"\n#include GLUE\n{CALLER}')


@pytest.mark.parametrize("name", ["other.c", "other.h"])
def test_the_enclave_may_end_in_a_file_that_makes_no_ecall(patch_with, name):
    text = patch_with('#include "sgx_urts.h"\nvoid end(void) { sgx_destroy_enclave(1); }\n', name)
    assert text.endswith(f"{RULES}void end(void) {{ patching_destroy_enclave(1); }}\n")


def test_another_enclave_whose_edl_has_the_same_name_is_left_alone(bank, plan, tmp_path):
    tree = shutil.copytree(bank.tree, tmp_path / "tree")
    (tree / "tls").mkdir()
    (tree / "tls/patching.edl").write_text('enclave { from "missing.edl" import *; };')
    (tree / "tls/host.c").write_text(f"{PROXIES}\nvoid end(void) {{ sgx_destroy_enclave(1); }}\n")
    (tree / "tls/visitor.c").write_text(f"{PROXIES}\n{CALLER}")
    patch = make_patch(plan, Source(tree, RUNTIME), [plan.defers[0].id])
    assert [path.name for path in patch.files if path.parent.name == "tls"] == ["visitor.c"]


def test_a_second_edl_is_refused(bank, plan, tmp_path):
    tree = shutil.copytree(bank.tree, tmp_path / "tree")
    (tree / "tls_rules.h").write_text("#define HOTCALL_RULES(name, n)\nHOTCALL_RULES(tls, 1)\n")
    (tree / "other.c").write_text(f'#include "tls_rules.h"\n{PROXIES}\n{CALLER}')
    with pytest.raises(CallfoldError, match="is patched for another EDL"):
        make_patch(plan, Source(tree, RUNTIME))


def test_a_call_that_cannot_be_queued_leaves_the_others_queued(bank, plan):
    defer = plan.defers[0]
    calls = [replace(c, unknown=True) if c.name == "mix" else c for c in plan.layout.ecalls]
    wider = replace(defer, results=defer.results | {"mix": 0})
    plan = replace(plan, layout=replace(plan.layout, ecalls=tuple(calls)), suggestions=(wider,))
    (outcome,) = make_patch(plan, Source(bank.tree, RUNTIME), [defer.id]).outcomes
    assert (outcome.status, outcome.reason) == ("patched", "the runtime cannot make mix")
    assert outcome.diff.count("HOTCALL_DEFER") == len(defer.calls)


def test_a_member_with_an_ecalls_name_is_explained(patch_with):
    text = f"struct s {{ int digest; }};\n{PROXIES}\nint f(struct s *s) {{ return s->digest; }}\n"
    with pytest.raises(CallfoldError, match="the member `digest` has an ECall's name"):
        patch_with(text)
