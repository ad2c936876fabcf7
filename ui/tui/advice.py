"""The suggestions as the user has set them, from the JSON of `suggest` and of `replay`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from callfold.store import Frame

Json = Mapping[str, Any]
_SUGGESTION = re.compile(r"^\[\[suggestion]]\nid = (\d+)(?:\n.+)*", re.MULTILINE)


@dataclass
class Choice:
    id: int
    kind: str
    place: Frame
    calls: list[str]
    basis: str
    applied_by: str
    summary: str
    explanation: str
    assumes: list[str]
    rewrite: Json | None  # its keys in the plan, if there is one
    transitions: int
    crossings: int
    predicted_ns: float
    enabled: bool
    replayed: Json | None = None  # the variant that has it alone

    @classmethod
    def of(cls, data: Json) -> "Choice":
        same = ("id", "kind", "calls", "basis", "applied_by", "summary", "explanation", "assumes")
        return cls(
            **{key: data[key] for key in (*same, "rewrite", "enabled")},
            place=Frame(data["function"], data["file"], data["line"]),
            transitions=data["gain"]["transitions_saved"],
            crossings=data["crossings_saved"],
            predicted_ns=data["gain"]["predicted_ns_saved"],
        )


@dataclass
class Advice:
    choices: list[Choice]  # the greatest predicted gain first
    declined: list[Json]
    warnings: list[str]
    plan: str  # as the planner wrote it; empty if the trace has no arguments
    replay: Json | None = None  # the latest
    replayed_ids: set[int] = field(default_factory=set)
    vouched: set[int] = field(default_factory=set)  # the bundles that have the user's yes

    @classmethod
    def of(cls, data: Json, plan: str) -> "Advice":
        choices = sorted(map(Choice.of, data["suggestions"]), key=lambda c: -c.predicted_ns)
        lack = "The enclave does not link the HotCall runtime, which all but memoize needs."
        warnings = [*data["contradictions"], *data["notes"], *[lack] * data["needs_runtime"]]
        return cls(choices, data["declined"], warnings, plan)

    @property
    def enabled_ids(self) -> set[int]:
        return {choice.id for choice in self.choices if choice.enabled}

    def chosen_plan(self) -> str:
        """By the planner's own layout, since a TOML parser would hold up the keys for a second."""

        def edited(table: re.Match[str]) -> str:
            number = int(table[1])
            keys = [key for key in table[0].split("\n") if not key.startswith("enabled =")]
            keys.insert(3, f"enabled = {str(number in self.enabled_ids).lower()}")
            if number in self.vouched:
                keys = [*(key for key in keys if not key.startswith("reorder =")), "reorder = true"]
            return "\n".join(keys)

        return _SUGGESTION.sub(edited, self.plan)

    def take_replay(self, replay: Json, ids: set[int]) -> None:
        self.replay, self.replayed_ids = replay, ids
        alone = {
            v["suggestions"][0]["id"]: v for v in replay["variants"] if len(v["suggestions"]) == 1
        }
        named = {variant["name"]: variant for variant in replay["variants"]}
        for choice in self.choices:
            if choice.id in ids:
                choice.replayed = named.get(f"{choice.id} {choice.kind}") or alone.get(choice.id)
