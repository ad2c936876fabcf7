"""Every rule of folding, on an unmodified program under the preloaded engine."""

from types import SimpleNamespace

import pytest

from callfold.hotcall.run.run_session import NO_RUNTIME, open_session
from callfold.store import read_plan
from helpers.engine_plans import (
    DEFER,
    EVERYTHING,
    GET,
    HOT,
    HOT_OCALL,
    PREFETCH,
    defer,
    memoize,
    plan_for,
)
from helpers.support import facts


@pytest.fixture
def folded(programs, tmp_path):
    """Leaves out the command and its reading of symbols, which test_run.py has."""

    def run(case, *suggestions, option=0, runtime=True, verify=False, **build):
        program = programs("engine", **build)
        plan = read_plan(plan_for(program.edl, tmp_path / "plan.toml", *suggestions))
        entry = len(plan.layout.ecalls) if runtime else NO_RUNTIME
        with open_session(plan, lambda _: entry, verify=verify) as session:
            output = program.run(case, option, env=session.environment, timeout=120)
        return SimpleNamespace(
            **facts(output),
            output=output,
            plain=lambda: program.run(case, option),
            transitions=session.counts.transitions - 1,  # without attach()
            failures=[tally.failure for tally in session.tallies if tally.failure],
            lost=session.counts.lost,
            tallies=session.tallies,
        )

    return run


@pytest.mark.parametrize("runtime", [True, False])
def test_an_invalidator_drops_only_its_key_even_without_the_trusted_half(folded, runtime):
    done = folded("keyed", GET, DEFER, runtime=runtime)
    assert (done.sum, done.gets, done.transitions) == (90, 11, 11 if runtime else 21)


def test_deferred_calls_run_in_order_on_copies_of_their_inputs(folded):
    done = folded("copied", DEFER)
    assert (done.output, done.transitions) == (done.plain(), 1)


def test_a_full_queue_is_carried_by_the_call_that_finds_it_so(folded):
    done = folded("copied", defer("capacity = 2\ndeadline_us = 0"))
    assert (done.output, done.transitions) == (done.plain(), 2)


def test_a_pointer_of_unknown_role_is_folded_only_when_null(folded):
    done = folded("opaque", memoize("peek"))
    assert (done.difference, done.transitions) == (7, 4)


def test_an_unknown_call_flushes_the_queue_and_empties_the_caches(folded):
    done = folded("unknown", GET, DEFER)
    assert (done.sets, done.gets) == (1, 2)


def test_getters_keep_the_programs_guards_and_the_lists_bounds(folded):
    done = folded("listed", PREFETCH)
    assert (done.output, done.misuses, done.transitions) == (done.plain(), 0, 20 + 3)


def test_a_reused_handle_does_not_get_the_old_answer(folded):
    assert folded("reused", PREFETCH, DEFER).value == 6


def test_a_late_failure_is_reported_and_turns_the_rewrite_off(folded):
    done = folded("late", DEFER)
    assert (done.value, done.result) == (5, -1)
    assert "set was deferred, and then returned -1" in done.failures[0]


def test_an_ignored_result_is_no_failure(folded):
    done = folded("late", DEFER.replace("result = 0", "result = 0, ignored = true"))
    assert (done.result, done.failures) == (0, [])


@pytest.mark.parametrize("more", [(), (HOT,), (HOT_OCALL,)])
def test_a_call_that_made_an_ocall_is_not_stored(folded, more):
    done = folded("with_ocall", memoize("ask_host"), *more)
    assert (done.output.count("ocall"), done.transitions) == (3, 4)


def test_a_nested_call_invalidates(folded):
    assert folded("nested", GET, DEFER).value == 1


def test_the_queue_is_flushed_before_fork_destroy_and_exit_and_no_cache_outlives_it(folded):
    done = folded("endings", GET, DEFER)
    assert (done.child, done.sets, done.destroyed, done.ocall) == (0, 3, 0x2002, 9)
    assert (done.fresh, done.gets) == (0, 3)


def test_a_lost_enclave_takes_its_caches_and_queue_with_it_and_the_next_is_folded(folded):
    done = folded("lost", GET, DEFER)
    assert (done.told, done.lost, done.failures) == (1, 1, [])
    assert (done.fresh, done.gets) == (0, 2)


def test_calls_that_the_enclave_keeps_from_its_runtime_are_made_as_they_are(folded):
    done = folded("at_random", *EVERYTHING, HOT, excluded=("append", "item_name", "get"))
    assert done.output == done.plain()
    assert ["refused the graph" in failure for failure in done.failures] == [True]


def test_our_threads_never_cost_the_program_its_only_tcs(folded):
    done = folded("at_random", defer("deadline_us = 1"), HOT, threads=1)
    assert (done.output, done.failures) == (done.plain(), [])


@pytest.mark.parametrize("seed", range(2))
def test_random_calls_give_what_they_give_unfolded(folded, seed):
    done = folded("at_random", *EVERYTHING, *[HOT, HOT_OCALL] * (seed % 2), option=seed)
    assert (done.output, done.failures) == (done.plain(), [])
    assert all(tally.applied for tally in done.tallies[: len(EVERYTHING)])


def test_verifying_a_right_plan_finds_nothing(folded):
    done = folded("at_random", *EVERYTHING, verify=True)
    assert (done.output, done.failures) == (done.plain(), [])
    assert all(tally.checked for tally in done.tallies)


def test_a_queued_call_invalidates_at_once_and_rides_with_any_thread(folded):
    done = folded("rides", GET, DEFER)
    assert (done.early, done.value, done.transitions) == (0, 7, 2)


def test_no_call_enters_until_earlier_deferred_ones_are_done(folded):
    done = folded("waits", DEFER)
    assert (done.early, done.value) == (0, 7)


def test_a_carrier_that_blocks_holds_nobody_up(folded):
    assert folded("blocked_carrier", DEFER).value == 7


@pytest.mark.parametrize("more", [(), (DEFER,)])
def test_a_result_is_not_cached_if_an_invalidator_overlapped_it(folded, more):
    done = folded("overlapped", GET, *more)
    assert (done.old, done.value) == (0, 7)
    assert folded("overlapped_getter", PREFETCH, *more).value == 7


def test_no_cache_answers_while_its_invalidator_runs(folded):
    assert folded("writer_in_flight", GET).value == 7


def test_a_nested_call_sees_what_another_thread_has_queued(folded):
    done = folded("nested_after_queued", DEFER)
    assert (done.value, done.failures) == (7, [])


def test_the_deadline_flushes_for_an_idle_program(folded):
    done = folded("deadline", defer("deadline_us = 1000"))
    assert (done.sets, done.tallies[0].transitions) == (3, 3)


@pytest.mark.parametrize("more", [(), (GET, HOT)])
@pytest.mark.parametrize("locked", [0, 1])
def test_many_threads_and_deadlines_never_reorder_or_overlap_calls(folded, locked, more):
    done = folded("crowd", defer("deadline_us = 20"), *more, option=locked, threads=16)
    assert (done.wrong, done.overlaps, done.failures) == (0, 0, [])
