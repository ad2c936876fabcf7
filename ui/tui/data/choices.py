"""Holds the suggestions and the user's decisions on them.

The data comes from the JSON that the commands `suggest` and `patch` print.
"""

import json
import re
from collections.abc import Hashable, Mapping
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
    """A suggestion, with whether it is on."""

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
    transitions: int  # what it adds to the saving of the suggestions that the planner turned on
    transitions_alone: int
    crossings: int
    predicted_ns: float
    enabled: bool
    needs: list[Need] = field(default_factory=list)
    is_approved: bool = False  # whether the planner, or since then the user, has turned it on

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
            transitions=data["transitions_saved"],
            transitions_alone=data["transitions_saved_alone"],
            crossings=data["crossings_saved"],
            predicted_ns=data["predicted_ns_saved"],
            needs=[Need(**need) for need in data.get("needs", ())],
            is_approved=data["enabled"],
        )

    @property
    def subject(self) -> Hashable:
        """What it is about. Unlike its id, that stays the same when the trace is planned again."""
        return self.kind, self.place, *self.calls

    @property
    def needs_vouching(self) -> bool:
        return any(not (need.vouched or need.optional) for need in self.needs)

    @property
    def is_unchecked(self) -> bool:
        """Whether this is a bundle whose source was not read. A patch for it will check that."""
        return self.kind == "bundle" and not (self.is_approved or self.needs)

    @property
    def needs_approval(self) -> bool:
        return self.needs_vouching or not (self.is_approved or self.is_unchecked)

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
        elif not self.needs_vouching:
            self.enabled = self.is_approved = True


@dataclass
class Choices:
    """All suggestions for a trace, with the planner's other findings."""

    advice: Json = field(default_factory=dict)  # the planner's JSON, with its plan and its notes
    ranked: list[Choice] = field(default_factory=list)  # the greatest predicted saving first
    declined: list[Json] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    plan: str = ""  # the planner's TOML; empty if the trace has no arguments
    # These are the ids of enabled rewrites that only a patch applies. The table does not list them.
    patch_only: set[int] = field(default_factory=set)

    @classmethod
    def of(cls, advice: Json) -> "Choices":
        choices = sorted(
            map(Choice.of, advice["suggestions"]),
            key=lambda choice: (-choice.predicted_ns, -choice.transitions, choice.id),
        )
        warnings = [*advice["contradictions"], *advice["notes"]]
        if advice["needs_runtime"]:
            warnings.append(
                "The enclave does not link the HotCall runtime, which all but memoize needs."
            )
        patch_only = {each["id"] for each in advice.get("patch_only", ()) if each["enabled"]}
        return cls(advice, choices, advice["declined"], warnings, advice["plan"], patch_only)

    @property
    def enabled(self) -> list[Choice]:
        return [choice for choice in self.ranked if choice.enabled]

    @property
    def worth_patching(self) -> set[int]:
        """The ids that are on. As in `callfold patch`, small savings give way to the others."""
        on = {choice.id for choice in self.enabled} | self.patch_only
        return on.difference(self.advice.get("too_small_to_patch", ())) or on

    @property
    def cost_ns(self) -> float:
        """The predicted time of all transitions, of which each suggestion saves a share."""
        return float(self.advice["predicted_ns"])

    @property
    def remaining(self) -> list[Json]:
        """What is left of each call when the plan runs as the planner made it, and why."""
        return list(self.advice.get("remaining", ()))

    def inherit(self, earlier: "Choices") -> None:
        """Repeats the user's decisions on an earlier plan. No approval covers a new assumption."""
        proposed = {each["id"]: each["enabled"] for each in earlier.advice.get("suggestions", ())}
        by_subject = {choice.subject: choice for choice in earlier.ranked}
        for choice in self.ranked:
            if not (old := by_subject.get(choice.subject)):
                continue
            vouched = {need.name for need in old.needs if need.vouched}
            for need in choice.needs:
                if need.name in vouched and not need.vouched:
                    choice.toggle_vouch(need)
            if old.enabled != proposed[old.id] or vouched:
                choice.enabled = old.enabled and not choice.needs_approval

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
