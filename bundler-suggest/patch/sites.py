"""Finds the loop or the statements that a bundle names."""

from collections.abc import Iterator
from dataclasses import dataclass

from callfold.store import Bundle
from callfold.store.plan import CallStep, Step, first_loop, walk
from callfold.suggest.patch.files import best_matches
from callfold.suggest.patch.footprints import Footprints
from callfold.suggest.patch.functions import Function
from callfold.suggest.patch.nodes import LOOPS, DeclinedError, Node


@dataclass(frozen=True)
class Site:
    function: Function
    steps: tuple[Step, ...]  # the part of the bundle that runs here
    statements: list[Node]  # the loop alone, or the sequence
    parent: Node
    is_loop: bool

    @property
    def calls(self) -> list[CallStep]:
        return _calls(self.steps)

    def holds(self, other: "Site") -> bool:
        (start, _), (_, end) = self.statements[0].span, self.statements[-1].span
        return self.function is other.function and start <= other.statements[0].span[0] < end

    @property
    def place(self) -> str:
        return f"{self.function.path.name}:{self.statements[0].lines.start}"


def find_site(footprints: Footprints, bundle: Bundle) -> Site:
    """Of a bundle with loops, the first loop. The calls around it stay as they are."""
    function = _function(footprints, bundle)
    loop = first_loop(bundle)
    steps = (loop,) if loop else bundle.steps
    lines = {call.line for call in _calls(steps) if call.line}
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
            at -= 1  # one macro, of several loops
        site = Site(function, steps, [around[at]], around[at - 1], is_loop=True)
    else:
        block = next(node for node in reversed(around) if node.kind == "COMPOUND_STMT")
        own = [n for n, node in enumerate(block.children) if lines & set(node.lines)] or [0]
        site = Site(function, steps, block.children[own[0] : own[-1] + 1], block, is_loop=False)
    reached = footprints.of(site.statements, function).ecalls
    if not reached.keys() & {call.call for call in site.calls}:
        raise DeclinedError(
            f"no path from {site.place} to its ECalls was found: the source may call them through "
            "a pointer, need its -D flags (see --cflags), or differ from the traced build"
        )
    return site


def _calls(steps: tuple[Step, ...]) -> list[CallStep]:
    return [step for step in walk(steps) if isinstance(step, CallStep)]


def _runs_once(loop: Node) -> bool:
    return loop.kind == "DO_STMT" and loop.children[1].constant == 0


def _function(footprints: Footprints, bundle: Bundle) -> Function:
    found = list(_candidates(footprints, bundle))
    at_line = [function for function in found if bundle.line in function.node.lines] or found
    if not found and "::" in bundle.function.partition("(")[0]:
        raise DeclinedError(
            f"C++ is patched only where it reads as C, and {bundle.function} is no free function "
            "of the source"
        )
    if len({function.path for function in at_line}) != 1:
        how = "was not found" if not found else "is defined in several files"
        raise DeclinedError(f"the function {bundle.function} {how} in the source")
    if at_line[0].error:
        raise DeclinedError(f"clang cannot read {bundle.function}: {at_line[0].error}")
    return at_line[0]


def _candidates(footprints: Footprints, bundle: Bundle) -> Iterator[Function]:
    program = footprints.program
    name = bundle.function.partition("(")[0].rpartition("::")[2]
    files = program.tree.mentioning(name)
    for unit in program.tree.units(best_matches(bundle.file, files) if bundle.file else files):
        for cursor in program.functions(unit).get(name, []):
            yield program.function(cursor, unit)
