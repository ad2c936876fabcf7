"""Roles from end to end: recorded, cached and replayed."""

import pytest

from support import callfold, callfold_json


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
    (memo,) = [suggestion for suggestion in suggestions if suggestion["kind"] == "memoize"]
    assert (memo["calls"], memo["basis"], memo["gain"]["transitions_saved"]) == (
        ["rule_key"],
        "declared",
        36,
    )
    assert callfold_json("replay", trace, plan, "--rounds", 1)["same_results"]


def test_without_roles_nothing_is_cached_or_replayed(traced):
    trace, plan, suggestions = traced(hinted=False)
    assert "memoize" not in [suggestion["kind"] for suggestion in suggestions]
    assert "give it a role" in callfold("replay", trace, plan, status=1).stderr
