"""Recording each ECall's page faults and preemptions, on a program that causes a known number."""

import sqlite3
from contextlib import closing

import pytest

from callfold.store import read_trace
from callfold.store.trace import call_table
from callfold.store.trace.memory_use import ExitCauses
from helpers.engine_plans import HOT, HOT_OCALL, plan_for
from helpers.support import CALLFOLD, callfold, callfold_json, not_sanitized

pytestmark = not_sanitized  # its shadow memory has page faults of its own


@pytest.fixture(scope="module")
def paging(programs):
    return programs("paging")


def causes_of(name, trace_path):
    trace = read_trace(trace_path)
    causes = trace.memory.exit_causes
    return [causes.get(call.id, ExitCauses()) for call in trace.calls if call.name == name]


def faults_of(name, trace_path):
    """The first call is left out, since it also touches code and stack for the first time."""
    return [causes.page_faults for causes in causes_of(name, trace_path)[1:]]


@pytest.mark.parametrize(
    "more", [(), ("--working-set", "--window", "0.01")], ids=["alone", "while sampling"]
)
def test_an_ecall_has_its_own_faults_and_no_others(paging, trace_path, more):
    paging.record(trace_path, "faults", options=("--exits", *more))
    assert faults_of("fault", trace_path) == pytest.approx([100] * 9, abs=2)
    assert faults_of("fault_nested", trace_path) == pytest.approx([30] * 9, abs=2)
    assert set(causes_of("fault_outside", trace_path)) == {ExitCauses()}
    # These calls fill hundreds of fresh pages of the tracer's ring.
    assert sum(faults_of("sweep", trace_path)) <= 5


def test_an_ocall_that_is_filtered_out_still_does_not_count(paging, trace_path):
    paging.record(trace_path, "faults", options=("--exits", "--only", "fault"))
    assert faults_of("fault", trace_path) == pytest.approx([100] * 9, abs=2)


def test_a_call_that_must_be_preempted_is(paging, trace_path):
    paging.record(trace_path, "preempted", options=("--exits",))
    assert [one.preemptions > 0 for one in causes_of("wait_for", trace_path)] == [True] * 5
    report = callfold_json("report", trace_path)
    (own,) = [row for row in report["exits"]["calls"] if row["name"] == "wait_for"]
    (call,) = [row for row in report["calls"] if row["name"] == "wait_for"]
    assert (own["interrupted"], call["aex"]) == (5, own["page_faults"] + own["preemptions"])


def test_calls_that_grow_too_old_take_their_exits_with_them(paging, trace_path):
    paging.record(trace_path, "faults", options=("--exits", "--last", "0.00001"))
    assert causes_of("fault", trace_path) == []
    with closing(sqlite3.connect(trace_path)) as db:
        assert not db.execute(
            "SELECT * FROM exits WHERE call NOT IN (SELECT id FROM calls)"
        ).fetchall()


def test_the_hot_calls_of_a_folded_program_are_not_counted(programs, trace_path, tmp_path):
    program = programs("engine")
    folding = [*CALLFOLD, "run", plan_for(program.edl, tmp_path / "plan.toml", HOT, HOT_OCALL)]
    options = ["-o", trace_path, "--exits", "--working-set"]
    callfold("record", *options, "--", *folding, "--", program.app, "at_random")
    trace = read_trace(trace_path)
    hot = set(trace.table.id[trace.table.switchless == call_table.HOT].tolist())
    assert hot
    assert trace.exits
    assert not hot & trace.exits.keys()
    assert trace.memory.samples
