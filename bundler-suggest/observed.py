"""What the trace alone suggests about effects. Equal results never prove that there are none."""

from collections.abc import Iterable, Mapping
from functools import cache

from callfold.analyzer.repeats import Repeat
from callfold.edl import Layout, Signature
from callfold.store import Memo, Plan
from callfold.store.plan_caches import Invalidator
from callfold.store.plan_interface import is_number
from callfold.store.prediction import predict
from callfold.store.recorded import Recorded
from callfold.suggest.advice import UnfitError
from callfold.suggest.declared import keyed
from callfold.suggest.habits import Habit

_STATUS_CODES = {0, 1, -1}


class Observations:
    def __init__(
        self,
        recorded: Recorded,
        layout: Layout,
        habits: Mapping[str, Habit],
        repeats: Iterable[Repeat],
    ) -> None:
        self._recorded, self._layout, self._habits = recorded, layout, habits
        self._repeats = {repeat.function.name: repeat for repeat in repeats}
        self._changes = {
            by.call: name for name, r in self._repeats.items() for by in r.invalidators or ()
        }
        self._objection = cache(self._find_objection)
        self._guesses = cache(self._guess)

    def check_pure(self, habit: Habit) -> None:
        if reason := self._objection(habit.name):
            raise UnfitError(reason)

    def invalidators(self, writer: Signature, reader: Signature) -> list[Invalidator]:
        return [by for by in self._guesses(reader.name) if by.call == writer.name]

    def _find_objection(self, name: str) -> str:
        habit, repeat = self._habits[name], self._repeats.get(name)
        if not habit.fills_buffers and len(habit.results) == 1 and habit.results <= _STATUS_CODES:
            return "it only looks pure: a call with effects also gives the same status each time"
        if habit.function.creates_handle:
            return "it has effects: it creates a handle"
        if repeat and repeat.invalidators is None:
            return "its result changes with no other call in between"
        if name in self._changes:
            return f"it may have effects: the result of {self._changes[name]} changes after it"
        same, changed = self._agreement(habit)
        on_its_object = [
            self._keyed(w, habit.signature) for w in self._layout.ecalls if w.name != name
        ]
        if changed > same and self._goes_stale(name, [by for by in on_its_object if by.key]):
            return "it gives another result each time that it is asked the same"
        return ""

    def _agreement(self, habit: Habit) -> tuple[int, int]:
        latest: dict[object, object] = {}
        counts = [0, 0]
        for call in habit.calls:
            key = call.function, call.inputs()
            if key in latest:
                counts[latest[key] != call.outputs()] += 1
            latest[key] = call.outputs()
        return counts[0], counts[1]

    def _guess(self, name: str) -> list[Invalidator]:
        """Nothing speaks for a call that never came between two equal results. One that names
        the same object is taken to change just that one, or, if it looks pure too, nothing."""
        reader, repeat = self._layout.by_name[name], self._repeats.get(name)
        culprits = (repeat.invalidators or ()) if repeat else ()
        hints = self._habits[name].function.enclave.hints
        guesses: list[Invalidator] = []
        for writer in self._layout.ecalls:
            habit = self._habits.get(writer.name)
            by = self._keyed(writer, reader) if habit else Invalidator(writer.name)
            said_to_write = writer.name in hints.effects and hints.effects[writer.name].writes
            gives = habit and (writer.result or habit.fills_buffers)
            if by.key:
                innocent = bool(gives and not self._objection(writer.name))
            else:
                innocent = bool(repeat and writer.name in repeat.harmless)
            if seen := [rule for rule in culprits if rule.call == writer.name]:
                guesses += (
                    keyed(writer, reader, zip(r.compared, r.own, strict=True)) for r in seen
                )
            elif writer.name != name and (said_to_write or not innocent):
                guesses.append(by)
        if self._goes_stale(name, guesses):
            return [Invalidator(by.call) for by in guesses]
        return guesses

    def _keyed(self, writer: Signature, reader: Signature) -> Invalidator:
        own = {(p.name, p.type) for p in writer.parameters if is_number(p)}
        shared = [p.name for p in reader.parameters if is_number(p) and (p.name, p.type) in own]
        return Invalidator(writer.name, tuple((name, name) for name in shared))

    def _goes_stale(self, name: str, invalidators: list[Invalidator]) -> bool:
        memo = Memo(call=name, entries=1 << 24, invalidated_by=tuple(invalidators))
        pointers = frozenset((name, p.name) for p in self._layout.by_name[name].parameters)
        plan = Plan(self._layout.digest, (memo,), self._layout, pointers)
        return bool(predict(self._recorded, plan).stale)
