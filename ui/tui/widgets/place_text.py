"""The text that describes a place: its patterns, its calls, and how the program gets there."""

from collections import Counter
from collections.abc import Iterable, Iterator

from rich.console import RenderableType

from callfold.ui.display.text import counted, percent
from callfold.ui.tui import styles
from callfold.ui.tui.data.findings import Findings, RowPlace
from callfold.ui.tui.styles import heading, text

_MOST_PATTERNS, _RANKED = 3, 5


def headline(place: RowPlace, findings: Findings) -> str:
    share = percent(place.transitions, findings.summary.transitions)
    where = f" in {place.frame.function}" if place.frame.function not in ("", place.name) else ""
    return f"{place.name}{where}: {counted(place.transitions, 'transition')}, {share} of all"


def suggestions(place: RowPlace, findings: Findings) -> Iterator[RenderableType]:
    for choice in findings.choices_at(place)[:_RANKED]:
        title = styles.suggestion(choice.id, choice.kind, choice.place)
        yield styles.unwrapped(text("Suggestion ", "dim") + text(title, styles.GOOD))


def details(place: RowPlace, findings: Findings) -> Iterator[RenderableType]:
    patterns = findings.patterns_at(place)[:_MOST_PATTERNS]
    for number, pattern in enumerate(patterns):
        if number:
            yield text()
        yield from styles.pattern_lines(pattern, in_full=not number)
    if not patterns:
        yield text("No pattern." if findings.patterns else findings.why_no_patterns, "dim")
    calls = Counter[str]()
    for route in place.routes:
        calls[findings.call_of(route).name] += findings.summary.routes[route].transitions
    remaining = [each for each in findings.choices.remaining if each["call"] in calls]
    if remaining:
        yield heading("What the plan leaves of these calls, in the whole trace")
        yield styles.bullets(
            f"{each['transitions']:,} {each['call']}: {each['reason']}"
            for each in remaining[:_RANKED]
        )
    if list(calls) != [place.name]:
        yield from _ranking("Its calls", calls.most_common())
    if place.name in calls:
        pairs, name = findings.summary.successions, place.name
        before = ((pair.earlier, pair.times) for pair in pairs if pair.later == name)
        after = ((pair.later, pair.times) for pair in pairs if pair.earlier == name)
        yield from _ranking("Preceded by, anywhere in the trace", before)
        yield from _ranking("Followed by", after)


def _ranking(title: str, counts: Iterable[tuple[str, int]]) -> Iterator[RenderableType]:
    if ranked := list(counts)[:_RANKED]:
        yield heading(title)
        width = len(f"{ranked[0][1]:,}") + 2
        for name, times in ranked:
            yield styles.unwrapped(text(f"{times:>{width},} ") + text(name, styles.CODE))
