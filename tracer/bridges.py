"""Names calls by the tables of bridges that edger8r puts into a program and its enclave."""

from collections.abc import Callable, Iterator
from functools import lru_cache, wraps
from typing import ParamSpec, TypeVar

from callfold.tracer.binary import Binary

P = ParamSpec("P")
T = TypeVar("T")

_TABLE_PREFIX = "ocall_table_"
_MAX_CALLS = 1 << 16


def or_else(nothing: Callable[[], T]) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """A damaged file is no evidence, and pyelftools may raise anything over one."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        @wraps(function)
        def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
            try:
                return function(*args, **kwargs)
            except Exception:
                return nothing()

        return guarded

    return decorate


@or_else(list[list[str]])
def ecall_names(enclave: str) -> list[list[str]]:
    """The names that an enclave's symbols give each ECall; none if it is stripped."""
    binary = Binary.load(enclave)
    table = binary.addresses["g_ecall_table"]
    return [_names(binary, bridge, "sgx_") for bridge in _entries(binary, table, stride=16)]


@or_else(dict[int, str])
def ocall_names(program: str, table: int) -> dict[int, str]:
    """The name that a program's symbols give each OCall of one table."""
    bridges = ocall_bridges(Binary.load(program), table)
    return {number: names[0] for number, names in enumerate(bridges) if names}


def ocall_bridges(binary: Binary, table: int) -> list[list[str]]:
    """A bridge is called `<stem>_<ocall>`, and its table `ocall_table_<stem>`."""
    stem = ocall_tables(binary).get(table)
    bridges = _entries(binary, table, stride=8) if stem else ()
    return [_names(binary, bridge, f"{stem}_") for bridge in bridges]


def _entries(binary: Binary, table: int, stride: int) -> Iterator[int]:
    for number in range(min(binary.pointer_at(table), _MAX_CALLS)):
        yield binary.pointer_at(table + 8 + stride * number)


def _names(binary: Binary, function: int, prefix: str) -> list[str]:
    names = binary.function_names.get(function, [])
    return [_unadorned(name).removeprefix(prefix) for name in names if name.startswith(prefix)]


def _unadorned(symbol: str) -> str:
    """Link-time optimisation renames a static symbol to `name.lto_priv.0`."""
    return symbol.partition(".")[0]


@lru_cache(maxsize=4)
def ocall_tables(binary: Binary) -> dict[int, str]:
    """The stem of the EDL behind each OCall table."""
    return {
        address: _unadorned(name).removeprefix(_TABLE_PREFIX)
        for name, address in binary.symbols()
        if name.startswith(_TABLE_PREFIX)
    }
