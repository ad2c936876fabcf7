"""The code that makes a graph run ahead of a loop or a sequence, which stays as it is."""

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

_COMMENT = r"^[ \t]*/\*(?:(?!\*/).)*\*/[ \t]*\r?\n|(?:^[ \t]*//[^\n]*\n)+"
_COMMENT_ABOVE = re.compile(rf"(?:{_COMMENT})\Z", re.M | re.S)
_LONGEST_COMMENT = 4000


def run_edits(ahead: Ahead, name: str, gate: str) -> list[Edit]:
    """What goes just before the loop or the sequence."""
    site = ahead.site
    path, (start, end) = site.function.path, site.statements[0].span
    text = read(path)
    style, margin = Style.of(text), indentation(text, start)
    if line_start(text, start) + len(margin) != start:
        raise DeclinedError(f"other code shares the line {site.place}, or a macro writes it")
    above, arguments = _above(text, start), f"{gate}, {ahead.eid or 'HOTCALL_GATED'}, {name}"
    members = [_gathered(c, is_cxx=site.function.unit.is_cxx) for c in ahead.graph.columns]
    gather = f"HOTCALL_GATHER({name}, {', '.join(members) or 0});"
    if ahead.loop is None:
        lines = [(0, gather), (0, f"HOTCALL_RUN_AHEAD({arguments});")]
        return [Edit(path, above, style.lines(lines, margin))]
    if re.search(r"^\s*#\s*pragma.*\n\Z", text[:above][-200:], re.M):
        raise DeclinedError("a #pragma applies to the loop")
    asking = "KEEP_ASKING" if ahead.choice.is_exact else "ASK_AHEAD"
    verb = asking if len(ahead.choice.asked) == len(ahead.choice.calls) else "MAKE_AHEAD"
    gathering = style.lines(_gathering(ahead, ahead.loop, text, gather), margin)
    prefix = style.lines([(0, f"HOTCALL_{verb}({arguments})")], margin)
    edits = [Edit(path, above, gathering), Edit(path, line_start(text, start), prefix)]
    if site.parent.kind == "COMPOUND_STMT":
        return edits
    end = end if text[end - 1] == "}" else text.index(";", end - 1) + 1
    return [Edit(path, above, f"{margin}{{\n"), *edits, Edit(path, end, f"\n{margin}}}")]


def graph_edit(ahead: Ahead, name: str) -> Edit:
    """The graph, above the function."""
    function = ahead.site.function
    text = read(function.path)
    lines = [*round_struct(ahead, name), *graph_function(ahead, name, is_shared=False)]
    return Edit(function.path, _above(text, function.node.span[0]), Style.of(text).lines(lines))


def round_struct(ahead: Ahead, name: str) -> Iterator[Line]:
    what = "loop" if ahead.loop else "sequence"
    yield 0, (
        f"// Makes the ECalls of a {what} in {ahead.site.function.name}() in one transition. "
        f"The {what} then runs, and takes their answers: keep the two alike."
    )  # fmt: skip
    yield 0, f"struct {name} {{"
    for column in ahead.graph.columns:
        yield 1, f"{_declaration(column.type, column.name)};"
    yield from [(1, "char unused;")] * (not ahead.graph.columns)
    yield from [(0, "};"), (0, "")]


def graph_function(ahead: Ahead, name: str, *, is_shared: bool) -> Iterator[Line]:
    graph = ahead.shared_graph if is_shared else ahead.graph
    yield from [(0, f"HOTCALL_{'SHARED' if is_shared else 'AHEAD'}_GRAPH({name})"), (0, "{")]
    yield 1, f"HOTCALL_{'FOR_EACH_ROUND' if ahead.loop else 'ONCE'}({name}) {{"
    yield from ((depth + 2, text) for depth, text in graph.lines)
    yield from [(1, "}"), (0, "}"), (0, "")]


def _gathered(column: Column, *, is_cxx: bool) -> str:
    value = column.value
    if value.type.kind == "bool":
        value = values.both(column.guard, value)
    else:
        value = values.choice(column.guard, value, values.constant(0))
    is_narrowed = is_cxx and value.type.is_integer and value.type.spelling != column.type
    return f"static_cast<{column.type}>({value})" if is_narrowed else str(value)


def _gathering(ahead: Ahead, loop: Loop, text: str, gather: str) -> Iterator[Line]:
    header = text[ahead.site.statements[0].span[0] : loop.block.span[0]].rstrip()
    if re.search(r"^\s*#|//", header, re.M):
        raise DeclinedError("the loop's header holds a directive or a line comment")
    saved = {variable: f"first_{variable.name}" for variable in loop.restored}
    if any(re.search(rf"\b{name}\b", text) for name in saved.values()) or ahead.is_repeated:
        saved = {v: f"{name}_{ahead.site.statements[0].lines.start}" for v, name in saved.items()}
    for variable, name in saved.items():
        yield 0, f"{_declaration(variable.type.spelling, name)} = {variable.name};"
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


def _declaration(ctype: str, name: str) -> str:
    base = ctype.rstrip("* ")
    return f"{base} {'*' * ctype[len(base) :].count('*')}{name}"


def _above(text: str, offset: int) -> int:
    """The start of its line, or of the comment that belongs to it."""
    start = line_start(text, offset)
    found = _COMMENT_ABOVE.search(text, max(0, start - _LONGEST_COMMENT), start)
    return found.start() if found else start
