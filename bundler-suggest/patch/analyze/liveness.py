"""Finds the variables whose values from before a loop still matter once its header has run.

The copy of the header changes variables. Those that the real loop initialises anyway, like `i` in
`for (i = 0; i < n; i++)`, need no saving. This is a definite-assignment analysis of the header.
"""

from callfold.suggest.patch.parse.syntax_tree import HostVariable, SyntaxNode

Assigned = frozenset[HostVariable]


def live_on_entry(loops: list[SyntaxNode], advance: list[SyntaxNode]) -> list[HostVariable]:
    """Returns the header's variables, except those that are sure to be assigned before any read.

    `loops` has more than one entry if a macro writes nested loops, the outermost first. `advance`
    has the statements at the end of the body that move the loop on."""
    flow, assigned = _Flow(), Assigned()
    for loop in loops:
        parts = loop.children[:-1]
        # libclang does not say which parts of a `for` are missing. But if there are at least two,
        # the first is not the step, and so runs before the body.
        first = parts[:1] if len(parts) > 1 else []
        test = parts[-1:] if loop.kind == "WHILE_STMT" else parts[1:-1]
        for part in parts:
            after = flow.after(part, assigned, holds=part in test)
            if part in (*first, *test):
                assigned = after
    for statement in advance:
        flow.after(statement, assigned)
    return [v for v, is_read in flow.is_read_early.items() if is_read or v not in assigned]


class _Flow:
    def __init__(self) -> None:
        # For each variable met so far, whether it may be read before it is assigned.
        self.is_read_early: dict[HostVariable, bool] = {}

    def after(self, node: SyntaxNode, assigned: Assigned, *, holds: bool = False) -> Assigned:
        """Returns the variables that are sure to be assigned once `node` has run.

        `assigned` are those from before. With `holds`, the node is a condition that is known to
        come out true, so both sides of an `&&` have run."""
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
            branches = [(branch, self.after(branch, tested, holds=holds)) for branch in parts[1:]]
            taken = [after for branch, after in branches if not (holds and _is_false(branch))]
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

    def _each(self, nodes: list[SyntaxNode], assigned: Assigned) -> Assigned:
        for node in nodes:
            assigned = self.after(node, assigned)
        return assigned


def _is_false(node: SyntaxNode) -> bool:
    node = node.bare
    return _is_false(node.children[1]) if node.operator == "," else node.constant == 0
