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
from callfold.ovs.study.trials import CASES, Trial, TrialRunner
from callfold.ovs.switch import Switch
from callfold.toolchain import select_backend

SIZES = (1, 2, 4, 8, 16, 1000)
# A request on this many flows or more is slow, so a turn takes fewer samples of it.
_MANY_FLOWS = 100
_SAMPLES_PER_TURN, _SAMPLES_FOR_MANY_FLOWS = 8, 2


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

    def ratios(
        self, case: str, sizes: Sequence[int], one: str, other: str, figure: str = "own_cycles"
    ) -> list[float]:
        """Returns, for each size, variant `one`'s measurement `figure` divided by `other`'s."""
        return [
            getattr(self.get(case, n, one), figure) / getattr(self.get(case, n, other), figure)
            for n in sizes
        ]


def run_study(
    builds: Mapping[str, SwitchBuild],
    sizes: Sequence[int],
    seconds: float,
    wake: bool,
    progress: Callable[[str], None],
) -> Study:
    """Runs whole rounds for about `seconds`. With 0 seconds, each request is measured once."""
    samples: dict[tuple[str, int, str], list[Trial]] = defaultdict(list)
    order = random.Random(0)
    with ExitStack() as stack:
        switches = {name: stack.enter_context(Switch(build)) for name, build in builds.items()}
        runners = {name: TrialRunner(switch, stack, wake) for name, switch in switches.items()}
        backend = _backend(switches, builds)
        progress(f"measuring for about {seconds:g} s")
        start, rounds = time.monotonic(), 0
        # Another round starts only if, at the average pace so far, it will end in time.
        while not rounds or (time.monotonic() - start) * (rounds + 1) / rounds < seconds:
            for case, n in product(CASES, sizes):
                n_samples = _samples_per_turn(n) if seconds else 1
                for name in order.sample(list(builds), len(builds)):
                    # The first request warms the caches. It is checked, but not counted.
                    runners[name].run(case, n, check=True)
                    for _ in range(n_samples):
                        samples[case, n, name].append(runners[name].run(case, n, check=False))
            rounds += 1
    results = [_summarize(*key, samples[key]) for key in product(CASES, sizes, builds)]
    return Study(backend, len(os.sched_getaffinity(0)), wake, rounds, results)


def _samples_per_turn(n: int) -> int:
    return _SAMPLES_PER_TURN if n < _MANY_FLOWS else _SAMPLES_FOR_MANY_FLOWS


def _backend(switches: Mapping[str, Switch], builds: Mapping[str, SwitchBuild]) -> str:
    """Returns the backend's name. The simulator's own description includes its injected cost."""
    for name, switch in switches.items():
        if builds[name].enclave:
            return switch.appctl("probe/backend").strip() or select_backend().name
    return "none"


def _summarize(case: str, n: int, variant: str, samples: list[Trial]) -> Result:
    own, drained, cpu, transitions, crossings = zip(*samples, strict=True)
    # quantiles() needs two samples, so a single sample is repeated.
    low, middle, high = statistics.quantiles(own * 2 if len(own) == 1 else own, method="inclusive")
    return Result(
        case,
        n,
        variant,
        len(samples),
        middle,
        (low, high),
        statistics.median(drained),
        statistics.median(cpu),
        statistics.median_low(transitions),
        sum(crossings) / sum(transitions) if is_hot(variant) else None,
    )
