"""Takes a loop apart, and checks that its header can safely run twice.

A patch copies the header to gather the arguments of every round, and the loop itself then runs as
before. So the header must have no effects other than on local variables, and must not depend on an
ECall. Statements that end the body and only move the loop on, such as `i++` in a `while` loop,
count as a part of the header.
"""

import re
from dataclasses import dataclass, field

from callfold.suggest.patch.analyze.bundle_sites import BundleSite
from callfold.suggest.patch.analyze.footprints import Footprint, Footprints
from callfold.suggest.patch.analyze.liveness import live_on_entry
from callfold.suggest.patch.analyze.memory_regions import Region, target_of, variable_region
from callfold.suggest.patch.file_edits import uncommented
from callfold.suggest.patch.parse.host_function import HostFunction
from callfold.suggest.patch.parse.syntax_tree import DeclinedError, HostVariable, SyntaxNode, jumps
from callfold.suggest.source import cursors

_NOT_KNOWN = "its rounds are not known before the first, since the loop's header cannot run ahead"


@dataclass(frozen=True)
class LoopLevel:
    """What the gathering copies of one loop."""

    start: int  # the header runs from this offset to the block
    block: SyntaxNode  # the body as one statement
    advance: list[SyntaxNode]  # the statements at the body's end that move the loop on
    unread: list[str]  # the variables that the copy declares, and may never read
    preamble: list[str] = field(default_factory=list)  # the text of the statements that it repeats


@dataclass(frozen=True)
class Loop:
    """A loop, or several nested ones that share a graph."""

    levels: list[LoopLevel]  # the outermost first
    body: list[SyntaxNode]  # the innermost body's statements, without those that are repeated
    repeated: list[SyntaxNode]  # all that the gathering copies: headers, `advance` and preambles
    header: Footprint  # that of the repeated code
    loop_variables: set[Region]  # the variables that the repeated code changes or declares
    declared: set[HostVariable]  # those that it declares
    referents: dict[HostVariable, Region]  # for the reference of a range `for`, the elements
    # The variables that the header's copy changes, and whose earlier values the real loop needs.
    restored: list[HostVariable]
    # False for nested loops, a macro's too, of which a `break` leaves only the innermost.
    is_single: bool
    is_endless: bool  # the header has no test, or one that always holds
    may_fault: bool  # the header follows a pointer, calls a function or divides
    around: list[SyntaxNode] = field(default_factory=list)  # the outer bodies' other statements

    @property
    def saved(self) -> list[HostVariable]:
        """The variables to save byte by byte, in place of `restored`.

        A preamble or an inner loop may not run at all, so each variable that they change counts."""
        if len(self.levels) == 1 and not self.levels[0].preamble:
            return []
        nodes = [node for part in self.repeated for node in part.walk()]
        own = {node.variable for node in nodes if node.kind == "VAR_DECL"}
        written = {region.key for region in self.header.writes}
        variables = dict.fromkeys(node.variable for node in nodes)
        return [v for v in variables if v and v.key in written and v not in own]


def take_apart(footprints: Footprints, site: BundleSite) -> Loop:
    function, (block,) = site.function, site.statements
    if block.kind == "CXX_FOR_RANGE_STMT":
        return _range_loop(footprints, function, block)
    if block.kind not in ("FOR_STMT", "WHILE_STMT"):
        raise DeclinedError("only `for` and `while` loops know their rounds before the first")
    start = block.span[0]
    loops: list[SyntaxNode] = []
    header: list[SyntaxNode] = []
    # Nested loops that start at the same offset come from one macro, and make up one header.
    while block.kind in ("FOR_STMT", "WHILE_STMT") and block.span[0] == start:
        loops.append(block)
        *parts, block = block.children
        header += parts
    if block.span[0] == start:
        raise DeclinedError("the loop's body is inside a macro")
    body = list(block.children) if block.kind == "COMPOUND_STMT" else [block]
    header_variables = {node.variable for part in header for node in part.walk()}
    advance: list[SyntaxNode] = []
    # A last statement moves the loop on if it assigns to a variable of the header, and uses no
    # other variables.
    while (
        body
        and (changed := body[-1].bare.changes)
        and changed.variable in header_variables - {None}
    ):
        if {node.variable for node in body[-1].walk()} - header_variables - {None}:
            break
        advance.insert(0, body.pop())
    if advance and any(node.kind == "CONTINUE_STMT" for node in block.walk()):
        raise DeclinedError("a `continue` skips the statement that moves the loop on")
    starts = [statement.span[0] for statement in (*body, *advance)]
    if any(starts.count(each.span[0]) > 1 or each.span[0] == each.span[1] for each in advance):
        raise DeclinedError("a macro moves the loop on, and its statements cannot be told apart")
    footprint = footprints.of([*header, *advance], function)
    _check_effects(footprint)
    if not footprint.writes:
        raise DeclinedError("the loop's header does not say how many rounds there are")
    _check_copy([*header, *advance])
    restored = [v for v in _restored(loops, advance, footprint) if not _is_unset(v, site)]
    tests = [loop.children[0] for loop in loops if loop.kind == "WHILE_STMT"]
    header_code = uncommented(function.source[start : block.span[0]])
    is_endless = any(test.constant for test in tests) or bool(re.search(rb";\s*;", header_code))
    declared = [n.variable for part in header if part.kind == "DECL_STMT" for n in part.children]
    loop_variables = footprint.writes | {variable_region(v, function) for v in declared if v}
    return Loop(
        levels=[LoopLevel(start, block, advance, _unread([*header, *advance]))],
        body=body,
        repeated=[*header, *advance],
        declared={variable for variable in declared if variable},
        referents={},
        header=footprint,
        loop_variables=loop_variables,
        restored=restored,
        is_single=len(loops) == 1,
        is_endless=is_endless,
        may_fault=any(_may_fault(node) for part in (*header, *advance) for node in part.walk()),
    )


def _range_loop(footprints: Footprints, function: HostFunction, loop: SyntaxNode) -> Loop:
    if not loop.is_lowered:
        raise DeclinedError(
            "a range `for` is followed only over an array, a std::vector, a std::array or a "
            "std::string that has a name, and only if its variable needs no conversion"
        )
    declaration, whole, block = loop.children
    variable, header = declaration.variable, footprints.of([declaration, whole], function)
    assert variable
    _check_effects(header)
    _check_copy([whole])
    if header.writes:
        raise DeclinedError(f"{_NOT_KNOWN}: it has effects")
    body = list(block.children) if block.kind == "COMPOUND_STMT" else [block]
    if is_addressed(variable, function):
        check_addresses(footprints, function, body)
    elements = target_of(declaration.children[0], function)
    return Loop(
        levels=[LoopLevel(loop.span[0], block, [], [variable.name])],
        body=body,
        repeated=[declaration, whole],
        header=header,
        loop_variables={variable_region(variable, function)},
        declared={variable},
        referents={variable: elements} if variable.is_reference else {},
        restored=[],
        is_single=True,
        is_endless=False,
        may_fault=any(map(_may_fault, whole.walk())),
    )


def is_addressed(variable: HostVariable, function: HostFunction) -> bool:
    """Whether the program may use an address inside a variable."""
    return not variable.is_reference and (
        variable in function.exposed or not variable.type.is_scalar
    )


def check_addresses(footprints: Footprints, function: HostFunction, body: list[SyntaxNode]) -> None:
    """Declines code that turns an address into a number. The gathering has its own copies of the
    loop's variables, so it might get another number."""
    callees = sorted(footprints.of(body, function).functions, key=lambda each: each.name)
    roots = [*((node, function) for node in body), *((each.body, each) for each in callees)]
    for root, owner in roots:
        for node in root.walk():
            is_cast = node.kind.endswith("CAST_EXPR") or node.kind == "UNEXPOSED_EXPR"
            is_number = is_cast and node.type.kind in ("int", "uint") and len(node.children) == 1
            if is_number and node.children[0].type.is_address and not node.is_va_arg:
                raise DeclinedError(f"{footprints.where(node, owner)} uses an address as a number")


def _may_fault(node: SyntaxNode) -> bool:
    if node.kind == "MEMBER_REF_EXPR":
        return node.children[0].type.is_address
    if node.kind == "COMPOUND_ASSIGNMENT_OPERATOR" or node.operator in ("/", "%"):
        return cursors.operator(node.cursor)[0] in "/%" and (node.children[1].constant or 0) <= 0
    return node.kind == "CALL_EXPR" or (node.is_object and node.kind != "DECL_REF_EXPR")


def _check_copy(header: list[SyntaxNode]) -> None:
    """Declines a header whose copy would not mean the same as the original."""
    for node in (node for part in header for node in part.walk()):
        if node.kind == "COMPOUND_LITERAL_EXPR" or (
            node.kind == "VAR_DECL" and node.variable and node.variable.is_global
        ):
            raise DeclinedError("the loop's header makes an object, which its copy would not share")
        if node.kind == "INTEGER_LITERAL" and node.depends_on_location:
            raise DeclinedError("the loop's header uses `__LINE__` or its like")
    if any(jumps(part, all_kinds=True) for part in header):
        raise DeclinedError("the loop's header may jump out of it")


def _check_effects(header: Footprint) -> None:
    """Declines a header that does more than step through local variables."""
    shared = sorted(region.name for region in header.writes if not region.is_local)
    if header.ecalls:
        raise DeclinedError(f"the result of {min(header.ecalls)} decides when the loop ends")
    if why := header.unreadable or next(iter(header.unseen | header.syncs), ""):
        raise DeclinedError(f"{_NOT_KNOWN}: {why}")
    if shared or header.prints or header.varies or header.allocates or header.exits:
        what = f"changes {shared[0]}" if shared else "has effects"
        raise DeclinedError(f"{_NOT_KNOWN}: it {what}")


def _restored(
    loops: list[SyntaxNode], advance: list[SyntaxNode], header: Footprint
) -> list[HostVariable]:
    written = {region.key for region in header.writes}
    restored = [v for v in live_on_entry(loops, advance) if v.key in written]
    if array := next((v for v in restored if v.type.kind == "array"), None):
        raise DeclinedError(f"{_NOT_KNOWN}: it changes `{array.name}`")
    return restored


def _is_unset(variable: HostVariable, site: BundleSite) -> bool:
    """Whether a variable has no value yet when the loop starts, so that there is none to save.

    That is so if the block around the loop declares it without an initialiser, and does not mention
    it again before the loop."""
    before = site.parent.children[: site.parent.children.index(site.statements[0])]
    mentions = [n.kind for s in before for n in s.walk() if n.variable == variable]
    has_label = any(node.kind == "LABEL_STMT" for node in site.function.body.walk())
    return variable.lacks_initialiser and mentions == ["VAR_DECL"] and not has_label


def _unread(header: list[SyntaxNode]) -> list[str]:
    nodes = [node for part in header for node in part.walk()]
    targets = [node.changes for node in nodes if node.operator == "="]
    read = {n.variable for n in nodes if n.kind == "DECL_REF_EXPR" and n not in targets}
    declared = (n for part in header if part.kind == "DECL_STMT" for n in part.children)
    return [node.name for node in declared if node.variable not in read]
