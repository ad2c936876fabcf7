"""Writes the gathering code: a copy of the loop's header, whose body collects a round's arguments.

A sequence has no header, and is gathered as a single round.
"""

import re
from collections.abc import Iterator

from callfold.suggest.patch.analyze import symbolic_values
from callfold.suggest.patch.analyze.bundler import PatchGraph
from callfold.suggest.patch.analyze.graph_writer import Column
from callfold.suggest.patch.analyze.loop_parts import Loop, LoopLevel
from callfold.suggest.patch.analyze.symbolic_values import Value
from callfold.suggest.patch.emit.accessors import Accessors
from callfold.suggest.patch.file_edits import to_text, whole_word
from callfold.suggest.patch.parse.syntax_tree import BOOL, ClangType, DeclinedError
from callfold.suggest.patch.style import Copied, Line, declaration, indented


class Gathering:
    """The gathering code for the graph called `name`.

    `lines` has the code, `eid` the expression for the enclave's id, and `accessors` the functions
    that the code needs for opaque structs."""

    def __init__(self, graph: PatchGraph, name: str) -> None:
        self._graph, self._name, self._source = graph, name, graph.site.function.source
        self.accessors = Accessors(name, graph.site.function)
        self.eid = self._print(graph.eid) if graph.eid else "HOTCALL_GATED"
        self.lines: list[Line] = []
        self._saving_eid: list[Line] = []
        # An id such as `p->eid` may be unreadable if there are no rounds, so a round saves it.
        if graph.loop and graph.eid and symbolic_values.fault_points(graph.eid):
            saved = self._fresh(f"{name}_eid")
            self.lines = [(0, f"uint64_t {saved} = 0;")]
            self._saving_eid = [(0, f"{saved} = {self.eid};")]
            self.eid = saved
        self.lines += self._loop(graph.loop) if graph.loop else _block(list(self._gather()))

    def _loop(self, loop: Loop) -> Iterator[Line]:
        lines, by_bytes = list(self._round()), loop.saved
        for level in reversed(loop.levels):
            lines = self._level(level, lines)
        for variable in reversed(by_bytes):
            operands = f"{self._fresh(f'first_{variable.name}')}, {variable.name}"
            lines = [
                (0, f"HOTCALL_SAVE({operands});"),
                *lines,
                (0, f"HOTCALL_RESTORE({operands});"),
            ]
        for variable in reversed([] if by_bytes else loop.restored):
            saved = self._fresh(f"first_{variable.name}")
            ctype = variable.type.spelling
            ctype = f"__typeof__({variable.name})" if "(" in ctype else ctype
            lines.insert(0, (0, f"{declaration(ctype, saved)} = {variable.name};"))
            lines.append((0, f"{variable.name} = {saved};"))
        yield from _block(lines) if loop.restored or by_bytes else lines

    def _level(self, level: LoopLevel, body: list[Line]) -> list[Line]:
        """Returns the copy of one loop, with `body` after its preamble."""
        header = self._copied(level.start, level.block.span[0]).rstrip()
        if re.search(r"^\s*#|//", header, re.M):
            raise DeclinedError("the loop's header holds a directive or a line comment")
        advance = [(1, Copied(f"{self._copied(*each.span)};")) for each in level.advance]
        used = set(re.findall(r"(?<![.>\w])\w+", " ".join(text for _, text in body)))
        written = set(re.findall(r"\w+", " ".join([header, *level.preamble])))
        # The compiler would warn of a variable that the copy declares and never uses.
        unused = [(0, f"(void){name};") for name in level.unread if name in written - used]
        body = [*((0, Copied(text)) for text in level.preamble), *unused, *body]
        return [(0, Copied(f"{header} {{")), *indented(body), *advance, (0, "}")]

    def _copied(self, start: int, end: int) -> str:
        return to_text(self._source[start:end])

    def _round(self) -> Iterator[Line]:
        one_round = self._graph.round
        for test in one_round.breaks:
            yield from self._if(test, [(0, "break;")])
        lines = [*self._saving_eid, *self._gather()]
        for test in one_round.ends:
            lines += self._if(test, [(0, "break;")])
        if self._graph.ahead.may_overshoot:
            lines += self._if(Value("name", BOOL, "HOTCALL_HAS_ENOUGH"), [(0, "break;")])
        yield from self._if(symbolic_values.all_of(one_round.guard), lines)

    def _gather(self) -> Iterator[Line]:
        """Yields the HOTCALL_GATHER for one round.

        A test that also guards later columns is first put into a variable, so that it is evaluated
        once."""
        columns, members = self._graph.body.columns, []
        named: dict[Value, set[Value]] = {}  # each such variable, with the tests that it stands for
        for n, column in enumerate(columns):
            guard = _with_names(column.guard, named)
            if column.value.type.kind != "bool":
                members.append(self._member(column, guard))
                continue
            whole = symbolic_values.both(column.guard, column.value)
            test, own = _with_names(whole, named), set(symbolic_values.conjuncts(whole))
            is_guard = any(own <= set(symbolic_values.conjuncts(c.guard)) for c in columns[n + 1 :])
            if is_guard and test not in named:
                name = Value("name", BOOL, self._fresh(column.name))
                yield 0, f"bool {name} = {self._print(test)};"
                named[name], test = own, name
            members.append(self._print(test))
        yield 0, f"HOTCALL_GATHER({self._name}, {', '.join(members) or 0});"

    def _member(self, column: Column, guard: Value) -> str:
        """Returns the expression that initialises a column, which is 0 unless `guard` holds."""
        value = column.value
        if value.was_void and "void" not in column.type and "*" in column.type:
            void = "const void *" if column.type.startswith("const ") else "void *"
            value = Value("cast", ClangType("pointer", 8, "void", void), parts=(value,))
        value = symbolic_values.choice(guard, value, symbolic_values.constant(0))
        # C++ allows no implicit narrowing in a braced initialiser.
        is_narrowed = value.type.is_integer and value.type.spelling != column.type
        if is_narrowed and self._graph.site.function.unit.is_cxx:
            return f"static_cast<{column.type}>({self._print(value)})"
        return self._print(value)

    def _if(self, test: Value, body: list[Line]) -> list[Line]:
        if test == symbolic_values.TRUE:
            return body
        plain = test.parts[0] if test.kind == "truth" and test.parts[0].kind != "binary" else test
        return [(0, f"if ({self._print(plain)}) {{"), *indented(body), (0, "}")]

    def _print(self, value: Value) -> str:
        return str(self.accessors.through(self._graph.spellings.of(value)))

    def _fresh(self, name: str) -> str:
        while whole_word(name).search(self._source):
            name += "_"
        return name


def _block(lines: list[Line]) -> list[Line]:
    """Puts braces around several lines, to keep their variables out of the user's scope."""
    return [(0, "{"), *indented(lines), (0, "}")] if len(lines) > 1 else lines


def _with_names(test: Value, named: dict[Value, set[Value]]) -> Value:
    """Shortens a test with the variable of `named` that stands for the most of its parts."""
    parts = symbolic_values.conjuncts(test)
    fitting = [name for name, own in named.items() if own <= set(parts)]
    if not fitting:
        return test
    name = max(fitting, key=lambda each: len(named[each]))
    return symbolic_values.all_of([name, *(part for part in parts if part not in named[name])])
