"""What callfold writes appears whole or not at all, and takes the place of no trace."""

import os
import sqlite3
import subprocess
from contextlib import closing

import pytest

from callfold.errors import CallfoldError
from callfold.paths import replacing, write_file
from callfold.processes import python_module
from callfold.store import read_trace
from callfold.ui.commands import demo


def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "out").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as new:
        new.write_text("half")
        raise KeyboardInterrupt
    assert (os.listdir(tmp_path), path.read_text()) == (["out"], "old")


def test_a_link_and_a_mode_are_kept(tmp_path):
    real, link = tmp_path / ("n" * 255), tmp_path / "link"
    real.touch(0o755)
    link.symlink_to(real)
    mode = real.stat().st_mode
    write_file(link, "new")
    assert (link.is_symlink(), real.read_text(), real.stat().st_mode) == (True, "new", mode)
    write_file(link, "secret", private=True)
    assert real.stat().st_mode & 0o777 == 0o600


def test_a_trace_is_replaced_only_when_asked(trace_of):
    trace = trace_of({"name": "get"})
    with pytest.raises(CallfoldError, match="is a trace or another database"):
        write_file(trace, "text")
    assert len(read_trace(trace).calls) == 1


def test_the_log_of_a_killed_recording_does_not_reach_the_next_trace(trace_of, tmp_path):
    old, other = trace_of({"name": "old"}), trace_of({"name": "new"}, file="other.db")
    with closing(sqlite3.connect(old)) as db:
        db.executescript("PRAGMA journal_mode = WAL; UPDATE functions SET name = 'logged'")
        log = (tmp_path / "trace.db-wal").read_bytes()
    (tmp_path / "trace.db-wal").write_bytes(log)
    with replacing(old, over_trace=True) as new:
        new.write_bytes(other.read_bytes())
    assert read_trace(old).calls[0].name == "new"


def test_the_demo_keeps_an_earlier_trace_and_plan(trace_of, tmp_path, monkeypatch):
    trace_of({"name": "mine"})
    (tmp_path / "plan.toml").write_text("edited")
    (tmp_path / "plan-1.toml").write_text("older")
    monkeypatch.setattr(demo, "show_and_run", lambda *_: pytest.fail("stop before recording"))
    with pytest.raises(pytest.fail.Exception):
        demo.run_the_flow(tmp_path, tmp_path / "e.edl", None, ["app"])
    assert sorted(os.listdir(tmp_path)) == ["plan-1.toml", "plan-2.toml", "trace-2.db"]
    assert read_trace(tmp_path / "trace-2.db").calls[0].name == "mine"


def test_a_child_imports_nothing_from_the_working_folder(tmp_path):
    (tmp_path / "click.py").write_text("raise SystemExit('this ran')")
    command = [*python_module("callfold.ui"), "--version"]
    assert subprocess.check_output(command, cwd=tmp_path).startswith(b"callfold")
