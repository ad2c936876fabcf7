"""Takes a loop apart, so that its header can run twice: first to gather, then as it always did."""

from dataclasses import dataclass

from callfold.suggest.patch.footprints import Footprint, Footprints
from callfold.suggest.patch.nodes import LOOPS, DeclinedError, Node, Variable
from callfold.suggest.patch.sites import Site


@dataclass(frozen=True)
class Loop:
    block: Node  # its body
    body: list[Node]
    advance: list[Node]  # the statements at the body's end that move the loop on
    header: Footprint  # with those
    restored: list[Variable]  # the header changes them, and the second run needs their first values


def take_apart(footprints: Footprints, site: Site) -> Loop:
    function, (block,) = site.function, site.statements
    if block.kind not in ("FOR_STMT", "WHILE_STMT"):
        raise DeclinedError("only `for` and `while` loops know their rounds before the first")
    start, header = block.span[0], list[Node]()
    while block.kind in LOOPS[:2] and block.span[0] == start:
        *parts, block = block.children
        header += parts
    if block.span[0] == start:
        raise DeclinedError("the loop's body is inside a macro")
    body = list(block.children) if block.kind == "COMPOUND_STMT" else [block]
    named = {node.variable for part in header for node in part.walk()}
    advance: list[Node] = []
    while body and (changed := body[-1].bare.changes) and changed.variable in named - {None}:
        if {node.variable for node in body[-1].walk()} - named - {None}:
            break
        advance.insert(0, body.pop())
    if advance and any(node.kind == "CONTINUE_STMT" for node in block.walk()):
        raise DeclinedError("a `continue` skips the statement that moves the loop on")
    footprint = footprints.of([*header, *advance], function)
    _check(footprint)
    return Loop(block, body, advance, footprint, _restored([*header, *advance], footprint))


def _check(header: Footprint) -> None:
    shared = sorted(place.name for place in header.writes if not place.is_local)
    if header.ecalls:
        raise DeclinedError(f"the result of {min(header.ecalls)} decides when the loop ends")
    if why := header.unreadable or next(iter(header.doubts), ""):
        raise DeclinedError(f"the loop's header cannot run twice: {why}")
    if shared or header.prints or header.allocates:
        what = f"changes {shared[0]}" if shared else "has effects"
        raise DeclinedError(f"the loop's header cannot run twice: it {what}")
    if not header.writes:
        raise DeclinedError("the loop's header does not say how many rounds there are")


def _restored(header: list[Node], footprint: Footprint) -> list[Variable]:
    """Those that the header neither declares, nor assigns before it reads them."""
    written = {place.key for place in footprint.writes}
    is_fresh: dict[Variable, bool] = {}

    def visit(node: Node) -> None:
        assigned = node.changes.variable if node.changes and node.operator == "=" else None
        for child in node.children[bool(assigned) :]:
            visit(child)
        if variable := assigned or node.variable:
            is_fresh.setdefault(variable, bool(assigned) or node.kind == "VAR_DECL")

    for part in header:
        visit(part)
    restored = [v for v, fresh in is_fresh.items() if v.key in written and not fresh]
    if array := next((v for v in restored if v.type.kind == "array"), None):
        raise DeclinedError(f"the loop's header cannot run twice: it changes `{array.name}`")
    return restored
