"""Reads a trace's stacks, with the source and the control flow of their addresses."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Mapping
from itertools import dropwhile, takewhile
from pathlib import Path

from callfold.edl.marshalling.layout import WORD_MASK
from callfold.store.trace.frame_owners import (
    EnclaveOwners,
    ModuleOwners,
    calls_cgo_stubs,
    is_c_library,
    leaves_enclave,
)
from callfold.store.trace.stacks import CodeLoop, Frame, Owner, Site, Stack

_MAX_FRAMES = 2048  # in one stack, counting inlined frames
_MAX_LOOPS = 128  # the most loops that may enclose one address

_Place = tuple[int, int]  # a module and an address in it
_Nodes = Mapping[int, tuple[int | None, _Place]]  # maps a stack node's id to its parent and place


class Stacks(dict[int | None, Stack]):
    """Maps a stack's id to its `Stack`, which is built on first use. None gives an empty stack."""

    def __init__(self, db: sqlite3.Connection) -> None:
        rows = db.execute("SELECT id, parent, module, address FROM stacks")
        self._nodes = {key: (parent, (module, address)) for key, parent, module, address in rows}
        rows = db.execute(
            "SELECT id FROM modules WHERE path IN (SELECT nullif(path, '') FROM enclaves)"
        )
        self._enclaves = {key for (key,) in rows}
        self._sites = _sites(db, self._nodes, self._enclaves)
        self._in_enclave: dict[tuple[Site, ...], Stack] = {}

    def __missing__(self, key: int | None) -> Stack:
        sites, node, frames = [], key, 0
        while node is not None:
            node, place = self._nodes[node]
            sites.append(self._sites[place])
            frames += len(sites[-1].frames)
            if frames > _MAX_FRAMES:
                raise ValueError(f"a stack is circular, or has more than {_MAX_FRAMES:,} frames")
        outside = tuple(site for site in reversed(sites) if not self._is_in_enclave(site))
        # After the bridge of an OCall come the frames that made it.
        inside = _between_crossings(list(takewhile(self._is_in_enclave, sites[1:])))
        in_enclave = self._in_enclave.setdefault(inside, Stack(inside))
        self[key] = Stack(outside, in_enclave if in_enclave.user_frames else None)
        return self[key]

    def _is_in_enclave(self, site: Site) -> bool:
        return site.module in self._enclaves


def _between_crossings(sites: list[Site]) -> tuple[Site, ...]:
    """Returns an enclave's sites between the ECall's bridge and the OCall's proxy, outermost first.

    `sites` begins with the innermost. The runtime's static functions lie beyond those two, and
    without debug information nothing else would tell them from the user's.
    """

    def is_crossing(site: Site) -> bool:
        return set(site.owners) == {Owner.CALLFOLD}

    exits = (n for n, site in enumerate(sites) if leaves_enclave(site.frames[-1]))
    above_proxy = dropwhile(is_crossing, sites[max(exits, default=0) :])
    return tuple(takewhile(lambda site: not is_crossing(site), above_proxy))[::-1]


def _sites(db: sqlite3.Connection, nodes: _Nodes, enclaves: Collection[int]) -> dict[_Place, Site]:
    modules = dict(db.execute("SELECT id, ifnull(CAST(path AS TEXT), '') FROM modules"))
    frames, in_module = defaultdict(list), defaultdict(list)
    for module, address, *frame in db.execute(
        "SELECT module, address, ifnull(CAST(function AS TEXT), ''),"
        " ifnull(CAST(file AS TEXT), ''), CAST(line AS INTEGER)"
        " FROM frames ORDER BY module, address, depth"
    ):
        frames[module, address].append(Frame(*frame))
        in_module[module].append(Frame(*frame))
    rows = db.execute("SELECT module, address, entry, loops, reaches FROM sites")
    flow = {(module, address): rest for module, address, *rest in rows}
    module_owners = {key: ModuleOwners(path, in_module[key]) for key, path in modules.items()}
    rows = db.execute("SELECT CAST(name AS TEXT) FROM functions WHERE kind = 'ocall'")
    ocalls = {name for (name,) in rows}
    module_owners |= {key: EnclaveOwners(modules[key], in_module[key], ocalls) for key in enclaves}
    stubs = _entry_points(nodes, modules) | _cgo_stubs(nodes, frames)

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
        owners = tuple(map(module_owners[module].of, own))
        if (module, address) in stubs and owners == (Owner.USER,) and not own[0].line:
            owners = (Owner.LIBRARY,)
        return Site(module, address, int(entry), own, around, following, owners)

    return {place: site(*place) for place in {place for _, place in nodes.values()}}


def _entry_points(nodes: _Nodes, modules: Mapping[int, str]) -> set[_Place]:
    """Finds the outermost frames that call into the C library, such as `_start`.

    That start-up code belongs to the C library, but it is linked into the program and may have no
    symbol there.
    """
    libc = {key for key, path in modules.items() if is_c_library(path)}
    callers = {parent for parent, (module, _) in nodes.values() if module in libc}
    return {place for key, (parent, place) in nodes.items() if parent is None and key in callers}


def _cgo_stubs(nodes: _Nodes, frames: Mapping[_Place, list[Frame]]) -> set[_Place]:
    """Finds the frames that Go's runtime calls through cgo within its own module.

    They are generated C stubs, which have no symbol in a stripped program.
    """
    cgo_calls = {place for place, own in frames.items() if calls_cgo_stubs(own[-1])}
    caller_modules: dict[int | None, int] = {
        key: module
        for key, (_, (module, address)) in nodes.items()
        if (module, address) in cgo_calls
    }
    return {
        (module, address)
        for parent, (module, address) in nodes.values()
        if caller_modules.get(parent) == module
    }
