"""callfold import. Set SGX_PERF_TRACES to a folder of sgx-perf's recordings to try those too."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from callfold.store import read_trace
from helpers.sgx_perf_database import write_database
from helpers.support import callfold, callfold_json


@pytest.fixture
def database(tmp_path):
    return write_database(tmp_path / "out 1?#%.db")


@pytest.fixture
def trace(database):
    callfold("import", database, "-o", database.with_name("trace.db"))
    return database.with_name("trace.db")


def refusal(source, output, *options):
    before = sorted(source.parent.iterdir())
    (message,) = callfold("import", source, "-o", output, *options, status=1).stderr.splitlines()
    assert sorted(source.parent.iterdir()) == before
    return message


def test_calls_keep_their_names_times_and_nesting(trace):
    calls = read_trace(trace).calls
    assert [(c.name, c.start, c.duration, c.status, c.parent and c.parent.name) for c in calls] == [
        ("work", 100, 1300, 0, None),
        ("sgx_thread_wait_untrusted_event_ocall", 200, 700, 0, "work"),
        ("post", 400, 400, 0, None),
        ("sgx_thread_set_untrusted_event_ocall", 500, 200, 0, "post"),
        ("ecall_2", 1500, 100, 0x1007, None),
        ("work", 1700, None, None, None),
    ]
    assert trace.stat().st_mode & 0o777 == 0o600


def test_the_report_has_exits_paging_and_waits(trace):
    report = callfold_json("report", trace)
    assert report["backend"] == "unknown (imported from sgx-perf)"
    assert {row["name"]: row["aex"] for row in report["calls"] if row["aex"]} == {"work": 8}
    assert report["paging"] == [
        {"enclave": "my.signed.so", "paged_in": 1, "paged_out": 2, "pages": 2}
    ]
    (wait,) = report["waits"]
    assert (wait["sleeper"]["ecall"], wait["waker"]["ecall"]) == ("work", "post")
    text = " ".join(callfold("report", trace, "--all").stdout.split())
    for part in ("total AEX", "my.signed.so 1 2 2", "worker 1 in work thread 0 in post"):
        assert part in text


def test_suggest_says_what_an_imported_trace_lacks(trace):
    assert "--edl" in callfold("suggest", trace, cwd=trace.parent).stderr


def test_nothing_is_overwritten_without_force(database):
    output = database.with_name("old.db")
    output.write_text("precious")
    assert "--force" in refusal(database, output)
    assert output.read_text() == "precious"
    callfold("import", database, "-o", output, "--force")
    assert len(read_trace(output).calls) == 6
    assert output.stat().st_mode & 0o777 == 0o600


def test_bad_outputs_are_refused_even_with_force(database):
    assert "is the database to import" in refusal(database, database, "--force")
    assert "not a regular file" in refusal(database, database.parent, "--force")
    assert "no folder" in refusal(database, database.with_name("none") / "t.db")


def test_foreign_files_are_refused(database, trace):
    text, output = database.with_name("notes.txt"), database.with_name("new.db")
    text.write_text("hello")
    assert "no SQLite file" in refusal(text, output)
    assert "callfold trace already" in refusal(trace, output)
    assert "No such file" in refusal(database.with_name("none.db"), output)
    assert "callfold import" in callfold("report", database, status=1).stderr


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("DROP TABLE events", "not an sgx-perf database"),
        ("UPDATE general SET value = 2", "format 2"),
        ("ALTER TABLE events DROP COLUMN call_id", "call_id"),
        ("UPDATE events SET time = 'noon' WHERE id = 2", "damaged"),
        ("UPDATE events SET call_id = NULL WHERE id = 2", "damaged"),
        ("UPDATE events SET time = 0 WHERE id = 9", "damaged"),
        ("UPDATE events SET call_event = 99 WHERE id = 9", "damaged"),
        ("UPDATE events SET call_event = 2 WHERE id = 9", "damaged"),
        ("UPDATE events SET arg = NULL WHERE id = 11", "damaged"),
        ("DELETE FROM events", "no calls"),
        ("DROP TABLE general; CREATE VIEW general AS SELECT 1", "not a plain table"),
    ],
)
def test_a_damaged_database_is_refused_and_the_old_trace_kept(database, change, reason):
    with closing(sqlite3.connect(database)) as db, db:
        db.executescript(change)
    output = database.with_name("old.db")
    output.write_text("precious")
    assert reason in refusal(database, output, "--force")
    assert output.read_text() == "precious"


def test_a_truncated_database_is_refused(database):
    os.truncate(database, 6000)
    assert "malformed" in refusal(database, database.with_name("new.db"))


def sample_report(name, folder):
    source = Path(os.environ.get("SGX_PERF_TRACES", ""), f"{name}.sgx-perf.db")
    if not source.is_file():
        pytest.skip(f"needs {source.name}: set SGX_PERF_TRACES to its folder")
    callfold("import", source, "-o", folder / "trace.db")
    return callfold_json("report", folder / "trace.db")


def test_the_public_sgx_switch_gives_a_short_list_with_its_known_counts(tmp_path):
    report = sample_report("ovs-sgx", tmp_path)
    formulas = [pattern["formula"] for pattern in report["patterns"] if pattern["kind"] == "loop"]
    assert report["transitions"] == 21_391
    assert {"10n - 1", "2 + 3n", "3 + 4n", "3 + 8n", "2 + 6n"} <= set(formulas)
    assert len(formulas) < 10


def test_intels_sample_shows_its_sleeps_and_wakeups(tmp_path):
    report = sample_report("sample-enclave", tmp_path)
    assert report["transitions"] == 7718
    assert {pattern["kind"] for pattern in report["patterns"]} == {"contention"}
    assert sum(row["count"] for row in report["waits"]) == 4094
    assert sum(row["count"] for row in report["waits"] if row["waker"]) == 4065
