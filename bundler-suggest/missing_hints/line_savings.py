"""Predicts what each candidate line of hints would save, by planning again with it.

Planning takes far longer than simulating. So in a long trace the rewrites are chosen on a sample,
and only then simulated on the whole. The patcher is not run again: a bundle counts if the lines
settle all the assumptions that keep it off.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from callfold.edl.hints.added_hints import add_hints
from callfold.predict.prediction import predict
from callfold.store import Bundle, Prefetch, Rewrite
from callfold.store.plan.assumptions import Assumption, AssumptionKind
from callfold.suggest.advice import LEAST_SAVED, HintGain, MissingHint, MissingHints, Suggestion
from callfold.suggest.context import Context
from callfold.suggest.facts.cacheability import Knowledge
from callfold.suggest.facts.call_facts import OBSERVED
from callfold.suggest.missing_hints.candidate_lines import HintLine, line_for
from callfold.suggest.rewrites.prefetch.prefetch import sample
from callfold.suggest.rewrites.queue_and_caches import suggest_preloads
from callfold.tables import TomlTable

# Each line costs up to three more plans, so only those for the busiest calls are tried.
_MOST_LINES = 6
_WINDOW_CALLS = 400
Lines = frozenset[HintLine]
_NO_LINES: Lines = frozenset()


def find_missing_hints(context: Context, suggestions: Sequence[Suggestion]) -> MissingHints:
    """Returns the lines that would add to what the suggestions that are on save."""
    planner = _WhatIf(context, suggestions)
    lines = _candidates(context, suggestions)
    if not (lines and planner.helps(frozenset(lines))):
        return MissingHints()
    lines = [line for line in lines if planner.is_supported(line, frozenset(lines))]
    every = frozenset(lines)
    lines = [weak for line in lines if (weak := planner.weakest(line, every)).settings]
    kept = frozenset(lines)
    for line in reversed(lines):
        # A getter's line may save nothing by itself, while other unknown calls empty its cache.
        if not (planner.helps(frozenset([line])) or planner.helps(kept, beyond=kept - {line})):
            kept -= {line}
    alone = {line: planner.gain(frozenset([line])) for line in lines if line in kept}
    found = [
        MissingHint(line.call, line.text, gain, bool(line.unrecorded))
        for line, gain in alone.items()
        if gain is not None
    ]
    together = planner.gain(frozenset(line for line, gain in alone.items() if gain is not None))
    if together is None or together.transitions < LEAST_SAVED:
        return MissingHints()
    return MissingHints(sorted(found, key=lambda hint: -hint.gain.transitions), together)


def _candidates(context: Context, suggestions: Sequence[Suggestion]) -> list[HintLine]:
    """Returns a line for each of the ECalls that keep the most transitions."""
    rewrites = [suggestion.rewrite for suggestion in suggestions]
    preloads = [r for r in rewrites if r.enabled and not isinstance(r, Bundle)]
    vouched = {call for rewrite in preloads if rewrite.basis == OBSERVED for call in rewrite.calls}
    bundled = {need.subject for r in rewrites if isinstance(r, Bundle) for need in r.unvouched}
    fetched = {getter.call for r in rewrites if isinstance(r, Prefetch) for getter in r.getters}
    fetched.update(d.calls[0] for d in context.declined if d.kind == Prefetch.kind)
    left = {profile.name: len(profile.calls) for profile in context.ecalls}
    for share in context.simulate(preloads).shares:
        for name, saved in (share.hits + share.queued).items():
            left[name] = left.get(name, 0) - saved
    lines: list[HintLine] = []
    for profile in sorted(context.ecalls, key=lambda profile: -left[profile.name]):
        is_open = left[profile.name] >= LEAST_SAVED and profile.name not in vouched
        if is_open and (line := line_for(context, profile, bundled, fetched)):
            lines.append(line)
        if len(lines) == _MOST_LINES:
            break
    return lines


class _Replanned(NamedTuple):
    rewrites: list[Rewrite]  # those that would be on, and work by preload
    context: Context  # has the sample of the trace, and the knowledge with the lines
    by_patch: int  # what the bundles save that the lines would turn on


class _WhatIf:
    """Plans with more hints than the trace has."""

    def __init__(self, context: Context, suggestions: Sequence[Suggestion]) -> None:
        self._context, self._index = context, sample(context.index, _WINDOW_CALLS)
        self._profiles = context.knowledge.profiles
        if self._index is not context.index:
            self._profiles = {
                name: replace(profile, calls=self._index.by_name[name])
                for name, profile in self._profiles.items()
                if name in self._index.by_name
            }
        self._bundles_off = [
            s
            for s in suggestions
            if isinstance(s.rewrite, Bundle) and s.rewrite.is_judged and s.rewrite.unvouched
        ]
        self._bundled = {need.subject for s in self._bundles_off for need in s.rewrite.unvouched}
        self._replanned, self._saved = cache(self._replan), cache(self._simulate_whole)

    def helps(self, lines: Lines, beyond: Lines = _NO_LINES) -> bool:
        """Returns whether `lines` save more than the lines `beyond`, judging by the sample."""
        more, less = self._replanned(lines), self._replanned(beyond)
        gained = more.context.saved(more.rewrites) - less.context.saved(less.rewrites)
        return max(gained, more.by_patch - less.by_patch) >= LEAST_SAVED

    def gain(self, lines: Lines) -> HintGain | None:
        """Returns what the lines add on the whole trace, or None if that contradicts them."""
        if not self.helps(lines):
            return HintGain()
        more, less = self._saved(lines), self._saved(_NO_LINES)
        if more is None or less is None:
            return None
        return HintGain(max(more - less, 0), self._replanned(lines).by_patch)

    def is_supported(self, line: HintLine, every: Lines) -> bool:
        """Returns False if the line calls an ECall a getter, and no answer of it would be used.

        Nothing but such answers, which were right in the trace, speaks for that claim.
        """
        cached = self._context.plan(self._replanned(every).rewrites).caches
        is_claimed = line.settings.get("writes") == []
        return not is_claimed or line.call in cached or line.call in self._bundled

    def weakest(self, line: HintLine, every: Lines) -> HintLine:
        """Drops `harmless`, which is the hardest hint to be sure of, if no rewrite would use it."""
        knowledge, name = self._context.knowledge, line.call
        plan = self._context.plan(self._replanned(every).rewrites)
        derived = knowledge.derived(name)
        is_used = (
            any(getter.call == name for prefetch in plan.prefetches for getter in prefetch.getters)
            or name in self._bundled
            or knowledge.needs_memory(name)
            or (derived and derived.allocates)
        )
        return line if is_used or "harmless" not in line.settings else line.without("harmless")

    def _replan(self, lines: Lines) -> _Replanned:
        known = self._context.knowledge
        added = {line.call: _recorded_part(line) for line in lines}
        hints = add_hints(known.hints, [TomlTable({"calls": added}, "a hint")], known.layout)
        knowledge = Knowledge(known.layout, hints, self._profiles, known.observations, known.source)
        # The address of a buffer that was not recorded stands in for its contents.
        knowledge.identities |= {(line.call, name) for line in lines for name in line.unrecorded}
        has_gaps = self._index is not self._context.index
        context = Context(self._index, knowledge, self._context.costs, has_gaps=has_gaps)
        rewrites = suggest_preloads(context, has_runtime=True, only_proven=True)
        # A prefetch cannot pass a buffer, though it could pass the address that stands in for one.
        unrecorded = {line.call for line in lines if line.unrecorded}
        rewrites = [
            r
            for r in rewrites
            if not (isinstance(r, Prefetch) and any(g.call in unrecorded for g in r.getters))
        ]
        by_patch = sum(
            suggestion.gain.transitions
            for suggestion in self._bundles_off
            if all(_is_settled(knowledge, need) for need in suggestion.rewrite.unvouched)
        )
        return _Replanned(rewrites, context, by_patch)

    def _simulate_whole(self, lines: Lines) -> int | None:
        rewrites, context, _ = self._replanned(lines)
        scale = self._context.scale
        if not (context.has_gaps and rewrites):
            return sum(scale.share(share).saved for share in context.simulate(rewrites).shares)
        plan = context.plan(replace(rewrite, id=n) for n, rewrite in enumerate(rewrites))
        prediction = predict(self._context.index, plan)
        saved = sum(scale.share(share).saved for share in prediction.shares.values())
        return None if prediction.stale else saved


def _recorded_part(line: HintLine) -> dict[str, object]:
    roles = line.settings.get("pointers", {})
    recorded = {name: role for name, role in roles.items() if name not in line.unrecorded}
    return line.settings | {"pointers": recorded}


def _is_settled(knowledge: Knowledge, need: Assumption) -> bool:
    """Returns whether the hazard from which the patcher took an assumption is gone."""
    match need.kind:
        case AssumptionKind.HARMLESS:
            return not knowledge.hazards(need.subject).harm
        case AssumptionKind.ALWAYS_RETURNS:
            return not knowledge.hazards(need.subject).failure
        case AssumptionKind.SELF_CONTAINED:
            return not knowledge.hazards(need.subject).contact
    return False
