"""The part of the derived effects that hints can say."""

from callfold.edl.hints.draft import SourceFindings
from callfold.edl.hints.effect_hints import Effects
from callfold.suggest.source.effects import ANYTHING, Derived, PointerUse, SourceEffects


def findings(effects: SourceEffects) -> SourceFindings:
    known = {name: call for name, call in effects.calls.items() if not call.unknown}
    return SourceFindings(
        effects={
            name: Effects(
                frozenset(access.state for access in call.reads),
                frozenset(access.state for access in call.writes),
                returns=call.constant,
                blocks=bool(call.blocks or call.may_spin),
                thread_bound=bool(call.thread_bound),
            )
            for name, call in known.items()
            if _is_only_state(call)
        },
        roles={
            name: {parameter: _role(use) for parameter, use in call.pointers.items()}
            for name, call in known.items()
        },
        harm={name: call.harm for name, call in known.items()},
        returning=frozenset(name for name, call in known.items() if not call.failure),
    )


def _is_only_state(call: Derived) -> bool:
    """Hints have no word for the rest, so declaring such a call would hide that."""
    states = {access.state for access in call.reads | call.writes}
    is_unsure = call.doubt or (call.allocates and not call.writes) or ANYTHING in states
    return not (call.varies or call.ocalls or call.writes_host or is_unsure)


def _role(use: PointerUse) -> str:
    if use.reads or use.writes:
        return "in" * use.reads + "out" * use.writes
    return "kept" if use.keeps else "identity"
