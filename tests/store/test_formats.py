"""Every release must open what an earlier one wrote."""

import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from callfold.store import read_plan, read_trace
from callfold.store.coverage import find_instances
from callfold.store.prediction import predict

FORMAT_1 = Path(__file__).with_name("format-1")


@pytest.fixture
def trace(tmp_path):
    with closing(sqlite3.connect(tmp_path / "trace.db")) as db:
        db.executescript((FORMAT_1 / "trace.sql").read_text())
    return read_trace(tmp_path / "trace.db")


def test_a_format_1_trace_opens_whole(trace):
    add = trace.calls[0]
    collect = next(call for call in trace.calls if call.name == "flow_collect")
    assert (len(trace.calls), trace.lost, trace.complete) == (121, 0, True)
    assert (add.name, add.inputs(), add.result) == ("flow_add", (1, 2, 1001), 1)
    assert add.stack.frames[-2] == ("add_flows", "/flows/app.c", 24)
    assert add.stack.sites[-2].loops
    assert trace.elements(collect, collect.parameters[1]).known == [1]
    assert add.function.enclave.hints.effects["flow_lookup"].writes == frozenset()


def test_a_format_1_plan_still_covers_the_same_calls(trace):
    plan = read_plan(FORMAT_1 / "plan.toml", [trace.enclaves[0].layout])
    instances, (memo,) = find_instances(trace, plan.bundles), plan.memos
    saved = [sum(len(i.calls) - 1 for i in instances if i.bundle is b) for b in plan.bundles]
    assert saved == [bundle.transitions_saved for bundle in plan.bundles] == [57, 41, 11]
    assert predict(trace, replace(plan, suggestions=(memo,))).saved == memo.transitions_saved == 30


def test_a_format_1_plan_for_preload_still_saves_as_much(trace):
    plan = read_plan(FORMAT_1 / "folding-plan.toml")
    preloaded = tuple(each for each in plan.suggestions if each.kind != "bundle")
    assert [each.kind for each in preloaded] == ["memoize", "defer", "prefetch"]
    shares = predict(trace, replace(plan, suggestions=preloaded)).shares
    assert [shares[each.id].saved for each in preloaded] == [
        each.transitions_saved_by_preload for each in preloaded
    ]
