"""Finds the patterns inside one ECall: OCalls in a loop, and OCalls at its very start or end."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from callfold.analyzer.metrics.costs import Costs
from callfold.analyzer.patterns.pattern import Pattern
from callfold.analyzer.structure.source_places import SourcePlaces
from callfold.arrays import Ints, Mask, grouped, narrowed, spread, starts_of_runs
from callfold.store import Function
from callfold.store.trace.call_table import NONE, CallTable

_MIN_ROUNDS = 3
_MIN_CALLS = 8
_USUALLY = 0.8
# This share of a long ECall still counts as its very start or end. A fixed time would be too
# strict, since the first OCall finds the processor's caches cold.
_EDGE_SHARE = 0.1
_SAMPLE = 100_000


def ocall_patterns(table: CallTable, places: SourcePlaces, costs: Costs) -> Iterator[Pattern]:
    """Yields the `ocall-burst` and `reorder` patterns, ignoring the SDK's synchronisation."""
    own = table.where(lambda f: f.kind == "ocall" and not f.synchronises)
    rows = narrowed(np.flatnonzero(own & (table.parent != NONE)))
    rows = rows[np.argsort(table.parent[rows], kind="stable")]
    for index, positions in grouped(table.canonical[table.function[table.parent[rows]]]):
        ocalls = _OCallsOf(table, table.functions[index], rows[positions], places, costs)
        if burst := ocalls.burst():
            yield burst
        looped = burst.calls if burst else ()
        yield from (reorder for reorder in ocalls.reorders() if reorder.calls[0] not in looped)


class _OCallsOf:
    """All the OCalls that one ECall made. `rows` is sorted by the enclosing call, then by time."""

    def __init__(
        self, table: CallTable, ecall: Function, rows: Ints, places: SourcePlaces, costs: Costs
    ) -> None:
        self._table, self._ecall, self._rows, self._costs = table, ecall, rows, costs
        self._place = places.usual_place(rows)
        self._n_ecalls = len(table.by_function[ecall])
        self._functions = table.canonical[table.function[rows]]
        self._is_first = starts_of_runs(table.parent[rows])

    def burst(self) -> Pattern | None:
        starts = np.flatnonzero(self._is_first)
        # For each OCall that loops: how often it was made in each call that made any OCall.
        counts = {}
        for index, positions in sorted(grouped(self._functions), key=lambda group: group[1][0]):
            own = np.diff(np.searchsorted(positions, np.append(starts, len(self._rows))))
            if own[own >= _MIN_ROUNDS].sum() >= max(_MIN_CALLS, len(positions) / 2):
                counts[index] = own
        looping = np.isin(self._functions, list(counts))
        later = spread(np.flatnonzero(looping & ~self._is_first), _SAMPLE)
        if not len(later):
            return None
        gap = int(np.mean(self._gaps_without_outliers(later)))
        if gap > self._costs.short_ns + self._costs.ocall_ns:
            return None

        names = [self._table.functions[index].name for index in counts]
        # OCalls that are always made equally often share one variable.
        series = Counter(own.tobytes() for own in counts.values())
        ranges = {own.tobytes(): (int(own.min()), int(own.max())) for own in counts.values()}
        variable_names = [*"nmkjih", *(f"n{n}" for n in range(len(series)))]
        letters = dict(zip(series, variable_names, strict=False))
        terms = (letters[key] if n == 1 else f"{n}{letters[key]}" for key, n in series.items())
        transitions = int(looping.sum())
        power = "ⁿ" if len(series) == 1 else "*"
        return Pattern(
            kind="ocall-burst",
            place=self._place,
            calls=names,
            expression=f"{self._ecall.name} {{ ( {' · '.join(names)} ){power} }}",
            formula=" + ".join(["1", *terms]),
            variables={letters[key]: ranges[key] for key in series},
            instances=self._n_ecalls,
            agreeing=int((np.max(list(counts.values()), axis=0) >= _MIN_ROUNDS).sum()),
            agreement=f"calls of {self._ecall.name} made them in a loop",
            transitions=transitions,
            wasted_ns=(transitions - len(starts)) * self._costs.ocall_ns,
            remarks=["gather them in the enclave into one OCall, or make them hot"],
            details={"inside": self._ecall.name, "gap_ns": gap},
        )

    def _gaps_without_outliers(self, later: Ints) -> Ints:
        """Returns the gaps before the OCalls at the positions `later`, without the longest tenth.

        The caller takes their mean. A median could miss the work of a round with several OCalls,
        which may all lie in just one of its gaps.
        """
        gaps = np.sort(self._table.gaps(self._rows[later - 1], self._rows[later]))
        return gaps[: max(len(gaps) * 9 // 10, 1)]

    def reorders(self) -> Iterator[Pattern]:
        table, found = self._table, set[int]()
        for side, at_edge in (("start", self._is_first), ("end", np.roll(self._is_first, -1))):
            rows = self._rows[at_edge]
            for index, positions in grouped(self._functions[at_edge]):
                near = int(self._is_near_edge(rows[positions], side).sum())
                if near >= max(_MIN_CALLS, _USUALLY * self._n_ecalls) and index not in found:
                    found.add(index)
                    yield self._reorder(table.functions[index].name, side, near)

    def _is_near_edge(self, rows: Ints, side: str) -> Mask:
        """Returns which OCalls come at the very "start" or "end" of their ECall.

        The recorded distance includes half of the ECall's transition and half of the OCall's, so
        it is not zero even if the enclave does nothing in between.
        """
        table, parents = self._table, self._table.parent[rows]
        if side == "start":
            distance = table.start[rows].astype(np.int64) - table.delay[rows] - table.start[parents]
        else:
            distance = table.ends(parents) - table.ends(rows)
        edge = np.maximum(_EDGE_SHARE * table.duration[parents], self._costs.short_ns)
        near: Mask = (distance >= 0) & (distance <= edge)
        return near

    def _reorder(self, ocall: str, side: str, near: int) -> Pattern:
        ecall = self._ecall.name
        if side == "start":
            body, advice = f"{ocall} · …", "before the ECall, and pass its result in"
        else:
            body, advice = f"… · {ocall}", "after the ECall"
        return Pattern(
            kind="reorder",
            place=self._place,
            calls=[ocall, ecall],
            expression=f"{ecall} {{ {body} }}",
            formula="2",
            instances=self._n_ecalls,
            agreeing=near,
            agreement=f"calls of {ecall} made it at their very {side}",
            transitions=2 * near,
            wasted_ns=near * self._costs.ocall_ns,
            remarks=[f"the host could do the work of {ocall} {advice}"],
            details={"inside": ecall, "at": side},
        )
