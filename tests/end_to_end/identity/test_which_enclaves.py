"""`run` and `replay` apply a plan only to the enclave that it was made for."""

import shutil
import subprocess
from dataclasses import replace

from callfold.paths import file_digest
from callfold.store import read_plan, write_plan
from callfold.toolchain import build_enclave
from helpers.plain_enclave import build_plain_enclave, signed_again
from helpers.support import CALLFOLD, callfold, needs_simulator

FOLDED = "410 ECalls took"


def run(ledger, plan, *arguments, status=0):
    """Returns what callfold said. The program's output must be as it is without the plan."""
    done = callfold("run", plan, "--", ledger.app, *arguments, status=status)
    assert done.stdout == ledger.run(*arguments)
    return done.stderr


def changed_plan(plan, folder, **changes):
    write_plan(replace(read_plan(plan), **changes), folder / "changed.toml")
    return folder / "changed.toml"


def test_the_same_code_is_folded_however_it_was_linked(ledger, planned, edited, tmp_path):
    enclaves = [
        ledger.enclave,
        build_enclave(edited(), tmp_path / "rebuilt").enclave,
        build_plain_enclave(edited(), tmp_path / "plain"),
        signed_again(ledger.enclave, tmp_path / "signed"),
        signed_again(ledger.enclave, tmp_path / "stripped", stripped=True),
    ]
    for enclave in enclaves:
        said = run(ledger, planned[1], "busy", enclave)
        assert FOLDED in said
        assert f"{FOLDED} 410" not in said


def test_other_code_is_refused(ledger, planned, with_fee, tmp_path):
    said = run(ledger, planned[1], "busy", with_fee, status=1)
    assert "its code or data is not what the plan was made for; record it" in said
    stripped = signed_again(with_fee, tmp_path / "stripped", stripped=True)
    assert "it is stripped" in run(ledger, planned[1], "busy", stripped, status=1)


def test_a_plan_with_only_a_file_digest_is_for_that_file(ledger, planned, edited, tmp_path):
    plan = changed_plan(planned[1], tmp_path, image_digest="", code_digest="")
    assert FOLDED in run(ledger, plan, "busy", ledger.enclave)
    rebuilt = build_enclave(edited(), tmp_path / "rebuilt").enclave
    assert "only by a file" in run(ledger, plan, "busy", rebuilt, status=1)


def test_a_plan_without_digests_needs_the_enclaves_own_symbols(ledger, planned, tmp_path):
    plan = changed_plan(planned[1], tmp_path, enclaves=(), image_digest="", code_digest="")
    assert FOLDED in run(ledger, plan, "busy", ledger.enclave)
    stripped = signed_again(ledger.enclave, tmp_path / "stripped", stripped=True)
    assert "do not name its ECalls" in run(ledger, plan, "busy", stripped, status=1)


def test_an_enclave_from_a_buffer_is_refused(ledger, planned, with_fee):
    assert "from a buffer" in run(ledger, planned[1], "buffer", with_fee, status=1)


def test_a_file_that_was_replaced_after_loading_is_refused(ledger, planned, with_fee, tmp_path):
    expected = ledger.run("busy", with_fee)
    traced = shutil.copy(ledger.enclave, tmp_path)
    done = callfold("run", planned[1], "--", ledger.app, "replace", with_fee, traced, status=1)
    assert (done.stdout, "replaced after it was loaded" in done.stderr) == (expected, True)


def test_a_file_that_is_rebuilt_between_two_programs_is_judged_again(
    ledger, planned, with_fee, tmp_path
):
    expected = ledger.run("busy", ledger.enclave) + ledger.run("busy", with_fee)
    script = '"$0" busy "$1"; cp "$2" "$1"; "$0" busy "$1"'
    files = ledger.app, shutil.copy(ledger.enclave, tmp_path), with_fee
    done = callfold("run", planned[1], "--", "sh", "-c", script, *files)
    assert (done.stdout, FOLDED in done.stderr) == (expected, True)


def test_of_two_files_with_one_edl_only_the_busiest_counts(ledger, with_fee, tmp_path):
    trace, plan = tmp_path / "trace.db", tmp_path / "plan.toml"
    both = "idle", with_fee, "busy", ledger.enclave
    ledger.record(trace, *both, options=["--lossless"])
    callfold("suggest", trace, "--source", ledger.source, "-o", plan)
    assert read_plan(plan).enclaves == (file_digest(ledger.enclave),)
    said = run(ledger, plan, *both)
    assert (f"{with_fee} is not folded" in said, FOLDED in said) == (True, True)
    assert f"{with_fee} is not replayed" in callfold("replay", trace, plan, "--rounds", 1).stderr
    refusal = callfold("patch", plan, "--source", ledger.source, status=1).stderr
    assert "also loaded another enclave file with this interface" in refusal


def test_replay_follows_the_same_rule(ledger, edited, with_fee, tmp_path):
    trace, plan, enclave = tmp_path / "trace.db", tmp_path / "plan.toml", tmp_path / "e.so"
    shutil.copy(ledger.enclave, enclave)
    ledger.record(trace, "busy", enclave, options=["--lossless"])
    callfold("suggest", trace, "--source", ledger.source, "-o", plan)
    shutil.copy(build_enclave(edited(), tmp_path / "rebuilt").enclave, enclave)
    callfold("replay", trace, plan, "--rounds", 1, "--total")

    shutil.copy(with_fee, enclave)
    for command in ((), ("--", ledger.app, "busy", enclave)):
        assert "its code or data" in callfold("replay", trace, plan, *command, status=1).stderr
    done = callfold("suggest", trace, "--source", ledger.source, "-o", plan)
    assert "is not the traced file any more" in done.stderr
    run(ledger, plan, "busy", enclave, status=1)


def test_if_the_trace_names_no_file_the_user_must(ledger, programs, tmp_path):
    trace, plan = tmp_path / "trace.db", tmp_path / "plan.toml"
    ledger.record(trace, "buffer", ledger.enclave, options=["--lossless"])
    suggest = "suggest", trace, "--source", ledger.source, "-o", plan
    assert "--enclave FILE" in callfold(*suggest).stderr
    assert "--enclave FILE" in run(ledger, plan, "busy", ledger.enclave, status=1)
    for wrong, why in ((programs("objects").enclave, "ECall 0"), (ledger.edl, "cannot read")):
        assert why in callfold(*suggest, "--enclave", wrong, status=1).stderr
    callfold(*suggest, "--enclave", ledger.enclave)
    assert FOLDED in run(ledger, plan, "busy", ledger.enclave)


@needs_simulator
def test_attaching_finds_a_simulated_enclaves_file(ledger, tmp_path):
    trace, plan = tmp_path / "trace.db", tmp_path / "plan.toml"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([ledger.app, "serve", ledger.enclave], **pipes) as program:
        program.stdout.readline()
        command = [*CALLFOLD, "record", "-p", str(program.pid), "--edl", ledger.edl, "-o", trace]
        with subprocess.Popen(command, stderr=subprocess.PIPE) as recorder:
            assert b"recording" in recorder.stderr.readline()
            program.communicate(b"\n")
    callfold("suggest", trace, "--source", ledger.source, "-o", plan)
    assert FOLDED in run(ledger, plan, "busy", ledger.enclave)
