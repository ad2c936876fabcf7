"""The state of a walk: a symbolic execution of one round of a loop, or of a sequence.

The walk follows both sides of each branch. It keeps the *guard*, the tests that hold on the current
path, and a symbolic value for each local scalar. It keeps no values for other memory, only the set
of regions written. So a load from memory gives the expression itself, such as `p->id`, marked with
a risk if a write may have changed it since the start.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import NamedTuple

from clang.cindex import Cursor

from callfold.edl import Signature
from callfold.suggest.patch.analyze import symbolic_values
from callfold.suggest.patch.analyze.footprints import Footprint
from callfold.suggest.patch.analyze.loop_parts import Loop
from callfold.suggest.patch.analyze.memory_regions import Region
from callfold.suggest.patch.analyze.symbolic_values import FALSE, TRUE, Risk, Value
from callfold.suggest.patch.parse.host_function import HostFunction
from callfold.suggest.patch.parse.syntax_tree import BOOL, HostVariable

_MAX_PARTS = 100  # a variable whose expression has more nodes than this counts as unknown
Guard = tuple[Value, ...]  # tests that all hold
Variables = dict[HostVariable, Value]


class UnspecifiedOrder(NamedTuple):
    """An expression with several ECalls, whose order C leaves to the compiler."""

    where: str
    compilers_differ: bool  # compilers are known to differ here, as on a call's arguments


@dataclass(eq=False)
class WalkedCall:
    """An ECall that the code makes."""

    signature: Signature
    proxy: Cursor
    guard: Guard
    eid: Value
    arguments: dict[str, Value]
    result: Value
    before: Footprint  # what the code before the call may have done
    unordered: UnspecifiedOrder | None = None
    obstacle: str = ""  # why it cannot be made ahead, whatever its arguments are
    is_locked: bool = False  # it is made under a lock that is taken between the calls
    inputs: list[Region] = field(default_factory=list)  # its input buffers
    # The input buffers whose bytes must be copied as each round is gathered, by parameter.
    snapshots: set[str] = field(default_factory=set)
    # The memory whose address is passed as a plain value and not as a buffer, by parameter.
    addresses: dict[str, Region] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.signature.name


@dataclass(eq=False)
class Exit:
    """A way out of the code that skips the calls after it."""

    kind: str  # "break", "goto", "return", or "abort" for any call that never returns
    guard: Guard
    where: str
    ending: Footprint = field(default_factory=Footprint)  # for an abort, what its call may do

    @property
    def is_crash(self) -> bool:
        """Whether the exit is a failed `assert`, after which the patch promises nothing."""
        return self.kind == "abort" and not self.ending.exits

    @property
    def guards_later_reads(self) -> bool:
        """Whether the gathering code must rule this exit out before it reads what later calls need.

        That is so for every exit but an `assert` whose condition the host cannot evaluate ahead."""
        return not self.is_crash or symbolic_values.all_of(self.guard).is_known_ahead


@dataclass(eq=False)
class WalkFrame:
    """A function that the walk is in. The first frame is that of the site's own function."""

    function: HostFunction
    guard: Guard  # the guard when the function was entered
    returns: list[tuple[Guard, Value]] = field(default_factory=list)  # each `return` and its value
    # The guard and the values of the variables at each point where the function is left.
    states_on_leaving: list[tuple[Guard, Variables]] = field(default_factory=list)
    # The same for each `break` and end of the `switch` statements being walked, the innermost last.
    switches: list[list[tuple[Guard, Variables]]] = field(default_factory=list)

    def taken(self, guard: Guard) -> Value:
        """Returns the condition for a path through the function: the tests that `guard` has gained
        since the function was entered."""
        return symbolic_values.all_of(test for test in guard if test not in self.guard)


class _Side(NamedTuple):
    """The state at the end of one side of a branch."""

    value: Value
    guard: Guard | None
    variables: Variables
    falls_through: bool  # no path through this side has jumped away


class WalkState:
    def __init__(
        self,
        site_function: HostFunction,
        written: set[Region],
        loop: Loop | None,
        handle_sources: Collection[str] = (),
    ) -> None:
        """For a loop, `written` is what earlier rounds may have written.

        `handle_sources` names ECalls that return handles. If the program looks such a handle up
        and tests the pointer that it gets, the walk assumes that the pointer is not null."""
        self.loop_variables = loop.loop_variables if loop else set()
        self.copies = loop.declared if loop else set()  # the gathering has its own of these
        self.referents = loop.referents if loop else {}
        self.handle_sources = handle_sources
        self.assumed_found: set[str] = set()  # the `handle_sources` for which that was assumed
        self.frames = [WalkFrame(site_function, ())]
        self.guard: Guard | None = ()  # None where the code cannot be reached
        self.events: list[WalkedCall | Exit] = []
        # What the code so far may have done. Its `ecalls` are only those in code that the walk
        # did not enter, which are missing from `events`.
        self.footprint = Footprint(writes=set(written))
        self._history: list[set[Region]] = []  # what each step of the walk wrote
        self.variables: Variables = {}  # the value of each local scalar that the walk has assigned
        self.inner: set[HostVariable] = set()  # the variables declared during the walk
        self.escaped: set[HostVariable] = set()  # locals that an untracked pointer may change
        # Each `map[key]` that the walk has evaluated, with its guard. `footprint` lacks these.
        self.lookups: list[tuple[Guard, Value]] = []
        self.locks = 0  # how many locks the walked code has taken and still holds

    def may_hit(self, write: Region, region: Region) -> bool:
        return write.may_overlap(region) or self.may_pun(write, region)

    def may_pun(self, write: Region, region: Region) -> bool:
        """Whether a write may change a region of another type, as this build may allow."""
        function = self.frames[0].function
        aliasing = function.program.aliasing
        return write.may_be_punned(region) and not aliasing.types_keep_apart(function.unit)

    @property
    def function(self) -> HostFunction:
        return self.frames[-1].function

    def branch(self, test: Value, then: Callable[[], Value], other: Callable[[], Value]) -> Value:
        """Walks both sides of a branch, merges their states, and returns the branch's value."""
        test = symbolic_values.assuming(test, self.guard or ())
        if test.kind == "constant" or self.guard is None:
            return other() if test == FALSE else then()
        start, variables = self.guard, self.variables
        sides = []
        for condition, walk_side in ((test, then), (symbolic_values.negated(test), other)):
            added = tuple(t for t in symbolic_values.conjuncts(condition) if t not in start)
            self.guard, self.variables = start + added, dict(variables)
            value = walk_side()
            sides.append(_Side(value, self.guard, self.variables, self.guard == start + added))
        a, b = sides
        if a.guard is None or b.guard is None:
            reachable = b if a.guard is None else a
            self.guard, self.variables = reachable.guard, reachable.variables
            return reachable.value
        ends = (symbolic_values.all_of(t for t in g if t not in start) for g in (a.guard, b.guard))
        reached = TRUE if a.falls_through and b.falls_through else symbolic_values.either(*ends)
        self.guard = start + symbolic_values.conjuncts(reached)
        self.variables = self.merged(test, a.variables, b.variables)
        return symbolic_values.choice(test, a.value, b.value)

    def join(self, start: Guard, ends: list[tuple[Guard, Variables]], *, is_complete: bool) -> None:
        """Goes on from paths that parted under the guard `start`, and exclude one another.

        `is_complete` says that no other path has jumped away."""
        if not ends:
            self.guard = None
            return
        tests = [symbolic_values.all_of(t for t in guard if t not in start) for guard, _ in ends]
        reached = TRUE if is_complete else reduce(symbolic_values.either, tests)
        self.guard, self.variables = start + symbolic_values.conjuncts(reached), ends[-1][1]
        for test, (_, variables) in reversed(list(zip(tests, ends[:-1], strict=False))):
            self.variables = self.merged(test, variables, self.variables)

    def merged(self, test: Value, a: Variables, b: Variables) -> Variables:
        """Returns the variables after a branch: as in `a` if `test` holds, and else as in `b`."""

        def value(variables: Variables, variable: HostVariable) -> Value:
            why = f"`{variable.name}` is set on only some paths"
            return variables.get(variable) or symbolic_values.unknown(why, variable.type)

        merged = a | b
        for variable in merged:
            if a.get(variable) is not b.get(variable):
                then, otherwise = value(a, variable), value(b, variable)
                merged[variable] = symbolic_values.choice(test, then, otherwise)
        return merged

    def _resolved(self, value: Value) -> Value:
        """Resolves each outer `?:` of a value whose test the current guard decides."""
        while value.kind == "choice" and self.guard:
            test, then, otherwise = value.parts
            if set(symbolic_values.conjuncts(test)) <= set(self.guard):
                value = then
            elif set(symbolic_values.conjuncts(symbolic_values.negated(test))) <= set(self.guard):
                value = otherwise
            else:
                break
        return value

    def load(self, target: Value) -> Value:
        """Returns the value that the program would read from an object at this point."""
        ctype, variable, region = target.type, target.variable, target.region
        if ctype.kind == "array":
            return target
        if ctype.is_shared or variable in self.escaped:
            return symbolic_values.unknown(f"`{target}` may change at any time", ctype)
        if variable in self.variables and region:
            others = {each for each in self.footprint.writes if not each.is_same(region)}
            if variable in self.inner or not any(self.may_hit(each, region) for each in others):
                value = self._resolved(self.variables[variable])
                if value.size <= _MAX_PARTS:
                    return value
                why = f"`{target}` takes too long an expression to work out ahead"
                return symbolic_values.unknown(why, ctype, [value])
        if target.kind == "inner" and variable and variable.is_global:
            self.footprint.reads.update(_regions(target))
            return self._versioned(target, _regions(target))
        if not target.is_known_ahead:
            self.footprint.reads.update(_regions(target))
            whys = [
                f"it depends on the result of {result.text}, "
                "which the program uses between the calls"
                for result in target.results
            ]
            return symbolic_values.unknown(min(whys, default=target.obstacle), ctype, [target])
        regions = _regions(target)
        self.footprint.reads.update(regions)
        return self.checked_against_writes(target, regions)

    def checked_against_writes(self, value: Value, regions: list[Region]) -> Value:
        """Checks a value that was read from `regions` against all writes since the start.

        The value is unknown if one of its variables was written. It gets a risk if any other write
        may have changed it."""
        value = self._versioned(value, regions)
        writes = sorted(self.footprint.writes, key=lambda region: (region.name, region.alias))
        for region in regions:
            if any(map(region.is_same, writes)):
                why = f"{region.name} changes between the calls"
                if region.kind == "variable":
                    return symbolic_values.unknown(why, value.type)
                return replace(value, risk=Risk(why, is_likely=True))
        for write in writes:
            if hit := [region for region in regions if write.may_overlap(region)]:
                why = f"`{value}` may be aliased by {write.name}, which changes between the calls"
                # A program that takes a local's address is likely to write through that pointer.
                return replace(value, risk=Risk(why, any(region.is_local for region in hit)))
        for write in (w for w in writes if any(self.may_pun(w, region) for region in regions)):
            return replace(value, risk=Risk(why_punned(f"`{value}`", write), is_likely=False))
        return value

    def _versioned(self, value: Value, regions: list[Region]) -> Value:
        """Stamps a value with the number of writes that may have changed it so far.

        Two reads with a write between them then compare unequal, so that a test of the first does
        not decide a test of the second."""
        hits = (any(w.may_overlap(p) for w in step for p in regions) for step in self._history)
        return replace(value, version=sum(hits))

    def store(self, target: Value, value: Value, fallback: Region) -> None:
        """Assigns `value` to the object `target`. If the object's region is not known, `fallback`
        counts as written."""
        variable = target.variable
        if variable and variable.type.is_scalar and not variable.is_global:
            self.variables[variable] = symbolic_values.converted(value, variable.type)
            if variable not in self.inner and target.region:
                self.record_writes([target.region])
            if variable not in self.inner:
                self.escape(value)
            return
        self.escape(value)
        if target.obstacle:
            self.escape(target)
        regions = _regions(target)
        if not regions:
            self.record_writes([fallback])
        elif regions[-1].kind == "variable":
            self.record_writes([regions[-1]])
        else:
            self.record_writes([regions[0]])

    def record_writes(self, regions: Collection[Region]) -> None:
        self.footprint.writes.update(regions)
        self._history.append(set(regions))

    def escape(self, value: Value) -> None:
        """Stops tracking each variable whose address is in `value`, which goes where the walk
        cannot follow it."""
        for part in value.walk():
            if (part.kind, part.text) == ("unary", "&") and part.parts[0].variable:
                self.stop_tracking(part.parts[0].variable)

    def stop_tracking(self, variable: HostVariable) -> None:
        """Stops tracking a local scalar, and any variable whose address it holds."""
        if variable.type.is_scalar and not variable.is_global and variable not in self.escaped:
            self.escaped.add(variable)
            self.escape(self.variables.get(variable, FALSE))

    def apply_footprint(self, footprint: Footprint, why: str, where: str) -> None:
        """Applies the footprint of code that is not walked. The variables that it writes become
        unknown, for the reason `why`."""
        if footprint.aborts and self.guard is not None:
            guard = (*self.guard, symbolic_values.unknown(why, BOOL))
            self.events.append(Exit("abort", guard, where, footprint))
        self.footprint.add(footprint)
        self.record_writes(footprint.writes)
        written = {region.key for region in footprint.writes}
        for variable in self.variables:
            if variable.key in written:
                self.variables[variable] = symbolic_values.unknown(why, variable.type)


def why_punned(read: str, write: Region) -> str:
    return f"{read} may be aliased by {write.name}, unless the build has -fstrict-aliasing"


def _regions(target: Value) -> list[Region]:
    """Returns the regions of an object and of the objects that contain it, the innermost first."""
    regions = [each.region for each in _containers(target) if each.region]
    if target.kind == "member" and target.type.is_scalar:
        return [region.narrowed(regions[0]) for region in regions]
    return regions


def _containers(target: Value) -> list[Value]:
    """Returns an object and the structs and arrays that contain it, the innermost first."""
    base = target.parts[0] if target.parts else None
    is_part = base and (
        target.text.startswith(".") or (target.kind == "index" and base.type.kind == "array")
    )
    return [target, *(_containers(base) if base and is_part else [])]
