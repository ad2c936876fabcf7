"""Says which transitions will remain when the plan runs as it stands, and why."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from callfold.analyzer.structure.source_places import SourcePlaces
from callfold.store import Bundle, Defer, Function, Plan, Prefetch, Rewrite
from callfold.store.plan.plan import AnswerAhead, OCallFold
from callfold.store.trace.call_table import CallTable
from callfold.suggest.advice import Remaining, UnfitError
from callfold.suggest.context import Context
from callfold.suggest.facts.call_profile import CallProfile
from callfold.suggest.ledger import Ledger
from callfold.suggest.scaling import transitions_by_function

_UNRECORDED = "its arguments were not recorded"
_UNKNOWN = "its effects are unknown"


def all_remaining(table: CallTable) -> list[Remaining]:
    """Returns the transitions of a trace for which there is no plan."""
    return _heaviest_first(list(_unplanned(table, transitions_by_function(table))))


def find_remaining(
    context: Context, plan: Plan, ledger: Ledger, table: CallTable
) -> list[Remaining]:
    """Returns what is left of each call in `table`, which has all the calls of the trace."""
    profiles, planned = context.knowledge.profiles, {e.id for e in context.index.trace.enclaves}
    left, hot, others = Counter[str](), Counter[str](), dict[Function, int]()
    for function, n in transitions_by_function(table).items():
        if function.enclave.id in planned and function.name in profiles:
            left[function.name] += n
        else:
            others[function] = n
    for share in ledger.standing.values():
        left.subtract(share.saved_by_call)
        hot.update(share.hot)
    reasons = _Reasons(context, plan, ledger.added_by_call())
    found = [
        Remaining(name, profiles[name].place, n, *reasons.of(profiles[name], n), min(hot[name], n))
        for name, n in (+left).items()
    ]
    return _heaviest_first([*found, *_unplanned(table, others)])


def _heaviest_first(remaining: Sequence[Remaining]) -> list[Remaining]:
    return sorted(remaining, key=lambda each: (-each.transitions, each.call))


def _unplanned(table: CallTable, counts: Mapping[Function, int]) -> Iterator[Remaining]:
    """Yields the calls of the enclaves that the plan is not for, those of one name together."""
    alike: dict[tuple[str, str], list[Function]] = {}
    for function in counts:
        why = "the plan is for another enclave" if function.enclave.layout else _UNRECORDED
        alike.setdefault((function.name, why), []).append(function)
    places = SourcePlaces(table) if alike else None
    for (name, why), functions in alike.items():
        assert places
        place = places.usual_place(np.flatnonzero(table.where(functions.__contains__)))
        yield Remaining(name, place, sum(counts[function] for function in functions), why)


class _Reasons:
    def __init__(self, context: Context, plan: Plan, added: Mapping[int, Counter[str]]) -> None:
        self._context, self._knowledge, self._added = context, context.knowledge, added
        self._rewrites = {rewrite.id: rewrite for rewrite in plan.suggestions}
        self._bundles = {bundle.id for bundle in plan.bundles}
        self._standing = plan.standing
        self._cached = context.plan(plan.standing).caches

    def of(self, profile: CallProfile, left: int) -> tuple[str, int | None]:
        """Returns the main reason, and the suggestion that would remove most, if there is one."""
        name, function = profile.name, profile.function
        helpers = {n: added[name] for n, added in self._added.items() if added[name] > 0}
        if 2 * sum(helpers.values()) >= left:
            # Of those that would do most of it, one that needs no patch is the easiest to take.
            easy = [n for n in helpers if 2 * helpers[n] >= left and n not in self._bundles]
            best = max(easy or helpers, key=helpers.__getitem__)
            return _what_it_needs(self._rewrites[best]), best
        if function.synchronises:
            return "threads sleep and wake one another by it", None
        if function.kind == "ecall" and function.number == function.enclave.runtime_ecall:
            return "it carries calls that the program folds already", None
        if not function.signature:
            return _UNRECORDED, None
        why = self._why_ocall(profile) if function.kind == "ocall" else self._why_ecall(profile)
        return why, None

    def _why_ocall(self, profile: CallProfile) -> str:
        for fold in self._standing:
            if isinstance(fold, OCallFold) and profile.name in fold.ocalls:
                if isinstance(fold, AnswerAhead):
                    return "its answer was not waiting"
                return "it could not wait for a later exit"
        if refusal := self._refusal(profile, "post", "answer", "chain"):
            return refusal
        if profile.function.has_outputs:
            return "the enclave waits for its answer"
        return "too few calls to pay for a rewrite"

    def _why_ecall(self, profile: CallProfile) -> str:
        name = profile.name
        if not any(call.is_root for call in profile.calls):
            return "it is made inside an OCall"
        if name in self._cached:
            if any(by.call in self._knowledge.profiles for by in self._cached[name].invalidated_by):
                return "its cache misses: the question is new, or a write came before it"
            return "its cache misses: the question is new"
        if any(isinstance(r, Defer) and name in r.results for r in self._standing):
            return "it could not be queued, or it carries queued calls"
        for rewrite in self._standing:
            if isinstance(rewrite, Prefetch) and rewrite.after == name:
                return f"its result is used at once, and it fetches for suggestion {rewrite.id}"
        return self._why_not_folded(profile)

    def _why_not_folded(self, profile: CallProfile) -> str:
        knowledge, name = self._knowledge, profile.name
        if not (knowledge.derived(name) or name in knowledge.hints.effects):
            return _UNKNOWN
        try:
            knowledge.check_pointers(profile)
            knowledge.check_movable(profile)
        except UnfitError as error:
            return str(error)
        if knowledge.is_pure(name):
            seldom = "it seldom repeats a question, and no earlier call gives its arguments"
            return self._refusal(profile, "memoize", "prefetch") or seldom
        if refusal := self._refusal(profile, "defer"):
            return refusal
        if profile.function.has_outputs:
            return "it has effects, and its result is used at once"
        return "it has effects, and too few calls to pay for a queue"

    def _refusal(self, profile: CallProfile, *kinds: str) -> str:
        own = (d for d in self._context.declined if d.kind in kinds and d.calls == [profile.name])
        return next((declined.reason for declined in own), "")


def _what_it_needs(rewrite: Rewrite) -> str:
    if not isinstance(rewrite, Bundle):
        return f"suggestion {rewrite.id} needs your approval"
    if not rewrite.is_judged:
        return f"suggestion {rewrite.id} needs the program's source, and a patch"
    approval = "" if rewrite.enabled else "your approval, and "
    return f"suggestion {rewrite.id} needs {approval}a patch"
