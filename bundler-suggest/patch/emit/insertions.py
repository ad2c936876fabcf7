"""Makes the edits that add a graph and run it. The site's own code stays as it is."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from callfold.store.plan.plan import ASKING, ASKING_AGAIN, ASKING_NOW, CREATING, MAKING
from callfold.suggest.patch.analyze.bundler import PatchGraph
from callfold.suggest.patch.emit.gathering import Gathering
from callfold.suggest.patch.emit.ifdefs import Ifdefs, under
from callfold.suggest.patch.file_edits import Edit, indentation, line_start, uncommented
from callfold.suggest.patch.parse.host_function import HostFunction
from callfold.suggest.patch.parse.syntax_tree import DeclinedError, jumps
from callfold.suggest.patch.style import Line, declaration

_COMMENT = rb"^[ \t]*/\*(?:(?!\*/).)*\*/[ \t]*\r?\n|(?:^[ \t]*//[^\n]*\n)+"
_COMMENT_ABOVE = re.compile(rb"(?:%b)\Z" % _COMMENT, re.M | re.S)
_SEMICOLON = re.compile(rb"\s*;")
_REST_OF_LINE = re.compile(rb"[ \t\r]*\n")
_PRAGMA_ABOVE = re.compile(rb"^\s*(#\s*pragma|_Pragma)\b")
_LONGEST_COMMENT = 4000
_ASKING_VERBS = {ASKING: "ASK_AHEAD", ASKING_AGAIN: "KEEP_ASKING", ASKING_NOW: "ASK_NOW"}


def run_edits(graph: PatchGraph, name: str, gate: str, condition: str) -> list[Edit]:
    """Returns the edits that gather the rounds and start the graph, just before the site."""
    site = graph.site
    path, start = site.function.path, site.statements[0].span[0]
    source = site.function.source
    style = site.function.program.style(path)
    margin = indentation(source, start)
    if line_start(source, start) + len(margin) != start:
        raise DeclinedError(f"other code shares the line {site.location}, or a macro writes it")
    gathering, above = Gathering(graph, name), _above(source, start)
    if _PRAGMA_ABOVE.search(uncommented(source)[:above].rstrip().rpartition(b"\n")[2]):
        raise DeclinedError("a #pragma applies to the code")
    run = run_line(graph, name, gate, gathering.eid)
    lines = [(0, _site_comment(graph)), *gathering.lines, (0, run)]
    previous_line = source[line_start(source, above - 1) : above]
    gap = "\n" if previous_line.rstrip().endswith((b";", b"}")) else ""
    edits = [Edit(path, above, gap + under(condition, style.lines(lines, margin)))]
    if not graph.loop:
        return edits
    # The macro wraps the loop in a `for` that the compiler expects to end. After a loop that is
    # left only by `return`, it would then warn that the function may end without a result.
    never_ends = graph.loop.is_endless and not any(
        jump.kind == "BREAK_STMT" for jump in jumps(graph.loop.levels[0].block, all_kinds=False)
    )
    after = under(condition, f"{margin}__builtin_unreachable();\n") if never_ends else ""
    if site.parent.kind != "COMPOUND_STMT":
        edits.insert(0, Edit(path, above, f"{margin}{{\n"))
        after += f"{margin}}}\n"
    return [*edits, _after_loop(graph, after)] if after else edits


def _site_comment(graph: PatchGraph) -> str:
    if not graph.loop:
        return "// Make the ECalls below in one transition. Keep their arguments alike."
    if graph.ahead.made:
        return "// Make the next loop's ECalls ahead. Keep the two loops alike."
    return "// Fetch the answers for the next loop in one transition."


def run_line(graph: PatchGraph, name: str, gate: str, eid: str) -> str:
    """Returns the line that starts a graph. In front of a loop, it takes that loop as its body."""
    line = f"HOTCALL_{_verb(graph)}({gate}, {eid}, {name})"
    return line if graph.loop else f"{line};"


def _verb(graph: PatchGraph) -> str:
    if graph.form in _ASKING_VERBS:
        return _ASKING_VERBS[graph.form]
    verb = "MAKE_AHEAD" if graph.loop else "RUN_AHEAD"
    return f"{verb}_ALONE" if graph.is_alone else verb


def _after_loop(graph: PatchGraph, lines: str) -> Edit:
    site, end = graph.site, graph.site.statements[0].span[1]
    code = uncommented(site.function.source)
    if semicolon := _SEMICOLON.match(code, end):
        end = semicolon.end()
    elif code[end - 1] not in b")};" and not code[end : end + 1].isspace():
        raise DeclinedError(
            f"the loop at {site.location} ends inside a macro: put braces around it"
        )
    if rest := _REST_OF_LINE.match(code, end):
        return Edit(site.function.path, rest.end(), lines)
    return Edit(site.function.path, end, f"\n{lines}")


def graph_edit(graph: PatchGraph, name: str, condition: str) -> Edit:
    """Returns the edit that defines the graph and its struct above the site's function."""
    lines = [*round_struct(graph, name), *graph_function(graph, name, is_shared=False)]
    return _above_function(graph.site.function, lines, condition)


def include_edit(function: HostFunction, header: Path, condition: str) -> Edit:
    """Returns an edit that includes a header just above a function, and under `condition`.

    This is for a file that some builds compile without the runtime's headers."""
    name = os.path.relpath(header, function.path.parent)
    return _above_function(function, [(0, f'#include "{name}"'), (0, "")], condition)


def accessor_edits(graph: PatchGraph, name: str, ifdefs: Ifdefs) -> Iterator[Edit]:
    for accessor in Gathering(graph, name).accessors.found.values():
        condition = ifdefs.above(accessor.reader)
        yield _above_function(accessor.reader, list(accessor.definition()), condition)


def _above_function(function: HostFunction, lines: list[Line], condition: str) -> Edit:
    """Returns an edit that inserts lines above a function. The last of `lines` must be empty, and
    stays outside the `#if`."""
    source, start = function.source, function.top
    if uncommented(source)[line_start(source, start) : start].rstrip().endswith((b";", b"}", b"{")):
        raise DeclinedError(f"other code shares the line on which {function.name} begins")
    block = under(condition, function.program.style(function.path).lines(lines[:-1]))
    return Edit(function.path, _above(source, start), f"{block}\n")


def round_struct(graph: PatchGraph, name: str) -> Iterator[Line]:
    """Yields the struct that holds one round's columns, and the declarations of its accessors."""
    whose = "one round of the loop" if graph.loop else "the ECalls"
    yield 0, f"// The arguments for {whose} in {graph.site.function.name}()."
    yield 0, f"struct {name} {{"
    for column in graph.body.columns:
        yield 1, f"{declaration(column.type, column.name)};"
    if not graph.body.columns:
        yield 1, "char unused;"
    yield from [(0, "};"), (0, "")]
    yield from Gathering(graph, name).accessors.declarations()


def graph_function(graph: PatchGraph, name: str, *, is_shared: bool) -> Iterator[Line]:
    body = graph.shared_body if is_shared else graph.body
    yield 0, _graph_comment(graph)
    yield from [(0, f"HOTCALL_{'SHARED' if is_shared else 'AHEAD'}_GRAPH({name})"), (0, "{")]
    yield 1, f"HOTCALL_COUNT_AS({graph.suggestion});"
    yield 1, f"HOTCALL_{'FOR_EACH_ROUND' if graph.loop else 'ONCE'}({name}) {{"
    yield from ((depth + 2, text) for depth, text in body.lines)
    yield from [(1, "}"), (0, "}"), (0, "")]


def _graph_comment(graph: PatchGraph) -> str:
    what = "loop" if graph.loop else "sequence"
    if graph.form == MAKING:
        then = "then take the results. The program aborts if they differ from the calls here"
    elif graph.form == CREATING:
        then = "then take the new handles. Any that are left over are destroyed"
    else:
        then = "then find their answers cached"
    return f"// Runs in the enclave, ahead of that {what}, whose own calls {then}."


def _above(source: bytes, offset: int) -> int:
    """Returns the start of the line at `offset`, or of the comment directly above that line."""
    start = line_start(source, offset)
    found = _COMMENT_ABOVE.search(source, max(0, start - _LONGEST_COMMENT), start)
    return found.start() if found else start
