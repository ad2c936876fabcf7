"""Holds the analyzer's patterns against the plants' truths."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from callfold.analyzer import Pattern
from callfold.store import Frame
from planted.plant import Plant, Truth
from planted.program import Recording


class Verdict(NamedTuple):
    outcome: str  # found or missed, of a truth; incidental or false, of any other pattern
    kind: str
    shape: str
    remark: str = ""


class Score(NamedTuple):
    found: int
    missed: int
    incidental: int
    false: int

    @classmethod
    def of(cls, verdicts: Iterable[Verdict]) -> "Score":
        outcomes = [verdict.outcome for verdict in verdicts]
        return cls(*map(outcomes.count, cls._fields))

    @property
    def recall(self) -> float:
        return self.found / (self.found + self.missed) if self.missed else 1

    @property
    def precision(self) -> float:
        true = self.found + self.incidental
        return true / (true + self.false) if self.false else 1


def judge(recording: Recording, patterns: Sequence[Pattern]) -> Iterator[Verdict]:
    """A pattern with one wrong detail is both false and a miss. So is a second one, false."""
    left = [pattern for pattern in patterns if pattern.kind != "short-call"]
    for plant in recording.plants:
        for truth in plant.truths:
            place = recording.places[truth.mark]
            match = next((p for p in left if _agrees(p, truth, place, plant)), None)
            if match:
                left.remove(match)
                yield Verdict("found" if truth.required else "incidental", truth.kind, plant.shape)
            elif truth.required:
                remark = _describe(place, sorted(truth.calls), truth.facts)
                yield Verdict("missed", truth.kind, plant.shape, remark)
    # It speaks of the whole program, in which nearly every call is short.
    long_calls = {name for plant in recording.plants for name in plant.long_calls}
    left += [p for p in patterns if p.kind == "short-call" and long_calls.intersection(p.calls)]
    for pattern in left:
        owners = (p.shape for p in recording.plants if pattern.calls[0].startswith(p.prefix))
        facts = {"expression": pattern.expression, "formula": pattern.formula, **pattern.details}
        remark = _describe(pattern.place, pattern.calls, facts)
        yield Verdict("false", pattern.kind, max(owners, key=len, default="?"), remark)


def _agrees(pattern: Pattern, truth: Truth, place: Frame, plant: Plant) -> bool:
    if (pattern.kind, pattern.place, set(pattern.calls)) != (truth.kind, place, truth.calls):
        return False
    said = {"formula": pattern.formula, **pattern.details}
    return all(
        _plain(key, said.get(key), plant)
        in (fact if isinstance(fact, set) else [_plain(key, fact, plant)])
        for key, fact in truth.facts.items()
    )


def _plain(key: str, fact: object, plant: Plant) -> object:
    """Without what a shape need not know: the plant's prefix, and the names of variables."""
    if key == "formula":
        return sorted(re.sub("[a-z]", "x", fact).replace("- ", "+ -").split(" + "))
    if key == "invalidators" and isinstance(fact, list):
        fact = {rule["call"]: rule["by"] for rule in fact}
    if key == "edges" and isinstance(fact, list):
        fact = {edge["to"]: edge["from"] for edge in fact}
    if isinstance(fact, dict):
        return {_plain("", k, plant): _plain("", v, plant) for k, v in fact.items()}
    return fact.replace(plant.prefix, "") if isinstance(fact, str) else fact


def _describe(place: Frame, calls: Sequence[str], facts: dict[str, object]) -> str:
    shown = {key: fact for key, fact in facts.items() if fact and key not in ("hit_rates", "arms")}
    return f"{place.function}:{place.line} {' '.join(calls)} {shown}"
