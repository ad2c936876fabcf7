"""Which parts of a plan a replay measures, and how."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from callfold.hotcall.replay.tape import Mode
from callfold.store import Plan, Rewrite, Switchless


@dataclass(frozen=True)
class Options:
    rounds: int = 7
    window: tuple[int, int] | None = None  # in the trace's time: all that is measured
    each: bool = True  # a variant for each suggestion
    hot: bool = False  # variants in which every call goes through the worker
    cold: bool = False
    time_calls: bool = False


def variants_of(plan: Plan, options: Options) -> Iterator[tuple[str, Plan, Mode]]:
    def having(*suggestions: Rewrite) -> Plan:
        return replace(plan, suggestions=suggestions)

    if options.each and len(plan.suggestions) > 1:
        for suggestion in plan.suggestions:
            yield f"{suggestion.id} {suggestion.kind}", having(suggestion), Mode.WARM
    preloaded = [suggestion for suggestion in plan.suggestions if suggestion not in plan.bundles]
    if preloaded and plan.bundles:
        yield "bundled", having(*plan.bundles), Mode.WARM
        yield "preloaded", having(*preloaded), Mode.WARM
    yield "plan", plan, Mode.WARM
    if options.hot and plan.layout:
        unused = max((suggestion.id for suggestion in plan.suggestions), default=0) + 1
        everything = Switchless(id=unused, ecalls=tuple(call.name for call in plan.layout.ecalls))
        yield "switchless", having(everything), Mode.WARM
        yield "plan, hot", having(*plan.suggestions, everything), Mode.HOT_GRAPHS
