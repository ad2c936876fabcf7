"""What `callfold suggest --json` prints."""

from dataclasses import asdict

import tomlkit

from callfold.analyzer import Survey
from callfold.store import Rewrite
from callfold.store.plan.file.plan_writer import format_rewrite
from callfold.store.plan.small_savings import too_small
from callfold.suggest import Advice, Saving, Suggestion
from callfold.suggest.advice import HintGain
from callfold.ui.commands.patch import needs_as_json


def advice_as_json(survey: Survey, advice: Advice) -> dict[str, object]:
    return {
        "backend": survey.trace.backend,
        "cost_model": survey.costs.source,
        "transitions": survey.transitions,
        "predicted_ns": round(advice.cost.predicted_ns),
        "estimated_from": advice.estimated_from or None,
        **_saving(advice.whole),
        "enabled": _saving(advice.enabled),
        "by_preload": _saving(advice.by_preload),
        "by_patch": _saving(advice.by_patch),
        "suggestions": [_suggestion(s, has_plan=bool(advice.plan)) for s in advice.suggestions],
        "patch_only": [_rewrite(r) for r in (advice.plan.patching.rewrites if advice.plan else ())],
        "too_small_to_patch": list(too_small(advice.plan)) if advice.plan else [],
        "declined": [
            {
                "kind": d.kind,
                "calls": d.calls,
                **d.place._asdict(),
                "reason": d.reason,
                "graph": d.sketch,
            }
            for d in advice.declined
        ],
        "remaining": [
            {"call": each.call, **each.place._asdict()}
            | {k: getattr(each, k) for k in ("transitions", "reason", "suggestion", "switchless")}
            for each in advice.remaining
        ],
        "contradictions": advice.contradictions,
        "unknown_from_source": advice.underived,
        "missing_hints": {
            **_hint_gain(advice.missing_hints.together),
            "lines": [
                {
                    "call": hint.call,
                    "line": hint.line,
                    **_hint_gain(hint.gain),
                    "needs_recording": hint.needs_recording,
                }
                for hint in advice.missing_hints.lines
            ],
        },
        "unseen": advice.unseen,
        "needs_runtime": advice.needs_runtime,
    }


def _hint_gain(gain: HintGain) -> dict[str, int]:
    return {"transitions_saved": gain.transitions, **asdict(gain)}


def _saving(saving: Saving) -> dict[str, int]:
    return {
        "transitions_saved": saving.transitions,
        "predicted_ns_saved": round(saving.predicted_ns),
        "work_ns_saved": round(saving.work_ns),
    }


def _rewrite(rewrite: Rewrite) -> dict[str, object]:
    keys = ("id", "kind", "calls", "function", "file", "line", "basis", "enabled", "assumes")
    described = {key: getattr(rewrite, key) for key in (*keys, "transitions_saved")}
    return {**described, "needs": needs_as_json(rewrite)}


def _suggestion(suggestion: Suggestion, *, has_plan: bool) -> dict[str, object]:
    rewrite = suggestion.rewrite
    return {
        **_rewrite(rewrite),
        **_saving(suggestion.saving),
        "applied_by": suggestion.applied_by,
        "gain": _saving(suggestion.gain),
        "transitions_saved_alone": suggestion.transitions_saved_alone,
        "crossings_saved": suggestion.crossings_saved,
        "summary": suggestion.summary,
        "explanation": suggestion.explanation,
        "rewrite": tomlkit.parse("\n".join(format_rewrite(rewrite))).unwrap() if has_plan else None,
    }
