"""Reads a bundle's steps, and checks them against an interface."""

import re

from callfold.edl import Layout, Signature
from callfold.store.plan.file.embedded_interface import ecall
from callfold.store.plan.plan import CallStep, ForEach, If, Step, StepOutput, Test
from callfold.tables import TomlTable, did_you_mean

_SOURCE = re.compile(
    r"(?P<previous>previous )?(?P<step>\w+)(?:\.(?P<buffer>\w+)(?P<element>\[\])?)?"
)
_TEST = re.compile(r"(\w+) *(==|!=|<|>=) *(-?\d{1,20})")
_MAX_DEPTH, _MAX_STEPS = 48, 4096


class StepReader:
    """Reads the steps of one bundle.

    A `scope` maps each label that a step may refer to (given by `as = "NAME"`) to the call that has
    the label.
    """

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._depth = self._steps = 0
        self._labels: set[str] = set()
        self._loops: list[list[TomlTable]] = []  # the bodies of the loops around the current step

    def read(self, parent: TomlTable, key: str, outer: dict[str, Signature]) -> tuple[Step, ...]:
        if self._depth > _MAX_DEPTH:
            parent.fail(f"steps nest more than {_MAX_DEPTH} deep")
        scope = dict(outer)
        self._depth += 1
        steps = tuple(self._step(table, scope) for table in parent.tables(key))
        self._depth -= 1
        if not steps:
            parent.fail(f"'{key}' needs at least one step")
        return steps

    def _step(self, table: TomlTable, scope: dict[str, Signature]) -> Step:
        self._steps += 1
        if self._steps > _MAX_STEPS:
            table.fail(f"a bundle has at most {_MAX_STEPS:,} steps")
        if "for_each" in table.data:
            table.allow("for_each", "do")
            count = table.get("for_each", str)
            counted_by = None if count == "host" else self._check_result(table, count, scope)
            self._loops.append(table.tables("do"))
            body = self.read(table, "do", scope)
            self._loops.pop()
            return ForEach(counted_by, body)
        if "if" in table.data:
            table.allow("if", "do")
            text, test = table.get("if", str), None
            if found := _TEST.fullmatch(text):
                test = Test(self._check_result(table, found[1], scope), found[2], int(found[3]))
            elif text != "host":
                table.fail('\'if\' must be "host", or a comparison such as "step != 0"')
            return If(test, self.read(table, "do", scope))

        signature = self._call(table)
        bindings = table.table("with")
        bindings.allow(*(parameter.name for parameter in signature.parameters))
        arguments = {name: self._source(bindings, name, signature, scope) for name in bindings.data}
        if label := table.get("as", str, ""):
            if label in self._labels or label == "host":
                table.fail(f"the name '{label}' is taken")
            self._labels.add(label)
            scope[label] = signature
        line, via = table.get("line", int, 0), table.get("via", str, "")
        return CallStep(signature.name, line, via, label, arguments)

    def _call(self, step: TomlTable) -> Signature:
        step.allow("call", "line", "via", "as", "with", "for_each", "if")
        return ecall(step, step.get("call", str), self._layout)

    def _check_result(self, table: TomlTable, label: str, scope: dict[str, Signature]) -> str:
        """Returns `label` if it names an earlier step that has a result."""
        if label not in scope:
            table.fail(f"no earlier step is named '{label}'{did_you_mean(label, scope)}")
        if scope[label].result is None:
            table.fail(f"{scope[label].name} has no result")
        return label

    def _source(
        self, table: TomlTable, name: str, consumer: Signature, scope: dict[str, Signature]
    ) -> StepOutput:
        """Reads where the parameter `name` of `consumer` gets its value from."""
        found = _SOURCE.fullmatch(table.get(name, str))
        if not found or (found["previous"] and found["buffer"]):
            table.fail(f"'{name}' must be STEP, STEP.BUFFER, STEP.BUFFER[] or previous STEP")
        source = StepOutput(
            step=found["step"],
            buffer=found["buffer"] or "",
            element=bool(found["element"]),
            previous=bool(found["previous"]),
        )
        if (source.previous or source.element) and not self._loops:
            table.fail(f"'{source}' is only possible inside for_each")
        if source.previous:
            # The previous round has also run the steps that come after this one in the loop.
            named = (step for step in self._loops[-1] if "as" in step.data)
            scope = {s.get("as", str): self._call(s) for s in named}
        parameter = consumer.parameter(name)
        assert parameter
        if bool(parameter.buffer) != (bool(source.buffer) and not source.element):
            table.fail(f"'{source}' does not suit '{name}': one is a buffer, and the other is not")
        if parameter.size > 8 or (parameter.buffer and parameter.buffer.outward):
            table.fail(f"'{name}' is an output or a large value, so only the host can supply it")
        if not source.buffer:
            self._check_result(table, source.step, scope)
            return source
        given = scope[source.step].parameter(source.buffer) if source.step in scope else None
        if not (given and given.buffer and given.buffer.outward):
            table.fail(f"no earlier step '{source.step}' fills a buffer '{source.buffer}'")
        return source
