"""OCalls that are posted, answered ahead, chained or hot: under `run`, and in a patched program."""

import errno
import os
import signal

import pytest

from callfold.toolchain import EnclaveSpec, build_app, build_enclave
from helpers.engine_plans import plan_for
from helpers.ocall_plans import (
    ANSWER,
    EVERY_FOLD,
    PLAYS,
    POST,
    copy_of_source,
    run_folded,
    run_plain,
)
from helpers.support import (
    CHILD_KEEPS_ENCLAVE,
    STRICT,
    callfold,
    needs_sdk,
    not_sanitized,
)

# A sanitizer reports the last three itself.
CRASHES = ["ABORT", "TRAP", "BREAK"]
CRASHES += [pytest.param(how, marks=not_sanitized) for how in ("FAULT", "DIVIDE", "OVERFLOW")]
LAST_WORDS = "aine 0\nbine 1\ncine 2\n"
UNEXPECTED, ENCLAVE_CRASHED = 1, 0x1006  # as in sgx_error.h
# Every ECall and hot OCall then goes through its worker, however busy the cores are.
DEDICATED = {"HOTCALL_ROUTE": "dedicated"}


@pytest.fixture(scope="module")
def app(programs):
    return programs("ocalls").app


@pytest.fixture(scope="module")
def plan(programs, tmp_path_factory):
    def write(*suggestions):
        path = tmp_path_factory.mktemp("plan") / "plan.toml"
        return plan_for(programs("ocalls").edl, path, *suggestions)

    return write


@pytest.fixture(scope="module")
def full_plan(plan):
    return plan(*EVERY_FOLD)


@pytest.fixture(scope="module")
def patched(full_plan, tmp_path_factory):
    folder = tmp_path_factory.mktemp("patched")
    source = copy_of_source(folder)
    callfold("patch", full_plan, "--source", source, "--cflags=-D_GNU_SOURCE", "--apply")
    spec = EnclaveSpec(source / "ocalls.edl", [source / "enclave.c"], cflags=STRICT)
    built = build_enclave(spec, folder / "out")
    return build_app([source / "app.c"], built, ["-D_GNU_SOURCE", *STRICT])


@pytest.fixture
def alike(app, full_plan, patched):
    """Requires that a case ends alike plain, under `run` and patched. Returns the second ending."""

    def run(*arguments):
        plain, folded = run_plain(app, *arguments), run_folded(app, full_plan, *arguments)
        assert folded == plain
        assert run_plain(patched, *arguments) == plain
        assert not [tally.failure for tally in folded.tallies if tally.failure]
        return folded

    return run


def test_output_and_files_keep_their_order(alike):
    done = alike("records")
    assert done.lines[:5] == ["round 0", "put 2", "skipped and put 1", "tick 0", "size 9"]
    assert done.data == b"\0abbccccc"
    assert (done.counts.posted_ocalls, done.counts.ocalls) == (100, 80)


def test_a_patch_folds_as_many_ocalls_as_run_does(app, full_plan, patched, tmp_path):
    said = [
        callfold("run", full_plan, "--", program, "records", cwd=tmp_path).stderr
        for program in (app, patched)
    ]
    assert all("180 OCalls took 80 transitions: 100 posted" in each for each in said), said


def test_the_summary_of_run_counts_each_way(app, plan, tmp_path):
    done = callfold("run", plan(POST, ANSWER), "--", app, "questions", cwd=tmp_path)
    assert "24 OCalls took 4 transitions: 12 posted, 8 answered ahead" in done.stderr


@pytest.mark.parametrize("case", ["errno_alone", "errno_on_threads"])
def test_errno_passes_through_every_kind_of_ocall(alike, case):
    done = alike(case)
    assert done.printed == "wrong 0\n"
    assert done.counts.posted_ocalls > 0
    assert done.counts.answered_ocalls > 0 or case == "errno_on_threads"


def test_an_ocall_that_runs_ahead_leaves_the_enclaves_errno_alone(alike):
    done = alike("kept_errno")
    assert (done.lines, done.counts.answered_ocalls) == (["errno 77"] * 4, 2)


def test_several_threads_share_the_worker_and_keep_their_errno(alike):
    done = alike("hot_on_threads")
    assert done.printed == "wrong 0\n"
    assert done.counts.hot_ocalls + done.counts.ocalls == 180


@pytest.mark.parametrize("case", ["errno_alone", "errno_on_threads", "hot_on_threads"])
def test_errno_passes_through_workers_that_take_every_call(patched, full_plan, tmp_path, case):
    options = {"cwd": tmp_path, "env": os.environ | DEDICATED}
    done = callfold("run", full_plan, "--", patched, case, **options)
    assert done.stdout == "wrong 0\n"
    assert "through the worker" in done.stderr.partition("OCalls took")[2]


def test_posts_keep_their_order_across_threads(alike):
    done = alike("turns")
    assert done.lines == [*(f"turn {i}" for i in range(24)), "end 0"]
    assert done.counts.posted_ocalls == 24


@pytest.mark.parametrize("how", CRASHES)
@pytest.mark.parametrize(
    "case",
    [
        "crash",
        "crash_with_handlers",
        "crash_with_late_handlers",
        "crash_with_handlers_but_no_stack",
    ],
)
def test_a_crash_loses_no_post_and_ends_as_before(alike, case, how):
    done = alike(case, PLAYS[how])
    assert LAST_WORDS in done.printed
    assert "survived" not in done.printed
    assert done.counts.posted_ocalls == 4


@not_sanitized
def test_a_handler_that_signal_installs_late_waits_for_slow_posts(alike):
    done = alike("crash_with_late_signal")
    assert done.printed.endswith(f"{LAST_WORDS}handled\n")
    assert done.counts.posted_ocalls == 4


@not_sanitized
@pytest.mark.parametrize("how", ["FAULT", "OVERFLOW"])
def test_a_crash_on_the_worker_loses_no_post(patched, how):
    done = run_plain(patched, "crash", PLAYS[how], env=os.environ | DEDICATED)
    assert LAST_WORDS in done.printed


@needs_sdk
def test_no_post_lets_a_thread_go_on_in_a_crashed_enclave(alike):
    done = alike("crash_beside_thread")
    assert done.lines[-1] == f"the other thread's status {ENCLAVE_CRASHED}"
    assert done.counts.posted_ocalls == 5


def test_an_enclave_may_wait_for_a_thread_that_its_post_wakes(alike):
    done = alike("waits")
    assert done.lines == ["waiting 0", "woken 0", "done waiting 0"] * 2
    assert done.counts.posted_ocalls == 6


def test_an_ecall_that_never_ends_has_its_posts_run(alike):
    done = alike("endless", PLAYS["SAY_FOR_EVER"])
    assert (done.printed, done.status, done.counts.posted_ocalls) == ("last words 0\n", 5, 2)


def test_the_terminal_can_stop_a_post_that_runs_on_another_thread(alike):
    assert alike("endless", PLAYS["ASK_IF_STOPPABLE"]).lines[0] == "stoppable 1"


def test_a_full_queue_and_a_huge_buffer_take_an_exit(alike):
    done = alike("flood")
    assert len(done.lines) == done.counts.posted_ocalls + done.counts.ocalls == 6400
    assert 4 <= done.counts.ocalls < 20


def test_null_and_empty_buffers_stay_so(alike):
    done = alike("odd_buffers")
    assert done.lines[0] == "'null' null 0 null 0: 0"
    assert done.lines[2] == "'null with a size' null 9 null 3: 0"
    assert (done.counts.posted_ocalls, done.counts.ocalls) == (5, 0)


@not_sanitized
def test_no_argument_outlives_the_enclave(alike):
    done = alike("leftovers")
    assert (done.lines[-1], done.counts.posted_ocalls) == ("secrets 0", 1)


def test_a_nested_ecall_neither_overtakes_a_post_nor_takes_an_answer(alike):
    done = alike("nested")
    assert done.lines == ["before 0", "inner 0", "visited 0", "after 0"] * 4
    assert (done.counts.posted_ocalls, done.counts.answered_ocalls) == (8, 2)


def test_a_forked_child_repeats_no_post_and_gets_answers_of_its_own(alike):
    done = alike("forks")
    assert done.lines.count("after 0") == 8
    assert done.lines.count("after 1") == CHILD_KEEPS_ENCLAVE
    assert done.counts.posted_ocalls >= 8


def test_an_ocall_may_fork(alike):
    done = alike("forks_in_ocall")
    assert done.lines == ["before 0", "in the child 0", "child 0", "after 0"] * 3
    assert done.counts.posted_ocalls > 0


@pytest.mark.parametrize("is_posted", [0, 1])
def test_an_ocall_may_exit_after_the_earlier_posts_and_before_the_later(alike, is_posted):
    done = alike("exits_in_ocall", is_posted)
    assert (done.lines, done.status) == (["before 0", "goodbye 0"], 6)
    assert done.counts.posted_ocalls == 1 + is_posted


@pytest.mark.parametrize("play", ["SAY", "SAY_FOR_EVER"])
def test_a_post_to_a_closed_pipe_ends_the_program(alike, play):
    done = alike("closed_pipe", PLAYS[play])
    assert (done.status, done.data, done.counts.posted_ocalls) == (128 + signal.SIGPIPE, b"", 2)


def test_an_answer_has_a_wide_result_and_fits_only_its_own_arguments(alike):
    done = alike("questions")
    assert done.lines == ["wide 0 131"] * 8 + ["wide 0 143"] * 4
    assert done.counts.answered_ocalls == 8


def test_a_post_makes_the_answers_stale(alike):
    done = alike("stale_by_post")
    assert done.lines[3::4] == ["sizes 3", "sizes 3007", "sizes 7011"]
    assert done.counts.answered_ocalls > 10


def test_another_threads_ocall_makes_the_answers_stale(alike):
    done = alike("stale_by_thread")
    assert done.lines == ["sizes 1", "sizes 1002", "sizes 2003", "sizes 3004"]
    assert done.counts.answered_ocalls > 10


@pytest.mark.skipif(not CHILD_KEEPS_ENCLAVE, reason="a forked child loses the enclave")
def test_a_fork_makes_the_answers_stale(alike):
    done = alike("stale_by_child")
    assert done.lines == ["sizes 1", "child 0"]
    assert done.counts.answered_ocalls > 0


def test_an_answer_keeps_the_bytes_that_its_function_leaves_alone(alike):
    done = alike("missing_file")
    assert len(set(done.lines)) == 12
    assert done.counts.answered_ocalls == 8


def test_the_follower_fails_in_the_place_of_a_chained_ocall(alike):
    done = alike("bad_seek")
    assert done.lines == ["put 1", f"put {-errno.EINVAL}", "put 1"]
    assert (done.data, done.counts.posted_ocalls) == (b"xx", 3)


def test_an_argument_below_zero_is_never_promised_as_the_result(alike):
    done = alike("negative_seek")
    assert done.lines == ["put 1", f"put {-errno.EINVAL}", f"put {-errno.EINVAL}"]
    assert done.counts.posted_ocalls == 1


def test_without_a_follower_the_ecall_fails_and_the_chain_is_turned_off(app, full_plan, patched):
    folded, in_patch = (
        run_folded(app, full_plan, "bad_last_seek"),
        run_plain(patched, "bad_last_seek"),
    )
    assert folded.lines == in_patch.lines == [f"status {UNEXPECTED}", "sought -1"]
    assert "no OCall followed, so its ECall failed" in folded.tallies[2].failure
    assert "did not behave as the patch assumes" in in_patch.complaints


def test_an_unexpected_result_fails_the_follower_and_turns_the_chain_off(app, full_plan, patched):
    folded = run_folded(app, full_plan, "stray_seek")
    assert (folded.lines, folded.data) == ([f"put {-errno.EIO}", "put 1"], b"\0x")
    assert "seek was chained, and then returned 1" in folded.tallies[2].failure
    assert run_plain(patched, "stray_seek") == folded


def test_verify_compares_every_answer_and_changes_nothing(app, full_plan):
    checked = run_folded(app, full_plan, "everything", verify=True)
    assert checked == run_plain(app, "everything")
    assert not [tally.failure for tally in checked.tallies if tally.failure]
    assert checked.counts.answered_ocalls == 0
    assert checked.tallies[1].checked > 20


def test_verify_finds_an_answered_ocall_that_has_an_effect(app, full_plan, tmp_path):
    done = callfold("run", full_plan, "--verify", "--", app, "questions", 1, cwd=tmp_path, status=1)
    assert "widen gave another answer than the one that it had given ahead" in done.stderr


def test_only_alone_means_that_nothing_is_folded_beside_another_thread(app, plan):
    alone = plan('kind = "post"\ncalls = [{ call = "say", only_alone = true }]')
    assert run_folded(app, alone, "turns").counts.posted_ocalls == 0
    assert run_folded(app, alone, "records").counts.posted_ocalls == 60
