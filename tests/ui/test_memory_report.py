"""Working sets and exits in the report and in the exports."""

import csv
import sqlite3
from contextlib import closing

import pytest
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

from callfold.store import read_trace
from helpers.inputs import format_1_trace
from helpers.memory_trace import MIB, WITH_MEMORY
from helpers.support import callfold, callfold_json


def changed(path, sql):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(sql)
    return path


@pytest.fixture
def old(tmp_path):
    return format_1_trace(tmp_path / "old.db")


@pytest.fixture
def trace(tmp_path):
    return changed(format_1_trace(tmp_path / "trace.db"), WITH_MEMORY)


def exported(trace, name, *options):
    callfold("export", trace, "-o", trace.with_name(name), *options)
    return trace.with_name(name)


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_the_report_sets_the_peak_against_the_epc(trace):
    shown = " ".join(callfold("report", trace).stdout.split())
    assert "120.0 MiB 100.0 ms 100.0 MiB 128% 200.0 ms" in shown
    assert "<b>[bold].so ≤ 30.0 MiB" in shown
    assert "together, 130.0 MiB, exceeds an EPC of 93.5 MiB" in shown
    assert "is 50% of an EPC of 260.0 MiB" in callfold("report", trace, "--epc", "260M").stdout


def test_the_report_calls_the_exits_a_lower_bound_and_names_the_backend(trace):
    shown = " ".join(callfold("report", trace).stdout.split())
    assert f"come to 8, counted on this backend: {read_trace(trace).backend}" in shown
    assert "They are a lower bound" in shown


def test_json_has_the_samples_of_the_chosen_time(trace):
    report = callfold_json("report", trace, "--epc", "110M", "--to", 0.19)
    found = report["working_set"]
    (enclave,) = found["enclaves"]
    assert (found["peak_bytes"], found["exceeds_epc"]) == (120 * MIB, True)
    assert [sample["bytes"] for sample in enclave["samples"]] == [10 * MIB, 120 * MIB]
    assert (enclave["over_epc_ns"], enclave["upper_bound"]) == (100_000_000, False)
    first = report["exits"]["calls"][0]
    assert (first["name"], first["page_faults"], first["most"]) == ("flow_add", 5, 7)
    assert report["exits"]["at_least"] == sum(call["aex"] for call in report["calls"]) == 8


def test_csv_tells_no_exits_from_not_counted(trace, old):
    changed(trace, "UPDATE calls SET switchless = 2 WHERE id = 4")
    rows = rows_of(exported(trace, "calls.csv"))
    causes = [(row["page_faults"], row["preemptions"]) for row in rows[:4]]
    assert causes == [("5", "2"), ("0", "1"), ("0", "0"), ("", "")]
    assert "page_faults" not in rows_of(exported(old, "old.csv"))[0]


def test_csv_of_the_samples(trace):
    rows = rows_of(exported(trace, "t.working-set.csv"))
    assert [int(row["touched_bytes"]) // MIB for row in rows] == [10, 120, 100, 30]


def test_perfetto_gets_counters_and_each_calls_exits(trace):
    packets = Trace.FromString(exported(trace, "t.pftrace").read_bytes()).packet
    tracks = [p.track_descriptor for p in packets if p.HasField("track_descriptor")]
    counters = {track.uuid: [] for track in tracks if track.HasField("counter")}
    for event in (p.track_event for p in packets if p.track_event.type == TrackEvent.TYPE_COUNTER):
        counters[event.track_uuid].append(event.counter_value // MIB)
    assert list(counters.values()) == [[10, 120, 100, 0], [30, 0]]
    assert len({track.uuid for track in tracks}) == len(tracks)
    first = next(p.track_event for p in packets if p.track_event.name)
    notes = {note.name: note.uint_value for note in first.debug_annotations}
    assert (notes["page faults"], notes["asynchronous exits, at least"]) == (5, 7)


def test_folded_stacks_give_each_call_its_own_exits(trace):
    changed(trace, "UPDATE calls SET parent = 1 WHERE id = 2")
    lines = exported(trace, "t.folded", "--weight", "exits").read_text().splitlines()
    assert [(line.count("[ecall]"), line.split()[-1]) for line in lines] == [(1, "7"), (2, "1")]


def test_html_has_both_parts_and_keeps_names_as_text(trace, old):
    page = exported(trace, "r.html").read_text()
    assert ("exceeds an EPC" in page, "lower bound" in page, "<b>" in page) == (True, True, False)
    assert page.count('class="curve"') == 2
    assert "Working set" not in exported(old, "old.html").read_text()


def test_a_growing_trace_may_have_exits_of_calls_that_were_not_read(trace):
    changed(
        trace, "INSERT INTO exits VALUES (999, 1, 1, 0); REPLACE INTO meta VALUES ('complete', 0)"
    )
    assert read_trace(trace).exits == {1: 7, 2: 1}


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE working_sets SET enclave = 9",
        "UPDATE working_sets SET touched_bytes = -1",
        "UPDATE working_sets SET start = 'soon'",
        "UPDATE exits SET page_faults = NULL",
        "INSERT INTO exits VALUES (999, 1, 1, 0)",
        "DELETE FROM meta WHERE key = 'working_set_window_ns'",
        "INSERT INTO meta VALUES ('working_set_unmeasured', '7')",
    ],
)
def test_damage_is_refused(trace, damage):
    assert "is damaged" in callfold("report", changed(trace, damage), status=1).stderr


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        (["report", "--epc", "lots"], 2, "give a size"),
        (["export", "--format", "working-set"], 1, "Record with --working-set"),
        (["export", "--format", "folded", "--weight", "exits"], 1, "record with --exits"),
    ],
)
def test_what_cannot_be_shown_is_refused(old, command, status, message):
    assert message in callfold(*command, old, status=status).stderr
