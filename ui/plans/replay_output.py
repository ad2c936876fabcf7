"""Prints the results of `callfold replay`: the total first, and then one table."""

from collections.abc import Callable, Iterator, Sequence
from statistics import median
from typing import NamedTuple

from callfold.hotcall.replay.measures import Measured, Variant, spread
from callfold.suggest import Saving
from callfold.ui.display.output import heading, say, table
from callfold.ui.display.text import counted, duration, percent

_SINGLES_SHOWN = 3


class Forecast(NamedTuple):
    """What was expected of a replay, to be shown beside what it measured."""

    source: str  # where the cost model's figures come from
    savings: dict[str, Saving]  # predicted for exactly this replay, by the variant's name
    # The plan's count for each suggestion, by its id. It is empty if they do not apply.
    counts: dict[int, int]
    transitions: int  # those of the trace that the plan was made from

    def planned(self, variant: Variant) -> int | None:
        """Adds up the plan's counts for the suggestions of a variant, if it has them all."""
        ids = [rewrite.id for rewrite in variant.plan.suggestions] if variant.plan else []
        if not ids or any(number not in self.counts for number in ids):
            return None
        return sum(self.counts[number] for number in ids)


def show_replay(result: Measured, forecast: Forecast, *, everything: bool = False) -> None:
    plain, *folded = result.variants
    for line in _totals(plain, folded):
        say(line, style="bold")
    runs = counted(len(plain.runs), "run")
    say(f"Times are measured: medians of {runs}, of {result.timed}. Backend: {result.backend}")
    say()
    singles = sorted(filter(_is_single, folded), key=lambda v: -(forecast.planned(v) or 0))
    kept = [v for n, v in enumerate(singles) if everything or n < _SINGLES_SHOWN or v.problem]
    shown = [plain, *(variant for variant in folded if not _is_single(variant)), *kept]
    _show_table(shown, forecast, everything=everything)
    if len(kept) < len(singles):
        say(f"and {len(singles) - len(kept)} more, each alone: see --all", style="dim")
    if everything:
        _show_time_saved(shown, forecast)
    say()
    say(f"Compared in every run: {result.compared}.")
    for line in (*_why_unlike_plan(shown, forecast), *result.caveats, *_about_varying(shown)):
        say(line)


def _is_single(variant: Variant) -> bool:
    return variant.name[0].isdigit()


def _totals(plain: Variant, folded: Sequence[Variant]) -> Iterator[str]:
    """Yields a sentence for the plan as it stands, and one for all of it if that is more."""
    by_name = {variant.name: variant for variant in folded}
    most = by_name.get("patched") or by_name.get("patch") or by_name["plan"]
    standing = next((v for v in folded if not _is_single(v) and v.is_standing), None)
    if most.name == "patched" or not most.plan:
        yield _total("The patched build", most, plain)
        return
    if standing:
        yield _total("As it stands, the plan", standing, plain)
    if most is not standing:
        subject = "As a patch, the plan"
        if not all(rewrite.enabled for rewrite in most.plan.suggestions):
            needs_patch = most.name == "patch" or most.plan.bundles
            subject = f"With everything on{' and patched' if needs_patch else ''}, the plan"
        yield _total(subject, most, plain)


def _total(subject: str, variant: Variant, plain: Variant) -> str:
    if variant.problem:
        return f"{subject} gives other results."
    if not variant.folds:
        return f"{subject} folds nothing."
    saved, made = variant.count_saved(plain) or 0, plain.count("transitions") or 0
    before, after = (duration(median(each.times())) for each in (plain, variant))
    low, high = spread(variant.savings(plain)).interval
    gain = "within the noise" if low <= 0 <= high else _gain(variant, plain)
    return (
        f"{subject} saves {saved:,} of {counted(made, 'transition')} ({percent(saved, made)}): "
        f"{before} become {after} ({gain})."
    )


def _show_table(variants: Sequence[Variant], forecast: Forecast, *, everything: bool) -> None:
    plain = variants[0]
    cells: dict[str, Callable[[Variant], str]] = {
        "transitions>": lambda v: _varying(v.count("transitions"), v.counts("transitions")),
        "crossings>": lambda v: _varying(v.count("crossings"), v.counts("crossings")),
        "saved>": lambda v: _saved(v, plain),
        "planned>": lambda v: _count(forecast.planned(v)),
        "time>": lambda v: _time(v.times()),
        "quartiles>": lambda v: _range(spread(v.times()).quartiles),
        "CPU time>": lambda v: _time(v.times("cpu_nanoseconds")),
        "gain>": lambda v: _gain(v, plain),
        "cold time>": lambda v: _time(v.times(cold=True)),
        "cold gain>": lambda v: _gain(v, plain, cold=True),
    }
    columns = {
        title: ["" if variant.problem else cell(variant) for variant in variants]
        for title, cell in cells.items()
        if everything or title not in ("crossings>", "quartiles>")
    }
    columns = {title: column for title, column in columns.items() if any(column)}
    names = [f"{v.name} alone" if _is_single(v) else v.name for v in variants]
    rows = zip(names, *columns.values(), map(_verdict, variants), strict=True)
    table(["variant", *columns, "results"], rows)


def _show_time_saved(variants: Sequence[Variant], forecast: Forecast) -> None:
    plain, *folded = variants
    if not (timed := [variant for variant in folded if variant.savings(plain) and variant.folds]):
        return

    def row(variant: Variant) -> list[str]:
        saved, predicted = spread(variant.savings(plain)), forecast.savings.get(variant.name)
        return [
            variant.name,
            _saved(variant, plain),
            _count(predicted.transitions if predicted else None),
            duration(saved.median),
            _range(saved.interval),
            duration(predicted.total_ns) if predicted else "",
        ]

    heading("Saved")
    interval = f"{spread(timed[0].savings(plain)).confidence:.0%} interval>"
    columns = ["transitions>", "predicted>", "time>", interval, "predicted>"]
    table(["variant", *columns], map(row, timed))
    if forecast.savings:
        say(f"Predicted times are from {forecast.source}.")
        if "calibrated" not in forecast.source:
            say("To compare them with these measured ones, use --profile calibrated.")
    if any(saving.total_ns < 0 for saving in forecast.savings.values()):
        say("Alone, a suggestion pays for the engine on every call, and so may lose time.")


def _why_unlike_plan(variants: Sequence[Variant], forecast: Forecast) -> Iterator[str]:
    """Yields the reason why `saved` is not `planned`, if it is not."""
    plain, *folded = variants
    pairs = ((forecast.planned(v), v.count_saved(plain)) for v in folded)
    if all(None in pair or pair[0] == pair[1] for pair in pairs):
        return
    if (made := plain.count("transitions") or 0) != forecast.transitions:
        yield f"The plan was made for {forecast.transitions:,} transitions, and not for {made:,}."
    if len(forecast.counts) > 1:
        yield (
            "`planned` is the count from `suggest`, where suggestions share their calls and help "
            "one another. In other company, or alone, a suggestion saves more or less."
        )


def _about_varying(variants: Sequence[Variant]) -> Iterator[str]:
    if len(set(variants[0].counts("transitions"))) > 1:
        # The difference between two runs then has the program's own variation in it.
        for variant in variants[1:]:
            if any(folded := variant.counts("folded")):
                taken = _varying(variant.count("folded"), folded)
                yield f"Counted within its own runs, {variant.name!r} saved {taken} transitions."


def _verdict(variant: Variant) -> str:
    if variant.problem:
        return f"DIFFERENT: {variant.problem}"
    if not variant.folds:
        return "nothing was folded"
    if variant.not_compared:
        return f"not compared: {', '.join(variant.not_compared)}"
    return "same"


def _saved(variant: Variant, plain: Variant) -> str:
    if variant is plain:
        return ""
    return _varying(variant.count_saved(plain), variant.transitions_saved(plain))


def _count(number: int | None) -> str:
    return "" if number is None else f"{number:,}"


def _varying(middle: int | None, counts: Sequence[int]) -> str:
    if len(set(counts)) < 2:
        return _count(middle)
    return f"{_count(middle)} ({min(counts):,} to {max(counts):,})"


def _range(bounds: tuple[float, float]) -> str:
    """Formats a range. A unit that both ends share is given once, as in "1.20 to 3.40 ms"."""
    low, high = map(duration, bounds)
    return f"{low.removesuffix(' ' + high.split()[1])} to {high}"


def _time(times: Sequence[float]) -> str:
    return duration(median(times)) if times else ""


def _gain(variant: Variant, plain: Variant, *, cold: bool = False) -> str:
    speedup = variant.speedup(plain, cold=cold)
    return f"{speedup:.1f}×" if speedup else ""
