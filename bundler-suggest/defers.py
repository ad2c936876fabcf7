"""Chooses the calls that can wait in a queue, because the program needs nothing from them."""

from collections import Counter
from itertools import pairwise

from callfold.store import Defer, Rewrite
from callfold.suggest.advice import LEAST_SAVED, UnfitError
from callfold.suggest.case import Case, common
from callfold.suggest.habits import Habit
from callfold.suggest.knowledge import DECLARED, DERIVED, OBSERVED, weakest

_LEAST_CONSTANT = 8  # calls with one result, before the trace alone suggests that it is constant
_CAPACITY = 4096  # the deadline bounds the wait, and a flush in mid-request is what costs


def suggest_defers(case: Case) -> list[Rewrite]:
    """They share one queue, so there are two at most: one that is on, and one that is off."""
    followed = _followed_in_time(case)
    chosen: dict[bool, dict[str, str]] = {True: {}, False: {}}
    for habit in case.ecalls:
        result_basis = _result_basis(case, habit)
        if result_basis and len(habit.calls) >= LEAST_SAVED:
            with case.declining(Defer.kind, habit):
                _check(case, habit, followed[habit.name])
                basis = weakest([result_basis, case.knowledge.basis(habit.name)])
                chosen[basis != OBSERVED][habit.name] = basis
    return [_defer(case, bases) for bases in chosen.values() if bases]


def _followed_in_time(case: Case) -> Counter[str]:
    """How many calls of each ECall have another within the deadline, to ride in with."""
    roots = (call for call in case.recorded.made if call.is_root)
    limit = 1000 * Defer.deadline_us
    return Counter(a.name for a, b in pairwise(roots) if b.gap_after(a) <= limit)


def _result_basis(case: Case, habit: Habit) -> str | None:
    """Why the program needs no output of it; None if it does."""
    knowledge, name = case.knowledge, habit.name
    declared, derived = knowledge.hints.effects.get(name), knowledge.derived(name)
    if habit.fills_buffers or not habit.function.fits_runtime or len(habit.results) != 1:
        return None
    result = habit.signature.result
    if result is None:
        return DERIVED
    if result.kind not in ("int", "uint") or knowledge.is_pure(name):
        return None
    if derived and {derived.constant} == habit.results:
        return DERIVED
    if declared and {declared.returns} == habit.results:
        return DECLARED
    return OBSERVED if habit.results == {0} and len(habit.calls) >= _LEAST_CONSTANT else None


def _check(case: Case, habit: Habit, followed: int) -> None:
    knowledge, derived = case.knowledge, case.knowledge.derived(habit.name)
    knowledge.check_pointers(habit)
    knowledge.check_movable(habit)
    if ocalls := habit.ocalls or (derived and derived.ocalls):
        raise UnfitError(f"its OCall {min(ocalls)} would come late")
    if derived and habit.name not in knowledge.hints.effects:
        if derived.varies:
            raise UnfitError(f"it matters when it runs: {derived.varies}")
        if derived.writes_host:
            raise UnfitError(f"the program may be watching what it writes: {derived.writes_host}")
    if any(call.status for call in habit.calls):
        raise UnfitError("it fails at times, and the program would not be told")
    if habit.work_ns > case.costs.close_ns:
        work = f"{habit.work_ns / 1000:,.0f} µs"
        raise UnfitError(f"it works for {work}, beside which its transition is small")
    if 2 * followed < len(habit.calls):
        raise UnfitError("it is seldom followed by another call before the deadline")


def _defer(case: Case, bases: dict[str, str]) -> Defer:
    habits = [case.knowledge.habits[name] for name in bases]
    results = {h.name: min(h.results) if h.signature.result else None for h in habits}
    guessed = ["these calls make no OCall, never wait, and need no thread or lock of the caller"]
    if any(result is not None for result in results.values()):
        guessed.append("each returns the same result every time, as it did in the trace")
    always = ["nothing but a later ECall looks at what these calls do"]
    about = common(habits[0], bases.values(), guessed, always)
    return Defer(**about, results=results, capacity=_CAPACITY)
