"""What the planner says."""

from dataclasses import dataclass

from callfold.store import Bundle, Frame, Memo, Plan


@dataclass(frozen=True)
class Suggestion:
    rewrite: Bundle | Memo
    summary: str
    predicted_ns_saved: float


@dataclass(frozen=True)
class Declined:
    kind: str
    calls: list[str]
    place: Frame
    reason: str


@dataclass(frozen=True)
class Advice:
    plan: Plan
    suggestions: list[Suggestion]  # the greatest predicted gain first
    declined: list[Declined]
    # By the whole plan: less than the sum, where a bundle and a cache would save the same call.
    transitions_saved: int
