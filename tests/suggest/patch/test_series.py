"""The series of commits, as a maintainer reads it."""

import os
import re
import shlex
import shutil
import subprocess
from dataclasses import replace
from types import SimpleNamespace

import pytest

from callfold.store import Bundle, read_plan, write_plan
from callfold.store.plan.small_savings import too_small
from helpers.patching import Project
from helpers.support import callfold, callfold_json

EDL = """enclave { trusted {
    public unsigned get(unsigned key);
    public unsigned limit(void);
    public unsigned mix(unsigned value);
    public void count(unsigned value);
};
};"""
ENCLAVE = """#include "e_t.h"
static unsigned state, total;
unsigned get(unsigned key) { return key * 3; }
unsigned limit(void) { return 7; }
unsigned mix(unsigned value) { return state = state * 31 + value; }
void count(unsigned value) { total += value; }
"""
APP = """#include <stdio.h>
#include <stdlib.h>
#include "sgx_urts.h"
#include "e_u.h"

static sgx_enclave_id_t eid;
static unsigned sum, answer;

static void asks(unsigned n)
{
    for (unsigned i = 0; i < n; i++) {
        unsigned a;
        get(eid, &a, i);
        sum += a;
    }
}

static void seldom(unsigned n)
{
    for (unsigned i = 0; i < n; i++) {
        unsigned a;
        mix(eid, &a, i + 1);
        sum += a;
    }
}

static void mixes(unsigned n)
{
    for (unsigned i = 0; i < n; i++) {
        unsigned a;
        mix(eid, &a, i);
        sum += a;
    }
}

static void calls_a_library(unsigned n)
{
    for (unsigned i = 0; i < n; i++) {
        unsigned a;
        mix(eid, &a, i);
        sum += a + (unsigned)ecvt(1.5, 1, &(int){0}, &(int){0})[0];
    }
}

int main(int argc, char **argv)
{
    if (sgx_create_enclave(argv[1], 1, NULL, NULL, &eid, NULL)) return 3;
    asks(200 * argc);
    seldom(4 * argc);
    mixes(300 * argc);
    calls_a_library(100 * argc);
    for (int i = 0; i < 4000 * argc; i++) count(eid, i);
    for (int i = 0; i < 400 * argc; i++) limit(eid, &answer);
    printf("%u %u at line %d\\n", sum, answer, __LINE__);
    return 0;
}
"""
IDENTITY = "Zoë Tester <zoe@example.org>"


def environment(**more):
    """Has no git identity but the tree's own."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    return kept | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"} | more


def git(tree, *arguments):
    options = {"capture_output": True, "text": True, "env": environment()}
    return subprocess.run(["git", *arguments], cwd=tree, check=True, **options).stdout


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    files = {"e.edl": EDL, "enclave.c": ENCLAVE, "app.c": APP}
    made = Project(tmp_path_factory.mktemp("series"), files, cflags="-fno-inline")
    made.advice = made.suggest()
    git(made.src, "init")
    git(made.src, "config", "user.name", "Zoë Tester")
    git(made.src, "config", "user.email", "zoe@example.org")
    git(made.src, "add", ".")
    git(made.src, "commit", "-m", "Start")
    return made


def patched(project, folder, *options, plan=None):
    """Applies the series to a copy of the tree, and returns its commits, the oldest first."""
    tree, series = shutil.copytree(project.src, folder / "src"), folder / "fold.patch"
    words = [plan or project.plan, "--source", tree, "-o", series, *options]
    told = callfold_json("patch", *words, env=environment())
    assert not git(tree, "status", "--porcelain")
    git(tree, "am", series)
    commits = git(tree, "rev-list", "--reverse", "HEAD").split()[1:]
    messages = [git(tree, "show", "-s", "--format=%B", commit) for commit in commits]
    statuses = {each["id"]: each["status"] for each in told["suggestions"]}
    return SimpleNamespace(
        tree=tree, told=told, commits=commits, messages=messages, statuses=statuses
    )


@pytest.fixture(scope="module")
def series(project, tmp_path_factory):
    return patched(project, tmp_path_factory.mktemp("applied"), "--signoff", "--vouch=unseen-code")


def id_of(project, function):
    return project.advice["bundles"][function]["id"]


def flowing(message):
    return " ".join(message.split())


def test_each_kind_or_place_has_a_commit_that_only_adds_lines(series):
    kinds = {each["id"]: each["kind"] for each in series.told["suggestions"]}
    grouped = [{kinds[n] for n in commit["suggestions"]} for commit in series.told["commits"]]
    assert grouped[:3] == [set(), {"defer"}, {"memoize"}]
    assert grouped.count({"bundle"}) == 3  # one asks, one is proven, and one is vouched for
    assert len(series.commits) == len(grouped)
    for commit in series.commits:
        counts = git(series.tree, "show", "--numstat", "--format=", commit).splitlines()
        assert {line.split()[1] for line in counts} == {"0"}


def test_each_commit_builds_and_does_the_same(project, series, tmp_path):
    step = Project.__new__(Project)
    vars(step).update(vars(project), folder=tmp_path, src=tmp_path / "src")
    git(tmp_path, "clone", series.tree, step.src)
    counts = []
    for commit in series.commits:
        git(step.src, "checkout", commit)
        printed, transitions = step.record(tmp_path / "step.db")
        assert printed == project.printed
        counts.append(transitions)
    assert counts[0] == project.before
    assert counts[-1] < project.before / 20


def test_a_message_has_the_ids_and_the_counts_of_suggest(project, series):
    advised = project.advice["suggestions"] + project.advice["patch_only"]
    counts = {each["id"]: each["transitions_saved"] for each in advised}
    kinds = {each["id"]: each["kind"] for each in advised}
    for commit, message in zip(series.told["commits"], series.messages, strict=True):
        items = dict(re.findall(r"\* Suggestion (\d+) ([^*]*)", flowing(message)))
        assert sorted(map(int, items)) == commit["suggestions"]
        for number in (n for n in commit["suggestions"] if kinds[n] != "switchless"):
            assert re.search(rf"saves (up to )?{counts[number]:,} transitions", items[str(number)])
            assert f"a trace of {project.before:,} transitions" in flowing(message)


def test_a_count_for_other_calls_is_not_claimed(project, tmp_path):
    number = id_of(project, "mixes")
    other = read_plan(project.plan).with_each(
        lambda r: replace(r, make=("mix", "get")) if r.id == number else r
    )
    write_plan(other, plan := tmp_path / "other.toml")
    message = flowing(patched(project, tmp_path, "--only", number, plan=plan).messages[-1])
    assert re.search(r"The plan counts \d+ transitions, but for other calls", message)
    assert "It saves" not in message


def test_a_message_lists_its_assumptions_in_full_and_fits_git(project, series):
    number = id_of(project, "calls_a_library")
    (at,) = (n for n, each in enumerate(series.told["commits"]) if number in each["suggestions"])
    (need,) = (
        n for n in project.advice["bundles"]["calls_a_library"]["needs"] if not n["optional"]
    )
    assert f"* {need['name']}: {need['meaning']}" in flowing(series.messages[at])
    for message in series.messages:
        assert len(message.splitlines()[0]) <= 60
        assert max(map(len, message.splitlines())) <= 72
        assert not re.search(r"and \d+ more", message)


def test_signoff_makes_the_user_the_author(series):
    assert set(git(series.tree, "log", "--format=%an <%ae>").splitlines()) == {IDENTITY}
    assert all(m.rstrip().endswith(f"\n\nSigned-off-by: {IDENTITY}") for m in series.messages)


def test_signoff_needs_an_identity_and_is_not_the_default(project, tmp_path):
    tree = shutil.copytree(project.src, tmp_path / "src", ignore=shutil.ignore_patterns(".git"))
    words = ["patch", project.plan, "--source", tree]
    refusal = callfold(*words, "--signoff", env=environment(), status=1)
    assert "git config --global user.name" in refusal.stderr
    assert not refusal.stdout
    assert "Signed-off-by" not in project.patch().stdout


def test_a_small_saving_is_left_out_until_it_is_asked_for(project, series, tmp_path):
    number = id_of(project, "seldom")
    small = [each["id"] for each in series.told["suggestions"] if each["too_small"]]
    assert number in small
    assert small == project.advice["too_small_to_patch"]
    options = ["--source", project.src, "-o", tmp_path / "plan.toml", "--explain", number]
    assert "too small to patch" in callfold("suggest", project.trace, *options).stdout
    assert "seldom_ahead" not in (series.tree / "app.c").read_text()
    asked = patched(project, tmp_path, "--also", number)
    assert asked.statuses[number] == asked.statuses[id_of(project, "mixes")] == "patched"
    assert "seldom_ahead" in (asked.tree / "app.c").read_text()


def test_the_same_saving_is_enough_in_a_short_trace_and_a_hundred_always(project):
    plan, number = read_plan(project.plan), id_of(project, "seldom")

    def is_small(saved, total):
        changed = plan.with_each(
            lambda r: replace(r, transitions_saved=saved) if isinstance(r, Bundle) else r
        )
        return number in too_small(
            replace(changed, patching=replace(changed.patching, transitions=total))
        )

    assert [is_small(7, 8000), is_small(7, 7999), is_small(0, 999)] == [True, False, False]
    assert [is_small(99, 10**7), is_small(100, 10**7)] == [True, False]


def test_the_summary_is_short_and_its_command_approves_what_waits(project, tmp_path):
    number = id_of(project, "calls_a_library")
    said = project.patch("-o", series := tmp_path / "my fold.patch").stderr
    assert re.search(rf"suggestion {number}: needs your approval of unseen-code", said)
    assert re.search(r"too small, .* --also [\d,]+ ", said)
    assert "calls ecvt" not in said
    assert len(said.splitlines()) <= 20
    assert "calls ecvt" in project.patch("--all").stderr
    assert b"calls_a_library_ahead" not in series.read_bytes()
    (command,) = re.findall(r"^  callfold (patch .*)", said, re.M)
    assert "needs your approval" not in callfold(*shlex.split(command)).stderr
    assert b"calls_a_library_ahead" in series.read_bytes()


def test_renumber_leaves_the_line_directives_out(project):
    assert "\n+#line " in project.patch().stdout
    assert "#line" not in project.patch("--renumber").stdout
