"""What the report says of one place where transitions are wasted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from callfold.store import Frame, Stack


@dataclass(frozen=True, kw_only=True)
class Pattern:
    kind: str
    place: Frame  # Its function is empty if the calls have no stacks.
    calls: Sequence[str]
    expression: str  # such as `begin · ( get )ⁿ`
    formula: str  # the transitions of one instance, such as `1 + n`
    # The least and the greatest value of each variable in the formula.
    variables: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    # The report prints the next three as the evidence: "7 of 8 ran back to back" has 8 instances,
    # of which 7 are agreeing, and the rest of the sentence is the agreement.
    instances: int
    agreeing: int
    agreement: str
    transitions: int
    wasted_ns: float  # a prediction of the most that folding could save, which ranks the patterns
    removable: int = 0  # the most transitions that could go, with those of the patterns inside it
    stacks: frozenset[Stack] = frozenset()  # those of the calls of a loop, a sequence or a branch
    remarks: Sequence[str] = ()
    details: Mapping[str, object] = field(default_factory=dict)  # what the remarks say, as data

    @property
    def makes_cheaper(self) -> bool:
        """Whether the remedy keeps the transitions, and lowers what each costs."""
        return self.kind in ("short-call", "oversized-buffer")
