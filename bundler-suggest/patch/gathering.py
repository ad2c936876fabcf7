"""The host's code that works out a graph's rounds, on a copy of the loop's header."""

import re
from collections.abc import Iterator

from callfold.suggest.patch import values
from callfold.suggest.patch.accessors import Accessors
from callfold.suggest.patch.bundles import Ahead
from callfold.suggest.patch.graphs import Column
from callfold.suggest.patch.loops import Loop
from callfold.suggest.patch.nodes import BOOL, CType, DeclinedError
from callfold.suggest.patch.style import Line, declaration, indented
from callfold.suggest.patch.values import Value


class Gathering:
    def __init__(self, ahead: Ahead, name: str) -> None:
        self._ahead, self._name, self._text = ahead, name, ahead.site.function.text
        self.accessors = Accessors(name)
        self.eid = self._print(ahead.eid) if ahead.eid else "HOTCALL_GATED"
        self.lines, self._notes = list[Line](), list[Line]()
        if ahead.loop and ahead.eid and values.hazards(ahead.eid):  # there may be no round
            noted = self._fresh(f"{name}_eid")
            self.lines, self._notes = (
                [(0, f"uint64_t {noted} = 0;")],
                [(0, f"{noted} = {self.eid};")],
            )
            self.eid = noted
        self.lines += self._loop(ahead.loop) if ahead.loop else _block(list(self._gather()))

    def _loop(self, loop: Loop) -> Iterator[Line]:
        header = self._text[self._ahead.site.statements[0].span[0] : loop.block.span[0]].rstrip()
        if re.search(r"^\s*#|//", header, re.M):
            raise DeclinedError("the loop's header holds a directive or a line comment")
        advance = [(1, f"{self._text[slice(*each.span)]};") for each in loop.advance]
        body = list(self._round())
        used = set(re.findall(r"\w+", " ".join(text for _, text in body)))
        written = set(re.findall(r"\w+", header))
        body[:0] = [(0, f"(void){name};") for name in loop.unread if name in written - used]
        lines = [(0, f"{header} {{"), *indented(body), *advance, (0, "}")]
        for variable in reversed(loop.restored):
            saved = self._fresh(f"first_{variable.name}")
            ctype = variable.type.spelling
            ctype = f"__typeof__({variable.name})" if "(" in ctype else ctype
            lines.insert(0, (0, f"{declaration(ctype, saved)} = {variable.name};"))
            lines.append((0, f"{variable.name} = {saved};"))
        yield from _block(lines) if loop.restored else lines

    def _round(self) -> Iterator[Line]:
        each = self._ahead.round
        for test in each.breaks:
            yield from self._if(test, [(0, "break;")])
        lines = [*self._notes, *self._gather()]
        enough = [Value("name", BOOL, "HOTCALL_HAS_ENOUGH")] * self._ahead.choice.may_overshoot
        for test in (*each.ends, *enough):
            lines += self._if(test, [(0, "break;")])
        yield from self._if(values.all_of(each.guard), lines)

    def _gather(self) -> Iterator[Line]:
        """A test on which later members depend is worked out once."""
        columns, named, members = self._ahead.graph.columns, dict[Value, set[Value]](), []
        for n, column in enumerate(columns):
            guard = _with_names(column.guard, named)
            if column.value.type.kind != "bool":
                members.append(self._member(column, guard))
                continue
            whole = values.both(column.guard, column.value)
            test, own = _with_names(whole, named), set(values.conjuncts(whole))
            is_guard = any(own <= set(values.conjuncts(c.guard)) for c in columns[n + 1 :])
            if is_guard and test not in named:
                name = Value("name", BOOL, self._fresh(column.name))
                yield 0, f"bool {name} = {self._print(test)};"
                named[name], test = own, name
            members.append(self._print(test))
        yield 0, f"HOTCALL_GATHER({self._name}, {', '.join(members) or 0});"

    def _member(self, column: Column, guard: Value) -> str:
        value = column.value
        if value.was_void and "void" not in column.type and "*" in column.type:
            void = f"{'const ' * column.type.startswith('const ')}void *"
            value = Value("cast", CType("pointer", 8, "void", void), parts=(value,))
        value = values.choice(guard, value, values.constant(0))
        is_narrowed = value.type.is_integer and value.type.spelling != column.type
        if is_narrowed and self._ahead.site.function.unit.is_cxx:
            return f"static_cast<{column.type}>({self._print(value)})"
        return self._print(value)

    def _if(self, test: Value, body: list[Line]) -> list[Line]:
        if test == values.TRUE:
            return body
        plain = test.parts[0] if test.kind == "truth" and test.parts[0].kind != "binary" else test
        return [(0, f"if ({self._print(plain)}) {{"), *indented(body), (0, "}")]

    def _print(self, value: Value) -> str:
        return str(self.accessors.through(self._ahead.spellings.of(value)))

    def _fresh(self, name: str) -> str:
        while re.search(rf"\b{name}\b", self._text):
            name += "_"
        return name


def _block(lines: list[Line]) -> list[Line]:
    """Keeps new variables out of the user's scope."""
    return [(0, "{"), *indented(lines), (0, "}")] if len(lines) > 1 else lines


def _with_names(test: Value, named: dict[Value, set[Value]]) -> Value:
    parts = values.conjuncts(test)
    fitting = [name for name, own in named.items() if own <= set(parts)]
    if not fitting:
        return test
    name = max(fitting, key=lambda each: len(named[each]))
    return values.all_of([name, *(part for part in parts if part not in named[name])])
