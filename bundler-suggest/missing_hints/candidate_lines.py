"""Writes, for one ECall, the line of hints that states what a rewrite of it lacks.

A line is a question for the user. The trace must not contradict it, but cannot show it to be true.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import tomlkit

from callfold.edl import Field, Hints
from callfold.edl.hints.draft import guess_input_role
from callfold.edl.hints.effect_hints import split_piece
from callfold.store.plan.assumptions import AssumptionKind
from callfold.suggest.advice import UnfitError
from callfold.suggest.context import Context
from callfold.suggest.facts.call_facts import MOSTLY, OBSERVED
from callfold.suggest.facts.call_profile import CallProfile
from callfold.suggest.facts.contradictions import is_issued
from callfold.suggest.rewrites.defer import defer_needs, result_basis
from callfold.suggest.source import ANYTHING

_IDENTITY = "identity"


@dataclass(frozen=True, eq=False)
class HintLine:
    call: str
    settings: dict[str, Any]  # the keys of the call's table

    @property
    def text(self) -> str:
        return f"calls.{self.call} = {_inline(self.settings)}"

    @property
    def unrecorded(self) -> list[str]:
        """The pointers to which the line gives a buffer, whose contents the trace lacks."""
        return [p for p, role in self.settings.get("pointers", {}).items() if role != _IDENTITY]

    def without(self, key: str) -> "HintLine":
        return replace(self, settings={k: v for k, v in self.settings.items() if k != key})


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{key} = {_inline(each)}' for key, each in value.items())} }}"
    return str(tomlkit.item(value).as_string())


def line_for(
    context: Context, profile: CallProfile, bundled: Collection[str], fetched: Collection[str]
) -> HintLine | None:
    """Returns the line for an ECall, or None if it lacks nothing that one line could say.

    `bundled` has the calls for whose sake a bundle is off, and `fetched` those that a prefetch
    could run.
    """
    knowledge, name = context.knowledge, profile.name
    roles = {p.name: _role(context, profile, p) for p in _opaque_pointers(context, profile)}
    is_late = (knowledge.ocall_facts.hinted(ocall).is_late for ocall in knowledge.ocalls(name))
    if not (all(roles.values()) and all(is_late)):
        return None
    if knowledge.is_pure(name) or _may_be_getter(context, profile, fetched):
        settings = _getter_settings(context, name)
    elif result_basis(context, profile):
        settings = _deferred_settings(context, profile)
    elif name in bundled:
        settings = _bundled_settings(context, name)
    else:
        return None
    if roles:
        settings["pointers"] = roles
    return HintLine(name, settings) if settings else None


def _opaque_pointers(context: Context, profile: CallProfile) -> list[Field]:
    return [
        p
        for p in profile.signature.parameters
        if p.is_unchecked and (profile.name, p.name) not in context.knowledge.identities
        if sum(p.bits(call.arguments) != 0 for call in profile.calls) > MOSTLY * len(profile.calls)
    ]


def _role(context: Context, profile: CallProfile, pointer: Field) -> object:
    """Returns the pointer's likely role. Returns None if that may be an output, or has no size."""
    knowledge = context.knowledge
    if is_issued(profile, pointer.name, knowledge.profiles):
        return _IDENTITY
    derived = knowledge.derived(profile.name)
    use = derived.pointers.get(pointer.name) if derived else None
    is_input = not (use.writes or use.keeps) if use else pointer.type.startswith("const ")
    return guess_input_role(pointer, profile.signature) if is_input else None


def _may_be_getter(context: Context, profile: CallProfile, fetched: Collection[str]) -> bool:
    knowledge, derived = context.knowledge, context.knowledge.derived(profile.name)
    if profile.name in knowledge.hints.effects or not profile.function.has_outputs:
        return False
    if derived and any(write.state != ANYTHING for write in derived.writes):
        return False
    try:
        knowledge.observations.check_pure(profile)
    except UnfitError:
        return False
    # A call that creates something passes that check too, if no two of its inputs are equal.
    is_repeated = len({call.inputs() for call in profile.calls}) < len(profile.calls)
    return is_repeated or profile.name in fetched


def _effects(hints: Hints, name: str, *, writes: bool) -> dict[str, Any]:
    """Returns the widest effects, or nothing if the call has declared effects already.

    They name every piece of state in the hints. A new name would claim that the call has nothing
    to do with the calls that are declared.
    """
    if name in hints.effects:
        return {}
    pieces = (piece for each in hints.effects.values() for piece in each.reads | each.writes)
    names = sorted({split_piece(piece)[0] for piece in pieces}) or ["state"]
    return {"reads": names, "writes": names if writes else []}


def _getter_settings(context: Context, name: str) -> dict[str, Any]:
    knowledge, derived = context.knowledge, context.knowledge.derived(name)
    settings = {}
    if not derived or not derived.has_no_effects or derived.doubt or derived.varies:
        settings = _effects(knowledge.hints, name, writes=False)
    needs_heap = knowledge.needs_memory(name) or (derived and derived.allocates)
    if knowledge.hazards(name).harm or (needs_heap and name not in knowledge.hints.harmless):
        settings["harmless"] = True
    return settings


def _deferred_settings(context: Context, profile: CallProfile) -> dict[str, Any]:
    knowledge, name = context.knowledge, profile.name
    needs = {need.kind for need in defer_needs(context, profile)}
    settings = {}
    if knowledge.basis_of_moving(name) == OBSERVED or AssumptionKind.CONSTANT_RESULT in needs:
        settings = _effects(knowledge.hints, name, writes=True)
    if AssumptionKind.CONSTANT_RESULT in needs:
        settings["returns"] = min(profile.results)
    elif AssumptionKind.ALWAYS_RETURNS in needs or knowledge.needs_memory(name):
        settings["returns"] = True
    return settings


def _bundled_settings(context: Context, name: str) -> dict[str, Any]:
    knowledge, settings = context.knowledge, {}
    if knowledge.basis_of_moving(name) == OBSERVED:
        settings = _effects(knowledge.hints, name, writes=True)
    if knowledge.hazards(name).failure:
        settings["returns"] = True
    return settings
