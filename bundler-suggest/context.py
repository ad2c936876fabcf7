"""The context that the modules in `rewrites/` share while they choose their rewrites."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

from callfold.analyzer import Costs
from callfold.predict.prediction import predict
from callfold.predict.shares import Share
from callfold.predict.trace_index import TraceIndex
from callfold.store import Call, Plan, Prefetch, Rewrite
from callfold.store.plan.assumptions import Assumption, merge_assumptions
from callfold.store.plan.plan import UNKNOWN_ENCLAVE, Patching
from callfold.suggest.advice import Declined, Saving, UnfitError
from callfold.suggest.facts.cacheability import Knowledge
from callfold.suggest.facts.call_facts import DECLARED, DERIVED, OBSERVED, weakest
from callfold.suggest.facts.call_profile import CallProfile
from callfold.suggest.facts.ocall_facts import Terms
from callfold.suggest.pricing import MODEL_ERROR, price_of_saved, saving_of, time_saved
from callfold.suggest.scaling import Scale

NOT_SHOWN = "neither the source nor a hint shows it"
# A rewrite's `assumes` starts with the sentence for its basis.
_BASIS_ASSUMES = {
    DERIVED: "the enclave was built from the source that was analysed",
    DECLARED: "the hints are right about these calls, and about what the others write",
    OBSERVED: "what only the trace shows about these calls holds on every input",
}
_OCALL_BASIS_ASSUMES = {
    DERIVED: "the host and the enclave were built from the source that was analysed",
    DECLARED: "the hints are right about these calls",
    OBSERVED: "what you vouch for is true on every input",
}


_FOR_THE_READER = {each.name for each in fields(Rewrite)} - {"function", "line"}


class Simulation(NamedTuple):
    """The outcome of running some rewrites over the trace."""

    shares: list[Share]  # in the order of the rewrites, whatever their ids
    stale: set[str]  # the ECalls that would have got a wrong answer from a cache


class Demand(NamedTuple):
    """How the program uses one getter of a prefetch."""

    answered: list[Call]  # the program's calls of the getter that the prefetch would answer
    # True if the getter runs over the trigger's list, and some caller of the trigger never uses it.
    is_partial: bool


@dataclass(frozen=True)
class Context:
    """The trace, what is known of its calls, and the costs. It collects the declined rewrites.

    The search for prefetches works on a copy whose `index` is a sample of the trace. That copy
    shares `declined`, `demand` and the cache of simulations with the original.
    """

    index: TraceIndex
    knowledge: Knowledge
    costs: Costs
    declined: list[Declined] = field(default_factory=list)
    _simulations: dict[object, Simulation] = field(default_factory=dict)
    demand: dict[tuple[str, str], Demand] = field(default_factory=dict)  # by (trigger, getter)
    # The calls in a gap of `index` may have changed any answer, so none can be shown to be stale.
    has_gaps: bool = False
    # Rewrites are chosen by the counts in `index`. Only the figures for the user are scaled.
    scale: Scale = field(default_factory=Scale)
    cost: Saving = field(default_factory=Saving)  # of all the transitions in the whole trace

    @property
    def ecalls(self) -> list[CallProfile]:
        """Returns the ECalls that the program itself makes, and whose arguments were recorded."""
        return [profile for profile in self.knowledge.profiles.values() if _is_own_ecall(profile)]

    @property
    def ocalls(self) -> list[CallProfile]:
        """Returns the program's own OCalls whose arguments were recorded."""
        profiles = self.knowledge.profiles.values()
        return [
            p
            for p in profiles
            if p.function.kind == "ocall" and p.function.signature and not p.function.synchronises
        ]

    def plan(self, rewrites: Iterable[Rewrite]) -> Plan:
        layout = self.knowledge.layout
        described = (enclave for enclave in self.index.trace.enclaves if enclave.layout)
        files = tuple(sorted({enclave.digest or UNKNOWN_ENCLAVE for enclave in described}))
        return Plan(layout.digest, tuple(rewrites), layout, self.knowledge.identities, files)

    def simulate(self, rewrites: Sequence[Rewrite], patching: Patching | None = None) -> Simulation:
        """Runs the rewrites together over the trace, whether they are on or off.

        Bundles need a `patching`, which must be the same whenever the rewrites are.
        """
        if not rewrites:
            return Simulation([], set())
        rules = list(map(_rules_of, rewrites))
        # Only the order of bundles decides who gets a call.
        order = range(len(rules)) if patching else sorted(range(len(rules)), key=rules.__getitem__)
        key = self.index, self.knowledge.identities, *(rules[n] for n in order)
        if key not in self._simulations:
            plan = self.plan(replace(rewrite, id=n) for n, rewrite in enumerate(rewrites))
            prediction = predict(self.index, replace(plan, patching=patching or Patching()))
            stale = set() if self.has_gaps else {call.name for call in prediction.stale}
            self._simulations[key] = Simulation([prediction.shares[n] for n in order], stale)
        shares, stale = self._simulations[key]
        by_position = dict(zip(order, shares, strict=True))
        return Simulation([by_position[n] for n in range(len(rules))], stale)

    def estimate(
        self, rewrites: Sequence[Rewrite], patching: Patching | None = None
    ) -> list[Share]:
        """Returns the rewrites' shares of what they save together in the whole trace."""
        return [self.scale.share(share) for share in self.simulate(rewrites, patching).shares]

    def saved(self, rewrites: Sequence[Rewrite]) -> int:
        """Returns the transitions that the rewrites save together."""
        return sum(share.saved for share in self.simulate(rewrites).shares)

    def time_saved(self, share: Share) -> float:
        return time_saved(share, self.knowledge.profiles, self.costs)

    def saving(self, share: Share) -> Saving:
        return saving_of(share, self.knowledge.profiles, self.costs)

    def pays(self, share: Share) -> bool:
        """Returns whether one rewrite saves more time than the cost model may be wrong by.

        That leaves out the engine's overhead on the remaining transitions, which is paid with or
        without this rewrite.
        """
        noise = MODEL_ERROR * max(price_of_saved(share, self.costs), 0)
        return self.time_saved(replace(share, engine_calls=0)) > noise

    def decline(self, kind: str, profile: CallProfile, reason: str) -> None:
        self.declined.append(Declined(kind, [profile.name], profile.place, reason))

    def decline_whole(self, rewrite: Rewrite, reason: str) -> None:
        """Records a rewrite as declined for each traced call that it folds."""
        names = (
            [g.call for g in rewrite.getters] if isinstance(rewrite, Prefetch) else rewrite.calls
        )
        for name in names:
            if profile := self.knowledge.profiles.get(name):
                self.decline(rewrite.kind, profile, reason)

    @contextmanager
    def declining(self, kind: str, profile: CallProfile) -> Iterator[None]:
        """Catches an UnfitError in the block, and records it as a declined rewrite of the call."""
        try:
            yield
        except UnfitError as error:
            self.decline(kind, profile, str(error))


def _rules_of(rewrite: Rewrite) -> str:
    """Returns all that decides how a rewrite runs, so that its copies share one simulation."""
    own = (getattr(rewrite, f.name) for f in fields(rewrite) if f.name not in _FOR_THE_READER)
    return repr((rewrite.kind, *own))


def _is_own_ecall(profile: CallProfile) -> bool:
    function = profile.function
    if function.kind != "ecall" or not function.signature:
        return False
    if function.serves_switchless or function.number == function.enclave.runtime_ecall:
        return False
    return any(call.is_root for call in profile.calls)


def common_fields(
    profile: CallProfile, bases: Iterable[str], needs: Iterable[Assumption], assumes: Iterable[str]
) -> Any:
    """Returns the fields that every `Rewrite` has, as keyword arguments.

    `bases` has the basis of each fact that the rewrite relies on, and the weakest decides whether
    it is on. `needs` has the assumptions that neither the source nor a hint proves.
    """
    basis = weakest(bases)
    return {
        "enabled": basis != OBSERVED,
        "basis": basis,
        "assumes": (_BASIS_ASSUMES[basis], *assumes),
        "needs": merge_assumptions(needs),
        **profile.place._asdict(),
    }


def ocall_fields(context: Context, terms: Mapping[str, Terms]) -> Any:
    """Returns the fields of a rewrite of these OCalls, as keyword arguments."""
    profile = context.knowledge.profiles[next(iter(terms))]
    needs = (need for each in terms.values() for need in each.needs)
    common = common_fields(profile, (each.basis for each in terms.values()), needs, [])
    return common | {
        "assumes": (_OCALL_BASIS_ASSUMES[common["basis"]],),
        "ocalls": tuple(terms),
        "only_alone": frozenset(name for name, each in terms.items() if each.only_alone),
    }
