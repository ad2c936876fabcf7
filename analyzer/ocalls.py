"""Patterns inside one ECall: OCalls in a loop, and OCalls at its very start or end."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from callfold.analyzer.costs import Costs
from callfold.analyzer.patterns import Pattern
from callfold.analyzer.places import Places
from callfold.store import Function
from callfold.store.arrays import Ints, Mask, grouped, narrowed, spread, starts_of_runs
from callfold.store.table import NONE, CallTable

_LEAST_ROUNDS = 3
_LEAST_CALLS = 8
_USUALLY = 0.8
_EDGE = 0.1  # of a long ECall; its first OCall finds the caches cold
_SAMPLE = 100_000


def ocall_patterns(table: CallTable, places: Places, costs: Costs) -> Iterator[Pattern]:
    """The SDK's own synchronisation is in none."""
    own = table.where(lambda f: f.kind == "ocall" and not f.synchronises)
    rows = narrowed(np.flatnonzero(own & (table.parent != NONE)))
    rows = rows[np.argsort(table.parent[rows], kind="stable")]
    for index, positions in grouped(table.canonical[table.function[table.parent[rows]]]):
        inside = _Inside(table, table.functions[index], rows[positions], places, costs)
        burst = inside.burst()
        yield from [burst] if burst else []
        looped = burst.calls if burst else ()
        yield from (moved for moved in inside.reorders() if moved.calls[0] not in looped)


class _Inside:
    """The OCalls of one ECall: those of each of its calls together, and in order."""

    def __init__(
        self, table: CallTable, ecall: Function, rows: Ints, places: Places, costs: Costs
    ) -> None:
        self._table, self._ecall, self._rows, self._costs = table, ecall, rows, costs
        self._place = places.usual(rows)
        self._n_ecalls = len(table.by_function[ecall])
        self._functions = table.canonical[table.function[rows]]
        self._first = starts_of_runs(table.parent[rows])

    def burst(self) -> Pattern | None:
        starts = np.flatnonzero(self._first)
        counts = {}  # of each OCall that loops, in each ECall that makes any
        for index, positions in sorted(grouped(self._functions), key=lambda group: group[1][0]):
            own = np.diff(np.searchsorted(positions, np.append(starts, len(self._rows))))
            if own[own >= _LEAST_ROUNDS].sum() >= max(_LEAST_CALLS, len(positions) / 2):
                counts[index] = own
        looping = np.isin(self._functions, list(counts))
        later = spread(np.flatnonzero(looping & ~self._first), _SAMPLE)
        if not len(later):
            return None
        gap = int(np.mean(self._gaps_without_outliers(later)))
        if gap > self._costs.short_ns + self._costs.ocall_ns:
            return None

        names = [self._table.functions[index].name for index in counts]
        series = Counter(own.tobytes() for own in counts.values())
        ranges = {own.tobytes(): (int(own.min()), int(own.max())) for own in counts.values()}
        letters = dict(
            zip(series, (*"nmkjih", *(f"n{n}" for n in range(len(series)))), strict=False)
        )
        terms = (f"{n}{letters[key]}".removeprefix("1" * (n == 1)) for key, n in series.items())
        transitions, power = int(looping.sum()), "ⁿ" if len(series) == 1 else "*"
        return Pattern(
            kind="ocall-burst",
            place=self._place,
            calls=names,
            expression=f"{self._ecall.name} {{ ( {' · '.join(names)} ){power} }}",
            formula=" + ".join(["1", *terms]),
            variables={letters[key]: ranges[key] for key in series},
            instances=self._n_ecalls,
            agreeing=int((np.max(list(counts.values()), axis=0) >= _LEAST_ROUNDS).sum()),
            agreement=f"calls of {self._ecall.name} made them in a loop",
            transitions=transitions,
            wasted_ns=(transitions - len(starts)) * self._costs.ocall_ns,
            remarks=["gather them in the enclave into one OCall, or make them hot"],
            details={"inside": self._ecall.name, "gap_ns": gap},
        )

    def _gaps_without_outliers(self, later: Ints) -> Ints:
        """A round of several OCalls may have its work in just one of its gaps."""
        gaps = np.sort(self._table.gaps(self._rows[later - 1], self._rows[later]))
        return gaps[: max(len(gaps) * 9 // 10, 1)]

    def reorders(self) -> Iterator[Pattern]:
        table, found = self._table, set[int]()
        for side, at_edge in (("start", self._first), ("end", np.roll(self._first, -1))):
            rows = self._rows[at_edge]
            for index, positions in grouped(self._functions[at_edge]):
                near = int(self._is_near(rows[positions], side).sum())
                if near >= max(_LEAST_CALLS, _USUALLY * self._n_ecalls) and index not in found:
                    found.add(index)
                    yield self._reorder(table.functions[index].name, side, near)

    def _is_near(self, rows: Ints, side: str) -> Mask:
        """Recorded times hold one way of each of the two crossings."""
        table, parents = self._table, self._table.parent[rows]
        if side == "start":
            distance = table.start[rows].astype(np.int64) - table.delay[rows] - table.start[parents]
        else:
            distance = table.ends(parents) - table.ends(rows)
        edge = np.maximum(_EDGE * table.duration[parents], self._costs.short_ns)
        near: Mask = (distance >= 0) & (distance <= edge)
        return near

    def _reorder(self, ocall: str, side: str, near: int) -> Pattern:
        ecall = self._ecall.name
        advice = (
            "before the ECall, and pass its result in" if side == "start" else "after the ECall"
        )
        return Pattern(
            kind="reorder",
            place=self._place,
            calls=[ocall, ecall],
            expression=f"{ecall} {{ {ocall} · … }}"
            if side == "start"
            else f"{ecall} {{ … · {ocall} }}",
            formula="2",
            instances=self._n_ecalls,
            agreeing=near,
            agreement=f"calls of {ecall} made it at their very {side}",
            transitions=2 * near,
            wasted_ns=near * self._costs.ocall_ns,
            remarks=[f"the host could do the work of {ocall} {advice}"],
            details={"inside": ecall, "at": side},
        )
