"""What replays have measured, from the JSON of `callfold replay`."""

import json
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

from callfold.ui.tui.data.choices import Choice, Json

# Two rounds give exact counts and a rough total. A single suggestion's small gain needs more.
ROUNDS_TO_COUNT, ROUNDS_TO_TIME = 2, 11


def rules_of(choice: Choice) -> Hashable:
    """Returns a key for all that decides how a suggestion runs. It outlasts a change of its id."""
    return choice.subject, json.dumps(choice.rewrite)


@dataclass(frozen=True)
class Replay:
    """One replay of some suggestions together."""

    backend: str
    plain: Json  # the variant without them
    folded: Json  # the variant with them
    saved: dict[Hashable, int | None]  # the transitions that each saved, by `rules_of` it
    remarks: list[str]

    @classmethod
    def of(cls, data: Json, chosen: Sequence[Choice], notes: Sequence[str]) -> "Replay":
        variants = {variant["name"]: variant for variant in data["variants"]}
        by_id = {each["id"]: each["transitions_saved"] for each in variants["plan"]["suggestions"]}
        saved = {rules_of(choice): by_id.get(choice.id) for choice in chosen}
        remarks = [*data["caveats"], *notes]
        return cls(data["backend"], variants["plain"], variants["plan"], saved, remarks)

    @property
    def setting(self) -> str:
        return f"Measured in {len(self.plain['samples_ns'])} runs on: {self.backend}"

    def is_of(self, chosen: Iterable[Choice]) -> bool:
        return self.saved.keys() == set(map(rules_of, chosen))

    @property
    def is_timed(self) -> bool:
        return bool(self.folded["folds"]) and self.folded["measured_ns_saved"] is not None

    @property
    def is_noise(self) -> bool:
        """Whether the confidence interval of the measured saving includes zero."""
        low, high = self.folded["measured_ns_saved_spread"]["interval"]
        return bool(low <= 0 <= high)
