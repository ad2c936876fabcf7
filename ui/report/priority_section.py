"""The report's answer: the patterns to deal with first, and what all patterns would leave."""

from collections.abc import Callable, Sequence

from callfold.analyzer import Analysis
from callfold.analyzer.patterns.priorities import Leftover, Priority, priorities
from callfold.ui.display.output import heading, in_function, say, say_command, table
from callfold.ui.display.text import counted, duration, listed, percent

_SHOWN = 3
# For each kind of pattern, what to do about it. {} stands for its calls.
_REWRITES = {
    "loop": "Fold the loop",
    "sequence": "Fold the calls",
    "branch": "Fold the calls and the test between them",
    "repeat": "Cache the answers of {}",
    "short-call": "Let a worker make the short calls that the other changes leave",
    "ocall-burst": "Fold the loop of {}",
    "ocall-sequence": "Fold the OCalls",
    "ocall-branch": "Fold the OCalls",
    "ocall-repeat": "Answer {} ahead",
}
_BY_HAND = {
    "polling": "Stop polling {}",
    "oversized-buffer": "Copy less for {}",
    "contention": "Spin before sleeping on the lock",
    "reorder": "Move an OCall out of its ECall",
    "read-ahead": "Read ahead with {}",
    "reload": "Keep the loaded data in the enclave",
}
_ONE_EACH = "each loop or sequence still crosses once"
_MISSES = "a cache would miss"
_WHY_LEFT = {
    **dict.fromkeys(("loop", "sequence", "branch"), _ONE_EACH),
    **dict.fromkeys(("ocall-burst", "ocall-sequence", "ocall-branch"), _ONE_EACH),
    **dict.fromkeys(("repeat", "ocall-repeat"), _MISSES),
    "": "in no loop, sequence or repeat",
}

# Returns the words of a callfold command, given its verb and the value of its --explain.
Explainer = Callable[[str, str], Sequence[str]]


def show_priorities(analysis: Analysis, explain: Explainer) -> None:
    if not analysis.transitions:
        return
    ranked, leftovers = priorities(analysis.trace.table, analysis.patterns, analysis.costs)
    heading("What to do")
    for rank, priority in enumerate(ranked[:_SHOWN], 1):
        say(f"{rank}. {_action(priority)}", style="bold")
        say(_gain(priority, analysis.transitions), indent=3)
        say_command(_command(priority, analysis, explain), indent=3)
    if rest := sum(priority.transitions for priority in ranked[_SHOWN:]):
        others = counted(len(ranked) - _SHOWN, "smaller pattern")
        say(f"{others} could save {rest:,} more ({percent(rest, analysis.transitions)}): see --all")
    if not ranked:
        say("The trace shows no pattern of wasted transitions.")
    heading("What would remain, at best")
    rows = (
        [percent(count, analysis.transitions), f"{count:,}", f"{why}: {listed(calls, 2)}"]
        for why, (count, calls) in _by_reason(leftovers).items()
    )
    table(["share>", "transitions>", "why"], rows, has_header=False)


def _action(priority: Priority) -> str:
    pattern = priority.pattern
    action = (_REWRITES | _BY_HAND)[pattern.kind].format(listed(pattern.calls, 2))
    # The short calls are those of the whole program.
    return action if pattern.kind == "short-call" else action + in_function(pattern.place)


def _gain(priority: Priority, whole: int) -> str:
    time = f"{duration(priority.predicted_ns)} predicted"
    if not priority.transitions:
        return f"saves up to {time}, and keeps the transitions"
    saved = counted(priority.transitions, "transition")
    return f"saves up to {saved} ({percent(priority.transitions, whole)}), {time}"


def _command(priority: Priority, analysis: Analysis, explain: Explainer) -> Sequence[str]:
    pattern = priority.pattern
    can_plan = any(enclave.layout for enclave in analysis.trace.enclaves)
    if pattern.kind in _BY_HAND or not can_plan or analysis.trace.is_folded:
        return explain("report", str(priority.number))
    is_at_a_place = pattern.kind in ("loop", "sequence", "branch") and pattern.place.function
    return explain("suggest", pattern.place.function if is_at_a_place else pattern.calls[0])


def _by_reason(leftovers: Sequence[Leftover]) -> dict[str, tuple[int, list[str]]]:
    merged: dict[str, tuple[int, list[str]]] = {}
    for leftover in leftovers:
        why = _WHY_LEFT.get(leftover.kind, "still needed after the change")
        count, calls = merged.get(why, (0, []))
        merged[why] = count + leftover.transitions, list(dict.fromkeys(calls + leftover.calls))
    return dict(sorted(merged.items(), key=lambda item: -item[1][0]))
