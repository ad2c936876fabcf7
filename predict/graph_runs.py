"""Splits the instances of bundles into runs of their graphs, each with the calls that it covers."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from callfold.predict.coverage import Instance, Position
from callfold.store.plan.bundle_graph import BATCH, BundleGraph, call_steps, graph_of
from callfold.store.plan.plan import (
    Bundle,
    CallStep,
    Patching,
    first_loop,
)
from callfold.store.trace.calls import Call

Round = dict[CallStep, Call]  # the calls of one round, by the step that each matched


@dataclass(frozen=True, eq=False)
class GraphRun:
    """The recorded calls of one execution of a bundle's loop or sequence.

    If the graph makes calls, a loop of more than BATCH rounds is split into several runs.
    """

    graph: BundleGraph
    calls: list[Call]  # every call in order, including those that the graph leaves to the program
    rounds: list[Round]  # only the calls that the graph runs ahead of the program

    @cached_property
    def made(self) -> list[Call]:
        """The calls that the graph makes rather than asks, whose answers wait for the program."""
        asked = self.graph.asked
        return [call for each in self.rounds for step, call in each.items() if step not in asked]


def graph_runs_of(instances: Iterable[Instance], patching: Patching) -> list[GraphRun]:
    graphs: dict[Bundle, BundleGraph] = {}
    graph_runs: list[GraphRun] = []
    for instance in instances:
        if instance.bundle not in graphs:
            graphs[instance.bundle] = graph_of(instance.bundle, patching)
        graph_runs += _runs_of_instance(graphs[instance.bundle], instance)
    return graph_runs


def _runs_of_instance(graph: BundleGraph, instance: Instance) -> Iterator[GraphRun]:
    """Yields the runs of one instance. A graph that makes calls runs once for each batch."""
    loop, ahead = first_loop(graph.bundle), set(graph.steps)
    rounds = _rounds(instance, call_steps(loop.body) if loop else graph.steps)
    size = BATCH if graph.makes_calls else max(len(rounds), 1)
    for start in range(0, len(rounds), size):
        batch = rounds[start : start + size]
        moved = [{step: call for step, call in each.items() if step in ahead} for each in batch]
        if any(moved):
            yield GraphRun(graph, [call for each in batch for call in each.values()], moved)


def _rounds(instance: Instance, steps: Sequence[CallStep]) -> list[Round]:
    """Groups the calls of these steps into rounds. Each round of an inner loop counts as one."""
    order = {step: n for n, step in enumerate(steps)}
    rounds: list[Round] = []
    last: Position | None = None
    for call, position in zip(instance.calls, instance.positions, strict=True):
        if position.step in order:
            if not last or last.round != position.round or order[last.step] >= order[position.step]:
                rounds.append({})
            rounds[-1][position.step] = call
            last = position
    return rounds
