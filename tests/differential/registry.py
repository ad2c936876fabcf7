"""The kinds of feature. To add one, write a function in `features/` under one of these decorators.

    @scene(chance)        f(block)        host code that is worth folding; each makes one part
    @ecall_twist(chance)  f(part, ecall)  changes some of the random ECalls of one part
    @interlude(chance)    f(block)        host code between the calls in one part's loop
    @part_twist(chance)   f(part)         adds code before and after one part
    @context(chance)      f(block, part)  runs one part somewhere else: in a handler, in a child
    @setting(chance)      f(program)      changes the whole program, before the parts are written
    @linkage(chance)      f(program)      says how the host is linked
    @ending(chance)       f(block)        ends `main`

`chance` is the share of seeds that draw the feature. A part has at most one context, and a program
at most one linkage and one ending.

A program has a feature at most once, so its C names need only differ from those of the other
features. Its code must be valid as C and as C++ on the host, have no undefined behaviour on any
input, and give the same output on every schedule, whichever features it meets.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial


@dataclass(frozen=True)
class Feature:
    name: str
    kind: str
    chance: float
    write: Callable
    needs_simulator: bool


FEATURES: dict[str, Feature] = {}


def _decorator(kind, chance, *, needs_simulator=False):
    def register(write):
        assert write.__name__ not in FEATURES, f"two features are called {write.__name__}"
        FEATURES[write.__name__] = Feature(write.__name__, kind, chance, write, needs_simulator)
        return write

    return register


scene = partial(_decorator, "scene")
ecall_twist = partial(_decorator, "ecall_twist")
interlude = partial(_decorator, "interlude")
part_twist = partial(_decorator, "part_twist")
context = partial(_decorator, "context")
setting = partial(_decorator, "setting")
linkage = partial(_decorator, "linkage")
ending = partial(_decorator, "ending")
