"""The gate gets its rules, and hears of every beginning and end of the enclave."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from callfold.errors import CallfoldError
from callfold.suggest.patch import SourceOptions, make_patch
from callfold.ui.commands.patch import RUNTIME

PROXIES, RULES = '#include "patching_u.h"', '#include "patching_rules.h"\n'
CALLER = "void call(void) { digest(1, 0); }\n"
URTS, HOOK = '#include "sgx_urts.h"\n', '#include "hotcall_hook.h"\n'
ENDER = "void end(void) { sgx_destroy_enclave(1); }\n"


@pytest.fixture
def patch_with(bank, plan, tmp_path):
    """The text of a file that is added to the bank, once that is patched."""

    def patched(text, name="other.c"):
        tree = shutil.copytree(bank.tree, tmp_path / "tree")
        (tree / name).write_text(text)
        patch = make_patch(plan, SourceOptions(tree, RUNTIME), [plan.defers[0].id])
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


@pytest.mark.parametrize(
    ("before", "text"),
    [
        ("", f"{URTS}{ENDER}"),
        ("#if 1\n", f"{URTS}{ENDER}#endif\n"),
        ("", f"{URTS}{ENDER}{PROXIES}\n"),
        ("", f"{URTS}void *end = sgx_destroy_enclave;\n"),
    ],
)
def test_the_enclave_may_end_where_the_proxies_are_not_known(patch_with, before, text):
    assert patch_with(before + text).startswith(before + HOOK + URTS)


def test_the_enclave_may_end_in_a_header_outside_of_the_tree(patch_with, tmp_path):
    (tmp_path / "common.h").write_text(f"{URTS}static inline {ENDER}")
    text = f'#include "../common.h"\n{PROXIES}\n{CALLER}'
    assert patch_with(text).startswith(f'{HOOK}#include "../common.h"\n')


def test_a_header_that_ends_the_enclave_before_it_has_the_proxies_gets_the_hook(
    bank, plan, tmp_path
):
    tree = shutil.copytree(bank.tree, tmp_path / "tree")
    (tree / "both.h").write_text(f"#if 1\n{URTS}static inline {ENDER}{PROXIES}\n#endif\n")
    (tree / "other.c").write_text(f'#include "both.h"\n{CALLER}')
    patch = make_patch(plan, SourceOptions(tree, RUNTIME), [plan.defers[0].id])
    assert patch.files[Path("both.h")].decode().startswith(f"#if 1\n{HOOK}{URTS}")
    assert Path("other.c") not in patch.files


def test_the_proxies_bring_the_hook(patch_with):
    assert HOOK not in patch_with(f"{URTS}{PROXIES}\n{ENDER}")


def test_another_enclave_whose_edl_has_the_same_name_is_left_alone(bank, plan, tmp_path):
    tree = shutil.copytree(bank.tree, tmp_path / "tree")
    (tree / "tls").mkdir()
    (tree / "tls/patching.edl").write_text('enclave { from "missing.edl" import *; };')
    (tree / "tls/host.c").write_text(f"{PROXIES}\nvoid end(void) {{ sgx_destroy_enclave(1); }}\n")
    (tree / "tls/visitor.c").write_text(f"{PROXIES}\n{CALLER}")
    patch = make_patch(plan, SourceOptions(tree, RUNTIME), [plan.defers[0].id])
    assert [path.name for path in patch.files if path.parent.name == "tls"] == ["visitor.c"]


def test_a_file_that_calls_the_namesakes_ecalls_is_left_alone_wherever_it_is(bank, plan, tmp_path):
    tree = shutil.copytree(bank.tree, tmp_path / "tree")
    (tree / "tls").mkdir()
    (tree / "tls/patching.edl").write_text("enclave { trusted { public void shake(void); }; };")
    (tree / "client.c").write_text(f"{PROXIES}\nvoid greet(void) {{ shake(1); }}\n")
    patch = make_patch(plan, SourceOptions(tree, RUNTIME), [plan.defers[0].id])
    assert Path("bank.c") in patch.files
    assert Path("client.c") not in patch.files


def test_a_second_edl_is_refused(bank, plan, tmp_path):
    tree = shutil.copytree(bank.tree, tmp_path / "tree")
    (tree / "tls_rules.h").write_text("#define HOTCALL_RULES(name, n)\nHOTCALL_RULES(tls, 1)\n")
    (tree / "other.c").write_text(f'#include "tls_rules.h"\n{PROXIES}\n{CALLER}')
    with pytest.raises(CallfoldError, match="is patched for another EDL"):
        make_patch(plan, SourceOptions(tree, RUNTIME))


def test_a_call_that_cannot_be_queued_leaves_the_others_queued(bank, plan):
    defer = plan.defers[0]
    calls = [replace(c, unknown=True) if c.name == "mix" else c for c in plan.layout.ecalls]
    wider = replace(defer, results=defer.results | {"mix": 0})
    plan = replace(plan, layout=replace(plan.layout, ecalls=tuple(calls)), suggestions=(wider,))
    (outcome,) = make_patch(plan, SourceOptions(bank.tree, RUNTIME), [defer.id]).outcomes
    assert (outcome.status, outcome.reason) == ("patched", "the runtime cannot make mix")
    assert outcome.diff.count("HOTCALL_DEFER") == len(defer.calls)


def test_a_member_may_have_an_ecalls_name(patch_with):
    text = f"struct s {{ int digest; }};\n{PROXIES}\nint f(struct s *s) {{ return s->digest; }}\n"
    assert patch_with(text).replace(RULES, "") == text
