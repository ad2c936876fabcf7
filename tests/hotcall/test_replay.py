"""Replay drives the engine that `run` uses, and so holds the predictor to it."""

import json
import os
from functools import cache
from types import SimpleNamespace

import pytest

from callfold.errors import CallfoldError
from callfold.hotcall.replay import replayable
from callfold.hotcall.replay.measures import spread
from callfold.store import open_trace
from helpers.engine_plans import DEFER, EVERYTHING, GET, HOT, memoize, plan_for
from helpers.support import callfold


@pytest.fixture(scope="module")
def trace_for(programs, tmp_path_factory):
    program = programs("engine")

    @cache
    def record(case):
        trace = tmp_path_factory.mktemp(case) / "trace.db"
        environment = os.environ | {"NO_BOARD": "1"}
        program.record(trace, case, options=["--payloads", "--lossless"], env=environment)
        return trace

    return record


@pytest.fixture
def plan(programs, tmp_path):
    return lambda *suggestions: plan_for(
        programs("engine").edl, tmp_path / "plan.toml", *suggestions
    )


def replayed(trace, plan, *options, command=(), status=0):
    options = ["--rounds", 1, *options, "--json", "--", *command]
    result = json.loads(callfold("replay", trace, plan, *options, status=status).stdout)
    return SimpleNamespace(**result, by_name={v["name"]: v for v in result["variants"]})


def test_each_suggestion_and_the_whole_plan_save_exactly_what_was_predicted(trace_for, plan):
    result = replayed(trace_for("at_random"), plan(*EVERYTHING, HOT))
    assert (result.same_results, result.calls_unstable, result.calls_unlike_trace) == (True, 0, 0)
    for variant in result.variants[1:]:
        for each in (variant, *variant["suggestions"]):
            assert each["transitions_saved"] == each["predicted_transitions_saved"], variant["name"]
    shares = [each["transitions_saved"] for each in result.by_name["plan"]["suggestions"]]
    assert all(shares[: len(EVERYTHING)])
    assert sum(shares) == result.by_name["plan"]["transitions_saved"]


def test_the_wrong_suggestion_is_the_one_that_is_named(trace_for, plan):
    result = replayed(trace_for("keyed"), plan(memoize("get"), DEFER), status=1)
    wrong = {name for name, variant in result.by_name.items() if not variant["same_results"]}
    assert wrong == {"1 memoize", "plan"}
    assert result.by_name["plan"]["measured_ns"] is None


def test_a_late_failure_fails_the_replay(trace_for, plan):
    result = replayed(trace_for("late"), plan(DEFER), status=1)
    assert "then returned -1" in result.by_name["plan"]["problem"]


def test_every_figure_is_given_warm_and_cold_and_is_plotted(trace_for, plan, tmp_path):
    picture = tmp_path / "times.svg"
    options = ["--rounds", 3, "--cold", "--hot", "--plot", picture]
    result = replayed(trace_for("keyed"), plan(GET), *options)
    assert list(result.by_name) == ["plain", "plan", "switchless", "plan, hot"]
    assert [variant["transitions"] for variant in result.variants] == [40, 21, 40, 21]
    for figures in (result.by_name["plan"], result.by_name["plan"]["cold"]):
        low, high = figures["measured_ns_spread"]["quartiles"]
        assert len(figures["samples_ns"]) == 3
        assert 0 < low <= figures["measured_ns"] <= high
        assert figures["cpu_ns"] > 0
    assert "time of a call" in picture.read_text()


def test_a_long_trace_is_cut_between_whole_calls(trace_of, monkeypatch):
    monkeypatch.setattr(replayable, "MOST_CALLS", 2)
    path = trace_of(
        {"name": "early"},
        {"name": "outer", "duration": 25_000},
        {"name": "other", "thread": 2},
        {"name": "inner", "kind": "ocall", "parent": 2},
        {"name": "late"},
    )
    notes = []
    with open_trace(path) as trace:
        calls = replayable.load_first_calls(trace, 29_999, notes.append).calls
        with pytest.raises(CallfoldError, match=r"only the first 2 of 5 calls.*an earlier --to"):
            replayable.load_first_calls(trace, 30_000, notes.append)
    assert [call.name for call in calls] == ["early", "outer", "inner"]
    assert notes == ["replaying the first 2 of 5 calls, up to 0.000 s"]


def test_the_interval_is_that_of_the_sign_test():
    assert spread(range(1, 21))[2:] == ((6, 15), pytest.approx(0.9586, abs=1e-4))
    assert spread([3, 1, 2]) == (2, (1.5, 2.5), (1, 3), 0.75)


def test_a_command_is_measured_with_the_plan_and_without(trace_for, plan, programs):
    command = [programs("engine").app, "copied"]
    result = replayed(trace_for("copied"), plan(DEFER), command=command)
    assert [variant["transitions"] for variant in result.variants] == [6, 2]
    # The trace lacks the call that attaches the board, and the first call is never deferred.
    assert result.by_name["plan"]["predicted_transitions_saved"] == 3


def test_a_command_whose_output_changes_fails(trace_for, plan, programs):
    command = [programs("engine").app, "counter"]
    result = replayed(trace_for("keyed"), plan(memoize("tick")), command=command, status=1)
    assert result.by_name["plan"]["problem"] == "its standard output differs"
