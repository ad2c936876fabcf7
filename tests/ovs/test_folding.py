"""The main job on the real switch."""

import json
import sys
from collections import defaultdict
from dataclasses import replace
from types import SimpleNamespace

import pytest

from callfold.analyzer import analyze
from callfold.analyzer.structure.formulas import infer_formula
from callfold.analyzer.structure.shapes import calls_in
from callfold.ovs import EDL, HINTS
from callfold.predict.prediction import predict
from callfold.store import read_plan, read_trace
from helpers.support import callfold, callfold_json

pytestmark = pytest.mark.slow


def record(folder, sizes):
    trace, phases = folder / "trace.db", folder / "phases.json"
    workload = [sys.executable, "-m", "callfold.ovs.workload", "--sizes", sizes, "--phases", phases]
    options = ["--edl", EDL, "--hints", HINTS, "--payloads", "--lossless"]
    callfold("record", "-o", trace, *options, "--", *workload)
    loaded = read_trace(trace)
    windows = {
        (p["name"], p["n"]): range(p["start_ns"] - loaded.origin_ns, p["end_ns"] - loaded.origin_ns)
        for p in json.loads(phases.read_text())
    }
    return SimpleNamespace(path=trace, trace=loaded, windows=windows)


@pytest.fixture(scope="module")
def small(sgx_build, tmp_path_factory):
    return record(tmp_path_factory.mktemp("small"), "1,2,4,8,16")


@pytest.fixture(scope="module")
def large(sgx_build, tmp_path_factory):
    return record(tmp_path_factory.mktemp("large"), "100")


@pytest.fixture(scope="module")
def plan(small):
    callfold("suggest", small.path, "-o", path := small.path.with_name("plan.toml"))
    return path


def test_the_report_puts_each_loop_at_its_line(small, sgx_build):
    patterns = callfold_json("report", small.path)["patterns"]
    loops = {pattern["function"]: pattern for pattern in patterns if pattern["kind"] == "loop"}
    source = (sgx_build.source / "ofproto/ofproto.c").read_text().split("\n")
    for function in ("collect_rules_loose", "delete_flows_start__", "modify_flows_finish"):
        assert loops[function]["file"].endswith("ofproto/ofproto.c")
        assert "FOR_EACH" in source[loops[function]["line"] - 1]
    assert loops["collect_rules_loose"]["formula"] == "1 + 2n"
    assert "add_flow_start" in {p["function"] for p in patterns if p["kind"] == "sequence"}


@pytest.mark.parametrize("request_", ["delete", "modify"])
def test_formulas_from_small_batches_predict_a_hundred_flows(small, large, request_):
    """The counts at n = 100 come straight from the stacks, with no help from the analyzer."""
    counted = defaultdict(int)
    for call in large.trace.calls:
        if call.start in large.windows[request_, 100]:
            for function in {frame.function for frame in call.stack.frames}:
                counted[function] += 1

    window, predicted = small.windows[request_, 16], {}
    for shape in analyze(small.trace).functions:
        own = [done for done in shape.passes if next(calls_in(done)).start in window]
        formula = infer_formula(shape)
        if len(own) == 16 and not formula.variables:  # it runs once for each flow
            predicted[shape.frame.function] = 100 * formula.evaluate()
        elif len(own) == 1 and set(formula.variables) == {"n"}:
            predicted[shape.frame.function] = formula.evaluate(n=100)

    on_the_path = {
        "delete": {"delete_flows_start_loose", "delete_flows_start__", "delete_flows_finish__"},
        "modify": {"modify_flows_start_loose", "modify_flows_start__", "modify_flows_finish"},
    }[request_] | {"handle_flow_mod__", "collect_rules_loose", "collect_rule", "remove_rules_rcu"}
    assert on_the_path <= set(predicted)
    assert predicted == {function: counted[function] for function in predicted}


@pytest.mark.parametrize("request_", ["dump", "modify", "delete"])
def test_what_is_on_would_fold_a_hundred_flows_fivefold_by_preload(plan, large, request_):
    whole = read_plan(plan)
    on = replace(whole, suggestions=tuple(s for s in whole.suggestions if s.enabled))
    assert {s.basis for s in on.suggestions} == {"declared"}
    assert not on.bundles

    window = large.windows[request_, 100]
    before, after = (
        predict(replace(large.trace, calls=[c for c in large.trace.calls if c.start < end]), on)
        for end in (window.start, window.stop)
    )
    assert after.before - before.before >= 5 * (after.transitions - before.transitions)
    assert after.stale == after.late_failures == []


def test_a_plan_from_small_batches_folds_a_hundred_deletions_tenfold(plan, large):
    window = large.windows["delete", 100]
    limits = ["--from", window.start / 1e9, "--to", window.stop / 1e9, "--rounds", 1, "--total"]
    result = callfold_json("replay", large.path, plan, *limits)
    transitions = {variant["name"]: variant["transitions"] for variant in result["variants"]}

    in_window = [call for call in large.trace.calls if call.start in window]
    assert len({call.thread for call in in_window}) > 1, "the postponed work is missing"
    assert sum(call.name == "ft_rule_destroy" for call in in_window) == 100
    assert transitions["plain"] == sum(call.function.kind == "ecall" for call in in_window)
    assert transitions["plain"] >= 10 * transitions["plan"]
    assert result["same_results"]
    assert result["calls_unstable"] == 0
