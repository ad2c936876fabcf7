"""Formats a study as the Markdown tables that docs/performance.md holds."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

from callfold.ovs.builds.switch_variants import is_hot
from callfold.ovs.study.study import Result, Study
from callfold.ovs.study.trials import CASES, CHANGES


class Goal(NamedTuple):
    """A variant's own function should take at most `limit` times as long as its rival's."""

    variant: str
    rival: str
    limit: float


GOALS = (
    Goal("bundle", "floor", 1.2),
    Goal("bundle-hot", "floor-hot", 1.2),
    Goal("bundle", "slow", 1.03),
    Goal("bundle-hot", "switchless", 1.03),
)

# These are the median overheads in the HotCall Bundler thesis (2019), on hardware, for n = 1 to 16.
_PUBLISHED_SIZES = range(1, 17)
_PUBLISHED = {
    "Slow": ("1,524%", "517% to 2,071%", "", "up to 47,606%"),
    "Switchless": ("124%", "39% to 245%", "", "1,473% to 3,906%"),
    "Refactor": ("34%", "22% to 39%", "−10% to 4%", "15% to 25%"),
    "Bundle": ("90%", "16% to 30%", "10% to 21%", "89% to 153%"),
}


def title(variant: str) -> str:
    return variant.capitalize().replace("-", ", ")


def markdown(study: Study) -> str:
    worker = "polling" if study.worker_woken else "not woken"
    parts = [
        f"Backend: {study.backend}. Cores: {study.cores}. Rounds: {study.rounds}. "
        f"The worker was {worker} when each request began."
    ]
    if "baseline" in study.variants and set(study.sizes) & set(_PUBLISHED_SIZES):
        parts += _against_published(study)
    if goals := [goal for goal in GOALS if {goal.variant, goal.rival} <= set(study.variants)]:
        parts += _against_goals(study, goals)
    parts += _figures(
        study,
        "The switch's own function, in thousands of cycles:",
        lambda result: _number(result.own_cycles / 1000),
    )
    parts += _figures(
        study,
        "Until all work has drained, in µs: elapsed / CPU time of all threads.",
        lambda result: f"{result.drained_ns / 1000:,.0f} / {result.cpu_ns / 1000:,.0f}",
    )
    parts += _figures(
        study,
        "Transitions on all threads, and the share that fell back to an ordinary ECall:",
        lambda result: (
            f"{result.transitions:,}"
            + (f" ({result.fallback_rate:.0%})" if is_hot(result.variant) else "")
        ),
    )
    return "\n\n".join(parts) + "\n"


def _figures(study: Study, caption: str, cell: Callable[[Result], str]) -> list[str]:
    rows = (
        [case, f"{n:,}", *(cell(study.get(case, n, variant)) for variant in study.variants)]
        for case, n in product(CASES, study.sizes)
    )
    return [caption, _table(["request", "n", *map(title, study.variants)], rows)]


def _against_published(study: Study) -> list[str]:
    sizes = [n for n in study.sizes if n in _PUBLISHED_SIZES]

    def rows() -> Iterator[list[str]]:
        for variant in study.variants:
            if variant != "baseline":
                ratios = (study.ratios(case, sizes, variant, "baseline") for case in CHANGES)
                yield [title(variant), *(_span([r - 1 for r in each], ",.0%") for each in ratios)]
        yield from ([f"*published {name}*", *cells] for name, cells in _PUBLISHED.items())

    caption = (
        f"Overhead of the switch's own function over Baseline, for n = {_span(sizes, 'd')}. "
        "The published figures are from SGX hardware and an older Open vSwitch."
    )
    return [caption, _table(["variant", *CHANGES], rows())]


def _against_goals(study: Study, goals: Sequence[Goal]) -> list[str]:
    def rows() -> Iterator[list[str]]:
        for variant, rival, limit in goals:
            ratios = [study.ratios(case, study.sizes, variant, rival) for case in CASES]
            met = [ratio <= limit for each in ratios for ratio in each]
            spans = (f"{_span(each, '.2f')}×" for each in ratios)
            yield [title(variant), title(rival), *spans, f"{limit}×", f"{sum(met)} of {len(met)}"]

    header = ["variant", "against", *CASES, "goal", "met"]
    return ["Bundle's time in the switch's own function, over every n:", _table(header, rows())]


def _span(values: Sequence[float], form: str) -> str:
    """Formats the range of `values` as "1 to 3", or as one number if both ends print alike."""
    ends = dict.fromkeys(format(value, form) for value in (min(values), max(values)))
    return " to ".join(ends).replace("-", "−")


def _number(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1}f}"


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])
