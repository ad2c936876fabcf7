"""Gathers the patterns of OCalls, each with its ECall and with what may remove it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from callfold.analyzer.dataflow.branches import find_branches
from callfold.analyzer.dataflow.data_edges import ArgumentSources
from callfold.analyzer.metrics.costs import Costs
from callfold.analyzer.patterns.branch_patterns import branch_patterns
from callfold.analyzer.patterns.loops_and_sequences import fold_pattern
from callfold.analyzer.patterns.ocalls.read_ahead import read_ahead_patterns
from callfold.analyzer.patterns.ocalls.reloads import reload_patterns
from callfold.analyzer.patterns.ocalls.reorders import reorder_patterns
from callfold.analyzer.patterns.ocalls.rewrites import Rewrites
from callfold.analyzer.patterns.pattern import Pattern
from callfold.analyzer.patterns.repeats import find_repeats, repeat_patterns
from callfold.analyzer.sampling.ocall_window import take_window
from callfold.analyzer.structure.ocall_structure import OCallStructure
from callfold.analyzer.structure.shapes import Shape, first_call, sample
from callfold.analyzer.structure.source_places import SourcePlaces
from callfold.store import Trace
from callfold.store.trace.call_table import CallTable

_MIN_TRANSITIONS = 8  # An enclave's start-up has many short sequences, which are not worth a line.


def ocall_patterns(
    trace: Trace,
    structures: Sequence[OCallStructure],
    places: SourcePlaces,
    costs: Costs,
    most: int | None,
) -> list[Pattern]:
    if not structures:
        return []
    table, rewrites = trace.table, Rewrites(trace.table)
    patterns = [
        pattern
        for structure in structures
        for pattern in _structure_patterns(structure, trace, places, rewrites, costs)
        if pattern.transitions >= _MIN_TRANSITIONS
    ]
    looped = {
        (p.details["inside"], name) for p in patterns if p.kind == "ocall-burst" for name in p.calls
    }
    for reorder in reorder_patterns(table, places, costs):
        if (reorder.details["inside"], reorder.calls[0]) not in looped:
            patterns.append(rewrites.advise(reorder, reorder.calls[:1], ()))

    window = take_window(table, places, most)
    reloads = list(reload_patterns(window, costs))
    reloaded = {name for reload in reloads for name in reload.calls}
    queries = [query for query in rewrites.queries if query.name not in reloaded]
    repeats = list(find_repeats(table, queries, places, most and most // 4))
    for repeat in repeat_patterns(repeats, costs):
        patterns.append(rewrites.advise(replace(repeat, kind="ocall-repeat"), repeat.calls, ()))
    return [*patterns, *reloads, *read_ahead_patterns(window, costs)]


def _structure_patterns(
    structure: OCallStructure, trace: Trace, places: SourcePlaces, rewrites: Rewrites, costs: Costs
) -> Iterator[Pattern]:
    sources, ecalls = ArgumentSources(trace), _ecall_names(trace.table, structure)

    def in_its_ecall(pattern: Pattern, kind: str, shape: Shape) -> Pattern:
        parents = [first_call(pass_).parent_id for pass_ in sample(shape.passes)]
        ecall = Counter(map(ecalls.get, parents)).most_common(1)[0][0]
        # The formula counts the ECall too if each instance has an ECall to itself.
        has_own_ecall = ecall and kind == "ocall-burst" and len(set(parents)) == len(parents)
        pattern = replace(
            pattern,
            kind=kind,
            place=pattern.place if pattern.place.function else places.usual_place(structure.rows),
            expression=f"{ecall} {{ {pattern.expression} }}" if ecall else pattern.expression,
            formula=_plus_one(pattern.formula) if has_own_ecall else pattern.formula,
            details={**pattern.details, "inside": ecall},
        )
        # Another OCall follows each term but the last, and each call in a loop.
        followed = shape.names if shape.terms[-1].is_loop else Shape(shape.terms[:-1], []).names
        return rewrites.advise(pattern, pattern.calls, followed)

    for fold in structure.folds:
        if fold.gap_ns <= costs.close_ns and (fold.shape.is_brief or not fold.place.function):
            pattern = fold_pattern(fold, structure.excerpt, sources, costs)
            kind = "ocall-burst" if fold.loop else "ocall-sequence"
            yield in_its_ecall(pattern, kind, fold.shape)
    for shape in filter(lambda shape: shape.is_brief, structure.shapes):
        for pattern in branch_patterns(list(find_branches(shape)), costs):
            yield in_its_ecall(pattern, "ocall-branch", shape)


def _ecall_names(table: CallTable, structure: OCallStructure) -> dict[int | None, str]:
    """Maps the id of each ECall that encloses a call of the excerpt to its name."""
    parents = [run[0].parent_id for run in structure.excerpt.runs]
    rows = np.flatnonzero(np.isin(table.id, [key for key in parents if key is not None]))
    names = (table.functions[index].name for index in table.function[rows].tolist())
    return dict(zip(table.id[rows].tolist(), names, strict=True))


def _plus_one(formula: str) -> str:
    first, space, rest = formula.partition(" ")
    if first.isdecimal():
        return f"{int(first) + 1}{space}{rest}"
    head, _, last = formula.rpartition(" - ")
    if head and last.isdecimal():
        return head if last == "1" else f"{head} - {int(last) - 1}"
    return f"1 + {formula}"
