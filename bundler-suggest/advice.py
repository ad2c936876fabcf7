"""What the planner says."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from callfold.store import Frame, Plan, Rewrite

LEAST_SAVED = 4  # transitions; less is not worth a reader's time


class UnfitError(Exception):
    """The reason why a call does not get a rewrite."""


@dataclass(frozen=True)
class Suggestion:
    rewrite: Rewrite
    summary: str
    explanation: str
    predicted_ns_saved: float  # its share of the whole plan, in which bundles take their calls
    transitions_saved_alone: int
    predicted_ns_saved_by_preload: float = 0  # its share of the plan without bundles
    crossings_saved: int = 0  # transitions that stay, but go through the worker

    @property
    def applied_by(self) -> str:
        return "patch" if self.rewrite.kind == "bundle" else "preload"

    @property
    def gain(self) -> "Saving":
        """For a user who applies it with the others of its sort: by patch, or by preload."""
        if self.applied_by == "patch":
            return Saving(self.rewrite.transitions_saved, self.predicted_ns_saved)
        return Saving(self.rewrite.transitions_saved_by_preload, self.predicted_ns_saved_by_preload)


@dataclass(frozen=True)
class Declined:
    kind: str
    calls: list[str]
    place: Frame
    reason: str


@dataclass(frozen=True)
class Saving:
    transitions: int = 0
    predicted_ns: float = 0


def total(savings: Iterable[Saving]) -> Saving:
    parts = list(savings)
    return Saving(sum(p.transitions for p in parts), sum(p.predicted_ns for p in parts))


@dataclass(frozen=True)
class Advice:
    plan: Plan | None  # None if the trace has no arguments
    suggestions: list[Suggestion]  # the greatest predicted gain first
    declined: list[Declined]
    # Each of these is one run of its suggestions over the trace.
    whole: Saving
    by_patch: Saving
    by_preload: Saving = Saving()
    enabled: Saving = Saving()  # by preload, with just those that are on
    contradictions: list[str] = field(default_factory=list)  # of the hints or the source
    unseen: list[str] = field(default_factory=list)  # ECalls that the trace lacks
    needs_runtime: bool = False  # which the enclave does not have
    # The traced ECalls that the source does not explain, and why; None if no source was given.
    underived: dict[str, str] | None = None

    @property
    def transitions_saved(self) -> int:
        return self.whole.transitions
