"""Finds the OCalls whose results the enclave never looks at, such as the count of a print.

A result is followed from the proxy's `retval` through copies, and out of each wrapper that only
returns it. Any other use counts, and so does any call that cannot be seen.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from callfold.suggest.source.ir.operations import Op, Routine, Symbol, Variable
from callfold.suggest.source.libraries.library_table import MODELS, model_of
from callfold.suggest.source.link.reach import pointed_to

_LIBRARY_OCALLS = tuple({model.ocalls for model in MODELS.values() if model.ocalls})


def unused_results(routines: Sequence[Routine], entries: Iterable[Symbol]) -> frozenset[str]:
    """Returns the OCalls whose first argument, if it is a `retval`, receives nothing that is used.

    `routines` must still have their paths to `abort`, on which a result may be printed."""
    pointers = pointed_to(routines)
    named = {op.detail for routine in routines for op in routine.calls if op.detail}.union(pointers)
    if any(routine.is_unknown for routine in routines) or not all(map(_is_known, named)):
        return frozenset()
    uses = _Uses(routines, [*pointers, *entries])
    ocalls = (symbol.name for symbol in named if symbol.leaves_side)
    return frozenset(n for n in ocalls if not n.startswith(_LIBRARY_OCALLS) and uses.ignores(n))


def _is_known(symbol: Symbol) -> bool:
    return bool(symbol.definitions or symbol.leaves_side or symbol.is_pure or model_of(symbol.name))


class _Uses:
    def __init__(self, routines: Sequence[Routine], exposed: Iterable[Symbol]) -> None:
        """The callers of the `exposed` functions cannot be listed."""
        self._calls: dict[str | Routine, list[Op]] = defaultdict(list)  # by proxy or definition
        for op in (op for routine in routines for op in routine.calls if op.detail):
            for callee in _callees(op.detail):
                self._calls[callee].append(op)
        self._exposed = {callee for symbol in exposed for callee in _callees(symbol)}

    def ignores(self, ocall: str) -> bool:
        calls = self._calls[ocall]
        return ocall not in self._exposed and all(map(self._drops_retval, calls))

    def _drops_retval(self, call: Op) -> bool:
        """Returns whether the proxy's first argument is null, or a local that nothing examines."""
        routine = call.routine
        if not call.args:
            return False
        retval = call.args[0]
        if routine.constants.get(retval) == 0:
            return True
        variable = routine.addresses.get(retval)
        if not isinstance(variable, Variable) or variable.is_global:
            return False
        loaded = []
        for op in (op for op in routine.ops if retval in op.args):
            is_same_proxy = op.kind == "call" and op.detail is call.detail
            if retval in op.args[1:] or not (op.kind in ("load", "store") or is_same_proxy):
                return False
            loaded += [op.out] if op.kind == "load" else []
        return self._are_dropped(routine, loaded, set())

    def _are_dropped(self, routine: Routine, registers: Iterable[int], seen: set[Routine]) -> bool:
        """Returns whether these values are only copied, or returned to callers that drop them."""
        held = set(registers)
        while (
            more := {op.out for op in routine.ops if op.kind == "copy" and op.args[0] in held}
            - held
        ):
            held |= more
        if any(op.kind != "copy" and held.intersection(op.args) for op in routine.ops):
            return False
        if any(block.condition in held for block in routine.blocks):
            return False
        if held.isdisjoint(routine.results) or routine in seen:
            return True
        seen.add(routine)
        return routine not in self._exposed and all(
            self._are_dropped(call.routine, call.results, seen) for call in self._calls[routine]
        )


def _callees(symbol: Symbol) -> list[str | Routine]:
    return [symbol.name] if symbol.leaves_side else [*symbol.definitions]
