"""Prints the results of `callfold replay`, as text or as JSON."""

from collections.abc import Iterator, Sequence
from statistics import median
from typing import NamedTuple

from callfold.hotcall.replay.measures import Measured, Variant, spread
from callfold.suggest import Saving
from callfold.ui.display.output import heading, say, table
from callfold.ui.display.text import counted, duration


class Forecast(NamedTuple):
    """The predicted savings, which are shown beside the measured ones."""

    source: str  # where the cost model's figures come from
    savings: dict[str, Saving]  # by the variant's name


def show_replay(result: Measured, forecast: Forecast) -> None:
    plain, *folded = variants = result.variants
    say(f"Backend: {result.backend}")
    say(f"Times are measured: medians of {counted(len(plain.runs), 'run')}, of {result.timed}.")
    say()
    columns = ["transitions>", "crossings>", "time>", "quartiles>", "CPU time>", "gain>"]
    table(["variant", *columns, "results"], (_row(variant, plain) for variant in variants))

    timed = [variant for variant in folded if variant.savings(plain) and variant.folds]
    if timed:
        heading("Saved")
        interval = f"{spread(timed[0].savings(plain)).confidence:.0%} interval>"
        columns = ["transitions>", "predicted>", "time>", interval, "predicted>"]
        table(["variant", *columns], (_saved_row(v, plain, forecast) for v in timed))
        if forecast.savings:
            say(f"Predicted times are from {forecast.source}.")
            if "calibrated" not in forecast.source:
                say("To compare them with these measured ones, use --profile calibrated.")
    if plain.times(cold=True):
        heading("With cold caches")
        rows = (
            [v.name, *_time_cells(v.times(cold=True)), _gain(v, plain, cold=True)]
            for v in variants
            if v.times(cold=True)
        )
        table(["variant", "time>", "quartiles>", "gain>"], rows)
    say()
    say(f"Compared in every run: {result.compared}.")
    for line in (*result.caveats, *_about_varying_counts(variants)):
        say(line)


def _about_varying_counts(variants: Sequence[Variant]) -> Iterator[str]:
    counts = (v.counts(figure) for v in variants for figure in ("transitions", "crossings"))
    if any(len(set(each)) > 1 for each in counts):
        yield "A count that varies is given as its median, with the least and the most."
    if len(set(variants[0].counts("transitions"))) > 1:
        # The difference between two runs then has the program's own variation in it.
        for variant in variants[1:]:
            if any(folded := variant.counts("folded")):
                taken = _varying_count(variant.count("folded"), folded)
                yield f"Counted within its own runs, {variant.name!r} saved {taken} transitions."


def _row(variant: Variant, plain: Variant) -> list[str]:
    if variant.problem:
        return [variant.name, *[""] * 6, f"DIFFERENT: {variant.problem}"]
    return [
        variant.name,
        *(
            _varying_count(variant.count(f), variant.counts(f))
            for f in ("transitions", "crossings")
        ),
        *_time_cells(variant.times()),
        duration(median(variant.times("cpu_nanoseconds"))),
        _gain(variant, plain),
        _verdict(variant),
    ]


def _verdict(variant: Variant) -> str:
    if not variant.folds:
        return "nothing was folded"
    if variant.not_compared:
        return f"not compared: {', '.join(variant.not_compared)}"
    return "same"


def _saved_row(variant: Variant, plain: Variant, forecast: Forecast) -> list[str]:
    saved, predicted = spread(variant.savings(plain)), forecast.savings.get(variant.name)
    return [
        variant.name,
        _varying_count(_transitions_saved(variant, plain), variant.transitions_saved(plain)),
        _count(predicted.transitions if predicted else None),
        duration(saved.median),
        _range(saved.interval),
        duration(predicted.predicted_ns) if predicted else "",
    ]


def _count(number: int | None) -> str:
    return "" if number is None else f"{number:,}"


def _varying_count(middle: int | None, counts: Sequence[int]) -> str:
    if len(set(counts)) < 2:
        return _count(middle)
    return f"{_count(middle)} ({min(counts):,} to {max(counts):,})"


def _range(bounds: tuple[float, float]) -> str:
    """Formats a range. A unit that both ends share is given once, as in "1.20 to 3.40 ms"."""
    low, high = map(duration, bounds)
    return f"{low.removesuffix(' ' + high.split()[1])} to {high}"


def _time_cells(times: list[float]) -> list[str]:
    return [duration(median(times)), _range(spread(times).quartiles)]


def _gain(variant: Variant, plain: Variant, *, cold: bool = False) -> str:
    speedup = _speedup(variant, plain, cold=cold)
    return f"{speedup:.1f}×" if speedup else ""


def _speedup(variant: Variant, plain: Variant, *, cold: bool = False) -> float | None:
    before, after = plain.times(cold=cold), variant.times(cold=cold)
    return median(before) / max(median(after), 1) if before and after and variant.folds else None


def _transitions_saved(variant: Variant, plain: Variant) -> int | None:
    before, after = plain.count("transitions"), variant.count("transitions")
    return None if before is None or after is None else before - after


def replay_json(result: Measured, forecast: Forecast) -> dict[str, object]:
    return {
        "backend": result.backend,
        "timed": result.timed,
        "predicted_from": forecast.source,
        "same_results": not any(variant.problem for variant in result.variants),
        "compared": result.compared,
        **result.counts,
        "caveats": result.caveats,
        "variants": [_variant_json(v, result.variants[0], forecast) for v in result.variants],
    }


def _variant_json(variant: Variant, plain: Variant, forecast: Forecast) -> dict[str, object]:
    predicted, prediction = forecast.savings.get(variant.name), variant.prediction
    return {
        "name": variant.name,
        "same_results": not variant.problem,
        "folds": variant.folds,
        "problem": variant.problem or None,
        "not_compared": variant.not_compared,
        "transitions": variant.count("transitions"),
        "transitions_range": _bounds(variant.counts("transitions")),
        "samples_transitions": variant.counts("transitions"),
        "crossings": variant.count("crossings"),
        "crossings_range": _bounds(variant.counts("crossings")),
        "transitions_saved": _transitions_saved(variant, plain),
        "transitions_saved_range": _bounds(variant.transitions_saved(plain)),
        "transitions_saved_within_runs": variant.count("folded"),
        "predicted_transitions_saved": predicted.transitions if predicted else None,
        "predicted_ns_saved": predicted.predicted_ns if predicted else None,
        **_times_json(variant, plain, cold=False),
        "cold": _times_json(variant, plain, cold=True) if variant.cold_runs else None,
        "suggestions": [
            {
                "id": tally.suggestion.id,
                "kind": tally.suggestion.kind,
                "transitions_saved": tally.saved,
                "predicted_transitions_saved": (
                    prediction.shares[tally.suggestion.id].saved if prediction else None
                ),
            }
            for tally in variant.tallies
        ],
    }


def _bounds(counts: Sequence[int]) -> tuple[int, int] | None:
    return (min(counts), max(counts)) if counts else None


def _times_json(variant: Variant, plain: Variant, *, cold: bool) -> dict[str, object]:
    def described(name: str, samples: list[float]) -> dict[str, object]:
        return {
            name: median(samples) if samples else None,
            f"{name}_spread": spread(samples)._asdict() if samples else None,
        }

    return {
        **described("measured_ns", variant.times(cold=cold)),
        **described("measured_ns_saved", variant.savings(plain, cold=cold)),
        **described("cpu_ns", variant.times("cpu_nanoseconds", cold=cold)),
        "samples_ns": variant.times(cold=cold),
        "speedup": _speedup(variant, plain, cold=cold),
    }
