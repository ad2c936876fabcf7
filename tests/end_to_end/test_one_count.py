"""`suggest`, its plan and `replay` give a suggestion the same count, or `replay` says why not."""

import re
import sys
from dataclasses import replace

import pytest

from callfold.processes import python_module
from callfold.store import read_plan, write_plan
from callfold.ui.plans.rerun import short_command
from helpers.support import callfold, callfold_json


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    callfold("demo", "-o", folder)
    return folder / "trace.db", folder / "plan.toml"


def variants(trace, plan, *options):
    result = callfold_json("replay", trace, plan, "--rounds", 1, *options)
    return {variant["name"]: variant for variant in result["variants"]}


def test_what_is_on_saves_its_count_and_all_the_counts_add_up(demo):
    plan, measured = read_plan(demo[1]), variants(*demo, "--total")
    assert plan.bundles
    counts = {rewrite.id: rewrite.transitions_saved for rewrite in plan.standing}
    shares = measured["preloaded"]["suggestions"]
    assert {each["id"]: each["transitions_saved"] for each in shares} == counts
    assert {each["id"]: each["planned_transitions_saved"] for each in shares} == counts
    whole = sum(rewrite.transitions_saved for rewrite in plan.suggestions)
    assert measured["plan"]["transitions_saved"] == whole


def test_the_total_comes_first_and_another_count_is_explained(demo):
    plan = read_plan(demo[1])
    saved = sum(rewrite.transitions_saved for rewrite in plan.standing)
    done = callfold("replay", *demo, "--rounds", 1)
    assert done.stdout.startswith(f"As it stands, the plan saves {saved:,} of ")
    assert done.stdout.count("\nvariant ") == 1
    assert len(done.stdout.splitlines()) < 20
    assert "`planned` is the count from `suggest`" in done.stdout
    assert "--source" not in done.stderr

    shown = callfold("replay", *demo, "--rounds", 1, "--all").stdout
    for rewrite in plan.suggestions:
        row = rf"^{rewrite.id} {rewrite.kind} alone .* {rewrite.transitions_saved:,} +[\d.]+ .?s "
        assert re.search(row, shown, re.MULTILINE)


def test_a_plan_that_is_partly_on_is_also_measured_as_it_stands(demo, tmp_path):
    plan = read_plan(demo[1])
    memo, *_ = plan.memos
    write_plan(plan.with_each(lambda r: replace(r, enabled=r is memo)), tmp_path / "plan.toml")
    enabled = variants(demo[0], tmp_path / "plan.toml", "--total")["enabled"]
    assert [each["id"] for each in enabled["suggestions"]] == [memo.id]


def test_a_hint_spells_out_a_command_but_not_a_script():
    assert short_command([sys.executable, "app.py", "a b"]).endswith(" app.py 'a b'")
    assert short_command(python_module("callfold.ui")) == short_command([]) == "CMD"
