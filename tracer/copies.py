"""The loops that stand around a call in the source, whatever the compiler unrolled or peeled."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from callfold.store import Frame
from callfold.tracer.disassembly import Code
from callfold.tracer.loops import Cycle, find_cycles, reachable

_LEAST_ROUNDS_OF_ONE = 3  # one line may well make a call twice
_Copies = tuple[int, ...]  # the instructions that one call in the source became


def possible_copies(code: Code, calls: Collection[int]) -> list[int]:
    """The instructions that call what one of `calls` does, and those themselves."""
    targets = {code.instructions[call].target for call in calls}
    others = (i for i in code.instructions.values() if i.mnemonic == "call" or i in code.tail_calls)
    return sorted({*calls, *(i.address for i in others if i.target in targets)})


class SourceLoops:
    """Of one function. `frames` holds the source of each of its calls' `possible_copies`."""

    def __init__(
        self, code: Code, calls: Collection[int], frames: Mapping[int, Sequence[Frame]]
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
        self._copied: set[Cycle] = set()  # their rounds are not those of the machine's loop
        self._around = self._share_loops(groups)
        for body in list(self._recurring(groups)):
            self._roll_up(body)

    def around(self, call: int) -> list[Cycle]:
        """Outermost first."""
        return self._around[self._copies[call]]

    def leads_to(self, call: int, other: int) -> bool:
        """Whether `other` can follow without a new round of a loop around both."""
        shared = [loop for loop in self.around(call) if loop in self.around(other)]
        if not shared or shared[-1] not in self._copied:
            return call != other and self._reaches(call, other)
        for left, right in zip(self._frames[call], self._frames[other], strict=False):
            if left[:2] != right[:2]:
                break
            if left.line != right.line:
                return left.line < right.line
        return self._copies[call] < self._copies[other]

    def _in_machine(self, call: int) -> list[Cycle]:
        return [cycle for cycle in self._cycles if call in cycle.body]

    def _reaches(self, call: int, other: int) -> bool:
        heads = [cycle.head for cycle in self._in_machine(call) if other in cycle.body]
        if (call, len(heads)) not in self._reach:
            self._reach[call, len(heads)] = reachable(self._graph, call, heads)
        return other in self._reach[call, len(heads)]

    def _share_loops(self, groups: list[_Copies]) -> dict[_Copies, list[Cycle]]:
        """A copy outside a loop is a round of it, and loops that hold copies of a call are one."""
        same = {cycle: cycle for cycle in self._cycles}
        deepest, peeled = {}, set()
        for group in groups:
            nests = [self._in_machine(call) for call in group]
            deepest[group] = nest = max(nests, key=len)
            peeled.update(nest[min(map(len, nests)) :])
            for other in (other for other in nests if len(other) == len(nest)):
                for version, loop in zip(other, nest, strict=True):
                    old, new = same[version], same[loop]
                    same = {cycle: new if one is old else one for cycle, one in same.items()}
        self._copied.update(same[loop] for loop in peeled)
        return {group: [same[loop] for loop in nest] for group, nest in deepest.items()}

    def _recurring(self, groups: list[_Copies]) -> Iterator[list[_Copies]]:
        """Calls that follow one another again and again, with no jump back."""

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
        """It is either all of the loop around it, or a loop that was written out in full."""
        nest = self._around[body[0]]
        inside = [group for group, own in self._around.items() if own == nest]
        if nest and (nest[-1] in self._copied or inside == body):
            self._copied.add(nest[-1])
        elif len(body) > 1 or len(body[0]) >= _LEAST_ROUNDS_OF_ONE:
            calls = {call for group in body for call in group}
            heads = [loop.head for loop in nest]
            after = set().union(*(reachable(self._graph, call, heads) for call in calls))
            reverse: dict[int, list[int]] = defaultdict(list)
            for node in after:
                for successor in self._graph[node]:
                    reverse[successor].append(node)
            between = set().union(*(reachable(reverse, call, ()) for call in calls))
            loop = Cycle(min(calls), frozenset(calls | between))
            self._copied.add(loop)
            self._around |= {group: [*nest, loop] for group in body}
