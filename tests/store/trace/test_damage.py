"""Traces as they arrive: cut short, garbled, read-only or growing. Each is refused, or read."""

import os
import sqlite3
import struct
import subprocess
from contextlib import closing, contextmanager, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from callfold.errors import CallfoldError
from callfold.store import open_trace, read_trace
from helpers.inputs import command, examples, format_1_trace, reading_commands
from helpers.support import CALLFOLD

PAGE = 4096
COLUMNS = {
    "meta": "value",
    "interfaces": "layout hints",
    "enclaves": "interface path digest runtime_ecall urts backend created",
    "functions": "enclave kind number name",
    "threads": "id pid tid name",
    "calls": "id thread function parent stack start duration status switchless arguments buffers",
    "elements": "value",
    "modules": "id path",
    "stacks": "parent module address",
    "frames": "depth function file line",
    "sites": "entry loops reaches",
}
VALUES = (
    *("NULL", "0", "1", "-1", "99", "1 << 40", "1 << 63", "9e999", "''", "'ocall'", "'[[1]]'"),
    *("x'ff00'", "zeroblob(40)", "{0} + 1", "{0} - 1", "{0} || {0}", "substr({0}, 9)"),
    *("replace({0}, '8', '4')", "replace({0}, char(0), char(1))", "replace({0}, 'uint', 'float')"),
)


@pytest.fixture
def path(tmp_path):
    return format_1_trace(tmp_path / "trace.db")


def try_every_command(path):
    (path.parent / "plan.toml").unlink(missing_ok=True)
    before = path.read_bytes()
    for each in reading_commands(path, path.parent):
        with suppress(CallfoldError):
            command(*each)
    assert path.read_bytes() == before


@examples(15)
@given(
    place=st.sampled_from([(t, c) for t, columns in COLUMNS.items() for c in columns.split()]),
    value=st.sampled_from(VALUES),
    every=st.sampled_from([1, 2, 7]),
)
def test_any_value_in_any_column(tmp_path_factory, place, value, every):
    table, column = place
    key = {"meta": "length(key)", "frames": "line", "sites": "address"}.get(table, "rowid")
    path = format_1_trace(tmp_path_factory.mktemp("value") / "trace.db")
    with closing(sqlite3.connect(path)) as db, db, suppress(sqlite3.IntegrityError):
        db.execute(
            f"UPDATE {table} SET {column} = {value.format(column)} WHERE {key} % {every} = 0"
        )
    try_every_command(path)


@examples(10)
@given(st.randoms(use_true_random=False))
def test_any_bytes_changed(tmp_path_factory, random):
    path = format_1_trace(tmp_path_factory.mktemp("bytes") / "trace.db")
    data = bytearray(path.read_bytes())
    used = [at for at, byte in enumerate(data) if byte]
    for _ in range(random.randint(1, 8)):
        data[random.choice(used)] = random.randrange(256)
    path.write_bytes(data)
    try_every_command(path)


@pytest.mark.parametrize(("size", "reason"), [(0, "not a callfold"), (PAGE, "cut"), (-1, "cut")])
def test_every_command_refuses_a_trace_that_is_cut_short(path, size, reason):
    path.write_bytes(path.read_bytes()[:size])
    for each in [*reading_commands(path, path.parent), ["replay", path, "plan.toml"]]:
        with pytest.raises(CallfoldError, match=reason):
            command(*each)
    assert os.listdir(path.parent) == [path.name]


def test_a_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(CallfoldError, match="not a regular file"):
        read_trace(tmp_path / "pipe")


def test_pages_that_repeat_give_no_call_twice(path):
    with closing(sqlite3.connect(path)) as db:
        (root,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = 'calls'").fetchone()
    data, page = bytearray(path.read_bytes()), (root - 1) * PAGE
    (cell,) = struct.unpack_from(">H", data, page + 12)
    data[page + 8 : page + 12] = data[page + cell : page + cell + 4]  # the last child is the first
    path.write_bytes(data)
    with pytest.raises(CallfoldError, match="damaged"):
        read_trace(path)


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE calls SET arguments = substr(arguments, 2)",
        "UPDATE calls SET buffers = substr(buffers, 1, 23) || x'ff' || substr(buffers, 25)",
    ],
)
def test_a_garbled_blob_is_not_taken_for_values(tmp_path, change):
    with pytest.raises(CallfoldError, match="damaged"):
        command("suggest", format_1_trace(tmp_path / "trace.db", change), "--json")


def test_no_command_writes_over_a_trace(path, tmp_path):
    before = path.read_bytes()
    for name, *words in [
        ("other.db", "suggest", path),
        ("other.db", "export", path, "--format", "csv"),
        ("other.db", "patch", "plan.toml", "--source", "."),
        ("other.db", "import", path),
        ("other.dot", "graph", path),
    ]:
        (other := tmp_path / name).write_bytes(before)
        with pytest.raises(CallfoldError, match=f"{name} (exists|is a trace)"):
            command(*words, "-o", other)
        assert other.read_bytes() == before


@contextmanager
def writing(path):
    """As the collector holds a trace: with a log, and in the middle of a transaction."""
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("UPDATE meta SET value = 0 WHERE key = 'complete'")
        db.executescript("BEGIN; DELETE FROM calls WHERE id > 100")
        yield db


def test_a_growing_trace_is_read_as_it_was_at_one_moment(path):
    with writing(path) as db, open_trace(path) as trace:
        db.execute("COMMIT")
        assert not trace.complete
        assert len([call for call in trace.calls if call.arguments]) == 121


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
def test_a_trace_opens_where_nothing_can_be_written(tmp_path, journal):
    path = format_1_trace(tmp_path / "trace.db", f"PRAGMA journal_mode = {journal}")
    path.chmod(0o400)
    tmp_path.chmod(0o500)
    # Root may write anywhere, unless it gives that up.
    prefix = ["setpriv", "--bounding-set=-dac_override"] * (os.geteuid() == 0)
    output = subprocess.check_output([*prefix, *CALLFOLD, "report", path, "--json"])
    tmp_path.chmod(0o700)
    assert b'"transitions": 121' in output
    assert os.listdir(tmp_path) == [path.name]
