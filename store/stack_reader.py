"""Reads a trace's stacks, with the source and the control flow of their addresses."""

import json
import sqlite3
from collections import defaultdict
from pathlib import Path

from callfold.edl.layout import WORD_MASK
from callfold.store.stacks import CodeLoop, Frame, Site, Stack

_MAX_STACK_DEPTH = 100_000


class Stacks(dict[int | None, Stack]):
    """Builds each stack when a call first names it."""

    def __init__(self, db: sqlite3.Connection) -> None:
        rows = db.execute("SELECT id, parent, module, address FROM stacks")
        self._nodes = {key: (parent, (module, address)) for key, parent, module, address in rows}
        self._sites = _sites(db, {place for _, place in self._nodes.values()})

    def __missing__(self, key: int | None) -> Stack:
        sites, node = [], key
        while node is not None:
            node, place = self._nodes[node]
            sites.append(self._sites[place])
            if len(sites) > _MAX_STACK_DEPTH:
                raise ValueError("a stack has no end")
        self[key] = Stack(tuple(reversed(sites)))
        return self[key]


def _sites(db: sqlite3.Connection, places: set[tuple[int, int]]) -> dict[tuple[int, int], Site]:
    modules = dict(db.execute("SELECT id, path FROM modules"))
    frames = defaultdict(list)
    for module, address, *frame in db.execute(
        "SELECT module, address, CAST(function AS TEXT), CAST(file AS TEXT), CAST(line AS INTEGER)"
        " FROM frames ORDER BY module, address, depth"
    ):
        frames[module, address].append(Frame(*frame))
    rows = db.execute("SELECT module, address, entry, loops, reaches FROM sites")
    flow = {(module, address): rest for module, address, *rest in rows}

    def site(module: int, address: int) -> Site:
        entry, loops, reaches = flow.get((module, address), (address, "[]", "[]"))
        unnamed = Frame(f"{Path(modules[module]).name}+{address & WORD_MASK:#x}")
        return Site(
            module,
            address,
            entry,
            tuple(frames.get((module, address), [unnamed])),
            tuple(CodeLoop(*map(int, loop)) for loop in json.loads(loops)),
            frozenset(json.loads(reaches)),
        )

    return {place: site(*place) for place in places}
