"""Takes a loop apart, so that its header can run twice: first to gather, then as it always did."""

import re
from dataclasses import dataclass

from callfold.suggest.patch.files import uncommented
from callfold.suggest.patch.footprints import Footprint, Footprints
from callfold.suggest.patch.liveness import live_on_entry
from callfold.suggest.patch.nodes import LOOPS, DeclinedError, Node, Variable
from callfold.suggest.patch.sites import Site

_NOT_KNOWN = "its rounds are not known before the first, since the loop's header cannot run ahead"


@dataclass(frozen=True)
class Loop:
    block: Node  # its body
    body: list[Node]
    advance: list[Node]  # the statements at the body's end that move the loop on
    header: Footprint  # with those
    restored: list[Variable]  # the header changes them, and the second run needs their first values
    is_single: bool  # a macro may write several, of which a `break` leaves the innermost
    is_endless: bool  # its header has no test, or one that always holds


def take_apart(footprints: Footprints, site: Site) -> Loop:
    function, (block,) = site.function, site.statements
    if block.kind == "CXX_FOR_RANGE_STMT":
        raise DeclinedError("C++ is patched only where it reads as C, and this is a range `for`")
    if block.kind not in ("FOR_STMT", "WHILE_STMT"):
        raise DeclinedError("only `for` and `while` loops know their rounds before the first")
    start, loops, header = block.span[0], list[Node](), list[Node]()
    while block.kind in LOOPS[:2] and block.span[0] == start:
        loops.append(block)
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
    restored = _restored(loops, advance, footprint)
    tests = [loop.children[0] for loop in loops if loop.kind == "WHILE_STMT"]
    text = uncommented(function.text[start : block.span[0]])
    is_endless = any(test.constant for test in tests) or bool(re.search(r";\s*;", text))
    return Loop(block, body, advance, footprint, restored, len(loops) == 1, is_endless)


def _check(header: Footprint) -> None:
    shared = sorted(place.name for place in header.writes if not place.is_local)
    if header.ecalls:
        raise DeclinedError(f"the result of {min(header.ecalls)} decides when the loop ends")
    if why := header.unreadable or next(iter(header.doubts), ""):
        raise DeclinedError(f"{_NOT_KNOWN}: {why}")
    if shared or header.prints or header.allocates:
        what = f"changes {shared[0]}" if shared else "has effects"
        raise DeclinedError(f"{_NOT_KNOWN}: it {what}")
    if not header.writes:
        raise DeclinedError("the loop's header does not say how many rounds there are")


def _restored(loops: list[Node], advance: list[Node], header: Footprint) -> list[Variable]:
    written = {place.key for place in header.writes}
    restored = [v for v in live_on_entry(loops, advance) if v.key in written]
    if array := next((v for v in restored if v.type.kind == "array"), None):
        raise DeclinedError(f"{_NOT_KNOWN}: it changes `{array.name}`")
    return restored
