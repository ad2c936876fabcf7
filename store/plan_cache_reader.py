"""Reads a plan's invalidators and prefetches, and checks them against an interface."""

import re
from collections.abc import Sequence
from typing import Any

from callfold.edl import Layout, Signature
from callfold.edl.hints import held_type
from callfold.store.plan_caches import RESULT, Getter, Guard, Invalidator, Narrowing, Operand
from callfold.store.plan_interface import ecall, is_number, named_field
from callfold.tables import Table, did_you_mean

_GUARD = re.compile(r"(\S+?) *(==|!=|<|>=) *(-?\d{1,20})")
_LATEST = re.compile(r"latest +(\w+)(?: *([+-]) *(\d{1,9}))?")


def read_invalidators(
    parent: Table, key: str, cached: Signature, layout: Layout
) -> tuple[Invalidator, ...]:
    invalidators = []
    for index, entry in enumerate(parent.get(key, list, [])):
        data = entry if isinstance(entry, dict) else {"call": entry}
        table = parent.child(data, key, index)
        table.allow("call", "key", "value")
        call, keys = ecall(table, table.get("call", str), layout), table.table("key")
        if RESULT in keys.data:
            keys.fail("to match the cached result, use 'value'")
        pairs = tuple(
            (_number(keys, name, cached), _number(keys, keys.get(name, str), call))
            for name in keys.data
        )
        if value := table.get("value", str, ""):
            _number(table, RESULT, cached)
            _number(table, value, call)
        invalidators.append(Invalidator(call.name, pairs, value))
    return tuple(invalidators)


def read_origin(table: Table, layout: Layout) -> dict[str, Any]:
    creator = ecall(table, table.get("creator", str), layout)
    _number(table, RESULT, creator)

    def check_handle(where: Table, name: str, call: Signature) -> str:
        own, made = named_field(call, _number(where, name, call)), creator.result
        if own and made and held_type(own) != held_type(made):
            where.fail(f"'{name}' of {call.name} is no {made.type}, as {creator.name} returns")
        return name

    def handles_by_call(key: str) -> dict[str, str]:
        calls = table.table(key)
        for call in (ecall(calls, name, layout) for name in calls.data):
            if call is creator:
                calls.fail(f"{call.name} is the creator itself")
            if key == "others":
                check_handle(calls, RESULT, call)
            if name := calls.get(call.name, str):
                check_handle(calls, _parameter(calls, name, call), call)
        return dict(calls.data)

    narrowings = []
    for entry in table.tables("narrows"):
        entry.allow("cached", "by", "handle", "key")
        cached, by = (ecall(entry, entry.get(key, str), layout) for key in ("cached", "by"))
        handle = check_handle(entry, _parameter(entry, entry.get("handle", str), by), by)
        keys = entry.table("key")
        pairs = tuple(
            (_number(keys, name, cached), _parameter(keys, keys.get(name, str), creator))
            for name in keys.data
        )
        narrowings.append(Narrowing(cached.name, by.name, handle, pairs))
    lists = {key: handles_by_call(key) for key in ("others", "ends")}
    return {"creator": creator.name, **lists, "narrowings": tuple(narrowings)}


def _parameter(table: Table, name: str, call: Signature) -> str:
    if name == RESULT:
        table.fail(f"this takes a parameter of {call.name}, and not its result")
    return _number(table, name, call)


def word(table: Table, number: int) -> int:
    """As a graph sees it: 64 bits, signed."""
    if not -(1 << 63) <= number < 1 << 64:
        table.fail("a number does not fit in 64 bits")
    return number - (1 << 64) if number >> 63 == 1 else number


def _number(table: Table, name: str, call: Signature) -> str:
    value = named_field(call, name)
    if value is None:
        advice = did_you_mean(name, [parameter.name for parameter in call.parameters])
        missing = "result" if name == RESULT else f"parameter '{name}'{advice}"
        table.fail(f"{call.name} has no {missing}")
    if not is_number(value):
        table.fail(f"'{name}' of {call.name} is neither an integer nor a handle")
    return name


class PrefetchReader:
    def __init__(self, table: Table, layout: Layout, watched: Sequence[Signature] = ()) -> None:
        self._table, self._layout, self._watched = table, layout, watched
        self._trigger = ecall(table, table.get("after", str), layout)
        self._list = ""  # while the getters of its elements are read
        self._earlier: dict[str, Signature] = {}

    def read(self) -> dict[str, Any]:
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

    def _getter(self, table: Table) -> Getter:
        table.allow("call", "with", "if")
        call, wiring = ecall(table, table.get("call", str), self._layout), table.table("with")
        inputs = [p.name for p in call.parameters if not p.buffer or p.buffer.inward]
        wiring.allow(*inputs)
        arguments = {}
        for name in inputs:
            if _number(wiring, name, call) not in wiring.data:
                wiring.fail(f"'{name}' is missing")
            arguments[name] = self._operand(wiring, wiring.data[name])
        for buffer in (parameter.buffer for parameter in call.parameters if parameter.buffer):
            extents = [name for name in (buffer.size, buffer.count) if isinstance(name, str)]
            if buffer.deep or any(arguments[name].kind != "constant" for name in extents):
                table.fail(f"the outputs of {call.name} must be flat, and of a constant size")
        guards = tuple(self._guard(table, text) for text in table.strings("if"))
        self._earlier[call.name] = call
        lists = self._table.table("invalidated_by")
        if call.name not in lists.data:  # it may be misspelt
            lists.allow(*(known.name for known in self._layout.ecalls))
        lists.get(call.name, list)  # leaving it out must not pass for "nothing"
        invalidators = read_invalidators(lists, call.name, call, self._layout)
        keys = {name for by in invalidators for name in by.compared}
        for p in call.parameters:
            is_guessed = p.name in arguments and arguments[p.name].kind == "latest"
            if is_guessed and (p.kind == "pointer" or p.name in keys):
                wiring.fail(f"'{p.name}' picks what {call.name} looks at, so it cannot be guessed")
        return Getter(call.name, arguments, guards, invalidators)

    def _guard(self, table: Table, text: str) -> Guard:
        found = _GUARD.fullmatch(text)
        if not found:
            table.fail("'if' must list comparisons, such as \"return != 0\"")
        if (name := found[1].removesuffix("()")) == found[1]:
            operand = self._operand(table, name)
        elif name in self._earlier:
            _number(table, RESULT, self._earlier[name])
            operand = Operand("answer", name)
        else:
            table.fail(f"no earlier getter is '{name}'{did_you_mean(name, self._earlier)}")
        return Guard(operand, found[2], word(table, int(found[3])))

    def _operand(self, table: Table, given: object) -> Operand:
        if type(given) is int:
            return Operand("constant", number=word(table, given))
        if not isinstance(given, str):
            table.fail('a value must be a number, "return", "PARAMETER" or "LIST[]"')
        if self._watched and (found := _LATEST.fullmatch(given)):
            for call in self._watched:
                _parameter(table, found[1], call)
            return Operand("latest", found[1], int(f"{found[2]}{found[3]}") if found[2] else 0)
        if given.endswith("[]"):
            if not self._list or given[:-2] != self._list:
                table.fail(f"'{given}' is only possible in 'do', with for_each = \"{given[:-2]}\"")
            return Operand("element", self._list)
        _number(table, given, self._trigger)
        return Operand("result") if given == RESULT else Operand("argument", given)
