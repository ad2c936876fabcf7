"""What the report says of one place where transitions are wasted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from callfold.store import Frame, Stack


@dataclass(frozen=True, kw_only=True)
class Pattern:
    kind: str
    place: Frame  # with no function if the calls have no stacks
    calls: Sequence[str]
    expression: str
    formula: str  # the transitions of one instance
    variables: Mapping[str, tuple[int, int]] = field(default_factory=dict)  # least and greatest
    instances: int
    agreeing: int
    agreement: str  # what it is that so many instances do, such as "ran back to back"
    transitions: int
    wasted_ns: float  # a prediction of what folding it could save at most, for ranking
    stacks: frozenset[Stack] = frozenset()  # of a loop's or a sequence's calls
    remarks: Sequence[str] = ()
    details: Mapping[str, object] = field(default_factory=dict)  # what the remarks say, as data
