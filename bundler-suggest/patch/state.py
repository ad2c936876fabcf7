"""The state of a walk through the code between the calls, on values that are expressions."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace

from callfold.edl import Signature
from callfold.suggest.patch import values
from callfold.suggest.patch.footprints import Footprint
from callfold.suggest.patch.functions import Function
from callfold.suggest.patch.nodes import BOOL, Variable
from callfold.suggest.patch.places import Place
from callfold.suggest.patch.values import FALSE, TRUE, Value

_MOST_PARTS = 100
Guard = tuple[Value, ...]  # tests that all hold
Held = dict[Variable, Value]


@dataclass(eq=False)
class Call:
    """An ECall that the code makes."""

    signature: Signature
    guard: Guard
    eid: Value
    arguments: dict[str, Value]
    result: Value
    before: Footprint  # of the code that runs before it
    # Where C leaves its order to the compiler, and whether compilers are known to differ there.
    unordered: tuple[str, bool] | None = None
    obstacle: str = ""  # why it cannot be made ahead, whatever its arguments are
    is_locked: bool = False  # under a lock that is taken between the calls

    @property
    def name(self) -> str:
        return self.signature.name


@dataclass(eq=False)
class Exit:
    """A way out of the code that skips the calls after it."""

    kind: str  # "break", "goto", "return" or "abort"
    guard: Guard
    where: str
    is_crash: bool = False  # an abort that no correct program reaches
    may_be_orderly: bool = False  # it is taken for a crash, but its code has an `exit` or the like

    @property
    def protects(self) -> bool:
        """Whether what follows may be read only once it is known that this was not taken."""
        return not self.is_crash or values.all_of(self.guard).is_host


@dataclass(eq=False)
class Frame:
    function: Function
    guard: Guard  # on entry
    returns: list[tuple[Guard, Value]] = field(default_factory=list)
    left: list[tuple[Guard, Held]] = field(default_factory=list)  # at each return

    def taken(self, guard: Guard) -> Value:
        return values.all_of(test for test in guard if test not in self.guard)


class State:
    def __init__(self, site: Function, written: set[Place], moving: set[Place]) -> None:
        """In a loop, an earlier round may have changed `written`, and the header `moving`."""
        self.moving = moving
        self.frames = [Frame(site, ())]
        self.guard: Guard | None = ()  # None where the code cannot be reached
        self.events: list[Call | Exit] = []
        self.done = Footprint(writes=set(written))  # its `ecalls` are those that are no events
        self._history: list[set[Place]] = []  # what each step of the walk wrote
        self.held: Held = {}
        self.inner: set[Variable] = set()
        self.escaped: set[Variable] = set()
        self.locks = 0

    @property
    def function(self) -> Function:
        return self.frames[-1].function

    def branch(self, test: Value, then: Callable[[], Value], other: Callable[[], Value]) -> Value:
        """Walks both ways, and merges what they leave."""
        test = values.assuming(test, self.guard or ())
        if test.kind == "constant" or self.guard is None:
            return (other if test == FALSE else then)()
        start, held = self.guard, self.held
        outcomes = []
        for condition, way in ((test, then), (values.negated(test), other)):
            added = tuple(each for each in values.conjuncts(condition) if each not in start)
            self.guard, self.held = start + added, dict(held)
            value = way()
            outcomes.append((value, self.guard, self.held, self.guard == start + added))
        (a, guard_a, held_a, is_whole_a), (b, guard_b, held_b, is_whole_b) = outcomes
        if guard_a is None or guard_b is None:
            self.guard, self.held = (guard_b, held_b) if guard_a is None else (guard_a, held_a)
            return b if guard_a is None else a
        rests = (values.all_of(t for t in g if t not in start) for g in (guard_a, guard_b))
        reached = TRUE if is_whole_a and is_whole_b else values.either(*rests)
        self.guard = start + values.conjuncts(reached)
        self.held = self.merged(test, held_a, held_b)
        return values.choice(test, a, b)

    def merged(self, test: Value, a: Held, b: Held) -> Held:
        def value(held: Held, variable: Variable) -> Value:
            why = f"`{variable.name}` is set on only some paths"
            return held.get(variable) or values.unknown(why, variable.type)

        return {v: a[v] if a.get(v) is b.get(v) else values.choice(test, value(a, v), value(b, v))
                for v in a | b}  # fmt: skip

    def settled(self, value: Value) -> Value:
        """Without the choices that the way here has made."""
        while value.kind == "choice" and self.guard:
            test, then, otherwise = value.parts
            if set(values.conjuncts(test)) <= set(self.guard):
                value = then
            elif set(values.conjuncts(values.negated(test))) <= set(self.guard):
                value = otherwise
            else:
                break
        return value

    def load(self, target: Value) -> Value:
        """The value of an object, as the program would read it here."""
        ctype, variable, place = target.type, target.variable, target.place
        if ctype.kind == "array":
            return target
        if ctype.is_shared or variable in self.escaped:
            return values.unknown(f"`{target}` may change at any time", ctype)
        if variable in self.held and place:
            others = {each for each in self.done.writes if not each.is_same(place)}
            if variable in self.inner or not any(map(place.may_overlap, others)):
                held = self.settled(self.held[variable])
                why = f"`{target}` takes too long an expression to work out ahead"
                return held if held.size <= _MOST_PARTS else values.unknown(why, ctype, [held])
        if target.kind == "inner" and variable and variable.is_global:
            self.done.reads.update(_places(target))
            return self._dated(target, _places(target))
        if not target.is_host:
            self.done.reads.update(_places(target))
            used = [
                f"it depends on the result of {result.text}, "
                "which the program uses between the calls"
                for result in target.results
            ]
            return values.unknown(min(used, default=target.obstacle), ctype, [target])
        places = _places(target)
        self.done.reads.update(places)
        return self.checked(target, places)

    def checked(self, value: Value, places: list[Place]) -> Value:
        """`value`, which was read from `places`, if nothing wrote to them since the start."""
        value = self._dated(value, places)
        writes = sorted(self.done.writes, key=lambda place: (place.name, place.alias))
        for place in places:
            if any(map(place.is_same, writes)):
                why = f"{place.name} changes between the calls"
                if place.kind == "variable":
                    return values.unknown(why, value.type)
                return replace(value, risk=(why, True))
        for write in writes:
            if hit := [place for place in places if write.may_overlap(place)]:
                why = f"`{value}` may be aliased by {write.name}, which changes between the calls"
                # A local variable's address is taken for a reason.
                return replace(value, risk=(why, any(place.is_local for place in hit)))
        return value

    def _dated(self, value: Value, places: list[Place]) -> Value:
        """Reads with a write between them are not equal, so no test of one decides the other."""
        hits = (any(w.may_overlap(p) for w in step for p in places) for step in self._history)
        return replace(value, version=sum(hits))

    def store(self, target: Value, value: Value, fallback: Place) -> None:
        variable = target.variable
        if variable and variable.type.is_scalar and not variable.is_global:
            self.held[variable] = values.converted(value, variable.type)
            if variable not in self.inner and target.place:
                self.wrote([target.place])
            if variable not in self.inner:
                self.escape(value)
            return
        self.escape(value)
        if target.obstacle:
            self.escape(target)
        places = _places(target)
        is_variable = bool(places) and places[-1].kind == "variable"
        self.wrote([places[-1] if is_variable else places[0] if places else fallback])

    def wrote(self, places: Collection[Place]) -> None:
        self.done.writes.update(places)
        self._history.append(set(places))

    def escape(self, value: Value) -> None:
        """Gives up on the variables whose addresses it holds."""
        for part in value.walk():
            if (part.kind, part.text) == ("unary", "&") and part.parts[0].variable:
                self.lose(part.parts[0].variable)

    def lose(self, variable: Variable) -> None:
        if variable.type.is_scalar and not variable.is_global and variable not in self.escaped:
            self.escaped.add(variable)
            self.escape(self.held.get(variable, FALSE))

    def blur(self, footprint: Footprint, why: str, where: str) -> None:
        """Takes in code that is not walked. Where that may end the program, it mostly holds an
        assertion, or runs out of memory."""
        if footprint.aborts and self.guard is not None:
            guard = (*self.guard, values.unknown(why, BOOL))
            end = Exit("abort", guard, where, is_crash=True, may_be_orderly=footprint.exits)
            self.events.append(end)
        self.done.add(footprint)
        self.wrote(footprint.writes)
        written = {place.key for place in footprint.writes}
        for variable in self.held:
            if variable.key in written:
                self.held[variable] = values.unknown(why, variable.type)


def _places(target: Value) -> list[Place]:
    """From the object outwards."""
    places = [each.place for each in _containers(target) if each.place]
    if target.kind == "member" and target.type.is_scalar:
        return [place.narrowed(places[0]) for place in places]
    return places


def _containers(target: Value) -> list[Value]:
    """An object, and those that it is a part of."""
    base = target.parts[0] if target.parts else None
    is_part = base and (
        target.text.startswith(".") or (target.kind == "index" and base.type.kind == "array")
    )
    return [target, *(_containers(base) if base and is_part else [])]
