"""From a recording, through a plan, to a replay: one small program for each kind of dependence."""

import json
import os
from functools import cache
from types import SimpleNamespace

import pytest
import tomlkit

from helpers.support import callfold, callfold_json, line_of

pytestmark = pytest.mark.slow

N = 40


@pytest.fixture(scope="module")
def folded(programs, tmp_path_factory):
    program = programs("folding")

    @cache
    def fold(case, *options):
        folder = tmp_path_factory.mktemp(case)
        trace, plan = folder / "trace.db", folder / "plan.toml"
        program.record(trace, case, options=options)
        advice = callfold_json("suggest", trace, "-o", plan)
        steps = tomlkit.parse(plan.read_text()).unwrap().get("suggestion", [])
        return SimpleNamespace(trace=trace, plan=plan, advice=advice, written=steps, **advice)

    return fold


def replayed(case, *options, plan=None, status=0):
    arguments = ("replay", case.trace, plan or case.plan, "--rounds", 1, *options)
    result = callfold_json(*arguments, status=status)
    return SimpleNamespace(**result, by_name={v["name"]: v for v in result["variants"]})


def of_kind(suggestions, kind):
    return [suggestion for suggestion in suggestions if suggestion["kind"] == kind]


def reasons(case):
    return " ".join(declined["reason"] for declined in case.declined)


@pytest.mark.parametrize("name", ["handles", "list", "carried", "buffers", "ocalls", "settings"])
def test_the_replay_saves_what_was_predicted_with_the_same_results(folded, name):
    case = folded(name, "--payloads")
    result = replayed(case)
    assert result.same_results
    assert result.calls_unlike_trace == result.calls_unstable == 0
    assert result.by_name["plain"]["transitions"] == case.transitions
    assert result.by_name["plan"]["transitions_saved"] == case.transitions_saved
    assert {s["id"]: s["transitions_saved"] for s in result.by_name["plan"]["suggestions"]} == {
        s["id"]: s["transitions_saved"] for s in case.suggestions
    }
    for suggestion in case.suggestions if len(case.suggestions) > 1 else ():
        alone = result.by_name[f"{suggestion['id']} {suggestion['kind']}"]
        assert alone["transitions_saved"] == suggestion["transitions_saved_alone"]
    assert case.transitions_saved >= N // 2


@pytest.mark.parametrize("options", [(), ("--payloads",)])
def test_a_returned_list_and_a_predicate_become_part_of_the_graph(folded, programs, options):
    case = folded("list", *options)
    (bundle,) = of_kind(case.written, "bundle")
    collect, loop = bundle["steps"]
    check, branch = loop["do"]
    assert loop["for_each"] == collect["as"]
    assert check["with"] == {"id": "list_ids.ids[]"}
    assert branch["if"] == "is_even != 0"
    assert (bundle["function"], bundle["enabled"], bundle["basis"]) == (
        "list_of",
        False,
        "observed",
    )
    assert bundle["line"] == line_of(programs("folding").source / "app.c", "i < count")
    # Five times, the call that fills the list stays, and the loop takes one transition.
    assert replayed(case, "--only", bundle["id"]).by_name["plan"]["transitions"] == 10


def test_a_result_carried_round_a_loop_is_wired(folded):
    (call,) = of_kind(folded("carried", "--payloads").written, "bundle")[0]["steps"][0]["do"]
    assert call["with"] == {"value": "previous scramble"}


def test_a_buffer_that_one_call_fills_and_the_next_reads_is_wired(folded):
    _, measure = of_kind(folded("buffers", "--payloads").written, "bundle")[0]["steps"][0]["do"]
    assert measure["with"] == {"text": "spell.text"}


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("computed", "amount of add may be computed from the result of scramble"),
        ("through_pointer", "amount of add may be computed from value of draw"),
        ("until_told", "more of step ends the loop"),
        ("until_empty", "the result of take ends the loop"),
        ("until_bound", "may end when the result of add reaches a bound"),
        ("slow", "works or waits"),
    ],
)
def test_what_no_graph_can_stand_for_is_declined(folded, name, reason):
    case = folded(name)
    assert of_kind(case.suggestions, "bundle") == []
    assert reason in reasons(case)


def test_an_observed_cache_is_off_and_names_its_invalidator(folded):
    (memo,) = of_kind(folded("settings", "--payloads").written, "memoize")
    assert (memo["call"], memo["enabled"], memo["basis"]) == ("get_setting", False, "observed")
    assert {"call": "set_setting", "key": {"key": "key"}} in memo["invalidated_by"]
    assert "add" in memo["invalidated_by"]
    assert memo["transitions_saved_by_preload"] == 5 * N - 4 - 4


def test_suggestions_are_ranked_by_predicted_time(folded):
    gains = [suggestion["gain"] for suggestion in folded("settings", "--payloads").suggestions]
    times = [gain["predicted_ns_saved"] + gain["work_ns_saved"] for gain in gains]
    assert len(times) > 1
    assert times == sorted(times, reverse=True)


@pytest.mark.parametrize(("written", "trusted"), [("settings", True), ("other", False)])
def test_hints_switch_a_cache_on_unless_the_trace_contradicts_them(
    folded, tmp_path, written, trusted
):
    hints = tmp_path / "hints.toml"
    hints.write_text(
        '[calls]\nget_setting = { reads = ["settings"], writes = [] }\n'
        f'set_setting = {{ reads = [], writes = ["{written}"] }}\n'
    )
    case = folded("settings", "--hints", hints)
    memos = [(s["basis"], s["enabled"]) for s in case.suggestions if s["kind"] == "memoize"]
    assert memos == [("declared", True)] * trusted
    assert ("contradicts" in reasons(case)) != trusted


def test_a_mutator_with_a_constant_result_is_not_memoized(folded):
    case = folded("mutator")
    assert {s["kind"]: s["enabled"] for s in case.suggestions} == {"bundle": False, "defer": False}
    assert "same status" in reasons(case)


def test_replay_catches_a_wrong_plan(folded, tmp_path):
    case, plan = folded("mutator"), tmp_path / "plan.toml"
    memo = '[[suggestion]]\nid = 9\nkind = "memoize"\ncall = "bump"\nentries = 1\n'
    plan.write_text(case.plan.read_text() + memo)
    result = replayed(case, plan=plan, status=1)
    assert not result.same_results
    assert "first add" in result.by_name["9 memoize"]["problem"]
    assert result.by_name["9 memoize"]["measured_ns"] is None
    assert replayed(case, "--only", 1, plan=plan).same_results


def test_a_graph_does_not_overtake_another_thread_when_that_changes_results(folded, tmp_path):
    case, plan = folded("threads"), tmp_path / "plan.toml"
    plan.write_text(case.plan.read_text().replace("max_pause_us = 1000", "max_pause_us = 9000000"))
    done = callfold("replay", case.trace, plan, "--rounds", 1, "--json")
    result = json.loads(done.stdout)
    assert result["same_results"]
    assert "cut short" in done.stderr
    assert [v["transitions"] for v in result["variants"] if v["name"] == "plan"] == [4]


def test_results_that_differ_by_themselves_are_left_out_of_the_comparison(folded):
    result = replayed(folded("random_results"))
    assert result.same_results
    assert (result.calls_unstable, result.calls_compared) == (N, N)


@pytest.mark.parametrize(
    ("name", "message"),
    [("buffers", "measure: buffer contents are missing"), ("unchecked", "box_get: a user_check")],
)
def test_calls_that_cannot_be_replayed_are_named(folded, name, message):
    case = folded(name)
    assert message in callfold("replay", case.trace, case.plan, status=1).stderr


def test_an_edited_plan_is_not_overwritten_unasked(folded, tmp_path):
    trace = folded("list").trace
    callfold("suggest", trace, cwd=tmp_path)
    (tmp_path / "plan.toml").write_text("# mine")
    assert "plan.toml exists" in callfold("suggest", trace, cwd=tmp_path, status=1).stderr
    assert (tmp_path / "plan.toml").read_text() == "# mine"


def test_only_a_plan_is_ever_replaced_by_a_plan(folded):
    trace = folded("list").trace
    assert "is not a plan" in callfold("suggest", trace, "-o", trace, status=1).stderr


def test_a_suggestion_that_covers_nothing_is_not_passed_as_tested(folded, tmp_path):
    case, plan = folded("carried", "--payloads"), tmp_path / "plan.toml"
    plan.write_text(case.plan.read_text().replace('function = "carried"', 'function = "other"'))
    done = callfold("replay", case.trace, plan, "--rounds", 1)
    assert "suggestion 1 is not tested" in done.stderr
    assert "nothing was folded" in done.stdout


def test_an_unwritable_plan_is_one_message(folded, tmp_path):
    done = callfold("suggest", folded("list").trace, "-o", tmp_path / "no/plan.toml", status=1)
    assert (
        done.stderr
        == f"callfold: cannot write {tmp_path}/no/plan.toml: there is no folder {tmp_path}/no\n"
    )


def test_a_trace_without_arguments_gets_advice_but_no_plan(programs, tmp_path):
    trace = tmp_path / "trace.db"
    callfold("record", "-o", trace, "--", programs("folding").app, "carried")
    (bundle,) = callfold_json("suggest", trace)["suggestions"]
    assert (bundle["function"], bundle["enabled"], bundle["rewrite"]) == ("carried", False, None)
    assert bundle["transitions_saved"] == N - 1
    done = callfold("suggest", trace, "-o", tmp_path / "plan.toml", status=1)
    assert "was not written: a plan needs the calls' arguments" in done.stderr


def test_the_source_switches_a_cache_on_and_a_mutator_stays_out(folded, programs):
    source = ("--source", programs("folding").source)
    (memo,) = of_kind(
        callfold_json("suggest", folded("settings", "--payloads").trace, *source)["suggestions"],
        "memoize",
    )
    assert (memo["basis"], memo["enabled"]) == ("derived", True)
    advice = SimpleNamespace(**callfold_json("suggest", folded("mutator").trace, *source))
    assert "it has effects: it writes total at enclave.c:" in reasons(advice)


def test_a_calibrated_profile_needs_a_calibration(folded, tmp_path):
    arguments = ("suggest", folded("list").trace, "--profile", "calibrated", "--json")
    environment = os.environ | {"CALLFOLD_CACHE": str(tmp_path)}
    assert "run `callfold calibrate`" in callfold(*arguments, env=environment, status=1).stderr


def test_the_demo_runs_the_whole_flow(tmp_path):
    shown = callfold("demo", "-o", tmp_path / "a b").stdout
    assert "961 8 120 delete_flows" in " ".join(shown.split())
    assert "Run the program under the plan" in shown
    assert "DIFFERENT" not in shown
    assert "  same" in shown
