"""Takes a consecutive range of OCalls, for the analyses that compare their values."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from callfold.analyzer.dataflow.ocall_roles import filled_buffers
from callfold.analyzer.structure.ocall_structure import own_ocalls
from callfold.analyzer.structure.source_places import SourcePlaces
from callfold.arrays import rows_of
from callfold.store import Call, Frame
from callfold.store.trace.call_table import NONE, CallTable


@dataclass(frozen=True)
class OCallWindow:
    rows: dict[Call, int]  # the OCalls in order, each with its row in the table
    table: CallTable
    places: SourcePlaces

    def place(self, calls: Sequence[Call]) -> Frame:
        return self.places.usual_place(np.array([self.rows[call] for call in calls]))

    def ecall(self, calls: Sequence[Call]) -> str | None:
        """Names the ECall that made most of these calls. None stands for the enclave's threads."""
        table = self.table
        parents = table.parent[[self.rows[call] for call in calls]]
        made = Counter(table.function[parents[parents != NONE]].tolist())
        return table.functions[made.most_common(1)[0][0]].name if made else None

    def scale(self, call: Call) -> float:
        """Returns how many calls of this call's OCall the trace has for each in the window."""
        table, first, last = self.table, next(iter(self.rows)), next(reversed(self.rows))
        function = table.functions[table.canonical[table.function[self.rows[call]]]]
        rows = table.by_function[function]
        return len(rows) / int(((rows >= self.rows[first]) & (rows <= self.rows[last])).sum())


def take_window(table: CallTable, places: SourcePlaces, most: int | None) -> OCallWindow:
    """Returns all the OCalls, or `most` from the middle. It is empty if none fills a buffer."""
    loads = any(f.kind == "ocall" and filled_buffers(f) for f in table.by_function)
    rows = rows_of(own_ocalls(table) & loads)
    if most and len(rows) > most:
        rows = rows[(len(rows) - most) // 2 :][:most]
    return OCallWindow(dict(zip(table.at(rows), rows.tolist(), strict=True)), table, places)
