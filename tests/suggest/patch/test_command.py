"""callfold patch, as a user runs it."""

import shlex
import shutil
import subprocess

import pytest

from callfold.errors import CallfoldError
from callfold.suggest.patch import SourceOptions, make_patch
from callfold.ui.commands.patch import RUNTIME
from helpers.support import CALLFOLD, callfold, callfold_json

BUILD = f"{shlex.join(CALLFOLD)} build --edl patching.edl --enclave enclave.c -o out"
BUILD += " --app app.c bank.c traps.c copies.c"


@pytest.fixture
def tree(bank, tmp_path):
    return shutil.copytree(bank.tree, tmp_path / "the tree")


def contents(tree):
    return {path.name: path.read_bytes() for path in tree.iterdir() if path.is_file()}


def id_of(plan, function):
    return next(b.id for b in (*plan.bundles, *plan.patching.loops) if b.function == function)


def test_only_writes_just_what_is_chosen(plan, plan_file, tree):
    chosen = [id_of(plan, "maps"), id_of(plan, "lags_behind")]
    only = ["--only", ",".join(map(str, chosen))]
    told = callfold_json("patch", plan_file, "--source", tree, "--apply", *only)
    assert {each["id"]: each["status"] for each in told["suggestions"]} == dict.fromkeys(
        chosen, "patched"
    )
    assert b"".join(contents(tree).values()).count(b"HOTCALL_GATHER(") == 2
    assert "HOTCALL_DEFER" not in (tree / "patching_rules.h").read_text()


def test_check_builds_and_records_a_copy(plan, plan_file, tree):
    before = contents(tree)
    options = ["--build", BUILD, "--only", id_of(plan, "maps")]
    options += ["--run", "out/app out/enclave.signed.so 40 maps"]
    done = callfold("patch", plan_file, "--source", tree, "--check", *options)
    assert "transitions: 41 before, 2 after" in done.stdout
    assert "differs" not in done.stderr
    assert contents(tree) == before


def test_check_says_where_the_output_differs(plan, plan_file, tree):
    options = ["--build", BUILD, "--only", id_of(plan, "maps"), "--json"]
    options += ["--run", "out/app out/enclave.signed.so 40 maps; pwd; ls *.h | wc -l"]
    done = callfold("patch", plan_file, "--source", tree, "--check", *options)
    assert "the output differs from line 3 on" in done.stderr
    assert '"same_output": false' in done.stdout


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("ls *.h", "the output differs from line 4 on"),
        ("ls *.h >&2", "the error output differs from line 3 on"),
        ("test ! -e patching_rules.h", "the exit status differs: 0 became 1"),
    ],
)
def test_nothing_is_applied_if_the_patched_copy_differs(plan, plan_file, tree, more, message):
    before, options = contents(tree), ["--build", BUILD, "--only", id_of(plan, "maps")]
    options += ["--run", f"out/app out/enclave.signed.so 40 maps; {more}"]
    done = callfold("patch", plan_file, "--source", tree, "--check", "--apply", *options, status=1)
    assert message in done.stderr
    assert contents(tree) == before


def test_a_failing_build_leaves_the_tree_alone(plan_file, tree):
    before, options = (
        contents(tree),
        ["--check", "--apply", "--build", "echo no; false", "--run", "true"],
    )
    done = callfold("patch", plan_file, "--source", tree, *options, status=1)
    assert "building without the patch failed" in done.stderr
    assert contents(tree) == before


def test_changed_source_is_noticed(plan, tree):
    with (tree / "app.c").open("a") as file:
        file.write("/* later */\n")
    with pytest.raises(CallfoldError, match=r"app\.c changed since the program was traced"):
        make_patch(plan, SourceOptions(tree, RUNTIME))


def test_tabs_and_line_endings_are_kept(plan, tree):
    text = (tree / "app.c").read_text().replace("    ", "\t").replace("\n", "\r\n").rstrip()
    (tree / "app.c").write_bytes(text.encode() + b" /* \xe9 */")
    patch = make_patch(plan, SourceOptions(tree, RUNTIME, may_differ=True), [id_of(plan, "maps")])
    subprocess.run(["git", "apply"], input=patch.text, cwd=tree, check=True, capture_output=True)
    after = (tree / "app.c").read_bytes()
    assert b"\r\n\t\tHOTCALL_GATHER(maps_ahead, items[i].in);\r\n" in after
    assert after.count(b"\n") == after.count(b"\r\n")
    assert after.endswith(b"\xe9 */")
    with pytest.raises(CallfoldError, match="patched already"):
        make_patch(plan, SourceOptions(tree, RUNTIME, may_differ=True))


def test_bad_input_is_named(plan, tree):
    with pytest.raises(CallfoldError, match="no suggestion 999"):
        make_patch(plan, SourceOptions(tree, RUNTIME), [999])
    (tree / "patching.edl").unlink()
    with pytest.raises(CallfoldError, match="no EDL file fits"):
        make_patch(plan, SourceOptions(tree, RUNTIME))
