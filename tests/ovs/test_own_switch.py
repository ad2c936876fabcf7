"""The user's own tree and workload: hand edits, mistakes, and what callfold finds unaided."""

import json
import os
import re
import shlex
import shutil
import subprocess

import pytest

from callfold.ovs.builds import switch_build
from callfold.ovs.builds.switch_choice import SwitchChoice
from callfold.ovs.study.comparison import Agreement, agreement
from callfold.paths import cache_dir
from callfold.store import read_trace
from callfold.ui.discovery.source_search import find_source
from helpers.support import CALLFOLD, callfold

pytestmark = pytest.mark.slow

ADD_AND_DUMP = "ovs-ofctl add-flow br0 priority=7,ip,actions=2 && ovs-ofctl dump-flows br0"
OWN_COMMAND = """
static void greet(struct unixctl_conn *conn, int n OVS_UNUSED, const char *argv[] OVS_UNUSED,
                  void *aux OVS_UNUSED)
{
    unixctl_command_reply(conn, "edited by hand");
}
OVS_CONSTRUCTOR(register_greet) { unixctl_command_register("greet", "", 0, 0, greet, NULL); }
"""


@pytest.fixture(scope="module")
def written(sgx_build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("written") / "switch"
    callfold("ovs", "source", folder)
    return folder


@pytest.fixture
def tree(written, tmp_path):
    return shutil.copytree(written, tmp_path / "my switch")


def append(path, text):
    path.write_text(path.read_text() + text)


def refusal(*arguments, status=1):
    said = callfold("ovs", *arguments, status=status).stderr
    assert str(cache_dir()) not in said
    return said


def git(tree, *arguments):
    return subprocess.check_output(["git", "-C", tree, *arguments], text=True)


def test_the_tree_is_a_clean_repository_whose_commands_lead_to_no_other_copy(written, tree):
    assert git(tree, "status", "--porcelain") == git(tree, "diff", "plain") == ""
    commands = (tree / "compile_commands.json").read_text()
    assert "ofproto/ofproto.c" in [entry["file"] for entry in json.loads(commands)]
    assert str(written) not in commands


def test_source_overwrites_nothing(tree, tmp_path):
    append(tree / "ofproto/names.c", "/* mine */\n")
    assert "already" in callfold("ovs", "source", tree).stderr
    assert "+/* mine */" in git(tree, "diff")
    assert "not an empty folder" in refusal("source", tmp_path)


def test_hand_edits_on_both_sides_are_built_and_a_change_in_behaviour_is_caught(tree):
    append(tree / "vswitchd/ovs-vswitchd.c", OWN_COMMAND)
    rules = tree / "enclave/rules.c"
    before, name, after = rules.read_text().partition("ft_rule_get_priority(")
    rules.write_text(before + name + after.replace("cr.priority", "cr.priority + 1", 1))

    greeting = callfold("ovs", "run", "--tree", tree, "--", "ovs-appctl", "greet").stdout
    assert greeting == "edited by hand\n"
    compare = ("ovs", "compare", "--runs", 2, "--tree", tree, "--", ADD_AND_DUMP)
    said = callfold(*compare, status=1).stdout
    assert said.count("DIFFERENT") == 2
    assert re.search(r"plain: +br0: .*priority=7,.*\n +patched: br0: .*priority=8,", said)


def test_only_the_files_that_include_a_changed_header_are_compiled(tree):
    append(tree / "vswitchd/system-stats.h", "/* changed */\n")
    compiled = SwitchChoice(tree=tree).compile(switch_build.quiet)
    lines = (compiled.objects / "build.log").read_text().splitlines()
    files = sorted(line.rpartition("/")[2] for line in lines if " -c -o " in line)
    assert files == ["bridge.c", "system-stats.c"]


@pytest.mark.parametrize(
    ("file", "text", "expected"),
    [
        ("ofproto/names.c", "int x = nope;\n", "my switch/ofproto/names.c:"),
        ("enclave/flowtable.edl", "nope\n", "my switch/enclave/flowtable.edl:"),
        ("vswitchd/vswitch.ovsschema", "\n", "cannot be changed"),
        ("enclave/flowtable_types.h", "\n", "change both"),
    ],
)
def test_a_tree_that_does_not_build_names_the_users_file(tree, file, text, expected):
    append(tree / file, text)
    assert expected in refusal("build", "--tree", tree)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("--- a/ofproto/names.c\n+++ b/ofproto/names.c\n@@ -1 +1 @@\n-a\n+b\n", "names.c\nHunk #1"),
        ("--- a/lib/util.c\n+++ b/lib/util.c\n@@ -1 +1 @@\n-a\n+b\n", "Only the files in ofproto"),
        ("no patch\n", "does not apply"),
        ("", "changes nothing"),
    ],
)
def test_a_patch_that_does_not_apply(sgx_build, tmp_path, text, expected):
    (tmp_path / "my.patch").write_text(text)
    assert expected in refusal("build", "--patch", tmp_path / "my.patch")


def test_options_that_are_mixed_up(tree, tmp_path):
    assert "with --tree" in refusal("build", "--source", tree)
    assert "callfold ovs source" in refusal("start", "--tree", tmp_path)
    assert "neither --tree" in refusal("check", "--tree", tree, "--variant", "slow", status=2)
    assert "--tree or --patch" in refusal("compare", "--", "true", status=2)


def test_a_workload_reaches_its_own_switch_and_gives_its_status(sgx_build):
    script = f"{ADD_AND_DUMP}; {shlex.join(CALLFOLD)} ovs ctl ofctl dump-flows br0; exit 3"
    assert callfold("ovs", "run", "--", script, status=3).stdout.count("priority=7") == 2


def test_a_failing_workload_is_not_compared(tree, tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    command = ("ovs", "compare", "--tree", tree, "--", "ovs-ofctl", "dump-flows", "br7")
    said = callfold(*command, status=1, env=environment).stderr
    assert "failed on the plain switch, with exit status 1\novs-ofctl: br7 is not" in said


@pytest.mark.parametrize(
    ("plain", "patched", "expected"),
    [
        (["ab", "ab"], ["ab", "ab"], Agreement("same", 2)),
        (["ab", "ab"], ["ab", "ac"], Agreement("different", 2, 0, "b", "c")),
        (["ab", "ab"], ["abc"], Agreement("different", 2, 0, None, "c")),
        (["a1", "a2"], ["a3"], Agreement("same", 1, 1)),
        (["a1", "a2"], ["a"], Agreement("different", 1, 1, "1", None)),
        (["a1", "a2"], ["b1"], Agreement("different", 1, 1, "a", "b")),
        (["1", "2"], ["3"], Agreement("unknown", 0, 1)),
        (["a", "ab"], ["a"], Agreement("unknown", 0, 1)),
    ],
)
def test_lines_are_compared_where_the_plain_runs_agree(plain, patched, expected):
    assert agreement(list(map(list, plain)), list(map(list, patched))) == expected


@pytest.fixture(scope="module")
def recorded(sgx_build, tmp_path_factory):
    path = tmp_path_factory.mktemp("recorded") / "trace.db"
    callfold("ovs", "record", "-o", path, "--", ADD_AND_DUMP)
    return read_trace(path)


def test_the_source_that_is_found_is_the_users_copy(recorded, tree, monkeypatch):
    for folder in (tree.parent, tree / "ofproto"):
        monkeypatch.chdir(folder)
        found = find_source(recorded, None, ())
        assert (found.root, found.edl) == (tree, tree / "enclave/flowtable.edl")


@pytest.mark.parametrize("file", ["enclave/shim/sync.c", "ofproto/ofproto.c"])
def test_a_copy_that_has_changed_is_not_used(recorded, tree, file, monkeypatch, capsys):
    append(tree / file, "\n")
    monkeypatch.chdir(tree.parent)
    assert find_source(recorded, None, ()) is None
    assert f"my switch/{file} is not what the traced program" in capsys.readouterr().err


def test_without_a_copy_the_advice_is_to_write_one(recorded, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert find_source(recorded, None, ()) is None
    said = capsys.readouterr().err
    assert "`callfold ovs source switch`" in said
    assert str(cache_dir()) not in said
