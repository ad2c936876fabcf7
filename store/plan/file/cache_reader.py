"""Reads a plan's invalidators, origins and prefetches, and checks them against an interface."""

import re
from collections.abc import Sequence
from typing import Any

from callfold.edl import Layout, Signature
from callfold.edl.hints.hints import held_type
from callfold.store.plan.caches import (
    RESULT,
    BoundedKey,
    Getter,
    Guard,
    Invalidator,
    Narrowing,
    Operand,
)
from callfold.store.plan.file.embedded_interface import ecall, is_number, named_field
from callfold.tables import TomlTable, did_you_mean

_GUARD = re.compile(r"(\S+?) *(==|!=|<|>=) *(-?\d{1,20})")
_LATEST = re.compile(r"latest +(\w+)(?: *([+-]) *(\d{1,9}))?")


def read_invalidators(
    parent: TomlTable, key: str, cached: Signature, layout: Layout
) -> tuple[Invalidator, ...]:
    """Reads the list `key`, each entry of which is a call's name or a table with conditions."""
    invalidators = []
    for index, entry in enumerate(parent.get(key, list, [])):
        data = entry if isinstance(entry, dict) else {"call": entry}
        table = parent.child(data, key, index)
        table.allow("call", "key", "value", "within")
        call, keys = ecall(table, table.get("call", str), layout), table.table("key")
        if RESULT in keys.data:
            keys.fail("to match the cached result, use 'value'")
        pairs = tuple(
            (_check_number(keys, name, cached), _check_number(keys, keys.get(name, str), call))
            for name in keys.data
        )
        if value := table.get("value", str, ""):
            _check_number(table, RESULT, cached)
            _check_number(table, value, call)
        by = Invalidator(call.name, pairs, value)
        invalidators.append(_bounded(table, by) if "within" in table.data else by)
    return tuple(invalidators)


def _bounded(table: TomlTable, by: Invalidator) -> Invalidator:
    """Returns the invalidator with its key limited to the range that `within` gives."""
    bounds = table.get("within", list)
    if len(by.key) != 1 or by.value or by.needs_result:
        table.fail("'within' needs a key of one parameter, and no 'value'")
    if list(map(type, bounds)) != [int, int] or not 0 <= bounds[0] <= bounds[1] < 1 << 63:
        table.fail("'within' must be two numbers that are not negative, the lesser first")
    return Invalidator(by.call, bounded=BoundedKey(*by.key[0], *bounds))


def read_origin(table: TomlTable, layout: Layout) -> dict[str, Any]:
    """Reads a `[[patch.origin]]` table, and returns the keyword arguments for its `Origin`."""
    creator = ecall(table, table.get("creator", str), layout)
    _check_number(table, RESULT, creator)

    def check_handle(where: TomlTable, name: str, call: Signature) -> str:
        given, created = named_field(call, _check_number(where, name, call)), creator.result
        if given and created and held_type(given) != held_type(created):
            where.fail(f"'{name}' of {call.name} is no {created.type}, as {creator.name} returns")
        return name

    def handles_by_call(key: str) -> dict[str, str]:
        calls = table.table(key)
        for call in (ecall(calls, name, layout) for name in calls.data):
            if call is creator:
                calls.fail(f"{call.name} is the creator itself")
            if key == "others":
                check_handle(calls, RESULT, call)
            if name := calls.get(call.name, str):
                check_handle(calls, _check_parameter(calls, name, call), call)
        return dict(calls.data)

    narrowings = []
    for entry in table.tables("narrows"):
        entry.allow("cached", "by", "handle", "key")
        cached, by = (ecall(entry, entry.get(key, str), layout) for key in ("cached", "by"))
        handle = check_handle(entry, _check_parameter(entry, entry.get("handle", str), by), by)
        keys = entry.table("key")
        pairs = tuple(
            (
                _check_number(keys, name, cached),
                _check_parameter(keys, keys.get(name, str), creator),
            )
            for name in keys.data
        )
        narrowings.append(Narrowing(cached.name, by.name, handle, pairs))
    lists = {key: handles_by_call(key) for key in ("others", "ends")}
    return {"creator": creator.name, **lists, "narrowings": tuple(narrowings)}


def _check_parameter(table: TomlTable, name: str, call: Signature) -> str:
    """Does the same as `_check_number`, but refuses RESULT."""
    if name == RESULT:
        table.fail(f"this takes a parameter of {call.name}, and not its result")
    return _check_number(table, name, call)


def signed_word(table: TomlTable, number: int) -> int:
    """Returns the number as a graph sees it, which is as a signed 64-bit word."""
    if not -(1 << 63) <= number < 1 << 64:
        table.fail("a number does not fit in 64 bits")
    return number - (1 << 64) if number >> 63 == 1 else number


def _check_number(table: TomlTable, name: str, call: Signature) -> str:
    """Returns `name` if that parameter of `call`, or RESULT, is an integer or a handle."""
    value = named_field(call, name)
    if value is None:
        advice = did_you_mean(name, [parameter.name for parameter in call.parameters])
        missing = "result" if name == RESULT else f"parameter '{name}'{advice}"
        table.fail(f"{call.name} has no {missing}")
    if not is_number(value):
        table.fail(f"'{name}' of {call.name} is neither an integer nor a handle")
    return name


def _may_be_size(operand: Operand) -> bool:
    return operand.kind == "constant" or (operand.kind == "latest" and not operand.number)


class PrefetchReader:
    """Reads the keys that a prefetch and a guess share. Only a guess has `watched` calls."""

    def __init__(self, table: TomlTable, layout: Layout, watched: Sequence[Signature] = ()) -> None:
        self._table, self._layout, self._watched = table, layout, watched
        self._trigger = ecall(table, table.get("after", str), layout)
        self._list = ""  # the name of the `for_each` list; empty until `fetch` has been read
        self._earlier: dict[str, Signature] = {}  # the getters read so far, which guards may test

    def read(self) -> dict[str, Any]:
        """Returns keyword arguments for a `Prefetch` or a `Guess`."""
        table = self._table
        count = self._operand(table, table.data["count"]) if "count" in table.data else None
        fetch = tuple(map(self._getter, table.tables("fetch")))
        if table.data.keys() & {"for_each", "do", "count"}:
            self._list = table.get("for_each", str)
            given = self._trigger.parameter(self._list)
            if not (
                given and given.buffer and given.buffer.outward and given.buffer.size in (4, 8)
            ):
                table.fail(
                    f"{self._trigger.name} fills no list '{self._list}' of 4- or 8-byte items"
                )
        do = tuple(map(self._getter, table.tables("do")))
        if not fetch and not do:
            table.fail("a prefetch needs a getter in 'fetch' or in 'do'")
        table.table("invalidated_by").allow(*self._earlier)
        return {
            "after": self._trigger.name,
            "fetch": fetch,
            "for_each": self._list,
            "count": count,
            "do": do,
        }

    def _getter(self, table: TomlTable) -> Getter:
        table.allow("call", "with", "if")
        call, bindings = ecall(table, table.get("call", str), self._layout), table.table("with")
        inputs = [p.name for p in call.parameters if not p.buffer or p.buffer.inward]
        bindings.allow(*inputs)
        arguments = {}
        for name in inputs:
            if _check_number(bindings, name, call) not in bindings.data:
                bindings.fail(f"'{name}' is missing")
            is_own_latest = not self._watched and bindings.data[name] == f"latest {name}"
            arguments[name] = (
                Operand("latest", name)
                if is_own_latest
                else self._operand(bindings, bindings.data[name])
            )
        for buffer in (parameter.buffer for parameter in call.parameters if parameter.buffer):
            extents = [name for name in (buffer.size, buffer.count) if isinstance(name, str)]
            if buffer.deep or not all(_may_be_size(arguments[name]) for name in extents):
                table.fail(
                    f"the outputs of {call.name} must be flat, and their sizes constant or latest"
                )
        guards = tuple(self._guard(table, text) for text in table.strings("if"))
        self._earlier[call.name] = call
        lists = self._table.table("invalidated_by")
        if call.name not in lists.data:
            # If the getter's name is misspelt, report that rather than the missing key.
            lists.allow(*(known.name for known in self._layout.ecalls))
        # The list is required, so that a forgotten list is not read as "nothing invalidates it".
        lists.get(call.name, list)
        invalidators = read_invalidators(lists, call.name, call, self._layout)
        keys = {name for by in invalidators for name in by.compared}
        for p in call.parameters:
            is_guessed = (
                self._watched and p.name in arguments and arguments[p.name].kind == "latest"
            )
            if is_guessed and (p.kind == "pointer" or p.name in keys):
                bindings.fail(
                    f"'{p.name}' picks what {call.name} looks at, so it cannot be guessed"
                )
        return Getter(call.name, arguments, guards, invalidators)

    def _guard(self, table: TomlTable, text: str) -> Guard:
        found = _GUARD.fullmatch(text)
        if not found:
            table.fail("'if' must list comparisons, such as \"return != 0\"")
        left, operator, right = found.groups()
        name = left.removesuffix("()")
        if not left.endswith("()"):
            operand = self._operand(table, name)
        elif name in self._earlier:
            _check_number(table, RESULT, self._earlier[name])
            operand = Operand("answer", name)
        else:
            table.fail(f"no earlier getter is '{name}'{did_you_mean(name, self._earlier)}")
        return Guard(operand, operator, signed_word(table, int(right)))

    def _operand(self, table: TomlTable, given: object) -> Operand:
        if type(given) is int:
            return Operand("constant", number=signed_word(table, given))
        if not isinstance(given, str):
            table.fail('a value must be a number, "return", "PARAMETER" or "LIST[]"')
        if self._watched and (found := _LATEST.fullmatch(given)):
            name, sign, step = found.groups()
            for call in self._watched:
                _check_parameter(table, name, call)
            return Operand("latest", name, int(sign + step) if sign else 0)
        if given.endswith("[]"):
            if not self._list or given[:-2] != self._list:
                table.fail(f"'{given}' is only possible in 'do', with for_each = \"{given[:-2]}\"")
            return Operand("element", self._list)
        _check_number(table, given, self._trigger)
        return Operand("result") if given == RESULT else Operand("argument", given)
