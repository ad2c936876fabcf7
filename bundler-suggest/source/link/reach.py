"""All the code that a function could run, judging by names alone and not by where pointers go."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from callfold.suggest.source.ir.operations import Op, Routine, Symbol, Variable


@dataclass
class Reach:
    routines: list[Routine] = field(default_factory=list)
    externals: dict[Symbol, Op] = field(default_factory=dict)  # each with a place that names it
    variables: dict[Variable, Op] = field(default_factory=dict)


def reachable(symbols: Iterable[Symbol]) -> Reach:
    """Follows every function and global that is named, whether it is called or only pointed to."""
    reach = Reach([routine for symbol in symbols for routine in symbol.definitions])
    seen = set(reach.routines)
    for routine in reach.routines:
        named: list[tuple[Variable | Symbol, Op]] = [
            (op.detail, op) for op in routine.calls if op.detail
        ]
        named += ((each, routine.start()) for each in routine.addresses.values())
        for each, op in named:
            if isinstance(each, Symbol) and not each.definitions:
                reach.externals.setdefault(each, op)
            elif isinstance(each, Variable) and each.is_global:
                reach.variables.setdefault(each, op)
            inner = each.definitions if isinstance(each, Symbol) else each.initializers
            reach.routines += (other for other in inner if other not in seen)
            seen.update(inner)
    return reach


def pointed_to(routines: Iterable[Routine]) -> list[Symbol]:
    """Returns the functions whose address is used for something else than a call."""
    found: list[Symbol] = []
    for routine in routines:
        used = {arg for op in routine.ops for arg in op.args}
        named = (each for register, each in routine.addresses.items() if register in used)
        found += (each for each in named if isinstance(each, Symbol))
    return list(dict.fromkeys(found))
