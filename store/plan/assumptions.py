"""Names the facts that a rewrite needs and callfold cannot prove, so that users can vouch."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from enum import Enum

from callfold.tables import did_you_mean

_SUBJECT = "CALL"
_MAX_REASONS = 3


class AssumptionKind(Enum):
    """Each member is a name and the sentence that the user vouches for.

    In a sentence, CALL stands for the call that the assumption is about. The table in docs/plans.md
    repeats the sentences.
    """

    NO_EFFECTS = "no-effects", "CALL changes nothing, so one call more or less goes unnoticed."
    KNOWN_WRITERS = "known-writers", "Only the calls in `invalidated_by` change what CALL answers."
    ALWAYS_RETURNS = (
        "always-returns",
        "CALL never aborts, hangs or runs out of memory on the arguments that the program gives.",
    )
    HARMLESS = "harmless", "CALL never faults, aborts or hangs, on any argument and in any state."
    ANY_THREAD = "any-thread", "CALL does not block, and does the same on any thread."
    CONSTANT_RESULT = "constant-result", "CALL always returns the result that the plan names."
    FALSE_ALARM = (
        "false-alarm",
        "The program copes if CALL always returns the result by which it reports a change, "
        "whatever it has really done.",
    )
    SELF_CONTAINED = (
        "self-contained",
        "No OCall, wait or use of the program's memory ties CALL to the code around it.",
    )
    NOT_NULL = "not-null", "The program never gives CALL a null pointer for an output."
    UNDOABLE = (
        "undoable",
        "CALL may create all of a loop's handles first, and destroying the unused ones undoes "
        "that. A result of 0 or below is no handle.",
    )
    ROUND_TRIP = (
        "round-trip",
        "Where the program looks a result of CALL up in its own tables, it finds it, and passes "
        "that same value on.",
    )
    READABLE = (
        "readable",
        "The arguments of all rounds can be read before the first call, without the loop's locks, "
        "and even where the program would not get to them.",
    )
    UNCHANGED = (
        "unchanged",
        "Between the calls, nothing changes the loop's bounds, an argument or the enclave's id.",
    )
    UNSEEN_CODE = (
        "unseen-code",
        "The code between the calls that callfold cannot see returns, changes no argument or "
        "bound, and makes no ECall whose order matters to these.",
    )
    NO_EXIT = "no-exit", "The program does not end between the calls, but for a bug."
    QUIET_HANDLERS = (
        "quiet-handlers",
        "No signal handler leads to an ECall while these calls are under way.",
    )
    LEFT_TO_RIGHT = (
        "left-to-right",
        "Of two ECalls on both sides of an operator, the compiler makes the left one first.",
    )
    UNOBSERVED = (
        "unobserved",
        "No other thread or process takes turns with this code: none relies on how far it has "
        "come, or changes what it has yet to pass.",
    )
    UNWATCHED = (
        "unwatched",
        "The enclave shares no memory with the function of CALL but its buffers, and nothing else "
        "can tell from the enclave's progress when CALL ran.",
    )
    CHAINED = (
        "chained",
        "CALL has the result that the plan names unless it fails, may run at the next exit on any "
        "thread, and the enclave copes if the next OCall in `ends` fails in its place.",
    )

    def __init__(self, word: str, sentence: str) -> None:
        self.word, self.sentence = word, sentence

    @property
    def has_subject(self) -> bool:
        return _SUBJECT in self.sentence


@dataclass(frozen=True)
class Assumption:
    kind: AssumptionKind
    subject: str = ""  # the call that the assumption is about, if its kind names a call
    why: str = ""  # why callfold could not prove the assumption
    is_optional: bool = False  # the rewrite works without this assumption, but saves less

    @property
    def name(self) -> str:
        return f"{self.kind.word}:{self.subject}" if self.subject else self.kind.word

    @property
    def sentence(self) -> str:
        return self.kind.sentence.replace(_SUBJECT, self.subject)


def every_assumption(calls: Collection[str]) -> list[Assumption]:
    """Returns every assumption that can be named for an interface with these calls."""
    return [
        Assumption(kind, call)
        for kind in AssumptionKind
        for call in (calls if kind.has_subject else [""])
    ]


def parse_assumption(name: str, calls: Collection[str]) -> Assumption:
    """Parses a name such as `no-exit` or `harmless:flow_add`.

    For an unknown name it raises a ValueError that suggests the closest valid name.
    """
    word, colon, subject = name.partition(":")
    kinds = {kind.word: kind for kind in AssumptionKind}
    unknown = f"there is no assumption '{name}'"
    if word not in kinds:
        advice = did_you_mean(name, (f"{known}{colon}{subject}" for known in kinds))
        is_close = bool(did_you_mean(word, kinds))
        raise ValueError(unknown + (advice if is_close else f": the kinds are {', '.join(kinds)}"))
    kind = kinds[word]
    if colon and not kind.has_subject:
        raise ValueError(f"{unknown}{did_you_mean(word, [word])}")
    if kind.has_subject and not subject:
        raise ValueError(f"'{name}' is about one call at a time: write {word}:{_SUBJECT}")
    if kind.has_subject and subject not in calls:
        advice = did_you_mean(name, (f"{word}:{call}" for call in calls))
        is_close = bool(did_you_mean(subject, calls))
        raise ValueError(unknown + (advice if is_close else f": the EDL has no call {subject}"))
    return Assumption(kind, subject)


def merge_assumptions(assumptions: Iterable[Assumption]) -> tuple[Assumption, ...]:
    """Combines the assumptions that have the same name, keeping the first few reasons of each.

    A combined assumption is optional only if all of its parts are. Optional ones are sorted last.
    """
    by_name: dict[str, list[Assumption]] = {}
    for assumption in assumptions:
        by_name.setdefault(assumption.name, []).append(assumption)
    found = []
    for same in by_name.values():
        reasons = list(dict.fromkeys(each.why for each in same))
        if len(reasons) > _MAX_REASONS:
            reasons[_MAX_REASONS:] = [f"and {len(reasons) - _MAX_REASONS} more"]
        is_optional = all(each.is_optional for each in same)
        found.append(Assumption(same[0].kind, same[0].subject, "; ".join(reasons), is_optional))
    return tuple(sorted(found, key=lambda assumption: assumption.is_optional))


def not_vouched_for(needs: Iterable[Assumption], vouched: Collection[str]) -> list[Assumption]:
    """Returns the required assumptions that the user has not vouched for."""
    return [need for need in needs if not need.is_optional and need.name not in vouched]
