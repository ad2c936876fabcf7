"""Joins a loop with the loops around it, so that one graph takes the rounds of all of them.

The gathering copies each header. That works if only the innermost loop makes ECalls, and if
nothing else in the outer loops can skip or end it.
"""

from dataclasses import replace

from callfold.suggest.patch.analyze.bundle_sites import BundleSite
from callfold.suggest.patch.analyze.footprints import Footprint, Footprints
from callfold.suggest.patch.analyze.loop_parts import Loop, is_addressed, take_apart
from callfold.suggest.patch.analyze.preamble import with_preamble
from callfold.suggest.patch.file_edits import names_in
from callfold.suggest.patch.parse.library_types import STRING, container_kind, has_pointer
from callfold.suggest.patch.parse.syntax_tree import DeclinedError, jumps


def joined(footprints: Footprints, site: BundleSite, inner: Loop) -> Loop:
    """Returns the loop of `site` and its `inner` loop as one, or raises DeclinedError."""
    function, start = site.function, inner.levels[0].start
    outer = with_preamble(footprints, function, take_apart(footprints, site), inner)
    around = [node for node in outer.body if node.span[0] != start]
    if len(around) != len(outer.body) - 1 or outer.is_endless or inner.is_endless:
        raise DeclinedError("the inner loop is not one of the outer loop's own statements")
    own = footprints.of(around, function)
    may_leave = own.aborts or any(jumps(node, all_kinds=True) for node in around)
    if may_leave or own.ecalls or own.syncs or own.unreadable:
        raise DeclinedError("the outer loop does more than work on the inner loop's results")
    # The gathering lacks these declarations, so a copy could not use their names.
    declarations = (n for node in around if node.kind == "DECL_STMT" for n in node.walk())
    if any(node.kind == "DECL_STMT" and not node.children for node in around):
        raise DeclinedError("the outer loop declares a type")
    code = function.program.code(function.path)
    used = {n.name for part in inner.repeated for n in part.walk() if n.variable}
    used.update(*(names_in(code[slice(*part.span)]) for part in inner.repeated))
    if missing := used & {node.name for node in declarations if node.kind == "VAR_DECL"}:
        raise DeclinedError(f"the inner loop depends on `{min(missing)}`")
    addressed = {variable for variable in outer.declared if is_addressed(variable, function)}
    for part in inner.repeated:
        mentioned = {node.variable for node in part.walk() if node.variable}
        types = [variable.cursor.type for variable in mentioned - addressed]
        if mentioned & addressed and any(
            has_pointer(t) and container_kind(t) != STRING for t in types
        ):
            raise DeclinedError("the inner loop may keep a pointer into a variable of the outer")
    header = Footprint()
    header.add(outer.header)
    header.add(inner.header)
    return replace(
        inner,
        levels=[*outer.levels, *inner.levels],
        around=[*around, *inner.around],
        repeated=[*outer.repeated, *inner.repeated],
        header=header,
        loop_variables=outer.loop_variables | inner.loop_variables,
        declared=outer.declared | inner.declared,
        referents=outer.referents | inner.referents,
        is_single=False,
        may_fault=True,
    )
