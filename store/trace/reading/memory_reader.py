"""Reads a trace's working sets and asynchronous exits. An older trace may lack any part of them."""

import json
import sqlite3
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from callfold.store.trace.call_table import CallTable
from callfold.store.trace.calls import Enclave
from callfold.store.trace.memory_use import ExitCauses, MemoryUse, PageSample
from callfold.store.trace.selection import Selection

_MAX_AMOUNT = 1 << 56


def read_memory(
    db: sqlite3.Connection,
    tables: Collection[str],
    meta: Mapping[str, Any],
    enclaves: Mapping[int, Enclave],
    calls: CallTable,
    selection: Selection,
) -> MemoryUse:
    """Reads the exits' causes, and the working-set samples that overlap the selected time."""
    window = meta.get("working_set_window_ns")
    samples = _samples(db, enclaves) if "working_sets" in tables else []
    if samples and window is None:
        raise ValueError("its working sets have no window")
    if not isinstance(unmeasured := json.loads(meta.get("working_set_unmeasured", "[]")), list):
        raise ValueError("its reasons for missing working sets are not a list")
    counts_exits = bool(meta.get("exits_counted"))
    return MemoryUse(
        window_ns=None if window is None else _amount(window),
        samples=[
            sample
            for sample in samples
            if sample.end >= selection.start * 1e9 and sample.start <= selection.end * 1e9
        ],
        unmeasured=list(map(str, unmeasured)),
        counts_exits=counts_exits,
        exit_causes=_exit_causes(db, calls, bool(meta["complete"])) if counts_exits else {},
    )


def _samples(db: sqlite3.Connection, enclaves: Mapping[int, Enclave]) -> list[PageSample]:
    rows = db.execute(
        "SELECT enclave, pid, start, duration, touched_bytes, huge_bytes FROM working_sets"
        " ORDER BY start"
    )
    return [PageSample(enclaves[enclave], *map(_amount, numbers)) for enclave, *numbers in rows]


def _exit_causes(
    db: sqlite3.Connection, calls: CallTable, is_complete: bool
) -> dict[int, ExitCauses]:
    rows = db.execute("SELECT call, page_faults, preemptions FROM exits").fetchall()
    is_known = np.isin(np.array([int(row[0]) for row in rows], np.int64), calls.id)
    # A trace that is still growing may have gained exits since its calls were read.
    if is_complete and not is_known.all():
        raise ValueError("an exit names no call")
    return {
        int(call): ExitCauses(_amount(faults), _amount(preemptions))
        for (call, faults, preemptions), known in zip(rows, is_known.tolist(), strict=True)
        if known
    }


def _amount(value: str | int) -> int:
    if not 0 <= int(value) <= _MAX_AMOUNT:
        raise ValueError(f"a working set or a count of exits holds the number {value}")
    return int(value)
