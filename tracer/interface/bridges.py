"""Names calls by the tables of bridges that edger8r puts into a program and its enclave."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache, wraps
from typing import ParamSpec, TypeVar

from callfold.tracer.elf.binary import Binary

P = ParamSpec("P")
T = TypeVar("T")

_TABLE_PREFIX = "ocall_table_"
_MAX_CALLS = 1 << 16


def default_on_error(nothing: Callable[[], T]) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Makes a function return `nothing()` instead of raising. A damaged file proves nothing about
    an interface, and pyelftools may raise any exception over one."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        @wraps(function)
        def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
            try:
                return function(*args, **kwargs)
            except Exception:
                return nothing()

        return guarded

    return decorate


@default_on_error(list[list[str]])
def ecall_names(enclave: str) -> list[list[str]]:
    """Returns the names that an enclave's symbols give each ECall, or [] if it is stripped."""
    binary = Binary.load(enclave)
    table = binary.addresses["g_ecall_table"]
    return [_names(binary, bridge, "sgx_") for bridge in _entries(binary, table, stride=16)]


@default_on_error(dict[int, str])
def ocall_names(program: str, table: int) -> dict[int, str]:
    """Returns the name that a program's symbols give each OCall of one table, by id."""
    bridges = ocall_bridges(Binary.load(program), table)
    return {number: names[0] for number, names in enumerate(bridges) if names}


def ocall_bridges(binary: Binary, table: int) -> list[list[str]]:
    """Returns the names of each OCall in a table. For `stem.edl`, edger8r calls the table
    `ocall_table_stem`, and the bridge of the OCall `f` `stem_f`."""
    stem = ocall_tables(binary).get(table)
    bridges = _entries(binary, table, stride=8) if stem else ()
    return [_names(binary, bridge, f"{stem}_") for bridge in bridges]


def _entries(binary: Binary, table: int, stride: int) -> Iterator[int]:
    for number in range(min(binary.pointer_at(table), _MAX_CALLS)):
        yield binary.pointer_at(table + 8 + stride * number)


def _names(binary: Binary, function: int, prefix: str) -> list[str]:
    names = binary.function_names.get(function, [])
    plain = map(_source_name, names)
    return [name.removeprefix(prefix) for name in plain if name.startswith(prefix)]


def _source_name(symbol: str) -> str:
    """Drops the suffix that link-time optimisation adds, as in `name.lto_priv.0`, and the mangling
    that a static name gets if the proxies are compiled as C++."""
    if mangled := re.fullmatch(r"_ZL(\d+)(.*)", symbol):
        return mangled[2][: int(mangled[1])]
    return symbol.partition(".")[0]


@lru_cache(maxsize=4)
def ocall_tables(binary: Binary) -> dict[int, str]:
    """Maps the address of each OCall table to the stem of its EDL's file name."""
    return {
        address: _source_name(name).removeprefix(_TABLE_PREFIX)
        for name, address in binary.symbols()
        if _TABLE_PREFIX in name and _source_name(name).startswith(_TABLE_PREFIX)
    }
