"""Takes a `switch` apart into the points at which control may enter its body."""

from dataclasses import dataclass

from callfold.suggest.patch.analyze import symbolic_values
from callfold.suggest.patch.analyze.symbolic_values import FALSE, Value
from callfold.suggest.patch.parse.syntax_tree import BOOL, SyntaxNode

_LABELS = ("CASE_STMT", "DEFAULT_STMT")


@dataclass(frozen=True)
class SwitchParts:
    subject: SyntaxNode
    statements: list[SyntaxNode]  # the body's statements, without their labels
    cases: dict[int, list[SyntaxNode]]  # the constants of the labels, by the statement's position
    default: int  # the position of `default`, or that of the body's end if there is none

    def entries(self, subject: Value, cases: dict[int, list[Value]]) -> dict[int, Value]:
        """Maps each position at which control may enter to the test under which it does.

        `cases` has the values of `self.cases`. Exactly one of the tests holds."""
        tests = {}
        for position, constants in cases.items():
            if position != self.default:
                tests[position] = FALSE
                for constant in constants:
                    is_equal = _equality(subject, constant)
                    tests[position] = symbolic_values.either(tests[position], is_equal)
        otherwise = symbolic_values.all_of(map(symbolic_values.negated, tests.values()))
        return {**tests, self.default: otherwise}


def switch_of(node: SyntaxNode) -> SwitchParts | None:
    """Returns a `switch` in parts, or None if it has a preamble, a range of cases, or a label that
    is inside one of its statements, as in Duff's device."""
    subject, *rest = node.children
    if len(rest) != 1 or rest[0].kind != "COMPOUND_STMT" or not subject.type.is_integer:
        return None
    if subject.kind in ("VAR_DECL", "DECL_STMT"):
        return None
    statements: list[SyntaxNode] = []
    cases: dict[int, list[SyntaxNode]] = {}
    default = len(rest[0].children)
    for position, labelled in enumerate(rest[0].children):
        statement = labelled
        while statement.kind in _LABELS:
            *constants, statement = statement.children
            if len(constants) > 1 or any(each.bare.constant is None for each in constants):
                return None
            if constants:
                cases.setdefault(position, []).append(constants[0])
            else:
                default = position
        if _has_label(statement):
            return None
        statements.append(statement)
    return SwitchParts(subject, statements, cases, default)


def _equality(subject: Value, constant: Value) -> Value:
    """Compares without simplifying a cast away, since a scoped enum needs its cast."""
    if subject.kind == "cast":
        return Value("binary", BOOL, "==", (subject, constant))
    return symbolic_values.binary("==", subject, constant, constant.type)


def _has_label(node: SyntaxNode) -> bool:
    """Whether a statement holds a label of the `switch` around it."""
    is_own = node.kind != "SWITCH_STMT"
    return node.kind in _LABELS or (is_own and any(map(_has_label, node.children)))
