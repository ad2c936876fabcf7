"""Which of the variables in a loop's header bring a value into the loop."""

from callfold.suggest.patch.nodes import Node, Variable

Assigned = frozenset[Variable]


def live_on_entry(loops: list[Node], advance: list[Node]) -> list[Variable]:
    """All but those that are sure to get a new value before anything reads them.

    One macro may write several `loops`, each inside the last. `advance` ends their body.
    """
    flow, assigned = _Flow(), Assigned()
    for loop in loops:
        parts = loop.children[:-1]
        # libclang does not say which parts of a `for` are missing. The first of two is no step.
        first = parts[: len(parts) > 1]
        test = parts[-1:] if loop.kind == "WHILE_STMT" else parts[1:-1]
        for part in parts:
            after = flow.after(part, assigned, holds=part in test)
            assigned = after if part in (*first, *test) else assigned
    for statement in advance:
        flow.after(statement, assigned)
    return [v for v, is_read in flow.is_read_early.items() if is_read or v not in assigned]


class _Flow:
    def __init__(self) -> None:
        self.is_read_early: dict[Variable, bool] = {}

    def after(self, node: Node, assigned: Assigned, *, holds: bool = False) -> Assigned:
        """What is sure to have been assigned after `node`, given that it `holds`."""
        node = node.bare
        parts, target = node.children, node.changes
        if node.kind == "VAR_DECL" and node.variable:
            return self._each(parts, assigned) | {node.variable}
        if target and target.variable and node.operator == "=":
            self.is_read_early.setdefault(target.variable, False)
            return self.after(parts[1], assigned) | {target.variable}
        if node.variable:
            was_read = self.is_read_early.get(node.variable, False)
            self.is_read_early[node.variable] = was_read or node.variable not in assigned
        if node.kind == "CONDITIONAL_OPERATOR":
            tested = self.after(parts[0], assigned)
            ways = [(way, self.after(way, tested, holds=holds)) for way in parts[1:]]
            taken = [after for way, after in ways if not (holds and _is_false(way))]
            return Assigned.intersection(*taken) if taken else tested
        if node.operator in ("&&", "||"):
            left = self.after(parts[0], assigned, holds=holds and node.operator == "&&")
            right = self.after(parts[1], left, holds=holds)
            return right if holds and node.operator == "&&" else left
        if node.operator == ",":
            return self.after(parts[1], self.after(parts[0], assigned), holds=holds)
        after = self._each(parts, assigned)
        is_straight = not node.kind.endswith("_STMT") or node.kind in ("DECL_STMT", "COMPOUND_STMT")
        return after if is_straight else assigned

    def _each(self, nodes: list[Node], assigned: Assigned) -> Assigned:
        for node in nodes:
            assigned = self.after(node, assigned)
        return assigned


def _is_false(node: Node) -> bool:
    node = node.bare
    return _is_false(node.children[1]) if node.operator == "," else node.constant == 0
