"""The basic shapes at each optimisation level. `python -m planted` runs all, on many seeds."""

from dataclasses import replace

import pytest

from callfold.analyzer import PUBLISHED, analyze
from callfold.store import read_trace
from helpers.support import callfold_json
from planted.program import record
from planted.scoring import Score, judge
from planted.shapes import KNOWN, branches, bridges, decoys, loops, repeats, sequences
from planted.shapes.workers import hot_and_slow

pytestmark = pytest.mark.slow

SEEDS = range(3)
_BASIC = (branches, bridges, decoys, loops, repeats, sequences)
SHAPES = [shape for shape in KNOWN if shape.__module__ in {module.__name__ for module in _BASIC}]
# Close is then half a millisecond and short a tenth, so that a loaded machine changes nothing.
PATIENT = replace(PUBLISHED, transition_ns=50_000)


def patterns_of(recording):
    return analyze(read_trace(recording.trace), PATIENT).patterns


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted")
    recordings = [record(SHAPES, seed, folder / str(seed)) for seed in SEEDS]
    return [(recording, patterns_of(recording)) for recording in recordings]


@pytest.fixture(scope="module")
def verdicts(judged):
    return [verdict for recording, patterns in judged for verdict in judge(recording, patterns)]


def test_recall_and_precision_stay_high(verdicts):
    """Three seeds are too few for the target of 95%, which `make bench` holds them to."""
    score, wrong = Score.of(verdicts), [verdict for verdict in verdicts if verdict.remark]
    assert min(score.recall, score.precision) >= 0.9, wrong


def test_every_shape_is_found_under_some_noise(verdicts):
    found = {(v.shape, v.kind) for v in verdicts if v.outcome == "found"}
    assert {(v.shape, v.kind) for v in verdicts if v.outcome == "missed"} <= found
    assert len({kind for _, kind in found}) == 8


def test_decoys_and_the_driver_give_no_false_pattern(judged, verdicts):
    assert [v for v in verdicts if v.outcome == "false" and hasattr(decoys, v.shape)] == []
    folds = [p for _, patterns in judged for p in patterns if p.kind in ("loop", "sequence")]
    assert "drive" not in {pattern.place.function for pattern in folds}


@pytest.mark.parametrize(
    "spoil",
    [
        lambda p: replace(p, kind="sequence"),
        lambda p: replace(p, place=p.place._replace(line=p.place.line + 1)),
        lambda p: replace(p, place=p.place._replace(function="other")),
        lambda p: replace(p, calls=p.calls[:-1]),
        lambda p: replace(p, formula=f"1 + {p.formula}"),
    ],
    ids=["kind", "line", "function", "calls", "formula"],
)
def test_one_wrong_detail_costs_both_recall_and_precision(judged, spoil):
    recording, patterns = judged[0]
    spoilt = [spoil(p) if p.place.function == "framed_run" else p for p in patterns]
    assert [v.outcome for v in judge(recording, spoilt) if v.shape == "framed"] == [
        "missed",
        "false",
    ]


def test_a_worker_is_proposed_for_the_short_calls_alone(tmp_path):
    recording = record([hot_and_slow], 1, tmp_path)
    (pattern,) = [p for p in patterns_of(recording) if p.kind == "short-call"]
    assert pattern.calls == ["hot_and_slow_tick"]
    assert pattern.place == recording.places["hot_and_slow_call"]


@pytest.fixture(scope="module")
def cacheable(tmp_path_factory):
    shapes = [decoys.constant_mutator, decoys.drifting_answer, repeats.pure_lookup]
    return record(shapes, 1, tmp_path_factory.mktemp("cacheable"))


@pytest.mark.parametrize("with_source", [False, True])
def test_only_a_call_without_effects_is_memoized(cacheable, with_source):
    options = ["--source", cacheable.source] * with_source
    advice = callfold_json("suggest", cacheable.trace, *options)
    memos = {s["calls"][0]: s["enabled"] for s in advice["suggestions"] if s["kind"] == "memoize"}
    assert not memos.get("constant_mutator_bump")
    assert "drifting_answer_level" not in memos  # the trace shows its answers change by themselves
    assert memos["pure_lookup_get"] == with_source
