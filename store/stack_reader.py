"""Reads a trace's stacks, with the source and the control flow of their addresses."""

import json
import sqlite3
from collections import defaultdict
from pathlib import Path

from callfold.edl.layout import WORD_MASK
from callfold.store.stacks import CodeLoop, Frame, Site, Stack

_MAX_FRAMES = 2048  # of a stack, with those that are inlined
_MAX_LOOPS = 128  # around one address


class Stacks(dict[int | None, Stack]):
    """Builds each stack when a call first names it."""

    def __init__(self, db: sqlite3.Connection) -> None:
        rows = db.execute("SELECT id, parent, module, address FROM stacks")
        self._nodes = {key: (parent, (module, address)) for key, parent, module, address in rows}
        self._sites = _sites(db, {place for _, place in self._nodes.values()})

    def __missing__(self, key: int | None) -> Stack:
        sites, node, frames = [], key, 0
        while node is not None:
            node, place = self._nodes[node]
            sites.append(self._sites[place])
            frames += len(sites[-1].frames)
            if frames > _MAX_FRAMES:
                raise ValueError(f"a stack is circular, or has more than {_MAX_FRAMES:,} frames")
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
        own = tuple(frames.get((module, address), [unnamed]))
        around = tuple(
            CodeLoop(int(head), min(max(int(depth), 0), len(own) - 1), int(line))
            for head, depth, line in json.loads(loops)
        )
        if len(around) > _MAX_LOOPS:
            raise ValueError(f"an address lies in more than {_MAX_LOOPS} loops")
        following = frozenset(map(int, json.loads(reaches)))
        return Site(module, address, int(entry), own, around, following)

    return {place: site(*place) for place in places}
