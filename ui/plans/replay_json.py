"""Gives the results of `callfold replay` as JSON."""

from collections.abc import Sequence
from statistics import median

from callfold.hotcall.replay.measures import Measured, Variant, spread
from callfold.ui.plans.replay_output import Forecast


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
        "transitions_saved": variant.count_saved(plain),
        "transitions_saved_range": _bounds(variant.transitions_saved(plain)),
        "transitions_saved_within_runs": variant.count("folded"),
        "planned_transitions_saved": forecast.planned(variant),
        "predicted_transitions_saved": predicted.transitions if predicted else None,
        "predicted_ns_saved": predicted.total_ns if predicted else None,
        **_times_json(variant, plain, cold=False),
        "cold": _times_json(variant, plain, cold=True) if variant.cold_runs else None,
        "suggestions": [
            {
                "id": tally.suggestion.id,
                "kind": tally.suggestion.kind,
                "transitions_saved": tally.saved,
                "planned_transitions_saved": forecast.counts.get(tally.suggestion.id),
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
        "speedup": variant.speedup(plain, cold=cold),
    }
