"""Finds a thread that makes the same calls again and again, until an answer changes.

A *wait* is two or more successive rounds of up to eight calls that have the same places, inputs
and outputs. For example, `ready()=0 ready()=0 ready()=0 ready()=1` is a wait of three rounds, and
then a new answer. The waits are collected by the places of their calls.

A value that merely changes slowly also gives waits. So a place counts as polling only if its waits
nearly always get the same answer ("not yet"), or nearly always end with the same answer ("now").
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from callfold.analyzer.metrics.costs import Costs
from callfold.analyzer.patterns.pattern import Pattern
from callfold.analyzer.sampling.excerpt import Excerpt
from callfold.analyzer.structure.shapes import NOWHERE
from callfold.analyzer.structure.stack_steps import Steps
from callfold.store import Call, Frame, Stack

_LONGEST_ROUND = 8
# A new answer counts if it comes within so many calls after a wait. It need not come at once, since
# the thread may have to send something before it receives.
_ANSWER_WINDOW = 2 * _LONGEST_ROUND
_MIN_IN_VAIN, _MIN_SHARE_IN_VAIN = 8, 0.3
_NEARLY_ALWAYS = 0.9


@dataclass
class _Poll:
    """The totals of all the waits in one loop."""

    one_round: Sequence[Call] = ()  # an example round, followed by the first call of the next
    waits: int = 0
    answered: int = 0  # the waits after which the same inputs soon got another answer
    in_vain: int = 0  # the calls that only repeated an answer
    rounds: set[int] = field(default_factory=set)  # the lengths of the waits, in rounds
    answers: Counter[object] = field(default_factory=Counter)  # the answers during the waits
    # The answers of the round after a wait, where that round was the last with those inputs.
    last_answers: Counter[object] = field(default_factory=Counter)


def polling_patterns(excerpt: Excerpt, costs: Costs) -> Iterator[Pattern]:
    polls: dict[frozenset[int], _Poll] = defaultdict(_Poll)
    calls_by_place: Counter[int] = Counter()
    place_of = excerpt.steps.place_ids
    for run in excerpt.runs:
        for call in run:
            calls_by_place[place_of[call.stack]] += call.weight
        for start, end, period in _waits(run, place_of):
            places = frozenset(place_of[call.stack] for call in run[start : start + period])
            _add_wait(polls[places], run, start, end, period)
    for places, poll in polls.items():
        transitions = sum(calls_by_place[place] for place in places)
        # A goal is an answer that nearly always ends the polling, and never occurs during a wait.
        last = poll.last_answers
        has_goal = _has_one_answer(last) and last.keys().isdisjoint(poll.answers)
        is_steady = _has_one_answer(poll.answers) or has_goal
        is_wasteful = poll.in_vain >= max(_MIN_IN_VAIN, _MIN_SHARE_IN_VAIN * transitions)
        if poll.answered and is_steady and is_wasteful:
            place, names = _loop_of(poll.one_round, excerpt.steps)
            yield Pattern(
                kind="polling",
                place=place,
                calls=list(dict.fromkeys(names)),
                expression=f"( {' · '.join(names)} )ⁿ",
                formula="n" if len(names) == 1 else f"{len(names)}n",
                variables={"n": (min(poll.rounds), max(poll.rounds))},
                instances=poll.waits,
                agreeing=poll.answered,
                agreement="waits ended with a new answer to the same question",
                transitions=transitions,
                removable=poll.in_vain,
                wasted_ns=poll.in_vain * costs.ecall_ns,
                remarks=[f"{poll.in_vain:,} calls told nothing new: wait outside the enclave"],
                details={"in_vain": poll.in_vain},
            )


def _has_one_answer(answers: Counter[object]) -> bool:
    return bool(answers) and max(answers.values()) >= _NEARLY_ALWAYS * answers.total()


def _inputs(calls: Sequence[Call]) -> object:
    return [(call.function, call.inputs()) for call in calls]


def _answer(calls: Sequence[Call]) -> object:
    return frozenset((call.name, call.outputs()) for call in calls)


def _waits(run: Sequence[Call], place_of: Mapping[Stack, int]) -> Iterator[tuple[int, int, int]]:
    """Yields each wait's start and end in the run, and its period: the calls in one round."""
    latest: dict[int, int] = {}  # the index of the latest call from each place
    period = 0
    streak = 0  # the number of successive calls that each repeated the call one period earlier
    for at, call in enumerate([*run, None]):  # The final None ends a wait that is still open.
        distance = at - latest.get(place_of[call.stack], at) if call else 0
        same = call and 0 < distance <= _LONGEST_ROUND and _repeats(run[at - distance], call)
        if not same or distance != period:
            if streak >= period > 0:
                yield at - streak - period, at, period
            period, streak = distance, 0
        if same:
            streak += 1
        if call and call.stack.sites:
            latest[place_of[call.stack]] = at


def _repeats(earlier: Call, call: Call) -> bool:
    if not (call.function.has_outputs and call.arguments) or call.result != earlier.result:
        return False
    is_copy = (call.arguments, call.buffers) == (earlier.arguments, earlier.buffers)
    return is_copy or (call.inputs(), call.outputs()) == (earlier.inputs(), earlier.outputs())


def _add_wait(poll: _Poll, run: Sequence[Call], start: int, end: int, period: int) -> None:
    weight = run[start].weight
    calls = sum(call.weight for call in run[start:end])
    poll.one_round = run[start : start + period + 1]
    poll.waits += weight
    poll.in_vain += calls - period * weight
    poll.rounds.add(calls // (period * weight))
    poll.answers[_answer(poll.one_round)] += weight
    next_round, after_that = run[end : end + period], run[end + period : end + 2 * period]
    if _inputs(run[end - period : end]) == _inputs(next_round) != _inputs(after_that):
        poll.last_answers[_answer(next_round)] += weight
    known = {(call.function, call.inputs()): call.outputs() for call in poll.one_round}
    soon = (call for call in run[end : end + _ANSWER_WINDOW] if call.function.has_outputs)
    if any(known.get((c.function, c.inputs()), c.outputs()) != c.outputs() for c in soon):
        poll.answered += weight


def _loop_of(calls: Sequence[Call], steps: Steps) -> tuple[Frame, list[str]]:
    """Returns the place of the polling loop, and the names of a round's calls from its start.

    `calls` is one period and the next call, and may begin in the middle of a round. The round
    really begins at the step that goes furthest out in the stack.
    """
    between = [steps[a.stack, b.stack] for a, b in pairwise(calls)]
    outermost = min(between, key=lambda step: (step.kept, not step.new_round))
    start = between.index(outermost) + 1
    names = [call.name for call in (*calls[start:-1], *calls[:start])]
    if not outermost.kept:
        return NOWHERE, names
    return steps.levels[calls[start].stack][outermost.kept - 1].frame, names
