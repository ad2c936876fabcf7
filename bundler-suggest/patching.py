"""What a patch needs to know, beyond the suggestions."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from callfold.analyzer import Survey
from callfold.analyzer.shapes import rounds
from callfold.paths import file_digest
from callfold.store import Bundle, Plan, Rewrite, Trace
from callfold.store.plan import CallStep, ForEach, Patching, Spare, Step, first_loop, walk
from callfold.suggest.advice import LEAST_SAVED, UnfitError
from callfold.suggest.case import Case
from callfold.suggest.graphs import UnfoldableError, build_graph
from callfold.suggest.guesses import find_guesses
from callfold.suggest.knowledge import OBSERVED, Knowledge
from callfold.suggest.origins import find_origins

CHANGED = "changed"  # stands for the digest of a file that is newer than the trace


def source_digest(path: Path) -> str:
    return file_digest(path)[:16]


def for_patching(analysis: Survey, case: Case, rewrites: Sequence[Rewrite]) -> Patching:
    trace, knowledge = analysis.trace, case.knowledge
    loops = _other_loops(analysis, case, rewrites)
    bundles = [rewrite for rewrite in (*rewrites, *loops) if isinstance(rewrite, Bundle)]
    bundled = list(dict.fromkeys(call for bundle in bundles for call in bundle.calls))
    getters = {}
    for name in bundled:
        with suppress(UnfitError):
            cacheable = knowledge.cacheable(name)
            if cacheable.basis != OBSERVED and not cacheable.idempotent:
                getters[name] = cacheable.invalidated_by
    undo = {creator: destroyer for creator, destroyer in _undoable(knowledge) if creator in bundled}
    plan, ids = case.plan(rewrites), count(len(rewrites) + len(loops) + 1)
    guesses = tuple(replace(guess, id=next(ids)) for guess in find_guesses(case, plan))
    caches = replace(plan, suggestions=(*rewrites, *guesses)).caches
    invalidators = getters | {name: cache.invalidated_by for name, cache in caches.items()}
    origins = tuple(replace(origin, id=next(ids)) for origin in find_origins(case, invalidators))
    spares, sources = tuple(_spares(case, plan, bundles)), dict(_digests(trace))
    return Patching(len(trace.calls), loops, getters, undo, sources, spares, guesses, origins)


def _spares(case: Case, plan: Plan, bundles: Sequence[Bundle]) -> Iterator[Spare]:
    """Getters that loops ask for, where only some of a trigger's callers want them, or where the
    trigger is queued: whatever asks then takes the queue along."""
    deferred = {call for defer in plan.defers for call in defer.calls}
    for after, call in ((p.after, getter.call) for p in plan.prefetches for getter in p.getters):
        loops = {bundle.function: bundle.id for bundle in bundles if _loops_over(bundle, call)}
        asks, is_partial = case.demand[after, call]
        askers = {
            next((loops[f.function] for f in stack.frames[::-1] if f.function in loops), None)
            for stack in {ask.stack for ask in asks}
        }
        numbers = tuple(sorted(filter(None, askers)))
        if numbers and (after in deferred or (is_partial and None not in askers)):
            yield Spare(after, call, numbers)


def _loops_over(bundle: Bundle, call: str) -> bool:
    loop = first_loop(bundle)
    steps = walk((loop,)) if loop else ()
    return any(isinstance(step, CallStep) and step.call == call for step in steps)


def _other_loops(analysis: Survey, case: Case, rewrites: Sequence[Rewrite]) -> tuple[Bundle, ...]:
    """A trace has to guess what depends on what. Where it says no, the source may say yes."""
    taken = {(r.function, r.line) for r in rewrites if isinstance(r, Bundle)}
    loops: list[Bundle] = []
    for fold in analysis.folds:
        loop, (function, file, line) = fold.loop, fold.place
        if not (loop and line) or (function, line) in taken:
            continue
        terms = [term for term in loop.body.terms if term.name in case.knowledge.habits]
        runs = [rounds(done, loop) for done in fold.shape.passes]
        saved = sum(sum(term in one for one in run for term in terms) - 1 for run in runs if run)
        if terms and saved >= LEAST_SAVED and max(map(len, runs)) > 1:
            calls = tuple(CallStep(term.name, term.path[0].line) for term in terms)
            steps: tuple[Step, ...] = (ForEach(None, calls),)
            if len(terms) == len(loop.body.terms):
                with suppress(UnfoldableError):
                    steps = build_graph(case.recorded, fold.shape.only([loop]))
            taken.add((function, line))
            place: Any = {"function": function, "file": file, "line": line}
            number = len(rewrites) + len(loops) + 1
            loops.append(Bundle(id=number, steps=steps, transitions_saved=saved, **place))
    return tuple(loops)


def _undoable(knowledge: Knowledge) -> Iterator[tuple[str, str]]:
    """A call that returns a new handle, with one that takes nothing but that handle."""
    calls, hints = knowledge.layout.by_name, knowledge.hints
    for handle in hints.handles:
        for destroyer in handle.destroy:
            taken = [None if p.buffer else hints.handle_of(p) for p in calls[destroyer].parameters]
            if taken == [handle]:
                for creator in handle.create:
                    if (result := calls[creator].result) and hints.handle_of(result) is handle:
                        yield creator, destroyer


def _digests(trace: Trace) -> Iterator[tuple[str, str]]:
    stacks = {call.stack for call in trace.calls}
    for name in sorted({frame.file for stack in stacks for frame in stack.frames if frame.file}):
        path = Path(name)
        with suppress(OSError):
            if path.is_file() and not path.stem.endswith("_u"):
                is_newer = 0 < trace.written_at < path.stat().st_mtime
                yield name, CHANGED if is_newer else source_digest(path)
