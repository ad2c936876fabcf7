"""Says what each suggestion does: in one line, and in a paragraph for a newcomer."""

from collections.abc import Iterable, Mapping

from callfold.store import Defer, Memo, Prefetch, Rewrite, Switchless
from callfold.store.prediction import Share
from callfold.suggest.habits import Habit

_NAMED = 4


def _some(names: Iterable[str]) -> str:
    *rest, last = list(dict.fromkeys(names))
    if len(rest) >= _NAMED:
        return f"{', '.join(rest[: _NAMED - 1])} and {len(rest) + 2 - _NAMED} more"
    return f"{', '.join(rest)} and {last}" if rest else last


def describe(rewrite: Rewrite, share: Share, habits: Mapping[str, Habit]) -> tuple[str, str]:
    if isinstance(rewrite, Memo):
        return _memo(rewrite, share, len(habits[rewrite.call].calls))
    if isinstance(rewrite, Prefetch):
        return _prefetch(rewrite, share)
    if isinstance(rewrite, Defer):
        return _defer(rewrite, share)
    assert isinstance(rewrite, Switchless)
    return (
        f"{_some(rewrite.calls)}: {share.hot.total():,} calls go through the worker",
        "These calls are short and come in bursts, so nearly all their time goes into crossing. "
        "A thread that stays on the other side takes them from shared memory instead. They are "
        "still round trips, but far cheaper ones; the price is a busy core while they come.",
    )


def explain_bundle(function: str, calls: int, graphs: int) -> str:
    return (
        f"{function or 'The program'} enters the enclave {calls / graphs:,.0f} times in a row, on "
        "average, and does little in between. An execution graph describes those calls, with their "
        "loops and conditions, and the enclave runs it in one visit. That takes a patch, since the "
        "program's own code must move before or after the calls."
    )


def _memo(memo: Memo, share: Share, calls: int) -> tuple[str, str]:
    hits = f"{share.hits.total():,} of {calls:,} calls"
    changers = [by.call for by in memo.invalidated_by]
    until = f"until {_some(changers)} may have changed it" if changers else "for good"
    if memo.idempotent:
        return (
            f"{memo.call}: {hits} repeat what is done already, and are skipped",
            f"The program calls {memo.call} again with the same inputs, which changes nothing. "
            f"The first call is remembered outside the enclave, {until}, "
            "and a repeat returns at once.",
        )
    return (
        f"{memo.call}: a cache of {memo.entries:,} answers {hits}",
        f"The program asks {memo.call} the same thing again and again. Each answer is kept outside "
        f"the enclave, {until}, and a repeat gets it without entering.",
    )


def _prefetch(prefetch: Prefetch, share: Share) -> tuple[str, str]:
    getters = _some(getter.call for getter in prefetch.getters)
    about = f" about the elements of `{prefetch.for_each}`" if prefetch.do else ""
    return (
        f"{prefetch.after} → {getters}: {share.fetched.total():,} fetched answers "
        f"serve {share.hits.total():,} calls",
        f"After {prefetch.after}, the program goes on to ask {getters}{about}. The enclave works "
        f"out those answers before it returns from {prefetch.after}, and the program's own calls "
        "find them waiting outside. If it asks for something else, that is an ordinary call.",
    )


def _defer(defer: Defer, share: Share) -> tuple[str, str]:
    return (
        f"{_some(defer.calls)}: {share.queued.total():,} calls ride in with later ones",
        "The program needs nothing back from these calls, so it need not wait for them. They are "
        "queued with a copy of their inputs, and enter the enclave in order, ahead of the next "
        f"call that has to, or after {defer.deadline_us / 1000:g} ms.",
    )
