"""`report` and `suggest` answer on one screen, and the commands that they print work."""

import re
import shlex
import shutil
import sqlite3
from contextlib import closing

import pytest

from callfold import examples
from helpers.support import CALLFOLD, callfold, callfold_json

FLOWS = examples.EXAMPLES["flows"]
SCREEN = 42


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds a trace of the example with its hints, and one without."""
    out = tmp_path_factory.mktemp("flows")
    callfold("build", *FLOWS.build_options(), "-o", out)
    for trace, hints in (("trace.db", ["--hints", FLOWS.hints]), ("bare.db", [])):
        options = "-o", trace, "--edl", FLOWS.edl, *hints
        callfold("record", *options, "--", "./app", "enclave.signed.so", cwd=out)
    return out


def advised(text):
    return [shlex.split(line)[1:] for line in text.splitlines() if line.startswith("   callfold ")]


def number(text):
    return int(text.replace(",", ""))


def test_the_report_fits_a_screen_and_each_of_its_commands_says_more(folder):
    shown = callfold("report", "trace.db", "--from", "0.000001", cwd=folder).stdout
    assert len(shown.splitlines()) <= SCREEN
    assert re.search(r"2,550 +8 +319 +forward\n", shown)
    assert "ⁿ" not in shown
    assert "1. Fold the loop in forward (app.c:" in shown  # not main's, which drives the others
    commands = advised(shown)
    assert 1 <= len(commands) <= 3
    for command in commands:
        assert "--from" in command
        assert "predicted" in callfold(*command, cwd=folder).stdout
    assert not (folder / "plan.toml").exists()


def test_a_pattern_is_explained_by_its_number_or_its_function(folder):
    by_name = callfold("report", "trace.db", "--explain", "delete_flows", cwd=folder).stdout
    rank = re.search(r"^(\d+)\. loop in delete_flows", by_name, re.MULTILINE)[1]
    assert "1 + n + 3p" in callfold("report", "trace.db", "--explain", rank, cwd=folder).stdout
    for verb in ("report", "suggest"):
        refused = callfold(verb, "trace.db", "--explain", "nowhere", cwd=folder, status=1)
        assert "'nowhere'" in refused.stderr


def test_what_suggest_saves_and_what_remains_add_up_to_the_trace(folder):
    shown = callfold("suggest", "trace.db", "-o", "hinted.toml", cwd=folder).stdout
    assert len(shown.splitlines()) <= SCREEN
    whole = re.match(r"([\d,]+) transitions", shown)[1]
    saved = re.search(r"its source\n +saves ([\d,]+) transitions", shown)[1]
    left = re.search(r"as the plan stands: ([\d,]+)", shown)[1]
    assert number(saved) + number(left) == number(whole)
    run = advised(shown)[0]
    assert run == ["run", "hinted.toml", "--", "./app", "enclave.signed.so"]
    assert f"took {left} transitions" in callfold(*run, cwd=folder).stderr


@pytest.mark.parametrize("options", [[], ["--payloads"]])
def test_without_buffer_contents_the_advised_replay_runs_the_program(programs, tmp_path, options):
    programs("storage", "-O2").record(tmp_path / "trace.db", "receive", options=options)
    advice = callfold("suggest", "trace.db", cwd=tmp_path).stderr.splitlines()[-1]
    assert "next: callfold replay trace.db plan.toml" in advice
    assert (" --total -- " in advice) == (not options)


def test_a_folded_programs_report_leads_to_diff_and_not_to_another_plan(folder):
    callfold("suggest", "trace.db", "-o", "applied.toml", cwd=folder)
    folded = *CALLFOLD, "run", "applied.toml", "--", "./app", "enclave.signed.so"
    callfold("record", "-o", "after.db", "--edl", FLOWS.edl, "--", *folded, cwd=folder)
    done = callfold("report", "after.db", cwd=folder)
    assert "Folded already" in done.stdout
    assert {command[0] for command in advised(done.stdout)} == {"report"}
    assert "next: callfold diff" in done.stderr


def test_an_ocall_that_the_edl_lacks_remains(folder, tmp_path):
    trace = shutil.copy(folder / "trace.db", tmp_path)
    with closing(sqlite3.connect(trace)) as db, db:
        db.execute("INSERT INTO functions VALUES (99, 1, 'ocall', 9, 'log_line')")
        db.execute(
            "INSERT INTO calls (id, thread, function, parent, start, duration, status, switchless) "
            "SELECT 1 << 40, thread, 99, id, start + 1, 1, 0, 0 FROM calls ORDER BY start LIMIT 1"
        )
    assert "log_line" in {one["call"] for one in callfold_json("suggest", trace)["remaining"]}


def test_the_advised_approval_turns_its_suggestion_on(folder):
    shown = callfold("suggest", "bare.db", "-o", "bare.toml", "--all", cwd=folder).stdout
    assert "needs your approval" in shown
    assert "so off" not in shown
    assert "Give the source" in shown
    wanted = int(re.search(r"Approve suggestion (\d+)", shown)[1])
    approve = next(command for command in advised(shown) if "--vouch" in command)
    suggestions = callfold_json(*approve, cwd=folder)["suggestions"]
    assert [one["id"] for one in suggestions if one["enabled"]] == [wanted]
