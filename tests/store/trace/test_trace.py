"""Reading a trace: partial ones, and damaged ones."""

import os
import sqlite3
from contextlib import closing

import pytest

from callfold.errors import CallfoldError
from callfold.store import read_plan, read_trace
from callfold.store.trace.writing.trace_writer import create_trace
from helpers.inputs import command, format_1_trace

ROWS = """
INSERT INTO enclaves (id, path) VALUES (1, 'e.so');
INSERT INTO functions VALUES (1, 1, 'ecall', 0, 'get');
INSERT INTO threads VALUES (1, 7, 7, 'app');
INSERT INTO modules VALUES (1, '/bin/app');
INSERT INTO stacks VALUES (1, NULL, 1, 4096);
INSERT INTO calls (id, thread, function, stack, start, duration, status, switchless)
    VALUES (1, 1, 1, 1, 0, 10, 0, 0), (2, 1, 1, 1, 20, 10, 0, 0);
"""
ENDLESS = "WITH RECURSIVE n (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n) SELECT id FROM n"


@pytest.fixture
def read_after(tmp_path):
    def read(change):
        path = tmp_path / "trace.db"
        create_trace(path, ["app"], 0, [])
        with closing(sqlite3.connect(path)) as db:
            db.executescript(ROWS + change)
        return read_trace(path)

    return read


def test_a_trace_opens_without_its_optional_keys(read_after):
    trace = read_after("DELETE FROM meta WHERE key = 'partial' OR key LIKE 'tracer_%'")
    assert [call.name for call in trace.calls] == ["get", "get"]
    assert (trace.tracer_inside_ns, trace.tracer_total_ns, trace.partial) == (0, 0, [])


def test_a_trace_opens_without_the_tables_of_an_import(read_after):
    trace = read_after("DROP TABLE exits; DROP TABLE paging; DROP TABLE wakeups")
    assert (len(trace.calls), trace.exits, trace.paging, trace.wakers) == (2, {}, [], {})


def test_a_loaded_trace_keeps_what_its_objects_cannot_say(read_after):
    trace = read_after("UPDATE calls SET switchless = id + 1")
    assert trace.table.switchless.tolist() == [2, 3]
    assert list(trace.table) == trace.calls


def test_the_tracers_cost_and_the_reasons_are_read(read_after):
    trace = read_after(
        "REPLACE INTO meta VALUES ('tracer_inside_ns', 21.5), ('tracer_total_ns', 90),"
        """ ('partial', '["filtered by name"]')"""
    )
    assert (trace.tracer_inside_ns, trace.tracer_total_ns) == (21.5, 90)
    assert trace.partial == ["filtered by name"]


def test_a_call_whose_parent_is_missing_is_no_root(read_after):
    trace = read_after("UPDATE calls SET parent = 99 WHERE id = 2")
    assert [call.is_root for call in trace.calls] == [True, False]
    assert list(map(len, trace.runs)) == [1, 1]


def test_an_address_with_no_symbol_is_named_by_its_file(read_after):
    assert read_after("").calls[0].stack.frames[0].function == "app+0x1000"


def test_a_value_of_the_wrong_type_is_read_as_the_right_one(read_after):
    trace = read_after(
        "UPDATE threads SET name = x'ff'; UPDATE calls SET duration = 'long';"
        "INSERT INTO frames VALUES (1, 4096, 0, x'66', x'67', 'top')"
    )
    call = trace.calls[0]
    assert (call.thread.name, call.duration, call.stack.frames) == ("\ufffd", 0, [("f", "g", 0)])


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("PRAGMA user_version = 99", "upgrade callfold"),
        ("PRAGMA application_id = 0", "not a callfold trace"),
        ("DROP TABLE calls", "no such table"),
        ("DELETE FROM threads", "damaged"),
        ("UPDATE stacks SET parent = 1", "a stack is circular"),
        ("PRAGMA user_version = 0", "no format 0"),
        ("UPDATE calls SET duration = -2", "time is impossible"),
        ("UPDATE calls SET start = 1 << 62", "time is impossible"),
        ("UPDATE functions SET kind = 'call'", "neither an ECall nor an OCall"),
        ("REPLACE INTO meta VALUES ('lost', -1)", "a count of -1"),
        ("REPLACE INTO meta VALUES ('command', printf('%.*c', 99999, '['))", "damaged"),
        (f"DROP TABLE calls; CREATE VIEW CALLS AS {ENDLESS}", "'calls' is not a plain table"),
        (f"DROP TABLE paging; CREATE VIEW paging AS {ENDLESS}", "'paging' is not a plain table"),
        ("ALTER TABLE threads ADD more AS (zeroblob(1e9))", "'threads' is not a plain table"),
        ("DROP TABLE elements; CREATE TABLE elements (hash, value)", "has lost its key"),
        (
            "WITH RECURSIVE n (id) AS (SELECT 3 UNION ALL SELECT id + 1 FROM n LIMIT 300)"
            " INSERT INTO calls (id, parent, thread, function, start, switchless)"
            " SELECT id, id - 1, 1, 1, 10 * id, 0 FROM n",
            "nest more than 256 deep",
        ),
        ("INSERT INTO exits (call, count) VALUES (99, 1)", "damaged"),
        ("REPLACE INTO meta VALUES ('partial', 'oops')", "damaged"),
        ("REPLACE INTO meta VALUES ('tracer_total_ns', 'slow')", "damaged"),
        ("REPLACE INTO meta VALUES ('tracer_inside_ns', 'nan')", "damaged"),
    ],
)
def test_anything_else_is_refused_with_the_reason(read_after, change, reason):
    with pytest.raises(CallfoldError, match=reason):
        read_after(change)


def test_a_plan_marks_a_source_that_is_newer_than_its_trace(tmp_path):
    source, plan = tmp_path / "app.c", tmp_path / "plan.toml"
    trace = format_1_trace(tmp_path / "t.db", f"UPDATE frames SET file = '{source}'")
    source.write_text("int edited;")
    os.utime(trace, (1, 1))
    command("suggest", trace, "-o", plan)
    assert read_plan(plan).patching.sources == {str(source): "changed"}
