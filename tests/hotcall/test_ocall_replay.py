"""Replay holds the predictor to the engine, for each rewrite of OCalls."""

import pytest

from helpers.engine_plans import plan_for
from helpers.ocall_plans import EVERY_FOLD
from helpers.support import callfold_json


@pytest.fixture
def replayed(programs, tmp_path):
    """Returns the variants that have suggestions, by name."""

    def replay(case):
        program, trace = programs("ocalls"), tmp_path / "trace.db"
        program.record(trace, case, options=["--payloads", "--lossless"], cwd=tmp_path)
        plan = plan_for(program.edl, tmp_path / "plan.toml", *EVERY_FOLD)
        result = callfold_json("replay", trace, plan, "--rounds", 1)
        assert result["same_results"]
        return {variant["name"]: variant for variant in result["variants"][1:]}

    return replay


def test_each_rewrite_saves_exactly_what_was_predicted(replayed):
    variants = replayed("everything")
    for name, variant in variants.items():
        for each in (variant, *variant["suggestions"]):
            assert each["transitions_saved"] == each["predicted_transitions_saved"], name
    post, answer, chain, _hot = variants["plan"]["suggestions"]
    assert all(each["transitions_saved"] for each in (post, answer, chain))


def test_a_queue_that_fills_saves_at_least_what_was_predicted(replayed):
    """It saves more if the ECall is slow enough for the watchdog to make room."""
    whole = replayed("flood")["plan"]
    assert 6400 > whole["transitions_saved"] >= whole["predicted_transitions_saved"] == 6391
