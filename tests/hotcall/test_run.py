"""`callfold run`, as a user meets it."""

import hashlib
import shutil
import signal
import subprocess

import pytest

from callfold.toolchain.tools import compiler
from helpers.engine_plans import DEFER, GET, HOT, HOT_OCALL, memoize, plan_for
from helpers.support import CALLFOLD, PROGRAMS, build_plugin, callfold, callfold_json, facts


@pytest.fixture
def program(programs):
    return programs("engine")


@pytest.fixture
def plan(program, tmp_path):
    return lambda *given, **more: plan_for(program.edl, tmp_path / "plan.toml", *given, **more)


@pytest.mark.parametrize(("options", "gets"), [((), 30), (["--all"], 11)])
def test_suggestions_that_are_off_apply_only_when_asked(program, plan, options, gets):
    done = callfold("run", plan(GET, enabled=False), *options, "--", program.app, "keyed")
    assert facts(done.stdout) == {"sum": 90, "gets": gets}
    assert f"41 ECalls took {11 + gets} transitions" in done.stderr


@pytest.mark.parametrize(
    ("names", "gets"), [(["no-effects:get"], 30), (["no-effects:get", "1:known-writers:get"], 11)]
)
def test_a_suggestion_is_applied_once_each_need_is_vouched_for(program, plan, names, gets):
    needs = 'needs = [{ name = "no-effects:get" }, { name = "known-writers:get" }]'
    vouches = [f"--vouch={name}" for name in names]
    waiting = plan(f"{GET}\n{needs}", enabled=False)
    done = callfold("run", waiting, *vouches, "--", program.app, "keyed")
    assert facts(done.stdout) == {"sum": 90, "gets": gets}


def test_the_exit_status_is_the_programs(program, plan):
    done = callfold("run", plan(GET, DEFER), "--", program.app, "endings", 7, status=7)
    assert facts(done.stdout)["ocall"] == 9


def test_the_program_gets_signals_and_cannot_be_attached_to(plan, tmp_path):
    command = [*CALLFOLD, "run", plan(GET), "--", "sh", "-c", "echo $$; read line"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        pid = int(run.stdout.readline())
        assert "runs under a plan" in callfold("record", "-p", pid, cwd=tmp_path, status=1).stderr
        run.terminate()
        assert run.wait() == 128 + signal.SIGTERM


def test_a_daemon_is_folded_too(program, plan):
    done = callfold("run", plan(GET), "--only", 1, "--", "sh", "-c", '"$0" keyed &', program.app)
    assert "41 ECalls took 22 transitions" in done.stderr


def test_verify_names_the_wrong_suggestion_and_repeats_no_call(program, plan):
    wrong = plan(GET, memoize("tick"))
    done = callfold("run", wrong, "--verify", "--", program.app, "counter", status=1)
    assert facts(done.stdout) == {"ticks": 5}
    assert "suggestion 2 (memoize) failed, and is now off: tick gave another answer" in done.stderr
    assert "not checked: that get has no effects" in done.stderr


def test_a_plan_for_another_interface_is_refused(programs, plan):
    other = programs("roles")
    done = callfold("run", plan(GET), "--", other.app, status=1)
    assert (done.stdout, "made for another interface" in done.stderr) == ("", True)
    done = callfold("run", plan(GET), "--", "env", other.app, status=1)
    assert (done.stdout, "is not folded" in done.stderr) == (other.run(), True)


def test_of_two_enclaves_behind_dlopen_only_the_one_that_fits_is_folded(tmp_path):
    edl, first = build_plugin(tmp_path / "first", ["apples", "pears"])
    _, second = build_plugin(tmp_path / "second", ["pears", "apples"])
    loader = tmp_path / "loader"
    subprocess.run([*compiler([]), PROGRAMS / "plugins/loader.c", "-ldl", "-o", loader], check=True)
    both = 'calls = [{call = "count_apples", result = 0, ignored = true}, {call = "weigh_pears"}]'
    plan = plan_for(edl, tmp_path / "plan.toml", f'kind = "defer"\ndeadline_us = 0\n{both}')
    notes = callfold("run", plan, "--", loader, *second, *first).stderr
    assert f"{second[1]} is not folded" in notes
    assert "2 ECalls took 2 transitions" in notes  # the second is queued, and flushed at the end


def test_stripped_files_must_be_those_that_the_plan_was_made_from(program, plan, tmp_path):
    app, enclave = (shutil.copy(file, tmp_path) for file in (program.app, program.enclave))
    subprocess.run(["strip", app, enclave], check=True)
    assert (
        "do not name its ECalls" in callfold("run", plan(GET), "--", app, "keyed", status=1).stderr
    )
    digest = hashlib.sha256((tmp_path / program.enclave.name).read_bytes()).hexdigest()
    done = callfold("run", plan(GET, DEFER, enclaves=(digest,)), "--", app, "keyed")
    assert facts(done.stdout)["gets"] == 11
    assert "only memoization applies" in done.stderr


def test_a_missing_program_is_one_message(plan):
    done = callfold("run", plan(GET), "--", "/no/such", status=1)
    assert done.stderr == "callfold: cannot run /no/such: No such file or directory\n"


def test_a_folded_program_can_be_recorded(program, plan, tmp_path):
    trace, folding = (
        tmp_path / "trace.db",
        [*CALLFOLD, "run", plan(GET, DEFER, HOT, HOT_OCALL), "--"],
    )
    options = ["-o", trace, "--edl", program.edl, "--lossless"]
    done = callfold("record", *options, "--", *folding, program.app, "at_random")
    report = callfold_json("report", trace)
    counts = {call["name"]: call["count"] for call in report["calls"]}
    transitions = int(done.stderr.partition(" took ")[2].split()[0].replace(",", ""))
    assert report["transitions"] == transitions + counts["host_answer"]
    assert isinstance(report["crossings"], int)
