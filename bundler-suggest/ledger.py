"""Divides what a plan saves among its suggestions, so that each has one count and they add up.

Suggestions compete for calls: a cache and a bundle may each remove the same getter. Those that
`callfold run` applies as the plan stands come first, and each has the count that `run` would show.
Every other suggestion is credited only with what it adds to those.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from callfold.predict.prediction import predict
from callfold.predict.shares import Share
from callfold.store import Plan, Rewrite
from callfold.store.plan.plan import Patching
from callfold.suggest.advice import Saving, total
from callfold.suggest.context import Context

Shares = Mapping[int, Share]  # by the suggestion's id


class Ledger:
    """The totals of a plan, and in `savings` each suggestion's part of `whole`, by its id.

    The user can always leave a suggestion out. So a total is that of the best among the choices
    that it includes, and more rewrites never save less.
    """

    def __init__(self, context: Context, plan: Plan) -> None:
        self._context = context
        preloads = [rewrite for rewrite in plan.suggestions if rewrite not in plan.bundles]
        self.standing = self._estimate(plan.standing)
        preloaded = everything = self._estimate(preloads)
        by_patch = self._estimate(plan.bundles, plan.patching)
        if plan.bundles:
            shares = predict(context.index, plan).shares
            everything = {number: context.scale.share(share) for number, share in shares.items()}
        self._choices = [everything, preloaded, by_patch]
        self.enabled = self._total(self.standing)
        self.by_preload = _best([self.enabled, self._total(preloaded)])
        self.by_patch = self._total(by_patch)
        self.whole = _best([self.by_preload, self.by_patch, self._total(everything)])
        self.savings = self._standing_savings() | self._added_savings(plan)

    def added_by_call(self) -> dict[int, Counter[str]]:
        """Returns what each suggestion that is not standing could add at best, by call."""
        found: dict[int, Counter[str]] = {}
        for choice in self._choices:
            for number, added in self._added(choice, _by_call(self.standing.values())).items():
                found[number] = found.get(number, Counter()) | added
        return found

    def _estimate(self, rewrites: Sequence[Rewrite], patching: Patching | None = None) -> Shares:
        shares = self._context.estimate(rewrites, patching)
        return {rewrite.id: share for rewrite, share in zip(rewrites, shares, strict=True)}

    def _total(self, shares: Shares) -> Saving:
        return total(map(self._context.saving, shares.values())).within(self._context.cost)

    def _standing_savings(self) -> dict[int, Saving]:
        """The engine's overhead is paid with any one suggestion, so all bear it by their gains."""
        own = {
            n: self._context.saving(replace(s, engine_calls=0)) for n, s in self.standing.items()
        }
        return _divided(self.enabled, own)

    def _added_savings(self, plan: Plan) -> dict[int, Saving]:
        savings = {r.id: Saving() for r in plan.suggestions if r.id not in self.standing}
        reached, credited = self.enabled, _by_call(self.standing.values())
        # With everything on, a bundle takes its calls first. Another choice may then save more.
        for choice in self._choices:
            added = self._added(choice, credited)
            claims = {number: self._claim(choice[number], each) for number, each in added.items()}
            better = _best([reached, self._total(choice)])
            for number, part in _divided(better - reached, claims).items():
                savings[number] = total([savings[number], part])
            if better.transitions > reached.transitions:
                credited = _by_call(choice.values())
            reached = better
        return savings

    def _added(self, choice: Shares, credited: Counter[str]) -> dict[int, Counter[str]]:
        """Returns what each suggestion that is not standing saves beyond `credited`, by call."""
        others = {n: share for n, share in choice.items() if n not in self.standing}
        gained = _by_call(choice.values()) - credited
        claimed = _by_call(others.values())
        return {
            number: Counter(
                {
                    name: saved * min(gained[name], claimed[name]) // claimed[name]
                    for name, saved in share.saved_by_call.items()
                    if claimed[name] > 0
                }
            )
            for number, share in others.items()
        }

    def _claim(self, share: Share, added: Counter[str]) -> Saving:
        own = self._context.saving(replace(share, engine_calls=0))
        part = added.total() / share.saved if share.saved > 0 else 1
        return Saving(added.total(), part * own.predicted_ns, part * own.work_ns)


def _by_call(shares: Iterable[Share]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for share in shares:
        counts.update(share.saved_by_call)
    return counts


def _best(savings: Sequence[Saving]) -> Saving:
    return Saving(
        max(saving.transitions for saving in savings),
        max(saving.predicted_ns for saving in savings),
        max(saving.work_ns for saving in savings),
    )


def _divided(whole: Saving, claims: Mapping[int, Saving]) -> dict[int, Saving]:
    """Divides each figure of a saving in proportion to the claims on it."""
    counts = _proportions([claim.transitions for claim in claims.values()])
    times = _proportions([claim.predicted_ns for claim in claims.values()])
    works = _proportions([claim.work_ns for claim in claims.values()])
    parts, so_far, given = {}, 0.0, 0
    for number, count, time, work in zip(claims, counts, times, works, strict=True):
        # Rounding the running sum makes the whole numbers add up.
        so_far += count * whole.transitions
        parts[number] = Saving(
            round(so_far) - given, time * whole.predicted_ns, work * whole.work_ns
        )
        given = round(so_far)
    return parts


def _proportions(claims: Sequence[float]) -> list[float]:
    positive = [max(claim, 0) for claim in claims]
    return [claim / sum(positive) if any(positive) else 1 / len(claims) for claim in positive]
