"""Finds the loops and sequences among OCalls, with the machinery that finds those of ECalls.

The OCalls of one ECall are a run, and so are those of a thread that the enclave started. Their
stacks inside the enclave take the place of the host's. OCalls that have none are searched by their
order alone, apart for each ECall.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from callfold.analyzer.dataflow.branches import explains_choices
from callfold.analyzer.metrics.costs import Costs
from callfold.analyzer.sampling.excerpt import Excerpt, has_stack, take_excerpt
from callfold.analyzer.structure.activations import build_forest
from callfold.analyzer.structure.bursts import burst_folds
from callfold.analyzer.structure.folds import Fold, find_folds
from callfold.analyzer.structure.merging import function_shapes
from callfold.analyzer.structure.retry_loops import steps_without_retries
from callfold.analyzer.structure.shapes import Shape
from callfold.analyzer.structure.unplaced_ocall_loops import joined_loops
from callfold.arrays import Ints, Mask, grouped, rows_of
from callfold.store.trace.call_table import NONE, CallTable

_MIN_EXAMINED = 500


@dataclass(frozen=True)
class OCallStructure:
    """The structure of all the OCalls that have stacks, or of one ECall's OCalls that have none."""

    rows: Ints
    excerpt: Excerpt
    shapes: list[Shape]
    folds: list[Fold]


def own_ocalls(table: CallTable) -> Mask:
    return table.where(lambda function: function.kind == "ocall" and not function.synchronises)


def ocall_structure(table: CallTable, costs: Costs, most: int | None) -> Iterator[OCallStructure]:
    own = own_ocalls(table)
    if not own.any():
        return
    inside, total = table.in_enclave, int(own.sum())

    def excerpt_of(rows: Ints) -> Excerpt:
        return take_excerpt(inside, rows, most and max(most * len(rows) // total, _MIN_EXAMINED))

    placed = own & has_stack(inside)
    if len(rows := rows_of(placed)):
        excerpt = excerpt_of(rows)
        forest = build_forest(excerpt.runs, steps_without_retries(excerpt.runs, excerpt.steps))
        shapes = function_shapes(forest, explains_choices)
        folds = [fold for shape in shapes for fold in find_folds(shape, costs)]
        yield OCallStructure(rows, excerpt, shapes, folds)

    unplaced = rows_of(own & ~placed)
    parents = table.parent[unplaced]
    # A switchless worker serves the OCalls of many threads, whose order there means nothing.
    is_in_order = (parents != NONE) | (table.switchless[unplaced] == 0)
    unplaced, parents = unplaced[is_in_order], parents[is_in_order]
    ecalls = np.where(parents == NONE, 0, table.canonical[table.function[parents]] + np.int32(1))
    for _, positions in grouped(ecalls):
        excerpt = excerpt_of(unplaced[positions])
        folds = list(joined_loops(list(burst_folds(excerpt.runs, costs, may_be_random=False))))
        yield OCallStructure(unplaced[positions], excerpt, [fold.shape for fold in folds], folds)
