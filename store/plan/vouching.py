"""Accepts a plan's assumptions by name, as `--vouch` does."""

from collections.abc import Iterable
from dataclasses import replace

from callfold.errors import CallfoldError
from callfold.store.plan.assumptions import parse_assumption
from callfold.store.plan.plan import Bundle, Plan, R

# A suggestion's id (None for every suggestion), and the name of an assumption.
Vouch = tuple[int | None, str]


def vouch(plan: Plan, given: Iterable[str]) -> Plan:
    """Returns the plan with the `given` assumptions vouched for. Each is NAME or ID:NAME.

    A suggestion is enabled when the last assumption that it needs is vouched for. A bundle whose
    source the patcher has not seen is enabled when its id is given.
    """
    vouches = [_parsed(plan, word) for word in given]
    return plan.with_each(lambda rewrite: _vouched(rewrite, vouches)) if vouches else plan


def _parsed(plan: Plan, word: str) -> Vouch:
    assert plan.layout
    head, _, rest = word.partition(":")
    number, name = (int(head), rest) if head.isdecimal() and rest else (None, word)
    if number is not None and number not in {rewrite.id for rewrite in plan.rewrites}:
        raise CallfoldError(f"--vouch {word}: the plan has no suggestion {number}")
    try:
        return number, parse_assumption(name, plan.layout.by_name).name
    except ValueError as error:
        raise CallfoldError(f"--vouch: {error}") from None


def _vouched(rewrite: R, vouches: list[Vouch]) -> R:
    names = {name for number, name in vouches if number in (None, rewrite.id)}
    # A bundle keeps every name, because the patcher checks its source again and may then need an
    # assumption that the plan does not list.
    if not isinstance(rewrite, Bundle):
        names &= {need.name for need in rewrite.needs}
    after = replace(rewrite, vouched=rewrite.vouched | names)
    is_complete = bool(rewrite.unvouched) and not after.unvouched
    is_unjudged = isinstance(rewrite, Bundle) and not rewrite.is_judged
    is_named = any(number == rewrite.id for number, _ in vouches)
    return replace(after, enabled=True) if is_complete or (is_unjudged and is_named) else after
