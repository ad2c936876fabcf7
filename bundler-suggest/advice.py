"""The planner's output: the suggestions, the rewrites that it declined, and the totals."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from callfold.store import Frame, Plan, Rewrite

# A rewrite that saves fewer transitions than this is not worth the user's time.
LEAST_SAVED = 4


class UnfitError(Exception):
    """Says that a call cannot get a rewrite. The message is the reason that the user sees."""


@dataclass(frozen=True)
class Saving:
    transitions: int = 0
    predicted_ns: float = 0  # the time of transitions, less what folding costs
    work_ns: float = 0  # the time that the skipped calls would also have worked for

    @property
    def total_ns(self) -> float:
        return self.predicted_ns + self.work_ns

    def __sub__(self, other: "Saving") -> "Saving":
        return total([self, Saving(-other.transitions, -other.predicted_ns, -other.work_ns)])

    def within(self, cost: "Saving") -> "Saving":
        """Keeps the time of transitions between nothing and all that they cost.

        Folding may cost more than the transitions that it saves, and still pay by skipping work.
        """
        predicted_ns = min(max(self.predicted_ns, 0), cost.predicted_ns)
        work_ns = max(self.work_ns + min(self.predicted_ns, 0), 0)
        return Saving(self.transitions, predicted_ns, work_ns)


@dataclass(frozen=True)
class Suggestion:
    """A rewrite, with its description and its predicted saving.

    `saving` is the figure to show (see ledger.py). `gain` and the count alone overlap with others.
    """

    rewrite: Rewrite
    summary: str
    explanation: str
    saving: Saving  # its part of `Advice.whole`; the count is the rewrite's `transitions_saved`
    transitions_saved_alone: int  # with no other suggestion applied
    # For a bundle, the gain is its share when only the bundles are applied. For any other rewrite,
    # it is its share when everything but the bundles is applied, as by preload.
    gain: Saving
    crossings_saved: int = 0  # transitions that stay, but go through the switchless worker

    @property
    def predicted_ns_saved(self) -> float:
        return self.saving.predicted_ns

    @property
    def applied_by(self) -> str:
        return "patch" if self.rewrite.kind == "bundle" else "preload"


@dataclass(frozen=True)
class Declined:
    """A rewrite that the planner considered and rejected."""

    kind: str
    calls: list[str]
    place: Frame
    reason: str
    sketch: str = ""  # a proven graph that no patch can place, for the user to put in by hand


def total(savings: Iterable[Saving]) -> Saving:
    parts = list(savings)
    return Saving(
        sum(part.transitions for part in parts),
        sum(part.predicted_ns for part in parts),
        sum(part.work_ns for part in parts),
    )


@dataclass(frozen=True)
class Remaining:
    """The transitions of one call that remain when the plan runs as it stands."""

    call: str
    place: Frame  # where the program makes most of the calls
    transitions: int
    reason: str
    suggestion: int | None = None  # the id of one that would remove many, which `reason` names
    switchless: int = 0  # how many of them go through the worker, and so cost less


@dataclass(frozen=True)
class HintGain:
    """The transitions that hints would add to the saving of the suggestions that are on."""

    by_preload: int = 0
    by_patch: int = 0  # the saving of the bundles that they would turn on

    @property
    def transitions(self) -> int:
        """The two ways remove mostly the same transitions, so the better one counts."""
        return max(self.by_preload, self.by_patch)


@dataclass(frozen=True)
class MissingHint:
    """A line of hints that would switch a rewrite on. Only the user knows whether it is true."""

    call: str
    line: str  # the TOML
    gain: HintGain  # with no other line added
    needs_recording: bool  # it describes a buffer whose contents the trace lacks


@dataclass(frozen=True)
class MissingHints:
    lines: Sequence[MissingHint] = ()  # the greatest gain first
    together: HintGain = HintGain()


@dataclass(frozen=True)
class Advice:
    """Everything that `suggest` has to say about a trace."""

    plan: Plan | None  # None if the trace has no arguments
    suggestions: list[Suggestion]  # the greatest predicted gain first
    declined: list[Declined]
    # The four totals overlap. None exceeds `whole`, and that does not exceed `cost`.
    whole: Saving  # the most that the suggestions can save; their `saving`s add up to it
    by_patch: Saving  # the bundles alone
    by_preload: Saving = Saving()  # everything but the bundles
    enabled: Saving = Saving()  # by preload, only the suggestions that are on
    # Each sentence names a hint that the enclave's source or the trace contradicts.
    contradictions: list[str] = field(default_factory=list)
    unseen: list[str] = field(default_factory=list)  # ECalls that the trace lacks
    needs_runtime: bool = False  # a suggestion needs the runtime, and the enclave lacks it
    # This maps each traced ECall whose effects could not be derived from the source to the reason.
    # It is None if no source was given.
    underived: dict[str, str] | None = None
    missing_hints: MissingHints = MissingHints()
    cost: Saving = Saving()  # all transitions of the trace, and their predicted time
    # These add up to the transitions of `cost` less those of `enabled`. The heaviest comes first.
    remaining: Sequence[Remaining] = ()
    # For a long trace, every count and time is scaled up from this many calls. Otherwise it is 0.
    estimated_from: int = 0

    @property
    def is_estimate(self) -> bool:
        return bool(self.estimated_from)

    @property
    def transitions_saved(self) -> int:
        return self.whole.transitions
