"""Chooses, of the transitions that the other rewrites leave, those for the polling worker."""

import os
from collections.abc import Sequence

from callfold.analyzer.short_calls import ShortCalls
from callfold.store import Rewrite, Switchless
from callfold.suggest.advice import UnfitError
from callfold.suggest.case import Case, common
from callfold.suggest.habits import Habit
from callfold.suggest.knowledge import OBSERVED

# The worker spins on a core of its own, so a few calls do not pay for it.
_LEAST_CALLS, _LEAST_SHARE = 100, 0.05


def suggest_switchless(
    case: Case, short: Sequence[ShortCalls], others: Sequence[Rewrite]
) -> list[Rewrite]:
    """One that is on and one that is off, at most."""
    ocalls = [h for h in case.knowledge.habits.values() if h.function.kind == "ocall"]
    ocalls = [habit for habit in ocalls if habit.function.signature]
    habits = [habit for habit in case.ecalls if habit.function.fits_runtime] + ocalls
    if not habits:
        return []
    share = case.simulate([*others, _switchless(case, habits)]).shares[-1]
    worthwhile = {function.name for group in short for function in group.functions}
    chosen: dict[bool, list[Habit]] = {True: [], False: []}
    for habit in habits:
        if share.hot[habit.name] >= max(_LEAST_CALLS, _LEAST_SHARE * share.hot.total()):
            with case.declining(Switchless.kind, habit):
                _check(case, habit, is_worthwhile=habit.name in worthwhile)
                chosen[case.knowledge.basis(habit.name) != OBSERVED].append(habit)
    return [_switchless(case, group) for group in chosen.values() if group]


def _check(case: Case, habit: Habit, *, is_worthwhile: bool) -> None:
    case.knowledge.check_movable(habit)
    if (derived := case.knowledge.derived(habit.name)) and derived.blocks:
        raise UnfitError(f"it may block the worker: {derived.blocks}")
    if habit.function.kind == "ocall" and any(call.children for call in habit.calls):
        raise UnfitError("it depends on its thread: it calls back into the enclave")
    if any(call.switchless for call in habit.calls):
        raise UnfitError("it is one of Intel's switchless calls already")
    if case.costs.hot_call_ns >= case.costs.crossing_ns(habit.function.kind):
        raise UnfitError("by these costs, a hot call is no faster")
    if not is_worthwhile:
        if habit.synchronising:
            raise UnfitError("it blocks at times, by the SDK's own synchronisation")
        if habit.work_ns > case.costs.ecall_ns:
            raise UnfitError(f"it works or blocks for {habit.work_ns / 1000:,.0f} µs")
        raise UnfitError("its calls are too few or too far apart to pay for a polling worker")
    if (os.cpu_count() or 1) < 2:
        raise UnfitError("this machine has no second core for the worker")


def _switchless(case: Case, habits: list[Habit]) -> Switchless:
    bases = [case.knowledge.basis(habit.name) for habit in habits]
    guessed = ["these calls do not care which thread runs them, and do not block"]
    return Switchless(
        **common(habits[0], bases, guessed, ["a core is free for the worker while calls come"]),
        ecalls=tuple(habit.name for habit in habits if habit.function.kind == "ecall"),
        ocalls=tuple(habit.name for habit in habits if habit.function.kind == "ocall"),
    )
