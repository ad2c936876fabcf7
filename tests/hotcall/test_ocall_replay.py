"""Replay holds the predictor to the engine, for each rewrite of OCalls."""

import json

import pytest

from helpers.engine_plans import plan_for
from helpers.ocall_plans import EVERY_FOLD
from helpers.support import callfold


@pytest.mark.parametrize("case", ["records", "everything", "flood"])
def test_each_rewrite_saves_exactly_what_was_predicted(programs, tmp_path, case):
    program, trace = programs("ocalls"), tmp_path / "trace.db"
    program.record(trace, case, options=["--payloads", "--lossless"], cwd=tmp_path)
    plan = plan_for(program.edl, tmp_path / "plan.toml", *EVERY_FOLD)
    result = json.loads(callfold("replay", trace, plan, "--rounds", 1, "--json").stdout)
    assert result["same_results"]
    for variant in result["variants"][1:]:
        for each in (variant, *variant["suggestions"]):
            assert each["transitions_saved"] == each["predicted_transitions_saved"], variant["name"]
    (whole,) = (variant for variant in result["variants"] if variant["name"] == "plan")
    saves = [each["transitions_saved"] > 0 for each in whole["suggestions"]]
    assert saves == [True, case == "everything", case != "flood", False]
