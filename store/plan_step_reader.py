"""Reads a bundle's graph, and checks it against an interface."""

import re

from callfold.edl import Layout, Signature
from callfold.store.plan import CallStep, ForEach, If, Source, Step, Test
from callfold.store.plan_interface import ecall
from callfold.tables import Table, did_you_mean

_SOURCE = re.compile(r"(previous )?(\w+)(?:\.(\w+)(\[\])?)?")
_TEST = re.compile(r"(\w+) *(==|!=|<|>=) *(-?\d{1,20})")
_MAX_DEPTH, _MAX_STEPS = 48, 4096


class StepReader:
    """Reads one graph. A scope maps the labels that a step may use to their calls."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._depth = self._steps = 0
        self._labels: set[str] = set()
        self._loops: list[list[Table]] = []  # the bodies around the step being read

    def read(self, parent: Table, key: str, outer: dict[str, Signature]) -> tuple[Step, ...]:
        if self._depth > _MAX_DEPTH:
            parent.fail(f"steps nest more than {_MAX_DEPTH} deep")
        scope = dict(outer)
        self._depth += 1
        steps = tuple(self._step(table, scope) for table in parent.tables(key))
        self._depth -= 1
        if not steps:
            parent.fail(f"'{key}' needs at least one step")
        return steps

    def _step(self, table: Table, scope: dict[str, Signature]) -> Step:
        self._steps += 1
        if self._steps > _MAX_STEPS:
            table.fail(f"a bundle has at most {_MAX_STEPS:,} steps")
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

        signature = self._call(table)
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

    def _call(self, step: Table) -> Signature:
        step.allow("call", "line", "via", "as", "with", "for_each", "if")
        return ecall(step, step.get("call", str), self._layout)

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
            scope = {s.get("as", str): self._call(s) for s in named}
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
