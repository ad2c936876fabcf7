"""Roles from end to end: recorded, cached and replayed."""

import re

import pytest

from helpers.support import callfold, callfold_json


@pytest.fixture
def traced(programs, tmp_path):
    def record(*, hinted):
        program, trace, plan = programs("roles"), tmp_path / "trace.db", tmp_path / "plan.toml"
        hints = ["--hints", program.source / "roles.hints.toml"] * hinted
        program.record(trace, options=["--payloads", *hints])
        return trace, plan, callfold_json("suggest", trace, "-o", plan)["suggestions"]

    return record


def test_a_getter_with_roles_is_cached_and_replays_alike(traced):
    trace, plan, suggestions = traced(hinted=True)
    memos = {s["calls"][0]: s for s in suggestions if s["kind"] == "memoize"}
    assert {name: (m["basis"], m["gain"]["transitions_saved"]) for name, m in memos.items()} == {
        "rule_key": ("declared", 36),
        "weigh": ("declared", 36),
    }
    assert callfold_json("replay", trace, plan, "--rounds", 1)["same_results"]


def test_a_string_is_queued_and_cached_by_its_contents(traced, programs):
    _, plan, suggestions = traced(hinted=True)
    assert any(s["kind"] == "defer" and "greet" in s["calls"] for s in suggestions)
    done = callfold("run", plan, "--", programs("roles").app)
    assert done.stdout == programs("roles").run()
    calls, transitions = map(int, re.search(r"(\d+) ECalls took (\d+)", done.stderr).groups())
    assert transitions < calls - 100


def test_without_roles_nothing_is_cached_or_replayed(traced):
    trace, plan, suggestions = traced(hinted=False)
    assert "memoize" not in [suggestion["kind"] for suggestion in suggestions]
    assert "give it a role" in callfold("replay", trace, plan, status=1).stderr
