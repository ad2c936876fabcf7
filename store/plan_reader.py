"""Reads a plan that may have been edited, and checks it against an interface."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from callfold.edl import Layout, Signature
from callfold.store.plan import (
    BASES,
    PLAN_VERSION,
    POLICIES,
    Bundle,
    CallStep,
    ForEach,
    If,
    Memo,
    Plan,
    Source,
    Step,
    Test,
)
from callfold.tables import Table, did_you_mean

_SOURCE = re.compile(r"(previous )?(\w+)(?:\.(\w+)(\[\])?)?")
_TEST = re.compile(r"(\w+) *(==|!=|<|>=) *(-?\d{1,20})")
_COMMON = (
    "id",
    "kind",
    "enabled",
    "basis",
    "function",
    "file",
    "line",
    "assumes",
    "transitions_saved",
)
_MAX_ENTRIES = 1 << 24


def read_plan(path: Path, layouts: Sequence[Layout]) -> Plan:
    """Read a plan that was made for one of `layouts`."""
    root = Table.read(path)
    if (version := root.get("version", int)) != PLAN_VERSION:
        root.fail(f"it has format {version}, and this callfold reads format {PLAN_VERSION}")
    root.allow("version", "interface", "suggestion")
    interface = root.get("interface", str)
    layout = next((layout for layout in layouts if layout.digest == interface), None)
    if layout is None:
        root.fail("it was made for another interface: run `callfold suggest` on this trace")
    suggestions: dict[int, Bundle | Memo] = {}
    for table in root.tables("suggestion"):
        suggestion = _suggestion(table, layout)
        if suggestions.setdefault(suggestion.id, suggestion) is not suggestion:
            table.fail(f"another suggestion has id {suggestion.id}")
    return Plan(interface, tuple(suggestions.values()))


def _suggestion(table: Table, layout: Layout) -> Bundle | Memo:
    is_bundle = _choice(table, "kind", (Bundle.kind, Memo.kind)) == Bundle.kind
    own = (
        ("steps", "max_pause_us") if is_bundle else ("call", "entries", "policy", "invalidated_by")
    )
    table.allow(*_COMMON, *own)
    common: dict[str, Any] = {
        "id": table.get("id", int),
        "enabled": table.get("enabled", bool, False),
        "basis": _choice(table, "basis", BASES, "observed"),
        "function": table.get("function", str, None if is_bundle else ""),
        "file": table.get("file", str, ""),
        "line": table.get("line", int, 0),
        "assumes": table.strings("assumes"),
        "transitions_saved": table.get("transitions_saved", int, 0),
    }
    if is_bundle:
        pause = table.get("max_pause_us", int, Bundle.max_pause_us)
        return Bundle(**common, steps=_Steps(layout).read(table, "steps", {}), max_pause_us=pause)
    entries = table.get("entries", int)
    if not 1 <= entries <= _MAX_ENTRIES:
        table.fail(f"'entries' must be from 1 to {_MAX_ENTRIES}")
    return Memo(
        **common,
        call=_ecall(table, table.get("call", str), layout).name,
        entries=entries,
        policy=_choice(table, "policy", POLICIES, Memo.policy),
        invalidated_by=tuple(
            _ecall(table, n, layout).name for n in table.strings("invalidated_by")
        ),
    )


def _choice(table: Table, key: str, choices: Sequence[str], default: str | None = None) -> str:
    value = table.get(key, str, default)
    if value not in choices:
        table.fail(f"'{key}' is '{value}', but must be one of: {', '.join(choices)}")
    return value


def _ecall(table: Table, name: str, layout: Layout) -> Signature:
    names = [call.name for call in layout.ecalls]
    if name not in names:
        table.fail(f"the interface has no ECall '{name}'{did_you_mean(name, names)}")
    return layout.by_name[name]


class _Steps:
    """Reads one graph. A scope maps the labels that a step may use to their calls."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._labels: set[str] = set()
        self._loops: list[list[Table]] = []  # the bodies around the step being read

    def read(self, parent: Table, key: str, outer: dict[str, Signature]) -> tuple[Step, ...]:
        scope = dict(outer)
        steps = tuple(self._step(table, scope) for table in parent.tables(key))
        if not steps:
            parent.fail(f"'{key}' needs at least one step")
        return steps

    def _step(self, table: Table, scope: dict[str, Signature]) -> Step:
        if "for_each" in table.data:
            table.allow("for_each", "do")
            count = table.get("for_each", str)
            counted_by = None if count == "host" else self._result(table, count, scope)
            self._loops.append(table.tables("do"))
            body = self.read(table, "do", scope)
            self._loops.pop()
            return ForEach(counted_by, body)
        if "if" in table.data:
            table.allow("if", "do")
            text, test = table.get("if", str), None
            if found := _TEST.fullmatch(text):
                test = Test(self._result(table, found[1], scope), found[2], int(found[3]))
            elif text != "host":
                table.fail('\'if\' must be "host", or a comparison such as "step != 0"')
            return If(test, self.read(table, "do", scope))

        table.allow("call", "line", "via", "as", "with", "for_each", "if")
        signature = _ecall(table, table.get("call", str), self._layout)
        wiring = table.table("with")
        wiring.allow(*(parameter.name for parameter in signature.parameters))
        arguments = {name: self._source(wiring, name, signature, scope) for name in wiring.data}
        if label := table.get("as", str, ""):
            if label in self._labels or label == "host":
                table.fail(f"the name '{label}' is taken")
            self._labels.add(label)
            scope[label] = signature
        line, via = table.get("line", int, 0), table.get("via", str, "")
        return CallStep(signature.name, line, via, label, arguments)

    def _result(self, table: Table, label: str, scope: dict[str, Signature]) -> str:
        if label not in scope:
            table.fail(f"no earlier step is named '{label}'{did_you_mean(label, scope)}")
        if scope[label].result is None:
            table.fail(f"{scope[label].name} has no result")
        return label

    def _source(
        self, table: Table, name: str, user: Signature, scope: dict[str, Signature]
    ) -> Source:
        found = _SOURCE.fullmatch(table.get(name, str))
        if not found or (found[1] and found[3]):
            table.fail(f"'{name}' must be STEP, STEP.BUFFER, STEP.BUFFER[] or previous STEP")
        source = Source(found[2], found[3] or "", bool(found[4]), bool(found[1]))
        if (source.previous or source.element) and not self._loops:
            table.fail(f"'{source}' is only possible inside for_each")
        if source.previous:
            named = (step for step in self._loops[-1] if "as" in step.data)
            scope = {s.get("as", str): _ecall(s, s.get("call", str), self._layout) for s in named}
        parameter = user.parameter(name)
        assert parameter
        if bool(parameter.buffer) != (bool(source.buffer) and not source.element):
            table.fail(f"'{source}' does not suit '{name}': one is a buffer, and the other is not")
        if parameter.size > 8 or (parameter.buffer and parameter.buffer.outward):
            table.fail(f"'{name}' is an output or a large value, so only the host can supply it")
        if not source.buffer:
            self._result(table, source.step, scope)
            return source
        given = scope[source.step].parameter(source.buffer) if source.step in scope else None
        if not (given and given.buffer and given.buffer.outward):
            table.fail(f"no earlier step '{source.step}' fills a buffer '{source.buffer}'")
        return source
