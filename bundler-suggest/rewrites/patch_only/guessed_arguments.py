"""Finds guesses: prefetches in which one argument of the getter is a counter's next value.

Such an argument, a version or a sequence number for example, is not among the trigger's values. But
it may always be a fixed step from the value that the last writer was given for a parameter of the
same name and type. After `insert(rule, version=7)`, the guess is `find(rule, version=8)`.
"""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import fields, replace
from operator import attrgetter

from callfold.edl import Field
from callfold.predict.simulated_caches import number
from callfold.store import Call, Plan
from callfold.store.plan.caches import Operand
from callfold.store.plan.plan import Guess
from callfold.suggest.context import Context
from callfold.suggest.facts.call_facts import OBSERVED
from callfold.suggest.facts.call_profile import CallProfile
from callfold.suggest.rewrites.prefetch.argument_bindings import find_bindings
from callfold.suggest.rewrites.prefetch.getters import build_prefetch
from callfold.suggest.rewrites.prefetch.prefetch import prefetchable_getters, sample

_LONGEST_STEP = 4
_START = attrgetter("start")


def find_guesses(whole: Context, plan: Plan) -> Iterator[Guess]:
    """Yields at most one guess for each getter that `plan` does not cache already.

    Every guess is off, since its getter runs on a value that the program may never give it.
    """
    context = replace(whole, index=sample(whole.index), declined=[], demand={})
    deferred = {call for defer in plan.defers for call in defer.calls}
    taken = {*plan.caches, *deferred}
    getters = {
        n for n in prefetchable_getters(context) if context.knowledge.cacheable(n).basis != OBSERVED
    }
    triggers = {prefetch.after for prefetch in plan.prefetches}
    traced = getters & context.index.by_name.keys()
    for name in sorted(traced - taken - triggers):
        profile = context.knowledge.profiles[name]
        guesses = (
            _guess(context, profile, p, getters, taken)
            for p in _possible_counters(context, profile)
        )
        if guess := next(filter(None, guesses), None):
            # The saving was counted in a sample, and is scaled up to the whole trace.
            scale = len(profile.calls) / len(context.index.by_name[name])
            saved = whole.scale.calls(name, round(guess.transitions_saved * scale))
            yield replace(guess, transitions_saved=saved, transitions_saved_by_preload=saved)


def _possible_counters(context: Context, getter: CallProfile) -> Iterator[Field]:
    """Yields the getter's integer parameters that may be guessed.

    A handle, a buffer's size and a key of an invalidator are left out, because a wrong guess at
    one of those could be out of bounds.
    """
    parameters = getter.signature.parameters
    keys = {
        n for by in context.knowledge.cacheable(getter.name).invalidated_by for n in by.compared
    }
    sizes = {extent for p in parameters if p.buffer for extent in (p.buffer.size, p.buffer.count)}
    for p in parameters:
        is_plain = p.kind in ("int", "uint") and not getter.function.is_handle(p)
        if is_plain and p.name not in keys | sizes:
            yield p


def _guess(
    context: Context, getter: CallProfile, counter: Field, getters: set[str], taken: set[str]
) -> Guess | None:
    """Returns the most used guess at the parameter `counter`, or None if none saves time."""
    watched = tuple(
        profile.name
        for profile in context.ecalls
        if not context.knowledge.is_pure(profile.name)
        if (own := profile.signature.parameter(counter.name)) and own.type == counter.type
    )
    writes = [call for call in context.index.entered if call.name in watched and call.is_foldable]
    if not writes:
        return None

    def guess_step(trigger: Call, getter_call: Call) -> list[Operand]:
        before = bisect_right(writes, trigger.start, key=_START)
        if not before:
            return []
        step = number(getter_call, counter.name) - number(writes[before - 1], counter.name)
        return [Operand("latest", counter.name, step)] if abs(step) <= _LONGEST_STEP else []

    invalidators = {getter.name: context.knowledge.cacheable(getter.name).invalidated_by}
    found = find_bindings(context.index, invalidators, (), {counter.name: guess_step}).uses
    usable = [b for b in found if b.trigger not in taken | getters and not b.list_name]
    if not usable:
        return None
    best = max(usable, key=lambda binding: len(found[binding]))
    answered = set[Call]()
    trigger = context.knowledge.profiles[best.trigger]
    prefetch = build_prefetch(context, trigger, [(best, found[best])], answered)
    if not prefetch:
        return None
    harmless = (
        f"{getter.name} does no harm with any `{counter.name}`, even one that it is never given"
    )
    guess = Guess(**{f.name: getattr(prefetch, f.name) for f in fields(prefetch)}, watch=watched)
    return replace(
        guess,
        **getter.place._asdict(),
        enabled=False,
        assumes=(harmless, *prefetch.assumes),
        transitions_saved=len(answered),
    )
