"""Every release must open what an earlier one wrote."""

import json
from dataclasses import replace

import pytest

from callfold.errors import CallfoldError
from callfold.predict.coverage import find_instances
from callfold.predict.prediction import predict
from callfold.store import read_plan, read_trace
from helpers.inputs import FORMAT_1, command, format_1_trace, reading_commands


@pytest.fixture
def path(tmp_path):
    return format_1_trace(tmp_path / "trace.db")


@pytest.fixture
def trace(path):
    return read_trace(path)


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


def test_every_command_reads_all_of_a_format_1_trace(path, tmp_path):
    before = path.read_bytes()
    outputs = [command(*each) for each in reading_commands(path, tmp_path)]
    report = json.loads(outputs[1])
    assert report["transitions"] == sum(row["count"] for row in report["calls"]) == 121
    assert "delete_flows" in {pattern["function"] for pattern in report["patterns"]}
    assert len((tmp_path / "out.csv").read_text().splitlines()) == 1 + 121
    stacks = (tmp_path / "out.folded").read_text().splitlines()
    assert sum(int(line.split()[-1]) for line in stacks) == 121
    assert read_plan(tmp_path / "plan.toml").suggestions
    assert path.read_bytes() == before


@pytest.mark.parametrize("name", ["plan.toml", "folding-plan.toml"])
def test_the_commands_read_every_suggestion_of_a_format_1_plan(path, tmp_path, name):
    plan = FORMAT_1 / name
    command("graph", path, "--plan", plan, "-o", tmp_path / "plan.dot")
    assert len(list(tmp_path.glob("plan-*.dot"))) == plan.read_text().count("[[suggestion]]")
    with pytest.raises(CallfoldError, match=r"replay needs /flows/enclave\.signed\.so"):
        command("replay", path, plan)
