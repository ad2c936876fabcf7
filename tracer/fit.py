"""Whether an EDL describes a program and its enclave, by what their symbols give away."""

from functools import lru_cache

from callfold.edl import Layout
from callfold.tracer.binary import Binary

_TABLE_PREFIX = "ocall_table_"
_MAX_CALLS = 1 << 16

_open = lru_cache(maxsize=8)(Binary.open)


def mismatch(layout: Layout, program: str, table: int | None, enclave: str) -> str | None:
    """Why `layout` is not that of these files. None if nothing speaks against it."""
    bridges = ecall_names(enclave)
    for number, (call, names) in enumerate(zip(layout.ecalls, bridges, strict=False)):
        if names and call.name not in names:
            return f"ECall {number} is {call.name} in the EDL, but {names[0]} in the enclave"
    if bridges and len(bridges) < len(layout.ecalls):
        return f"the EDL has {len(layout.ecalls)} ECalls, but the enclave has {len(bridges)}"
    return None


def ecall_names(enclave: str) -> list[list[str]]:
    """The names that an enclave's symbols give each ECall; none if it is stripped."""
    binary = _open(enclave)
    table = binary and binary.addresses.get("g_ecall_table")
    if not binary or not table:
        return []
    count = min(binary.pointer_at(table), _MAX_CALLS)
    bridges = [binary.pointer_at(table + 8 + 16 * number) for number in range(count)]
    return [
        [name[4:] for name in binary.function_names.get(bridge, []) if name.startswith("sgx_")]
        for bridge in bridges
    ]


def ocall_names(program: str, table: int) -> dict[int, str]:
    """A bridge is called `<stem>_<ocall>`, and its table `ocall_table_<stem>`."""
    binary = _open(program)
    if binary is None:
        return {}
    names = {}
    for symbol, address in binary.addresses.items():
        if address == table and symbol.startswith(_TABLE_PREFIX):
            prefix = f"{symbol.removeprefix(_TABLE_PREFIX)}_"
            for number in range(min(binary.pointer_at(table), _MAX_CALLS)):
                for name in binary.function_names.get(
                    binary.pointer_at(table + 8 + 8 * number), []
                ):
                    if name.startswith(prefix):
                        names[number] = name.removeprefix(prefix)
    return names
