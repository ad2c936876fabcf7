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
    predicted_ns: float = 0


@dataclass(frozen=True)
class Suggestion:
    """A rewrite, with its description and its predicted saving."""

    rewrite: Rewrite
    summary: str
    explanation: str
    # This is the rewrite's share when the whole plan is applied, bundles and all.
    predicted_ns_saved: float
    transitions_saved_alone: int  # with no other suggestion applied
    # For a bundle, the gain is its share when only the bundles are applied. For any other rewrite,
    # it is its share when everything but the bundles is applied, as by preload.
    gain: Saving
    crossings_saved: int = 0  # transitions that stay, but go through the switchless worker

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
    return Saving(sum(p.transitions for p in parts), sum(p.predicted_ns for p in parts))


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
    # Each of the four totals comes from a simulation of its own, so they do not add up.
    whole: Saving  # all suggestions together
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
    # For a long trace, every count and time is scaled up from this many calls. Otherwise it is 0.
    estimated_from: int = 0

    @property
    def is_estimate(self) -> bool:
        return bool(self.estimated_from)

    @property
    def transitions_saved(self) -> int:
        return self.whole.transitions
