"""The study: every request, for every n, on every variant in turn."""

import os
import random
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import product

from callfold.ovs.build import SwitchBuild
from callfold.ovs.switch import Switch
from callfold.ovs.trials import CASES, Sample, Trials
from callfold.ovs.variants import is_hot
from callfold.toolchain import select_backend

SIZES = (1, 2, 4, 8, 16, 1000)
# A turn begins with one request more, which warms the caches and is checked, but not counted.
_TURN, _LONG_TURN, _LONG_FROM = 8, 2, 100


@dataclass(frozen=True)
class Result:
    """Medians, but for the quartiles and the fallback rate."""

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
    """The share of all transitions that crossed, if there is a hot channel."""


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
    """Run whole rounds for about `seconds`. With 0, each request is counted just once."""
    samples: dict[tuple[str, int, str], list[Sample]] = defaultdict(list)
    order = random.Random(0)
    with ExitStack() as stack:
        switches = {name: stack.enter_context(Switch(build)) for name, build in builds.items()}
        trials = {name: Trials(switch, stack, wake) for name, switch in switches.items()}
        backend = _backend(switches, builds)
        progress(f"measuring for about {seconds:g} s")
        start, rounds = time.monotonic(), 0
        while not rounds or (time.monotonic() - start) * (rounds + 1) / rounds < seconds:
            for case, n in product(CASES, sizes):
                turn = 1 if not seconds else _TURN if n < _LONG_FROM else _LONG_TURN
                for name in order.sample(list(builds), len(builds)):
                    trials[name].run(case, n, check=True)
                    for _ in range(turn):
                        samples[case, n, name].append(trials[name].run(case, n, check=False))
            rounds += 1
    results = [_summarize(*key, samples[key]) for key in product(CASES, sizes, builds)]
    return Study(backend, len(os.sched_getaffinity(0)), wake, rounds, results)


def _backend(switches: Mapping[str, Switch], builds: Mapping[str, SwitchBuild]) -> str:
    """The simulator says itself what it charges."""
    for name, switch in switches.items():
        if builds[name].enclave:
            return switch.appctl("probe/backend").strip() or select_backend().name
    return "none"


def _summarize(case: str, n: int, variant: str, samples: list[Sample]) -> Result:
    own, drained, cpu, transitions, crossings = zip(*samples, strict=True)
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
