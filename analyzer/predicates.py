"""Infers the test on a value that decides whether something follows."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from callfold.analyzer.evidence import separating_test
from callfold.store.plan_caches import compare

_PAIRS = {"==": "!=", "<": ">=", "&": "!&", "within": "outside"}
_OPPOSITES = _PAIRS | {second: first for first, second in _PAIRS.items()}
_LEAST_EVIDENCE = 6.0  # in nats; chance gets past it for about one test in two thousand
_LEAST_REPEATS = 4  # of each hashed value, on average
_LEAST_SHARE = 0.4  # of the decision's entropy, that the test must explain


class Predicate(NamedTuple):
    operator: str  # one of _OPPOSITES, where & asks whether a bit is set; or "in"
    value: int
    upper: int = 0  # the other end of a range
    hashes: frozenset[int] = frozenset()  # for "in"

    def holds(self, given: int) -> bool:
        if self.operator == "in":
            return given in self.hashes
        if self.operator in ("within", "outside"):
            return (self.value <= given <= self.upper) == (self.operator == "within")
        if self.operator.endswith("&"):
            return bool(given & self.value) == (self.operator == "&")
        return compare(given, self.operator, self.value)

    def opposite(self) -> "Predicate":
        return self._replace(operator=_OPPOSITES[self.operator])

    def about(self, subject: str) -> str:
        if self.operator == "in":
            return f"{subject} has one of {len(self.hashes)} values (--payloads would show them)"
        if self.operator in ("within", "outside"):
            return f"{subject} {self.operator} {self.value} to {self.upper}"
        if self.operator.endswith("&"):
            return f"({subject} & {self.value:#x}) {'!=' if self.operator == '&' else '=='} 0"
        return f"{subject} {self.operator} {self.value}"


def infer_predicate(
    given: Sequence[int], taken: Sequence[bool], *, is_number: bool = True
) -> tuple[Predicate, int] | None:
    """The test that is wrong least often, and how often; None if chance would do as well."""
    yes = Counter(value for value, took in zip(given, taken, strict=True) if took)
    no = Counter(value for value, took in zip(given, taken, strict=True) if not took)
    n_yes, n_no = yes.total(), no.total()
    if not n_yes or not n_no:
        return None
    tests = list(_tests(yes, no)) if is_number else [(Predicate("==", 0), yes[0], no[0])]
    tests += [(test.opposite(), n_yes - right, n_no - wrong) for test, right, wrong in tests]
    choices = max(len(yes.keys() | no.keys()) - 1, 1)
    if not is_number and choices < len(given) // _LEAST_REPEATS:
        hashes = frozenset(value for value in yes if yes[value] > no[value])
        right, wrong = (sum(side[digest] for digest in hashes) for side in (yes, no))
        tests.append((Predicate("in", 0, hashes=hashes), right, wrong))
    test, right, wrong = min(tests, key=lambda one: n_yes - one[1] + one[2])
    errors = n_yes - right + wrong
    if not errors and is_number and (plainest := separating_test(set(yes), set(no))):
        test = Predicate(*plainest)

    before = _entropy(n_yes, n_no)
    gain = before - _entropy(right, wrong) - _entropy(n_yes - right, n_no - wrong)
    # Any subset of the values could have been picked, but only one threshold.
    freedom = choices if test.operator == "in" else math.log(choices)
    return (test, errors) if gain >= max(_LEAST_EVIDENCE + freedom, _LEAST_SHARE * before) else None


def _tests(yes: Counter[int], no: Counter[int]) -> Iterator[tuple[Predicate, int, int]]:
    """Each test, with how many of either sort it holds for. The plainer ones come first."""
    values = sorted(yes.keys() | no.keys())
    for value in sorted(values, key=abs):
        yield Predicate("==", value), yes[value], no[value]
    right = wrong = 0
    for value in values:
        yield Predicate("<", value), right, wrong
        right, wrong = right + yes[value], wrong + no[value]
    for bit in (1 << n for n in range(min(max(map(abs, values)).bit_length(), 32))):
        right, wrong = (sum(n for value, n in side.items() if value & bit) for side in (yes, no))
        yield Predicate("&", bit), right, wrong
    for side in (yes, no):
        low, high = min(side), max(side)
        right, wrong = (sum(n for v, n in s.items() if low <= v <= high) for s in (yes, no))
        yield Predicate("within", low, high), right, wrong


def _entropy(*counts: int) -> float:
    return -sum(count * math.log(count / sum(counts)) for count in counts if count)
