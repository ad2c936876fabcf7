"""How an enclave's interface could be narrower, if the trace shows all that the program does."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from callfold.edl import Layout
from callfold.store import Enclave, Trace
from callfold.store.arrays import paired
from callfold.store.calls import is_synchronisation
from callfold.store.table import NONE


@dataclass(frozen=True)
class InterfaceHints:
    enclave: str  # its file
    could_be_private: list[str]  # ECalls that were made only from inside OCalls
    narrowest_allow: dict[str, list[str]]  # by OCall, where it is not what the EDL says
    user_check: dict[str, list[str]]  # by call: the pointers that no bridge checks or copies
    never_used: list[str]


def interface_hints(trace: Trace, given: Layout | None = None) -> Iterator[InterfaceHints]:
    """`given` describes those enclaves for which the trace has no EDL, and whose calls it names."""
    table = trace.table
    nested = np.flatnonzero(table.where(lambda f: f.kind == "ecall") & (table.parent != NONE))
    pairs, _ = paired(
        table.function[table.parent[nested]], table.function[nested], len(table.functions)
    )
    for enclave in {f.enclave.identity: f.enclave for f in table.by_function}.values():
        called = {f.name: f for f in table.by_function if f.enclave.identity == enclave.identity}
        layout = enclave.layout or (given if given and given.by_name.keys() & called else None)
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
        unused = [name for name in declared or _known(trace, enclave) if name not in called]
        yield InterfaceHints(
            enclave.path,
            private,
            {
                name: sorted(inside[name])
                for name in sorted({*inside, *filter(allows.get, allows)})
                if inside[name] != set(allows.get(name) or ())
            },
            _unchecked(layout),
            [name for name in unused if not _is_a_librarys(name)],
        )


def _known(trace: Trace, enclave: Enclave) -> list[str]:
    """An imported trace names the calls that were never made, too."""
    return list(
        dict.fromkeys(f.name for f in trace.functions if f.enclave.identity == enclave.identity)
    )


def _unchecked(layout: Layout | None) -> dict[str, list[str]]:
    found = {
        name: [
            p.name
            for p in call.parameters
            if p.kind == "pointer" and not (p.buffer and p.buffer.copied)
        ]
        for name, call in (layout.by_name.items() if layout else ())
        if not _is_a_librarys(name)
    }
    return {name: pointers for name, pointers in found.items() if pointers}


def _is_a_librarys(name: str) -> bool:
    """Imported from the SDK or the runtime, and so not the author's to remove."""
    return is_synchronisation(name) or name.startswith(
        ("hotcall_", "sgx_oc_cpuidex", "pthread_create_ocall")
    )
