"""The edits that make a graph run ahead of a loop or a sequence, which stays as it is."""

import re
from collections.abc import Iterator

from callfold.suggest.patch import values
from callfold.suggest.patch.bundles import Ahead
from callfold.suggest.patch.files import Edit, indentation, line_start, read
from callfold.suggest.patch.graphs import Column, Line
from callfold.suggest.patch.loops import Loop
from callfold.suggest.patch.nodes import DeclinedError
from callfold.suggest.patch.state import Exit
from callfold.suggest.patch.style import Style

_COMMENT_ABOVE = re.compile(
    r"(?:^[ \t]*/\*(?:(?!\*/).)*\*/[ \t]*\r?\n|(?:^[ \t]*//[^\n]*\n)+)\Z", re.M | re.S
)


def insertions(ahead: Ahead, name: str, gate: str) -> list[Edit]:
    site = ahead.site
    path, first = site.function.path, site.statements[0]
    text, start = read(path), first.span[0]
    style, margin = Style.of(text), indentation(text, start)
    if line_start(text, start) + len(margin) != start:
        raise DeclinedError(f"other code shares the line {site.place}, or a macro writes it")
    at = _above_comment(text, line_start(text, start))
    arguments = f"{gate}, {ahead.eid or 0}, {name}"
    gather = f"HOTCALL_GATHER({', '.join([name, *map(_gathered, ahead.graph.columns)] + ['0'] * (not ahead.graph.columns))});"
    edits = [
        Edit(
            path,
            _above_comment(text, line_start(text, site.function.node.span[0])),
            style.lines(_definition(ahead, name)),
        )
    ]
    if ahead.loop is None:
        lines = [(0, gather), (0, f"HOTCALL_RUN_AHEAD({arguments});")]
        return [*edits, Edit(path, at, style.lines(lines, margin))]
    verb = "ASK" if len(ahead.choice.asked) == len(ahead.choice.calls) else "MAKE"
    needs_braces = site.parent.kind != "COMPOUND_STMT"
    gathering = style.lines(_gathering(ahead, ahead.loop, text, gather), margin)
    edits += [
        Edit(path, at, f"{margin}{{\n" * needs_braces + gathering),
        Edit(
            path,
            line_start(text, start),
            style.lines([(0, f"HOTCALL_{verb}_AHEAD({arguments})")], margin),
        ),
    ]
    if needs_braces:
        end = re.compile(r"\s*;|").match(text, first.span[1])
        assert end
        edits.append(
            Edit(
                path,
                first.span[1] if text[first.span[1] - 1] == "}" else end.end(),
                f"\n{margin}}}",
            )
        )
    return edits


def _gathered(column: Column) -> str:
    value = column.value
    if column.guard != values.TRUE and value.type.kind == "bool":
        return str(values.both(column.guard, value))
    return str(values.choice(column.guard, value, values.constant(0)))


def _gathering(ahead: Ahead, loop: Loop, text: str, gather: str) -> Iterator[Line]:
    header = text[ahead.site.statements[0].span[0] : loop.block.span[0]].rstrip()
    if re.search(r"^\s*#|//", header, re.M):
        raise DeclinedError("the loop's header holds a directive or a line comment")
    saved = {v: f"first_{v.name}" for v in loop.restored}
    while any(re.search(rf"\b{name}\b", text) for name in saved.values()):
        saved = {v: f"{name}_" for v, name in saved.items()}
    for variable, name in saved.items():
        yield 0, f"{declaration(variable.type.spelling, name)} = {variable.name};"
    yield 0, f"{header} {{"
    yield 1, gather
    for event in ahead.choice.events:
        if isinstance(event, Exit) and (test := values.all_of(event.guard)).is_host:
            yield from [(1, f"if ({test}) {{"), (2, "break;"), (1, "}")]
    for statement in loop.advance:
        yield 1, f"{text[slice(*statement.span)]};"
    yield 0, "}"
    for variable, name in saved.items():
        yield 0, f"{variable.name} = {name};"


def _definition(ahead: Ahead, name: str) -> Iterator[Line]:
    what = "loop" if ahead.loop else "sequence"
    yield 0, (
        f"// Makes the ECalls of a {what} in {ahead.site.function.name}() in one transition. "
        f"The {what} then runs, and takes their answers: keep the two alike."
    )  # fmt: skip
    yield 0, f"struct {name} {{"
    for column in ahead.graph.columns:
        yield 1, f"{declaration(column.type, column.name)};"
    yield from [(1, "char unused;")] * (not ahead.graph.columns)
    yield from [(0, "};"), (0, ""), (0, f"HOTCALL_AHEAD_GRAPH({name})"), (0, "{")]
    yield 1, f"HOTCALL_{'FOR_EACH_ROUND' if ahead.loop else 'ONCE'}({name}) {{"
    yield from ((depth + 2, text) for depth, text in ahead.graph.lines)
    yield from [(1, "}"), (0, "}"), (0, "")]


def declaration(ctype: str, name: str) -> str:
    base = ctype.rstrip("* ")
    return f"{base} {'*' * ctype[len(base) :].count('*')}{name}"


def _above_comment(text: str, start: int) -> int:
    window = max(0, start - 4000)
    found = _COMMENT_ABOVE.search(text, window, start)
    return found.start() if found else start
