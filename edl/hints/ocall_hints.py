"""Parses the hints that only an OCall can have, which say when its function may run."""

from dataclasses import dataclass

from callfold.edl.marshalling.layout import Signature
from callfold.tables import TomlTable, did_you_mean

OCALL_KEYS = ("posted", "late", "expect", "expect_if", "overwrites")


@dataclass(frozen=True)
class Expectation:
    """The result that an OCall has unless it fails."""

    result: int | str  # a constant, or the parameter whose value it returns
    guard: tuple[str, int] | None = None  # if set, only while that parameter has that value


@dataclass(frozen=True)
class OCallHints:
    is_posted: bool = False  # it may run at the enclave's next exit, on any thread
    is_late: bool = False  # it may even run after the host's own later work
    expectation: Expectation | None = None
    overwritten: tuple[str, ...] = ()  # its [in, out] buffers that it never reads


def parse_ocall_hints(table: TomlTable, ocall: Signature) -> OCallHints:
    """Parses those keys of a `[calls.NAME]` table."""
    is_late, expectation = table.get("late", bool, False), None
    if "expect" in table.data:
        expectation = parse_expectation(table, ocall, "expect", "expect_if")
    elif "expect_if" in table.data:
        table.fail("'expect_if' needs 'expect'")
    is_posted = table.get("posted", bool, False) or is_late
    return OCallHints(is_posted, is_late, expectation, parse_overwritten(table, ocall))


def parse_expectation(table: TomlTable, ocall: Signature, key: str, guard_key: str) -> Expectation:
    """Parses a result at `key`, and the condition at `guard_key` if there is one."""
    result: int | str
    if isinstance(table.data.get(key), str):
        result = _integer_parameter(table, ocall, table.get(key, str))
    else:
        result = _in_word(table, key)
    conditions = table.table(guard_key)
    if len(conditions.data) > 1:
        table.fail(f"'{guard_key}' can test one parameter at most")
    guards = [
        (_integer_parameter(table, ocall, name), _in_word(conditions, name))
        for name in conditions.data
    ]
    return Expectation(result, *guards)


def parse_overwritten(table: TomlTable, ocall: Signature) -> tuple[str, ...]:
    buffers = ((p.name, p.buffer) for p in ocall.parameters if p.buffer)
    fitting = [name for name, b in buffers if b.inward and b.outward and not b.terminated]
    for name in table.strings("overwrites"):
        if name not in fitting and not ocall.unknown:
            advice = did_you_mean(name, fitting)
            table.fail(f"'{name}' is no [in, out] buffer of {ocall.name} with a size{advice}")
    return table.strings("overwrites")


def _integer_parameter(table: TomlTable, ocall: Signature, name: str) -> str:
    integers = [p.name for p in ocall.parameters if p.kind in ("int", "uint") and p.size <= 8]
    if name not in integers and not ocall.unknown:
        table.fail(f"{ocall.name} has no integer parameter '{name}'{did_you_mean(name, integers)}")
    return name


def _in_word(table: TomlTable, key: str) -> int:
    number = table.get(key, int)
    if not -(1 << 63) <= number < 1 << 63:
        table.fail(f"'{key}' must fit in a signed number of 64 bits")
    return number
