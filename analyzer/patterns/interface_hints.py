"""Finds how an enclave's EDL could be narrower, if the trace shows all that the program does."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from callfold.arrays import paired
from callfold.edl import Layout
from callfold.store import Enclave, Trace
from callfold.store.trace.call_table import NONE
from callfold.store.trace.calls import is_synchronisation


@dataclass(frozen=True)
class InterfaceHints:
    enclave: str  # the path of the enclave's file
    could_be_private: list[str]  # ECalls that were made only from inside OCalls
    # For each OCall, the ECalls that were made inside it, if its `allow` list says otherwise.
    narrowest_allow: dict[str, list[str]]
    user_check: dict[str, list[str]]  # by call: the pointers that no bridge checks or copies
    never_used: list[str]


def interface_hints(trace: Trace, given: Layout | None = None) -> Iterator[InterfaceHints]:
    """Yields the hints for each enclave file.

    If the trace has no EDL for an enclave, `given` is used, provided that it declares at least one
    of the enclave's recorded calls.
    """
    table = trace.table
    nested = np.flatnonzero(table.where(lambda f: f.kind == "ecall") & (table.parent != NONE))
    pairs, _ = paired(
        table.function[table.parent[nested]], table.function[nested], len(table.functions)
    )
    for enclave in {f.enclave.identity: f.enclave for f in table.by_function}.values():
        called = {f.name: f for f in table.by_function if f.enclave.identity == enclave.identity}
        layout = enclave.layout
        if not layout and given and given.by_name.keys() & called:
            layout = given
        inside = defaultdict(set)
        for ocall, ecall in ((table.functions[a], table.functions[b]) for a, b in pairs):
            if ocall.enclave.identity == ecall.enclave.identity == enclave.identity:
                inside[ocall.name].add(ecall.name)
        declared = layout.by_name if layout else {}
        private = [
            name
            for name in sorted(set().union(*inside.values()))
            if (name not in declared or declared[name].public)
            and (table.parent_id[table.by_function[called[name]]] != NONE).all()
        ]
        allows = {name: call.allows for name, call in declared.items() if name in called}
        unused = [name for name in declared or _named_calls(trace, enclave) if name not in called]
        yield InterfaceHints(
            enclave.path,
            private,
            {
                name: sorted(inside[name])
                for name in sorted({*inside, *filter(allows.get, allows)})
                if inside[name] != set(allows.get(name) or ())
            },
            _user_check_pointers(layout),
            [name for name in unused if not _is_library_call(name)],
        )


def _named_calls(trace: Trace, enclave: Enclave) -> list[str]:
    """Returns the calls that the trace names. An imported trace also names those never made."""
    return list(
        dict.fromkeys(f.name for f in trace.functions if f.enclave.identity == enclave.identity)
    )


def _user_check_pointers(layout: Layout | None) -> dict[str, list[str]]:
    found = {
        name: [
            p.name
            for p in call.parameters
            if p.kind == "pointer" and not (p.buffer and p.buffer.copied)
        ]
        for name, call in (layout.by_name.items() if layout else ())
        if not _is_library_call(name)
    }
    return {name: pointers for name, pointers in found.items() if pointers}


def _is_library_call(name: str) -> bool:
    """Returns whether a call comes from the SDK or the runtime, so that the user must keep it."""
    return is_synchronisation(name) or name.startswith(
        ("hotcall_", "sgx_oc_cpuidex", "pthread_create_ocall")
    )
