"""Formats a study as the Markdown tables that docs/performance.md holds."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import product

from callfold.ovs.builds.switch_variants import is_hot
from callfold.ovs.study.study import Result, Study
from callfold.ovs.study.trials import CASES, CHANGES

# For each channel, the Bundle variant and the hand-written Refactor variant that it is compared
# with.
RIVALS = {"ordinary": ("bundle", "refactor"), "hot": ("bundle-hot", "refactor-hot")}
GOAL = 1.15  # the most time that Bundle should take, as a multiple of Refactor's

# These are the median overheads in the HotCall Bundler thesis (2019), on hardware, for n = 1 to 16.
PUBLISHED_SIZES = range(1, 17)
PUBLISHED_BUNDLE = {
    "add": [0.9],
    "delete": [0.16, 0.3],
    "modify": [0.1, 0.21],
    "evict": [0.89, 1.53],
}
_PUBLISHED_OTHERS = {
    "Slow": ("1,524%", "517% to 2,071%", "", "up to 47,606%"),
    "Switchless": ("124%", "39% to 245%", "", "1,473% to 3,906%"),
    "Refactor": ("34%", "22% to 39%", "−10% to 4%", "15% to 25%"),
}


def title(variant: str) -> str:
    return variant.capitalize().replace("-", ", ")


def markdown(study: Study) -> str:
    worker = "polling" if study.worker_woken else "not woken"
    parts = [
        f"Backend: {study.backend}. Cores: {study.cores}. Rounds: {study.rounds}. "
        f"The worker was {worker} when each request began."
    ]
    if "baseline" in study.variants and set(study.sizes) & set(PUBLISHED_SIZES):
        parts += _against_published(study)
    if any(set(pair) <= set(study.variants) for pair in RIVALS.values()):
        parts += _against_refactor(study)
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
    sizes = [n for n in study.sizes if n in PUBLISHED_SIZES]

    def rows() -> Iterator[list[str]]:
        for variant in study.variants:
            if variant != "baseline":
                ratios = (study.ratios(case, sizes, variant, "baseline") for case in CHANGES)
                yield [title(variant), *(_span([r - 1 for r in each], ",.0%") for each in ratios)]
        yield from ([f"*published {name}*", *cells] for name, cells in _PUBLISHED_OTHERS.items())
        yield ["*published Bundle*", *(_span(PUBLISHED_BUNDLE[case], ".0%") for case in CHANGES)]

    caption = (
        f"Overhead of the switch's own function over Baseline, for n = {_span(sizes, 'd')}. "
        "The published figures are from SGX hardware and an older Open vSwitch."
    )
    return [caption, _table(["variant", *CHANGES], rows())]


def _against_refactor(study: Study) -> list[str]:
    def rows() -> Iterator[list[str]]:
        for channel, pair in RIVALS.items():
            if set(pair) <= set(study.variants):
                for name, figure in (("own function", "own_cycles"), ("drained", "drained_ns")):
                    ratios = [study.ratios(case, study.sizes, *pair, figure) for case in CHANGES]
                    met = [ratio <= GOAL for each in ratios for ratio in each]
                    spans = (f"{_span(each, '.2f')}×" for each in ratios)
                    yield [channel, name, *spans, f"{sum(met)} of {len(met)}"]

    header = ["channel", "time", *CHANGES, f"within {GOAL}×"]
    return ["Bundle's time against Refactor's, over every n:", _table(header, rows())]


def _span(values: Sequence[float], form: str) -> str:
    """Formats the range of `values` as "1 to 3", or as one number if both ends print alike."""
    ends = dict.fromkeys(format(value, form) for value in (min(values), max(values)))
    return " to ".join(ends).replace("-", "−")


def _number(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1}f}"


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])
