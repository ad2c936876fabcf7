"""`suggest` gives the patcher's verdict, and the user vouches for the rest by name."""

import json
import re
import shutil

import pytest

from callfold.errors import CallfoldError
from callfold.store import read_plan, write_plan
from callfold.store.plan.assumptions import AssumptionKind
from helpers.patching import Project
from helpers.support import ROOT, callfold, callfold_json

FILES = {
    "e.edl": "enclave { trusted { public int add(int x); public int risk(int x); }; };",
    "enclave.c": """#include <stdlib.h>
#include "e_t.h"
static unsigned total;
int add(int x) { return total += x; }
int risk(int x) { if (x == 7777) abort(); return total ^= x; }
""",
    "app.c": """#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include "sgx_urts.h"
#include "e_u.h"
static sgx_enclave_id_t eid;
static int r;
__attribute__((noinline)) static void proven(int n)
{
    for (int i = 0; i < n; i++) {
        int sum;
        add(eid, &sum, i);
        if (sum == 120) {
            add(eid, &r, 1);
        }
    }
}
__attribute__((noinline)) static void doubted(int n)
{
    for (int i = 0; i < n; i++) {
        risk(eid, &r, i);
        r += getenv("NO_SUCH_VARIABLE") != NULL;
    }
}
__attribute__((noinline)) static void unreadable(int n)
{
    for (int i = 0; i < n; i++) {
        add(eid, &r, i);
        __asm__ volatile("nop");
    }
}
int main(int argc, char **argv)
{
    if (sgx_create_enclave(argv[1], 1, NULL, NULL, &eid, NULL)) return 3;
    proven(50 * argc);
    usleep(5000);
    doubted(50 * argc);
    usleep(5000);
    unreadable(50 * argc);
    printf("%d\\n", r);
    return 0;
}
""",
}
NEEDED = ["--vouch", "unseen-code", "--vouch", "always-returns:risk"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("approval"), FILES)


@pytest.fixture
def advice(project):
    return project.suggest()


def statuses(project, *options):
    outcomes = json.loads(project.patch("--json", *options, status=None).stdout)["suggestions"]
    return {each["function"]: each["status"] for each in outcomes if each["kind"] == "bundle"}


def test_suggest_gives_the_patchers_verdict(project, advice):
    proven, doubted = advice["bundles"].pop("proven"), advice["bundles"].pop("doubted")
    assert (proven["enabled"], proven["basis"]) == (True, "derived")
    assert {b.function: b.make for b in read_plan(project.plan).bundles}["doubted"] == ("risk",)
    assert not doubted["enabled"]
    assert {need["name"] for need in doubted["needs"] if not need["optional"]} == set(NEEDED[1::2])
    assert not advice["bundles"]
    (declined,) = (d for d in advice["declined"] if "assembly" in d["reason"])
    assert (declined["function"], declined["graph"]) == ("unreadable", "")
    bundles = [s for s in advice["suggestions"] if s["kind"] == "bundle"]
    assert advice["by_patch"]["transitions_saved"] == sum(s["transitions_saved"] for s in bundles)
    assert statuses(project) == {"proven": "patched", "doubted": "needs-yes"}


def test_no_value_from_the_run_is_in_a_plan(project):
    callfold("suggest", project.trace, "-o", project.plan)
    assert not re.search(r'if = "\w+ \S+ (?!0")', project.plan.read_text())
    assert 'if = "host"' in project.plan.read_text()


def test_each_assumption_takes_its_own_vouch(project, advice):
    number = advice["bundles"]["doubted"]["id"]
    assert statuses(project, *NEEDED[:2])["doubted"] == "needs-yes"
    assert statuses(project, *NEEDED[:2], "--only", number)["doubted"] == "needs-yes"
    assert statuses(project, *NEEDED)["doubted"] == "patched"
    for given, status in ((number, "patched"), (advice["bundles"]["proven"]["id"], "needs-yes")):
        last = f"--vouch={given}:always-returns:risk"
        assert statuses(project, *NEEDED[:2], last)["doubted"] == status


def test_suggest_writes_a_vouch_into_the_plan(project):
    assert not project.suggest(*NEEDED[:2])["bundles"]["doubted"]["enabled"]
    assert project.suggest(*NEEDED)["bundles"]["doubted"]["enabled"]
    assert statuses(project)["doubted"] == "patched"
    write_plan(read_plan(project.plan), again := project.folder / "again.toml")
    assert again.read_text() == project.plan.read_text()


def test_a_plan_turns_no_bundle_on_without_the_names(project, advice):
    text = project.plan.read_text().replace("enabled = false", "enabled = true")
    project.plan.write_text(text)
    assert statuses(project)["doubted"] == "needs-yes"
    project.plan.write_text(text.replace("vouched = []", f"vouched = {NEEDED[1::2]}"))
    assert statuses(project)["doubted"] == "patched"


def test_patch_leaves_what_is_off(project, advice):
    project.plan.write_text(project.plan.read_text().replace("enabled = true", "enabled = false"))
    assert statuses(project)["proven"] == "off"
    assert statuses(project, "--only", advice["bundles"]["proven"]["id"]) == {"proven": "patched"}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("unsen-code", "did you mean 'unseen-code'?"),
        ("always-returns:rsk", "did you mean 'always-returns:risk'?"),
        ("always-returns", "write always-returns:CALL"),
        ("always-returns:*", "the EDL has no call *"),
        ("unseen-code:risk", "did you mean 'unseen-code'?"),
        ("all", "the kinds are no-effects, "),
        ("99:unseen-code", "the plan has no suggestion 99"),
    ],
)
def test_an_unknown_name_is_refused(project, advice, name, message):
    assert message in project.patch("--vouch", name, status=1).stderr


def test_format_1_keeps_its_one_switch_and_format_2_has_none(project):
    callfold("suggest", project.trace, "-o", project.plan)
    text = re.sub(r"(?m)^(hazards|note).*\n", "", project.plan.read_text())
    text = text.replace("max_pause_us", "reorder = true\nmax_pause_us")
    project.plan.write_text(text)
    with pytest.raises(CallfoldError, match=r"plan\.toml:\d+: .*'reorder' .* into `vouched`"):
        read_plan(project.plan)
    text = text.replace("version = 2", "version = 1")
    project.plan.write_text(text)
    expected = {"proven": "patched", "doubted": "patched", "unreadable": "declined"}
    assert statuses(project) == expected
    write_plan(read_plan(project.plan), project.plan)
    assert statuses(project) == expected
    project.plan.write_text(text.replace("reorder = true", "reorder = false"))
    assert set(statuses(project).values()) == {"off"}


@pytest.mark.parametrize("app", [None, '#include "e_u.h"\nvoid proven(int n) { @ }\n', "\0\xff{"])
def test_without_the_programs_source_bundles_are_off_and_say_why(project, tmp_path, app):
    tree = shutil.copytree(project.src, tmp_path / "src", ignore=shutil.ignore_patterns("app.c"))
    if app:
        (tree / "app.c").write_text(app)
    advice = callfold_json("suggest", project.trace, "--source", tree)
    bundles = [each for each in advice["suggestions"] if each["kind"] == "bundle"]
    assert len(bundles) == 3
    for bundle in bundles:
        assert not bundle["enabled"]
        assert "source was not read: " in bundle["rewrite"]["note"]


def test_a_changed_enclave_is_refused(project, advice, tmp_path):
    tree = shutil.copytree(project.src, tmp_path / "src")
    callfold("patch", project.plan, "--source", tree)
    (tree / "enclave.c").write_text(FILES["enclave.c"].replace("+= x", "/= x"))
    refusal = callfold("patch", project.plan, "--source", tree, status=1).stderr
    assert "enclave.c changed since the plan was made" in refusal
    callfold("patch", project.plan, "--source", tree, "--force")


def test_a_tree_with_a_second_enclave_for_the_edl_is_refused(project, advice, tmp_path):
    tree = shutil.copytree(project.src, tmp_path / "src")
    (tree / "copy.c").write_text(FILES["enclave.c"])
    callfold("patch", project.plan, "--source", tree)
    (tree / "copy.c").write_text(FILES["enclave.c"].replace("+= x", "/= x"))
    refusal = callfold("patch", project.plan, "--source", tree, status=1).stderr
    assert "copy.c has another definition of add" in refusal


def test_the_manual_has_each_kinds_sentence():
    manual = (ROOT / "docs/plans.md").read_text()
    for kind in AssumptionKind:
        name = f"{kind.word}:CALL" if kind.has_subject else kind.word
        assert f"| `{name}` | {kind.sentence} |" in manual
