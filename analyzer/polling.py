"""Finds a thread that asks the same thing again and again, until the answer changes."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from callfold.analyzer.costs import Costs
from callfold.analyzer.excerpt import Excerpt
from callfold.analyzer.patterns import Pattern
from callfold.analyzer.steps import Steps
from callfold.store import Call, Frame, Stack

_LONGEST_ROUND = 8
_SOON = 2 * _LONGEST_ROUND  # calls; the thread may have to send before it receives
_LEAST_IN_VAIN, _LEAST_SHARE = 8, 0.3
_NEARLY_ALWAYS = 0.9


@dataclass
class _Poll:
    """The waits in one loop. A wait is two or more rounds with the same inputs and outputs."""

    one_round: Sequence[Call] = ()
    waits: int = 0
    answered: int = 0  # the same question got another answer soon after
    in_vain: int = 0  # the calls that told nothing new
    rounds: set[int] = field(default_factory=set)
    answers: Counter[object] = field(default_factory=Counter)  # what the waits were told
    last_answers: Counter[object] = field(default_factory=Counter)  # before it stopped asking


def polling_patterns(excerpt: Excerpt, costs: Costs) -> Iterator[Pattern]:
    polls: dict[frozenset[int], _Poll] = defaultdict(_Poll)
    made: Counter[int] = Counter()
    place_of = excerpt.steps.places
    for run in excerpt.runs:
        for call in run:
            made[place_of[call.stack]] += call.weight
        for start, end, period in _waits(run, place_of):
            places = frozenset(place_of[call.stack] for call in run[start : start + period])
            _add(polls[places], run, start, end, period)
    for places, poll in polls.items():
        transitions = sum(made[place] for place in places)
        # Either "not yet" or "now" is one answer. A value that just changes slowly has many.
        has_goal = _is_one(poll.last_answers) and poll.last_answers.keys().isdisjoint(poll.answers)
        is_steady = _is_one(poll.answers) or has_goal
        is_wasteful = poll.in_vain >= max(_LEAST_IN_VAIN, _LEAST_SHARE * transitions)
        if poll.answered and is_steady and is_wasteful:
            place, names = _loop_of(poll.one_round, excerpt.steps)
            yield Pattern(
                kind="polling",
                place=place,
                calls=list(dict.fromkeys(names)),
                expression=f"( {' · '.join(names)} )ⁿ",
                formula=f"{len(names)}n".removeprefix("1"),
                variables={"n": (min(poll.rounds), max(poll.rounds))},
                instances=poll.waits,
                agreeing=poll.answered,
                agreement="waits ended with a new answer to the same question",
                transitions=transitions,
                wasted_ns=poll.in_vain * costs.ecall_ns,
                remarks=[f"{poll.in_vain:,} calls told nothing new: wait outside the enclave"],
                details={"in_vain": poll.in_vain},
            )


def _is_one(answers: Counter[object]) -> bool:
    return bool(answers) and max(answers.values()) >= _NEARLY_ALWAYS * answers.total()


def _questions(calls: Sequence[Call]) -> object:
    return [(call.function, call.inputs()) for call in calls]


def _answer(calls: Sequence[Call]) -> object:
    return frozenset((call.name, call.outputs()) for call in calls)


def _waits(run: Sequence[Call], place_of: Mapping[Stack, int]) -> Iterator[tuple[int, int, int]]:
    """The start, the end and the period of each."""
    latest: dict[int, int] = {}
    period = streak = 0
    for at, call in enumerate([*run, None]):
        distance = at - latest.get(place_of[call.stack], at) if call else 0
        same = call and 0 < distance <= _LONGEST_ROUND and _repeats(run[at - distance], call)
        if not same or distance != period:
            if streak >= period > 0:
                yield at - streak - period, at, period
            period, streak = distance, 0
        streak += bool(same)
        if call and call.stack.sites:
            latest[place_of[call.stack]] = at


def _repeats(earlier: Call, call: Call) -> bool:
    if not (call.function.has_outputs and call.arguments) or call.result != earlier.result:
        return False
    is_copy = (call.arguments, call.buffers) == (earlier.arguments, earlier.buffers)
    return is_copy or (call.inputs(), call.outputs()) == (earlier.inputs(), earlier.outputs())


def _add(poll: _Poll, run: Sequence[Call], start: int, end: int, period: int) -> None:
    weight = run[start].weight
    calls = sum(call.weight for call in run[start:end])
    poll.one_round = run[start : start + period + 1]
    poll.waits += weight
    poll.in_vain += calls - period * weight
    poll.rounds.add(calls // (period * weight))
    poll.answers[_answer(poll.one_round)] += weight
    again, after = run[end : end + period], run[end + period : end + 2 * period]
    if _questions(run[end - period : end]) == _questions(again) != _questions(after):
        poll.last_answers[_answer(again)] += weight
    asked = {(call.function, call.inputs()): call.outputs() for call in poll.one_round}
    soon = (call for call in run[end : end + _SOON] if call.function.has_outputs)
    if any(asked.get((c.function, c.inputs()), c.outputs()) != c.outputs() for c in soon):
        poll.answered += weight


def _loop_of(calls: Sequence[Call], steps: Steps) -> tuple[Frame, list[str]]:
    """The loop that leads from one round to the next, and a round's calls from its start."""
    moves = [steps[a.stack, b.stack] for a, b in pairwise(calls)]
    at = min(range(len(moves)), key=lambda n: (moves[n][0], not moves[n][1])) + 1
    levels = steps.levels[calls[at].stack]
    names = [call.name for call in (*calls[at:-1], *calls[:at])]
    return levels[moves[at - 1][0] - 1].frame, names
