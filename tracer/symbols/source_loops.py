"""Finds the loops around a call in the source, even if the compiler unrolled or peeled them.

Call instructions with the same target and the same source position form a *group*: they are copies
of one call in the source. The loops of the machine code are then corrected in three ways. A copy
outside a loop that holds another copy is a peeled round of that loop. Loops that hold copies of the
same call are versions of one loop. Copies that follow each other with no jump back are unrolled
rounds, either of the loop around them or of a loop that no longer exists.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from callfold.store import Frame
from callfold.tracer.elf.control_flow import Cycle, find_cycles, reachable
from callfold.tracer.elf.disassembly import FunctionCode

# A single call needs this many copies to count as an unrolled loop, since one source line may well
# make the same call twice.
_MIN_COPIES_OF_SINGLE_CALL = 3
_Copies = tuple[int, ...]  # the instructions that one call in the source became


def possible_copies(code: FunctionCode, calls: Collection[int]) -> list[int]:
    """Returns `calls`, and every other call or tail call that has the same target as one."""
    targets = {code.instructions[call].target for call in calls}
    others = (i for i in code.instructions.values() if i.mnemonic == "call" or i in code.tail_calls)
    return sorted({*calls, *(i.address for i in others if i.target in targets)})


class SourceLoops:
    """The source loops of one function. `frames` has the source of all its `possible_copies`."""

    def __init__(
        self, code: FunctionCode, calls: Collection[int], frames: Mapping[int, Sequence[Frame]]
    ) -> None:
        self._graph, self._frames = code.successors, frames
        self._cycles = find_cycles(self._graph) if self._graph else []
        self._reach: dict[tuple[int, int], set[int]] = {}
        alike = defaultdict(list)
        for call, own in frames.items():
            place = tuple(own) if own and own[-1].line else call
            alike[place, code.instructions[call].target].append(call)
        groups = [tuple(group) for group in alike.values() if any(c in calls for c in group)]
        self._copies = {call: group for group in groups for call in group}
        # These loops were peeled or unrolled, so their rounds differ from the machine code's.
        self._unrolled: set[Cycle] = set()
        self._around = self._merge_loops(groups)
        for body in list(self._unrolled_bodies(groups)):
            self._roll_up(body)

    def around(self, call: int) -> list[Cycle]:
        """Returns the loops around a call, outermost first."""
        return self._around[self._copies[call]]

    def leads_to(self, call: int, other: int) -> bool:
        """Returns whether `other` can follow `call` within one round of the loops around both."""
        shared = [loop for loop in self.around(call) if loop in self.around(other)]
        if not shared or shared[-1] not in self._unrolled:
            return call != other and self._reaches(call, other)
        # The machine code of such a loop mixes its rounds, so the order in the source decides.
        for left, right in zip(self._frames[call], self._frames[other], strict=False):
            if left[:2] != right[:2]:
                break
            if left.line != right.line:
                return left.line < right.line
        return self._copies[call] < self._copies[other]

    def _machine_loops(self, call: int) -> list[Cycle]:
        return [cycle for cycle in self._cycles if call in cycle.body]

    def _reaches(self, call: int, other: int) -> bool:
        heads = [cycle.head for cycle in self._machine_loops(call) if other in cycle.body]
        if (call, len(heads)) not in self._reach:
            self._reach[call, len(heads)] = reachable(self._graph, call, heads)
        return other in self._reach[call, len(heads)]

    def _merge_loops(self, groups: list[_Copies]) -> dict[_Copies, list[Cycle]]:
        """Returns the loops around each group, which are those of its most deeply nested copy.
        Loops that hold copies of the same call are merged into one."""
        same = {cycle: cycle for cycle in self._cycles}
        deepest, peeled = {}, set()
        for group in groups:
            nests = [self._machine_loops(call) for call in group]
            deepest[group] = nest = max(nests, key=len)
            peeled.update(nest[min(map(len, nests)) :])
            for other in (other for other in nests if len(other) == len(nest)):
                for version, loop in zip(other, nest, strict=True):
                    old, new = same[version], same[loop]
                    same = {cycle: new if one is old else one for cycle, one in same.items()}
        self._unrolled.update(same[loop] for loop in peeled)
        return {group: [same[loop] for loop in nest] for group, nest in deepest.items()}

    def _unrolled_bodies(self, groups: list[_Copies]) -> Iterator[list[_Copies]]:
        """Yields each set of groups whose copies repeat with no jump back, as in A B A B."""

        def follows(a: _Copies, b: _Copies) -> bool:
            return any(x != y and self._reaches(x, y) for x in a for y in b)

        left = [group for group in groups if follows(group, group)]
        while left:
            first, *others = left
            beside = (group for group in others if self._around[group] == self._around[first])
            body = [first, *(g for g in beside if follows(first, g) and follows(g, first))]
            left = [group for group in others if group not in body]
            yield body

    def _roll_up(self, body: list[_Copies]) -> None:
        """Records an unrolled `body` as the rounds of the loop around it, or else as a new loop,
        which the compiler unrolled completely."""
        nest = self._around[body[0]]
        inside = [group for group, own in self._around.items() if own == nest]
        if nest and (nest[-1] in self._unrolled or inside == body):
            self._unrolled.add(nest[-1])
        elif len(body) > 1 or len(body[0]) >= _MIN_COPIES_OF_SINGLE_CALL:
            calls = {call for group in body for call in group}
            heads = [loop.head for loop in nest]
            after = set().union(*(reachable(self._graph, call, heads) for call in calls))
            reverse: dict[int, list[int]] = defaultdict(list)
            for node in after:
                for successor in self._graph[node]:
                    reverse[successor].append(node)
            between = set().union(*(reachable(reverse, call, ()) for call in calls))
            loop = Cycle(min(calls), frozenset(calls | between))
            self._unrolled.add(loop)
            self._around |= {group: [*nest, loop] for group in body}
