"""What a trace holds of each call."""

import errno
import shutil
import sqlite3
import stat
from contextlib import closing

from callfold.store import read_trace
from helpers.support import callfold, callfold_json, facts, line_of


def test_counts_on_four_threads_equal_the_enclaves_own(recorded, trace_path):
    run = recorded("four_threads")
    counted = facts(run.stdout)
    assert counted["tick"] == 26000
    assert {name: run.counts[name] for name in counted} == counted
    by_thread = {}
    for call in run.named("tick"):
        by_thread.setdefault(call.thread.tid, []).append(call.parameters[0].value(call.arguments))
    assert sorted(by_thread.values(), key=len) == [list(range(n)) for n in (5000, 6000, 7000, 8000)]

    report = callfold_json("report", trace_path)
    assert (report["transitions"], report["lost"]) == (len(run.trace.calls), 0)
    assert 0 < run.trace.tracer_inside_ns < run.trace.tracer_total_ns


def test_nesting_times_and_results(recorded):
    run = recorded("nest")
    (visit,), (started,), (ocall,), (nested,) = map(
        run.named, ("visit", "host_started", "host_visit", "nested")
    )
    assert (started.parent, ocall.parent, nested.parent) == (visit, visit, ocall)
    assert visit.start < ocall.start < nested.start < nested.end < ocall.end < visit.end
    assert (visit.result, ocall.result, nested.result) == (11, 11, 1)
    assert ocall.arguments[ocall.function.signature.errno_offset] == errno.EDOM
    assert "host_visit" in [frame.function for frame in nested.stack.frames]


def test_an_ocall_from_the_enclaves_constructor(recorded):
    (started,) = recorded("few", options=["--payloads"]).named("host_started")
    assert started.parent.name == "tick"
    assert started.contents(started.parameters[0], after=False).payload == b"constructed"


def test_a_stack_has_inlined_frames_with_their_lines(recorded, hazards):
    source = hazards.source / "app.c"
    frames = recorded("few").named("tick")[-1].stack.frames
    assert [(frame.function, frame.line) for frame in frames[-3:-1]] == [
        ("ticks", line_of(source, "the loop of ticks")),
        ("tick_inlined", line_of(source, "the one tick")),
    ]
    assert frames[-2].file == str(source)


def test_the_first_unwinding_of_a_stack_is_not_blamed_on_the_program(recorded):
    first, *others = recorded("few").named("tick")
    assert first.delay > 0
    assert [call.delay for call in others] == [0] * 19


def test_one_call_site_keeps_its_callers_apart(recorded):
    run = recorded("forked_workers")
    lines = [
        c.stack.frames[-4].line for c in run.named("tick") if c.thread is run.trace.calls[0].thread
    ]
    assert len(lines) == len(set(lines)) == 2


def test_contents_are_secret_unless_asked_for(recorded, trace_path):
    call = recorded("bad_pointers").named("reverse")[-1]
    given, left = (
        call.contents(p, after=a) for p, a in zip(call.parameters, (False, True), strict=False)
    )
    assert (given.size, given.used, given.payload) == (7, 7, None)
    assert given.hash != left.hash
    assert b"secret!" not in trace_path.read_bytes()
    assert stat.S_IMODE(trace_path.stat().st_mode) == 0o600

    call = recorded("bad_pointers", options=["--payloads", "--force"]).named("reverse")[-1]
    assert call.contents(call.parameters[0], after=False).payload == b"secret!"
    assert call.contents(call.parameters[1], after=True).payload == b"!terces"
    assert call.contents(call.parameters[0], after=False).hash != given.hash, "the key is reused"


def test_bad_pointers_get_the_same_errors_as_without_the_tracer(recorded, hazards, tmp_path):
    hints = tmp_path / "hints.toml"
    hints.write_text('[calls.peek.pointers]\nvalue = { role = "inout" }\n')
    run = recorded("bad_pointers", options=["--payloads", "--hints", hints])
    seen = facts(run.stdout)
    assert seen == facts(hazards.run("bad_pointers"))
    assert seen["errno"] == errno.E2BIG
    assert [call.status for call in run.named("reverse")] == [0, 0x2002, 2, 2, 0]


def test_a_trace_is_one_file_that_needs_nothing_else(hazards, tmp_path):
    build = shutil.copytree(hazards.app.parent, tmp_path / "build")
    callfold("record", "-o", tmp_path / "trace.db", "--", build / "app", "few")
    shutil.rmtree(build)
    assert [path.name for path in tmp_path.iterdir()] == ["trace.db"]
    assert read_trace(tmp_path / "trace.db").calls[0].stack.frames[-3].function == "ticks"
    with closing(sqlite3.connect(tmp_path / "trace.db")) as db:
        query = "SELECT count(*) FROM calls JOIN functions f ON f.id = function WHERE name = 'tick'"
        assert db.execute(query).fetchone() == (20,)


def test_filters_leave_calls_out_by_name(recorded):
    run = recorded("nest", options=["--exclude", "host_*"])
    assert run.counts == {"visit": 1, "nested": 1}
    assert run.trace.partial == ["filtered by name"]
    assert recorded("nest", options=["--only", "host_v*", "-f"]).counts == {"host_visit": 1}
