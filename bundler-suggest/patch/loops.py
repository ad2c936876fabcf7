"""Takes a loop apart, so that its header can run twice: first to gather, then as it always did."""

import re
from dataclasses import dataclass

from callfold.suggest.patch.files import uncommented
from callfold.suggest.patch.footprints import Footprint, Footprints
from callfold.suggest.patch.liveness import live_on_entry
from callfold.suggest.patch.nodes import LOOPS, DeclinedError, Node, Variable
from callfold.suggest.patch.places import Place, variable_place
from callfold.suggest.patch.sites import Site

_NOT_KNOWN = "its rounds are not known before the first, since the loop's header cannot run ahead"


@dataclass(frozen=True)
class Loop:
    block: Node  # its body
    body: list[Node]
    advance: list[Node]  # the statements at the body's end that move the loop on
    header: Footprint  # with those
    moving: set[Place]  # what the header changes or declares, and so its copy has its own of
    restored: list[Variable]  # the header changes them, and the second run needs their first values
    is_single: bool  # a macro may write several, of which a `break` leaves the innermost
    is_endless: bool  # its header has no test, or one that always holds
    unread: list[str]  # the variables that the header declares for the body alone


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
    starts = [statement.span[0] for statement in (*body, *advance)]
    if any(starts.count(each.span[0]) > 1 or each.span[0] == each.span[1] for each in advance):
        raise DeclinedError("a macro moves the loop on, and its statements cannot be told apart")
    footprint = footprints.of([*header, *advance], function)
    _check(footprint)
    if any(node.kind == "COMPOUND_LITERAL_EXPR" for part in header for node in part.walk()):
        raise DeclinedError("the loop's header makes an object, which its copy would not share")
    restored = [v for v in _restored(loops, advance, footprint) if not _is_unset(v, site)]
    tests = [loop.children[0] for loop in loops if loop.kind == "WHILE_STMT"]
    text = uncommented(function.text[start : block.span[0]])
    is_endless = any(test.constant for test in tests) or bool(re.search(r";\s*;", text))
    declared = [n.variable for part in header if part.kind == "DECL_STMT" for n in part.children]
    moving = footprint.writes | {variable_place(v, function) for v in declared if v}
    unread = _unread([*header, *advance])
    return Loop(
        block, body, advance, footprint, moving, restored, len(loops) == 1, is_endless, unread
    )


def _check(header: Footprint) -> None:
    shared = sorted(place.name for place in header.writes if not place.is_local)
    if header.ecalls:
        raise DeclinedError(f"the result of {min(header.ecalls)} decides when the loop ends")
    if why := header.unreadable or next(iter(header.doubts), ""):
        raise DeclinedError(f"{_NOT_KNOWN}: {why}")
    if shared or header.prints or header.allocates or header.exits:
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


def _is_unset(variable: Variable, site: Site) -> bool:
    """Whether it is declared in the loop's own block, and not mentioned again before the loop."""
    before = site.parent.children[: site.parent.children.index(site.statements[0])]
    mentions = [n.kind for s in before for n in s.walk() if n.variable == variable]
    has_label = any(node.kind == "LABEL_STMT" for node in site.function.body.walk())
    return variable.lacks_initialiser and mentions == ["VAR_DECL"] and not has_label


def _unread(header: list[Node]) -> list[str]:
    nodes = [node for part in header for node in part.walk()]
    targets = [node.changes for node in nodes if node.operator == "="]
    read = {n.variable for n in nodes if n.kind == "DECL_REF_EXPR" and n not in targets}
    declared = (n for part in header if part.kind == "DECL_STMT" for n in part.children)
    return [node.name for node in declared if node.variable not in read]
