"""The code that makes a graph run ahead of a loop or a sequence, which stays as it is."""

import re
from collections.abc import Iterator

from callfold.suggest.patch.bundles import Ahead
from callfold.suggest.patch.files import Edit, indentation, line_start, uncommented
from callfold.suggest.patch.gathering import Gathering
from callfold.suggest.patch.nodes import DeclinedError
from callfold.suggest.patch.style import Line, Style, declaration

_COMMENT = r"^[ \t]*/\*(?:(?!\*/).)*\*/[ \t]*\r?\n|(?:^[ \t]*//[^\n]*\n)+"
_COMMENT_ABOVE = re.compile(rf"(?:{_COMMENT})\Z", re.M | re.S)
_SEMICOLON = re.compile(r"\s*;")
_LONGEST_COMMENT = 4000


def run_edits(ahead: Ahead, name: str, gate: str) -> list[Edit]:
    """What goes just before the loop or the sequence."""
    site = ahead.site
    path, (start, end) = site.function.path, site.statements[0].span
    text = site.function.text
    style, margin = Style.of(text), indentation(text, start)
    if line_start(text, start) + len(margin) != start:
        raise DeclinedError(f"other code shares the line {site.place}, or a macro writes it")
    host, above = Gathering(ahead, name), _above(text, start)
    arguments = f"{gate}, {host.eid}, {name}"
    if ahead.loop is None:
        lines = [*host.lines, (0, f"HOTCALL_RUN_AHEAD({arguments});")]
        return [Edit(path, above, style.lines(lines, margin))]
    if re.search(r"^\s*#\s*pragma.*\n\Z", text[:above][-200:], re.M):
        raise DeclinedError("a #pragma applies to the loop")
    asking = "KEEP_ASKING" if ahead.choice.is_exact else "ASK_AHEAD"
    asking = "ASK_NOW" if ahead.may_free_inputs else asking
    verb = asking if len(ahead.choice.asked) == len(ahead.choice.calls) else "MAKE_AHEAD"
    gathering = style.lines(host.lines, margin)
    prefix = style.lines([(0, f"HOTCALL_{verb}({arguments})")], margin)
    edits = [Edit(path, above, gathering + prefix)]
    if site.parent.kind == "COMPOUND_STMT":
        return edits
    if semicolon := _SEMICOLON.match(uncommented(text), end):
        end = semicolon.end()
    elif text[end - 1] not in ")};" and not text[end].isspace():
        raise DeclinedError(f"the loop at {site.place} ends inside a macro: put braces around it")
    return [Edit(path, above, f"{margin}{{\n"), *edits, Edit(path, end, f"\n{margin}}}")]


def graph_edit(ahead: Ahead, name: str) -> Edit:
    """The graph, above the function."""
    function = ahead.site.function
    text = function.text
    lines = [*round_struct(ahead, name), *graph_function(ahead, name, is_shared=False)]
    return Edit(function.path, _above(text, function.node.span[0]), Style.of(text).lines(lines))


def accessor_edits(ahead: Ahead, name: str) -> Iterator[Edit]:
    for accessor in Gathering(ahead, name).accessors.found.values():
        reader, lines = accessor.reader, accessor.definition(ahead.site.function.name)
        text = reader.text
        yield Edit(reader.path, _above(text, reader.node.span[0]), Style.of(text).lines(lines))


def round_struct(ahead: Ahead, name: str) -> Iterator[Line]:
    what = "loop" if ahead.loop else "sequence"
    yield 0, (
        f"// Makes the ECalls of a {what} in {ahead.site.function.name}() in one transition. "
        f"The {what} then runs, and takes their answers: keep the two alike."
    )  # fmt: skip
    yield 0, f"struct {name} {{"
    for column in ahead.graph.columns:
        yield 1, f"{declaration(column.type, column.name)};"
    yield from [(1, "char unused;")] * (not ahead.graph.columns)
    yield from [(0, "};"), (0, "")]
    yield from Gathering(ahead, name).accessors.declarations()


def graph_function(ahead: Ahead, name: str, *, is_shared: bool) -> Iterator[Line]:
    graph = ahead.shared_graph if is_shared else ahead.graph
    yield from [(0, f"HOTCALL_{'SHARED' if is_shared else 'AHEAD'}_GRAPH({name})"), (0, "{")]
    yield 1, f"HOTCALL_{'FOR_EACH_ROUND' if ahead.loop else 'ONCE'}({name}) {{"
    yield from ((depth + 2, text) for depth, text in graph.lines)
    yield from [(1, "}"), (0, "}"), (0, "")]


def _above(text: str, offset: int) -> int:
    """The start of its line, or of the comment that belongs to it."""
    start = line_start(text, offset)
    found = _COMMENT_ABOVE.search(text, max(0, start - _LONGEST_COMMENT), start)
    return found.start() if found else start
