"""Picks a round's *preamble*: the statements of a loop's body that the gathering code repeats.

In `{ int n = snprintf(key, sizeof key, "k%d", i); add(eid, key, n); }`, no expression gives the
buffer's bytes. But the first statement changes only local variables, and depends on no ECall. So
the gathering runs a copy of it, as it does of the loop's header, and takes a snapshot of `key`.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from callfold.suggest.patch.analyze.footprints import Footprint, Footprints
from callfold.suggest.patch.analyze.loop_parts import Loop, check_addresses, is_addressed
from callfold.suggest.patch.analyze.memory_regions import variable_region
from callfold.suggest.patch.file_edits import names_in, to_text
from callfold.suggest.patch.parse.host_function import HostFunction
from callfold.suggest.patch.parse.library_types import STRING, container_kind, has_pointer
from callfold.suggest.patch.parse.syntax_tree import (
    TEMPORARY,
    DeclinedError,
    HostVariable,
    SyntaxNode,
    jumps,
)
from callfold.suggest.source import cursors

_DIRECTIVE = re.compile(rb"^\s*#", re.M)
# `%p` prints an address, which the copy need not share, and `%m` depends on errno.
_UNREPEATABLE_FORMAT = re.compile(r"%[-+ #'\d.*$]*[pm]")


@dataclass(eq=False)
class _Statement:
    node: SyntaxNode
    footprint: Footprint
    text: str  # "" if a macro writes it together with a neighbour
    declared: set[HostVariable]  # the variables that later statements can see
    mentioned: set[HostVariable]

    @property
    def written(self) -> set[str]:
        """The keys of the variables that it declares or changes."""
        return {each.key for each in self.declared} | {each.key for each in self.footprint.writes}


def with_preamble(
    footprints: Footprints, function: HostFunction, loop: Loop, inner: Loop | None = None
) -> Loop:
    """Returns the loop with as much of its body in the preamble as can be.

    `inner` is the loop inside it that makes the ECalls, if the two are to share a graph."""
    (level,) = loop.levels
    code = function.program.code(function.path)[level.start : level.block.span[1]]
    declarations = (node.cursor for node in loop.body if node.kind == "DECL_STMT")
    kinds = {cursors.kind_of(each) for node in declarations for each in cursors.children(node)}
    if level.block.kind != "COMPOUND_STMT" or _DIRECTIVE.search(code) or kinds - {"VAR_DECL"}:
        return loop
    statements = list(_statements(footprints, function, loop, inner))
    last = max((n for n, each in enumerate(statements) if each.footprint.ecalls), default=0)
    copies = {v for each in statements for v in each.declared} | loop.declared
    addressed = {variable for variable in copies if is_addressed(variable, function)}
    picked = [each for each in statements[:last] if _is_repeatable(each, function, addressed)]
    while unfit := [
        each for each in picked if _depends_on_rest(each, statements, picked, function)
    ]:
        picked = [each for each in picked if each not in unfit]
    if not picked:
        return loop
    declared = {variable for each in picked for variable in each.declared}
    _check_names(declared, statements, loop)
    nodes, header = [each.node for each in picked], Footprint()
    header.add(loop.header)
    header.add(footprints.of(nodes, function))
    if declared & addressed:
        check_addresses(footprints, function, loop.body)
    if any(each.footprint.syncs for each in statements) and header.writes - loop.header.writes:
        _check_unshared(header, declared, function)
    regions = {variable_region(variable, function) for variable in declared}
    unread = [*level.unread, *sorted(variable.name for variable in declared)]
    return replace(
        loop,
        levels=[replace(level, preamble=[each.text for each in picked], unread=unread)],
        body=[node for node in loop.body if node not in nodes],
        repeated=[*loop.repeated, *nodes],
        header=header,
        loop_variables=loop.loop_variables | header.writes | regions,
        declared=loop.declared | declared,
        may_fault=True,
    )


def _statements(
    footprints: Footprints, function: HostFunction, loop: Loop, inner: Loop | None
) -> Iterator[_Statement]:
    block, code = loop.levels[0].block, function.program.code(function.path)
    starts = [*(node.span[0] for node in block.children), block.span[1] - 1]
    ends = [block.span[0] + 1, *(node.span[1] for node in block.children)]
    for n, node in enumerate(loop.body):
        text = code[starts[n] : starts[n + 1]].rstrip()
        is_apart = ends[n] <= starts[n] < ends[n + 1] <= starts[n + 1] and text[-1:] in (b";", b"}")
        is_inner = inner and node.span[0] == inner.levels[0].start
        declared = node.children if node.kind == "DECL_STMT" else []
        yield _Statement(
            node,
            footprints.of(inner.body if inner and is_inner else [node], function),
            to_text(function.source[starts[n] : starts[n] + len(text)]) if is_apart else "",
            {each.variable for each in declared if each.variable},
            {each.variable for each in node.walk() if each.variable},
        )


def _is_repeatable(
    statement: _Statement, function: HostFunction, addressed: set[HostVariable]
) -> bool:
    """Whether a statement changes only local variables, and its copy would give them the same
    values. The copy's `addressed` variables lie elsewhere, so no pointer to them may be kept."""
    own, nodes = statement.footprint, list(statement.node.walk())
    is_local = all(region.is_local for region in own.writes)
    if not (statement.text and is_local and replace(own, writes=set()).is_pure) or own.aborts:
        return False
    if len(jumps(statement.node, all_kinds=True)) > len(jumps(statement.node, all_kinds=False)):
        return False
    for node in nodes:
        is_static = node.kind == "VAR_DECL" and node.variable and node.variable.is_global
        keeps_temporary = node.kind == "VAR_DECL" and any(
            n.kind == TEMPORARY for n in node.children
        )
        if (
            is_static
            or keeps_temporary
            or node.depends_on_location
            or node.kind == "COMPOUND_LITERAL_EXPR"
        ):
            return False
    for variable in statement.mentioned:
        is_string = container_kind(variable.cursor.type) == STRING
        is_changed = any(region.key == variable.key for region in own.writes)
        may_point = variable in statement.declared and statement.mentioned & addressed - {variable}
        if (is_changed or may_point) and has_pointer(variable.cursor.type) and not is_string:
            return False
    called = (node for callee in own.functions for node in callee.body.walk())
    return not any(_has_unrepeatable_format(node, function) for node in (*nodes, *called))


def _has_unrepeatable_format(node: SyntaxNode, function: HostFunction) -> bool:
    standard = function.program.standard(node.callee) if node.callee else None
    if not standard or standard.format is None:
        return False
    text = node.children[1 + standard.format].uncast
    return text.kind != "STRING_LITERAL" or bool(_UNREPEATABLE_FORMAT.search(text.name))


def _depends_on_rest(
    statement: _Statement, body: list[_Statement], picked: list[_Statement], function: HostFunction
) -> bool:
    """Whether a statement cannot run without those that are not picked, or ahead of them."""
    touched = statement.written | {region.key for region in statement.footprint.reads}
    names = names_in(statement.text.encode(errors="surrogateescape"))
    position = body.index(statement)
    for n, other in enumerate(body):
        if other in picked:
            continue
        if touched & other.written - {""}:
            return True
        if n > position:
            continue
        if jumps(other.node, all_kinds=True) or names & {each.name for each in other.declared}:
            return True
        if other.footprint.ecalls and jumps(statement.node, all_kinds=True):
            return True
        # The gathering reads the earlier statement's arguments only after the whole preamble.
        later = {variable for each in body[n + 1 :] for variable in each.declared}
        for variable in statement.mentioned - later:
            may_be_read = variable in other.mentioned or variable in function.exposed
            if variable.key in statement.written and may_be_read:
                return True
    return False


def _check_names(declared: set[HostVariable], body: list[_Statement], loop: Loop) -> None:
    """Declines a preamble whose variable would hide another one from the gathering code."""
    nodes = (node for each in body for node in each.node.walk())
    inside = {node.variable for node in nodes if node.kind == "VAR_DECL"}
    outer = {v.name for each in body for v in each.mentioned - inside}
    if hidden := {each.name for each in declared} & (outer | {v.name for v in loop.declared}):
        raise DeclinedError(f"the loop has two variables called `{min(hidden)}`")


def _check_unshared(header: Footprint, declared: set[HostVariable], function: HostFunction) -> None:
    """Declines a preamble that changes a variable which another thread may use between rounds."""
    keys = {region.key for region in header.writes}
    if shared := [v.name for v in function.exposed - declared if v.key in keys]:
        raise DeclinedError(f"another thread may use `{min(shared)}` between the rounds")
