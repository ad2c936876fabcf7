"""Runs small programs that are given as data, and records the stacks that a compiler would give.

A program maps each function's name to its statements. A name is a call: of a function of the
program, or else of an ECall of `scripted.EDL` that takes one number.
"""

from itertools import count
from random import Random
from typing import NamedTuple

from callfold.store import Frame, Site, Stack
from callfold.store.trace.stacks import CodeLoop
from helpers.scripted import Script

PAUSE = "sleep"
_DEEPEST, _MOST_CALLS = 7, 1500


class Loop(NamedTuple):
    rounds: int
    body: list


class Switch(NamedTuple):
    """Runs its arms in turn, or at random if `run` is given a seed."""

    arms: list


class _Call(NamedTuple):
    name: str
    address: int
    loops: tuple
    arms: dict  # the arm that it lies in, by the address of each switch around it


def run(program, seed=None, results=()):
    """Runs `main`, and returns the trace. The ECalls return `results`, and then random bits."""
    results = iter(results)
    script, random, stacks, turns = Script(), Random(seed), {}, {}
    sites, bodies = _compile(program)

    def execute(body, above):
        for statement in body:
            if isinstance(statement, Loop):
                for _ in range(statement.rounds):
                    execute(statement.body, above)
            elif isinstance(statement, Switch):
                turn = next(turns.setdefault(id(statement), count()))
                turn = turn if seed is None else random.randrange(99)
                execute(statement.arms[turn % len(statement.arms)], above)
            elif len(script.calls) < _MOST_CALLS:
                call(statement.name, (*above, sites[statement.address]))

    def call(name, path):
        if name == PAUSE:
            script.wait(5000)
        elif name not in bodies:
            script.stack = stacks.setdefault(path, Stack(path))
            result = next(results, random.randrange(2))
            script.call(name, [random.randrange(3)], returns=result)
        elif len(path) < _DEEPEST:
            execute(bodies[name], path)

    execute(bodies["main"], ())
    return script.trace


def _compile(program):
    addresses, sites, bodies = count(1), {}, {}
    for function, body in program.items():
        entry, calls = next(addresses), []
        bodies[function] = _place(body, addresses, calls, (), {})
        for at, call in enumerate(calls):
            later = (
                other.address
                for other in calls[at + 1 :]
                if all(other.arms.get(switch, arm) == arm for switch, arm in call.arms.items())
            )
            frames = (Frame(function, "app.c", call.address),)
            sites[call.address] = Site(0, call.address, entry, frames, call.loops, frozenset(later))
    return sites, bodies


def _place(body, addresses, calls, loops, arms):
    placed = []
    for statement in body:
        at = next(addresses)
        if isinstance(statement, Loop):
            inner = _place(statement.body, addresses, calls, (*loops, CodeLoop(at, 0, at)), arms)
            placed.append(Loop(statement.rounds, inner))
        elif isinstance(statement, Switch):
            own = enumerate(statement.arms)
            placed.append(
                Switch([_place(arm, addresses, calls, loops, {**arms, at: n}) for n, arm in own])
            )
        else:
            calls.append(_Call(statement, at, loops, arms))
            placed.append(calls[-1])
    return placed
