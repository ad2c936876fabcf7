"""Which parts of a plan a replay measures, and how."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from callfold.hotcall.replay.image.memory_image import Mode
from callfold.store import Plan, Rewrite, Switchless


@dataclass(frozen=True)
class ReplayOptions:
    rounds: int = 7
    window: tuple[int, int] | None = None  # the only part that is measured, in the trace's time
    each: bool = True  # whether to add a variant for each suggestion
    hot: bool = False  # whether to add variants in which every call goes through the worker
    cold: bool = False
    time_calls: bool = False


def variants_of(plan: Plan, options: ReplayOptions) -> Iterator[tuple[str, Plan, Mode]]:
    """Yields the name, plan and mode of each variant other than the plain one."""

    def having(*suggestions: Rewrite) -> Plan:
        return replace(plan, suggestions=suggestions)

    if options.each and len(plan.suggestions) > 1:
        for suggestion in plan.suggestions:
            yield f"{suggestion.id} {suggestion.kind}", having(suggestion), Mode.WARM
    preloaded = [suggestion for suggestion in plan.suggestions if suggestion not in plan.bundles]
    if 0 < len(plan.standing) < len(preloaded):
        yield "enabled", having(*plan.standing), Mode.WARM
    if preloaded and plan.bundles:
        yield "bundled", having(*plan.bundles), Mode.WARM
        yield "preloaded", having(*preloaded), Mode.WARM
    yield "plan", plan, Mode.WARM
    loops = [loop for loop in plan.patching.loops if loop.is_judged]
    if patch_only := [*loops, *plan.patching.guesses, *plan.patching.origins]:
        yield "patch", having(*plan.suggestions, *patch_only), Mode.WARM
    if options.hot and plan.layout:
        unused_id = max((suggestion.id for suggestion in plan.rewrites), default=0) + 1
        everything = Switchless(
            id=unused_id, ecalls=tuple(call.name for call in plan.layout.ecalls)
        )
        yield "switchless", having(everything), Mode.WARM
        yield "plan, hot", having(*plan.suggestions, everything), Mode.ALL_HOT
