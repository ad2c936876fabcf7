"""Asks the patcher what it would do with each bundle, so that the plan agrees with `patch`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from callfold.errors import CallfoldError
from callfold.progress import Progress
from callfold.store import Bundle, Frame, Rewrite
from callfold.store.plan.assumptions import Assumption, AssumptionKind
from callfold.store.plan.bundle_graph import call_steps
from callfold.store.plan.plan import BASES, first_loop
from callfold.suggest.advice import Declined
from callfold.suggest.context import Context
from callfold.suggest.patch import PatchOutcome, SourceOptions, judge_bundles
from callfold.suggest.rewrites.patch_only.patch_section import patching_for_bundles

DERIVED, DECLARED, OBSERVED = BASES
_UNREAD = "the program's source was not read"
_BASIS_ASSUMES = {
    DERIVED: "the program and its enclave are built from the source that was read",
    DECLARED: "the program is built from the source that was read, and the hints are right",
}


@dataclass(frozen=True)
class Patcher:
    """Runs the analysis of `callfold patch` on bundles, without writing a patch."""

    context: Context
    host: SourceOptions | None  # where to look for the program's source
    preloads: Sequence[Rewrite]  # the other suggestions, which may make a bundle needless
    progress: Progress

    def judge(self, bundles: Sequence[Bundle]) -> dict[Bundle, Bundle | Declined]:
        """Maps each bundle to a copy with the patcher's graph and assumptions, or to a `Declined`.

        A bundle whose source cannot be read only gets a note that says why.
        """
        if not (self.host and bundles):
            return _noted_as_unread(bundles, "give `suggest` a --source that has it")
        rewrites = [replace(r, id=n) for n, r in enumerate([*bundles, *self.preloads])]
        plan = replace(
            self.context.plan(rewrites), patching=patching_for_bundles(self.context, bundles)
        )
        try:
            outcomes = judge_bundles(plan, replace(self.host, may_differ=True), self.progress)
        except CallfoldError as error:
            return _noted_as_unread(bundles, str(error))
        except Exception as error:
            # The other suggestions do not depend on the program's source, so they must survive.
            return _noted_as_unread(bundles, f"callfold failed on it with {error!r}")
        return {b: self._verdict(b, o) for b, o in zip(bundles, outcomes, strict=True)}

    def recounted(self, loop: Bundle) -> Bundle:
        """Counts what a loop that is no suggestion adds to the rules that are on.

        Its first estimate was for all of its calls, but the patcher's graph may take only some.
        """
        if not (loop.is_judged and (steps := first_loop(loop))):
            return loop
        context, rules = self.context, [rewrite for rewrite in self.preloads if rewrite.enabled]
        shares = context.simulate([*rules, loop], patching_for_bundles(context, [loop])).shares
        simulated = sum(share.saved for share in shares) - context.saved(rules)
        # The steps of such a loop may match only some of its rounds. So its calls that no rule
        # folds are also counted by their stacks.
        plan = context.plan(rules)
        unfolded = {*loop.ask, *loop.make} - plan.caches.keys()
        unfolded -= {call for defer in plan.defers for call in defer.calls}
        places = {(loop.function, step.line) for step in call_steps(steps.body)}
        calls = sum(
            any((frame.function, frame.line) in places for frame in call.stack.frames)
            for name in unfolded
            for call in context.index.by_name.get(name, ())
        )
        saved = context.scale.count(max(simulated, calls - max(shares[-1].graphs, 1), 0))
        return replace(loop, transitions_saved=min(saved, loop.transitions_saved))

    def _verdict(self, bundle: Bundle, outcome: PatchOutcome) -> Bundle | Declined:
        judged = outcome.rewrite
        assert isinstance(judged, Bundle)
        if outcome.is_unread:
            return replace(bundle, note=f"{_UNREAD}: {outcome.reason}")
        if outcome.status in ("declined", "covered"):
            place = Frame(bundle.function, bundle.file, bundle.line)
            covered = "the other suggestions cover it: " if outcome.status == "covered" else ""
            return Declined(
                Bundle.kind, bundle.calls, place, covered + outcome.reason, outcome.sketch
            )
        knowledge = self.context.knowledge
        hazards_derived = all(map(self._has_derived_hazards, (*judged.ask, *judged.make)))
        caches_derived = all(knowledge.cacheable(getter).basis == DERIVED for getter in judged.ask)
        basis = DERIVED if hazards_derived and caches_derived else DECLARED
        needs = tuple(self._required_if_threaded(judged, need) for need in judged.needs)
        judged = replace(judged, needs=needs)
        is_proven = all(need.is_optional for need in judged.needs)
        return replace(
            judged,
            id=bundle.id,
            enabled=not judged.unvouched,
            basis=basis if is_proven else OBSERVED,
            assumes=(_BASIS_ASSUMES[basis],),
        )

    def _required_if_threaded(self, bundle: Bundle, need: Assumption) -> Assumption:
        """Makes `unobserved` a required assumption if other threads mostly run beside the bundle.

        Without that assumption the graph runs only in a process with one thread, so here it would
        save nothing.
        """
        if need.kind != AssumptionKind.UNOBSERVED:
            return need
        index = self.context.index
        first_calls = [instance.calls[0] for instance in index.coverage.instances([bundle])]
        if 2 * sum(map(index.has_other_thread, first_calls)) <= len(first_calls):
            return need
        return replace(need, is_optional=False, why=f"{need.why}, and other threads run meanwhile")

    def _has_derived_hazards(self, name: str) -> bool:
        """Returns whether the ECall's hazards come from the enclave's source, with no hint."""
        knowledge = self.context.knowledge
        is_hinted = name in knowledge.hints.effects or name in knowledge.hints.returning
        return bool(knowledge.derived(name)) and not is_hinted


def _noted_as_unread(bundles: Sequence[Bundle], why: str) -> dict[Bundle, Bundle | Declined]:
    return {bundle: replace(bundle, note=f"{_UNREAD}: {why}") for bundle in bundles}
