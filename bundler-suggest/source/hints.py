"""The part of the derived effects that hints can say."""

from callfold.edl.draft import Findings
from callfold.edl.effects import Effects
from callfold.suggest.source.effects import ANYTHING, Derived, PointerUse, SourceEffects


def findings(effects: SourceEffects) -> Findings:
    known = {name: call for name, call in effects.calls.items() if not call.unknown}
    return Findings(
        effects={
            name: Effects(
                frozenset(access.state for access in call.reads),
                frozenset(access.state for access in call.writes),
                returns=call.constant,
                blocks=bool(call.blocks),
                thread_bound=bool(call.thread_bound),
            )
            for name, call in known.items()
            if _is_only_state(call)
        },
        roles={
            name: {parameter: _role(use) for parameter, use in call.pointers.items()}
            for name, call in known.items()
        },
    )


def _is_only_state(call: Derived) -> bool:
    """Hints have no word for the rest, so declaring such a call would make it look harmless."""
    states = {access.state for access in call.reads | call.writes}
    return not (call.varies or call.ocalls or call.writes_host or ANYTHING in states)


def _role(use: PointerUse) -> str:
    if use.reads or use.writes:
        return "in" * use.reads + "out" * use.writes
    return "kept" if use.keeps else "identity"
