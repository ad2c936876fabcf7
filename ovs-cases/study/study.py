"""Runs the study, which times each kind of request, on n flows, on every variant.

All the switches run at once. In each round, for each request and n, the variants take turns in a
shuffled order, so that a drift in the machine's speed affects them all alike.
"""

import os
import random
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import product

from callfold.ovs.builds.switch_build import SwitchBuild
from callfold.ovs.builds.switch_variants import is_hot
from callfold.ovs.study.trials import CASES, PACKET_PATH, Trial, TrialRunner
from callfold.ovs.switch import Switch
from callfold.toolchain import select_backend

SIZES = (1, 2, 4, 8, 16, 1000)
# Each Floor variant makes as many round trips, on the same channel, as this Bundle variant.
BUNDLE_OF_FLOOR = {"floor": "bundle", "floor-hot": "bundle-hot"}
# A request on this many flows or more is slow, so a turn takes fewer samples of it.
_MANY_FLOWS = 100
_SAMPLES_PER_TURN, _SAMPLES_FOR_MANY_FLOWS = 8, 2
# The packet path takes about as long as all the other requests, so only some rounds have it.
_PACKET_PATH_PERIOD = 3


@dataclass(frozen=True)
class Result:
    """The measurements of one request on one variant. `Trial` says what each one means.

    All are medians, except the quartiles and the fallback rate.
    """

    case: str
    n: int
    variant: str
    samples: int
    own_cycles: float
    own_cycles_quartiles: tuple[float, float]
    own_transitions: int
    drained_ns: float
    cpu_ns: float
    transitions: int
    fallback_rate: float | None
    """The share of transitions that were ordinary ECalls; None without a hot channel."""


@dataclass(frozen=True)
class Study:
    backend: str
    cores: int
    worker_woken: bool
    rounds: int
    results: list[Result]

    @property
    def variants(self) -> list[str]:
        return list(dict.fromkeys(result.variant for result in self.results))

    @property
    def sizes(self) -> list[int]:
        return list(dict.fromkeys(result.n for result in self.results))

    def get(self, case: str, n: int, variant: str) -> Result:
        return next(r for r in self.results if (r.case, r.n, r.variant) == (case, n, variant))

    def ratios(self, case: str, sizes: Sequence[int], one: str, other: str) -> list[float]:
        """Returns, for each size, the time of variant `one`'s own function divided by `other`'s."""
        return [
            self.get(case, n, one).own_cycles / self.get(case, n, other).own_cycles for n in sizes
        ]


def run_study(
    builds: Mapping[str, SwitchBuild],
    sizes: Sequence[int],
    seconds: float,
    wake: bool,
    progress: Callable[[str], None],
) -> Study:
    """Runs whole rounds for about `seconds`. With 0 seconds, each request is measured once.

    If `builds` has a Floor variant, it must have its Bundle variant too."""
    samples: dict[tuple[str, int, str], list[Trial]] = defaultdict(list)
    order = random.Random(0)
    with ExitStack() as stack:
        switches = {name: stack.enter_context(Switch(build)) for name, build in builds.items()}
        runners = {n: TrialRunner(s, stack, wake and is_hot(n)) for n, s in switches.items()}
        backend = _backend(switches, builds)
        progress(f"measuring for about {seconds:g} s")
        start, rounds = time.monotonic(), 0
        # Another round starts only if, at the average pace so far, it will end in time.
        while not rounds or (time.monotonic() - start) * (rounds + 1) / rounds < seconds:
            for case, n in product(_cases_of_round(rounds), sizes):
                n_samples = _samples_per_turn(n) if seconds else 1
                for name in order.sample(list(builds), len(builds)):
                    samples[case, n, name] += _take_turn(runners, name, case, n, n_samples)
            rounds += 1
    results = [_summarize(*key, samples[key]) for key in product(CASES, sizes, builds)]
    return Study(backend, len(os.sched_getaffinity(0)), wake, rounds, results)


def _cases_of_round(number: int) -> list[str]:
    return [case for case in CASES if case not in PACKET_PATH or number % _PACKET_PATH_PERIOD == 0]


def _take_turn(
    runners: Mapping[str, TrialRunner], name: str, case: str, n: int, n_samples: int
) -> list[Trial]:
    trips = 0
    if name in BUNDLE_OF_FLOOR:
        # As in Bundle's own turn, the request that counts follows one of the same kind.
        bundled = [runners[BUNDLE_OF_FLOOR[name]].run(case, n, check=False) for _ in range(2)]
        trips = bundled[-1].own_transitions
    # The first request warms the caches. It is checked, but not counted.
    runners[name].run(case, n, check=True, empty_trips=trips)
    return [runners[name].run(case, n, check=False, empty_trips=trips) for _ in range(n_samples)]


def _samples_per_turn(n: int) -> int:
    return _SAMPLES_PER_TURN if n < _MANY_FLOWS else _SAMPLES_FOR_MANY_FLOWS


def _backend(switches: Mapping[str, Switch], builds: Mapping[str, SwitchBuild]) -> str:
    """Returns the backend's name. The simulator's own description includes its injected cost."""
    for name, switch in switches.items():
        if builds[name].enclave:
            return switch.appctl("crossings/backend").strip() or select_backend().name
    return "none"


def _summarize(case: str, n: int, variant: str, samples: list[Trial]) -> Result:
    own, own_transitions, drained, cpu, transitions, crossings = zip(*samples, strict=True)
    # quantiles() needs two samples, so a single sample is repeated.
    low, middle, high = statistics.quantiles(own * 2 if len(own) == 1 else own, method="inclusive")
    return Result(
        case,
        n,
        variant,
        len(samples),
        middle,
        (low, high),
        statistics.median_low(own_transitions),
        statistics.median(drained),
        statistics.median(cpu),
        statistics.median_low(transitions),
        sum(crossings) / sum(transitions) if is_hot(variant) else None,
    )
