"""Infers the test on a value that decides whether a branch is taken.

The input is a value and a decision for each pass. The candidates are the tests `== v`, `< v`, one
bit, and a range, and their opposites. The candidate that is wrong least often wins. It is accepted
only if its information gain, which is how much it lowers the entropy of the decisions, is both
more than chance would give and a good share of that entropy.

For example, if a branch is taken after the values 1, 5 and 9 and skipped after 0, the test is
`!= 0`. Four passes are too few to accept that test, but twenty such passes are enough.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from callfold.analyzer.dataflow.value_evidence import could_be_written, separating_test
from callfold.store.plan.caches import compare

_PAIRS = {"==": "!=", "<": ">=", "&": "!&", "within": "outside"}
_OPPOSITES = _PAIRS | {second: first for first, second in _PAIRS.items()}
_MIN_GAIN_NATS = 6.0  # Chance exceeds this gain for about one test in two thousand.
_MIN_EXPLAINED_SHARE = 0.4  # A test must explain this share of the decisions' entropy.
_MIN_REPEATS = 4  # For an "in" test, each hash must occur about so often on average.


class Predicate(NamedTuple):
    # A key of _OPPOSITES, or "in". The operator & tests that a bit is set, and !& that it is clear.
    operator: str
    value: int
    upper: int = 0  # the upper end of a range, whose lower end is `value`
    hashes: frozenset[int] = frozenset()  # the hashes for which an "in" test holds

    def holds(self, value: int) -> bool:
        if self.operator == "in":
            return value in self.hashes
        if self.operator in ("within", "outside"):
            return (self.value <= value <= self.upper) == (self.operator == "within")
        if self.operator.endswith("&"):
            return bool(value & self.value) == (self.operator == "&")
        return compare(value, self.operator, self.value)

    def opposite(self) -> "Predicate":
        return self._replace(operator=_OPPOSITES[self.operator])

    def describe(self, subject: str) -> str:
        if self.operator == "in":
            return f"{subject} has one of {len(self.hashes)} values (--payloads would show them)"
        if self.operator in ("within", "outside"):
            return f"{subject} {self.operator} {self.value} to {self.upper}"
        if self.operator.endswith("&"):
            return f"({subject} & {self.value:#x}) {'!=' if self.operator == '&' else '=='} 0"
        return f"{subject} {self.operator} {self.value}"


class Inferred(NamedTuple):
    test: Predicate
    errors: int  # the number of passes for which the test is wrong


# A test, with its true positives and its false positives: the numbers of passes for which it holds
# and which took the branch, or skipped it.
_Candidate = tuple[Predicate, int, int]


def infer_predicate(
    values: Sequence[int],
    decisions: Sequence[bool],
    *,
    is_number: bool = True,
    is_handle: bool = False,
) -> Inferred | None:
    """Returns the test that is wrong least often, or None if chance would do as well.

    Without `is_number`, every value but zero is a hash. The only candidates are then a comparison
    with zero and membership in a set of hashes.
    """
    taken = Counter(value for value, took in zip(values, decisions, strict=True) if took)
    skipped = Counter(value for value, took in zip(values, decisions, strict=True) if not took)
    n_taken, n_skipped = taken.total(), skipped.total()
    if not n_taken or not n_skipped:
        return None
    if is_number:
        candidates = [c for c in _candidates(taken, skipped) if _is_plausible(c[0], is_handle)]
        if not candidates:
            return None
    else:
        candidates = [(Predicate("==", 0), taken[0], skipped[0])]
    candidates += [
        (test.opposite(), n_taken - true_pos, n_skipped - false_pos)
        for test, true_pos, false_pos in candidates
    ]
    choices = max(len(taken.keys() | skipped.keys()) - 1, 1)
    if not is_number and choices < len(values) // _MIN_REPEATS:
        hashes = frozenset(value for value in taken if taken[value] > skipped[value])
        true_pos, false_pos = (sum(side[value] for value in hashes) for side in (taken, skipped))
        candidates.append((Predicate("in", 0, hashes=hashes), true_pos, false_pos))

    def count_errors(candidate: _Candidate) -> int:
        _, true_pos, false_pos = candidate
        return n_taken - true_pos + false_pos

    best = min(candidates, key=count_errors)
    test, true_pos, false_pos = best
    errors = count_errors(best)
    if not errors and is_number:
        plainest = separating_test(set(taken), set(skipped), is_handle=is_handle)
        test = Predicate(*plainest) if plainest else test

    entropy = _entropy(n_taken, n_skipped)
    where_it_holds = _entropy(true_pos, false_pos)
    where_it_fails = _entropy(n_taken - true_pos, n_skipped - false_pos)
    gain = entropy - where_it_holds - where_it_fails
    # The more tests there were to choose from, the more gain chance can give. An "in" test is one
    # of exponentially many subsets, while there is only one threshold for each value.
    penalty = choices if test.operator == "in" else math.log(choices)
    if gain < max(_MIN_GAIN_NATS + penalty, _MIN_EXPLAINED_SHARE * entropy):
        return None
    return Inferred(test, errors)


def _candidates(taken: Counter[int], skipped: Counter[int]) -> Iterator[_Candidate]:
    """Yields the tests on a number. The plainer tests come first, so that they win a tie."""
    sides = taken, skipped
    values = sorted(taken.keys() | skipped.keys())
    for value in sorted(values, key=abs):
        yield Predicate("==", value), taken[value], skipped[value]
    true_pos = false_pos = 0
    for value in sorted({*values, 0}):
        yield Predicate("<", value), true_pos, false_pos
        true_pos, false_pos = true_pos + taken[value], false_pos + skipped[value]
    n_bits = min(max(map(abs, values)).bit_length(), 32)
    for bit in (1 << n for n in range(n_bits)):
        true_pos, false_pos = (sum(n for v, n in side.items() if v & bit) for side in sides)
        yield Predicate("&", bit), true_pos, false_pos
    for low, high in ((min(side), max(side)) for side in sides):
        true_pos, false_pos = (sum(n for v, n in s.items() if low <= v <= high) for s in sides)
        yield Predicate("within", low, high), true_pos, false_pos


def _is_plausible(test: Predicate, is_handle: bool) -> bool:
    constants = (test.value, test.upper) if test.operator == "within" else (test.value,)
    return all(could_be_written(test.operator, one, is_handle=is_handle) for one in constants)


def _entropy(*counts: int) -> float:
    """Returns the entropy of all the counted decisions together, in nats."""
    return -sum(count * math.log(count / sum(counts)) for count in counts if count)
