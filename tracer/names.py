"""Names the calls, from the EDL or from symbols, and notices an EDL that does not fit."""

import hashlib
from collections.abc import Iterator, Mapping
from functools import cache

from callfold.edl import Layout
from callfold.store.trace_writer import Description, TraceWriter
from callfold.tracer.binary import Binary

_RUNTIME_ECALL = "hotcall_enter"
_TABLE_PREFIX = "ocall_table_"
_MAX_ECALLS = 1 << 16


def add_names(
    trace: TraceWriter, description: Description | None, binaries: Mapping[int, Binary]
) -> Iterator[str]:
    """Yields a warning for each enclave that the EDL does not describe."""
    inspect = cache(_inspect)
    for enclave, path, described in trace.enclaves():
        digest, bridges = inspect(path)
        layout = description.layout if description and described else None
        problem = _mismatch(layout, bridges) if layout else "the numbers of OCalls differ"
        if description and problem:
            trace.forget_interface(enclave)
            layout = None
            yield (
                f"{description.edl} does not describe {path or 'an enclave'} ({problem}), "
                "so its arguments are not in the trace"
            )

        ecalls = {number: names[0] for number, names in enumerate(bridges) if names}
        if layout:
            ecalls |= {number: call.name for number, call in enumerate(layout.ecalls)}
            ocalls = {number: call.name for number, call in enumerate(layout.ocalls)}
        else:
            ocalls = dict(_ocall_names(trace, enclave, binaries))
        trace.name_calls(enclave, "ecall", ecalls.items())
        trace.name_calls(enclave, "ocall", ocalls.items())
        entry = next((number for number, name in ecalls.items() if name == _RUNTIME_ECALL), None)
        trace.identify_enclave(enclave, digest, entry)


def _inspect(path: str) -> tuple[str, list[list[str]]]:
    """An enclave's digest, and the names that its symbols give each ECall; none if stripped."""
    binary = Binary.open(path)
    if binary is None:
        return "", []
    table = binary.addresses.get("g_ecall_table")
    count = min(binary.pointer_at(table), _MAX_ECALLS) if table else 0
    bridges = [binary.pointer_at((table or 0) + 8 + 16 * number) for number in range(count)]
    names = [
        [name[4:] for name in binary.function_names.get(bridge, []) if name.startswith("sgx_")]
        for bridge in bridges
    ]
    return hashlib.sha256(binary.data).hexdigest(), names


def _mismatch(layout: Layout, bridges: list[list[str]]) -> str | None:
    for number, (call, names) in enumerate(zip(layout.ecalls, bridges, strict=False)):
        if names and call.name not in names:
            return f"ECall {number} is {call.name} in the EDL, but {names[0]} in the enclave"
    if bridges and len(bridges) < len(layout.ecalls):
        return f"the EDL has {len(layout.ecalls)} ECalls, but the enclave has {len(bridges)}"
    return None


def _ocall_names(
    trace: TraceWriter, enclave: int, binaries: Mapping[int, Binary]
) -> Iterator[tuple[int, str]]:
    """A bridge is called `<stem>_<ocall>`, and its table `ocall_table_<stem>`."""
    for number, module, address in trace.ocall_bridges(enclave):
        if binary := binaries.get(module):
            tables = [name for name in binary.addresses if name.startswith(_TABLE_PREFIX)]
            for prefix in sorted((f"{name[len(_TABLE_PREFIX) :]}_" for name in tables), key=len):
                for name in binary.function_names.get(address - 1, []):
                    if name.startswith(prefix):
                        yield number, name.removeprefix(prefix)
