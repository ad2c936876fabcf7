"""Finds a bundle's site: the loop, or the sequence of statements, that makes its calls."""

from collections.abc import Iterator
from dataclasses import dataclass

from callfold.store import Bundle
from callfold.store.plan.plan import CallStep, Step, first_loop, walk
from callfold.suggest.patch.analyze.footprints import Footprints
from callfold.suggest.patch.file_edits import best_matches
from callfold.suggest.patch.parse.host_function import HostFunction
from callfold.suggest.patch.parse.syntax_tree import LOOPS, DeclinedError, SyntaxNode, UnreadError


@dataclass(frozen=True)
class BundleSite:
    function: HostFunction
    steps: tuple[Step, ...]  # the bundle's steps that this code makes
    statements: list[SyntaxNode]  # the loop as a single statement, or those of the sequence
    parent: SyntaxNode  # the statement directly around them
    is_loop: bool
    outer: tuple["BundleSite", ...] = ()  # the function's loops around it, the nearest first

    @property
    def calls(self) -> list[CallStep]:
        return _calls(self.steps)

    def contains(self, other: "BundleSite") -> bool:
        start, end = self.statements[0].span[0], self.statements[-1].span[1]
        return self.function is other.function and start <= other.statements[0].span[0] < end

    @property
    def location(self) -> str:
        return f"{self.function.path.name}:{self.statements[0].lines.start}"


def find_site(footprints: Footprints, bundle: Bundle) -> BundleSite:
    """Finds the code of a bundle by the line numbers of its calls, or raises DeclinedError.

    If the bundle has loops, the site is its first loop, and the calls around that stay as they
    are."""
    function = _function(footprints, bundle)
    loop = first_loop(bundle)
    steps = (loop,) if loop else bundle.steps
    lines = {call.line for call in _calls(steps) if call.line}
    # Descend to the innermost node that spans all of the lines, and keep the path to it.
    around = [function.body]
    while inner := next((n for n in around[-1].children if all(i in n.lines for i in lines)), None):
        if not lines:
            raise DeclinedError("its steps have no lines: build the program with -g")
        around.append(inner)
    if loop:
        loops = [n for n, node in enumerate(around) if node.kind in LOOPS and not _runs_once(node)]
        if not loops:
            raise DeclinedError(f"the loop is not in {function.name}'s own code")
        at = loops[-1]
        while around[at - 1].kind in LOOPS and around[at - 1].span[0] == around[at].span[0]:
            at -= 1  # one macro wrote several nested loops, so take the outermost
        outer = tuple(
            BundleSite(function, steps, [around[n]], around[n - 1], is_loop=True)
            for n in reversed(loops)
            if n < at
        )
        site = BundleSite(function, steps, [around[at]], around[at - 1], is_loop=True, outer=outer)
    else:
        block = next(node for node in reversed(around) if node.kind == "COMPOUND_STMT")
        with_calls = [n for n, node in enumerate(block.children) if lines & set(node.lines)] or [0]
        statements = block.children[with_calls[0] : with_calls[-1] + 1]
        site = BundleSite(function, steps, statements, block, is_loop=False)
    footprint = footprints.of(site.statements, function)
    if not footprint.ecalls.keys() & {call.call for call in site.calls}:
        if footprint.unreadable:
            raise DeclinedError(footprint.unreadable)
        error_type = DeclinedError if footprint.indirect else UnreadError
        raise error_type(
            f"no path from {site.location} to its ECalls was found: the source may call them "
            "through a pointer, need its -D flags (see --cflags), or differ from the traced build"
        )
    for node in (node for statement in site.statements for node in statement.walk()):
        if node.kind == "LABEL_STMT":
            where = footprints.where(node, function)
            raise DeclinedError(f"the label at {where} lets control enter between the calls")
    return site


def _calls(steps: tuple[Step, ...]) -> list[CallStep]:
    return [step for step in walk(steps) if isinstance(step, CallStep)]


def _runs_once(loop: SyntaxNode) -> bool:
    """Whether a loop is the `do { ... } while (0)` that macros use."""
    return loop.kind == "DO_STMT" and loop.children[1].constant == 0


def _function(footprints: Footprints, bundle: Bundle) -> HostFunction:
    found = list(_candidates(footprints, bundle))
    at_line = [function for function in found if bundle.line in function.node.lines] or found
    if not found and "::" in bundle.function.partition("(")[0]:
        raise DeclinedError(
            f"{bundle.function} is no function or method of a source file: constructors, "
            "operators, templates, lambdas and the code in headers are not patched"
        )
    if len({function.path for function in at_line}) != 1:
        how = "was not found" if not found else "is defined in several files"
        raise UnreadError(f"the function {bundle.function} {how} in the source")
    if at_line[0].error:
        raise UnreadError(f"clang cannot read {bundle.function}: {at_line[0].error}")
    return at_line[0]


def _candidates(footprints: Footprints, bundle: Bundle) -> Iterator[HostFunction]:
    program = footprints.program
    name = bundle.function.partition("(")[0].rpartition("::")[2]
    files = program.tree.mentioning(name)
    for unit in program.tree.units(best_matches(bundle.file, files) if bundle.file else files):
        for cursor in program.functions(unit).get(name, []):
            yield program.function(cursor, unit)
