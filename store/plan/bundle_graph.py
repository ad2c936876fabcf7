"""Works out which steps of a bundle its graph runs ahead of the program, as a patch would."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

from callfold.store.plan.plan import (
    CREATING,
    MAKING,
    Bundle,
    CallStep,
    If,
    Patching,
    Step,
    Test,
    first_loop,
    walk,
)

BATCH = 4096  # the most rounds that one transition runs, as in hotcall_engine.h


@dataclass(frozen=True, eq=False)
class BundleGraph:
    """The call steps of a bundle that its graph runs ahead of the program."""

    bundle: Bundle
    steps: tuple[CallStep, ...]  # in the order in which they run
    asked: frozenset[CallStep]  # the steps whose answers go to caches; all other steps are made

    @property
    def makes_calls(self) -> bool:
        return self.bundle.form in (MAKING, CREATING)

    @cached_property
    def tests(self) -> dict[CallStep, Test]:
        """Maps each conditionally asked getter to its test of an earlier getter's result."""
        labels = {step.label for step in self.asked}
        return {
            step: branch.test
            for branch in walk(self.bundle.steps)
            if isinstance(branch, If) and branch.test and branch.test.step in labels
            for step in call_steps(branch.body)
            if step in self.asked
        }

    @cached_property
    def depends_on_results(self) -> bool:
        """Whether a result of one step decides if a later step runs, or with which arguments."""
        labels = {step.label for step in self.steps}
        sources = (source for step in self.steps for source in step.arguments.values())
        return bool(self.tests) or any(source.step in labels for source in sources)


def asked_getters(bundle: Bundle, patching: Patching) -> list[str]:
    """Returns the getters that the bundle's graph asks. A graph of the form `making` asks none."""
    if bundle.form == MAKING:
        return []
    return [name for name in bundle.ask if name in patching.getters]


def undone_calls(bundle: Bundle, patching: Patching) -> list[str]:
    """Returns the calls that create handles ahead, and are undone if a handle goes unused."""
    if bundle.form != CREATING:
        return []
    return [name for name in bundle.make if name in patching.undo]


def graph_of(bundle: Bundle, patching: Patching) -> BundleGraph:
    """Returns the graph of the bundle's first loop, or of its sequence if it has no loop.

    If the patcher has not seen the bundle's source, this assumes the best case, in which the graph
    makes every call of the loop.
    """
    loop = first_loop(bundle)
    steps = call_steps(loop.body if loop else bundle.steps)
    getters = asked_getters(bundle, patching)
    if bundle.form != MAKING:
        moved = {*getters, *undone_calls(bundle, patching)}
        steps = [step for step in steps if step.call in moved]
    elif bundle.make and not loop:
        steps = list(takewhile(lambda step: step.call in bundle.make, steps))
    return BundleGraph(
        bundle, tuple(steps), frozenset(step for step in steps if step.call in getters)
    )


def call_steps(steps: Sequence[Step]) -> list[CallStep]:
    return [step for step in walk(steps) if isinstance(step, CallStep)]
