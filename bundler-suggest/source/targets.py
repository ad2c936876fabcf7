"""What a register may hold."""

from dataclasses import dataclass
from enum import IntEnum, auto
from typing import NamedTuple


class Kind(IntEnum):
    LOCAL = auto()
    HEAP = auto()  # allocated by this call
    BUFFER = auto()  # the caller's, for this call: copied by the bridge, or declared by a hint
    GLOBAL = auto()
    STATE = auto()  # whatever a pointer that was kept in the enclave leads to
    HOST = auto()  # whatever a pointer that the host chose leads to, inside the enclave or not
    WILD = auto()  # anything at all
    CONSTANT = auto()
    ARGUMENTS = auto()  # those after a `...`


@dataclass(frozen=True, eq=False)
class Root:
    """An object, or a class of them."""

    kind: Kind
    name: str = ""  # of a global, or of the parameter that leads to it
    type: str = ""
    is_const: bool = False


class Reach(IntEnum):
    ONE = auto()
    MANY = auto()  # an element of an array
    INSIDE = auto()  # somewhere in a union, or in an array that is used as another type
    LOOSE = auto()  # somewhere in the same variable or allocation


class Key(NamedTuple):
    """A number that is exactly an ECall's parameter, or an object that it alone picks."""

    parameter: str
    among: str = ""  # the array that it indexes, or the type that it points to


class Target(NamedTuple):
    """Where a pointer may point. Casts leave it alone: types are checked where it is used."""

    root: Root
    type: str = ""  # "" for memory whose type is not known
    slot: str = ""  # "flow.cookie", if it is a member that is no struct
    reach: Reach = Reach.ONE
    key: Key | None = None
    back: int = 0  # it was moved back by so many bytes, as container_of does


STATE = Root(Kind.STATE)
UNTYPED = Target(STATE)
WILD = Target(Root(Kind.WILD), reach=Reach.LOOSE)
KEPT = Root(Kind.HOST)  # the host gave it to an earlier call, or within a buffer
CONSTANT = Target(Root(Kind.CONSTANT), reach=Reach.LOOSE)
ARGUMENTS = Target(Root(Kind.ARGUMENTS), reach=Reach.LOOSE)
PRIVATE = (Kind.LOCAL, Kind.HEAP, Kind.BUFFER)

# Targets, Keys, the Symbols of functions, and these two.
Values = frozenset[object]
NULL, OTHER = "null", "a number"
NOTHING: Values = frozenset()
NUMBERS: Values = frozenset([OTHER])


def is_fresh(at: Target) -> bool:
    """Whether it is a new block that nothing has given a type."""
    return at.root.kind is Kind.HEAP and at == Target(at.root)


def is_number(value: object) -> bool:
    return value is OTHER or isinstance(value, Key)


def targets_in(values: Values) -> list[Target]:
    """A number that is used as a pointer may point anywhere."""
    return [value if isinstance(value, Target) else WILD for value in values if value is not NULL]
