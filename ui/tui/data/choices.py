"""Holds the suggestions and the user's decisions on them.

The data comes from the JSON that the commands `suggest`, `replay` and `patch` print.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from callfold.store import Frame

Json = Mapping[str, Any]
_SUGGESTION = re.compile(r"^\[\[suggestion]]\nid = (\d+)(?:\n.+)*", re.MULTILINE)


@dataclass
class Need:
    """An assumption that a suggestion needs the user to vouch for."""

    name: str
    meaning: str
    why: str
    optional: bool
    vouched: bool


@dataclass
class Choice:
    """A suggestion, with whether it is on and what a replay measured for it."""

    id: int
    kind: str
    place: Frame
    calls: list[str]
    basis: str
    applied_by: str
    summary: str
    explanation: str
    assumes: list[str]
    rewrite: Json | None  # its table in the plan, or None if there is no plan
    transitions: int
    crossings: int
    predicted_ns: float
    enabled: bool
    replayed: Json | None = None  # the replay's variant with only this suggestion
    needs: list[Need] = field(default_factory=list)

    @classmethod
    def of(cls, data: Json) -> "Choice":
        copied_keys = (
            "id",
            "kind",
            "calls",
            "basis",
            "applied_by",
            "summary",
            "explanation",
            "assumes",
        )
        return cls(
            **{key: data[key] for key in (*copied_keys, "rewrite", "enabled")},
            place=Frame(data["function"], data["file"], data["line"]),
            transitions=data["gain"]["transitions_saved"],
            crossings=data["crossings_saved"],
            predicted_ns=data["gain"]["predicted_ns_saved"],
            needs=[Need(**need) for need in data.get("needs", ())],
        )

    @property
    def needs_approval(self) -> bool:
        return any(not (need.vouched or need.optional) for need in self.needs)

    def toggle_vouch(self, need: Need) -> None:
        """Vouches for an assumption, or withdraws that.

        Vouching for the last required assumption turns the suggestion on, and withdrawing any
        required one turns it off.
        """
        need.vouched = not need.vouched
        if need.optional:
            return
        if not need.vouched:
            self.enabled = False
        elif not self.needs_approval:
            self.enabled = True


@dataclass
class Choices:
    """All suggestions for a trace, with the planner's other findings and the latest replay."""

    ranked: list[Choice]  # the greatest predicted gain first
    declined: list[Json]
    warnings: list[str]
    plan: str  # the planner's TOML; empty if the trace has no arguments
    # These are the ids of enabled rewrites that only a patch applies. The table does not list them.
    patch_only: set[int] = field(default_factory=set)
    replay: Json | None = None  # the JSON of the latest replay
    replayed_ids: set[int] = field(default_factory=set)

    @classmethod
    def of(cls, data: Json, plan: str) -> "Choices":
        choices = sorted(map(Choice.of, data["suggestions"]), key=lambda c: -c.predicted_ns)
        warnings = [*data["contradictions"], *data["notes"]]
        if data["needs_runtime"]:
            warnings.append(
                "The enclave does not link the HotCall runtime, which all but memoize needs."
            )
        patch_only = {each["id"] for each in data.get("patch_only", ()) if each["enabled"]}
        return cls(choices, data["declined"], warnings, plan, patch_only)

    @property
    def enabled_ids(self) -> set[int]:
        return {choice.id for choice in self.ranked if choice.enabled}

    def chosen_plan(self) -> str:
        """Returns the plan's TOML with the user's `enabled` and `vouched` values.

        This edits the text line by line, and so relies on how the planner lays it out. A TOML
        parser would block the keys for a second.
        """

        def edited(table: re.Match[str]) -> str:
            choice = by_id[int(table[1])]
            keys = [k for k in table[0].split("\n") if not k.startswith(("enabled =", "vouched ="))]
            keys.insert(3, f"enabled = {json.dumps(choice.enabled)}")
            if choice.needs:
                keys.append(f"vouched = {json.dumps([n.name for n in choice.needs if n.vouched])}")
            return "\n".join(keys)

        by_id = {choice.id: choice for choice in self.ranked}
        return _SUGGESTION.sub(edited, self.plan)

    def take_patch(self, outcomes: list[Json]) -> None:
        """Replaces the planner's assumptions with those that `callfold patch` reported."""
        found = {each["id"]: each["needs"] for each in outcomes if each.get("needs")}
        for choice in self.ranked:
            if choice.id in found:
                choice.needs = [Need(**need) for need in found[choice.id]]

    def take_replay(self, replay: Json, ids: set[int]) -> None:
        """Stores a replay of the suggestions `ids`, and gives each its own variant's result."""
        self.replay, self.replayed_ids = replay, ids
        alone = {
            v["suggestions"][0]["id"]: v for v in replay["variants"] if len(v["suggestions"]) == 1
        }
        named = {variant["name"]: variant for variant in replay["variants"]}
        for choice in self.ranked:
            if choice.id in ids:
                choice.replayed = named.get(f"{choice.id} {choice.kind}") or alone.get(choice.id)
