"""Says what each suggestion does: in one line, and in a paragraph for a newcomer."""

from collections.abc import Iterable, Mapping

from callfold.phrases import join_names
from callfold.predict.shares import Share
from callfold.store import Defer, Memo, Prefetch, Rewrite, Switchless
from callfold.store.plan.plan import AnswerAhead, Chain, Post

_MOST_NAMES = 4


def _few_names(names: Iterable[str]) -> str:
    """Returns "a, b and c", or for a long list "a, b, c and 5 more"."""
    unique = list(dict.fromkeys(names))
    if len(unique) > _MOST_NAMES:
        shown = unique[: _MOST_NAMES - 1]
        return f"{', '.join(shown)} and {len(unique) - len(shown)} more"
    return join_names(unique)


def describe(rewrite: Rewrite, share: Share, calls: Mapping[str, int]) -> tuple[str, str]:
    """Returns the summary line and the explanation of any rewrite but a bundle.

    `calls` has the number of calls of each name in the trace.
    """
    if isinstance(rewrite, Memo):
        return _memo(rewrite, share, calls[rewrite.call])
    if isinstance(rewrite, Prefetch):
        return _prefetch(rewrite, share)
    if isinstance(rewrite, Defer):
        return _defer(rewrite, share)
    if isinstance(rewrite, Post):
        return _post(rewrite, share)
    if isinstance(rewrite, AnswerAhead):
        return _answer_ahead(rewrite, share)
    if isinstance(rewrite, Chain):
        return _chain(rewrite, share)
    assert isinstance(rewrite, Switchless)
    return (
        f"{_few_names(rewrite.calls)}: {share.hot.total():,} calls go through the worker"
        + (", if a core is idle" if rewrite.ocalls else ""),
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
    invalidators = [by.call for by in memo.invalidated_by]
    until = f"until {_few_names(invalidators)} may have changed it" if invalidators else "for good"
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
    getters = _few_names(getter.call for getter in prefetch.getters)
    about = f" about the elements of `{prefetch.for_each}`" if prefetch.do else ""
    return (
        f"{prefetch.after} → {getters}: {share.fetched.total():,} fetched answers "
        f"serve {share.hits.total():,} calls",
        f"After {prefetch.after}, the program goes on to ask {getters}{about}. The enclave works "
        f"out those answers before it returns from {prefetch.after}, and the program's own calls "
        "find them waiting outside. If it asks for something else, that is an ordinary call.",
    )


def _defer(defer: Defer, share: Share) -> tuple[str, str]:
    deadline = f", or after {defer.deadline_us / 1000:g} ms" if defer.deadline_us else ""
    why = "The program needs nothing back from these calls, so it need not wait for them."
    if defer.ignored:
        why = (
            "The program waits for these calls only to learn whether they changed anything. It is "
            "told at once that they did, so it may do work that was not needed."
        )
    return (
        f"{_few_names(defer.calls)}: {share.queued.total():,} calls enter with later ones",
        f"{why} They are queued with a copy of their inputs, and enter the enclave in order, ahead "
        f"of the next call that has to{deadline}.",
    )


def _post(post: Post, share: Share) -> tuple[str, str]:
    return (
        f"{_few_names(post.calls)}: {share.queued.total():,} OCalls leave with later exits",
        "The enclave needs nothing back from these OCalls, so it need not wait for them. It writes "
        "each to a queue outside and goes on. They run in order when any thread next leaves the "
        "enclave, and also if the enclave crashes or stays inside for 20 ms.",
    )


def _answer_ahead(answer: AnswerAhead, share: Share) -> tuple[str, str]:
    return (
        f"{_few_names(answer.calls)}: {share.hits.total():,} OCalls find their answers waiting",
        "These OCalls only ask, and come at the same places with the same arguments. So the host "
        "runs them at the exit before, and the enclave takes the answers without leaving. If it "
        "asks something else, or posts an OCall first, that is an ordinary OCall.",
    )


def _chain(chain: Chain, share: Share) -> tuple[str, str]:
    (name,), result = chain.ocalls, chain.expectation.result
    expected = f"its `{result}`" if isinstance(result, str) else result
    return (
        f"{name}: {share.queued.total():,} OCalls leave with the next one",
        f"Unless it fails, {name} returns {expected}. So the enclave is told that at once, and the "
        "OCall runs at the next exit. If it does fail, the next OCall that has effects is not "
        "made, and returns -1 with its errno.",
    )
