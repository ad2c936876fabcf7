"""Chooses the calls of an excerpt, from the outermost loops inwards.

Between every two calls lies a *boundary*, such as a new round of a loop at some depth of the
stack. A range of calls that exceeds its budget is cut into parts at its outermost boundaries.
If the parts are the successive items of one function, all are kept. If they are rounds, they are
classed by the calls that they hold, and a few of each class are kept with a weight. Each kept part
is then thinned in the same way, with its share of the budget.

For example, a loop has 9,000 rounds of `get` and 1,000 of `get drop`. Its first rounds and its last
round are kept as they are, since they often differ from the rest. Of the others, about 90 rounds of
`get` and 10 of `get drop` might be kept, each with a weight of about 100.
"""

from typing import NamedTuple

import numpy as np

from callfold.arrays import Ints, counted, grouped, labelled, looked_up, narrowed, rows_of

# The kinds of boundary. At the same depth, a range is cut at the lowest kind first.
_N_KINDS = 3
PAUSE, NEXT_ROUND, NEXT_ITEM = range(_N_KINDS)
NEW_RUN = 0  # lies outside every other boundary
NO_BOUNDARY = np.iinfo(np.int16).max  # between calls that have no stacks, and no pause
_MAX_DEPTH = NO_BOUNDARY // _N_KINDS - 1


def boundary(kept_levels: int, kind: int) -> int:
    """Encodes a boundary as a 16-bit number that is smaller the further out the boundary lies."""
    return _N_KINDS * min(kept_levels + 1, _MAX_DEPTH) + kind


# These two lie between calls that share no frame of the user's.
ROOT_PAUSE, NEXT_ROOT = boundary(0, PAUSE), boundary(0, NEXT_ITEM)

_MIN_BUDGET = 128  # A range of at most so many calls is never thinned.
_FIRST_PARTS = 4  # At least so many of a loop's first rounds are kept, if the first is short.
_MAX_ITEMS = 256  # Only recursion gives a function more items. They are then thinned like rounds.
_MIN_ROUNDS = 16  # Where no stack shows the rounds, a call must recur so often to mark them.


class KeptRange(NamedTuple):
    start: int
    end: int
    weight: int


class Thinner:
    """Collects the ranges of calls to keep in `kept`.

    For each call, `places` has the number of its stack (or of its ECall, if there are no stacks),
    and `boundaries` has the boundary before it.
    """

    def __init__(self, places: Ints, boundaries: Ints) -> None:
        self.kept: list[KeptRange] = []
        self.is_exact = True
        self._places = places
        self._boundaries = boundaries
        self._random = np.random.default_rng(0)
        n_places = int(places.max()) + 1
        self._hashes = self._random.integers(1 << 32, size=n_places, dtype=np.uint32)
        self.counts = counted(places, n_places)
        self._ranks = narrowed(np.argsort(np.argsort(self.counts)))  # The rarest place has rank 0.

    def thin(self, start: int, end: int, budget: int, weight: int) -> None:
        """Keeps about `budget` calls of a range, which itself stands for `weight` such ranges."""
        budget = max(budget, _MIN_BUDGET)
        starts, are_rounds = self._parts(start, end) if end - start > budget else ((), False)
        if len(starts) < 2:
            self.kept.append(KeptRange(start, end, weight))
            return
        bounds = np.append(starts, np.int32(end - start))
        sizes = np.diff(bounds)
        if are_rounds:
            weights = self._choose_rounds(self._places[start:end], bounds, sizes, budget)
        else:
            weights = dict.fromkeys(range(len(sizes)), 1)
        total = int(sizes[list(weights)].sum())
        for part, part_weight in sorted(weights.items()):
            low, high = start + int(bounds[part]), start + int(bounds[part + 1])
            self.thin(low, high, budget * (high - low) // total, weight * part_weight)

    def _parts(self, start: int, end: int) -> tuple[Ints, bool]:
        """Cuts a range at its outermost boundaries.

        Returns the offset of each part, and whether the parts are rounds, which may be left out.
        """
        outermost = int(self._boundaries[start + 1 : end].min())
        begins_part = self._boundaries[start:end] == outermost
        stacks_show_nothing = outermost in (NO_BOUNDARY, NEXT_ROOT)
        if stacks_show_nothing:
            # Among the places that recur often, the rarest is taken to begin each round.
            places = self._places[start:end]
            begins_part[0] = outermost == NO_BOUNDARY
            counts = counted(places[begins_part], len(self._hashes))
            often = min(max(_MIN_ROUNDS, int(counts.sum()) // 100), int(counts.max()))
            marker = np.where(counts >= often, counts, len(places) + 1).argmin()
            begins_part &= places == marker
        begins_part[0] = True
        starts = rows_of(begins_part)
        are_items = not stacks_show_nothing and outermost % _N_KINDS == NEXT_ITEM
        return starts, not are_items or len(starts) > _MAX_ITEMS

    def _choose_rounds(
        self, places: Ints, bounds: Ints, sizes: Ints, budget: int
    ) -> dict[int, int]:
        """Returns the weight of each round to keep, by the round's index.

        The first rounds get a quarter of the budget. They and the last round stand only for
        themselves. The classes of the other rounds share the rest in proportion to their sizes.
        """
        in_a_quarter = int(np.searchsorted(bounds, np.int32(budget // 4), "right")) - 1
        n_first = max(in_a_quarter, _FIRST_PARTS if sizes[0] < _MIN_BUDGET else 1)
        weights = dict.fromkeys([*range(min(n_first, len(sizes))), len(sizes) - 1], 1)
        if n_first >= len(sizes) - 1:
            return weights
        starts, sizes = bounds[n_first:-1], sizes[n_first:-1]
        # Rounds with the same calls have the same sum of hashes. [:-1] drops the last round.
        sums = np.add.reduceat(looked_up(self._hashes, places), starts, dtype=np.uint32)[:-1]
        classes, labels = labelled(sums)
        calls_needed = len(classes) * min(int(sizes.mean()), _MIN_BUDGET)
        if calls_needed > 2 * max(budget, 4 * _MIN_BUDGET):
            # One round of each class would be too much. Classing the rounds by their rarest place
            # gives fewer classes, and still keeps rare calls in the excerpt.
            self.is_exact = False
            labels = np.minimum.reduceat(looked_up(self._ranks, places), starts)[:-1]
        total = int(sizes.sum())
        for _, members in grouped(labels):
            calls = int(sizes[members].sum())
            n = min(max(len(members) * budget * 3 // 4 // total, 1), len(members))
            chosen = members[self._random.choice(len(members), n, replace=False)]
            # The weights are whole numbers, set so that the chosen rounds give the class's calls.
            total_weight = max(round(calls * n / int(sizes[chosen].sum())), n)
            each, remainder = divmod(total_weight, n)
            for k, index in enumerate(chosen.tolist()):
                weights[n_first + index] = each + 1 if k < remainder else each
        return weights
