"""Builds the plan's `[patch]` table, which has what a patch needs beyond the suggestions."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

from callfold.analyzer import Survey
from callfold.analyzer.structure.shapes import Pass, Term, rounds
from callfold.paths import source_digest
from callfold.predict.shares import Share
from callfold.predict.simulated_caches import number
from callfold.store import Bundle, Plan, Rewrite, Trace
from callfold.store.plan.assumptions import Assumption, AssumptionKind, merge_assumptions
from callfold.store.plan.plan import (
    CallStep,
    ForEach,
    Guess,
    If,
    Patching,
    Spare,
    Step,
    first_loop,
    walk,
)
from callfold.suggest.advice import LEAST_SAVED, UnfitError
from callfold.suggest.context import Context
from callfold.suggest.facts.cacheability import Knowledge
from callfold.suggest.facts.call_facts import OBSERVED
from callfold.suggest.rewrites.bundle.graph_builder import UnfoldableError, build_graph
from callfold.suggest.rewrites.patch_only.guessed_arguments import find_guesses
from callfold.suggest.rewrites.patch_only.handle_origins import find_origins
from callfold.suggest.source.libraries.library_table import DISPATCHERS

CHANGED = "changed"  # stands for the digest of a file that is newer than the trace


def _patching_for_graphs(context: Context, bundles: Sequence[Bundle]) -> Patching:
    """Returns which of the bundles' calls a graph may ask ahead, and which can be undone."""
    knowledge = context.knowledge
    bundled = list(dict.fromkeys(call for bundle in bundles for call in bundle.calls))
    getters = {}
    for name in bundled:
        with suppress(UnfitError):
            cacheable = knowledge.cacheable(name)
            if cacheable.basis != OBSERVED and not (cacheable.idempotent or knowledge.ocalls(name)):
                getters[name] = cacheable.invalidated_by
    undo = {
        creator: destroyer for creator, destroyer in _undo_pairs(knowledge) if creator in bundled
    }
    return Patching(getters=getters, undo=undo)


def simulate_bundles(context: Context, bundles: Sequence[Bundle]) -> list[Share]:
    """Returns each bundle's share of the saving in a patch that has only these bundles."""
    if not bundles:
        return []
    return context.simulate(bundles, _patching_for_graphs(context, bundles)).shares


def patching_for_bundles(context: Context, bundles: Sequence[Bundle]) -> Patching:
    """Returns the part of the `[patch]` table that the patcher needs to judge these bundles."""
    knowledge = context.knowledge
    hazards = {}
    if bundles:
        # The patcher's graph has every call that the source shows, even one that the trace lacks.
        ecalls = (call.name for call in knowledge.layout.ecalls if call.name not in DISPATCHERS)
        hazards = {name: knowledge.hazards(name) for name in ecalls}
    sources = dict(_traced_source_digests(context.index.trace))
    return replace(_patching_for_graphs(context, bundles), sources=sources, hazards=hazards)


def patching_for_plan(
    context: Context, rewrites: Sequence[Rewrite], loops: Sequence[Bundle], analysed: Sequence[Path]
) -> Patching:
    """Returns the whole `[patch]` table. `analysed` lists the enclave's source files."""
    plan, ids = context.plan(rewrites), count(len(rewrites) + 1)
    loops = tuple(replace(loop, id=next(ids)) for loop in loops)
    bundles = [*plan.bundles, *loops]
    patching = patching_for_bundles(context, bundles)
    guesses = tuple(
        _with_harmless_need(replace(g, id=next(ids))) for g in find_guesses(context, plan)
    )
    caches = replace(plan, suggestions=(*rewrites, *guesses)).caches
    invalidators = patching.getters | {name: cache.invalidated_by for name, cache in caches.items()}
    origins = tuple(replace(origin, id=next(ids)) for origin in find_origins(context, invalidators))
    return replace(
        patching,
        transitions=context.scale.count(len(context.index.trace.calls)),
        loops=loops,
        spares=tuple(_spares(context, plan, bundles)),
        guesses=guesses,
        origins=origins,
        analysed={str(path): source_digest(path) for path in analysed},
    )


def _with_harmless_need(guess: Guess) -> Guess:
    why = f"a guess may give it a `{guess.parameters[0]}` that the program never would"
    needs = (Assumption(AssumptionKind.HARMLESS, getter.call, why) for getter in guess.getters)
    return replace(guess, needs=merge_assumptions([*guess.needs, *needs]))


def _spares(context: Context, plan: Plan, bundles: Sequence[Bundle]) -> Iterator[Spare]:
    """Yields the getters that a prefetch should drop once bundled loops ask for them.

    That pays in two situations. If some callers of the trigger never use the getter, and all its
    users are such loops, the prefetch only wastes work. If the trigger is deferred, the loop's
    graph runs it from the queue in the same transition, so the prefetch saves nothing.
    """
    deferred = {call for defer in plan.defers for call in defer.calls}
    # A loop outside the source that was read never gets a graph, so no getter can wait for that.
    bundles = [bundle for bundle in bundles if bundle.is_judged] or bundles
    for after, call in ((p.after, getter.call) for p in plan.prefetches for getter in p.getters):
        loops = {bundle.function: bundle.id for bundle in bundles if _loops_over(bundle, call)}
        demand = context.demand[after, call]
        # Each stack gives the id of the innermost such loop on it, or None if it has none.
        users = {
            next((loops[f.function] for f in reversed(stack.frames) if f.function in loops), None)
            for stack in {answered.stack for answered in demand.answered}
        }
        ids = tuple(sorted(filter(None, users)))
        if ids and (after in deferred or (demand.is_partial and None not in users)):
            yield Spare(after, call, ids)


def _loops_over(bundle: Bundle, call: str) -> bool:
    loop = first_loop(bundle)
    steps = walk((loop,)) if loop else ()
    return any(isinstance(step, CallStep) and step.call == call for step in steps)


def other_loops(analysis: Survey, context: Context, bundles: Sequence[Bundle]) -> list[Bundle]:
    """Returns a bundle for each traced loop that is not among `bundles`, for the patcher to judge.

    A trace only suggests what depends on what, so the source may allow a graph that the trace
    seemed to rule out.
    """
    taken = {(bundle.function, bundle.line) for bundle in bundles}
    loops: list[Bundle] = []
    for fold in analysis.folds:
        loop, (function, file, line) = fold.loop, fold.place
        if not (loop and line) or (function, line) in taken:
            continue
        terms = [term for term in loop.body.terms if term.name in context.knowledge.profiles]
        runs = [rounds(done, loop) for done in fold.shape.passes]
        calls = [sum(term in done for done in run for term in terms) for run in runs if run]
        saved = sum(calls) - len(calls)  # each run of the loop still takes one transition
        if terms and saved >= LEAST_SAVED and max(map(len, runs)) > 1:
            body = tuple(_step(term, [done for run in runs for done in run]) for term in terms)
            steps: tuple[Step, ...] = (ForEach(None, body),)
            if len(terms) == len(loop.body.terms):
                with suppress(UnfoldableError):
                    steps = build_graph(context.index, fold.shape.only([loop]))
            taken.add((function, line))
            saved = context.scale.count(saved)
            loops.append(
                Bundle(
                    steps=steps, transitions_saved=saved, function=function, file=file, line=line
                )
            )
    return loops


def _step(term: Term, all_rounds: Sequence[Pass]) -> Step:
    call = CallStep(term.name, term.path[0].line)
    return call if all(term in done for done in all_rounds) else If(None, (call,))


def _undo_pairs(knowledge: Knowledge) -> Iterator[tuple[str, str]]:
    """Yields each ECall that returns a new handle, with a destroyer that takes only that handle."""
    calls, hints = knowledge.layout.by_name, knowledge.hints
    for handle in hints.handles:
        for destroyer in handle.destroy:
            taken = [None if p.buffer else hints.handle_of(p) for p in calls[destroyer].parameters]
            if taken == [handle] and not _destroys_zero(knowledge, destroyer):
                for creator in handle.create:
                    if (result := calls[creator].result) and hints.handle_of(result) is handle:
                        yield creator, destroyer


def _destroys_zero(knowledge: Knowledge, destroyer: str) -> bool:
    """Returns whether the trace shows a handle of 0 or below being destroyed.

    The runtime takes such a result for a failed creation, and so would never undo it.
    """
    (handle,) = knowledge.layout.by_name[destroyer].parameters
    profile = knowledge.profiles.get(destroyer)
    return profile is not None and any(number(call, handle.name) <= 0 for call in profile.calls)


def _traced_source_digests(trace: Trace) -> Iterator[tuple[str, str]]:
    """Yields each source file on the traced stacks with its digest, except generated `_u` files."""
    stacks = {call.stack for call in trace.calls}
    for name in sorted({frame.file for stack in stacks for frame in stack.frames if frame.file}):
        path = Path(name)
        with suppress(OSError):
            if path.is_file() and not path.stem.endswith("_u"):
                is_newer = 0 < trace.written_at < path.stat().st_mtime
                yield name, CHANGED if is_newer else source_digest(path)
